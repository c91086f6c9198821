//! Forms fused multiply-adds. A product with two uses is left alone, so that each sees one value,
//! unless it is exact.

use super::{Context, Pass, Run};
use crate::ir::{Elem, Func, Op, Operand, ScalarOp, Stmt, Value};
use crate::transform::{Rewriter, rewrite};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub const PASS: Pass = Pass::new(
    "contract",
    "Fuse a multiplication into the addition that is its only use",
    Run::Func(run),
);

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    if cx.strict || !cx.target.has_fma {
        return;
    }
    let mut uses = SecondaryMap::<Value, u32>::new();
    func.body.uses(&mut |value| uses[value] += 1);
    let mut products = FxHashMap::default();
    rewrite(func, &mut |r: &mut Rewriter, mut stmt: Stmt| {
        let Op::Map(op, args) = &stmt.op else { return r.keep(stmt) };
        let ty = r.values.ty(stmt.result());
        if !matches!(ty.elem, Elem::F32 | Elem::F64) || ty.in_memory() {
            return r.keep(stmt);
        }
        if *op == ScalarOp::Mul && (uses[stmt.result()] == 1 || args.iter().any(is_doubling)) {
            products.insert(Operand::from(stmt.result()), [args[0], args[1]]);
        }
        let is_sum = matches!(op, ScalarOp::Add | ScalarOp::Sub);
        if let Some(side) = args.iter().position(|arg| is_sum && products.contains_key(arg)) {
            let [a, b] = products[&args[side]];
            let mut operands = [a, b, args[1 - side]];
            if *op == ScalarOp::Sub {
                let negated = &mut operands[if side == 0 { 2 } else { 0 }];
                *negated = r.map(ScalarOp::Neg, &[*negated]);
            }
            stmt.op = Op::Map(ScalarOp::Fma, operands.into_iter().collect());
        }
        r.keep(stmt);
    });
    super::dce::run(func, cx);
}

/// Whether multiplying by it never rounds: it is 2, 4, 8 or 16, or the negative of one.
fn is_doubling(factor: &Operand) -> bool {
    factor.as_literal().is_some_and(|it| [2.0, 4.0, 8.0, 16.0].contains(&it.to_float().abs()))
}
