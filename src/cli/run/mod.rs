//! `torsh-run`: compiles a function for the inputs at hand, and runs it.

mod bench;
mod profile;

use super::flags::{self, Optimization};
use super::inputs::Inputs;
use super::progress::Progress;
use super::{Outcome, Streams, crash, files, import, load};
use crate::analysis::size_parameters;
use crate::codegen::{self, Output};
use crate::data::{self, Array, npy};
use crate::diag::{Diagnostic, Result, Source};
use crate::ir::{Func, Module, Value};
use crate::passes::Pipeline;
use crate::target::Target;
use crate::{interp, jit, onnx, transform};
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

const DEFAULT_LEVEL: u8 = 3;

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

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    optimization: Optimization,

    /// Use the reference interpreter, on the module as written
    #[arg(long, help_heading = "Checking and timing", conflicts_with_all = ["check", "profile"])]
    interpret: bool,

    /// Also interpret, and fail if the outputs differ by more than rounding explains
    #[arg(long, help_heading = "Checking and timing")]
    check: bool,

    /// Time whole calls, for about a second
    #[arg(long, help_heading = "Checking and timing", group = "timed")]
    bench: bool,

    /// Time each kernel, and show its source line, GFLOP/s and GB/s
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
        let (source, loaded) = if files::is_model(&flags.file) {
            let model = onnx::Model::open(&flags.file)?;
            (model.source().clone(), load_model(flags, &model, opened))
        } else {
            let source = files::read_source(&flags.file, streams.input)?;
            let loaded = load_text(flags, &source, opened);
            (source, loaded)
        };
        let outcome = loaded.and_then(|loaded| execute(flags, &source, loaded, streams));
        streams.report(&source, outcome)
    })
}

/// A module, the arguments for its entry, and the time that loading the module took.
type Loaded = (Module, Vec<Array>, Duration);

fn load_text(flags: &Flags, source: &Source, opened: Instant) -> Outcome<Loaded> {
    let module = load(source, files::folder(&flags.file))?;
    let load_time = opened.elapsed();
    let args = flags.inputs.arguments(module.entry(flags.entry.as_deref())?)?;
    Ok((module, args, load_time))
}

fn load_model(flags: &Flags, model: &onnx::Model, opened: Instant) -> Outcome<Loaded> {
    let decode_time = opened.elapsed();
    let args = flags.inputs.arguments(&model.signature()?)?;
    let (_progress, start) = (Progress::start("importing"), Instant::now());
    let weight_file = import::weight_path(&flags.file);
    let module = model.import(onnx::Inputs::Given(&args), &weight_file.to_string_lossy())?;
    Ok((module, args, decode_time + start.elapsed()))
}

fn execute(flags: &Flags, source: &Source, loaded: Loaded, streams: &mut Streams) -> Outcome {
    let (module, args, load_time) = loaded;
    let func = module.entry(flags.entry.as_deref())?;
    let mut sizes: Vec<_> =
        func.sizes.iter().copied().zip(data::bind_arguments(func, &args)?).collect();
    sizes.extend(
        size_parameters(func)
            .into_iter()
            .map(|at| (func.params[at], args[at].get(0).to_int() as i64)),
    );
    if flags.print_llvm || flags.print_asm {
        let (lowered, target) = lower(flags, source, &module, func, &sizes)?;
        let output = if flags.print_llvm { Output::LlvmIr } else { Output::Assembly };
        let generate = || codegen::emit(&lowered, &target, output);
        let listing = crash::generate_code(&lowered, &func.name, &target, generate)?;
        return streams.print(String::from_utf8_lossy(&listing));
    }
    let compile_start = Instant::now();
    let compiled =
        (!flags.interpret).then(|| compile(flags, source, &module, func, &sizes)).transpose()?;
    let compile_time = load_time + compile_start.elapsed();
    let mut call_count = 0;
    let mut call = |args: &mut [Array], results: &mut Vec<Array>| {
        call_count += 1;
        match &compiled {
            Some((_, program)) => program.call_into(args, results),
            None => interp::call(&module, &func.name, args).map(|new| *results = new),
        }
    };

    let is_timed = flags.bench || flags.profile;
    if !is_timed || flags.check || flags.output.is_some() {
        let (mut updated, mut results) = (args.clone(), Vec::new());
        let outputs =
            call(&mut updated, &mut results).map(|()| interp::outputs(func, &results, &updated));
        if flags.check {
            interp::check(&module, func, &args, outputs.as_deref())?;
        }
        match &flags.output {
            Some(folder) => write_outputs(folder, &outputs?)?,
            None if !is_timed => streams.print(show_outputs(&outputs?, results.len()))?,
            None => {}
        }
    }
    if is_timed {
        let times = bench::measure(func, &args, &mut call)?;
        let kernels = compiled.as_ref().filter(|_| flags.profile).map(|(lowered, program)| {
            profile::Profile::new(source, lowered, &program.profile(), call_count)
        });
        if flags.json {
            let mut object = times.to_json(compile_time);
            object.extend(kernels.map(|kernels| ("kernels".into(), kernels.to_json())));
            return streams.print(format_args!("{}\n", serde_json::Value::Object(object)));
        }
        kernels.map_or(Ok(()), |kernels| streams.print(kernels))?;
        streams.print(times.summary(compile_time))?;
    }
    Ok(())
}

/// Gives the lowered module and its code, for a call of `entry` with these values of its sizes.
fn compile(
    flags: &Flags,
    source: &Source,
    module: &Module,
    entry: &Func,
    sizes: &[(Value, i64)],
) -> Outcome<(Module, jit::Program)> {
    let (module, target) = lower(flags, source, module, entry, sizes)?;
    let _progress = Progress::start("generating code");
    let threads = flags.threads.map(usize::from);
    let options = jit::Options { target, threads, profile: flags.profile };
    let generate = || jit::Program::new(&module, &entry.name, &options);
    let program = crash::generate_code(&module, &entry.name, &options.target, generate)?;
    Ok((module, program))
}

/// Specialises and optimises what `entry` needs, and gives that and the target it is for.
fn lower(
    flags: &Flags,
    source: &Source,
    module: &Module,
    entry: &Func,
    sizes: &[(Value, i64)],
) -> Outcome<(Module, Target)> {
    let target = codegen::target_for(flags.optimization.mcpu.as_deref(), flags.mtriple.as_deref())?;
    let mut module = module.clone();
    module.retain_reachable(&entry.name);
    for func in module.funcs.iter_mut().filter(|func| func.name == entry.name) {
        transform::specialize(func, sizes);
    }

    let mut context = flags.optimization.context(&target, source);
    context.entry = Some(entry.name.clone());
    context.threads = flags.threads.map_or(context.threads, usize::from);
    let mut pipeline =
        flags.optimization.pipeline()?.unwrap_or_else(|| Pipeline::level(DEFAULT_LEVEL));
    if flags.optimization.passes.is_some() {
        pipeline = pipeline.then(Pipeline::level(0));
    }
    let (input, mut progress) = (module.clone(), Progress::start("optimising"));
    crash::run_passes(&pipeline, &mut module, || input, &mut context, &mut progress, |_| ())??;
    Ok((module, target))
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
