//! Runs loops on through the ends of rows, so that vectors and tiles are full however short those are.

use super::{Context, Pass, Run};
use crate::ir::*;
use crate::transform::{Band, Level, Rewriter, collapse_axes, lower_stages, rewrite};

pub const PASS: Pass = Pass::new(
    "collapse",
    "Merge nested loops, or axes of a reduction, that go through memory as one",
    Run::Func(run),
);

/// Rows of a multiple of so many elements fill their vectors as they are.
const WHOLE_ROW: i64 = 64;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    let is_ragged = |size: i64| size % WHOLE_ROW != 0;
    let reductions = &mut |r: &mut Rewriter, mut stmt: Stmt| {
        // Each row of a reduction ends with a wait for its accumulators, whatever its length.
        if let Op::Reduce(_, Nest { axes, body }) = &mut stmt.op
            && collapse_axes(r, axes, body, |_| true)
        {
            cx.passed(stmt.span, "merged axes of this reduction");
        }
        r.keep(stmt)
    };
    rewrite(func, reductions);
    rewrite(
        func,
        &mut Band::each_innermost(|r, Band { levels, mut body }| {
            let mut axes = levels.into_iter().map(|level| level.axis).collect();
            if collapse_axes(r, &mut axes, &mut body, is_ragged) {
                cx.passed(r.span, "merged loops that go through memory as one");
            }
            let levels =
                axes.into_iter().map(|axis| Level { axis, mode: Mode::Parallel }).collect();
            Band { levels, body }.emit(r)
        }),
    );
}
