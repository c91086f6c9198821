//! Sweeps a large tensor once for all the reductions of it to scalars, a cached part at a time.

use super::{Context, Pass, Run};
use crate::analysis::{Cost, Effects};
use crate::ir::*;
use crate::transform::{divisible_size, reduce_in_parts};
use rustc_hash::FxHashSet;

pub const PASS: Pass = Pass::new(
    "fuse-reductions",
    "Take the reductions of one large tensor to scalars in a single sweep",
    Run::Func(run),
);

/// How far siblings are looked for, which keeps the time linear.
const MOST_STATEMENTS: usize = 32;

fn run(func: &mut Func, cx: &mut Context) {
    if !func.has_planned_memory() {
        fuse_block(&mut func.body, &mut Builder::new(&mut func.values, func.span), cx);
    }
}

fn fuse_block(block: &mut Block, b: &mut Builder, cx: &mut Context) {
    let mut rest: Vec<_> = std::mem::take(&mut block.stmts).into_iter().rev().collect();
    while let Some(mut stmt) = rest.pop() {
        stmt.op.blocks_mut().iter_mut().for_each(|inner| fuse_block(inner, b, cx));
        let Some((siblings, length)) = find_siblings(&stmt, &rest, b.values, cx) else {
            block.stmts.push(stmt);
            continue;
        };
        b.span = stmt.span;
        cx.passed(stmt.span, format!("{} reductions share one sweep", siblings.len() + 1));
        let all: Vec<_> =
            [stmt].into_iter().chain(siblings.into_iter().map(|at| rest.remove(at))).collect();
        block.stmts.extend(b.effects(|b| reduce_in_parts(b, &all, length, Mode::Parallel)).stmts);
    }
}

/// The positions of the reductions that can move up to the `first`, among the `later` statements,
/// which are in reverse. With them comes the length of a part.
fn find_siblings(
    first: &Stmt,
    later: &[Stmt],
    values: &Values,
    cx: &Context,
) -> Option<(Vec<usize>, i64)> {
    let size_of = |stmt: &Stmt| {
        divisible_size(stmt, values, cx.strict).filter(|_| !Effects::of(stmt, values).may_fail)
    };
    let size = size_of(first)?;
    let sized =
        first.free_values().into_iter().filter_map(|it| Some((values[it].ty.static_bytes()?, it)));
    let (whole, largest) = sized.max()?;
    let bytes = whole.min(Cost::of(first, values).bytes as usize);
    (bytes > cx.target.l2_bytes).then_some(())?;
    let mut changed: FxHashSet<_> = first.results.iter().copied().collect();
    let mut siblings = Vec::new();
    for (position, stmt) in later.iter().enumerate().rev().take(MOST_STATEMENTS) {
        let (inputs, effects) = (stmt.free_values(), Effects::of(stmt, values));
        // The claims of what follows may rest on a check.
        if effects.may_fail || effects.may_return {
            break;
        }
        let is_ready = inputs.contains(&largest) && !inputs.iter().any(|it| changed.contains(it));
        siblings.extend((is_ready && size_of(stmt) == Some(size)).then_some(position));
        changed.extend(stmt.results.iter().chain(&effects.writes));
    }
    let parts = (bytes / cx.target.l1_bytes).max(1) as i64;
    (!siblings.is_empty()).then(|| (siblings, (size / parts).max(1)))
}
