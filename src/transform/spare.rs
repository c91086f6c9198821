//! Lets rows of a register tile run past the end of their axis, as a mask lets lanes.

use crate::analysis::{Effects, Variance};
use crate::ir::*;

/// A body whose iterations past the end of `axis` repeat the last one's loads, and store nothing.
///
/// There is one only if the body has a loop that multiplies and adds, and little else. One row alone
/// would wait on its sums for as long as several take.
pub fn with_spare_iterations(b: &mut Builder, axis: &Axis, body: &Block) -> Option<Block> {
    let variance = Variance::of(&[axis.var], body);
    let is_unsafe = |stmt: &Stmt| match &stmt.op {
        Op::For(_) => variance.of_control(&stmt.op) != 0,
        op => matches!(op, Op::Alloc(_) | Op::Stage(_) | Op::Reduce(..)),
    };
    let shares_loads = |stmt: &Stmt| {
        let Op::For(each) = &stmt.op else { return false };
        let is_shared = |it: &Stmt| matches!(it.op, Op::Load(_)) && variance.of_stmt(it) == 0;
        let is_product = |it: &Stmt| matches!(it.op, Op::Map(ScalarOp::Fma, _));
        each.body.stmts.iter().any(is_shared) && each.body.stmts.iter().any(is_product)
    };
    let may_fail = body.stmts.iter().any(|stmt| Effects::of(stmt, b.values).may_fail);
    if may_fail || body.any(&mut { is_unsafe }) || !body.any(&mut { shares_loads }) {
        return None;
    }
    let mut copy = body.clone();
    b.substitute([], &mut copy, axis.var, Expr::from(axis.var).at_most(&axis.end - 1));
    Some(b.effects(|b| {
        let is_real = b.compare(ScalarOp::Lt, &axis.var.into(), &axis.end);
        guard_stores(b, &mut copy, is_real);
        b.splice(copy);
    }))
}

fn guard_stores(b: &mut Builder, block: &mut Block, condition: Operand) {
    let stmts = std::mem::take(&mut block.stmts);
    let guarded = b.effects(|b| {
        for mut stmt in stmts {
            stmt.op.blocks_mut().iter_mut().for_each(|inner| guard_stores(b, inner, condition));
            match stmt.op {
                Op::Store(..) => {
                    let store = Block { stmts: vec![stmt], ..Block::default() };
                    b.branch(condition, store, Block::default());
                }
                _ => b.stmts.push(stmt),
            }
        }
    });
    block.stmts = guarded.stmts;
}
