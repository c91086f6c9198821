//! Lengthens axes whose strides would crowd the lines that a loop touches into a few cache sets.

use super::{Context, Pass, Run};
use crate::analysis::layout::{Arrangement, Freedom, Traffic};
use crate::ir::{Func, Type};
use crate::target::Target;
use crate::transform::{Move, rearrange};
use rustc_hash::FxHashMap;

pub const PASS: Pass =
    Pass::new("pad", "Pad the strides of buffers that would alias in the cache", Run::Func(run));

/// Addresses this far apart share a set of the first-level cache.
const WAY_BYTES: usize = 4096;

/// A stride that leaves more than one set in this many within reach does little harm.
const LEAST_CROWDING: usize = 4;

/// A buffer may grow by this factor.
const MOST_GROWTH: f64 = 1.3;

fn run(func: &mut Func, cx: &mut Context) {
    let mut moves = FxHashMap::default();
    for (value, traffic) in Traffic::of(func) {
        let crossings = traffic.crossings();
        let l1_bytes = cx.target.l1_bytes;
        let aliasing =
            |ty: &Type| crossings.iter().find_map(|&run| aliasing_stride(ty, run, l1_bytes));
        let Some(stride) = aliasing(&traffic.ty) else { continue };

        let padded = |it: &Arrangement| Type::tensor(traffic.ty.elem, it.shape(traffic.ty.shape()));
        let cures = paddings(&traffic).into_iter().filter(|it| aliasing(&padded(it)).is_none());
        let cheapest =
            cures.map(|it| (growth(&traffic.ty, &it), it)).min_by(|a, b| a.0.total_cmp(&b.0));
        let (name, span) = (func.values.show_operand(value), func.values[value].span);
        let obstacle = match (traffic.freedom, cheapest) {
            (Freedom::Copy(reason) | Freedom::Fixed(reason), _) => reason,
            (Freedom::Rearrange, Some((growth, cure))) if growth <= MOST_GROWTH => {
                let ty = func.values.show_type(&padded(&cure));
                cx.passed(
                    span,
                    format!("padded `{name}` to `{ty}`: a stride of {stride} bytes aliases"),
                );
                moves.insert(value, Move::Rearrange(cure));
                continue;
            }
            (Freedom::Rearrange, _) => "it would grow too much",
        };
        cx.missed(
            span,
            format!("`{name}` keeps a stride of {stride} bytes, which aliases: {obstacle}"),
        );
    }
    rearrange(func, &moves);
}

/// The bytes between neighbours along an axis, if that is a constant.
fn stride(ty: &Type, axis: usize) -> Option<usize> {
    Type::buffer(ty.elem, &ty.shape()[axis + 1..]).static_bytes().filter(|&bytes| bytes > 0)
}

/// The stride of an axis, if a run along it needs more lines than the sets that it reaches can hold.
fn aliasing_stride(ty: &Type, (axis, run): (usize, i64), l1_bytes: usize) -> Option<usize> {
    let stride = stride(ty, axis)?;
    let spacing = WAY_BYTES.min(1 << stride.trailing_zeros());
    (spacing >= LEAST_CROWDING * Target::CACHE_LINE && run as usize > l1_bytes / spacing)
        .then_some(stride)
}

/// The ways to add one position, or one line if that is more, to one or two axes of constant size.
fn paddings(traffic: &Traffic) -> Vec<Arrangement> {
    let ty = &traffic.ty;
    let step = |axis: usize| {
        ty.shape()[axis].as_constant().filter(|&size| size > 0)?;
        Some((axis, Target::CACHE_LINE.div_ceil(stride(ty, axis)?) as i64))
    };
    let steps: Vec<_> = (1..ty.rank()).filter_map(step).collect();
    let pairs = (0..steps.len()).flat_map(|last| (0..=last).map(move |first| [first, last]));
    let pad = |pair: [usize; 2]| {
        let mut arrangement = traffic.row_major();
        for (axis, padding) in pair.map(|position| steps[position]) {
            arrangement.0[axis].padding = padding;
        }
        arrangement
    };
    pairs.map(pad).collect()
}

fn growth(ty: &Type, arrangement: &Arrangement) -> f64 {
    let padded = arrangement.0.iter().filter(|digit| digit.padding > 0);
    padded.map(|it| 1.0 + it.padding as f64 / ty.shape()[it.axis].constant_term() as f64).product()
}
