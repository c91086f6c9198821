//! Functions written in `.tir`, which passes inline like user code.

use crate::diag::Source;
use crate::ir::{Elem, Module, ScalarOp};
use crate::syntax;
use std::sync::LazyLock;

static MATH_F32: LazyLock<Module> = LazyLock::new(|| parse(include_str!("math_f32.tir")));
static MATH_F64: LazyLock<Module> = LazyLock::new(|| parse(include_str!("math_f64.tir")));

fn parse(text: &str) -> Module {
    syntax::parse(&Source::new("prelude", text)).expect("the prelude is valid")
}

/// A module whose entry computes a math op on scalars of `elem`, if the prelude has one.
pub fn math(op: ScalarOp, elem: Elem) -> Option<Module> {
    use ScalarOp::*;
    let source = match (op, elem) {
        (Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Pow, Elem::F32) => &MATH_F32,
        (Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Pow, Elem::F64) => &MATH_F64,
        _ => return None,
    };
    let name = &source.func(&format!("{}_{elem}", op.name()))?.name;
    let mut module = Module::clone(source);
    module.retain_reachable(name);
    Some(module)
}
