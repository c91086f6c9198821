//! Functions written in `.tir`, which passes inline like user code.

use crate::diag::Source;
use crate::ir::{Elem, Module, ScalarOp};
use crate::syntax;
use std::sync::LazyLock;

static MATH: LazyLock<Module> = LazyLock::new(|| {
    let text = concat!(include_str!("math_f32.tir"), include_str!("math_f64.tir"));
    syntax::parse(&Source::new("prelude", text)).expect("the prelude is valid")
});

/// A module whose entry computes a math op on scalars of `elem`, if the prelude has one.
pub fn math(op: ScalarOp, elem: Elem) -> Option<Module> {
    use ScalarOp::*;
    let is_math = matches!(op, Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Pow);
    let name = &is_math.then(|| MATH.func(&format!("{}_{elem}", op.name())))??.name;
    let mut module = MATH.clone();
    module.retain_reachable(name);
    Some(module)
}
