//! Keeps memory busy while a core computes on what is in cache, which the hardware cannot foresee.

mod region;
mod tiles;
mod weights;

use super::{Context, Pass, Run};
use crate::ir::*;
use crate::target::Target;

pub const PASS: Pass = Pass::new(
    "prefetch",
    "Fetch the next block of weights, or the next tile of rows, during the work on this one",
    Run::Func(|func, cx| {
        weights::run(func, cx);
        tiles::run(func, cx);
    }),
);

/// The most cache lines of one tensor to fetch at a time.
const MOST_LINES: usize = 4;

fn has_prefetch(block: &Block) -> bool {
    block.any(&mut |stmt| matches!(stmt.op, Op::Prefetch(..)))
}

/// Puts first in a block the prefetches of so many elements of `base`, from the `first`.
fn fetch(
    b: &mut Builder,
    cx: &mut Context,
    block: &mut Block,
    base: Value,
    first: &Expr,
    count: i64,
) {
    cx.passed(b.span, format!("prefetches `{}`", b.values.show_operand(base)));
    let lines =
        (0..count).step_by(Target::CACHE_LINE / b.values.elem(base).bytes()).take(MOST_LINES);
    let hints = b.effects(|b| lines.for_each(|by| b.effect(Op::Prefetch(base, first + by))));
    block.stmts.splice(..0, hints.stmts);
}
