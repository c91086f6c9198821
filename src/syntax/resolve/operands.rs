//! Evaluates the operands of one construct, so that they run left to right and still lend each
//! other their types.
//!
//! An operand of literals alone waits until the others have been resolved, and its statements are
//! then moved back to its place. A buffer is copied at its place if a later operand may store to it.

use super::{Resolved, Resolver};
use crate::ir::{Elem, Op, Operand, Operands, ScalarOp, Stmt};
use crate::syntax::ast::{Node, Typing};
use smallvec::SmallVec;

/// The element type that the context asks of an expression's literals. It is never a requirement.
pub type Hint = Option<Elem>;

/// An operand, before or after it is resolved.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Written(&'a Node<'a>),
    /// A buffer here stands for its contents.
    Done(Operand),
    /// A buffer for a `mut` parameter.
    Reference(Operand),
}

/// An operand, and its place among the statements of the current block.
pub struct Slot<'a> {
    input: Input<'a>,
    pub place: usize,
}

pub type Slots<'a> = SmallVec<Slot<'a>, 3>;

impl<'a> Resolver<'a, '_> {
    /// Resolves the next operand, unless it waits for a type.
    pub(super) fn begin(&mut self, input: Input<'a>, hint: Hint) -> Resolved<Slot<'a>> {
        let input = match input {
            Input::Written(node) if node.typing == Typing::Fixed => {
                Input::Done(self.operand(node, hint)?)
            }
            _ => input,
        };
        Ok(Slot { input, place: self.b.stmts.len() })
    }

    /// The element type of an operand that has been resolved.
    pub(super) fn elem_of(&self, slot: &Slot) -> Hint {
        match slot.input {
            Input::Written(_) => None,
            Input::Done(operand) | Input::Reference(operand) => Some(self.b.values.elem(operand)),
        }
    }

    /// The type for operands that must agree: that of one which has a type, else the `hint`, else
    /// that of their literals.
    pub(super) fn common_elem<'s>(
        &self,
        slots: impl Iterator<Item = &'s Slot<'s>> + Clone,
        hint: Hint,
    ) -> Hint {
        let typing = |slot: &Slot| match slot.input {
            Input::Written(node) => Some(node.typing),
            _ => None,
        };
        let known = slots.clone().find_map(|slot| self.elem_of(slot));
        known.or(hint).or_else(|| slots.filter_map(typing).max().map(Typing::fallback))
    }

    /// Resolves the operands that waited, with the `hint` for each position.
    pub(super) fn finish(
        &mut self,
        slots: &[Slot<'a>],
        hint: impl Fn(usize) -> Hint,
    ) -> Resolved<Operands> {
        let mut operands = Operands::new();
        // From the last, so that moving statements leaves the places before them as they are.
        for (position, &Slot { input, place }) in slots.iter().enumerate().rev() {
            let end = self.b.stmts.len();
            operands.push(match input {
                Input::Written(node) => self.operand(node, hint(position))?,
                Input::Done(buffer) if self.is_stored_to(buffer, &self.b.stmts[place..]) => {
                    let span = self.b.stmts[place].span;
                    self.emit_one(Op::Map(ScalarOp::Copy, [buffer].into()), span)?
                }
                Input::Done(operand) | Input::Reference(operand) => operand,
            });
            let added = self.b.stmts.len() - end;
            self.b.stmts[place..].rotate_right(added);
        }
        operands.reverse();
        Ok(operands)
    }

    /// Begins operands of which those at positions that `share` a type lend it to each other.
    pub(super) fn begin_all(
        &mut self,
        inputs: impl IntoIterator<Item = Input<'a>>,
        shares: impl Fn(usize) -> bool,
        mut hint: Hint,
    ) -> Resolved<Slots<'a>> {
        let mut slots = Slots::new();
        for (position, input) in inputs.into_iter().enumerate() {
            let slot = self.begin(input, hint.filter(|_| shares(position)))?;
            hint = self.elem_of(&slot).filter(|_| shares(position)).or(hint);
            slots.push(slot);
        }
        Ok(slots)
    }

    /// Finishes what [`begin_all`](Self::begin_all) began.
    pub(super) fn finish_all(
        &mut self,
        slots: &[Slot<'a>],
        shares: impl Fn(usize) -> bool,
        hint: Hint,
    ) -> Resolved<Operands> {
        let sharing = slots.iter().enumerate().filter(|(position, _)| shares(*position));
        let elem = self.common_elem(sharing.map(|(_, slot)| slot), hint);
        self.finish(slots, |position| elem.filter(|_| shares(position)))
    }

    fn is_stored_to(&self, operand: Operand, stmts: &[Stmt]) -> bool {
        let Some(buffer) = operand.as_value().filter(|&x| self.b.values[x].ty.is_buffer()) else {
            return false;
        };
        let mut is_stored = false;
        let mut visit =
            |stmt: &Stmt| self.rules.stored_buffers(&stmt.op, |x| is_stored |= x == buffer);
        stmts.iter().for_each(|stmt| stmt.walk(&mut visit));
        is_stored
    }
}
