//! Normalises by a sum with multiplications, where many elements share the sum.
//!
//! Other divisors are left alone: people count on `x / x` being 1, and on whole quotients.

use super::{Context, Pass, Run};
use crate::ir::*;
use crate::transform::{Rewriter, rewrite};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass =
    Pass::new("reciprocal", "Divide a row by a sum through the sum's reciprocal", Run::Func(run));

/// A row must be this long to pay for its reciprocal.
const SHORTEST_ROW: i64 = 64;

/// A divisor outside `1 / RANGE..RANGE` is scaled toward 1 by a power of two, so that its
/// reciprocal is a normal number, and no product on the way overflows or vanishes.
const RANGE: f64 = (1u128 << 100) as f64;
const SCALE: f64 = (1u64 << 32) as f64;

fn run(func: &mut Func, cx: &mut Context) {
    if cx.strict {
        return;
    }
    let mut sums = FxHashSet::default();
    rewrite(func, &mut |r: &mut Rewriter, mut stmt: Stmt| {
        if let Op::Stage(Nest { axes, body }) = &mut stmt.op
            && let Some(row) = axes.last()
        {
            let is_sum = |it: &Stmt| {
                matches!(it.op, Op::Reduce(Combiner::Add, _))
                    && body.exit.operands[..] == [it.result().into()]
            };
            if body.stmts.last().is_some_and(|last| last.results.len() == 1 && is_sum(last)) {
                sums.insert(stmt.results[0]);
            } else if r.facts.trips(row) >= SHORTEST_ROW {
                normalize(r, cx, body, row.var, &sums);
            }
        }
        r.keep(stmt);
    });
}

fn normalize(
    b: &mut Builder,
    cx: &mut Context,
    body: &mut Block,
    row: Value,
    sums: &FxHashSet<Value>,
) {
    let (mut shared, mut local) = (FxHashMap::default(), FxHashSet::from_iter([row]));
    let stmts = std::mem::take(&mut body.stmts);
    body.stmts = b
        .effects(|b| {
            for mut stmt in stmts {
                match &stmt.op {
                    Op::Load(Access { base, indices, .. })
                        if sums.contains(base)
                            && !indices.iter().any(|it| it.any_value(|it| local.contains(&it))) =>
                    {
                        shared.insert(Operand::from(stmt.result()), b.values.ty(stmt.result()));
                    }
                    Op::Map(ScalarOp::Div, args)
                        if shared.get(&args[1]) == Some(&Type::scalar(Elem::F32)) =>
                    {
                        cx.passed(stmt.span, "divides through the reciprocal of the sum");
                        b.span = stmt.span;
                        let quotient = divide(b, args[0], args[1]);
                        stmt.op = Op::Map(ScalarOp::Copy, [quotient].into());
                    }
                    _ => {}
                }
                local.extend(&stmt.results);
                b.stmts.push(stmt);
            }
        })
        .stmts;
}

fn divide(b: &mut Builder, dividend: Operand, divisor: Operand) -> Operand {
    use ScalarOp::*;
    let float = |value| Operand::from(Scalar::from_float(Elem::F32, value));
    let [small, one, large] = [1.0 / SCALE, 1.0, SCALE].map(float);
    let size = b.map(Abs, &[divisor]);
    let [is_tiny, is_huge] =
        [(Lt, 1.0 / RANGE), (Gt, RANGE)].map(|(op, limit)| b.map(op, &[size, float(limit)]));
    let scale = b.map(Select, &[is_huge, small, one]);
    let scale = b.map(Select, &[is_tiny, large, scale]);
    let scaled = b.map(Mul, &[divisor, scale]);
    let reciprocal = b.map(Div, &[one, scaled]);
    let product = b.map(Mul, &[dividend, reciprocal]);
    b.map(Mul, &[product, scale])
}
