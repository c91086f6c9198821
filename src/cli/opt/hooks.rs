//! The flags that watch a pipeline as it runs.

use crate::diag::{Diagnostic, Result};
use crate::ir::{self, Module};
use crate::passes::{Instrument, Pass};
use clap::Args;

/// What to do around each pass.
#[derive(Args, Clone)]
#[command(next_help_heading = "Around each pass")]
pub struct Hooks {
    /// Verify the module after every pass
    #[arg(long)]
    verify_each: bool,
}

impl Instrument for Hooks {
    fn after(&mut self, pass: &Pass, module: &Module) -> Result<()> {
        let errors = if self.verify_each { ir::verify(module) } else { Vec::new() };
        let Some(error) = errors.into_iter().next() else { return Ok(()) };
        let message = format!("the module is invalid after `{}`: {error}", pass.name);
        Err(Diagnostic { message, ..error }.note("this is a bug in that pass"))
    }
}
