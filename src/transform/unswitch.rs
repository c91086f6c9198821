//! Tests a loop's invariant conditions before it, and gives each outcome a copy of the loop.

use super::counted::{copy_loop, emit_loop};
use crate::analysis::may_fail;
use crate::diag::Span;
use crate::ir::*;
use rustc_hash::FxHashSet;

/// A condition that is the same in every iteration of a loop.
pub struct Invariant {
    /// The `if` that tests it.
    pub span: Span,
    condition: Value,
    /// The positions in the body of the invariant statements, which may compute it.
    hoisted: Vec<usize>,
}

impl Invariant {
    /// The first in a loop, at any depth.
    pub fn find(each: &For, values: &Values) -> Option<Self> {
        let mut inside: FxHashSet<_> = each.carried.iter().map(|carried| carried.param).collect();
        inside.insert(each.axis.var);
        let mut hoisted = Vec::new();
        for (position, stmt) in each.body.stmts.iter().enumerate() {
            let mut can_move = matches!(stmt.op, Op::Map(..)) && !may_fail(stmt, values);
            stmt.op.direct_uses(|value| can_move &= !inside.contains(&value));
            match can_move {
                true => hoisted.push(position),
                false => stmt.definitions(&mut |value| _ = inside.insert(value)),
            }
        }
        let mut found = None;
        each.body.any(&mut |stmt| {
            if let Op::If(Operand::Value(condition), _) = stmt.op {
                let is_invariant =
                    !inside.contains(&condition) && !values[condition].ty.is_buffer();
                found = is_invariant.then_some((stmt.span, condition));
            }
            found.is_some()
        });
        found.map(|(span, condition)| Self { span, condition, hoisted })
    }

    /// Appends the test, with `more` conditions moved out of each copy, and gives the results.
    fn split(&self, b: &mut Builder, mut each: For, more: usize) -> Operands {
        for (position, stmt) in std::mem::take(&mut each.body.stmts).into_iter().enumerate() {
            let is_hoisted = self.hoisted.binary_search(&position).is_ok();
            if is_hoisted { &mut b.stmts } else { &mut each.body.stmts }.push(stmt);
        }
        let [then, otherwise] = [true, false].map(|outcome| {
            let mut copy = copy_loop(b, &each);
            let mut known = Subst::default();
            known.bind(self.condition, outcome);
            settle(&mut copy.body, &mut known, b.values);
            b.block(|b| unswitch(b, copy, more))
        });
        b.branch(self.condition.into(), then, otherwise)
    }
}

/// Appends a loop with up to `count` conditions moved out of it, and gives its results.
pub fn unswitch(b: &mut Builder, each: For, count: usize) -> Operands {
    match Invariant::find(&each, b.values).filter(|_| count > 0) {
        Some(invariant) => invariant.split(b, each, count - 1),
        None => emit_loop(b, each),
    }
}

/// Applies `known` to a block, and replaces each `if` that it decides by the branch taken, unless
/// that returns or yields memory.
fn settle(block: &mut Block, known: &mut Subst, values: &mut Values) {
    for mut stmt in std::mem::take(&mut block.stmts) {
        known.apply_shallow(&mut stmt, values);
        stmt.op.blocks_mut().iter_mut().for_each(|inner| settle(inner, known, values));
        if let Op::If(Operand::Literal(condition), branches) = &mut stmt.op
            && let taken = &mut branches[usize::from(!condition.is_true())]
            && !taken.always_returns()
            && taken.exit.operands.iter().all(|&operand| !values.ty(operand).in_memory())
        {
            stmt.results
                .iter()
                .zip(&taken.exit.operands)
                .for_each(|(&old, &new)| known.bind(old, new));
            block.stmts.append(&mut taken.stmts);
        } else {
            block.stmts.push(stmt);
        }
    }
    known.apply_to_exit(block);
}
