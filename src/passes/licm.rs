//! Loop-invariant code motion, innermost loops first, so that work can rise through several.

use super::{Context, Pass, Run};
use crate::analysis::{Hoisting, Place};
use crate::ir::{Func, Op, Stmt, Values, ops};
use crate::transform::{Rewriter, hoist, pin_local_size_checks, rewrite};

pub const PASS: Pass = Pass::new(
    "licm",
    "Hoist invariant work out of loops, and carry the elements that they keep storing to",
    Run::Func(run),
);

fn run(func: &mut Func, cx: &mut Context) {
    pin_local_size_checks(func);
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
        let Some(mut plan) = Hoisting::plan(&stmt, &r.facts, r.values) else { return r.keep(stmt) };
        let body = &stmt.op.blocks().last().expect("a loop has a body").stmts;
        let moving = |plan: &Hoisting, to| {
            body.iter().zip(plan.places.clone()).filter(move |it| it.1 == to).map(|it| it.0)
        };
        let guard_pays = !plan.elements.is_empty()
            || moving(&plan, Place::Guarded).any(|inner| is_worth_guard(inner, &stmt, r.values));
        if !plan.guards.is_empty() && !guard_pays {
            for inner in moving(&plan, Place::Guarded) {
                cx.missed(inner.span, "not hoisted: the loop may be empty");
            }
            plan.forgo_guard();
        }
        for inner in moving(&plan, Place::Before).chain(moving(&plan, Place::Guarded)) {
            cx.passed(inner.span, "hoisted out of a loop");
        }
        for element in &plan.elements {
            cx.passed(element.span, "the loop now carries this element, and stores it once");
        }
        for (span, reason) in &plan.refusals {
            cx.missed(*span, format!("not hoisted: {reason}"));
        }
        hoist(r, stmt, &plan);
    });
}

/// A guard around a stage or a reduction hides it from fusion, so only a whole loop's work pays.
fn is_worth_guard(inner: &Stmt, outer: &Stmt, values: &Values) -> bool {
    matches!(outer.op, Op::For(_))
        || ops::is_composite(inner, values)
        || matches!(inner.op, Op::Call(_) | Op::For(_) | Op::Stage(_) | Op::Reduce(..))
}
