//! `torsh-import`: writes an ONNX model as text, and its weights beside that.

use super::inputs::{self, size_assignment};
use super::overwrite::Sources;
use super::progress::Progress;
use super::{Outcome, Streams, files, flags};
use crate::data::WeightWriter;
use crate::diag::Diagnostic;
use crate::onnx::{Inputs, Model};
use crate::syntax;
use clap::Parser;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  torsh-import model.onnx -o model.tir
  torsh-import model.onnx -dim=batch=1 | less";

/// Write an ONNX model as .tir text.
#[derive(Parser)]
#[command(name = "torsh-import", version, after_help = EXAMPLES, args_override_self = true)]
struct Flags {
    /// The model, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// Write the text here, and the weights beside it as NAME.safetensors. With -, no weights
    #[arg(short, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Fix the size of a named axis, such as batch=1
    #[arg(long, value_name = "NAME=SIZE", value_parser = size_assignment, value_delimiter = ',')]
    dim: Vec<(String, u64)>,
}

/// The command `torsh-import`.
pub fn import(args: Vec<OsString>, streams: &mut Streams) -> u8 {
    flags::dispatch(args, streams, |flags: &Flags, streams| {
        let model = files::read_model(&flags.file, streams.input)?;
        let outcome = execute(flags, &model, streams);
        streams.report(model.source(), outcome)
    })
}

fn execute(flags: &Flags, model: &Model, streams: &mut Streams) -> Outcome {
    let progress = Progress::start("importing");
    let is_printed = files::is_standard(&flags.output);
    let weight_path = weight_path(if is_printed { &flags.file } else { &flags.output });
    if weight_path == flags.output {
        let message = format!("`{}` is where the weights would go", weight_path.display());
        return Err(Diagnostic::error(message).note("help: end the name in `.tir`").into());
    }
    let sizes = inputs::stated_sizes(&model.signature()?, &flags.dim)?;
    let weight_file = weight_path.file_name().unwrap_or_default().to_string_lossy();
    let module = model.import(Inputs::Any(&sizes), &weight_file)?;
    let text = syntax::print(&module);
    if is_printed {
        drop(progress);
        return streams.print(text);
    }
    progress.show("writing");
    let sources = Sources::new(&flags.file, model.external_paths());
    sources.check_output(&flags.output)?;
    if let Some(weights) = WeightWriter::of(&module) {
        sources.check_side_file(&weight_path, WeightWriter::wrote)?;
        files::replace(&weight_path, |out| weights.write(out))?;
    }
    Ok(files::replace(&flags.output, |out| out.write_all(text.as_bytes()))?)
}

/// Where the weights belong, for a model or its text at `path`.
fn weight_path(path: &Path) -> PathBuf {
    if files::is_standard(path) { Path::new("model") } else { path }.with_extension("safetensors")
}
