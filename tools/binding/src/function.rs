//! The class `Function`: calls compiled code on Python values, without the GIL.

use crate::arguments::{self, Arguments, PerParameter};
use crate::code::{Code, work};
use crate::errors::raise;
use crate::results::Pool;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use std::sync::Arc;
use torsh_opt::codegen::Output;
use torsh_opt::onnx::Inputs;
use torsh_opt::{Arg, syntax};

/// A function's code and the memory for its results, which all its Python objects share.
pub struct Callable {
    function: torsh_opt::Function,
    results: Arc<Pool>,
}

impl Callable {
    pub fn new(function: torsh_opt::Function) -> Self {
        Self { function, results: Arc::default() }
    }
}

#[pyclass(frozen, subclass, module = "torsh_opt._native")]
pub struct Function {
    code: Py<Code>,
    callable: Arc<Callable>,
}

#[pymethods]
impl Function {
    #[new]
    fn new(py: Python, code: Py<Code>, name: Option<&str>) -> PyResult<Self> {
        Ok(Self { callable: code.get().callable(py, name)?, code })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, Callable { function, results: pool }) = (args.py(), &*self.callable);
        self.with_args(args, kwargs, |args| {
            let mut results = pool.take();
            let outcome = py.detach(|| function.call_into(args, &mut results));
            let outcome = outcome.map_err(|error| raise(py, &error));
            let returned = outcome.and_then(|()| pool.export(py, &mut results));
            pool.restore(results);
            returned
        })
    }

    /// Compiles now, so that a call with these arguments will not. It changes none of them.
    #[pyo3(signature = (*args, **kwargs))]
    fn prepare<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<()> {
        let (py, function) = (args.py(), &self.callable.function);
        self.with_args(args, kwargs, |args| {
            py.detach(|| function.prepare(args)).map_err(|error| raise(py, &error))
        })
    }

    /// Compiles the code with symbolic sizes now. From then on, a new shape compiles nothing.
    fn prepare_general(&self, py: Python) -> PyResult<()> {
        py.detach(|| self.callable.function.prepare_general()).map_err(|error| raise(py, &error))
    }

    /// The `.tir` text after all passes, for these arguments or, with none, for any.
    #[pyo3(signature = (*args, **kwargs))]
    fn ir<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<String> {
        self.list(None, args, kwargs)
    }

    /// The LLVM IR, for these arguments or, with none, for any.
    #[pyo3(signature = (*args, **kwargs))]
    fn llvm_ir<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<String> {
        self.list(Some(Output::LlvmIr), args, kwargs)
    }

    /// The assembly, for these arguments or, with none, for any.
    #[pyo3(signature = (*args, **kwargs))]
    fn assembly<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<String> {
        self.list(Some(Output::Assembly), args, kwargs)
    }

    /// Its name, without the `@`.
    #[getter]
    fn name(&self) -> &str {
        &self.callable.function.signature().name
    }

    /// The type of each parameter as `.tir` text, by its name and in order.
    #[getter]
    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (func, types) = (self.callable.function.signature(), PyDict::new(py));
        for (name, &param) in arguments::names(func).zip(&func.params) {
            types.set_item(name, func.values.show_type(&func.values[param].ty))?;
        }
        Ok(types)
    }

    /// How many times it has been compiled in this process.
    #[getter]
    fn compilations(&self) -> usize {
        self.callable.function.compilations()
    }
}

impl Function {
    fn with_args<'py, T>(
        &self,
        positional: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
        call: impl FnOnce(&mut [Arg]) -> PyResult<T>,
    ) -> PyResult<T> {
        let (py, source) = (positional.py(), self.code.get().code.source());
        let mut arguments = Arguments::new(self.callable.function.signature(), positional, named)
            .map_err(|refusal| refusal.raise(py, source))?;
        let outcome = {
            let mut args = PerParameter::new();
            arguments.lend(&mut args).map_err(|refusal| refusal.raise(py, source))?;
            call(&mut args)?
        };
        arguments.write_back().map(|()| outcome)
    }

    fn list<'py>(
        &self,
        output: Option<Output>,
        positional: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<String> {
        let (Code { code, settings, .. }, name) = (self.code.get(), self.name());
        let list = |inputs: Inputs<'_>| {
            work(positional.py(), || {
                let instance = code.instance(Some(name), inputs)?;
                Ok(match output {
                    None => syntax::print(&instance.lower(settings, &mut ())?),
                    Some(output) => {
                        String::from_utf8_lossy(&instance.emit(settings, &mut (), output)?).into()
                    }
                })
            })
        };
        match positional.is_empty() && named.is_none_or(|named| named.is_empty()) {
            true => list(Inputs::Any(&[])),
            false => self.with_args(positional, named, |args| list(Inputs::Given(args))),
        }
    }
}
