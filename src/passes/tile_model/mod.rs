//! Chooses a register tile for a band of parallel loops, by estimating the time of each candidate.
//!
//! A tile has up to two sides. One may be spread over vector lanes; otherwise the reductions in the
//! body are. The model knows accesses and ops, not kinds of kernel: a matrix product gets a
//! rectangle of accumulators because each of its loads is shared along one side.

mod cycles;
mod lanes;
mod summary;

pub use cycles::interleave;
pub use lanes::{lanes_for, reduction_lanes};

use crate::analysis::{Facts, Variance};
use crate::ir::*;
use crate::target::Target;
use crate::transform::{Band, Window, vector_obstacle};
use cycles::BUSY_ACCUMULATORS;
use rustc_hash::FxHashSet;
use summary::{Item, Region, most_live, only_reduction, slides};

/// The most rows of a tile.
const MOST_ROWS: i64 = 8;
/// More rows of a stencil save few loads, and leave longer edges.
const MOST_STENCIL_ROWS: i64 = 4;
/// A side may have a vector or two more than this, if it then needs no edge.
const MOST_VECTORS: i64 = 8;

/// The most terms of a reduction that one step takes, to share loads among vectors and among rows.
const MOST_WINDOW: i64 = 4;
const MOST_ROW_WINDOW: i64 = 7;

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

/// A loop around a band.
pub struct Enclosing {
    pub var: Value,
    pub trips: i64,
    pub mode: Mode,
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
    /// Whether it computes a constant, at load.
    runs_once: bool,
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
        let stores_constant =
            |stmt: &Stmt| matches!(&stmt.op, Op::Store(it, _) if constants.contains(&it.base));
        let mut model = Self {
            band,
            values,
            facts,
            target,
            constants,
            around,
            strict,
            runs_once: around.is_empty() && band.body.any(&mut { stores_constant }),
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

    /// The fastest tile after `rank` others: its sides, the inner one last. It has none if plain
    /// loops are best.
    pub fn best(&self, rank: usize) -> Vec<Side> {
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
        self.choose(timed.collect(), rank)
    }

    /// The fastest of some timed tiles, or else a like one that is nearly as fast and does not rest
    /// on a guess at the outermost level: that is often a batch, too short for a tile.
    fn choose(&self, mut timed: Vec<(f64, Vec<Side>)>, rank: usize) -> Vec<Side> {
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        timed.drain(..rank.min(timed.len() - 1));
        let (least, fastest) = &timed[0];
        let is_safe =
            |side: &Side| side.level > 0 || self.facts.is_bounded(&self.band.levels[0].axis);
        let has_lanes = fastest.iter().any(|side| side.lanes.is_some());
        let is_alike = |tile: &&Vec<Side>| tile.len() >= if has_lanes { fastest.len() } else { 1 };
        let near = timed.iter().take_while(|(cycles, _)| *cycles <= least * PRICE_OF_CERTAINTY);
        let mut alike = near.map(|(_, tile)| tile).filter(is_alike);
        alike.find(|tile| tile.iter().all(is_safe)).unwrap_or(fastest).clone()
    }

    /// A tile with a window on its first side, if all the vectors that differ along that side slide
    /// along the reduction.
    fn with_window(&self, tile: &[Side]) -> Option<Vec<Side>> {
        let (side, inner, nest) = (tile.first()?, tile.last()?, self.only_reduction?);
        let (var, stride) =
            (self.band.levels[side.level].axis.var, i64::from(side.lanes.unwrap_or(1)));
        let varies = |stmt: &Stmt, side: &Side| self.variance.of_stmt(stmt) >> side.level & 1 == 1;
        let loads =
            nest.body.stmts.iter().filter(|it| it.op.access().is_some() && varies(it, side));
        let loads: Vec<_> = loads.collect();
        let is_shared = |axis: &Axis| {
            let is_sliding = |load: &&Stmt| {
                varies(load, inner) && load.op.access().is_some_and(|it| slides(it, var, axis.var))
            };
            self.facts.is_bounded(axis) && loads.iter().all(is_sliding)
        };
        (inner.lanes.is_some() && !loads.is_empty()).then_some(())?;
        let axis = nest.axes.iter().rposition(is_shared)?;
        let terms = self.facts.trips(&nest.axes[axis]);
        let count = match side.lanes {
            Some(_) => (terms / stride).min(MOST_WINDOW),
            None => (1..=MOST_ROW_WINDOW).rfind(|count| terms % count == 0)?,
        };
        let side = Side { window: Some(Window { axis, stride, count }), ..*side };
        (count > 1).then(|| [&[side], &tile[1..]].concat())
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
                if let ([side @ Side { window: Some(window), .. }, others @ ..], true) =
                    (tile, sums > 0.0)
                {
                    // Each term holds what the side shares, and each but one a load for its next copy.
                    let held = |item: &Item| {
                        (window.count - i64::from(item.slides_along(side))) as f64
                            * copies(others, item.varies)
                    };
                    let held: f64 =
                        region.items.iter().filter(|it| it.access.is_some()).map(held).sum();
                    let keeps_busy = side.lanes.is_some() || sums >= BUSY_ACCUMULATORS as f64;
                    return keeps_busy
                        && sums + held + arithmetic.min(4.0) - 1.0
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
}

/// How many copies a tile has of something that varies with these levels.
fn copies(tile: &[Side], varies: u32) -> f64 {
    tile.iter().filter(|side| varies >> side.level & 1 == 1).map(Side::copies).product()
}
