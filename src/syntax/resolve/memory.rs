//! Loads and stores, of elements, vectors and slices.

use super::operands::Input;
use super::{Resolved, Resolver, fail};
use crate::ir::*;
use crate::syntax::ast::{self, Node, Place};

/// A resolved [`Place`].
#[derive(Clone)]
enum Target {
    Element(Access),
    Slice(Slice),
}

impl Target {
    fn load(self) -> Op {
        match self {
            Target::Element(access) => Op::Load(access),
            Target::Slice(slice) => Op::LoadSlice(slice),
        }
    }

    fn store(self, stored: Operand) -> Op {
        match self {
            Target::Element(access) => Op::Store(access, stored),
            Target::Slice(slice) => Op::StoreSlice(slice, stored),
        }
    }
}

impl<'a> Resolver<'a, '_> {
    pub(super) fn load(&mut self, place: &Place<'a>) -> Resolved<Operand> {
        let base = self.reference(place.base, None)?;
        if place.subscripts.is_empty() && self.b.values.ty(base).form == Form::Scalar {
            return Ok(base);
        }
        let target = self.target(base, place)?;
        self.emit_one(target.load(), place.span)
    }

    /// `place = value`, or `place op= value`: the right side, then the indices, each once.
    pub(super) fn store(
        &mut self,
        place: &Place<'a>,
        op: Option<ScalarOp>,
        value: &'a Node<'a>,
    ) -> Resolved<()> {
        let base = self.reference(place.base, None)?;
        let elem = Some(self.b.values.elem(base));
        let right = self.begin(Input::Written(value), elem)?;
        let target = self.target(base, place)?;
        let mut stored = self.finish(&[right], |_| elem)?[0];
        if let Some(op) = op {
            let old = self.emit_one(target.clone().load(), place.span)?;
            stored =
                self.map(op, [old, stored].map(Input::Done), place.span.to(value.span), None)?;
        }
        self.emit(target.store(stored), place.span).map(drop)
    }

    fn target(&mut self, base: Operand, place: &Place<'a>) -> Resolved<Target> {
        let Operand::Value(base) = base else {
            return fail(place.span, "only a tensor or a buffer can be indexed");
        };
        let subscript = |(axis, subscript): (usize, &ast::Subscript<'a>)| match *subscript {
            ast::Subscript::At(index) => Ok(Subscript::At(self.index(index)?)),
            ast::Subscript::Range(start, end) => {
                let start = start.map_or(Ok(0.into()), |start| self.index(start))?;
                // Where there is no such axis, the rule of the slice says so.
                let size = self.b.values.shape(base).get(axis).cloned().unwrap_or_default();
                Ok(Subscript::Range(start, end.map_or(Ok(size), |end| self.index(end))?))
            }
        };
        let subscripts: Vec<_> =
            place.subscripts.iter().enumerate().map(subscript).collect::<Resolved<_>>()?;
        if subscripts.iter().any(|subscript| matches!(subscript, Subscript::Range(..))) {
            if place.in_bounds || place.mask.is_some() || place.streams {
                return fail(place.span, "a slice cannot have a claim");
            }
            return Ok(Target::Slice(Slice { base, subscripts }));
        }
        let index = |(Subscript::At(index) | Subscript::Range(index, _))| index;
        let indices = subscripts.into_iter().map(index).collect();
        let mask =
            place.mask.map(|mask| self.computed(mask, "a mask must be a vector")).transpose()?;
        Ok(Target::Element(Access {
            base,
            indices,
            in_bounds: place.in_bounds,
            mask,
            streams: place.streams,
        }))
    }

    /// An operand for which no literal can stand, under this `rule`.
    pub(super) fn computed(&mut self, node: &'a Node<'a>, rule: &str) -> Resolved<Value> {
        let operand = self.reference(node, None)?;
        operand.as_value().ok_or_else(|| self.misfit(rule, operand, node.span).into())
    }
}
