//! Flags in LLVM's style, and those that several commands share.

use super::{Failure, Outcome, Streams};
use crate::diag::Source;
use crate::jit::Settings;
use crate::passes::Context;
use crate::target::Target;
use clap::{Args, Parser, ValueEnum};
use std::ffi::OsString;

/// Parses the flags `F` and runs `command` with them, unless they ask for help or are wrong.
pub fn dispatch<F: Parser>(
    args: Vec<OsString>,
    streams: &mut Streams,
    command: impl FnOnce(&F, &mut Streams) -> Outcome,
) -> u8 {
    let flag_count = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
    let (flags, rest) = args.split_at(flag_count);
    let outcome = match F::try_parse_from(flags.iter().map(respell).chain(rest.iter().cloned())) {
        Ok(flags) => command(&flags, streams),
        Err(help) if !help.use_stderr() => streams.print(with_one_dash(&help)),
        Err(error) => {
            streams.complain(with_one_dash(&error));
            Err(Failure::Errors(Vec::new()))
        }
    };
    streams.finish(outcome)
}

/// Gives a flag the dashes that clap expects: one before a letter or `O3`, and two before a word.
fn respell(arg: &OsString) -> OsString {
    let Some(flag) = arg.to_str().and_then(|arg| arg.strip_prefix("--").or(arg.strip_prefix('-')))
    else {
        return arg.clone();
    };
    let name = flag.split_once('=').map_or(flag, |(name, _)| name);
    let dashes = if name.len() <= 1 || name.starts_with('O') { "-" } else { "--" };
    format!("{dashes}{flag}").into()
}

/// Clap's text, with flags spelt as in our own messages. Spaces keep the columns of help in line.
fn with_one_dash(message: &clap::Error) -> String {
    let respelt =
        |line: &str| line.replace("  --", "   -").replace(", --", ",  -").replace("--", "-");
    // A tip on passing a flag as a value, after `--`, is never what was meant.
    let is_useful = |line: &&str| !line.contains("as a value, use");
    let text: String =
        message.to_string().split_inclusive('\n').filter(is_useful).map(respelt).collect();
    text.replace("\n\n\n", "\n\n")
}

/// The flags that decide what the passes make of a module.
#[derive(Args)]
#[command(next_help_heading = "Optimisation")]
pub struct Optimization {
    /// Run the pipeline of this level, 0 to 3
    #[arg(short = 'O', value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(0..=3))]
    pub level: Option<u8>,

    /// Run these passes in place of a level's, as in 'tile<sizes=32,64>,cse'
    #[arg(long, value_name = "LIST")]
    pub passes: Option<String>,

    /// Whether optimisation may change rounding
    #[arg(long, value_name = "MODE", default_value = "fast")]
    fp: Rounding,

    /// The CPU to optimise for, by LLVM's name [default: this one]
    #[arg(long, value_name = "CPU")]
    pub mcpu: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Rounding {
    Fast,
    Strict,
}

impl Optimization {
    /// The library's settings that these flags stand for.
    pub fn settings(&self) -> Settings {
        let usual = Settings::default();
        Settings {
            level: self.level.unwrap_or(usual.level),
            passes: self.passes.clone(),
            strict: self.fp == Rounding::Strict,
            cpu: self.mcpu.clone(),
            ..usual
        }
    }

    /// A new context for passes over the module in `source`.
    pub fn context(&self, target: &Target, source: &Source) -> Context {
        let mut context = Context::new(target.clone(), self.fp == Rounding::Strict);
        context.source = Some(source.clone());
        context
    }
}
