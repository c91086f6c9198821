//! `torsh-opt`: runs passes on text.

mod check_each;
mod dumps;
mod expectations;
mod hooks;
mod output;
mod remarks;
mod tally;

use super::flags::{self, Optimization};
use super::{Outcome, Streams, crash, files, load};
use crate::diag::{Diagnostic, Result, Source};
use crate::ir::Module;
use crate::passes::{self, Pass, Pipeline, Report};
use crate::{codegen, syntax};
use clap::Parser;
use hooks::{Hooks, Watcher};
use output::{Message, Output};
use remarks::RemarkFilters;
use serde_json::json;
use std::ffi::OsString;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  torsh-opt model.tir                       parse, verify and print
  torsh-opt model.tir -O3 -o fast.tir       see what torsh-run would compile
  torsh-opt model.tir -passes=inline,cse    run some passes
  torsh-opt model.tir -O3 -disable-output -pass-remarks='.*'
  torsh-opt model.tir -O3 -disable-output -print-changed=diff-quiet
  torsh-opt model.tir -O3 -disable-output -passes='print<codegen>'";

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

    /// Print one JSON object, with the reports, remarks, diagnostics and module
    #[arg(long)]
    json: bool,

    /// List the passes, and exit
    #[arg(long)]
    print_passes: bool,

    /// Print the passes that would run, as `-passes=` lists them, and exit
    #[arg(long)]
    print_pipeline_passes: bool,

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
    opt_with(args, streams, &[])
}

/// The command `torsh-opt`, with the caller's own passes beside the built-in ones.
pub fn opt_with(args: Vec<OsString>, streams: &mut Streams, own: &[Pass]) -> u8 {
    flags::dispatch(args, streams, |flags: &Flags, streams| {
        let mut output = Output::new(flags.json);
        let outcome = execute(flags, own, &mut output, streams);
        output.finish(outcome, streams)
    })
}

fn execute(flags: &Flags, own: &[Pass], output: &mut Output, streams: &mut Streams) -> Outcome {
    let registry = registry(own)?;
    if flags.print_passes {
        output.report(list_passes(&registry));
        return Ok(());
    }
    let optimization = &flags.optimization;
    let pipeline = pipeline(optimization, &registry)?;
    if flags.print_pipeline_passes {
        output.report(Report { text: format!("{pipeline}\n"), json: pipeline.to_string().into() });
        return Ok(());
    }
    flags.hooks.check_names(&registry)?;
    let target = codegen::target_for(optimization.mcpu.as_deref(), flags.mtriple.as_deref())?;
    let whole = files::read_source(&flags.file, streams.input)?;
    let parts = if flags.split_input_file { split(&whole) } else { vec![whole] };

    let mut printed = Vec::new();
    let mut progress = hooks::Progress::default();
    for source in &parts {
        let mut context = optimization.context(&target, source);
        let read = || load(source, files::folder(&flags.file));
        let outcome = match read() {
            Ok(mut module) => {
                let mut watcher = Watcher::new(&flags.hooks, &module, &mut progress, streams);
                let restart = || read().expect("it has been read once");
                let print =
                    |module: &Module| (!flags.disable_output).then(|| syntax::print(module));
                let outcome = crash::run_passes(
                    &pipeline,
                    &mut module,
                    restart,
                    &mut context,
                    &mut watcher,
                    print,
                )?;
                outcome.map_err(|error| vec![error])
            }
            Err(errors) => Err(errors),
        };
        progress.tally.count_remarks(&context.remarks);
        context.reports.into_iter().for_each(|report| output.report(report));

        // Copies of one statement would each say the same.
        let mut said = rustc_hash::FxHashSet::default();
        let mut messages: Vec<_> = (context.remarks.into_iter())
            .filter(|(kind, pass, _)| flags.remarks.wants(*kind, pass))
            .filter(|(_, pass, remark)| said.insert((*pass, remark.span, remark.message.clone())))
            .map(|(kind, pass, diagnostic)| Message { diagnostic, origin: Some((kind, pass)) })
            .collect();
        match outcome {
            Ok(text) => printed.extend(text),
            Err(errors) => messages.extend(errors.into_iter().map(Message::from)),
        }
        if flags.verify_diagnostics {
            let diagnostics = messages.into_iter().map(|message| message.diagnostic).collect();
            let unmet = expectations::unmet(source, diagnostics);
            messages = unmet.into_iter().map(Message::from).collect();
        }
        messages.iter().for_each(|message| output.message(source, message, streams));
    }
    for (key, summary) in flags.hooks.summaries(&progress.tally) {
        output.summary(key, summary, streams);
    }

    if let Some(text) =
        printed.into_iter().reduce(|all, next| all + "\n" + SPLIT_MARKER + "\n\n" + &next)
    {
        if files::is_standard(&flags.output) {
            output.module(text);
        } else if !output.has_errors() {
            files::replace(&flags.output, |out| out.write_all(text.as_bytes()))?;
        }
    }
    Ok(())
}

/// The built-in passes and the caller's `own`.
fn registry(own: &[Pass]) -> Result<Vec<Pass>> {
    let mut registry = passes::all().to_vec();
    for pass in own {
        if registry.iter().any(|known| known.name == pass.name) {
            return Err(Diagnostic::error(format!("two passes are called `{}`", pass.name)));
        }
        registry.push(*pass);
    }
    Ok(registry)
}

/// The passes of the level or of the list. Reports alone may follow a level, as their order is plain.
fn pipeline(optimization: &Optimization, registry: &[Pass]) -> Result<Pipeline> {
    let listed = Pipeline::parse_with(optimization.passes.as_deref().unwrap_or(""), registry)?;
    match optimization.level {
        None => Ok(listed),
        Some(level) if listed.passes().all(Pass::is_report) => {
            Ok(Pipeline::level(level).then(listed))
        }
        Some(level) => Err(Diagnostic::error("give either `-O` or `-passes`, not both")
            .note(format!("help: in `-passes`, `default<O{level}>` stands for that level"))),
    }
}

fn list_passes(registry: &[Pass]) -> passes::Report {
    let width = registry.iter().map(|pass| pass.name.len()).max().unwrap_or(0);
    let line = |pass: &Pass| format!("{:width$}  {}\n", pass.name, pass.description);
    let object = |pass: &Pass| json!({ "name": pass.name, "description": pass.description, "options": pass.options });
    let objects: Vec<_> = registry.iter().map(object).collect();
    let json = json!({ "report": "passes", "passes": objects });
    passes::Report { text: registry.iter().map(line).collect(), json }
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
