//! `torsh-opt`: runs passes on text.

mod expectations;
mod hooks;
mod remarks;

use super::flags::{self, Optimization};
use super::{Failure, Outcome, Streams, files, load};
use crate::diag::{Diagnostic, Severity, Source};
use crate::ir::Module;
use crate::passes::{self, Context, Pipeline};
use crate::target::Target;
use crate::{codegen, syntax};
use clap::Parser;
use hooks::Hooks;
use remarks::RemarkFilters;
use std::ffi::OsString;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  torsh-opt model.tir                       parse, verify and print
  torsh-opt model.tir -O3 -o fast.tir       see what torsh-run would compile
  torsh-opt model.tir -passes=inline,cse    run some passes
  torsh-opt model.tir -O3 -disable-output -pass-remarks='.*'";

/// The line between the modules of a file, with `-split-input-file`.
const SPLIT_MARKER: &str = "// -----";

/// Run passes on a .tir module and print it. With no passes, parse, verify and print.
#[derive(Parser)]
#[command(name = "torsh-opt", version, after_help = EXAMPLES, args_override_self = true)]
struct Flags {
    /// The module, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,

    /// Where to write the module, or - for standard output
    #[arg(short = 'o', value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Write text, which is the only form: accepted as `opt` does
    #[arg(short = 'S')]
    text: bool,

    /// Do not write the module
    #[arg(long)]
    disable_output: bool,

    /// List the passes, and exit
    #[arg(long)]
    print_passes: bool,

    #[command(flatten)]
    optimization: Optimization,

    /// The target triple to optimise for [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,

    #[command(flatten)]
    remarks: RemarkFilters,

    #[command(flatten)]
    hooks: Hooks,

    /// Treat each part between `// -----` lines as a module of its own
    #[arg(long, help_heading = "Testing")]
    split_input_file: bool,

    /// Succeed if the diagnostics are just those of the `// expected-error @+1 {{…}}` comments
    #[arg(long, help_heading = "Testing")]
    verify_diagnostics: bool,
}

/// The command `torsh-opt`.
pub fn opt(args: Vec<OsString>, streams: &mut Streams) -> u8 {
    flags::dispatch(args, streams, execute)
}

fn execute(flags: &Flags, streams: &mut Streams) -> Outcome {
    if flags.print_passes {
        return streams.print(list_passes());
    }
    let job = Job::new(flags)?;
    let whole = files::read_source(&flags.file, streams.input)?;
    let parts = if flags.split_input_file { split(&whole) } else { vec![whole] };

    let (mut modules, mut failed) = (Vec::new(), false);
    for source in &parts {
        let mut context = flags.optimization.context(&job.target, source);
        let outcome = job.transform(source, &mut context);
        context.reports.iter().try_for_each(|report| streams.print(&report.text))?;
        let mut diagnostics: Vec<_> = flags.remarks.select(context.remarks).collect();
        match outcome {
            Ok(module) => modules.push(module),
            Err(errors) => diagnostics.extend(errors),
        }
        if flags.verify_diagnostics {
            diagnostics = expectations::unmet(source, diagnostics);
        }
        failed |= diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error);
        streams.show(source, &diagnostics);
    }

    if !flags.disable_output {
        let printed: Vec<_> = modules.iter().map(syntax::print).collect();
        let text = printed.join(&format!("\n{SPLIT_MARKER}\n\n"));
        if files::is_standard(&flags.output) {
            streams.print(text)?;
        } else if !failed {
            files::replace(&flags.output, |out| out.write_all(text.as_bytes()))?;
        }
    }
    if failed { Err(Failure::Errors(Vec::new())) } else { Ok(()) }
}

/// What to do to each module.
struct Job<'f> {
    flags: &'f Flags,
    pipeline: Pipeline,
    target: Target,
}

impl<'f> Job<'f> {
    fn new(flags: &'f Flags) -> Result<Self, Diagnostic> {
        let optimization = &flags.optimization;
        if optimization.level.is_some() && optimization.passes.is_some() {
            return Err(Diagnostic::error("give either `-O` or `-passes`, not both"));
        }
        let target = codegen::target_for(optimization.mcpu.as_deref(), flags.mtriple.as_deref())?;
        Ok(Self { flags, pipeline: optimization.pipeline()?.unwrap_or_default(), target })
    }

    fn transform(&self, source: &Source, context: &mut Context) -> Result<Module, Vec<Diagnostic>> {
        let mut module = load(source, files::folder(&self.flags.file))?;
        let mut hooks = self.flags.hooks.clone();
        self.pipeline.run_with(&mut module, context, &mut hooks).map_err(|error| vec![error])?;
        Ok(module)
    }
}

fn list_passes() -> String {
    let width = passes::all().iter().map(|pass| pass.name.len()).max().unwrap_or(0);
    passes::all()
        .iter()
        .map(|pass| format!("{:width$}  {}\n", pass.name, pass.description))
        .collect()
}

/// The parts between markers. Blank lines stand for what comes before each, to keep its line numbers.
fn split(whole: &Source) -> Vec<Source> {
    let mut parts = vec![String::new()];
    for (before, line) in whole.text().split_inclusive('\n').enumerate() {
        match parts.last_mut() {
            Some(part) if line.trim() != SPLIT_MARKER => part.push_str(line),
            _ => parts.push("\n".repeat(before + 1)),
        }
    }
    parts.iter().map(|text| Source::new(whole.name(), text)).collect()
}
