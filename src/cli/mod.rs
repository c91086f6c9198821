//! The commands. Each is a function of its arguments and its [`Streams`], which gives an exit status.

mod crash;
mod files;
mod flags;
mod import;
mod inputs;
mod opt;
mod progress;
mod reduce;
mod run;
mod streams;

pub use import::import;
pub use opt::{opt, opt_with};
pub use reduce::reduce;
pub use run::run;
pub use streams::Streams;

use crate::diag::{Diagnostic, Source};
use crate::ir::Module;
use crate::syntax;
use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal};
use std::panic::PanicHookInfo;
use std::path::Path;
use std::process::ExitCode;

/// A command. The first of its arguments is its own name.
pub type Command = fn(Vec<OsString>, &mut Streams) -> u8;

/// Every walk over the IR recurses on its nesting. Pages of stack that go unused cost nothing.
const STACK_BYTES: usize = 512 << 20;
/// The status that a Rust program has after a panic.
const INTERNAL_ERROR: u8 = 101;

/// Runs a command as this process, with its arguments and its standard streams.
pub fn main(command: Command) -> ExitCode {
    std::panic::set_hook(Box::new(report_panic));
    let work = move || {
        let mut streams = Streams {
            input: &mut io::stdin(),
            output: &mut BufWriter::new(io::stdout()),
            errors: &mut io::stderr(),
            color: io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
        };
        command(std::env::args_os().collect(), &mut streams)
    };
    // Under a tight limit on memory, the stack that we have may still be enough.
    let status = match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work) {
        Ok(thread) => thread.join(),
        Err(_) => std::panic::catch_unwind(work),
    };
    status.unwrap_or(INTERNAL_ERROR).into()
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

/// Parses a module whose weights are in `directory`.
fn load(source: &Source, directory: &Path) -> Result<Module, Vec<Diagnostic>> {
    Ok(Module { directory: directory.into(), ..syntax::parse(source)? })
}
