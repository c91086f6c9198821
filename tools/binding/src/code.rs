//! The class `Code`: a program, its settings, and the functions of it that have been asked for.

use crate::errors::raise;
use crate::function::Callable;
use bytes::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use torsh_opt::jit::{Bundle, delaying_fork};
use torsh_opt::passes::Pipeline;
use torsh_opt::{Error, Settings, syntax};

/// The fields of the Python class `Settings`.
#[derive(FromPyObject)]
struct Chosen {
    opt_level: u8,
    passes: Option<String>,
    strict: bool,
    cpu: Option<String>,
    threads: Option<usize>,
    specializations: usize,
}

/// A [`Bundle`] as a tuple, with `B` for bytes.
type Pickled<B> = (String, bool, B, HashMap<String, B>);

#[pyclass(frozen, module = "torsh_opt._native")]
pub struct Code {
    pub code: torsh_opt::Code,
    pub settings: Settings,
    /// It is locked only with the GIL held, and never while Python code may run.
    functions: Mutex<HashMap<String, Arc<Callable>>>,
}

/// Runs the compiler without the GIL.
pub fn work<T: Send>(py: Python, work: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    py.detach(|| delaying_fork(work)).map_err(|error| raise(py, &error))
}

impl Code {
    fn new(
        py: Python,
        chosen: Chosen,
        open: impl FnOnce() -> Result<torsh_opt::Code, Error> + Send,
    ) -> PyResult<Self> {
        let Chosen { opt_level: level, passes, strict, cpu, threads, specializations } = chosen;
        let usual = Settings::default();
        let settings = Settings { level, passes, strict, cpu, threads, specializations, ..usual };
        work(py, || {
            settings.target().and(settings.pipeline())?;
            Ok(Self { code: open()?, settings, functions: Mutex::default() })
        })
    }

    /// The function `name`, which is the same one each time, so that it compiles only once.
    pub fn callable(&self, py: Python, name: Option<&str>) -> PyResult<Arc<Callable>> {
        let functions = || self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = name.and_then(|name| functions().get(name).cloned()) {
            return Ok(known);
        }
        let function = work(py, || {
            self.code.function(name, &self.settings).map_err(|mut error| {
                if let (None, Some(last)) = (name, self.code.function_names().last()) {
                    let help = format!("help: call one by its name, as in `module.{last}(…)`");
                    error.diagnostics[0].notes = vec![help];
                }
                error
            })
        })?;
        let name = function.signature().name.to_string();
        Ok(functions().entry(name).or_insert_with(|| Callable::new(function).into()).clone())
    }
}

#[pymethods]
impl Code {
    #[staticmethod]
    fn parse(py: Python, text: &str, settings: Chosen) -> PyResult<Self> {
        Self::new(py, settings, || torsh_opt::Code::parse(text))
    }

    #[staticmethod]
    fn open(py: Python, path: PathBuf, settings: Chosen) -> PyResult<Self> {
        Self::new(py, settings, || torsh_opt::Code::open(path))
    }

    /// The weights stay in the `bytes` that they came in.
    #[staticmethod]
    fn from_bundle(py: Python, bundle: Pickled<PyBackedBytes>, settings: Chosen) -> PyResult<Self> {
        let (name, is_model, contents, files) = bundle;
        let files = files.into_iter().map(|(name, file)| (name.into(), Bytes::from_owner(file)));
        let (contents, files) = (Bytes::from_owner(contents), files.collect());
        Self::new(py, settings, || {
            torsh_opt::Code::from_bundle(Bundle { name, is_model, contents, files })
        })
    }

    fn bundle<'py>(&self, py: Python<'py>) -> PyResult<Pickled<Bound<'py, PyBytes>>> {
        let Bundle { name, is_model, contents, files } = work(py, || Ok(self.code.bundle()))?;
        let files = files.iter().map(|(name, file)| (name.to_string(), PyBytes::new(py, file)));
        Ok((name, is_model, PyBytes::new(py, &contents), files.collect()))
    }

    #[getter]
    fn name(&self) -> &str {
        self.code.source().name()
    }

    fn function_names(&self) -> Vec<String> {
        self.code.function_names().into_iter().map(Into::into).collect()
    }

    fn text(&self, py: Python) -> PyResult<String> {
        work(py, || Ok(syntax::print(&self.code.module()?)))
    }

    /// The code after the passes, their remarks, and their reports.
    fn run_passes(&self, py: Python, passes: &str) -> PyResult<(Self, Vec<String>, Vec<String>)> {
        work(py, || {
            let (pipeline, mut module) = (Pipeline::parse(passes)?, self.code.module()?);
            let (source, settings) = (self.code.source(), self.settings.clone());
            let context = settings.run_passes(&pipeline, &mut module, None, source, &mut ())?;
            let remarks = context.remarks.iter().map(|(.., remark)| source.render(remark, false));
            let reports = context.reports.into_iter().map(|report| report.text);
            let code = torsh_opt::Code::from_module(&module)?;
            let changed = Self { code, settings, functions: Mutex::default() };
            Ok((changed, remarks.collect(), reports.collect()))
        })
    }
}
