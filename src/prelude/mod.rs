//! Functions written in `.tir`, which passes inline like user code.

use crate::diag::Source;
use crate::ir::{Elem, Func, Module, ScalarOp};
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

/// The function `name` for a rare op on elements of type `elem`, and those that it calls. There are
/// none if the op does not apply to that type.
pub fn rare_op(name: &str, elem: Elem) -> Vec<Func> {
    let floats =
        if matches!(elem, Elem::F32 | Elem::F64) { include_str!("rare_floats.tir") } else { "" };
    let text = [include_str!("rare_any.tir"), floats].concat().replace("f32", elem.name());
    let mut module = syntax::parse(&Source::new("prelude", &text)).expect("the prelude is valid");
    module.retain_reachable(name);
    module.funcs
}
