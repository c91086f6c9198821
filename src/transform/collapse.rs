//! Makes one axis of neighbours that a body only ever sees as a position in memory.
//!
//! The indices of accesses get quotients and remainders of the new variable, which
//! [`Type::offset`] puts together again. So no division is ever computed.

use super::Rewriter;
use crate::analysis::Facts;
use crate::ir::*;
use std::ops::Range;

/// Merges each run of rectangular `axes` that can be, and says whether there was one. An axis
/// joins the one before it only if it has a constant size that `is_wanted`.
pub fn collapse_axes(
    r: &mut Rewriter,
    axes: &mut Vec<Axis>,
    body: &mut Block,
    is_wanted: impl Fn(i64) -> bool,
) -> bool {
    let size = |axis: &Axis| axis.size().as_constant().filter(|&size| size > 0 && is_wanted(size));
    if axes.iter().skip(1).all(|axis| size(axis).is_none()) || !Axis::are_rectangular(&*axes) {
        return false;
    }
    r.facts.within(&*axes, r.b.values, |facts| facts.learn_block(body, r.b.values));
    let mut seen = Vec::new();
    observe(body, &r.facts, r.values, &mut seen);
    let slope = |expr: &Expr, axis: &Axis| {
        let is_fixed = |slope: &Expr| !axes.iter().any(|axis| slope.uses(axis.var));
        expr.coefficient(axis.var).filter(is_fixed)
    };
    let is_exact = |axis: &Axis| r.facts.cannot_wrap(&axis.start) && r.facts.cannot_wrap(&axis.end);
    let follows = |outer: &Axis, inner: &Axis| {
        let runs_on = |expr: &Expr| Some(slope(expr, outer)? == slope(expr, inner)? * size(inner)?);
        size(inner).is_some()
            && is_exact(outer)
            && is_exact(inner)
            && seen.iter().all(|expr| runs_on(expr) == Some(true))
    };
    let (mut runs, mut first) = (Vec::<Range<usize>>::new(), 0);
    for run in axes.chunk_by(follows) {
        let inner = run[1..].iter().try_fold(1i64, |all, axis| all.checked_mul(size(axis)?));
        let outer = r.facts.interval(&run[0].size());
        let fits =
            |inner: i64| outer.fits() && outer.greatest * i128::from(inner) <= i64::MAX.into();
        runs.extend((run.len() > 1 && inner.is_some_and(fits)).then_some(first..first + run.len()));
        first += run.len();
    }
    if !runs.is_empty() {
        each_index(body, |index| *index = r.facts.resolve(index, r.values));
    }
    for run in runs.iter().rev() {
        let merged = merge(r, &axes[run.clone()], body);
        axes.splice(run.clone(), [merged]);
    }
    !runs.is_empty()
}

/// Collects the integers that decide what a block does: offsets, and operands of all that is not
/// index arithmetic.
fn observe(block: &Block, facts: &Facts, values: &Values, seen: &mut Vec<Expr>) {
    let as_index =
        |operand: &Operand| (values.ty(*operand) == Type::INDEX).then(|| operand.to_expr());
    let resolve = |expr: Expr| facts.resolve(&expr, values);
    for stmt in &block.stmts {
        let is_arithmetic =
            matches!(stmt.results[..], [result] if resolve(result.into()) != result.into());
        let placed = stmt.op.access().filter(|access| access.in_bounds);
        if let Some(Access { base, indices, .. }) = placed {
            let indices: Vec<_> = indices.iter().cloned().map(resolve).collect();
            seen.push(values[*base].ty.offset(&indices));
        }
        stmt.op.parts(|part| match part {
            Part::Operand(operand) if !is_arithmetic => seen.extend(as_index(operand).map(resolve)),
            Part::Expr(expr) if placed.is_none() => seen.push(resolve(expr.clone())),
            Part::Block(inner) => observe(inner, facts, values, seen),
            _ => {}
        });
        let sizes = stmt.results.iter().flat_map(|&result| values.shape(result));
        seen.extend(sizes.cloned().map(resolve));
    }
    seen.extend(block.exit.operands.iter().filter_map(as_index).map(resolve));
}

fn each_index(body: &mut Block, mut change: impl FnMut(&mut Expr)) {
    body.walk_mut(&mut |stmt| {
        stmt.op
            .access_mut()
            .into_iter()
            .flat_map(|access| &mut access.indices)
            .for_each(&mut change)
    });
}

fn merge(b: &mut Builder, run: &[Axis], body: &mut Block) -> Axis {
    let var = b.value(Type::INDEX, b.values[run[run.len() - 1].var].name.clone());
    let mut rest = Expr::from(var);
    for (position, axis) in run.iter().enumerate().rev() {
        let digit = if position == 0 { rest.clone() } else { rest.modulo(axis.size()) };
        each_index(body, |index| *index = index.replace(axis.var, &(&axis.start + &digit)));
        rest = rest.floor_div(axis.size());
        // All else sees only the position, so the last axis may as well run on past its end.
        let steps = if position + 1 == run.len() { var.into() } else { Expr::default() };
        b.substitute([], body, axis.var, &axis.start + steps);
    }
    Axis {
        var,
        start: 0.into(),
        end: run.iter().map(|axis| b.values.extent(&axis.size())).product(),
    }
}
