//! The commands. Each is a function of its arguments and its [`Streams`], which gives an exit status.

mod compile;
mod files;
mod flags;
mod import;
mod inputs;
mod lsp;
mod opt;
mod overwrite;
mod progress;
mod reduce;
mod run;
mod streams;

pub use compile::compile;
pub use import::import;
pub use lsp::lsp;
pub use opt::{opt, opt_with};
pub use reduce::reduce;
pub use run::run;
pub use streams::Streams;

use crate::diag::{Diagnostic, Source};
use crate::ir::Module;
use crate::jit::guard::on_large_stack;
use crate::jit::{self, Code, ErrorKind, crash};
use crate::syntax;
use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal};
use std::panic::PanicHookInfo;
use std::path::Path;
use std::process::ExitCode;

/// A command. The first of its arguments is its own name.
pub type Command = fn(Vec<OsString>, &mut Streams) -> u8;

/// The status that a Rust program has after a panic.
const INTERNAL_ERROR: u8 = 101;

/// Runs a command as this process, with its arguments and its standard streams.
pub fn main(command: Command) -> ExitCode {
    main_with(command, std::env::args_os().collect()).into()
}

/// As [`main`], with other arguments, for a process that is an interpreter. It gives the status.
pub fn main_with(command: Command, args: Vec<OsString>) -> u8 {
    std::panic::set_hook(Box::new(report_panic));
    let work = move || {
        let mut streams = Streams {
            input: &mut io::stdin(),
            output: &mut BufWriter::new(io::stdout()),
            errors: &mut io::stderr(),
            color: io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
        };
        command(args, &mut streams)
    };
    std::panic::catch_unwind(|| on_large_stack(work)).unwrap_or(INTERNAL_ERROR)
}

fn report_panic(panic: &PanicHookInfo) {
    let message = panic.payload_as_str().unwrap_or("a panic with no message");
    let message = message.trim_start_matches("internal error: ");
    let place = panic.location().map_or(String::new(), |place| format!(" at {place}"));
    eprintln!("internal error{place}: {message}");
    eprintln!(
        "This is a bug in torsh-opt {}. Please report it, with the command and its input.",
        env!("CARGO_PKG_VERSION")
    );
    let backtrace = std::backtrace::Backtrace::capture();
    if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
        eprintln!("{backtrace}");
    }
}

/// Why a command stops early.
enum Failure {
    /// Errors that the user has yet to see. It is empty once they have been shown.
    Errors(Vec<Diagnostic>),
    /// Nobody reads the output any more, which is no error.
    ClosedPipe,
    /// The report of a bug in the compiler.
    Bug(String),
}

type Outcome<T = ()> = Result<T, Failure>;

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Failure::Errors(vec![error])
    }
}

impl From<Vec<Diagnostic>> for Failure {
    fn from(errors: Vec<Diagnostic>) -> Self {
        Failure::Errors(errors)
    }
}

impl From<jit::Error> for Failure {
    fn from(error: jit::Error) -> Self {
        match error.kind {
            ErrorKind::Bug => Failure::Bug(error.into_first().message),
            _ => Failure::Errors(error.diagnostics),
        }
    }
}

/// Opens a `.tir` or `.onnx` file, or reads text from standard input.
fn open(path: &Path, streams: &mut Streams) -> Outcome<Code> {
    let opened = match files::is_standard(path) {
        true => {
            let source = files::read_source(path, streams.input)?;
            Code::from_text(source, files::folder(path), Default::default(), crate::data::map)
        }
        false => Code::open_with(path, crate::data::map),
    };
    opened.or_else(|error| match error.source.clone() {
        Some(source) => streams.report(&source, Err(error.into())),
        None => Err(error.into()),
    })
}

/// Parses a module whose weights are in `directory`.
fn load(source: &Source, directory: &Path) -> Result<Module, Vec<Diagnostic>> {
    Ok(Module { directory: directory.into(), ..syntax::parse(source)? })
}
