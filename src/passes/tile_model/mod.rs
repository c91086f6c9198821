//! Chooses a register tile for a band of parallel loops, by estimating the time of each candidate.
//!
//! A tile has up to two sides. One may be spread over vector lanes; otherwise the reductions in the
//! body are. The model knows accesses and ops, not kinds of kernel: a matrix product gets a
//! rectangle of accumulators because each of its loads is shared along one side.

mod summary;

use crate::analysis::{Facts, Stride, Variance};
use crate::ir::*;
use crate::target::Target;
use crate::transform::{BRAIDED_VECTORS, Band, LONG_CHAIN, Window, vector_obstacle};
use rustc_hash::FxHashSet;
use summary::{Item, Region, most_live, only_reduction, slides};

/// Loads, and arithmetic ops, that a core starts in a cycle; and instructions of all kinds.
const PORTS: f64 = 2.0;
const ISSUE_WIDTH: f64 = 5.0;

/// The cycles before an accumulator can be used again. With `PORTS` it gives the number of
/// independent accumulators that keep a core busy.
const LATENCY: f64 = 4.0;
const BUSY_ACCUMULATORS: usize = (LATENCY * PORTS) as usize;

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
const ALIASING_BYTES: i64 = 1024;
const ROOMY_STREAMS: f64 = 16.0;
const STREAM_CYCLES: f64 = 0.25;
const MOST_ROWS: i64 = 8;
/// More rows of a stencil save few loads, and leave longer edges.
const MOST_STENCIL_ROWS: i64 = 4;
/// A side may have a vector or two more than this, if it then needs no edge.
const MOST_VECTORS: i64 = 8;

/// The most terms of a reduction that one step takes, to share loads.
const MOST_WINDOW: i64 = 4;

/// The slots of a vector load that slides by single elements, and so often spans two cache lines.
const SLIDING_LOAD: f64 = 1.45;

/// What a vector at a stride of a few elements costs, in loads or stores with a shuffle each.
const INTERLEAVED_PIECES: f64 = 3.0;

/// The slowdown charged for each statement of unrolled code, so that it must earn its size.
const SIZE_PENALTY: f64 = 0.0002;

/// How much slower a tile may be, if its sides are sure to be filled.
const PRICE_OF_CERTAINTY: f64 = 1.3;

/// Only this many of the innermost levels are candidates.
const CANDIDATE_LEVELS: usize = 5;

/// One side of a register tile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Side {
    /// The position of the level in the band.
    pub level: usize,
    /// How many of its iterations a tile holds.
    pub size: i64,
    /// How many fit a vector, if they are vectorised.
    pub lanes: Option<u16>,
    /// The terms of the body's reduction that its copies take together, to share their loads.
    pub window: Option<Window>,
}

impl Side {
    fn copies(&self) -> f64 {
        (self.size as u64).div_ceil(self.lanes.unwrap_or(1).into()) as f64
    }
}

/// How many iterations of `var` fit a vector: as many as of the widest data that varies with it,
/// in the reductions if there are any. Index arithmetic does not count.
pub fn lanes_for(
    var: Value,
    body: &Block,
    variance: &Variance,
    values: &Values,
    target: &Target,
) -> u16 {
    let bit = variance.of_value(var);
    let widest = |block: &Block| {
        let mut widest = None;
        block.walk(&mut |stmt| {
            let elem = match &stmt.op {
                Op::Load(access) | Op::Store(access, _) => values.elem(access.base),
                Op::Map(..) if values.elem(stmt.result()) != Elem::I64 => {
                    values.elem(stmt.result())
                }
                _ => return,
            };
            if variance.of_stmt(stmt) & bit != 0 {
                widest = widest.max(Some(elem.computed_in().bytes()));
            }
        });
        widest
    };
    let reductions = body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Reduce(..)));
    let bytes =
        reductions.filter_map(|stmt| widest(&stmt.op.blocks()[0])).max().or_else(|| widest(body));
    target.lanes(bytes.unwrap_or(Elem::I64.bytes())) as u16
}

/// The lanes to spread a reduction's last axis over, if that is possible and worth it.
pub fn reduction_lanes(nest: &Nest, values: &Values, target: &Target) -> Option<u16> {
    let axis = nest.axes.last()?;
    let variance = Variance::of(&[axis.var], &nest.body);
    let lanes = lanes_for(axis.var, &nest.body, &variance, values, target);
    let (mut scattered, mut others) = (0, 0);
    nest.body.walk(&mut |stmt| match stmt.op.access() {
        Some(access) if variance.stride(access, axis.var, values) == Stride::Other => {
            scattered += 1
        }
        _ => others += 1,
    });
    let is_long = axis.size().constant_limit().is_none_or(|size| size > i64::from(lanes) / 2 + 1);
    let is_possible = vector_obstacle(axis.var, &nest.body, &variance, values).is_none();
    (is_long && is_possible && scattered <= others).then_some(lanes)
}

/// How many accumulators to deal a reduction's `steps` over, when the tile has `copies` of it.
pub fn interleave(copies: usize, steps: i64) -> usize {
    let wanted = (BUSY_ACCUMULATORS / copies).min(steps.max(0) as usize / 4).max(1);
    1 << wanted.ilog2()
}

/// A parallel loop around a band.
pub struct Enclosing {
    pub var: Value,
    pub trips: i64,
    /// The buffers that it stores to.
    pub writes: FxHashSet<Value>,
    /// The other values from outside that it uses.
    pub inputs: FxHashSet<Value>,
}

/// A summary of a band from which the time of any tile follows.
pub struct Model<'a> {
    band: &'a Band,
    values: &'a Values,
    facts: &'a Facts,
    target: &'a Target,
    constants: &'a FxHashSet<Value>,
    around: &'a [Enclosing],
    strict: bool,
    variance: Variance,
    extents: Vec<i64>,
    regions: Vec<Region>,
    /// The levels that inner loops' bounds depend on, which therefore cannot run in lockstep.
    divergent: u32,
    /// The inner loops around the statement that is being summarised.
    inner_axes: Vec<Axis>,
    /// The reduction that a tile may have a window on.
    only_reduction: Option<&'a Nest>,
}

impl<'a> Model<'a> {
    /// Summarises a rectangular band. `constants` are the tensors that can be packed for free.
    pub fn new(
        band: &'a Band,
        values: &'a Values,
        facts: &'a Facts,
        constants: &'a FxHashSet<Value>,
        around: &'a [Enclosing],
        cx: &'a crate::passes::Context,
    ) -> Self {
        let variance = Variance::of(&band.vars(), &band.body);
        let extents = band.levels.iter().map(|level| facts.trips(&level.axis)).collect();
        let (target, strict) = (&cx.target, cx.strict);
        let mut model = Self {
            band,
            values,
            facts,
            target,
            constants,
            around,
            strict,
            variance,
            extents,
            regions: vec![],
            divergent: 0,
            inner_axes: vec![],
            only_reduction: only_reduction(&band.body, values, strict),
        };
        model.summarize(&band.body, None, Region { entries: 1.0, steps: 1.0, ..Region::default() });
        model
    }

    /// Whether the band's body has loops of its own.
    pub fn has_loops(&self) -> bool {
        self.regions.len() > 1
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.regions.iter().flat_map(|region| &region.items)
    }

    /// Whether a tile's rows are neighbours in something that its lanes cross.
    pub fn transposes(&self, tile: &[Side]) -> bool {
        self.items().any(|item| item.squared_share(tile) > 0.0)
    }

    /// What each value depends on, with a bit for each level.
    pub fn variance(&self) -> &Variance {
        &self.variance
    }

    /// The fastest tile: its sides, the inner one last. It has none if plain loops are best.
    pub fn best(&self) -> Vec<Side> {
        let levels = (0..self.extents.len()).rev().filter(|&level| self.extents[level] > 1);
        let levels: Vec<_> = levels
            .filter(|level| self.divergent >> level & 1 == 0)
            .take(CANDIDATE_LEVELS)
            .collect();
        let has_loops = self.has_loops();
        let most_rows = match has_loops {
            true => MOST_ROWS,
            false if most_live(&self.band.body) > self.target.vector_registers => 1,
            false => MOST_STENCIL_ROWS,
        };
        let crossing = self.items().fold(0, |all, item| all | item.crossing());
        let most_rows = |level: usize| {
            if most_rows > 1 && crossing >> level & 1 == 1 { MOST_ROWS } else { most_rows }
        };
        let trailing = self.items().fold(crossing, |all, item| all | item.trailing());
        let rows: Vec<Side> =
            (levels.iter().filter(|&level| has_loops || trailing >> level & 1 == 1))
                .flat_map(|&level| {
                    (2..=most_rows(level).min(self.extents[level])).map(move |size| Side {
                        level,
                        size,
                        lanes: None,
                        window: None,
                    })
                })
                .collect();
        let vectors = levels.iter().flat_map(|&level| self.vector_sides(level));
        let mut tiles = vec![vec![]];
        for inner in vectors.chain(rows.iter().copied()) {
            let outer = rows.iter().filter(|row| {
                row.level < inner.level || row.level > inner.level && inner.lanes.is_some()
            });
            tiles.push(vec![inner]);
            tiles.extend(outer.map(|&row| vec![row, inner]));
        }
        let windowed: Vec<_> = tiles.iter().filter_map(|tile| self.with_window(tile)).collect();
        let timed = tiles
            .into_iter()
            .chain(windowed)
            .filter(|tile| self.fits(tile))
            .map(|tile| (self.cycles(&tile), tile));
        self.choose(timed.collect())
    }

    /// The fastest of some timed tiles, or else one of as many sides that is nearly as fast and
    /// rests on no guess: an axis that only the run can tell is often a batch too short for a tile.
    fn choose(&self, mut timed: Vec<(f64, Vec<Side>)>) -> Vec<Side> {
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        let Some((least, fastest)) = timed.first() else { return vec![] };
        let is_known = |side: &Side| self.facts.is_bounded(&self.band.levels[side.level].axis);
        let near = timed.iter().take_while(|(cycles, _)| *cycles <= least * PRICE_OF_CERTAINTY);
        let mut alike = near.map(|(_, tile)| tile).filter(|tile| tile.len() == fastest.len());
        alike.find(|tile| tile.iter().all(is_known)).unwrap_or(fastest).clone()
    }

    /// A tile of vectors alone with a window, if all that they load slides along the reduction.
    fn with_window(&self, tile: &[Side]) -> Option<Vec<Side>> {
        let ([side], nest) = (tile, self.only_reduction?) else { return None };
        let (var, stride) = (self.band.levels[side.level].axis.var, i64::from(side.lanes?));
        let loads =
            nest.body.stmts.iter().filter(|it| self.variance.of_stmt(it) >> side.level & 1 == 1);
        let loads: Vec<_> = loads.filter_map(|stmt| stmt.op.access()).collect();
        let is_shared = |axis: &Axis| {
            self.facts.is_bounded(axis) && loads.iter().all(|access| slides(access, var, axis.var))
        };
        let axis = nest.axes.iter().rposition(is_shared).filter(|_| !loads.is_empty())?;
        let count = (self.facts.trips(&nest.axes[axis]) / stride).min(MOST_WINDOW);
        (count > 1).then(|| vec![Side { window: Some(Window { axis, stride, count }), ..*side }])
    }

    fn vector_sides(&self, level: usize) -> Vec<Side> {
        let (var, body) = (self.band.levels[level].axis.var, &self.band.body);
        if vector_obstacle(var, body, &self.variance, self.values).is_some() {
            return vec![];
        }
        let lanes = lanes_for(var, body, &self.variance, self.values, self.target);
        let needed = (self.extents[level] - 1) / i64::from(lanes) + 1;
        let side = |vectors| Side {
            level,
            size: vectors * i64::from(lanes),
            lanes: Some(lanes),
            window: None,
        };
        let most = match needed {
            _ if most_live(body) > self.target.vector_registers => 1,
            needed if needed <= MOST_VECTORS + 2 => needed,
            _ => MOST_VECTORS,
        };
        (1..=most).map(side).collect()
    }

    /// Whether each loop's accumulators, and the loads that its rows share, stay in registers.
    fn fits(&self, tile: &[Side]) -> bool {
        tile.is_empty()
            || self.regions.iter().all(|region| {
                let is_shared = |item: &&Item| {
                    let is_swept = item.access.is_some() && !region.accumulators.is_empty();
                    let shared = item.trailing() | if is_swept { !item.varies } else { 0 };
                    matches!(tile, [row, _] if shared >> row.level & 1 == 1)
                };
                let held: f64 =
                    region.items.iter().filter(is_shared).map(|item| item.copies(tile)).sum();
                let sums: f64 =
                    region.accumulators.iter().map(|&varies| copies(tile, varies)).sum();
                let arithmetic: f64 = region.items.iter().map(|item| item.cycles).sum();
                if let ([side @ Side { window: Some(window), .. }], true) = (tile, sums > 0.0) {
                    // Each term holds a broadcast, and each but one a load for the next vector.
                    let held = |item: &Item| window.count - i64::from(item.slides_along(side));
                    let held: i64 =
                        region.items.iter().filter(|it| it.access.is_some()).map(held).sum();
                    return sums + held as f64 + arithmetic.min(4.0) - 1.0
                        <= self.target.vector_registers as f64;
                }
                // While one row's loads are in use, those of the next are on their way.
                let own_loads =
                    region.items.iter().filter(|it| it.access.is_some() && !is_shared(it));
                let passing = if tile.len() > 1 && sums > 0.0 {
                    2.0 * own_loads.count() as f64 - 1.0
                } else {
                    1.0
                };
                sums + held + arithmetic.max(passing).clamp(1.0, 4.0)
                    <= self.target.vector_registers as f64
            })
    }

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
        total(false).min(total(true)) * (1.0 + SIZE_PENALTY * size)
    }

    /// The time that one tile spends in a region.
    fn region_cycles(&self, region: &Region, tile: &[Side], packed: bool) -> f64 {
        let across = tile
            .last()
            .and_then(|side| Some((side.level, f64::from(side.lanes?).min(side.size as f64))));
        let along = region.lanes.filter(|_| across.is_none()).map(f64::from);
        let vector = across.or(along.map(|lanes| (self.extents.len(), lanes)));
        let [mut loads, mut stores, mut arithmetic, mut traffic, mut streams] = [0.0; 5];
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
                    INTERLEAVED_PIECES
                }
                Some((Stride::Other, lanes)) if !is_packed => {
                    let share = item.squared_share(tile);
                    share * (lanes / access.square_side as f64 + 1.0) + (1.0 - share) * lanes
                }
                _ => 1.0,
            };
            arithmetic += count * (pieces - 1.0);
            if pieces > 1.0
                && region.steps > 1.0
                && vector.is_some_and(|(level, _)| access.aliasing >> level & 1 == 1)
            {
                streams += count * pieces;
            }
            let is_sliding =
                tile.last().is_some_and(|side| side.lanes.is_some() && item.slides_along(side));
            *if access.is_store { &mut stores } else { &mut loads } +=
                count * pieces.max(if is_sliding { SLIDING_LOAD } else { 1.0 });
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
            sums if region.is_free_reduction => LATENCY / interleave(sums, steps as i64) as f64,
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

/// How many copies a tile has of something that varies with these levels.
fn copies(tile: &[Side], varies: u32) -> f64 {
    tile.iter().filter(|side| varies >> side.level & 1 == 1).map(Side::copies).product()
}

fn terms_per_step(tile: &[Side]) -> f64 {
    tile.first().and_then(|side| side.window).map_or(1.0, |window| window.count as f64)
}
