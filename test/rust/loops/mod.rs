//! The dependence analysis and the loop passes, mostly on random nests.

mod dependences;
mod nests;
mod rewrites;

use torsh_opt::diag::Source;
use torsh_opt::ir::{self, Module};
use torsh_opt::passes::{Context, LoopOptimizer, Pipeline};
use torsh_opt::{codegen, syntax};

fn parse(text: &str) -> Module {
    let source = Source::new("nest.tir", text);
    let errors = match syntax::parse(&source) {
        Ok(module) if ir::verify(&module).is_empty() => return module,
        Ok(module) => ir::verify(&module),
        Err(errors) => errors,
    };
    panic!("{}\n{text}", source.render(&errors[0], false))
}

fn context() -> Context {
    Context::new(codegen::target_for(None, None).unwrap(), false)
}

const EXAMPLE: &str = include_str!("../../../examples/loops.tir");

#[test]
fn report() {
    let mut cx = context();
    cx.source = Some(Source::new("loops.tir", EXAMPLE));
    Pipeline::parse("print<dependences>").unwrap().run(&mut parse(EXAMPLE), &mut cx).unwrap();
    insta::assert_snapshot!("text", cx.reports[0].text);
    insta::assert_snapshot!("json", format!("{:#}", cx.reports[0].json["functions"][2]));
}

#[test]
fn optimizer_tells_what_it_changed() {
    let done = LoopOptimizer::new().optimize_loops(&mut parse(EXAMPLE)).unwrap();
    let in_gemm = done.changes.iter().filter(|change| &*change.func == "gemm");
    let changes: Vec<_> = in_gemm.map(|change| (change.pass, &*change.name)).collect();
    for expected in [("fission", "j"), ("interchange", "j"), ("vectorize", "j")] {
        assert!(changes.contains(&expected), "{expected:?} is not in {changes:?}");
    }
    assert!(!done.time.is_zero());
}
