//! Reads one Python value as a number or an array of its parameter's element type.

use crate::arrays::{self, NumpyArray};
use crate::dlpack;
use crate::errors::Refusal;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyBufferError, PyOverflowError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyFloat, PyInt, PyList, PyTuple};
use torsh_opt::data;
use torsh_opt::diag::Diagnostic;
use torsh_opt::ir::{Elem, Func, Scalar, Value};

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
        let operand = match value.cast::<PyUntypedArray>() {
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
        if value.hasattr(intern!(py, "__dlpack__"))? {
            return Ok(Operand::Array(dlpack::view(value)?));
        }
        let numpy = py.import(intern!(py, "numpy"))?;
        if value.is_instance(&numpy.getattr(intern!(py, "generic"))?)?
            && let Some(number) = self.number(&value.call_method0(intern!(py, "item"))?)?
        {
            return Ok(Operand::Number(number));
        }
        let is_list = value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>();
        if is_list && self.is_mutable() {
            return Err(self.read_only());
        }
        // Writes to a copy would be lost.
        let options = [("copy", self.is_mutable().then_some(false))].into_py_dict(py)?;
        let array: NumpyArray = numpy
            .call_method("asarray", (value,), Some(&options))?
            .cast_into()
            .map_err(PyErr::from)?;
        if is_list {
            return Ok(Operand::Array(self.cast_list(array)?));
        }
        if array.ndim() == 0 && b"OSU".contains(&array.dtype().kind()) {
            return Err(self.mismatch(&format!("a `{}`", value.get_type().name()?)).into());
        }
        Ok(Operand::Array(array))
    }

    /// Gives the array that NumPy made of a list this parameter's type, if it is of a kind that can.
    fn cast_list<'py>(self, array: NumpyArray<'py>) -> PyResult<NumpyArray<'py>> {
        let (py, kind) = (array.py(), array.dtype().kind());
        let elements = match self.elem() {
            _ if array.is_empty() => array.into_any(),
            elem if elem.is_float() && b"iuf".contains(&kind) => array.into_any(),
            // NumPy refuses a Python integer that does not fit, but would wrap one of its own.
            elem if elem.is_integer() && b"iu".contains(&kind) => array.call_method0("tolist")?,
            _ => return Ok(array),
        };
        let dtype = arrays::dtype(py, self.elem())?;
        Ok(py.import("numpy")?.call_method1("asarray", (elements, dtype))?.cast_into()?)
    }

    /// The scalar for a `bool`, an `int` or a `float`, or `None` for anything else.
    fn number(self, value: &Bound<PyAny>) -> Result<Option<Scalar>, Refusal> {
        let elem = self.elem();
        let is_int = value.is_instance_of::<PyInt>();
        if !is_int && !value.is_instance_of::<PyFloat>() {
            return Ok(None);
        }
        let scalar = match (value.cast::<PyBool>(), elem) {
            (Ok(truth), Elem::Bool) => Some(truth.is_true().into()),
            (Ok(_), _) | (_, Elem::Bool) => None,
            _ if is_int => {
                // The wider conversion is several times slower.
                let whole = value.extract::<i64>().map(i128::from).or_else(|_| value.extract())?;
                let scalar = Scalar::from_int(elem, whole);
                let fits = match elem.is_float() {
                    true => scalar.to_float().is_finite(),
                    false => scalar.to_int() == whole,
                };
                fits.then_some(scalar)
            }
            _ => {
                let real: f64 = value.extract()?;
                let fits = |scalar: &Scalar| scalar.to_float().is_finite() == real.is_finite();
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
