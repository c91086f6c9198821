//! The module `torsh_opt._native`. The Python files beside this crate make the public API of it.

mod arguments;
mod arrays;
mod code;
mod dlpack;
mod errors;
mod function;
mod operand;
mod results;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::ffi::OsString;
use torsh_opt::{cli, passes};

/// Runs a command as this process. The first argument is its name.
#[pyfunction]
fn command(py: Python, args: Vec<OsString>) -> PyResult<u8> {
    let command: cli::Command = match args.first().and_then(|name| name.to_str()) {
        Some("torsh-compile") => cli::compile,
        Some("torsh-import") => cli::import,
        Some("torsh-lsp") => cli::lsp,
        Some("torsh-opt") => cli::opt,
        Some("torsh-reduce") => cli::reduce,
        Some("torsh-run") => cli::run,
        name => return Err(PyValueError::new_err(format!("there is no command {name:?}"))),
    };
    Ok(py.detach(|| cli::main_with(command, args)))
}

/// The name and the description of each pass.
#[pyfunction]
fn list_passes() -> Vec<(&'static str, &'static str)> {
    passes::all().iter().map(|pass| (pass.name, pass.description)).collect()
}

// The pool of results relies on the GIL to be unlocked at a `fork`.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<code::Code>()?;
    module.add_class::<function::Function>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(list_passes, module)?)
}
