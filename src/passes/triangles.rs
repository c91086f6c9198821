//! Blocks loops around triangular reductions, so that most of their work becomes rectangular.
//!
//! A loop whose variable is in the bounds of inner ranges is taken in blocks, and each such range is
//! [cut](Cut). The cores of the reductions get loops of their own when the nest is lifted again,
//! and those are plain contractions. That holds for a triangular product, and equally for a solve
//! or a factorisation, whose cores read only what earlier blocks have finished.

use super::{Context, Pass, Run};
use crate::analysis::Facts;
use crate::ir::*;
use crate::target::Target;
use crate::transform::*;

pub const PASS: Pass = Pass::new(
    "block-triangles",
    "Block triangular products, solves and factorisations into rectangular contractions",
    Run::Func(run),
);

/// A block is a multiple of this, as the usual heights of a register tile divide it.
const TILE_ROWS: usize = 24;

/// Each round blocks the outermost loops that it can, and may uncover more inside them.
const MOST_ROUNDS: usize = 3;

/// A loop with more statements than this is not worth its copies.
const MOST_STATEMENTS: usize = 300;

/// Nor is one with more levels inside it tried, as each would analyse all those below.
const MOST_DEPTH: usize = 8;

fn run(func: &mut Func, cx: &mut Context) {
    if cx.strict || func.has_planned_memory() {
        return;
    }
    lower_stages(func);
    for _ in 0..MOST_ROUNDS {
        let mut blocker = Blocker { cx, has_changed: false };
        rewrite(func, &mut blocker);
        if !blocker.has_changed {
            break;
        }
        super::fold::run(func, cx);
        normalize_loops(func, cx.strict, Goal::Speed);
    }
}

struct Blocker<'c> {
    cx: &'c mut Context,
    has_changed: bool,
}

impl Rule for Blocker<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        if stmt.op.blocks().iter().any(|block| block.depth() > MOST_DEPTH) {
            return Some(stmt);
        }
        // Parallel loops around the one to block go inside its blocks, to be rows of the cores.
        let mut around: Vec<Axis> = Vec::new();
        let mut next = &stmt;
        while let Op::For(each) = &next.op {
            let size = block_size(each.mode, &self.cx.target);
            let is_free = !around
                .iter()
                .any(|outer| each.axis.start.uses(outer.var) || each.axis.end.uses(outer.var));
            let axes = [&around[..], std::slice::from_ref(&each.axis)].concat();
            if is_free
                && is_plain(next)
                && r.facts.within(&axes, r.b.values, |facts| pays(each, size, facts, r.b.values))
            {
                self.cx.passed(
                    next.span,
                    format!("taken in blocks of {size}, to make its reductions rectangular"),
                );
                self.has_changed = true;
                block(r, &around, (**each).clone(), size);
                return None;
            }
            match &each.body.stmts[..] {
                [only] if each.mode == Mode::Parallel && each.step.is(1) => next = only,
                _ => break,
            }
            around = axes;
        }
        Some(stmt)
    }
}

/// Longer blocks share their packed operands among more rows, and shorter ones have less fringe. In
/// a recurrence the fringe is slow, so a square of doubles should fit well in the first-level cache.
fn block_size(mode: Mode, target: &Target) -> i64 {
    let side = (target.l1_bytes / 14).isqrt().max(2);
    let side = if side < TILE_ROWS { side } else { side - side % TILE_ROWS } as i64;
    if mode == Mode::Serial { side } else { side + side / 2 }
}

/// Whether it is a loop that can be cut into consecutive ranges.
fn is_plain(stmt: &Stmt) -> bool {
    matches!(&stmt.op, Op::For(each) if each.step.is(1)
        && each.carried.is_empty()
        && matches!(each.mode, Mode::Serial | Mode::Parallel)
        && each.body.size() <= MOST_STATEMENTS
        && !stmt.may_return())
}

/// The range of a statement that is worth cutting: a reduction's, or that of a loop around one.
fn range_to_cut<'s>(stmt: &'s Stmt, values: &Values) -> Option<&'s Axis> {
    match (&stmt.op, &stmt.results[..]) {
        (Op::Reduce(_, nest), &[total]) => {
            let ty = &values[total].ty;
            (ty.lanes().is_none() && ty.elem == ty.elem.computed_in()).then_some(&nest.axes[0])
        }
        (Op::For(each), _)
            if is_plain(stmt) && stmt.any(&mut |it| matches!(it.op, Op::Reduce(..))) =>
        {
            Some(&each.axis)
        }
        _ => None,
    }
}

/// Whether a loop has a long range in it that moves with its variable: a reduction's, or in a
/// parallel loop that of the next loop in the band.
fn pays(each: &For, size: i64, facts: &mut Facts, values: &Values) -> bool {
    let is_bounded = facts.cannot_wrap(&(each.axis.size() + size))
        && facts.interval(&each.axis.size()).greatest > 1;
    let mut found = false;
    facts.learn_block(&each.body, values);
    each.body.walk(&mut |stmt| {
        let is_wanted = match stmt.op {
            Op::Reduce(..) => true,
            _ => each.mode == Mode::Parallel && stmt.op.is_parallel_loop(),
        };
        let longest =
            range_to_cut(stmt, values).and_then(|axis| Cut::longest(axis, each.axis.var, facts));
        found |= is_wanted && longest.is_some_and(|longest| longest >= 2 * size);
    });
    is_bounded && found
}

/// Appends a loop over blocks of `each`, around the parallel loops that were `around` it.
fn block(r: &mut Rewriter, around: &[Axis], mut each: For, size: i64) {
    let (blocks, rows) = r.split_axis(&each.axis, size, ["block", "row"]);
    let first = &each.axis.start + Expr::from(blocks.var) * size;
    each.axis = Axis { var: each.axis.var, end: &first + &rows.end, start: first.clone() };
    let (mode, reverse) = (each.mode, each.reverse);
    let body = std::mem::take(&mut each.body);
    each.body = cut_ranges(&mut r.b, &r.facts, body, &each.axis, size);
    r.substitute([], &mut each.body, each.axis.var, first + rows.var);
    each.axis = rows;
    let body =
        r.effects(|b| b.loops(around, Mode::Parallel, |b| b.effect(Op::For(Box::new(each)))));
    r.effect(Op::For(Box::new(For { reverse, ..For::new(blocks, mode, body) })));
}

/// Cuts each long range in a block that moves with the variable of `rows`.
fn cut_ranges(b: &mut Builder, facts: &Facts, block: Block, rows: &Axis, size: i64) -> Block {
    let stmts = b.effects(|b| {
        for mut stmt in block.stmts {
            b.span = stmt.span;
            let range = range_to_cut(&stmt, b.values);
            let cut = range.and_then(|axis| {
                let longest = Cut::longest(axis, rows.var, facts).filter(|&it| it >= 2 * size)?;
                Some(Cut::new(axis, rows, longest))
            });
            if !matches!(stmt.op, Op::Reduce(..)) {
                for inner in stmt.op.blocks_mut() {
                    *inner = cut_ranges(b, facts, std::mem::take(inner), rows, size);
                }
            }
            match (cut, &stmt.op) {
                (Some(cut), Op::For(each)) if each.reverse => {
                    cut.parts().rev().for_each(|part| _ = over(b, &stmt, part))
                }
                (Some(cut), Op::For(_)) => cut.parts().for_each(|part| _ = over(b, &stmt, part)),
                (Some(cut), Op::Reduce(combiner, _)) => {
                    // Going through memory makes the core a statement of its own.
                    let cell = b.alloc(b.values.elem(stmt.result()), [], false);
                    let core = over(b, &stmt, &cut.core)[0];
                    b.store(cell, vec![], core);
                    let fringes: Vec<_> =
                        cut.fringes().map(|part| over(b, &stmt, part)[0]).collect();
                    let core = b.load(cell, vec![]);
                    let total = fringes
                        .into_iter()
                        .fold(core, |sum, part| b.map(combiner.op(), &[sum, part]));
                    b.define(&stmt.results, Op::Map(ScalarOp::Copy, [total].into()));
                }
                _ => b.stmts.push(stmt),
            }
        }
    });
    Block { stmts: stmts.stmts, exit: block.exit }
}

/// Appends a copy of a loop or a reduction that covers only `part`, and gives its results.
fn over(b: &mut Builder, stmt: &Stmt, part: &Axis) -> Operands {
    let mut copy = stmt.clone();
    match &mut copy.op {
        Op::For(each) => each.axis = part.clone(),
        Op::Reduce(_, nest) => nest.axes[0] = part.clone(),
        _ => unreachable!("only these have ranges"),
    }
    Subst::default().renew(&mut copy, None, b.values);
    let results = copy.results.iter().map(|&result| result.into()).collect();
    b.stmts.push(copy);
    results
}
