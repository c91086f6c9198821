//! Takes a loop's body apart: the statements that act, and the pure ones that each of those needs.

use crate::analysis::{Dependences, Effects, op_cycles};
use crate::diag::Span;
use crate::ir::*;
use crate::transform::Band;
use rustc_hash::FxHashSet;

/// A pure statement that takes longer than this is stored rather than repeated.
const DEAR_CYCLES: f64 = 4.0;

/// Whether a statement acts: it stores, or it is there only to fail.
pub fn is_root(stmt: &Stmt, values: &Values) -> bool {
    let effects = Effects::of(stmt, values);
    !effects.writes.is_empty() || effects.may_fail && (stmt.results.is_empty() || has_while(stmt))
}

fn has_while(stmt: &Stmt) -> bool {
    stmt.any(&mut |inner| matches!(inner.op, Op::While(_)))
}

/// Whether a statement is or holds a loop.
pub fn has_loop(stmt: &Stmt) -> bool {
    stmt.any(&mut |inner| !inner.op.blocks().is_empty() && !matches!(inner.op, Op::If(..)))
}

/// Whether a pure statement costs much more to repeat than to load.
pub fn is_dear(stmt: &Stmt, values: &Values) -> bool {
    has_loop(stmt)
        || stmt.any(&mut |inner| match &inner.op {
            Op::Map(op, args) => {
                values.elem(args[0]).is_float()
                    && op_cycles(*op, values.elem(args[0])) > DEAR_CYCLES
            }
            op => matches!(op, Op::Call(_) | Op::Named(_)),
        })
}

/// For each statement, whether one of `seeds` needs its results.
pub fn needed(stmts: &[Stmt], seeds: impl IntoIterator<Item = Value>) -> Vec<bool> {
    let mut wanted: FxHashSet<Value> = seeds.into_iter().collect();
    let mut is_needed = vec![false; stmts.len()];
    for (position, stmt) in stmts.iter().enumerate().rev() {
        if stmt.results.iter().any(|result| wanted.contains(result)) {
            is_needed[position] = true;
            stmt.uses(&mut |value| _ = wanted.insert(value));
        }
    }
    is_needed
}

/// The statements that are chosen, as a block that yields nothing.
pub fn select(stmts: &[Stmt], is_chosen: &[bool]) -> Block {
    let chosen = stmts.iter().zip(is_chosen).filter(|(_, is_chosen)| **is_chosen);
    Block { stmts: chosen.map(|(stmt, _)| stmt.clone()).collect(), ..Block::default() }
}

/// Where a body is cheap statements and then a parallel loop, moves those to the inside of its
/// band, so that the nest is perfect. `dependences` are those of the loop that the body is of.
pub fn sink_into_band(body: &mut Block, dependences: &Dependences, values: &mut Values) {
    let Some((last, prefix)) = body.stmts.split_last() else { return };
    let is_in_prefix = |site: usize| dependences.sites[site].path[0].stmt < prefix.len();
    let is_overwritten =
        dependences.list.iter().any(|it| it.carrier.is_none() && is_in_prefix(it.source));
    let is_movable = |stmt: &Stmt| {
        !is_root(stmt, values)
            && !has_loop(stmt)
            && stmt.results.iter().all(|&it| !values[it].ty.in_memory())
    };
    if !last.op.is_parallel_loop() || is_overwritten || !prefix.iter().all(is_movable) {
        return;
    }
    let Some(mut band) = Band::of(last) else { return };
    let is_local = |value: Value| prefix.iter().any(|stmt| stmt.results.contains(&value));
    if band
        .levels
        .iter()
        .any(|level| level.axis.start.any_value(is_local) || level.axis.end.any_value(is_local))
    {
        return;
    }
    band.body.stmts.splice(..0, prefix.iter().cloned());
    let mut b = Builder::new(values, last.span);
    band.emit(&mut b);
    body.stmts = b.stmts;
}

/// The band that a loop's body is, or can be made; it has no levels if there is none.
pub fn inner_band(mut body: Block, dependences: &Dependences, values: &mut Values) -> Band {
    sink_into_band(&mut body, dependences, values);
    match &body.stmts[..] {
        [only] if let Some(band) = Band::of(only) => band,
        _ => Band { levels: vec![], body },
    }
}

/// Whether `place` differs wherever `var` does, whatever the other `vars` of its band are.
pub fn tells_apart(place: &Access, var: Value, vars: &[Value]) -> bool {
    place.indices.iter().any(|index| {
        index.coefficient(var).is_some_and(|it| it.is(1))
            && !index.any_value(|other| other != var && vars.contains(&other))
    })
}

/// Where the stores in a block were written, which is where an index out of bounds is reported.
pub fn store_spans(block: &Block) -> Vec<Span> {
    let mut spans = Vec::new();
    block.walk(&mut |stmt| spans.extend(matches!(stmt.op, Op::Store(..)).then_some(stmt.span)));
    spans
}
