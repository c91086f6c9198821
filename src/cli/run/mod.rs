//! `torsh-run`: compiles a function for the inputs at hand, and runs it.

mod bench;
mod limits;
mod profile;

use super::flags::{self, Optimization};
use super::inputs::Inputs;
use super::progress::Progress;
use super::{Outcome, Streams, files, open};
use crate::codegen::Output;
use crate::data::{Arg, Array, npy};
use crate::diag::{Diagnostic, Result};
use crate::jit::{Cache, Code, Settings};
use crate::{interp, onnx};
use clap::{ArgGroup, Parser};
use rustc_hash::FxHashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const EXAMPLES: &str = "\
Examples:
  torsh-run model.tir -input=x=x.npy -input=alpha=1.5 -output=out
  torsh-run model.onnx -input=pixels=photo.npy
  torsh-run model.tir -entry=dense -input='x=[[1, 2], [3, 4]]' -random-inputs -dim=O=3
  torsh-run model.tir -random-inputs -dim=N=128 -check
  torsh-run model.tir -random-inputs -dim=N=1024 -bench -threads=1";

/// Compile a function of a .tir module, or an ONNX model, and run it.
#[derive(Parser)]
#[command(name = "torsh-run", version, after_help = EXAMPLES, args_override_self = true)]
#[command(group = ArgGroup::new("timed").multiple(true))]
#[command(group = ArgGroup::new("listing").conflicts_with_all(["interpret", "check", "timed", "output"]))]
#[command(mut_arg("level", |level| level.help("Run the pipeline of this level, 0 to 3 [default: 3]")))]
struct Flags {
    /// The module or the .onnx file, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// The function to run [default: @main, or else the only one that nothing calls]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,

    /// Write 0.npy, 1.npy, … and NAME.npy for each `mut` parameter here, in place of printing
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// How many threads to use [default: the cores that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,

    /// Keep compiled code in this folder, or with `off` nowhere [default: $TORSH_CACHE, or else ~/.cache/torsh-opt]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    optimization: Optimization,

    /// Leave the sizes open, as in a library that serves them all
    #[arg(long, help_heading = "Optimisation")]
    symbolic: bool,

    /// Use the reference interpreter, on the module as written
    #[arg(long, help_heading = "Checking and timing", conflicts_with_all = ["check", "profile"])]
    interpret: bool,

    /// Also interpret, and fail if the outputs differ by more than rounding explains
    #[arg(long, help_heading = "Checking and timing")]
    check: bool,

    /// Time whole calls, for about a second
    #[arg(long, help_heading = "Checking and timing", group = "timed")]
    bench: bool,

    /// Time each kernel, and show its source line and its speed beside this machine's limits
    #[arg(long, help_heading = "Checking and timing", group = "timed")]
    profile: bool,

    /// Print the times as one JSON object
    #[arg(long, help_heading = "Checking and timing", requires = "timed")]
    json: bool,

    /// Print the LLVM IR, after LLVM's passes, and run nothing
    #[arg(long, help_heading = "Showing the code", group = "listing")]
    print_llvm: bool,

    /// Print the assembly, and run nothing
    #[arg(long, help_heading = "Showing the code", group = "listing")]
    print_asm: bool,

    /// The target to print code for, such as aarch64-linux-gnu [default: this one]
    #[arg(long, help_heading = "Showing the code", value_name = "TRIPLE", requires = "listing")]
    mtriple: Option<String>,
}

/// The command `torsh-run`.
pub fn run(args: Vec<OsString>, streams: &mut Streams) -> u8 {
    flags::dispatch(args, streams, |flags: &Flags, streams| {
        let opened = Instant::now();
        let code = open(&flags.file, streams)?;
        let outcome = execute(flags, &code, opened.elapsed(), streams);
        streams.report(code.source(), outcome)
    })
}

fn execute(flags: &Flags, code: &Code, open_time: Duration, streams: &mut Streams) -> Outcome {
    let entry = flags.entry.as_deref();
    let args = flags.inputs.arguments(&code.signature(entry)?)?;
    let settings = Settings {
        triple: flags.mtriple.clone(),
        threads: flags.threads.map(usize::from),
        profile: flags.profile,
        cache: flags.cache.as_deref().map_or_else(Cache::usual, Cache::named),
        ..flags.optimization.settings()
    };

    let (start, mut progress) = (Instant::now(), Progress::start("importing"));
    let views: Vec<_> = args.iter().map(Arg::from).collect();
    let inputs = if flags.symbolic { onnx::Inputs::Any(&[]) } else { onnx::Inputs::Given(&views) };
    let instance = code.instance(entry, inputs)?;
    if flags.print_llvm || flags.print_asm {
        let output = if flags.print_llvm { Output::LlvmIr } else { Output::Assembly };
        let listing = instance.emit(&settings, &mut progress, output)?;
        drop(progress);
        return streams.print(String::from_utf8_lossy(&listing));
    }
    let (lowered, program) = match flags {
        Flags { interpret: true, .. } => (None, None),
        Flags { profile: true, .. } => Some(instance.compile(&settings, &mut progress)?).unzip(),
        _ => (None, Some(instance.program(&settings, &mut progress)?)),
    };
    drop(progress);
    let compile_time = open_time + start.elapsed();

    let (module, func) = (instance.module(), instance.func());
    let mut call_count = 0;
    let mut call = |args: &mut [Array], results: &mut Vec<Array>| {
        call_count += 1;
        match &program {
            Some(program) => program.call_into(args, results),
            None => interp::call(module, &func.name, args).map(|new| *results = new),
        }
    };

    let is_timed = flags.bench || flags.profile;
    if !is_timed || flags.check || flags.output.is_some() {
        let (mut updated, mut results) = (args.clone(), Vec::new());
        let outputs =
            call(&mut updated, &mut results).map(|()| interp::outputs(func, &results, &updated));
        if flags.check {
            interp::check(module, func, &args, outputs.as_deref())?;
        }
        match &flags.output {
            Some(folder) => write_outputs(folder, &outputs?)?,
            None if !is_timed => streams.print(show_outputs(&outputs?, results.len()))?,
            None => {}
        }
    }
    if is_timed {
        let times = bench::measure(func, &args, &mut call)?;
        let kernels = lowered.as_ref().zip(program.as_ref()).map(|(lowered, program)| {
            let limits = &mut limits::Limits::measure(&settings)?;
            profile::Profile::new(code.source(), lowered, &program.profile(), call_count, limits)
        });
        let kernels = kernels.transpose()?;
        let was_cached = program.as_ref().is_some_and(|program| program.was_cached());
        if flags.json {
            let mut object = times.to_json(compile_time, was_cached);
            object.extend(kernels.map(|kernels| ("kernels".into(), kernels.to_json())));
            return streams.print(format_args!("{}\n", serde_json::Value::Object(object)));
        }
        kernels.map_or(Ok(()), |kernels| streams.print(kernels))?;
        streams.print(times.summary(compile_time, was_cached))?;
    }
    Ok(())
}

/// The results one after another, and then each `mut` argument under its name.
fn show_outputs(outputs: &[(String, Array)], result_count: usize) -> String {
    let (results, updated) = outputs.split_at(result_count);
    let results = results.iter().map(|(_, array)| format!("{array}\n"));
    results.chain(updated.iter().map(|(name, array)| format!("%{name} =\n{array}\n"))).collect()
}

fn write_outputs(folder: &Path, outputs: &[(String, Array)]) -> Result<()> {
    // A quoted name may hold a slash, which must not lead out of the folder.
    let path = |name: &str| folder.join(format!("{}.npy", name.replace('/', "_")));
    let mut taken = FxHashSet::default();
    if let Some((name, _)) = outputs.iter().find(|(name, _)| !taken.insert(path(name))) {
        let message = format!("two outputs would be written to `{}`", path(name).display());
        return Err(Diagnostic::error(message).note(format!("help: rename `%{name}`")));
    }
    std::fs::create_dir_all(folder).map_err(|cause| files::unwritable(folder, cause))?;
    let write =
        |(name, array): &(String, Array)| files::replace(&path(name), |out| npy::write(array, out));
    outputs.iter().try_for_each(write)
}
