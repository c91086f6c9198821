//! Stores large results around the caches. An ordinary store first reads the line that it overwrites,
//! and evicts another to hold it.

use super::{Context, Pass, Run};
use crate::analysis::{Cost, Effects, op_cycles};
use crate::ir::*;
use crate::transform::{Band, Level};
use rustc_hash::FxHashSet;

pub const PASS: Pass = Pass::new(
    "stream-stores",
    "Mark `#stream` the stores of results that no cache would hold",
    Run::Func(run),
);

/// The least size of such a result, in first-level caches. Unlike the outer ones, those are much
/// the same in every CPU.
const LEAST_CACHES: usize = 1024;

/// The arithmetic of a body takes less than this, in the units of [`op_cycles`].
const MOST_CYCLES: f64 = 14.0;

fn run(func: &mut Func, cx: &mut Context) {
    // An init function stores to new pages, which are in cache from being cleared.
    if func.params.is_empty() {
        return;
    }
    let (values, least) = (&func.values, LEAST_CACHES * cx.target.l1_bytes);
    for stmt in &mut func.body.stmts {
        let Effects { reads, mut writes, .. } = Effects::of(stmt, values);
        let is_large =
            |buffer: Value| values[buffer].ty.static_bytes().is_some_and(|it| it >= least);
        writes.retain(|buffer| !reads.contains(buffer) && is_large(*buffer));
        if !writes.is_empty()
            && stmt.op.is_parallel_loop()
            && Cost::of(stmt, values).bytes >= least as f64
        {
            mark(stmt, &writes, values, cx);
        }
    }
}

/// Marks the stores to `large` buffers that fill them in order, in aligned vectors.
fn mark(stmt: &mut Stmt, large: &FxHashSet<Value>, values: &Values, cx: &mut Context) {
    let levels = Band::of(stmt).map(|band| band.levels).unwrap_or_default();
    let [
        ..,
        Level { axis: along, mode: Mode::Parallel },
        Level { axis: lanes, mode: Mode::Vector },
    ] = &levels[..]
    else {
        let inner = stmt.op.blocks_mut().iter_mut().flat_map(|block| &mut block.stmts);
        return inner.for_each(|inner| mark(inner, large, values, cx));
    };
    let body = levels[1..]
        .iter()
        .fold(&mut stmt.op.blocks_mut()[0], |body, _| &mut body.stmts[0].op.blocks_mut()[0]);
    // Heavier work waits for no store, and loses by the test of alignment before each.
    let cycles = |stmt: &Stmt| match stmt.op {
        Op::Map(op, _) => op_cycles(op, values.elem(stmt.result())),
        _ => stmt.op.blocks().len() as f64 * MOST_CYCLES,
    };
    if body.stmts.iter().map(cycles).sum::<f64>() >= MOST_CYCLES {
        return;
    }
    for Stmt { op, span, .. } in &mut body.stmts {
        let Op::Store(access, _) = op else { continue };
        let ty = &values[access.base].ty;
        let first = ty.offset(&access.indices) - lanes.var;
        let is_aligned =
            first.exact_div(&(cx.target.lanes(ty.elem.bytes()) as i64).into()).is_some();
        let is_in_order =
            first.coefficient(along.var) == lanes.size().constant_limit().map(Expr::from);
        if large.contains(&access.base) && !first.uses(lanes.var) && is_aligned && is_in_order {
            cx.passed(
                *span,
                format!("stores `{}` around the caches", values.show_operand(access.base)),
            );
            access.streams = true;
        }
    }
}
