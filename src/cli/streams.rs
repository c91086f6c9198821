//! A command's standard streams, and how its outcome becomes messages and an exit status.

use super::{Failure, INTERNAL_ERROR, Outcome};
use crate::diag::{Diagnostic, Source};
use std::io::{self, Read, Write};

/// Where a command reads and writes.
pub struct Streams<'s> {
    /// Standard input.
    pub input: &'s mut dyn Read,
    /// Standard output.
    pub output: &'s mut dyn Write,
    /// Standard error.
    pub errors: &'s mut dyn Write,
    /// Whether to colour what goes to `errors`.
    pub color: bool,
}

impl Streams<'_> {
    /// Writes to standard output.
    pub(super) fn print(&mut self, text: impl std::fmt::Display) -> Outcome {
        write!(self.output, "{text}").and_then(|()| self.output.flush()).map_err(
            |cause| match cause.kind() {
                io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
                _ => Diagnostic::error(format!("cannot write the output: {cause}")).into(),
            },
        )
    }

    /// Writes to standard error. If that fails, there is nowhere left to say so.
    pub(super) fn complain(&mut self, text: impl std::fmt::Display) {
        write!(self.errors, "{text}").ok();
    }

    /// Shows diagnostics about `source`.
    pub(super) fn show(&mut self, source: &Source, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            self.complain(source.render(diagnostic, self.color));
        }
    }

    /// Shows the errors of an outcome, which are about `source`, and passes on that it failed.
    pub(super) fn report<T>(&mut self, source: &Source, mut outcome: Outcome<T>) -> Outcome<T> {
        if let Err(Failure::Errors(errors)) = &mut outcome {
            self.show(source, &std::mem::take(errors));
        }
        outcome
    }

    /// Shows any errors that are left, which have no place, and gives the exit status.
    pub(super) fn finish(&mut self, outcome: Outcome) -> u8 {
        match self.report(&Source::new("", ""), outcome) {
            Ok(()) | Err(Failure::ClosedPipe) => 0,
            Err(Failure::Errors(_)) => 1,
            Err(Failure::Bug(report)) => {
                self.complain(report);
                INTERNAL_ERROR
            }
        }
    }
}
