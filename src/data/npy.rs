//! NumPy's `.npy` files.
//!
//! NumPy has no `bf16`. It is written as `float32`, which holds it exactly, and read from `float32`
//! or from the two raw bytes that `ml_dtypes.bfloat16` saves.

use super::{Array, unreadable};
use crate::diag::{Diagnostic, Result};
use crate::ir::Elem;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

const MAGIC: &[u8] = b"\x93NUMPY";

/// Reads an array that is meant to have elements of type `wanted`. It may have others.
pub fn read(path: &Path, wanted: Elem) -> Result<Array> {
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    let array = decode(BufReader::new(file)).map_err(|cause| unreadable(path, cause))?;
    if array.elem() == stored_as(wanted) && array.elem() != wanted {
        return array.cast(wanted);
    }
    Ok(array)
}

/// Writes an array, in C order and little-endian.
pub fn write(array: &Array, out: &mut dyn Write) -> io::Result<()> {
    let elem = stored_as(array.elem());
    if elem != array.elem() {
        return write(&array.cast(elem).map_err(io::Error::other)?, out);
    }
    let descr = format!("<{}{}", type_char(elem).to_str(), elem.bytes());
    let shape: String = array.shape().iter().map(|extent| format!("{extent}, ")).collect();
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape})}}");
    // After the magic come a version and a length. Spaces and a line end then align the elements.
    let preamble = MAGIC.len() + 4;
    let length = (preamble + header.len() + 1).next_multiple_of(64) - preamble;
    let stated = u16::try_from(length).map_err(|_| io::Error::other("it has too many axes"))?;
    out.write_all(&[MAGIC, &[1, 0], &stated.to_le_bytes()].concat())?;
    writeln!(out, "{header:width$}", width = length - 1)?;
    out.write_all(array.bytes())
}

/// The name of the NumPy type that elements of this type travel as.
pub(super) fn numpy_name(elem: Elem) -> String {
    let bits = 8 * stored_as(elem).bytes();
    match type_char(stored_as(elem)) {
        TypeChar::Bool => "bool".into(),
        TypeChar::Int => format!("int{bits}"),
        TypeChar::Uint => format!("uint{bits}"),
        _ => format!("float{bits}"),
    }
}

fn stored_as(elem: Elem) -> Elem {
    if elem == Elem::BF16 { Elem::F32 } else { elem }
}

fn type_char(elem: Elem) -> TypeChar {
    match elem {
        Elem::Bool => TypeChar::Bool,
        Elem::BF16 => TypeChar::RawData,
        _ if elem.is_float() => TypeChar::Float,
        _ if elem.is_signed() => TypeChar::Int,
        _ => TypeChar::Uint,
    }
}

fn decode(mut file: impl Read) -> Result<Array> {
    let mut magic = [0; MAGIC.len()];
    if file.read_exact(&mut magic).is_err() || magic != MAGIC {
        return Err(Diagnostic::error("it is not a `.npy` file, as `numpy.save` writes"));
    }
    let header = NpyHeader::from_reader(MAGIC.chain(&mut file))
        .map_err(|cause| Diagnostic::error(format!("its header is not understood ({cause})")))?;
    let (elem, endianness) = element_type(&header.dtype())?;
    let shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();

    let mut array = Array::allocate(elem, &shape)?;
    file.read_exact(array.bytes_mut()).map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => {
            Diagnostic::error(format!("it is truncated: too short for `{}`", array.show_type()))
        }
        _ => Diagnostic::error(cause.to_string()),
    })?;
    if endianness == Endianness::Big {
        array.bytes_mut().chunks_exact_mut(elem.bytes()).for_each(<[u8]>::reverse);
    }
    match header.order() {
        Order::C => Ok(array),
        Order::Fortran => Array::from_fn(elem, &shape, |at| array.get(column_major(at, &shape))),
    }
}

fn element_type(dtype: &DType) -> Result<(Elem, Endianness)> {
    let describes = |plain: &TypeStr, elem: Elem| {
        plain.type_char() == type_char(elem) && plain.num_bytes() == Some(elem.bytes())
    };
    if let DType::Plain(plain) = dtype
        && let Some(elem) = Elem::ALL.into_iter().find(|&elem| describes(plain, elem))
    {
        return Ok((elem, plain.endianness()));
    }
    let descr = dtype.descr();
    Err(Diagnostic::error(format!("its type {descr} is no float, integer or `bool` of ours")))
}

/// Where Fortran order keeps the element at a row-major `position`.
fn column_major(mut position: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |offset, extent| {
        let index = position % extent;
        position /= extent;
        offset * extent + index
    })
}
