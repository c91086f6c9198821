//! Loads and stores whose subscripts include ranges: `%x[%i, :, 2..N]`.

use super::elementwise::snapshot;
use super::sizes::{check_if_nonempty, load_broadcast, require_broadcast, shape_of};
use super::typing::check_same_elem;
use crate::diag::{Diagnostic, Result};
use crate::ir::{Builder, Expr, Fault, Mode, Operand, Slice, Subscript};

/// What an [`Op::LoadSlice`](crate::ir::Op::LoadSlice) means.
pub(super) fn load(b: &mut Builder, slice: &Slice) -> Result<Operand> {
    let shape = check_bounds(b, slice)?;
    Ok(b.stage(&shape, |b, indices| b.load(slice.base, position(slice, indices))))
}

/// What an [`Op::StoreSlice`](crate::ir::Op::StoreSlice) means.
pub(super) fn store(b: &mut Builder, slice: &Slice, value: Operand) -> Result<()> {
    let (target, source) = (b.values.ty(slice.base), b.values.ty(value));
    if !target.is_buffer() {
        return Err(Diagnostic::error("cannot store to a value that is not a buffer")
            .note("help: a buffer is a `mut` parameter or the result of `alloc`"));
    }
    if source.lanes().is_some() {
        return Err(Diagnostic::error("cannot store a vector to a slice"));
    }
    check_same_elem("=", target.elem, source.elem)?;
    let shape = check_bounds(b, slice)?;
    require_broadcast(b, value, &shape)?;
    // The right side is read before anything is stored.
    let value = if value == slice.base.into() { snapshot(b, value) } else { value };
    for_each(b, &shape, Mode::Parallel, |b, indices| {
        let element = load_broadcast(b, value, indices);
        b.store(slice.base, position(slice, indices), element);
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
fn check_bounds(b: &mut Builder, slice: &Slice) -> Result<Vec<Expr>> {
    let sizes = shape_of(b, slice.base);
    if sizes.len() != slice.subscripts.len() {
        let (rank, found) = (sizes.len(), slice.subscripts.len());
        let message = format!("a slice needs one subscript for each of {rank} axes, not {found}");
        return Err(Diagnostic::error(message));
    }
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
    Ok(shape)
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
