//! An argument of a call from outside: a view of the caller's own elements, with a shape.
#![allow(unsafe_code)]

use super::Array;
use super::array::show_type;
use crate::diag::{Diagnostic, Result};
use crate::ir::{Elem, Scalar};
use smallvec::SmallVec;

/// A Rust type that is an element type of the language. It has no padding.
pub trait Element: Copy + sealed::Sealed {
    /// Which one it is.
    const ELEM: Elem;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $elem:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const ELEM: Elem = Elem::$elem;
        }
    )*};
}

elements!(
    half::f16 => F16, half::bf16 => BF16, f32 => F32, f64 => F64, i8 => I8, i16 => I16, i32 => I32,
    i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64, bool => Bool
);

/// Dense row-major elements that a call borrows, or a scalar. They are always aligned, and as many
/// as the shape needs.
#[derive(Debug)]
pub struct Arg<'a> {
    elem: Elem,
    shape: SmallVec<usize, 4>,
    memory: Memory<'a>,
}

#[derive(Debug)]
enum Memory<'a> {
    Shared(&'a [u8]),
    Mutable(&'a mut [u8]),
    Scalar([u8; 8]),
}

impl<'a> Arg<'a> {
    /// A tensor. It is an error if the shape has another number of elements.
    pub fn new<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        Self::from_bytes(T::ELEM, shape, bytes_of(elements))
    }

    /// As [`new`](Self::new), for a `mut` parameter.
    pub fn mutable<T: Element>(elements: &'a mut [T], shape: &[usize]) -> Result<Self> {
        let (start, length) = (elements.as_mut_ptr().cast(), size_of_val(elements));
        // SAFETY: an element has no padding. Only compiled code writes through this, and it stores
        // only 0 or 1 to a `bool`. Any bytes are a value of each other type.
        Self::from_bytes_mut(T::ELEM, shape, unsafe {
            std::slice::from_raw_parts_mut(start, length)
        })
    }

    /// A scalar.
    pub fn scalar<T: Element>(value: T) -> Self {
        read(T::ELEM, bytes_of(&[value])).into()
    }

    /// A tensor whose type is known only at run time. The bytes must be aligned to their element.
    #[inline]
    pub fn from_bytes(elem: Elem, shape: &[usize], bytes: &'a [u8]) -> Result<Self> {
        check_fit(elem, shape, bytes)?;
        Ok(Self { elem, shape: SmallVec::from(shape), memory: Memory::Shared(bytes) })
    }

    /// As [`from_bytes`](Self::from_bytes), for a `mut` parameter.
    #[inline]
    pub fn from_bytes_mut(elem: Elem, shape: &[usize], bytes: &'a mut [u8]) -> Result<Self> {
        check_fit(elem, shape, bytes)?;
        Ok(Self { elem, shape: SmallVec::from(shape), memory: Memory::Mutable(bytes) })
    }

    /// The type of each element.
    pub fn elem(&self) -> Elem {
        self.elem
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its type as `.tir` text, such as `f32[2, 3]`.
    pub fn show_type(&self) -> String {
        show_type(self.elem, &self.shape)
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl Iterator<Item = Scalar> {
        self.bytes().chunks_exact(self.elem.bytes()).map(|bytes| read(self.elem, bytes))
    }

    /// The same elements, read-only.
    pub(crate) fn shared(&self) -> Arg<'_> {
        Arg { elem: self.elem, shape: self.shape.clone(), memory: Memory::Shared(self.bytes()) }
    }

    /// The value of an argument of rank 0.
    pub(crate) fn only(&self) -> Scalar {
        read(self.elem, self.bytes())
    }

    /// The elements, little-endian.
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.memory {
            Memory::Shared(bytes) => bytes,
            Memory::Mutable(bytes) => bytes,
            Memory::Scalar(word) => &word[..self.elem.bytes()],
        }
    }

    /// Where a call may write the elements, unless they are read-only.
    pub(crate) fn as_mut_ptr(&mut self) -> Option<*mut u8> {
        if let Memory::Mutable(bytes) = &mut self.memory { Some(bytes.as_mut_ptr()) } else { None }
    }
}

impl From<Scalar> for Arg<'_> {
    #[inline]
    fn from(value: Scalar) -> Self {
        let memory = Memory::Scalar(value.bits().to_le_bytes());
        Self { elem: value.elem(), shape: SmallVec::new(), memory }
    }
}

impl<'a> From<&'a Array> for Arg<'a> {
    #[inline]
    fn from(array: &'a Array) -> Self {
        let shape = SmallVec::from(array.shape());
        Self { elem: array.elem(), shape, memory: Memory::Shared(array.bytes()) }
    }
}

impl Array {
    /// The elements, if they are of this type. A `bool` array that holds a byte other than 0 or 1,
    /// as one from a file may, is not.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        let bytes = self.bytes();
        let is_valid = T::ELEM != Elem::Bool || bytes.iter().all(|&byte| byte <= 1);
        // SAFETY: an array's bytes are aligned to its element, and each is a value of that type.
        (self.elem() == T::ELEM && is_valid)
            .then(|| unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), self.len()) })
    }
}

fn bytes_of<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: an element has no padding.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

fn read(elem: Elem, bytes: &[u8]) -> Scalar {
    Scalar::from_bits(elem, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

#[inline]
fn check_fit(elem: Elem, shape: &[usize], bytes: &[u8]) -> Result<()> {
    let is_aligned = bytes.as_ptr().addr() & (elem.bytes() - 1) == 0 || bytes.is_empty();
    let problem = match Array::size_in_bytes(elem, shape) {
        Ok(size) if size == bytes.len() && is_aligned => return Ok(()),
        Ok(size) if size == bytes.len() => "these bytes are not aligned for".into(),
        Ok(_) => format!("{} elements do not make", bytes.len() as f64 / elem.bytes() as f64),
        Err(_) => "size overflow: no tensor may be as large as".into(),
    };
    Err(Diagnostic::error(format!("{problem} `{}`", show_type(elem, shape))))
}
