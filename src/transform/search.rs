//! Finds the first position at which a condition holds, as `argmax` does, without vectors of positions.
//!
//! The condition is tested a block at a time, at the width of its data, until a block has it. Only
//! that block is then reduced as written.

use super::{Replica, widen};
use crate::analysis::{Facts, is_plain_term};
use crate::ir::*;

/// A block has at most this many vectors, and an axis at least this many blocks.
const MOST_VECTORS: i64 = 8;
const FEWEST_BLOCKS: i64 = 4;

/// If a reduction is the least position that meets a condition, appends the search for its block,
/// and cuts the reduction down to that. It says whether it did.
pub fn narrow_search(
    b: &mut Builder,
    facts: &Facts,
    combiner: Combiner,
    nest: &mut Nest,
    lanes: u16,
) -> bool {
    let Some(condition) = condition_of(combiner, nest, facts, b.values) else { return false };
    let Axis { var, start, end } = nest.axes[0].clone();
    let vectors = (facts.trips(&nest.axes[0]) / i64::from(lanes) / FEWEST_BLOCKS).min(MOST_VECTORS);
    if vectors == 0 {
        return false;
    }
    let width = vectors * i64::from(lanes);
    let count = b.values.extent(&(&end - &start)).floor_div(width);
    let (blocks, none) = (b.axis("block", 0, &count), b.index(&count));
    let (block, mut test) = (blocks.var, nest.body.clone());
    test.exit.operands[0] = condition;
    let found = b.fold(blocks, &[none], |b, found| {
        let is_open = b.map(ScalarOp::Eq, &[found[0], none]);
        let tested = b.block(|b| {
            let replica = |at: i64| Replica {
                first: &start + Expr::from(block) * width + at * i64::from(lanes),
                lanes: Some(lanes),
                mask: None,
            };
            let hits = widen(b, var, &test, &(0..vectors).map(replica).collect::<Vec<_>>());
            let hits =
                hits[1..].iter().fold(hits[0][0], |any, hit| b.map(ScalarOp::Or, &[any, hit[0]]));
            let has_hit = b.emit(Op::Horizontal(Combiner::Or, hits), Type::scalar(Elem::Bool));
            let (hit, missed) = (b.block(|_| [block.into()]), b.block(|_| [none]));
            b.branch(has_hit.into(), hit, missed)
        });
        let skipped = b.block(|_| [found[0]]);
        b.branch(is_open, tested, skipped)
    });
    // With no hit in a whole block, this is what is left after the last.
    let start = start + found[0].to_expr() * width;
    nest.axes[0] = Axis { var, end: &start + (end - &start).at_most(width), start };
    true
}

/// The `c` of `reduce min (%k in …) { … yield select(c, %k + offset, MAX) }`, if that cannot fail.
fn condition_of(
    combiner: Combiner,
    nest: &Nest,
    facts: &Facts,
    values: &Values,
) -> Option<Operand> {
    let ([axis], Some(last), Combiner::Min) = (&nest.axes[..], nest.body.stmts.last(), combiner)
    else {
        return None;
    };
    let Op::Map(ScalarOp::Select, args) = &last.op else { return None };
    (nest.body.exit.operands[..] == [last.result().into()] && args[2] == i64::MAX.into())
        .then_some(())?;
    let position = facts.resolve(&args[1].to_expr(), values);
    let offset = &position - axis.var;
    let is_plain = |stmt: &Stmt| is_plain_term(stmt, values) && !offset.uses(stmt.result());
    let is_exact = [&position, &axis.start, &axis.end, &axis.size()]
        .into_iter()
        .all(|it| facts.cannot_wrap(it));
    (is_exact && !offset.uses(axis.var) && nest.body.stmts.iter().all(is_plain)).then_some(args[0])
}
