//! Orders and blocks the axes of tensors to suit the loops that use them, and removes transposes.

use super::{Context, Pass, Run};
use crate::analysis::layout::{Arrangement, Freedom, Traffic};
use crate::ir::{Func, Type};
use crate::transform::{Move, rearrange, remove_dead_code};
use rustc_hash::FxHashMap;

pub const PASS: Pass = Pass::new(
    "permute",
    "Reorder and block the axes of tensors to suit their readers, and remove transposes",
    Run::Func(run),
);

/// The estimate is rough, so a new arrangement must move at most this share of the old one's lines.
const MOST_SHARE: f64 = 0.7;

fn run(func: &mut Func, cx: &mut Context) {
    // Reading a transposition's source would keep that alive past its planned end.
    if !func.has_planned_memory() {
        remove_transposes(func, cx);
    }
    let mut moves = FxHashMap::default();
    for (value, traffic) in Traffic::of(func) {
        let Some(arrangement) = better_arrangement(&traffic) else { continue };
        let (name, span) = (func.values.show_operand(value), func.values[value].span);
        let ty = Type::tensor(traffic.ty.elem, arrangement.shape(traffic.ty.shape()));
        let axes: Vec<_> = arrangement.0.iter().map(|digit| digit.axis).collect();
        let layout =
            format!("`{}`, with its axes in the order {axes:?}", func.values.show_type(&ty));
        match traffic.freedom {
            Freedom::Rearrange => {
                cx.passed(span, format!("stored `{name}` as {layout}"));
                moves.insert(value, Move::Rearrange(arrangement));
            }
            Freedom::Copy(_) if is_worth_copying(&traffic, &arrangement) => {
                cx.passed(span, format!("packed `{name}` into {layout}"));
                moves.insert(value, Move::Copy(arrangement));
            }
            Freedom::Copy(reason) => cx.missed(
                span,
                format!("`{name}` is not permuted: {reason}, and a copy would not pay"),
            ),
            Freedom::Fixed(reason) => {
                cx.missed(span, format!("`{name}` is not permuted: {reason}"))
            }
        }
    }
    rearrange(func, &moves);
}

fn remove_transposes(func: &mut Func, cx: &mut Context) {
    let mut moves = FxHashMap::default();
    for (value, traffic) in Traffic::of(func) {
        let Some(transposition) = traffic.transposition.clone() else { continue };
        let span = func.values[value].span;
        let with_copy = traffic.lines_loaded(&traffic.row_major()) + traffic.lines_to_copy();
        if traffic.lines_loaded(&transposition.arrangement) <= with_copy {
            let source = func.values.show_operand(transposition.source);
            cx.passed(span, format!("removed a transpose: its readers load from `{source}`"));
            moves.insert(value, Move::Bypass(transposition));
        } else {
            cx.missed(span, "kept a transpose: its readers gain more than it costs");
        }
    }
    if !moves.is_empty() {
        rearrange(func, &moves);
        remove_dead_code(func);
    }
}

fn better_arrangement(traffic: &Traffic) -> Option<Arrangement> {
    let rated =
        traffic.proposals().into_iter().map(|proposal| (traffic.lines(&proposal), proposal));
    let (lines, best) = rated.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (lines < MOST_SHARE * traffic.lines(&traffic.row_major())).then_some(best)
}

fn is_worth_copying(traffic: &Traffic, arrangement: &Arrangement) -> bool {
    traffic.lines_loaded(arrangement) + traffic.lines_to_copy()
        < MOST_SHARE * traffic.lines_loaded(&traffic.row_major())
}
