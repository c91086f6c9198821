//! Chooses a register tile for a band of parallel loops, by estimating the time of each candidate.
//!
//! A tile has up to two sides. One may be spread over vector lanes; otherwise the reductions in the
//! body are. The model knows accesses and ops, not kinds of kernel: a matrix product gets a
//! rectangle of accumulators because each of its loads is shared along one side.

use crate::analysis::{Facts, Stride, Variance, op_cycles};
use crate::ir::*;
use crate::target::Target;
use crate::transform::{Band, vector_obstacle};
use rustc_hash::FxHashSet;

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

/// What a vector load costs beyond its slot. It breaks ties toward less traffic from the caches.
const TRAFFIC_CYCLES: f64 = 0.05;

/// What each step of a loop costs beyond its slots, so that larger tiles win ties.
const STEP_CYCLES: f64 = 0.25;

/// Rows a power of two apart share a cache set, which has eight ways. The last two rows leave
/// little room there for other data, and each costs this much more.
const ROOMY_ROWS: i64 = 6;
const CROWDING_CYCLES: f64 = 0.05;
const MOST_ROWS: i64 = 8;
const MOST_VECTORS: i64 = 8;

/// The slowdown charged for each statement of unrolled code, so that it must earn its size.
const SIZE_PENALTY: f64 = 0.0002;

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

/// A statement, as the model sees it.
struct Item {
    /// The levels that it varies with, as bits. The next bit is the reduction's last axis.
    varies: u32,
    /// Its issue slots, if it is arithmetic.
    cycles: f64,
    access: Option<Movement>,
}

struct Movement {
    is_store: bool,
    /// Its stride along each level, and then along the reduction.
    strides: Vec<Stride>,
    /// What it would cost to copy its elements into order beforehand, if that can be done.
    packing_cycles: Option<f64>,
}

/// Straight-line code: the band's body, or that of a loop in it.
#[derive(Default)]
struct Region {
    /// How often it is entered for one point of the band, and how often it then repeats.
    entries: f64,
    steps: f64,
    items: Vec<Item>,
    /// What each accumulator varies with.
    accumulators: Vec<u32>,
    is_free_reduction: bool,
    /// The lanes of a reduction that is vectorised when no side of the tile is.
    lanes: Option<u16>,
}

/// A summary of a band from which the time of any tile follows.
pub struct Model<'a> {
    band: &'a Band,
    values: &'a Values,
    facts: &'a Facts,
    target: &'a Target,
    constants: &'a FxHashSet<Value>,
    strict: bool,
    variance: Variance,
    extents: Vec<i64>,
    regions: Vec<Region>,
    /// The levels that inner loops' bounds depend on, which therefore cannot run in lockstep.
    divergent: u32,
}

impl<'a> Model<'a> {
    /// Summarises a rectangular band. `constants` are the tensors that can be packed for free.
    pub fn new(
        band: &'a Band,
        values: &'a Values,
        facts: &'a Facts,
        constants: &'a FxHashSet<Value>,
        cx: &'a super::Context,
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
            strict,
            variance,
            extents,
            regions: vec![],
            divergent: 0,
        };
        model.summarize(&band.body, None, Region { entries: 1.0, steps: 1.0, ..Region::default() });
        model
    }

    /// What each value depends on, with a bit for each level.
    pub fn variance(&self) -> &Variance {
        &self.variance
    }

    fn summarize(
        &mut self,
        block: &Block,
        reduction: Option<(Combiner, Value)>,
        mut region: Region,
    ) {
        let inner = reduction.map(|(_, var)| (var, Variance::of(&[var], block)));
        let repeats = region.entries * region.steps;
        let mut has_product = false;
        let mut pending: Vec<_> = block.stmts.iter().map(|stmt| (stmt, true)).collect();
        while let Some((stmt, is_direct)) = pending.pop() {
            let along = inner.as_ref().map_or(0, |(_, variance)| variance.of_stmt(stmt));
            let varies = self.variance.of_stmt(stmt) | along << self.extents.len();
            match &stmt.op {
                Op::Map(op, _) => {
                    let elem = self.values.elem(stmt.result());
                    let is_summed =
                        elem.is_float() && reduction.is_some_and(|it| it.0.op() == ScalarOp::Add);
                    // A product's sign and its rounding both go into the multiply-add.
                    let is_fused = is_summed && *op == ScalarOp::Neg
                        || is_summed
                            && *op == ScalarOp::Mul
                            && !std::mem::replace(&mut has_product, true);
                    let cycles = if is_fused { 0.0 } else { op_cycles(*op, elem) };
                    region.items.push(Item { varies, cycles, access: None });
                }
                Op::Load(access) | Op::Store(access, _) => {
                    let levels = self
                        .band
                        .vars()
                        .into_iter()
                        .map(|var| self.variance.stride(access, var, self.values));
                    let along = inner
                        .as_ref()
                        .map(|(var, variance)| variance.stride(access, *var, self.values));
                    let is_store = matches!(stmt.op, Op::Store(..));
                    let can_pack = is_direct && reduction.is_some() && !is_store;
                    let packing_cycles =
                        can_pack.then(|| self.packing_cycles(access, varies, repeats));
                    let access = Movement {
                        is_store,
                        strides: levels.chain(along).collect(),
                        packing_cycles,
                    };
                    region.items.push(Item { varies, cycles: 0.0, access: Some(access) });
                }
                Op::If(_, blocks) => {
                    pending.extend(blocks.iter().flat_map(|b| &b.stmts).map(|stmt| (stmt, false)))
                }
                Op::Reduce(..) | Op::For(_) => self.summarize_loop(stmt, repeats),
                _ => region.items.push(Item { varies, cycles: 1.0, access: None }),
            }
        }
        if let Some((combiner, _)) = reduction {
            for (&term, &varies) in block.exit.operands.iter().zip(&region.accumulators) {
                let cycles = op_cycles(combiner.op(), self.values.elem(term));
                region.items.push(Item { varies, cycles, access: None });
            }
        }
        self.regions.push(region);
    }

    fn summarize_loop(&mut self, stmt: &Stmt, entries: f64) {
        self.divergent |= self.variance.of_control(&stmt.op);
        let accumulators =
            stmt.results.iter().map(|&result| self.variance.of_value(result)).collect();
        let region = Region { entries, accumulators, ..Region::default() };
        match &stmt.op {
            Op::For(each) => self.summarize(
                &each.body,
                None,
                Region { steps: self.facts.trips(&each.axis) as f64, ..region },
            ),
            Op::Reduce(combiner, nest) => {
                let (last, outer) = nest.axes.split_last().expect("a reduction has an axis");
                let is_free_reduction =
                    !(self.strict && self.values.elem(stmt.results[0]).is_float());
                let lanes =
                    reduction_lanes(nest, self.values, self.target).filter(|_| is_free_reduction);
                let entries = outer
                    .iter()
                    .fold(entries, |entries, axis| entries * self.facts.trips(axis) as f64);
                let region = Region {
                    entries,
                    steps: self.facts.trips(last) as f64,
                    lanes,
                    is_free_reduction,
                    ..region
                };
                self.summarize(&nest.body, Some((*combiner, last.var)), region);
            }
            _ => {}
        }
    }

    /// One cycle for each distinct element, or nothing for a constant.
    fn packing_cycles(&self, access: &Access, varies: u32, repeats: f64) -> f64 {
        let extents = self.extents.iter().enumerate().filter(|(level, _)| varies >> level & 1 == 1);
        let elements = extents.fold(repeats, |count, (_, &extent)| count * extent as f64);
        if self.constants.contains(&access.base) { 0.0 } else { elements }
    }

    /// The fastest tile: its sides, the inner one last. It has none if plain loops are best.
    pub fn best(&self) -> Vec<Side> {
        let levels = (0..self.extents.len()).rev().filter(|&level| self.extents[level] > 1);
        let levels: Vec<_> = levels
            .filter(|level| self.divergent >> level & 1 == 0)
            .take(CANDIDATE_LEVELS)
            .collect();
        let has_loops = self.regions.len() > 1;
        let rows: Vec<Side> = (levels.iter().filter(|_| has_loops))
            .flat_map(|&level| {
                (2..=MOST_ROWS.min(self.extents[level])).map(move |size| Side {
                    level,
                    size,
                    lanes: None,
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
        let timed =
            tiles.into_iter().filter(|tile| self.fits(tile)).map(|tile| (self.cycles(&tile), tile));
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(vec![], |(_, tile)| tile)
    }

    fn vector_sides(&self, level: usize) -> Vec<Side> {
        let (var, body) = (self.band.levels[level].axis.var, &self.band.body);
        if vector_obstacle(var, body, &self.variance, self.values).is_some() {
            return vec![];
        }
        let lanes = lanes_for(var, body, &self.variance, self.values, self.target);
        let needed = (self.extents[level] - 1) / i64::from(lanes) + 1;
        let side = |vectors| Side { level, size: vectors * i64::from(lanes), lanes: Some(lanes) };
        (1..=MOST_VECTORS.min(needed)).map(side).collect()
    }

    /// Whether each loop's accumulators, and the loads that its rows share, stay in registers.
    fn fits(&self, tile: &[Side]) -> bool {
        tile.is_empty()
            || self.regions.iter().all(|region| {
                let is_shared =
                    |item: &&Item| matches!(tile, [row, _] if item.varies >> row.level & 1 == 0);
                let loads = region
                    .items
                    .iter()
                    .filter(|item| item.access.is_some() && !region.accumulators.is_empty());
                let held: f64 = loads.filter(is_shared).map(|item| copies(tile, item.varies)).sum();
                let sums: f64 =
                    region.accumulators.iter().map(|&varies| copies(tile, varies)).sum();
                let arithmetic: f64 = region.items.iter().map(|item| item.cycles).sum();
                sums + held + arithmetic.clamp(1.0, 4.0) <= self.target.vector_registers as f64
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
        let items = || self.regions.iter().flat_map(|region| &region.items);
        let size: f64 = items().map(|item| copies(tile, item.varies) * item.cycles.max(1.0)).sum();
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
            let scattered = items().filter_map(|item| {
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
        let (mut loads, mut stores, mut arithmetic, mut traffic) = (0.0, 0.0, 0.0, 0.0);
        for item in &region.items {
            let count = copies(tile, item.varies);
            arithmetic += count * item.cycles;
            let Some(access) = &item.access else { continue };
            let is_packed = packed && across.is_some() && access.packing_cycles.is_some();
            let pieces = match vector.map(|(level, lanes)| (access.strides[level], lanes)) {
                Some((Stride::Other, lanes)) if !is_packed => lanes,
                _ => 1.0,
            };
            arithmetic += count * (pieces - 1.0);
            *if access.is_store { &mut stores } else { &mut loads } += count * pieces;
            if vector.is_some_and(|(level, _)| access.strides[level] != Stride::Zero) {
                traffic += count * TRAFFIC_CYCLES;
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
        traffic += STEP_CYCLES + (rows.unwrap_or(0) - ROOMY_ROWS).max(0) as f64 * CROWDING_CYCLES;
        let overhead = if region.steps > 1.0 { LOOP_CYCLES } else { 0.0 };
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
