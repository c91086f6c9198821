//! `torsh-lsp`: the language server, on standard input and output.

use super::{Streams, flags};
use crate::{codegen, lsp};
use clap::Parser;
use std::ffi::OsString;
use std::io::{self, BufReader};

const EXAMPLES: &str = "\
Examples, as the command that an editor starts:
  torsh-lsp
  torsh-lsp -mcpu=znver4
  torsh-lsp -no-remarks";

/// Serve errors, shapes, definitions and remarks for .tir files, by the Language Server Protocol.
#[derive(Parser)]
#[command(name = "torsh-lsp", version, after_help = EXAMPLES, args_override_self = true)]
struct Flags {
    /// The CPU that remarks are for, by LLVM's name [default: this one]
    #[arg(long, value_name = "CPU")]
    mcpu: Option<String>,

    /// Do not run the optimiser, and show no remarks
    #[arg(long)]
    no_remarks: bool,

    /// Use standard input and output, which is the only way: accepted as some editors pass it
    #[arg(long)]
    stdio: bool,
}

/// The command `torsh-lsp`. It listens to the process's own standard input, on another thread.
pub fn lsp(args: Vec<OsString>, streams: &mut Streams) -> u8 {
    flags::dispatch(args, streams, |flags: &Flags, streams| {
        let target = codegen::target_for(flags.mcpu.as_deref(), None)?;
        let remarks_for = (!flags.no_remarks).then_some(target);
        Ok(lsp::serve(BufReader::new(io::stdin()), streams.output, remarks_for)?)
    })
}
