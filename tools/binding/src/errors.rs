//! Turns the library's errors into the exceptions of `torsh_opt`.

use pyo3::prelude::*;
use torsh_opt::diag::{Diagnostic, Source};
use torsh_opt::{Error, ErrorKind};

/// The exception for `error`, whose text shows the source line.
pub fn raise(py: Python, error: &Error) -> PyErr {
    let class = match error.kind {
        ErrorKind::Compile => "CompileError",
        ErrorKind::Arguments => "ArgumentError",
        ErrorKind::Run => "RunError",
        ErrorKind::Bug => "InternalError",
    };
    let place = error.source.as_ref().zip(error.diagnostics[0].span);
    let (line, column) = place.map(|(source, span)| source.position(span)).unzip();
    let module = py.import("torsh_opt.errors");
    let made = module.and_then(|it| it.call_method1(class, (error.to_string(), line, column)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// Why an argument did not go in.
pub enum Refusal {
    /// It does not suit its parameter.
    Unsuited(Box<Diagnostic>),
    Raised(PyErr),
}

impl Refusal {
    /// The exception, for a function that was read from `source`.
    pub fn raise(self, py: Python, source: &Source) -> PyErr {
        match self {
            Self::Unsuited(why) => raise(py, &Error::new(ErrorKind::Arguments, *why).about(source)),
            Self::Raised(exception) => exception,
        }
    }
}

impl From<Diagnostic> for Refusal {
    fn from(why: Diagnostic) -> Self {
        Self::Unsuited(why.into())
    }
}

impl From<PyErr> for Refusal {
    fn from(exception: PyErr) -> Self {
        Self::Raised(exception)
    }
}
