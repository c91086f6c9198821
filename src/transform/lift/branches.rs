//! Takes branches out of the way: one that chooses what to store comes to choose a value, and one
//! that guards all of a loop's body comes to guard the loop.

use super::slice::is_root;
use crate::analysis::may_fail;
use crate::ir::*;
use rustc_hash::FxHashSet;

/// Appends an `if`, as a `select` if its branches only yield, and with one store after it if they
/// both end by storing to one place.
pub fn simplify(b: &mut Builder, mut stmt: Stmt) {
    let Op::If(condition, blocks) = &mut stmt.op else { unreachable!("it is a branch") };
    if blocks.iter().any(|block| block.exit.returns) {
        return b.stmts.push(stmt);
    }
    if stmt.results.is_empty()
        && let [Some(then), Some(otherwise)] =
            [0, 1].map(|side| final_store(&blocks[side], b.values))
        && then.0 == otherwise.0
    {
        for (block, stored) in blocks.iter_mut().zip([then.1, otherwise.1]) {
            block.stmts.pop();
            block.exit.operands.push(stored);
        }
        let chosen = b.value(Type::scalar(b.values.elem(then.0.base)), None);
        stmt.results.push(chosen);
        simplify(b, stmt);
        return b.effect(Op::Store(then.0, chosen.into()));
    }
    let is_scalar = |&result: &Value| b.values[result].ty.form == Form::Scalar;
    let yields_buffer =
        |block: &Block| block.exit.operands.iter().any(|&it| b.values.ty(it).in_memory());
    if blocks.iter().any(|block| !block.stmts.is_empty() || yields_buffer(block))
        || !stmt.results.iter().all(is_scalar)
    {
        return b.stmts.push(stmt);
    }
    for (position, &result) in stmt.results.iter().enumerate() {
        let [then, otherwise] = [0, 1].map(|side| blocks[side].exit.operands[position]);
        b.define(&[result], Op::Map(ScalarOp::Select, [*condition, then, otherwise].into()));
    }
}

/// The store that ends a block, and is all that it does, if its place is known outside the block.
/// A claim on the access may rest on the branch's condition, so it is dropped.
pub fn final_store(block: &Block, values: &Values) -> Option<(Access, Operand)> {
    let (Stmt { op: Op::Store(access, stored), .. }, before) = block.stmts.split_last()? else {
        return None;
    };
    let is_local = |value: Value| before.iter().any(|stmt| stmt.results.contains(&value));
    let is_scalar = |index: &Expr| values.lanes_of(index).is_none();
    let is_plain = !is_local(access.base)
        && access.indices.iter().all(|index| !index.any_value(is_local) && is_scalar(index))
        && !before.iter().any(|stmt| is_root(stmt, values));
    is_plain.then(|| (Access { in_bounds: false, ..access.clone() }, *stored))
}

/// If all that a loop does is under a condition that is the same in each iteration, takes the
/// condition out of the loop and appends it.
pub fn unswitch(b: &mut Builder, each: &mut For) -> Option<Operand> {
    let (last, before) = each.body.stmts.split_last()?;
    let Op::If(condition, blocks) = &last.op else { return None };
    if !blocks[1].stmts.is_empty()
        || !last.results.is_empty()
        || before.iter().any(|stmt| is_root(stmt, b.values))
    {
        return None;
    }
    let mut varying = FxHashSet::from_iter([each.axis.var]);
    let (outside, inside): (Vec<_>, Vec<_>) = before.iter().cloned().partition(|stmt| {
        let mut is_fixed = matches!(stmt.op, Op::Map(..)) && !may_fail(stmt, b.values);
        stmt.uses(&mut |value| is_fixed &= !varying.contains(&value));
        varying.extend(stmt.results.iter().filter(|_| !is_fixed));
        is_fixed
    });
    let condition = *condition;
    if condition.as_value().is_some_and(|it| varying.contains(&it) || b.values[it].ty.in_memory()) {
        return None;
    }
    each.body.stmts = [&inside[..], &blocks[0].stmts].concat();
    b.stmts.extend(outside);
    Some(condition)
}
