//! Reads one Python value as a number or an array of its parameter's element type.

use crate::arrays::{self, NumpyArray};
use crate::dlpack;
use crate::errors::Refusal;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyBufferError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyBytes, PyFloat, PyInt, PyList, PyMemoryView, PyTuple};
use torsh_opt::data;
use torsh_opt::diag::Diagnostic;
use torsh_opt::ir::{Elem, Func, Scalar, Value};

/// NumPy's limit on axes. It also stops at a list that holds itself.
const MOST_DEPTH: usize = 64;

/// What was given for a parameter.
pub enum Operand<'py> {
    Number(Scalar),
    /// It may have any strides and either byte order.
    Array(NumpyArray<'py>),
}

/// One parameter of a function.
#[derive(Clone, Copy)]
pub struct Parameter<'f> {
    pub func: &'f Func,
    pub value: Value,
}

impl Parameter<'_> {
    pub fn elem(self) -> Elem {
        self.func.values[self.value].ty.elem
    }

    pub fn is_mutable(self) -> bool {
        self.func.values[self.value].ty.is_buffer()
    }

    /// Its name as the text spells it.
    pub fn show(self) -> String {
        self.func.values.show_operand(self.value)
    }

    /// An error at its declaration.
    pub fn error(self, message: String) -> Diagnostic {
        Diagnostic::error(message).at(self.func.values[self.value].span)
    }

    /// Reads its argument. Numbers and lists take its type, as literals do; an array must have it.
    pub fn read<'py>(self, value: &Bound<'py, PyAny>) -> Result<Operand<'py>, Refusal> {
        let operand = match value.cast_exact::<PyUntypedArray>() {
            Ok(array) => Operand::Array(array.clone()),
            Err(_) => self.convert(value).map_err(|refusal| self.explain(refusal, value))?,
        };
        if let Operand::Array(array) = &operand {
            self.check_elem(array)?;
        }
        let is_writable =
            || matches!(&operand, Operand::Array(array) if arrays::is_writable(array));
        if self.is_mutable() && !is_writable() {
            return Err(self.read_only());
        }
        Ok(operand)
    }

    fn convert<'py>(self, value: &Bound<'py, PyAny>) -> Result<Operand<'py>, Refusal> {
        if let Some(number) = self.number(value)? {
            return Ok(Operand::Number(number));
        }
        let py = value.py();
        if is_list(value) {
            if self.is_mutable() {
                return Err(self.read_only());
            }
            let elements = (self.rounded(value, 0)?, arrays::dtype(py, self.elem())?);
            let array = numpy(py)?.call_method1(intern!(py, "asarray"), elements)?;
            return Ok(Operand::Array(array.cast_into().map_err(PyErr::from)?));
        }
        if !value.is_instance_of::<PyUntypedArray>() && value.hasattr(intern!(py, "__dlpack__"))? {
            return Ok(Operand::Array(dlpack::view(value)?));
        }
        if value.is_instance(&numpy(py)?.getattr(intern!(py, "generic"))?)?
            && let Some(number) = self.number(&value.call_method0(intern!(py, "item"))?)?
        {
            return Ok(Operand::Number(number));
        }
        self.array(value).map(Operand::Array)
    }

    /// The array that NumPy finds in a value, with the element type that it has there.
    fn array<'py>(self, value: &Bound<'py, PyAny>) -> Result<NumpyArray<'py>, Refusal> {
        let py = value.py();
        // NumPy would take `bytes` for one string, though it takes any other buffer for its elements.
        let source = match value.is_instance_of::<PyBytes>() {
            true => &PyMemoryView::from(value)?.into_any(),
            false => value,
        };
        // Writes to a copy would be lost.
        let options = [("copy", self.is_mutable().then_some(false)), ("subok", Some(true))];
        let array = numpy(py)?.call_method("array", (source,), Some(&options.into_py_dict(py)?))?;
        if !array.is_exact_instance_of::<PyUntypedArray>()
            && array.is_instance(&py.import("numpy.ma")?.getattr("MaskedArray")?)?
        {
            let help = "help: pass `.filled(value)`, or `.data` to ignore the mask";
            return Err(self.mismatch("a masked array").note(help).into());
        }
        let array: NumpyArray = array.cast_into().map_err(PyErr::from)?;
        if array.ndim() == 0 && b"OSU".contains(&array.dtype().kind()) {
            return Err(self.mismatch(&format!("a `{}`", value.get_type().name()?)).into());
        }
        Ok(array)
    }

    /// A part of a list, with each number read as if it stood alone. NumPy then converts them
    /// exactly, where it would have overflowed, wrapped or rounded twice.
    fn rounded<'py>(
        self,
        part: &Bound<'py, PyAny>,
        depth: usize,
    ) -> Result<Bound<'py, PyAny>, Refusal> {
        let py = part.py();
        if let Some(number) = self.number(part)? {
            let is_float = self.elem().is_float();
            return Ok(if is_float {
                PyFloat::new(py, number.to_float()).into_any()
            } else {
                part.clone()
            });
        }
        if depth > MOST_DEPTH {
            return Err(self.mismatch("a list that is nested too deeply").into());
        }
        if is_list(part) {
            let items = part.try_iter()?.map(|item| self.rounded(&item?, depth + 1));
            return Ok(PyList::new(py, items.collect::<Result<Vec<_>, _>>()?)?.into_any());
        }
        let array = self.array(part)?;
        if array.is_empty() || array.dtype().is_equiv_to(arrays::dtype(py, self.elem())?) {
            return Ok(array.into_any());
        }
        match array.call_method0("tolist")? {
            same if same.get_type().is(part.get_type()) => {
                Err(self.mismatch(&format!("a `{}`", part.get_type().name()?)).into())
            }
            plain => self.rounded(&plain, depth + 1),
        }
    }

    /// The scalar for a `bool`, an `int` or a `float`, or `None` for anything else.
    fn number(self, value: &Bound<PyAny>) -> Result<Option<Scalar>, Refusal> {
        let elem = self.elem();
        let is_int = value.is_instance_of::<PyInt>();
        if !is_int && !value.is_instance_of::<PyFloat>() {
            return Ok(None);
        }
        let is_finite = |scalar: &Scalar| scalar.to_float().is_finite();
        let scalar = match (value.cast::<PyBool>(), elem) {
            (Ok(truth), Elem::Bool) => Some(truth.is_true().into()),
            (Ok(_), _) | (_, Elem::Bool) => None,
            // The wider conversion is several times slower.
            _ if is_int => {
                match value.extract::<i64>().map(i128::from).or_else(|_| value.extract()) {
                    Ok(whole) if elem.is_integer() => {
                        Some(Scalar::from_int(elem, whole)).filter(|it| it.to_int() == whole)
                    }
                    Ok(whole) => Some(Scalar::from_int(elem, whole)).filter(is_finite),
                    Err(overflow) if elem.is_integer() => return Err(overflow.into()),
                    Err(_) => Some(Scalar::from_float(elem, value.extract()?)).filter(is_finite),
                }
            }
            _ => {
                let real: f64 = value.extract()?;
                let fits = |scalar: &Scalar| is_finite(scalar) == real.is_finite();
                elem.is_float().then(|| Scalar::from_float(elem, real)).filter(fits)
            }
        };
        Ok(Some(scalar.ok_or_else(|| self.mismatch(&format!("`{value}`")))?))
    }

    fn check_elem(self, array: &NumpyArray) -> Result<(), Refusal> {
        let (given, wanted) = (array.dtype(), arrays::dtype(array.py(), self.elem())?);
        if given.is_equiv_to(wanted)
            || given.is_native_byteorder() == Some(false)
                && given.call_method0("newbyteorder")?.eq(wanted)?
        {
            return Ok(());
        }
        let (module, name) = arrays::type_name(self.elem());
        let help = format!("help: make it {name}, as with `.astype({module}.{name})`");
        Err(self.mismatch(&format!("an array of {given}")).note(help).into())
    }

    fn mismatch(self, given: &str) -> Diagnostic {
        let wanted = self.func.values.show_type(&self.func.values[self.value].ty);
        self.error(format!("type mismatch: `{}` is `{wanted}`, but was given {given}", self.show()))
    }

    fn read_only(self) -> Refusal {
        let help = "help: pass a writable array, and read the new values from it";
        data::read_only(self.func, self.value).note(help).into()
    }

    /// Places at this parameter an exception that says that a value is no array.
    fn explain(self, refusal: Refusal, value: &Bound<PyAny>) -> Refusal {
        let py = value.py();
        match refusal {
            Refusal::Raised(cause)
                if cause.is_instance_of::<PyBufferError>(py)
                    || cause.is_instance_of::<PyOverflowError>(py)
                    || cause.is_instance_of::<PyTypeError>(py)
                    || cause.is_instance_of::<PyValueError>(py) =>
            {
                let (name, cause) = (self.show(), cause.value(py));
                self.error(format!("cannot pass the argument for `{name}`: {cause}")).into()
            }
            other => other,
        }
    }
}

fn is_list(value: &Bound<PyAny>) -> bool {
    value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>()
}

fn numpy(py: Python) -> PyResult<Bound<PyModule>> {
    py.import(intern!(py, "numpy"))
}
