//! Replaces reads of a buffer by what was last stored there.

use super::promote::as_loaded;
use super::{Rewriter, stretch};
use crate::analysis::{Contents, Region, Stored};
use crate::ir::*;

/// Finds values for reads, from the stores that a [`rewrite`](super::rewrite) has passed.
pub struct Forwarder {
    /// What buffers hold, which the rewrite must keep up to date.
    pub contents: Contents,
    /// Whether memory is planned, so that no tensor may be used for longer than it is now.
    is_planned: bool,
}

impl Forwarder {
    /// A forwarder for the start of `func`.
    pub fn new(func: &Func) -> Self {
        Self { contents: Contents::default(), is_planned: func.has_planned_memory() }
    }

    /// What a load gives.
    pub fn element(&self, r: &mut Rewriter, access: &Access) -> Option<Operand> {
        let region = Region::of_access(access, &r.facts, r.values);
        let (written, stored) = self.source(r, &region)?;
        let ty = r.values.ty(stored.value);
        match ty.form {
            Form::Vector(_) => {
                let is_same = *written == region && lanes(access, r.values) == ty.lanes();
                is_same.then_some(stored.value)
            }
            Form::Tensor(shape) => {
                let base = stored.value.as_value()?;
                if *shape == *r.values.shape(access.base) && is_whole(r, written) {
                    return Some(r.load_access(Access { base, ..access.clone() }));
                }
                let axes = access.indices.iter().zip(&written.ranges).zip(&stored.is_range);
                let kept = axes.filter(|(_, is_range)| **is_range);
                let mut indices: Vec<_> =
                    kept.map(|((index, range), _)| index - &range.0).collect();
                indices.splice(..0, vec![0.into(); shape.len().saturating_sub(indices.len())]);
                let aligned = indices.split_off(indices.len() - shape.len()).into_iter();
                let pinned =
                    |(index, size): (Expr, &Expr)| if size.is(1) { 0.into() } else { index };
                let indices = aligned.zip(shape.iter()).map(pinned).collect();
                let moved =
                    Access { base, indices, in_bounds: true, mask: access.mask, streams: false };
                (lanes(&moved, r.values) == lanes(access, r.values)).then(|| {
                    check_indices(r, access);
                    r.load_access(moved)
                })
            }
            _ => {
                // A store to this very element has made the same checks.
                if *written != region {
                    check_indices(r, access);
                }
                Some(as_loaded(r, access, stored.value))
            }
        }
    }

    /// What a slice of type `ty` gives.
    pub fn slice(&self, r: &mut Rewriter, slice: &Slice, ty: &Type) -> Option<Operand> {
        let region = Region::of_slice(slice, &r.facts, r.values);
        let (written, stored) = self.source(r, &region)?;
        let is_range = slice.subscripts.iter().map(|each| matches!(each, Subscript::Range(..)));
        let from = r.values.ty(stored.value);
        if *written == region && (from.form == Form::Scalar || is_range.eq(stored.is_range.clone()))
        {
            return stretch(r, stored.value, ty);
        }
        let base = stored.value.as_value()?;
        let is_copy = from.in_memory() && from.shape() == r.values.shape(slice.base);
        (is_copy && is_whole(r, written))
            .then(|| r.emit(Op::LoadSlice(Slice { base, ..slice.clone() }), ty.clone()).into())
    }

    /// The contents of an operand that is a buffer.
    pub fn whole(&self, r: &mut Rewriter, operand: Operand) -> Option<Operand> {
        let region = Region::read_by(&[operand], &r.facts, r.values).next()?;
        let (written, stored) = self.source(r, &region)?;
        let is_aligned = stored.is_range.iter().all(|&is_range| is_range);
        let ty = Type::tensor(r.values.elem(operand), r.values.shape(operand));
        (is_aligned && is_whole(r, written)).then(|| stretch(r, stored.value, &ty))?
    }

    fn source(&self, r: &Rewriter, region: &Region) -> Option<(&Region, &Stored)> {
        let found = self.contents.source(region, &r.facts, r.values);
        found.filter(|(_, stored)| !(self.is_planned && r.values.ty(stored.value).in_memory()))
    }
}

fn is_whole(r: &Rewriter, region: &Region) -> bool {
    region.covers(&Region::whole(region.base, &r.facts, r.values), &r.facts, r.values)
}

fn lanes(access: &Access, values: &Values) -> Option<u16> {
    access.indices.iter().find_map(|index| values.lanes_of(index))
}

/// Appends the checks that an access makes, but for those that always pass.
pub fn check_indices(r: &mut Rewriter, access: &Access) {
    if access.in_bounds {
        return;
    }
    for (index, size) in access.indices.iter().zip(r.values.ty(access.base).shape()) {
        let check = Check { fault: Fault::OutOfBounds, a: index.clone(), b: size.clone() };
        if !r.facts.passes(&check, r.values) {
            r.effect(Op::Check(check));
        }
    }
}
