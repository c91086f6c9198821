//! Turns a bug in a pass or in code generation into a report that names it, and saves a reproducer.
//!
//! A run that goes well pays for one verification. Only after a failure are the passes run again,
//! one at a time, since the one that panics may not be the one at fault.

use super::{Error, ErrorKind};
use crate::diag::{Diagnostic, Result};
use crate::ir::{self, Module};
use crate::passes::{Context, Instrument, Pipeline};
use crate::syntax;
use crate::target::Target;
use std::any::Any;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The verifier recurses as deeply as blocks nest.
const VERIFIER_STACK_BYTES: usize = 64 << 20;

/// Runs passes on a valid module, in a new context. An error that is the user's is the inner one.
/// `restart` gives the module as it was, and `finish` works on the result while that is verified.
pub fn run_passes<T>(
    pipeline: &Pipeline,
    module: &mut Module,
    restart: impl FnOnce() -> Module,
    cx: &mut Context,
    hooks: &mut dyn Instrument,
    finish: impl FnOnce(&Module) -> T,
) -> Result<Result<T>, Error> {
    let run = || {
        let outcome = pipeline.run_with(module, cx, hooks);
        let module = &*module;
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(VERIFIER_STACK_BYTES);
            let verifier = thread.spawn_scoped(scope, || ir::verify(module).is_empty());
            let outcome = outcome.map(|()| finish(module));
            (outcome, verifier.expect("a thread can start").join().unwrap_or_default())
        })
    };
    let outcome = match catch_unwind(AssertUnwindSafe(run)) {
        Ok((outcome, true)) => return Ok(outcome),
        Ok((outcome, false)) => Ok(outcome),
        Err(panic) => Err(panic),
    };
    let (mut replayed, mut again) = (restart(), cx.clone());
    for (number, (pass, options)) in cx.started.iter().enumerate() {
        let before = replayed.clone();
        let problem = match &outcome {
            Err(panic) if number + 1 == cx.started.len() => panicked(&**panic),
            _ if pass.apply(options, &mut replayed, &mut again).is_err() => break,
            _ => match ir::verify(&replayed).first() {
                Some(error) => format!("left an invalid module: {error}"),
                None => continue,
            },
        };
        let strict = if cx.strict { " -fp=strict" } else { "" };
        let flags = format!("-passes='{}{options}'{strict} -disable-output", pass.name);
        let problem = format!("the pass `{}` {problem}", pass.name);
        return Err(report(&problem, &before, "torsh-opt", &flags, &cx.target));
    }
    let outcome = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok(outcome.and_then(|finished| ir::verify(module).into_iter().next().map_or(Ok(finished), Err)))
}

/// Runs `generate`, which makes code for the function `entry` of a lowered module.
pub fn generate_code<T>(
    module: &Module,
    entry: &str,
    target: &Target,
    generate: impl FnOnce() -> Result<T>,
) -> Result<T, Error> {
    let outcome = catch_unwind(AssertUnwindSafe(generate)).map_err(|panic| {
        let problem = format!("code generation {}", panicked(&*panic));
        let flags = format!("-entry='{entry}' -random-inputs -O0 -print-asm");
        report(&problem, module, "torsh-run", &flags, target)
    });
    Ok(outcome??)
}

fn panicked(panic: &(dyn Any + Send)) -> String {
    let message = panic.downcast_ref::<String>().map(String::as_str);
    format!("panicked: {}", message.or(panic.downcast_ref().copied()).unwrap_or("with no message"))
}

fn report(problem: &str, input: &Module, tool: &str, flags: &str, target: &Target) -> Error {
    let save = || -> io::Result<String> {
        let new = tempfile::Builder::new().prefix("torsh-bug-").suffix(".tir").tempfile()?;
        let (mut file, path) = new.keep()?;
        let Target { cpu, triple, .. } = target;
        let command = format!("{tool} {} {flags} -mcpu={cpu} -mtriple={triple}", path.display());
        let header = format!("torsh-opt {}: {problem}\n{command}", env!("CARGO_PKG_VERSION"));
        header.lines().try_for_each(|line| writeln!(file, "// {line}"))?;
        write!(file, "\n{}", syntax::print(input))?;
        Ok(command)
    };
    let advice = match save() {
        Ok(command) => format!("Its input is saved. To reproduce it, run:\n  {command}"),
        Err(cause) => format!("Its input could not be saved: {cause}"),
    };
    Error::new(ErrorKind::Bug, Diagnostic::error(format!("internal error: {problem}\n{advice}\n")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::{self, Streams};
    use crate::diag::Source;

    #[test]
    fn a_panic_in_code_generation_saves_a_module_and_a_command_that_compiles_it() {
        let text = "func @twice(%x: f32) -> f32 { return %x + %x }";
        let module = syntax::parse(&Source::new("", text)).unwrap();
        let target = crate::codegen::target_for(None, None).unwrap();
        let outcome = generate_code::<()>(&module, "twice", &target, || panic!("on purpose"));
        let error = outcome.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Bug);
        let report = error.to_string();
        assert!(report.starts_with("internal error: code generation panicked: on purpose\n"));

        let words = report.lines().last().unwrap().split_whitespace();
        let args: Vec<_> = words.map(|word| word.replace('\'', "").into()).collect();
        let (mut output, input, errors) = (Vec::new(), &mut io::empty(), &mut io::stderr());
        let mut streams = Streams { input, output: &mut output, errors, color: false };
        assert_eq!(cli::run(args.clone(), &mut streams), 0);
        assert!(String::from_utf8(output).unwrap().contains("tir.twice"));
        std::fs::remove_file(&args[1]).unwrap();
    }
}
