//! Makes a triangular band of reductions rectangular, so that it can have register tiles. Points
//! outside the triangle are computed too, and their results dropped.

use super::{Band, Rewriter};
use crate::analysis::{Effects, may_fail};
use crate::ir::*;

/// The rectangle around a band of two levels, which is at most twice its size. `may_read_all`
/// says of a buffer from outside whether reading more of it breaks no claim.
pub fn square_off(
    r: &mut Rewriter,
    band: &Band,
    may_read_all: impl Fn(Value) -> bool,
) -> Option<Band> {
    let [rows, columns] = &band.levels[..] else { return None };
    let (rows, columns) = (&rows.axis, &columns.axis);
    let slopes = [&columns.start, &columns.end].map(|it| it.coefficient(rows.var)?.as_constant());
    let longest_row = match slopes {
        [Some(1), Some(0)] | [Some(0), Some(-1)] => rows.start.clone(),
        [Some(-1), Some(0)] | [Some(0), Some(1)] => &rows.end - 1,
        _ => return None,
    };
    let [start, end] = [&columns.start, &columns.end].map(|it| it.replace(rows.var, &longest_row));
    let hull = Axis { var: columns.var, start, end };

    let count = band.body.stmts.iter().rposition(|stmt| matches!(stmt.op, Op::Reduce(..)))? + 1;
    let (early, late) = band.body.stmts.split_at(count);
    let early = Block { stmts: early.to_vec(), ..Block::default() };
    let is_stored =
        |buffer| late.iter().any(|it| Effects::of(it, r.b.values).writes.contains(&buffer));
    let is_harmless = r.facts.within([rows, &hull], r.b.values, |facts| {
        facts.learn_block(&early, r.b.values);
        !early.any(&mut |stmt| match &stmt.op {
            Op::Load(it) => {
                !facts.is_in_bounds(it, r.b.values) || !may_read_all(it.base) || is_stored(it.base)
            }
            Op::Reduce(_, nest) => nest.axes.iter().any(|it| it.size().uses(columns.var)),
            op => !matches!(op, Op::Map(..)) || may_fail(stmt, r.b.values),
        })
    });
    let is_tame = r.facts.within([rows], r.b.values, |facts| {
        let bounds = [&rows.start, &rows.end, &columns.start, &columns.end, &hull.start, &hull.end];
        bounds.into_iter().all(|bound| facts.cannot_wrap(bound)) && facts.proves(&columns.size())
    });
    (is_harmless && is_tame).then_some(())?;

    let mut square = band.clone();
    square.levels[1].axis = hull;
    square.body = r.effects(|b| {
        b.splice(early);
        let is_inside = match slopes[0] {
            Some(0) => b.compare(ScalarOp::Lt, &columns.var.into(), &columns.end),
            _ => b.compare(ScalarOp::Ge, &columns.var.into(), &columns.start),
        };
        b.branch(is_inside, Block { stmts: late.to_vec(), ..Block::default() }, Block::default());
    });
    Some(square)
}
