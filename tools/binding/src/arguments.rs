//! The arguments of one call: put in order, checked for overlap, and made dense where they are not.

use crate::arrays::{self, NumpyArray};
use crate::errors::Refusal;
use crate::operand::{Operand, Parameter};
use numpy::{PyArrayDescrMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyEllipsis, PyTuple};
use smallvec::SmallVec;
use torsh_opt::Arg;
use torsh_opt::diag::Diagnostic;
use torsh_opt::ir::Func;

/// One item for each parameter. Most functions' fit on the stack.
pub type PerParameter<T> = SmallVec<T, 6>;

/// An operand for each parameter. Each array is dense, aligned and in this machine's byte order,
/// and one for a `mut` parameter is writable and overlaps no other.
pub struct Arguments<'f, 'py> {
    func: &'f Func,
    operands: PerParameter<Operand<'py>>,
    /// The caller's array and our copy of it, for each `mut` parameter that needed one.
    copied: Vec<(NumpyArray<'py>, NumpyArray<'py>)>,
}

impl<'f, 'py> Arguments<'f, 'py> {
    pub fn new(
        func: &'f Func,
        positional: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> Result<Self, Refusal> {
        let values = match named {
            None if positional.len() == func.params.len() => positional,
            _ => &in_order(func, positional, named)?,
        };
        let mut arguments = Self { func, operands: SmallVec::new(), copied: Vec::new() };
        for (parameter, value) in parameters(func).zip(values.iter_borrowed()) {
            arguments.operands.push(parameter.read(&value)?);
        }
        arguments.check_overlap()?;
        arguments.make_dense()?;
        Ok(arguments)
    }

    fn check_overlap(&self) -> Result<(), Refusal> {
        let arrays = || {
            parameters(self.func).zip(&self.operands).filter_map(|(parameter, it)| match it {
                Operand::Array(array) => Some((parameter, array)),
                Operand::Number(_) => None,
            })
        };
        for (written, array) in arrays().filter(|(parameter, _)| parameter.is_mutable()) {
            let refuse = |what: &str| {
                let message = format!("`{}` is `mut`, but its argument overlaps", written.show());
                Err(written.error(format!("{message} {what}")).note("help: pass a copy").into())
            };
            if arrays::may_overlap_itself(array) {
                return refuse("itself");
            }
            for (other, its_array) in arrays().filter(|(other, _)| other.value != written.value) {
                if arrays::overlap(array, its_array)? {
                    return refuse(&format!("that of `{}`", other.show()));
                }
            }
        }
        Ok(())
    }

    fn make_dense(&mut self) -> PyResult<()> {
        for (parameter, operand) in parameters(self.func).zip(&mut self.operands) {
            if let Operand::Array(array) = operand
                && !is_ready(array)
            {
                let copy = arrays::empty(array.py(), parameter.elem(), array.shape())?;
                copy.set_item(PyEllipsis::get(array.py()), &*array)?;
                let original = std::mem::replace(array, copy.clone());
                self.copied.extend(parameter.is_mutable().then_some((original, copy)));
            }
        }
        Ok(())
    }

    /// Lends the elements. They stay valid without the GIL, since NumPy does not resize an array to
    /// which we hold a reference.
    pub fn lend<'a>(&'a mut self, args: &mut PerParameter<Arg<'a>>) -> Result<(), Refusal> {
        for (parameter, operand) in parameters(self.func).zip(&self.operands) {
            let array = match operand {
                Operand::Number(scalar) => {
                    args.push((*scalar).into());
                    continue;
                }
                Operand::Array(array) => array,
            };
            let (elem, shape, start) = (parameter.elem(), array.shape(), arrays::start(array));
            let length = array.len() * array.dtype().itemsize();
            // SAFETY: a dense array has that many bytes there, and its address is never null. One
            // that is written overlaps no other. As with NumPy's own functions, it is for the user
            // to keep other threads from writing to an argument during the call.
            args.push(unsafe {
                match parameter.is_mutable() {
                    true => Arg::from_bytes_mut(
                        elem,
                        shape,
                        std::slice::from_raw_parts_mut(start, length),
                    ),
                    false => {
                        Arg::from_bytes(elem, shape, std::slice::from_raw_parts(start, length))
                    }
                }
            }?);
        }
        Ok(())
    }

    /// Gives the caller's arrays what the call wrote to copies of them.
    pub fn write_back(&self) -> PyResult<()> {
        self.copied.iter().try_for_each(|(to, from)| to.set_item(PyEllipsis::get(to.py()), from))
    }
}

/// The name of each parameter, as a keyword.
pub fn names(func: &Func) -> impl Iterator<Item = &str> {
    func.params.iter().map(|&param| func.values[param].name.as_deref().unwrap_or_default())
}

fn parameters(func: &Func) -> impl Iterator<Item = Parameter<'_>> {
    func.params.iter().map(move |&value| Parameter { func, value })
}

fn is_ready(array: &NumpyArray) -> bool {
    array.is_c_contiguous()
        && array.is_aligned()
        && array.dtype().is_native_byteorder() != Some(false)
}

/// One value for each parameter.
fn in_order<'py>(
    func: &Func,
    positional: &Bound<'py, PyTuple>,
    named: Option<&Bound<'py, PyDict>>,
) -> Result<Bound<'py, PyTuple>, Refusal> {
    let refuse = |problem: String| {
        Diagnostic::error(format!("`@{}` {problem}", func.name))
            .at(func.span)
            .note(format!("its parameters: ({})", names(func).collect::<Vec<_>>().join(", ")))
    };
    if positional.len() > func.params.len() {
        return Err(refuse(format!("was given too many arguments: {}", positional.len())).into());
    }
    let mut values: Vec<_> = positional.iter().map(Some).collect();
    values.resize(func.params.len(), None);
    for (keyword, value) in named.into_iter().flatten() {
        let keyword = keyword.to_string();
        let position = names(func).position(|name| name == keyword).ok_or_else(|| {
            refuse(format!("has no parameter `{keyword}`")).suggest(&keyword, names(func))
        })?;
        if values[position].replace(value).is_some() {
            return Err(refuse(format!("was given `{keyword}` twice")).into());
        }
    }
    if let Some((name, _)) = names(func).zip(&values).find(|(_, value)| value.is_none()) {
        return Err(refuse(format!("was given no argument for `{name}`")).into());
    }
    Ok(PyTuple::new(positional.py(), values)?)
}
