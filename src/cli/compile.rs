//! `torsh-compile`: compiles a module or a model ahead of time, to a library that C can call.

use super::flags::{self, Optimization};
use super::inputs::size_assignment;
use super::overwrite::Sources;
use super::progress::Progress;
use super::{Outcome, Streams, files, open};
use crate::aot::{self, Interface, Library};
use crate::codegen::Output;
use crate::codegen::export::WeightSection;
use crate::diag::{Diagnostic, Result};
use crate::jit::{Code, Settings};
use clap::Parser;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  torsh-compile model.tir -o libmodel.so
  torsh-compile model.onnx -dim=batch=1 -o libmodel.a
  torsh-compile kernels.tir -entry=blur -mcpu=x86-64-v4,x86-64-v3,x86-64 -o blur.o
  torsh-compile model.tir -mtriple=aarch64-linux-gnu -o model.s";

const CPU_HELP: &str = "The CPUs to hold code for, by LLVM's names and between commas. \
    The library picks one at load [default: this one]";

/// Compile a .tir module or an ONNX model to a library that C can call.
#[derive(Parser)]
#[command(name = "torsh-compile", version, after_help = EXAMPLES, args_override_self = true)]
#[command(mut_arg("level", |level| level.help("Run the pipeline of this level, 0 to 3 [default: 3]")))]
#[command(mut_arg("mcpu", |cpus| cpus.help(CPU_HELP)))]
struct Flags {
    /// The module or the .onnx file, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// Write a .so, .a or .o file and a .h file beside it; or a .s or .ll file
    #[arg(short, value_name = "FILE")]
    output: PathBuf,

    /// Export only this function [default: all]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,

    /// Fix a size or an i64 parameter, such as N=128. Callers pass the others
    #[arg(long, value_name = "NAME=SIZE", value_parser = size_assignment, value_delimiter = ',')]
    dim: Vec<(String, u64)>,

    /// Start each symbol with this [default: the output's name, less `lib` and the suffix]
    #[arg(long, value_name = "PREFIX")]
    name: Option<String>,

    /// The C compiler that links a .so [default: cc, or ARCH-linux-gnu-gcc for another -mtriple]
    #[arg(long, value_name = "PROGRAM")]
    linker: Option<PathBuf>,

    #[command(flatten)]
    optimization: Optimization,

    /// The target, such as aarch64-linux-gnu [default: this one]
    #[arg(long, help_heading = "Optimisation", value_name = "TRIPLE")]
    mtriple: Option<String>,

    /// Balance work for so many threads; calls may use any number [default: this process's cores]
    #[arg(long, help_heading = "Optimisation", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
}

/// What the suffix of the output asks for.
#[derive(Clone, Copy)]
enum Format {
    Shared,
    Archive,
    Object,
    Text(Output),
}

/// The command `torsh-compile`.
pub fn compile(args: Vec<OsString>, streams: &mut Streams) -> u8 {
    flags::dispatch(args, streams, |flags: &Flags, streams| {
        let format = format_of(&flags.output)?;
        let code = open(&flags.file, streams)?;
        let outcome = execute(flags, &code, format);
        streams.report(code.source(), outcome)
    })
}

fn format_of(path: &Path) -> Result<Format> {
    Ok(match path.extension().and_then(|suffix| suffix.to_str()) {
        Some("so") => Format::Shared,
        Some("a") => Format::Archive,
        Some("o") => Format::Object,
        Some("s") => Format::Text(Output::Assembly),
        Some("ll") => Format::Text(Output::LlvmIr),
        _ => {
            return Err(Diagnostic::error(format!(
                "cannot tell what to write to `{}`",
                path.display()
            ))
            .note("help: end the name in `.so`, `.a`, `.o`, `.s` or `.ll`"));
        }
    })
}

fn execute(flags: &Flags, code: &Code, format: Format) -> Outcome {
    let path = &flags.output;
    // A folder that is missing should not be found out only after a long compilation.
    let folder = std::fs::canonicalize(files::folder(path).join("."));
    let folder = folder.map_err(|cause| files::unwritable(path, cause))?;
    let (sources, header_file) =
        (Sources::new(&flags.file, code.weight_paths()), path.with_extension("h"));
    sources.check_output(path)?;
    if !matches!(format, Format::Text(_)) {
        sources.check_side_file(&header_file, aot::is_header)?;
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let name = flags.name.as_deref().or(stem.strip_prefix("lib")).unwrap_or(&stem).into();
    let interface = Interface { name, entry: flags.entry.clone(), fixed: flags.dim.clone() };
    let settings = Settings {
        triple: flags.mtriple.clone(),
        threads: flags.threads.map(usize::from),
        ..flags.optimization.settings()
    };
    let mut progress = Progress::start("importing");
    let library = Library::new(code, &interface, &settings, &mut progress)?;
    if let Format::Text(output) = format {
        let weight_file =
            folder.join(path.with_extension("weights").file_name().unwrap_or_default());
        let (text, weights) = library.text(output, &weight_file)?;
        if weights.bytes() > 0 {
            sources.check_side_file(&weight_file, WeightSection::is_file)?;
            files::replace(&weight_file, |out| weights.write_file(out))?;
        }
        return Ok(files::replace(path, |out| out.write_all(&text))?);
    }

    let object = library.object()?;
    progress.show("writing");
    match format {
        Format::Shared => {
            // The usual temporary folder may have no room for the weights.
            let scratch =
                tempfile::tempdir_in(&folder).map_err(|it| files::unwritable(path, it))?;
            files::move_over(&object.link(flags.linker.as_deref(), scratch.path())?, path)?
        }
        Format::Archive => files::replace(path, |out| object.write_archive(out))?,
        _ => files::replace(path, |out| object.write(out))?,
    }
    let header = library.header();
    Ok(files::replace(&header_file, |out| out.write_all(header.as_bytes()))?)
}
