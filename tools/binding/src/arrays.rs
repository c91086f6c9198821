//! NumPy's side of an array: its dtype, where its bytes are, and new arrays over memory of ours.

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, PyArrayObject_fields};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use std::ops::Range;
use std::ptr::null_mut;
use torsh_opt::ir::Elem;

pub type NumpyArray<'py> = Bound<'py, PyUntypedArray>;

/// The module that has the scalar type of `elem`, and its name there.
pub fn type_name(elem: Elem) -> (&'static str, String) {
    let kind = match elem {
        Elem::BF16 => return ("ml_dtypes", "bfloat16".into()),
        Elem::Bool => return ("numpy", "bool".into()),
        _ if elem.is_float() => "float",
        _ if elem.is_signed() => "int",
        _ => "uint",
    };
    ("numpy", format!("{kind}{}", 8 * elem.bytes()))
}

/// The dtype of `elem`, in this machine's byte order.
pub fn dtype<'py>(py: Python<'py>, elem: Elem) -> PyResult<&'py Bound<'py, PyArrayDescr>> {
    static DTYPES: [PyOnceLock<Py<PyArrayDescr>>; Elem::ALL.len()] =
        [const { PyOnceLock::new() }; _];
    let look_up = || {
        let (module, name) = type_name(elem);
        PyArrayDescr::new(py, py.import(module)?.getattr(name)?).map(Bound::unbind)
    };
    Ok(DTYPES[elem as usize].get_or_try_init(py, look_up)?.bind(py))
}

fn fields<'a>(array: &'a NumpyArray) -> &'a PyArrayObject_fields {
    // SAFETY: it is an array, and the GIL is held.
    unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) }
}

/// The address of the element whose indices are all 0.
pub fn start(array: &NumpyArray) -> *mut u8 {
    fields(array).data.cast()
}

pub fn is_writable(array: &NumpyArray) -> bool {
    fields(array).flags & NPY_ARRAY_WRITEABLE != 0
}

/// The least range of addresses that holds every element.
fn bounds(array: &NumpyArray) -> Range<isize> {
    let first = start(array).addr() as isize;
    let reaches =
        array.shape().iter().zip(array.strides()).map(|(&n, step)| (n as isize - 1) * step);
    reaches.fold(first..first + array.dtype().itemsize() as isize, |range, reach| {
        range.start + reach.min(0)..range.end + reach.max(0)
    })
}

/// Whether some byte is in both arrays.
pub fn overlap(a: &NumpyArray, b: &NumpyArray) -> PyResult<bool> {
    let (of_a, of_b) = (bounds(a), bounds(b));
    if a.is_empty() || b.is_empty() || of_a.end <= of_b.start || of_b.end <= of_a.start {
        return Ok(false);
    }
    // Two columns of one matrix interleave, but share nothing.
    a.py().import("numpy")?.call_method1("shares_memory", (a, b))?.is_truthy()
}

/// Whether two of its elements may share a byte. No slice or transpose of a dense array does.
pub fn may_overlap_itself(array: &NumpyArray) -> bool {
    if array.is_c_contiguous() {
        return false;
    }
    let steps = array.strides().iter().map(|step| step.unsigned_abs());
    let mut axes: Vec<_> = steps.zip(array.shape()).filter(|(_, extent)| **extent > 1).collect();
    axes.sort_unstable();
    let widen = |covered: usize, &(step, &extent): &(usize, &usize)| {
        (step >= covered).then(|| covered + step * (extent - 1))
    };
    axes.iter().try_fold(array.dtype().itemsize(), widen).is_none()
}

/// A new dense array, whose elements are not yet set.
pub fn empty<'py>(py: Python<'py>, elem: Elem, shape: &[usize]) -> PyResult<NumpyArray<'py>> {
    // SAFETY: with no address, NumPy allocates.
    unsafe { create(py, elem, shape, None, null_mut(), 0) }
}

/// An array over memory that `owner` keeps. With no `strides`, which are in bytes, it is dense.
///
/// # Safety
/// Every element must be in memory that lives as long as `owner`, and that may be written if
/// `is_writable`. There must be as many strides as axes.
pub unsafe fn view<'py>(
    owner: Bound<'py, PyAny>,
    elem: Elem,
    shape: &[usize],
    strides: Option<&[isize]>,
    start: *mut u8,
    is_writable: bool,
) -> PyResult<NumpyArray<'py>> {
    let (py, flags) = (owner.py(), if is_writable { NPY_ARRAY_WRITEABLE } else { 0 });
    // SAFETY: the caller has promised the memory. The array takes over the reference to its owner.
    unsafe {
        let array = create(py, elem, shape, strides, start, flags)?;
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), owner.into_ptr()) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

unsafe fn create<'py>(
    py: Python<'py>,
    elem: Elem,
    shape: &[usize],
    strides: Option<&[isize]>,
    start: *mut u8,
    flags: i32,
) -> PyResult<NumpyArray<'py>> {
    let dtype = dtype(py, elem)?.clone().into_dtype_ptr();
    let strides = strides.map_or(null_mut(), |strides| strides.as_ptr().cast_mut());
    // SAFETY: NumPy takes over the reference to the dtype, and only reads the shape and the strides.
    // What it gives is a new array, or null with an exception set.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype,
            shape.len() as i32,
            shape.as_ptr().cast_mut().cast(),
            strides,
            start.cast(),
            flags,
            null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}
