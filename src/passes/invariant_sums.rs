//! Takes a reduction out of a nest along some of whose axes it never changes, as the two norms of a
//! cosine similarity do not. It becomes a stage over the other axes.

use super::{Context, Pass, Run};
use crate::analysis::Effects;
use crate::ir::*;
use crate::transform::{Band, Rewriter, Rule, rewrite};
use rustc_hash::FxHashSet;

pub const PASS: Pass = Pass::new(
    "hoist-reductions",
    "Compute a reduction once for all the points of a nest that would repeat it",
    Run::Func(|func, cx| {
        if !func.has_planned_memory() {
            rewrite(func, &mut Hoist { cx })
        }
    }),
);

/// A register tile shares a reduction among this many points anyway.
const FEWEST_REPEATS: i64 = 8;

/// No more totals are stored, as the nest itself may need no memory at all.
const MOST_TOTALS: i64 = 1 << 23;

struct Hoist<'c> {
    cx: &'c mut Context,
}

impl Rule for Hoist<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        let (axes, depth) = match &stmt.op {
            _ if !stmt.any(&mut |inner| matches!(inner.op, Op::Reduce(..))) => return Some(stmt),
            Op::Stage(nest) => (nest.axes.clone(), 1),
            _ if let Some(Band { levels, .. }) = Band::of(&stmt) => {
                (levels.iter().map(|level| level.axis.clone()).collect(), levels.len())
            }
            _ => return Some(stmt),
        };
        let effects = Effects::of(&stmt, r.values);
        // The claims of a reduction may rest on a check, or on the nest's not being empty.
        if effects.may_fail || !axes.iter().all(|axis| trips(axis) > 0) {
            return Some(stmt);
        }
        let vars = axes.iter().map(|axis| axis.var);
        let known: FxHashSet<_> = stmt.free_values().into_iter().chain(vars).collect();
        let body = (1..depth)
            .fold(&mut stmt.op.blocks_mut()[0], |body, _| &mut body.stmts[0].op.blocks_mut()[0]);
        for inner in body.stmts.iter_mut().filter(|it| matches!(it.op, Op::Reduce(..))) {
            let free = inner.free_values();
            let (own, others): (Vec<_>, Vec<_>) =
                axes.iter().partition(|it| free.contains(&it.var));
            if inner.results.len() == 1
                && r.values[inner.result()].ty.form == Form::Scalar
                && points(&others) >= FEWEST_REPEATS
                && points(&own) <= MOST_TOTALS
                && free.iter().all(|it| known.contains(it) && !effects.writes.contains(it))
            {
                self.cx.passed(inner.span, "computed once, for all the points that share it");
                inner.op = hoist(r, inner, &own);
            }
        }
        Some(stmt)
    }
}

/// How often an axis runs, or 0 if only the run can tell.
fn trips(axis: &Axis) -> i64 {
    let bounds = axis.end.as_constant().zip(axis.start.as_constant());
    bounds.and_then(|(end, start)| end.checked_sub(start)).unwrap_or(0)
}

fn points(axes: &[&Axis]) -> i64 {
    axes.iter().copied().map(trips).fold(1, i64::saturating_mul)
}

/// Appends a stage of a reduction over `axes`, and gives what takes the reduction's place.
fn hoist(b: &mut Builder, reduction: &Stmt, axes: &[&Axis]) -> Op {
    b.span = reduction.span;
    let shape: Vec<_> = axes.iter().map(|axis| axis.size()).collect();
    let totals = b.stage(&shape, |b, at| {
        let mut subst = Subst::default();
        for (axis, at) in axes.iter().zip(at) {
            b.bind_index(&mut subst, axis.var, &axis.start + at);
        }
        let mut copy = reduction.clone();
        subst.renew(&mut copy, None, b.values);
        let total = copy.result();
        b.stmts.push(copy);
        total.into()
    });
    let indices = axes.iter().map(|axis| Expr::from(axis.var) - &axis.start).collect();
    match totals.as_value().filter(|_| !axes.is_empty()) {
        Some(base) => {
            Op::Load(Access { base, indices, in_bounds: true, mask: None, streams: false })
        }
        None => Op::Map(ScalarOp::Copy, [totals].into()),
    }
}
