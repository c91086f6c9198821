//! Interleaves the rows of a recurrence in two dimensions, each a little behind the one above.
//!
//! Along one row each point waits for the last. Points on a diagonal do not, so a core can work on
//! several at once. This is skewing and unroll-and-jam in one step.

use super::{Context, Pass, Run};
use crate::analysis::Dependences;
use crate::ir::*;
use crate::transform::{Rewriter, Rule, rewrite};

pub const PASS: Pass = Pass::new(
    "wavefront",
    "Interleave the rows of two-dimensional recurrences along diagonals",
    Run::Func(|func, cx| rewrite(func, &mut Wavefront { cx })),
);

/// Enough rows to cover the latency of a chain of operations, and few enough for one cache set.
const ROWS: i64 = 6;

/// With a longer lag between rows, or a longer body, there is little left to gain.
const MOST_LAG: i64 = 8;
const MOST_STATEMENTS: usize = 100;

struct Wavefront<'c> {
    cx: &'c mut Context,
}

impl Rule for Wavefront<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some((rows, columns)) = recurrence(&stmt, r) else { return Some(stmt) };
        let Some(lag) = lag(&Dependences::of(&stmt, &mut r.facts, r.b.values)) else {
            return Some(stmt);
        };
        self.cx.passed(stmt.span, format!("interleaved {ROWS} rows, each {lag} behind the last"));
        let (blocks, within) = r.split_axis(&rows.axis, ROWS, ["tile", "in"]);
        let first_row = &rows.axis.start + Expr::from(blocks.var) * ROWS;
        let Axis { start, end, .. } = &columns.axis;
        let all_started = start + lag * (ROWS - 1);
        let first_finished = end.at_least(&all_started);
        let phases = [start.clone(), all_started, first_finished, end + lag * (ROWS - 1)];
        r.loops(&[blocks], Mode::Serial, |b| {
            for (phase, range) in phases.windows(2).enumerate() {
                let wave = b.axis("wave", &range[0], &range[1]);
                let at = Expr::from(wave.var);
                let (row, mode) = match phase {
                    1 => (b.axis("row", 0, &within.end), Mode::Jam),
                    _ => {
                        let unfinished = (&at - end + 1).ceil_div(lag).at_least(0);
                        let started = ((&at - start).floor_div(lag) + 1).at_most(&within.end);
                        (b.axis("row", unfinished, started), Mode::Serial)
                    }
                };
                b.loops(&[wave], Mode::Serial, |b| {
                    b.loops(std::slice::from_ref(&row), mode, |b| {
                        let mut subst = Subst::default();
                        b.bind_index(&mut subst, rows.axis.var, &first_row + row.var);
                        b.bind_index(&mut subst, columns.axis.var, at - Expr::from(row.var) * lag);
                        b.splice_copy(&columns.body, &mut subst);
                    })
                });
            }
        });
        None
    }
}

/// Two innermost serial loops over a rectangle, with nothing between them.
fn recurrence<'s>(stmt: &'s Stmt, r: &Rewriter) -> Option<(&'s For, &'s For)> {
    let plain = |stmt: &'s Stmt| match &stmt.op {
        Op::For(each)
            if each.mode == Mode::Serial
                && each.step.is(1)
                && !each.reverse
                && each.carried.is_empty() =>
        {
            let is_tame = [&each.axis.start, &each.axis.end]
                .iter()
                .all(|it| r.facts.interval(it).magnitude() < 1 << 56);
            (is_tame && r.facts.trips(&each.axis) > ROWS).then_some(&**each)
        }
        _ => None,
    };
    let rows = plain(stmt)?;
    let [only] = &rows.body.stmts[..] else { return None };
    let columns = plain(only)?;
    let is_simple = |it: &Stmt| {
        matches!(it.op, Op::Map(..) | Op::Load(_) | Op::Store(..) | Op::Check(_) | Op::If(..))
    };
    let is_rectangle =
        !columns.axis.start.uses(rows.axis.var) && !columns.axis.end.uses(rows.axis.var);
    let body = &columns.body;
    // An integer sum takes one cycle, so a row of nothing else does not wait.
    let is_slow = |it: &Stmt| match &it.op {
        Op::Map(ScalarOp::Add | ScalarOp::Sub, args) => r.values.elem(args[0]).is_float(),
        op => matches!(op, Op::Map(..) | Op::If(..)),
    };
    (is_rectangle
        && body.any(&mut { is_slow })
        && body.size() <= MOST_STATEMENTS
        && !body.any(&mut |it| !is_simple(it))
        && !stmt.may_return())
    .then_some((rows, columns))
}

/// How far each row must stay behind the one above, so that every dependence between rows of a
/// block reaches a later diagonal. There is none to find if the columns carry no dependence.
fn lag(dependences: &Dependences) -> Option<i64> {
    dependences.list.iter().find(|it| it.carrier == Some(1))?;
    let between_rows = dependences
        .list
        .iter()
        .filter(|it| it.carrier == Some(0) && it.distances[0].may_be_below(ROWS));
    let mut lags = between_rows.map(|it| 1i64.checked_sub(it.distances[1].least?));
    lags.try_fold(1, |most, lag| Some(most.max(lag?))).filter(|&lag| lag <= MOST_LAG)
}
