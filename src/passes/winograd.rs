//! Chooses the convolutions that Winograd's transforms make cheaper, and the size of their tiles.

use super::{Context, Pass, Run};
use crate::analysis::{ConstantPart, Facts};
use crate::ir::*;
use crate::target::Target;
use crate::transform::{Convolution, TAPS, TILE_SIZES, lower_stages};

pub const PASS: Pass = Pass::new(
    "winograd",
    "Compute many-channel convolutions of 3 or 3x3 taps with fewer multiplications",
    Run::Func(run),
);

/// With fewer channels or filters, too few terms average out the rounding of the transforms.
const FEWEST_CHANNELS: i64 = 16;

/// The cycles to transform one vector of a tile, to store it and to load it again.
const TRANSFORM_CYCLES: f64 = 4.0;

/// The bytes of filters that memory gives a core in a cycle. Cores with AVX-512 are newer, and get more.
const MEMORY_BYTES_PER_CYCLE: f64 = 5.0;
const NEWER_MEMORY_BYTES_PER_CYCLE: f64 = 8.0;

/// How much of the shorter of loading filters and multiplying fails to hide behind the longer.
const EXPOSED_SHARE: f64 = 0.3;

/// The share of the direct time that it must beat, to be worth its memory.
const WORTHWHILE_SHARE: f64 = 0.8;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    if cx.strict || func.has_planned_memory() {
        return;
    }
    let (constants, facts) = (ConstantPart::of(func).values, Facts::of_definitions(func));
    let (mut b, count) = (Builder::new(&mut func.values, func.span), func.body.stmts.len());
    // Only filters that are transformed at the top level can be transformed once, at load.
    for stmt in std::mem::take(&mut func.body.stmts) {
        let Some(convolution) = Convolution::of(&stmt, b.values, |it| constants.contains(&it))
        else {
            b.stmts.push(stmt);
            continue;
        };
        let Some(size) = best_size(&convolution, &facts, &cx.target) else {
            cx.missed(stmt.span, "left direct: its channels or its image are too few");
            b.stmts.push(stmt);
            continue;
        };
        cx.passed(stmt.span, format!("transformed in tiles of {size} outputs a side"));
        b.span = stmt.span;
        convolution.emit(&mut b, size);
    }
    func.body.stmts = b.stmts;
    if func.body.stmts.len() > count {
        super::contract::run(func, cx);
    }
}

fn best_size(convolution: &Convolution, facts: &Facts, target: &Target) -> Option<usize> {
    let Convolution { batch, spatial, filters, channels, .. } = convolution;
    let [filters, channels] = [filters, channels].map(|axis| facts.trips(axis));
    let is_countable = |axis: &Axis| {
        [axis.start.clone(), axis.size() + 2 * TAPS as i64].iter().all(|it| facts.cannot_wrap(it))
    };
    (filters.min(channels) >= FEWEST_CHANNELS && batch.iter().chain(spatial).all(is_countable))
        .then_some(())?;
    let [filters, channels] = [filters as f64, channels as f64];
    let lanes = target.lanes(Elem::F32.bytes()) as f64;
    let bandwidth = match target.has_mask_registers() {
        true => NEWER_MEMORY_BYTES_PER_CYCLE,
        false => MEMORY_BYTES_PER_CYCLE,
    };
    // A batch that only the run can tell may well be 1.
    let images = batch.iter().map(|axis| axis.size().as_constant().unwrap_or(1) as f64).product();
    let cycles = |size: usize| {
        let along = spatial.iter().map(|axis| (facts.trips(axis) as f64 / size as f64).ceil());
        let tiles: f64 = along.chain([images]).product();
        let points = ((size + TAPS - 1) as f64).powi(spatial.len() as i32);
        let weights = points * channels * filters;
        let multiplying = tiles * weights / lanes / 2.0;
        let loading = weights * Elem::F32.bytes() as f64 / bandwidth;
        let transformed =
            if size > 1 { tiles * points * (channels + filters) / lanes } else { 0.0 };
        multiplying.max(loading)
            + multiplying.min(loading) * EXPOSED_SHARE
            + transformed * TRANSFORM_CYCLES
    };
    // Along one axis, larger tiles would save too little for how much worse they round.
    let sizes = &TILE_SIZES[..if spatial.len() == 1 { 1 } else { TILE_SIZES.len() }];
    let best = sizes.iter().copied().min_by(|a, b| cycles(*a).total_cmp(&cycles(*b)))?;
    (cycles(best) < cycles(1) * WORTHWHILE_SHARE).then_some(best)
}
