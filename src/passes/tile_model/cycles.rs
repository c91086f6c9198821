//! The time that a band takes in a given tile, from the slots that a core has in each cycle.

use super::summary::Region;
use super::{Model, Side, copies};
use crate::analysis::Stride;
use crate::target::Target;
use crate::transform::{BRAIDED_VECTORS, LONG_CHAIN};

/// Loads, and arithmetic ops, that a core starts in a cycle; and instructions of all kinds.
const PORTS: f64 = 2.0;
const ISSUE_WIDTH: f64 = 5.0;

/// The cycles before an accumulator can be used again. With `PORTS` it gives the number of
/// independent accumulators that keep a core busy.
const LATENCY: f64 = 4.0;
pub const BUSY_ACCUMULATORS: usize = (LATENCY * PORTS) as usize;

/// The cycles to enter and leave an inner loop, and to combine the lanes of one vector.
const LOOP_CYCLES: f64 = 8.0;
const HORIZONTAL_CYCLES: f64 = 3.0;

/// How much longer a long chain of ops takes when one vector goes through it alone.
const CHAIN_STALL: f64 = 1.0;

/// What a vector load costs beyond its slot. It breaks ties toward less traffic from the caches.
const TRAFFIC_CYCLES: f64 = 0.05;

/// What each step of a loop costs beyond its slots, so that larger tiles win ties.
const STEP_CYCLES: f64 = 0.25;

/// Rows a power of two apart share a cache set, which has eight ways. The last two rows leave
/// little room there for other data, and each costs this much more.
const ROOMY_ROWS: i64 = 6;
const CROWDING_CYCLES: f64 = 0.05;
/// Rows a multiple of so many bytes apart fall in a few cache sets. Lanes that each go along such a
/// row, past this many, cost this much more each.
pub const ALIASING_BYTES: i64 = 1024;
const ROOMY_STREAMS: f64 = 16.0;
const STREAM_CYCLES: f64 = 0.25;

/// The further slots of a vector load that spans two cache lines.
const SPLIT_LOAD: f64 = 0.9;

/// What a vector at a stride of a few elements costs, in loads or stores with a shuffle each.
const INTERLEAVED_PIECES: f64 = 3.0;

/// The slots of a lane that touches a cache line of its own, with no inner loop to go along it.
/// The rows of a square share that line.
const COLD_LANE: f64 = 2.0;

/// What it costs to check an index in a lane, and to take it out of its vector.
const EXTRACTION_SLOTS: f64 = 2.0;

/// The slowdown charged for each statement of unrolled code, so that it must earn its size.
const SIZE_PENALTY: f64 = 0.0002;

/// What LLVM takes for a statement, which counts in full where the code runs only once.
const COMPILE_CYCLES: f64 = 100_000.0;

/// How many accumulators to deal a reduction's `steps` over, when the tile has `copies` of it.
pub fn interleave(copies: usize, steps: i64) -> usize {
    let wanted = (BUSY_ACCUMULATORS / copies).min(steps.max(0) as usize / 4).max(1);
    1 << wanted.ilog2()
}

impl Model<'_> {
    /// The time of the whole band: whole tiles, and the smaller ones at its edges.
    pub fn cycles(&self, tile: &[Side]) -> f64 {
        let mut shapes = vec![(1.0, Vec::new())];
        for (level, &extent) in self.extents.iter().enumerate() {
            if !tile.iter().any(|side| side.level == level) {
                shapes[0].0 *= extent as f64;
            }
        }
        for &side in tile {
            let extent = self.extents[side.level];
            let pieces = [(extent / side.size, side.size), (1, extent % side.size)];
            let grow = |(count, sides): (f64, Vec<Side>)| {
                let pieces = pieces.into_iter().filter(|&(times, size)| times > 0 && size > 0);
                pieces.map(move |(times, size)| {
                    (count * times as f64, [&sides[..], &[Side { size, ..side }]].concat())
                })
            };
            shapes = shapes.into_iter().flat_map(grow).collect();
        }
        let size: f64 =
            self.items().map(|item| copies(tile, item.varies) * item.cycles.max(1.0)).sum();
        let size = size * terms_per_step(tile);
        let total = |packed: bool| {
            let time = |(count, sides): &(f64, Vec<Side>)| {
                count
                    * self
                        .regions
                        .iter()
                        .map(|region| self.region_cycles(region, sides, packed))
                        .sum::<f64>()
            };
            let vector = tile.last().filter(|side| side.lanes.is_some() && packed);
            let scattered = self.items().filter_map(|item| {
                item.access
                    .as_ref()
                    .filter(|a| vector.is_some_and(|v| a.strides[v.level] == Stride::Other))
            });
            shapes.iter().map(time).sum::<f64>()
                + scattered.filter_map(|access| access.packing_cycles).sum::<f64>()
        };
        let compiling = if self.runs_once { COMPILE_CYCLES * size } else { 0.0 };
        total(false).min(total(true)) * (1.0 + SIZE_PENALTY * size) + compiling
    }

    /// The time that one tile spends in a region.
    fn region_cycles(&self, region: &Region, tile: &[Side], packed: bool) -> f64 {
        let across = tile
            .last()
            .and_then(|side| Some((side.level, f64::from(side.lanes?).min(side.size as f64))));
        let along = region.lanes.filter(|_| across.is_none()).map(f64::from);
        let vector = across.or(along.map(|lanes| (self.extents.len(), lanes)));
        let [mut loads, mut stores, mut arithmetic, mut traffic, mut streams] = [0.0; 5];
        // A load that slides by single elements spans two lines as often as it is long.
        let split = SPLIT_LOAD * self.target.vector_bytes as f64 / Target::CACHE_LINE as f64;
        for item in &region.items {
            let count = item.copies(tile);
            arithmetic += count * item.cycles;
            let Some(access) = &item.access else { continue };
            let is_packed = packed && across.is_some() && access.packing_cycles.is_some();
            let pieces = match vector.map(|(level, lanes)| (access.strides[level], lanes)) {
                Some((Stride::Other, _))
                    if !is_packed
                        && across.is_some_and(|it| access.interleaved >> it.0 & 1 == 1) =>
                {
                    // Where they slide along a reduction, no two steps share a load or a shuffle.
                    access.sliding_stride.map_or(INTERLEAVED_PIECES, |it| (1.0 + split) * it as f64)
                }
                Some((Stride::Other, lanes)) if !is_packed => {
                    let share = item.squared_share(tile);
                    if share > 0.0 && !self.has_loops() {
                        let vectors = tile.last().map_or(1.0, Side::copies);
                        traffic += vectors * lanes * COLD_LANE / PORTS / access.record as f64;
                    }
                    let alone = if self.has_loops() { lanes } else { lanes * COLD_LANE };
                    share * (lanes / access.square_side as f64 + 1.0) + (1.0 - share) * alone
                }
                _ => 1.0,
            };
            arithmetic += count * (pieces - 1.0);
            if across.is_some_and(|(level, _)| access.indirect >> level & 1 == 1) {
                arithmetic += count * pieces * EXTRACTION_SLOTS;
            }
            if pieces > 1.0
                && region.steps > 1.0
                && vector.is_some_and(|(level, _)| access.aliasing >> level & 1 == 1)
            {
                streams += count * pieces;
            }
            let is_sliding =
                tile.last().is_some_and(|side| side.lanes.is_some() && item.slides_along(side));
            *if access.is_store { &mut stores } else { &mut loads } +=
                count * pieces.max(if is_sliding { 1.0 + split } else { 1.0 });
            // A stencil cuts its other loads from the first, except at the end of a tile.
            if let Some(side) = tile.last().filter(|side| side.lanes.is_some())
                && access.trailing >> side.level & 1 == 1
                && self
                    .target
                    .shuffles_lines(self.target.vector_bytes / usize::from(side.lanes.unwrap_or(1)))
            {
                traffic += count / side.copies() * split / PORTS;
            }
            if vector.is_some_and(|(level, _)| access.strides[level] != Stride::Zero) {
                // A neighbour along an outer level was loaded longer ago, and is further away now.
                let remoteness =
                    self.extents.len().saturating_sub(access.trailing.trailing_zeros() as usize);
                traffic += count * TRAFFIC_CYCLES * remoteness.max(1) as f64;
            }
        }
        let steps = (region.steps / along.unwrap_or(1.0)).ceil();
        let sums: f64 = region.accumulators.iter().map(|&varies| copies(tile, varies)).sum();
        let latency = match sums as usize {
            0 => 0.0,
            // The terms of a window go into the same accumulators.
            sums if region.is_free_reduction && terms_per_step(tile) == 1.0 => {
                LATENCY / interleave(sums, steps as i64) as f64
            }
            _ => LATENCY,
        };
        let issue = (loads + stores + arithmetic + 2.0) / ISSUE_WIDTH;
        let step = [loads / PORTS, stores, arithmetic / PORTS, issue, latency]
            .into_iter()
            .fold(0.0, f64::max);
        let rows = tile.iter().filter(|side| side.lanes.is_none()).map(|side| side.size).max();
        traffic += STEP_CYCLES / terms_per_step(tile)
            + (rows.unwrap_or(0) - ROOMY_ROWS).max(0) as f64 * CROWDING_CYCLES;
        traffic += (streams - ROOMY_STREAMS).max(0.0) * STREAM_CYCLES;
        let chain: f64 = region.items.iter().map(|item| item.cycles).sum();
        if let Some(side) = tile.last().filter(|_| across.is_some() && chain >= LONG_CHAIN as f64) {
            traffic += step * CHAIN_STALL / side.copies().min(BRAIDED_VECTORS as f64).powi(2);
        }
        let overhead = if region.steps > 1.0 { LOOP_CYCLES / terms_per_step(tile) } else { 0.0 };
        region.entries
            * (steps * (step + traffic)
                + overhead
                + along.map_or(0.0, |_| sums * HORIZONTAL_CYCLES))
    }
}

fn terms_per_step(tile: &[Side]) -> f64 {
    tile.first().and_then(|side| side.window).map_or(1.0, |window| window.count as f64)
}
