//! `torsh-reduce`: shrinks a module while a script keeps finding it interesting.

use super::{Outcome, Streams, files, flags, load};
use crate::diag::{Diagnostic, Result, Source};
use crate::ir::{Constant, Module, Op};
use crate::{reducer, syntax};
use clap::Parser;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempPath;

const EXAMPLES: &str = "\
Examples:
  torsh-reduce crash.tir -test=./still-fails.sh
  torsh-reduce big.tir -test=grep -test-arg=-q -test-arg=softmax -o small.tir

A script that keeps an internal error:
  #!/bin/sh
  torsh-opt \"$1\" -O3 -disable-output 2>&1 | grep -q 'internal error'";

/// Shrink a .tir module while a test keeps exiting with 0.
#[derive(Parser)]
#[command(name = "torsh-reduce", version, after_help = EXAMPLES, args_override_self = true)]
struct Flags {
    /// The module, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// The program that exits with 0 if the file in its last argument is still interesting
    #[arg(long, value_name = "PROGRAM")]
    test: PathBuf,

    /// An argument for it, before the file; repeat it for more
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    test_arg: Vec<OsString>,

    /// Where to keep the smallest module so far, or - to print the last
    #[arg(short = 'o', value_name = "FILE", default_value = "reduced.tir")]
    output: PathBuf,
}

/// The command `torsh-reduce`.
pub fn reduce(args: Vec<OsString>, streams: &mut Streams) -> u8 {
    flags::dispatch(args, streams, |flags: &Flags, streams| {
        let source = files::read_source(&flags.file, streams.input)?;
        let outcome = execute(flags, &source, streams);
        streams.report(&source, outcome)
    })
}

fn execute(flags: &Flags, source: &Source, streams: &mut Streams) -> Outcome {
    let module = load(source, files::folder(&flags.file))?;
    let test = Test::new(flags, &module)?;
    let prints = files::is_standard(&flags.output);
    let mut try_candidate = |text: &str| {
        let is_interesting = test.accepts(text)?;
        if is_interesting {
            streams.complain(format_args!(
                "{} lines, {} bytes\n",
                text.lines().count(),
                text.len()
            ));
        }
        if is_interesting && !prints {
            files::replace(&flags.output, |out| out.write_all(text.as_bytes()))?;
        }
        Ok(is_interesting)
    };
    if !try_candidate(&syntax::print(&module))? {
        let message = format!("`{}` does not find the input interesting", flags.test.display());
        let help = "help: it must exit with 0 for the module as `torsh-opt` prints it";
        return Err(Diagnostic::error(message).note(help).into());
    }
    let smallest = reducer::reduce(module, try_candidate)?;
    if prints {
        return streams.print(smallest);
    }
    streams.complain(format_args!("the result is in `{}`\n", flags.output.display()));
    Ok(())
}

/// The user's program, and the file that it is given.
struct Test<'f> {
    program: PathBuf,
    args: &'f [OsString],
    candidate: TempPath,
}

impl<'f> Test<'f> {
    fn new(flags: &'f Flags, module: &Module) -> Result<Self> {
        // Weights are found relative to the module's file.
        let has_weights = (module.funcs.iter()).any(|func| {
            func.body.any(&mut |stmt| matches!(stmt.op, Op::Const(Constant::Stored(_))))
        });
        let folder = if has_weights { module.directory.join(".") } else { std::env::temp_dir() };
        let file =
            tempfile::Builder::new().prefix("candidate-").suffix(".tir").tempfile_in(&folder);
        let candidate = file.map_err(|cause| files::unwritable(&folder, cause))?.into_temp_path();
        // A bare name is a file here if there is one, and else a program on the path.
        let here = Path::new(".").join(&flags.test);
        let program = if here.is_file() { here } else { flags.test.clone() };
        Ok(Self { program, args: &flags.test_arg, candidate })
    }

    fn accepts(&self, text: &str) -> Result<bool> {
        std::fs::write(&self.candidate, text)
            .map_err(|cause| files::unwritable(&self.candidate, cause))?;
        let mut command = Command::new(&self.program);
        command.args(self.args).arg(&self.candidate);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.status().map(|status| status.success()).map_err(|cause| {
            Diagnostic::error(format!("cannot run `{}`: {cause}", self.program.display())).note(
                "help: a script must be executable, and start with a line such as `#!/bin/sh`",
            )
        })
    }
}
