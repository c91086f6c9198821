//! Makes several iterations of an outer loop share one run of the loops inside it, so that what
//! they have in common is loaded once and their chains of additions overlap.

use super::sweep::*;
use crate::analysis::Variance;
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::transform::{Rewriter, constant_trips, unroll_and_jam};

pub const PASS: Pass = Pass::new(
    "unroll-jam",
    "Unroll the loops around innermost ones, and fuse the copies of those",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loop", "loops", "factor", "func"], |module, cx, it| STEP.as_told(module, cx, it));

pub const STEP: Step =
    Step { verb: "unroll and jam", idle: "there is nothing to do", is_top_down: false, run };

/// Four chains cover the latency of an addition, and still fit in registers if the body is short.
const FACTOR: i64 = 4;
const MOST_UNASKED: usize = 256;

fn run(r: &mut Rewriter, stmt: &Stmt, each: &For, request: &Request) -> Outcome {
    if !request.is_directed() && !shares_innermost_loop(each) {
        return Ok(None);
    }
    let factor = request.factor.unwrap_or(FACTOR);
    let factor = constant_trips(each, &r.facts, r.values).map_or(factor, |it| it.clamp(1, factor));
    let is_asked = request.is_directed() || request.factor.is_some();
    check_growth(each, factor, if is_asked { MOST_STATEMENTS } else { MOST_UNASKED })?;
    unroll_and_jam(r, stmt, factor, request.strict)?;
    Ok(Some(format!(
        "unrolled `{}` by {factor} and jammed it",
        r.values.show_operand(each.axis.var)
    )))
}

/// Whether the loops in a loop are innermost, and one has the same range in every iteration.
fn shares_innermost_loop(each: &For) -> bool {
    let inner = || each.body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::For(_)));
    if !inner().all(|stmt| matches!(&stmt.op, Op::For(it) if is_innermost(it))) {
        return false;
    }
    let variance = Variance::of(&[each.axis.var], &each.body);
    !matches!(each.mode, Mode::Jam | Mode::Vector)
        && inner().any(|it| variance.of_control(&it.op) == 0)
}
