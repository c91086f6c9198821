//! Views a DLPack tensor, such as PyTorch's or JAX's, as a NumPy array. NumPy's own `from_dlpack`
//! would refuse `bfloat16`.

use crate::arrays::{self, NumpyArray};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use std::ffi::c_void;
use torsh_opt::ir::Elem;

const MAJOR_VERSION: u32 = 1;
/// The devices whose memory the CPU can read: itself, and pinned memory of CUDA and of ROCm.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];
/// The flags that say that a tensor is read-only, or is a copy, to which writes would be lost.
const NOT_WRITABLE: u64 = 0b11;

/// `DLTensor`, with its device and its type spelt out. A capsule of before version 1 starts with one.
#[repr(C)]
struct Tensor {
    data: *mut u8,
    device: i32,
    _device_number: i32,
    rank: i32,
    kind: u8,
    bits: u8,
    lanes: u16,
    shape: *const usize,
    /// In elements. Null means dense.
    strides: *const isize,
    byte_offset: usize,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    _context: *mut c_void,
    _deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

/// The elements of an object that has `__dlpack__`, without a copy.
///
/// The array holds the capsule and leaves it unconsumed, so the capsule still frees the tensor.
pub fn view<'py>(value: &Bound<'py, PyAny>) -> PyResult<NumpyArray<'py>> {
    let capsule = export(value)?.cast_into::<PyCapsule>()?;
    let (tensor, is_writable) = if capsule.is_valid_checked(Some(c"dltensor_versioned")) {
        let pointer = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
        // SAFETY: the name says what it holds, and every version starts with its number.
        if unsafe { pointer.cast::<u32>().read() } != MAJOR_VERSION {
            return Err(PyBufferError::new_err("its version of DLPack is not supported"));
        }
        // SAFETY: it has this layout, and lives as long as the capsule.
        let versioned = unsafe { pointer.cast::<Versioned>().as_ref() };
        (&versioned.tensor, versioned.flags & NOT_WRITABLE == 0)
    } else {
        // The old form cannot say whether writing is allowed, and JAX's arrays must not change.
        // SAFETY: the name says what it holds, which lives as long as the capsule.
        (unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref() }, false)
    };
    if !HOST_DEVICES.contains(&tensor.device) {
        return Err(PyBufferError::new_err("it is not in the CPU's memory"));
    }
    let elem = Elem::ALL.into_iter().find(|&elem| tensor.holds(elem));
    let elem = elem.ok_or_else(|| PyBufferError::new_err("its element type is not supported"))?;

    let rank = usize::try_from(tensor.rank).unwrap_or(0);
    // SAFETY: there is an extent for each axis, and a stride too unless those are null. The tensor
    // describes memory that it keeps alive.
    unsafe {
        let shape: Vec<_> = (0..rank).map(|axis| *tensor.shape.add(axis)).collect();
        let stride = |axis| (*tensor.strides.add(axis)).wrapping_mul(elem.bytes() as isize);
        let strides =
            (!tensor.strides.is_null()).then(|| (0..rank).map(stride).collect::<Vec<_>>());
        let start = match tensor.data.is_null() {
            false => tensor.data.add(tensor.byte_offset),
            true if shape.contains(&0) => std::ptr::dangling_mut::<u64>().cast(),
            true => return Err(PyBufferError::new_err("it has no memory")),
        };
        arrays::view(capsule.into_any(), elem, &shape, strides.as_deref(), start, is_writable)
    }
}

fn export<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (py, method) = (value.py(), intern!(value.py(), "__dlpack__"));
    // PyTorch may keep a tensor's negation as a flag, which it leaves out of what it exports.
    if let Some(is_negated) = value.getattr_opt(intern!(py, "is_neg"))?
        && is_negated.call0()?.is_truthy()?
    {
        return Err(PyBufferError::new_err("it is negated lazily: call `resolve_neg()` on it"));
    }
    let options = [(intern!(py, "max_version"), (MAJOR_VERSION, 0))].into_py_dict(py)?;
    match value.call_method(method, (), Some(&options)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => value.call_method0(method),
        outcome => outcome,
    }
}

impl Tensor {
    fn holds(&self, elem: Elem) -> bool {
        let kind = match elem {
            Elem::Bool => 6,
            Elem::BF16 => 4,
            _ if elem.is_float() => 2,
            _ if elem.is_signed() => 0,
            _ => 1,
        };
        (self.kind, usize::from(self.bits), self.lanes) == (kind, 8 * elem.bytes(), 1)
    }
}
