//! Makes sizes agree: equality, broadcasting, and the arithmetic on sizes that definitions share.

use crate::diag::{Diagnostic, Result};
use crate::ir::{Builder, Expr, Operand, ScalarOp, Values};

/// One axis of a shape. The whole shape is there for the message.
pub(super) type AxisOf<'s> = (&'s [Expr], usize);

/// The shape of an operand, apart from the builder.
pub(super) fn shape_of(b: &Builder, x: impl Into<Operand>) -> Vec<Expr> {
    b.values.shape(x).to_vec()
}

/// Requires two sizes to be equal: at run time if they may be, and else with what `explain` says.
pub(super) fn require_equal(
    b: &mut Builder,
    sizes: [&Expr; 2],
    explain: impl FnOnce(&Values) -> String,
) -> Result<()> {
    if b.values.same_extent(sizes[0], sizes[1]) == Some(false) {
        return Err(Diagnostic::error(format!("size mismatch: {}", explain(b.values))));
    }
    b.check_same_extent(sizes[0], sizes[1]);
    Ok(())
}

/// Requires two axes to have the same size, and gives it: as a constant, if either is one.
pub(super) fn agree(b: &mut Builder, first: AxisOf, second: AxisOf) -> Result<Expr> {
    let sizes = [first, second].map(|(shape, axis)| &shape[axis]);
    require_equal(b, sizes, |values| {
        let [first, second] = [first, second].map(|(shape, axis)| {
            let size = values.show_expr(&shape[axis]);
            format!("axis {axis} of {} is {size}", values.show_shape(shape))
        });
        format!("{first}, but {second}")
    })?;
    Ok(sizes[usize::from(sizes[0].as_constant().is_none() && sizes[1].as_constant().is_some())]
        .clone())
}

/// As [`agree`], for any number of axes. With none, the size is 1.
pub(super) fn agree_all<'s>(
    b: &mut Builder,
    mut axes: impl Iterator<Item = AxisOf<'s>>,
) -> Result<Expr> {
    let Some(mut leader) = axes.next() else { return Ok(1.into()) };
    for other in axes {
        if agree(b, leader, other)? != leader.0[leader.1] {
            leader = other;
        }
    }
    Ok(leader.0[leader.1].clone())
}

/// The size that some axes broadcast to. Only the constant 1 stretches.
pub(super) fn broadcast_axes<'s>(
    b: &mut Builder,
    axes: impl Iterator<Item = AxisOf<'s>>,
) -> Result<Expr> {
    agree_all(b, axes.filter(|&(shape, axis)| !shape[axis].is(1)))
}

/// The shape that the operands broadcast to, aligned at their last axes.
pub(super) fn broadcast_operands(b: &mut Builder, args: &[Operand]) -> Result<Vec<Expr>> {
    let tensors = args.iter().map(|&arg| shape_of(b, arg)).filter(|shape| !shape.is_empty());
    let shapes: Vec<_> = tensors.collect();
    let rank = shapes.iter().map(Vec::len).max().unwrap_or(0);
    let size = |axis: usize| {
        let aligned = shapes.iter().filter_map(|shape| {
            (axis + shape.len()).checked_sub(rank).map(|own| (&shape[..], own))
        });
        broadcast_axes(b, aligned)
    };
    (0..rank).map(size).collect()
}

/// Requires `x` to broadcast to `target` without making it any larger.
pub(super) fn require_broadcast(b: &mut Builder, x: Operand, target: &[Expr]) -> Result<()> {
    let shape = shape_of(b, x);
    for axis in (0..shape.len()).filter(|&axis| !shape[axis].is(1)) {
        let Some(target_axis) = (axis + target.len()).checked_sub(shape.len()) else {
            let [from, to] = [&shape[..], target].map(|shape| b.values.show_shape(shape));
            return Err(Diagnostic::error(format!("cannot broadcast {from} to {to}")));
        };
        agree(b, (&shape, axis), (target, target_axis))?;
    }
    Ok(())
}

/// Loads the element of `x` that broadcasts to `indices`.
pub(super) fn load_broadcast(b: &mut Builder, x: Operand, indices: &[Expr]) -> Operand {
    let shape = b.values.shape(x);
    let index = |(axis, size): (usize, &Expr)| {
        if size.is(1) { 0.into() } else { indices[axis + indices.len() - shape.len()].clone() }
    };
    b.load(x, shape.iter().enumerate().map(index).collect())
}

/// How many elements a tensor of this shape has.
pub(super) fn element_count(values: &Values, shape: &[Expr]) -> Expr {
    shape.iter().map(|size| values.extent(size)).product()
}

/// Builds `checks` that are to run only if a tensor of this shape has elements.
pub(super) fn check_if_nonempty(
    b: &mut Builder,
    shape: &[Expr],
    checks: impl FnOnce(&mut Builder),
) {
    let [checks, nothing] = [
        b.block(|b| {
            checks(b);
            []
        }),
        b.block(|_| []),
    ];
    let doubtful = shape.iter().filter(|size| !is_at_most(b.values, &1.into(), size));
    match doubtful.cloned().reduce(|least, size| least.at_most(size)) {
        None => _ = b.splice(checks),
        Some(least) if checks.stmts.is_empty() || least.as_constant().is_some() => {}
        Some(least) => {
            let has_elements = b.compare(ScalarOp::Gt, &least, &0.into());
            b.branch(has_elements, checks, nothing);
        }
    }
}

/// Whether the signature alone shows that `a <= b`.
pub(super) fn is_at_most(values: &Values, a: &Expr, b: &Expr) -> bool {
    match (a.as_constant(), b.as_constant()) {
        (Some(a), Some(b)) => a <= b,
        _ => values.least(&(b - a)).is_some_and(|gap| gap >= 0),
    }
}

/// `min(a, b)`, or just one of them where that is known, which keeps types short.
pub(super) fn smaller(values: &Values, a: &Expr, b: &Expr) -> Expr {
    ordered(values, a, b).map_or_else(|| a.at_most(b), |[low, _]| low.clone())
}

/// `max(a, b)`, as [`smaller`].
pub(super) fn larger(values: &Values, a: &Expr, b: &Expr) -> Expr {
    ordered(values, a, b).map_or_else(|| a.at_least(b), |[_, high]| high.clone())
}

fn ordered<'e>(values: &Values, a: &'e Expr, b: &'e Expr) -> Option<[&'e Expr; 2]> {
    [[a, b], [b, a]].into_iter().find(|[low, high]| is_at_most(values, low, high))
}

/// `items` with the one at `position` replaced by any number of others.
pub(super) fn replace(items: &[Expr], position: usize, with: &[Expr]) -> Vec<Expr> {
    [&items[..position], with, &items[position + 1..]].concat()
}
