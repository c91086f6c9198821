//! Makes every access `#inbounds`, by a proof or by an explicit check, and moves each check out of
//! the loops in which its index is linear: there the first and last iterations speak for all.

use super::{Context, Pass, Run};
use crate::analysis::{Condition, Facts};
use crate::diag::Span;
use crate::ir::*;
use crate::transform::{Rewriter, Rule, rewrite};
use rustc_hash::FxHashSet;

pub const PASS: Pass = Pass::new(
    "bounds",
    "Prove accesses in bounds, and hoist the remaining checks out of loops",
    Run::Func(run),
);

/// Each loop doubles a check, so hoisting stops when one loop would give more than this.
const MOST_HOISTED: usize = 256;

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    rewrite(func, &mut Bounds { cx });
}

struct Bounds<'c> {
    cx: &'c mut Context,
}

/// A check that applies only if `start < end` for each of some ranges.
struct Guarded {
    ranges: Vec<(Expr, Expr)>,
    check: Check,
    span: Span,
}

impl Rule for Bounds<'_> {
    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        if let Some(access) = stmt.op.access_mut().filter(|access| !access.in_bounds) {
            access.in_bounds = true;
            for (index, size) in access.indices.iter().zip(r.values.ty(access.base).shape()) {
                let [a, b] = [index, size].map(|expr| r.facts.resolve(expr, r.values));
                let check = Check { fault: Fault::OutOfBounds, a, b };
                if !r.facts.passes(&check, r.values) {
                    self.cx.missed(
                        stmt.span,
                        "could not prove this index in bounds, so it is checked",
                    );
                    r.effect(Op::Check(check));
                }
            }
        }
        for guarded in hoist(r, &mut stmt) {
            self.cx.passed(guarded.span, "hoisted a check out of a loop");
            emit(r, &guarded, 0);
        }
        r.keep(stmt);
    }
}

fn emit(b: &mut Builder, guarded: &Guarded, depth: usize) {
    b.span = guarded.span;
    let Some((start, end)) = guarded.ranges.get(depth) else {
        return b.effect(Op::Check(guarded.check.clone()));
    };
    let runs = b.compare(ScalarOp::Lt, start, end);
    let then = b.effects(|b| emit(b, guarded, depth + 1));
    b.branch(runs, then, Block::default());
}

/// Removes from a loop the checks that can come before it, and gives them in that form.
fn hoist(r: &Rewriter, stmt: &mut Stmt) -> Vec<Guarded> {
    let (axes, step) = match &stmt.op {
        Op::Stage(nest) | Op::Reduce(_, nest) => (nest.axes.clone(), 1),
        Op::For(each) if let Some(step @ 1..) = each.step.as_constant() => {
            (vec![each.axis.clone()], step)
        }
        _ => return Vec::new(),
    };
    let has_check =
        stmt.op.blocks()[0].stmts.iter().any(|inner| matches!(inner.op, Op::Check(_) | Op::If(..)));
    if !has_check || stmt.may_return() {
        return Vec::new();
    }
    let mut inside = FxHashSet::default();
    stmt.definitions(&mut |value| _ = inside.insert(value));
    let is_outer = |guarded: &Guarded| {
        let bounds = guarded.ranges.iter().flat_map(|(start, end)| [start, end]);
        !bounds
            .chain([&guarded.check.a, &guarded.check.b])
            .any(|expr| expr.any_value(|v| inside.contains(&v)))
    };
    let mut hoisted = Vec::new();
    stmt.op.blocks_mut()[0].stmts.retain(|inner| {
        let moved = read_checks(inner, r).and_then(|checks| {
            axes.iter().rev().try_fold(checks, |checks, axis| {
                let ends: Option<Vec<_>> =
                    checks.iter().map(|each| at_ends(each, axis, step, r)).collect();
                Some(ends?.into_iter().flatten().collect::<Vec<_>>())
                    .filter(|ends| ends.len() <= MOST_HOISTED)
            })
        });
        let moved =
            moved.filter(|moved| moved.iter().all(is_outer) && hoisted.len() < MOST_HOISTED);
        moved.map(|moved| hoisted.extend(moved)).is_none()
    });
    hoisted
}

/// The checks that a statement consists of, if it is a check or what [`emit`] makes of one.
fn read_checks(stmt: &Stmt, r: &Rewriter) -> Option<Vec<Guarded>> {
    match &stmt.op {
        Op::Check(check) if r.values.lanes_of(&check.a).is_none() => {
            let [a, b] = [&check.a, &check.b].map(|expr| r.facts.resolve(expr, r.values));
            Some(vec![Guarded {
                ranges: vec![],
                check: Check { fault: check.fault, a, b },
                span: stmt.span,
            }])
        }
        Op::If(condition, blocks) if stmt.results.is_empty() && blocks[1].stmts.is_empty() => {
            let Condition::Compare(ScalarOp::Lt, start, end) = r.facts.condition(*condition)?
            else {
                return None;
            };
            let is_arithmetic = |inner: &&Stmt| {
                r.facts.definition(&inner.op, r.values).is_some()
                    || matches!(inner.op, Op::Map(op, _) if op.is_comparison())
            };
            let inner = blocks[0].stmts.iter().filter(|inner| !is_arithmetic(inner));
            let nested: Option<Vec<_>> = inner.map(|inner| read_checks(inner, r)).collect();
            let mut checks: Vec<_> = nested?.into_iter().flatten().collect();
            checks.iter_mut().for_each(|each| each.ranges.insert(0, (start.clone(), end.clone())));
            Some(checks)
        }
        _ => None,
    }
}

/// A check at the first and last values of an axis, if it cannot fail only in between.
fn at_ends(guarded: &Guarded, axis: &Axis, step: i64, r: &Rewriter) -> Option<Vec<Guarded>> {
    let Guarded { ranges, check, span } = guarded;
    let [start, end] = [&axis.start, &axis.end].map(|bound| r.facts.resolve(bound, r.values));
    let slope = check.a.coefficient(axis.var)?;
    let guards_vary = ranges.iter().any(|(start, end)| start.uses(axis.var) || end.uses(axis.var));
    if guards_vary
        || check.b.uses(axis.var)
        || !slope.is(0) && !is_monotonic(check, &slope, axis.var, &r.facts)
    {
        return None;
    }
    let last = &start + (&end - &start - 1).floor_div(step) * step;
    let is_entered = r.facts.is_entered(axis.var);
    let ranges = [&[(start.clone(), end)][usize::from(is_entered)..], ranges].concat();
    let mut indices = [start, last].map(|at| check.a.replace(axis.var, &at)).to_vec();
    indices.dedup();
    let guarded =
        |a| Guarded { ranges: ranges.clone(), check: Check { a, ..check.clone() }, span: *span };
    Some(indices.into_iter().map(guarded).collect())
}

/// Whether an index that is in bounds at both ends cannot have wrapped around on the way.
fn is_monotonic(check: &Check, slope: &Expr, var: Value, facts: &Facts) -> bool {
    let range = facts.interval(&var.into());
    let travel = facts.interval(slope).magnitude().saturating_mul(range.greatest - range.least);
    check.fault == Fault::OutOfBounds && travel <= i64::MAX.into() && facts.cannot_wrap(&check.b)
}
