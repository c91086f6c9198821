//! A dense row-major array, which is what goes into and comes out of a function.

use crate::diag::{Diagnostic, Span};
use crate::ir::{Elem, Fault, Scalar};
use crate::target::Target;
use bytes::Bytes;
use memmap2::MmapMut;
use smallvec::SmallVec;
use std::alloc::{Layout, handle_alloc_error};
use std::ops::Range;
use std::sync::Arc;

/// Elements of one type, dense and row-major. A scalar has rank 0.
///
/// Clones share their bytes until one is written to. Bytes that it allocates start on a cache
/// line; others are aligned to their element.
#[derive(Clone, Debug)]
pub struct Array {
    elem: Elem,
    shape: SmallVec<usize, 4>,
    memory: Arc<Memory>,
    /// Where in `memory` the elements are.
    range: Range<usize>,
}

#[derive(Debug)]
enum Memory {
    Heap(Vec<u8>),
    /// Pages that the system zeroes on first use, so that an untouched one costs nothing.
    Pages(MmapMut),
    File(Bytes),
}

/// From this size on, asking the system for pages is cheaper than zeroing the heap.
const LEAST_PAGED_BYTES: usize = 1 << 20;

impl Array {
    /// An array of zeros, unless it is too large for the language or for this machine.
    pub fn zeros(elem: Elem, shape: &[usize]) -> Result<Array, Fault> {
        let bytes = Self::size_in_bytes(elem, shape)?;
        let (memory, start) = Memory::zeroed(bytes).ok_or(Fault::OutOfMemory)?;
        let range = start..start + bytes;
        Ok(Self { elem, shape: shape.into(), memory: Arc::new(memory), range })
    }

    /// As [`zeros`](Self::zeros), with the failure as an error for the user that has no place yet.
    pub fn allocate(elem: Elem, shape: &[usize]) -> Result<Array, Diagnostic> {
        Self::zeros(elem, shape).map_err(|fault| {
            let bytes = Self::size_in_bytes(elem, shape).unwrap_or(0);
            Diagnostic { span: None, ..fault.report(bytes as i64, 0, Span::default()) }
        })
    }

    /// An array that holds the `element` for each row-major position.
    pub fn from_fn(
        elem: Elem,
        shape: &[usize],
        mut element: impl FnMut(usize) -> Scalar,
    ) -> Result<Array, Diagnostic> {
        let mut array = Self::allocate(elem, shape)?;
        for (position, bytes) in array.bytes_mut().chunks_exact_mut(elem.bytes()).enumerate() {
            bytes.copy_from_slice(&element(position).bits().to_le_bytes()[..elem.bytes()]);
        }
        Ok(array)
    }

    /// An array of rank 0.
    pub fn scalar(value: Scalar) -> Array {
        let mut array = Self::zeros(value.elem(), &[]).unwrap_or_else(|_| out_of_memory());
        array.set(0, value);
        array
    }

    /// An array of just these `bytes`, which it shares if they are aligned, and else copies.
    pub fn mapped(elem: Elem, shape: &[usize], bytes: Bytes) -> Result<Array, Diagnostic> {
        assert_eq!(Self::size_in_bytes(elem, shape), Ok(bytes.len()));
        let is_aligned = bytes.as_ptr().addr().is_multiple_of(elem.bytes());
        let (range, memory) = (0..bytes.len(), Arc::new(Memory::File(bytes)));
        let shared = Self { elem, shape: shape.into(), memory, range };
        if is_aligned { Ok(shared) } else { shared.copy() }
    }

    /// The elements that start `start` bytes into `pages`, if they are aligned and all there.
    /// It writes them in place.
    pub fn in_pages(elem: Elem, shape: &[usize], pages: MmapMut, start: usize) -> Option<Array> {
        let range = start..start.checked_add(Self::size_in_bytes(elem, shape).ok()?)?;
        let fits = start.is_multiple_of(elem.bytes()) && range.end <= pages.len();
        fits.then(|| Self {
            elem,
            shape: shape.into(),
            memory: Arc::new(Memory::Pages(pages)),
            range,
        })
    }

    /// The size of an array of this type and shape, if the language allows it.
    pub fn size_in_bytes(elem: Elem, shape: &[usize]) -> Result<usize, Fault> {
        let bytes = shape.iter().copied().fold(elem.bytes(), usize::saturating_mul);
        let is_allowed = shape.iter().chain([&bytes]).all(|&n| n <= Fault::MOST_BYTES as usize);
        if is_allowed { Ok(bytes) } else { Err(Fault::SizeOverflow) }
    }

    /// The type of each element.
    pub fn elem(&self) -> Elem {
        self.elem
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.range.len() / self.elem.bytes()
    }

    /// Whether it has no element.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The same elements in another shape, if the language allows it and it has as many.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Array> {
        let fits = Self::size_in_bytes(self.elem, shape) == Ok(self.range.len());
        fits.then(|| Self { shape: shape.into(), ..self.clone() })
    }

    /// Gives it another type and shape, and any elements. It keeps its memory if that is its own,
    /// large enough and at most twice that, since new pages cost more than most calls.
    pub(crate) fn refit(&mut self, elem: Elem, shape: &[usize]) -> Result<(), Fault> {
        let (start, bytes) = (self.range.start, Self::size_in_bytes(elem, shape)?);
        let room = match Arc::get_mut(&mut self.memory) {
            Some(Memory::Heap(heap)) => Some(heap.len() - start),
            Some(Memory::Pages(pages)) if start == 0 => Some(pages.len()),
            _ => None,
        };
        if room.is_some_and(|room| (bytes..=2 * (bytes + Target::CACHE_LINE)).contains(&room)) {
            (self.elem, self.shape, self.range) = (elem, shape.into(), start..start + bytes);
        } else {
            *self = Self::zeros(elem, shape)?;
        }
        Ok(())
    }

    /// Its type as `.tir` text, such as `f32[2, 3]`.
    pub fn show_type(&self) -> String {
        show_type(self.elem, &self.shape)
    }

    /// The elements converted as the language's casts do.
    pub fn cast(&self, to: Elem) -> Result<Array, Diagnostic> {
        Self::from_fn(to, &self.shape, |position| self.get(position).cast(to))
    }

    /// The elements, little-endian.
    pub fn bytes(&self) -> &[u8] {
        let all: &[u8] = match &*self.memory {
            Memory::Heap(bytes) => bytes,
            Memory::Pages(pages) => pages,
            Memory::File(file) => file,
        };
        &all[self.range.clone()]
    }

    /// Takes a copy of its own if its elements are shared or mapped. The error has no place yet.
    #[inline]
    pub fn unshare(&mut self) -> Result<(), Diagnostic> {
        if Arc::strong_count(&self.memory) > 1 || matches!(*self.memory, Memory::File(_)) {
            *self = self.copy()?;
        }
        Ok(())
    }

    #[cold]
    fn copy(&self) -> Result<Array, Diagnostic> {
        let mut copy = Self::allocate(self.elem, &self.shape)?;
        copy.bytes_mut().copy_from_slice(self.bytes());
        Ok(copy)
    }

    /// The elements, to change. It first [unshares](Self::unshare) them, and like a `Vec` ends the
    /// process if that fails.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.unshare().unwrap_or_else(|_| out_of_memory());
        let all: &mut [u8] = match Arc::get_mut(&mut self.memory) {
            Some(Memory::Heap(bytes)) => bytes,
            Some(Memory::Pages(pages)) => pages,
            _ => unreachable!("shared and mapped bytes were copied above"),
        };
        &mut all[self.range.clone()]
    }

    /// The element at a row-major `position`.
    pub fn get(&self, position: usize) -> Scalar {
        fn read<const SIZE: usize>(bytes: &[u8], position: usize) -> [u8; SIZE] {
            bytes.as_chunks().0[position]
        }
        let bits = match self.elem.bytes() {
            1 => self.bytes()[position].into(),
            2 => u16::from_le_bytes(read(self.bytes(), position)).into(),
            4 => u32::from_le_bytes(read(self.bytes(), position)).into(),
            _ => u64::from_le_bytes(read(self.bytes(), position)),
        };
        Scalar::from_bits(self.elem, bits)
    }

    /// Replaces the element at a row-major `position` by one of the same type.
    pub fn set(&mut self, position: usize, value: Scalar) {
        assert_eq!(value.elem(), self.elem);
        let size = self.elem.bytes();
        self.bytes_mut()[position * size..][..size]
            .copy_from_slice(&value.bits().to_le_bytes()[..size]);
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.len()).map(|position| self.get(position))
    }
}

fn out_of_memory() -> ! {
    handle_alloc_error(Layout::new::<u8>())
}

/// The type of an array with this `shape`, as `.tir` text.
pub(super) fn show_type(elem: impl std::fmt::Display, shape: &[usize]) -> String {
    if shape.is_empty() { elem.to_string() } else { format!("{elem}{shape:?}") }
}

impl Memory {
    /// Memory that holds `bytes` zeros, and the aligned position at which they start.
    fn zeroed(bytes: usize) -> Option<(Memory, usize)> {
        if bytes < LEAST_PAGED_BYTES {
            let mut heap = Vec::new();
            super::try_reserve(&mut heap, bytes + Target::CACHE_LINE)?;
            heap.resize(bytes + Target::CACHE_LINE, 0);
            let start = heap.as_ptr().addr().wrapping_neg() % Target::CACHE_LINE;
            return Some((Memory::Heap(heap), start));
        }
        let pages = MmapMut::map_anon(bytes).ok()?;
        // Huge pages save misses in the address cache. They are a hint, which may be refused.
        #[cfg(target_os = "linux")]
        pages.advise(memmap2::Advice::HugePage).ok();
        Some((Memory::Pages(pages), 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_does_not_reach_a_clone() {
        for extent in [3, LEAST_PAGED_BYTES] {
            let original = Array::zeros(Elem::I64, &[extent]).unwrap();
            let mut clone = original.clone();
            clone.set(2, 7.into());
            assert_eq!((original.get(2), clone.get(2)), (0.into(), 7.into()));
            assert!(clone.bytes().as_ptr().addr().is_multiple_of(Target::CACHE_LINE));
        }
    }

    #[test]
    fn only_sizes_past_the_limit_overflow() {
        assert_eq!(Array::size_in_bytes(Elem::F32, &[1 << 40, 1 << 40, 0]), Ok(0));
        assert_eq!(Array::size_in_bytes(Elem::F32, &[1 << 40, 1 << 40]), Err(Fault::SizeOverflow));
        assert_eq!(Array::size_in_bytes(Elem::F32, &[1 << 49, 0]), Err(Fault::SizeOverflow));
    }
}
