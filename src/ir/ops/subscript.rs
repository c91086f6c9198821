//! Loads and stores whose subscripts include ranges: `%x[%i, :, 2..N]`. The verifier checks their
//! bases, ranks and element types, as it does for single elements.

use super::elementwise::snapshot;
use super::sizes::{check_if_nonempty, load_broadcast, require_broadcast, shape_of};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Builder, Expr, Fault, Mode, Operand, Slice, Subscript};

/// What an [`Op::LoadSlice`](crate::ir::Op::LoadSlice) means.
pub(super) fn load(b: &mut Builder, slice: &Slice) -> Operand {
    let shape = check_bounds(b, slice);
    b.stage(&shape, |b, indices| b.load(slice.base, position(slice, indices)))
}

/// What an [`Op::StoreSlice`](crate::ir::Op::StoreSlice) means.
pub(super) fn store(b: &mut Builder, slice: &Slice, value: Operand) -> Result<()> {
    if b.values.ty(value).lanes().is_some() {
        return Err(Diagnostic::error("cannot store a vector to a slice"));
    }
    let shape = check_bounds(b, slice);
    require_broadcast(b, value, &shape)?;
    // The right side is read before anything is stored.
    let value = if value == slice.base.into() { snapshot(b, value) } else { value };
    // The loops run over the buffer's own indices, so that a triangle of slices is not sheared.
    let mut axes = b.axes("ijlmnopq", &shape);
    let starts = slice.subscripts.iter().filter_map(|subscript| match subscript {
        Subscript::Range(start, _) => Some(start),
        Subscript::At(_) => None,
    });
    for (axis, start) in axes.iter_mut().zip(starts) {
        (axis.start, axis.end) = (start.clone(), start + &axis.end);
    }
    let indices: Vec<_> = axes.iter().map(|axis| Expr::from(axis.var) - &axis.start).collect();
    b.loops(&axes, Mode::Parallel, |b| {
        let element = load_broadcast(b, value, &indices);
        b.store(slice.base, position(slice, &indices), element);
    });
    Ok(())
}

/// Builds loops over every index of a shape.
pub(super) fn for_each(
    b: &mut Builder,
    shape: &[Expr],
    mode: Mode,
    body: impl FnOnce(&mut Builder, &[Expr]),
) {
    let axes = b.axes("ijlmnopq", shape);
    let indices: Vec<Expr> = axes.iter().map(|axis| axis.var.into()).collect();
    b.loops(&axes, mode, |b| body(b, &indices));
}

/// Checks that each element of the slice exists, and gives the slice's shape.
fn check_bounds(b: &mut Builder, slice: &Slice) -> Vec<Expr> {
    let sizes = shape_of(b, slice.base);
    let (mut shape, mut extremes) = (Vec::new(), Vec::new());
    for (subscript, size) in slice.subscripts.iter().zip(&sizes) {
        let extent = b.values.extent(size);
        match subscript {
            Subscript::At(index) => extremes.push((index.clone(), extent)),
            Subscript::Range(start, end) => {
                shape.push(end - start);
                // A range with elements is inside the axis at any end that it shares with it.
                let first = (!start.is(0)).then(|| start.clone());
                let last = (end != size && *end != extent).then(|| end - 1);
                extremes.extend(first.into_iter().chain(last).map(|index| (index, extent.clone())));
            }
        }
    }
    check_if_nonempty(b, &shape, |b| {
        extremes.into_iter().for_each(|(index, extent)| b.check(Fault::OutOfBounds, index, extent))
    });
    shape
}

/// Where in its base the element of a slice at `indices` is.
fn position(slice: &Slice, indices: &[Expr]) -> Vec<Expr> {
    let mut indices = indices.iter();
    let index = |subscript: &Subscript| match subscript {
        Subscript::At(index) => index.clone(),
        Subscript::Range(start, _) => start + indices.next().expect("one index for each range"),
    };
    slice.subscripts.iter().map(index).collect()
}
