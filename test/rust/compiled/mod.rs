//! Compiled code against the interpreter, on lowered modules that no pass has touched.

mod accesses;
mod calls;
mod control;
mod elementwise;
mod errors;
mod memory;
mod threads;

use torsh_opt::data::{Array, parse_literal};
use torsh_opt::diag::{Result, Source};
use torsh_opt::ir::{self, Elem, Module, Scalar};
use torsh_opt::jit::{Options, Program};
use torsh_opt::target::Target;
use torsh_opt::{codegen, interp, syntax};

fn parse(text: &str) -> Module {
    let source = Source::new("test.tir", text);
    let verified = syntax::parse(&source).and_then(|module| match ir::verify(&module) {
        errors if errors.is_empty() => Ok(module),
        errors => Err(errors),
    });
    verified.unwrap_or_else(|errors| panic!("{}", source.render(&errors[0], false)))
}

fn host() -> Target {
    codegen::target_for(None, None).unwrap()
}

/// This machine, and those of the CPUs with code of their own that it can stand in for.
fn targets() -> Vec<Target> {
    let others = ["x86-64", "skylake"].map(|cpu| codegen::target_for(Some(cpu), None));
    let others = others.into_iter().flatten().filter(|it| codegen::check_runs_here(it).is_ok());
    others.chain([host()]).collect()
}

fn compile_for(module: &Module, target: Target, threads: usize) -> Program {
    let options = Options { target, threads: Some(threads), profile: false };
    Program::new(module, "main", &options).unwrap()
}

fn array(elem: Elem, literal: &str) -> Array {
    parse_literal(literal, elem).unwrap()
}

fn int(value: i64) -> Array {
    Array::scalar(value.into())
}

/// The numbers from 1 up.
fn counting(elem: Elem, shape: &[usize]) -> Array {
    Array::from_fn(elem, shape, |position| Scalar::from_int(elem, position as i128 + 1)).unwrap()
}

/// The shape and elements of each result and then each argument, or the error.
type Outcome = Result<Vec<(Vec<usize>, Vec<Scalar>)>>;

fn outcome(args: &[Array], call: impl FnOnce(&mut [Array]) -> Result<Vec<Array>>) -> Outcome {
    let mut args = args.to_vec();
    let results = call(&mut args)?;
    Ok(results.iter().chain(&args).map(|it| (it.shape().to_vec(), it.iter().collect())).collect())
}

/// A module's `@main`, both interpreted and compiled.
struct Twins {
    text: String,
    module: Module,
    program: Program,
}

impl Twins {
    fn new(text: &str) -> Self {
        Self::on(text, host(), 3)
    }

    fn on(text: &str, target: Target, threads: usize) -> Self {
        let module = parse(text);
        Self { text: text.into(), program: compile_for(&module, target, threads), module }
    }

    /// Both give the same, which is returned.
    #[track_caller]
    fn compare(&self, args: &[Array]) -> Outcome {
        let wanted = outcome(args, |args| interp::call(&self.module, "main", args));
        assert_eq!(outcome(args, |args| self.program.call(args)), wanted, "{}", self.text);
        wanted
    }

    /// Both succeed, with the same bits.
    #[track_caller]
    fn agree(&self, args: &[Array]) {
        self.compare(args).unwrap();
    }

    /// Both fail at the same place, with the same message, which contains `words`.
    #[track_caller]
    fn fail(&self, args: &[Array], words: &str) {
        let error = self.compare(args).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}
