//! Tiles a loop of time steps, each of which sweeps one grid a few times, in time and in space.
//!
//! Along each axis that is tiled, a tile first takes several steps on the part of its width that
//! needs nothing from its neighbours, which narrows with each sweep. Then the gaps that this leaves
//! between tiles are filled. The tiles of either phase are independent of each other.

use super::{Band, Rewriter};
use crate::analysis::{Dependences, Effects};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Positions beyond this are left alone, so that no arithmetic on them wraps.
const LARGEST_POSITION: u64 = 1 << 30;

/// A step with more sweeps than this is not tried.
const MOST_SWEEPS: usize = 32;

/// A loop over time steps, taken apart.
pub struct Stencil {
    time: Axis,
    /// The buffers that each step made, of which one will do for all.
    scratch: Vec<Stmt>,
    /// What each step computes from things that no step changes.
    prologue: Vec<Stmt>,
    sweeps: Vec<Sweep>,
    /// The start and the end of each axis of the grid.
    pub grid: Vec<(i64, i64)>,
}

/// Parallel loops over the grid or over one of its faces, or a store to one of its corners.
struct Sweep {
    band: Band,
    /// One for each axis of the grid.
    places: Vec<Place>,
}

#[derive(Clone, Copy)]
enum Place {
    /// It goes along the axis with this level.
    Moving(usize),
    /// It stays at this position.
    Pinned(i64),
}

/// How a tile narrows along one axis.
#[derive(Clone, Debug)]
pub struct Slope {
    /// How far its sides move with each step.
    per_step: i64,
    /// How far they have moved at each sweep of a step.
    per_sweep: Vec<i64>,
    /// The greatest distance between two accesses to one element.
    radius: i64,
}

/// The tiles along one axis of the grid.
pub struct Tiling {
    /// Which axis.
    pub axis: usize,
    /// The width of a tile.
    pub width: i64,
    /// How it narrows.
    pub slope: Slope,
}

impl Slope {
    /// The most steps that a tile of this `width` can take before the gaps on its sides meet.
    pub fn most_steps(&self, width: i64) -> i64 {
        let first_step = self.per_sweep.iter().copied().max().unwrap_or(0);
        let room = (width - self.radius).div_euclid(2) - first_step;
        match self.per_step {
            _ if room < 0 => 0,
            0 => i64::MAX,
            per_step => room / per_step + 1,
        }
    }
}

impl Stencil {
    /// Reads a loop as such steps.
    pub fn of(stmt: &Stmt, values: &Values) -> Option<Self> {
        let Op::For(each) = &stmt.op else { return None };
        let is_plain = each.mode == Mode::Serial && each.step.is(1) && !each.reverse;
        let counts_up = each.axis.start.as_constant().is_some_and(|start| start >= 0);
        let has_band = each.body.stmts.iter().any(|inner| inner.op.is_parallel_loop());
        (is_plain && counts_up && has_band && each.carried.is_empty()).then_some(())?;
        let effects = Effects::of(stmt, values);
        (!effects.may_fail && !effects.may_return).then_some(())?;

        let (mut scratch, mut prologue, mut bands) = (Vec::new(), Vec::new(), Vec::new());
        let (mut changing, mut corner) = (effects.writes, Block::default());
        for inner in &each.body.stmts {
            let is_scalar = inner.results.iter().all(|&result| !values[result].ty.in_memory());
            let changes = inner.free_values().iter().any(|value| changing.contains(value));
            match &inner.op {
                Op::Alloc(Alloc { zeroed: false, offset: None, .. })
                    if inner.free_values().is_empty() =>
                {
                    changing.insert(inner.result());
                    scratch.push(inner.clone());
                }
                Op::Map(..) | Op::Load(_) if is_scalar && !changes => prologue.push(inner.clone()),
                Op::Map(..) | Op::Load(_) if is_scalar => {
                    changing.insert(inner.result());
                    corner.stmts.push(inner.clone());
                }
                Op::Store(..) => {
                    corner.stmts.push(inner.clone());
                    bands.push(Band { levels: vec![], body: std::mem::take(&mut corner) });
                }
                _ if corner.stmts.is_empty() => bands.push(Band::of(inner)?),
                _ => return None,
            }
        }
        let is_self_contained = |band: &Band| {
            let is_foreign = |value: Value| {
                let is_own = band.body.stmts.iter().any(|own| own.results.contains(&value));
                changing.contains(&value) && !values[value].ty.is_buffer() && !is_own
            };
            let mut has_foreign = false;
            band.body.uses(&mut |value| has_foreign |= is_foreign(value));
            !has_foreign && band.levels.iter().all(|level| level.mode == Mode::Parallel)
        };
        (bands.len() <= MOST_SWEEPS && bands.iter().all(is_self_contained)).then_some(())?;
        let sweeps = place(bands)?;
        let grid = (0..sweeps[0].places.len()).map(|axis| {
            let ranges = sweeps.iter().map(|sweep| sweep.range(axis));
            ranges.reduce(|a, b| Some((a?.0.min(b?.0), a?.1.max(b?.1))))?
        });
        let grid: Vec<_> = grid.collect::<Option<_>>()?;
        let is_solid = grid.iter().all(|(start, end)| start < end);
        is_solid.then(|| Self { time: each.axis.clone(), scratch, prologue, sweeps, grid })
    }

    /// The bytes of all the arrays that have an element for each point of the grid, at one point.
    pub fn bytes_per_point(&self, values: &Values) -> i64 {
        let mut arrays = FxHashSet::default();
        for Sweep { band, .. } in
            self.sweeps.iter().filter(|it| it.band.levels.len() == self.grid.len())
        {
            let spans_grid = |access: &&Access| {
                band.vars().into_iter().all(|var| access.indices.iter().any(|it| it.uses(var)))
            };
            band.body.walk(&mut |stmt| {
                arrays.extend(stmt.op.access().filter(spans_grid).map(|access| access.base))
            });
        }
        arrays.into_iter().map(|array| values.elem(array).bytes() as i64).sum()
    }

    /// How tiles must narrow along an axis, by multiples of `grain`, unless the sweeps reach too far.
    pub fn slope(&self, r: &mut Rewriter, axis: usize, grain: i64) -> Option<Slope> {
        let radii = self.radii(r, axis)?;
        let radius = |a: usize, b: usize| (radii[a][b] + grain - 1) / grain * grain;
        let count = self.sweeps.len();
        let mut per_sweep: Vec<i64> = Vec::new();
        for (sweep, own) in radii.iter().enumerate() {
            let earlier = (0..sweep).filter(|&earlier| own[earlier] >= 0);
            let needs = earlier.map(|earlier| per_sweep[earlier] + radius(earlier, sweep));
            per_sweep.push(needs.max().unwrap_or(0));
        }
        let pairs = (0..count).flat_map(|a| (0..count).map(move |b| (a, b)));
        let needs = pairs.filter(|&(a, b)| radii[a][b] >= 0);
        let per_step =
            needs.map(|(a, b)| per_sweep[a] + radius(a, b) - per_sweep[b]).fold(0, i64::max);
        Some(Slope { per_step, per_sweep, radius: radii.into_iter().flatten().fold(0, i64::max) })
    }

    /// For each two sweeps, how far apart along an axis they may be when they meet on an element
    /// that one of them stores, in any two steps. It is negative if they never meet.
    fn radii(&self, r: &mut Rewriter, axis: usize) -> Option<Vec<Vec<i64>>> {
        let (start, end) = self.grid[axis];
        let position = r.axis("position", start, end);
        let mut firsts = Vec::new();
        // The sweeps are fused into one loop along the axis, whose distances are then the answer.
        let mut fused = r.effects(|b| {
            b.loops(&[self.time.clone(), position.clone()], Mode::Serial, |b| {
                b.stmts.extend(self.prologue.iter().cloned());
                for sweep in &self.sweeps {
                    firsts.push(b.stmts.len());
                    sweep.emit_at(b, axis, position.var);
                }
            })
        });
        Subst::default().renew_block(&mut fused, None, r.values);
        let found = Dependences::of(&fused.stmts[0], &mut r.facts, r.b.values);
        let sweep_of = |site: usize| {
            firsts.partition_point(|&first| first <= found.sites[site].path[1].stmt) - 1
        };
        let mut radii = vec![vec![-1; self.sweeps.len()]; self.sweeps.len()];
        for dependence in &found.list {
            let distance = dependence.distances[1];
            let far = distance.least?.unsigned_abs().max(distance.greatest?.unsigned_abs());
            (far <= LARGEST_POSITION && !dependence.is_assumed).then_some(())?;
            let [a, b] = [dependence.source, dependence.sink].map(sweep_of);
            radii[a][b] = radii[a][b].max(far as i64);
            radii[b][a] = radii[a][b];
        }
        Some(radii)
    }

    /// Appends the tiled loops. No tile may take more `steps` than [it can](Slope::most_steps).
    pub fn emit(mut self, b: &mut Builder, steps: i64, tilings: &[Tiling]) {
        let blocks = b.axis("first_step", &self.time.start, &self.time.end);
        let within = b.axis("step", 0, (&self.time.end - blocks.var).at_most(steps));
        let (mut phases, mut tiles) = (Vec::new(), Vec::new());
        let mut windows = vec![Vec::new(); self.sweeps.len()];
        for Tiling { axis, width, slope } in tilings {
            let (start, end) = self.grid[*axis];
            let origin = start - start.rem_euclid(*width);
            let phase = phases.push_mut(b.axis("phase", 0, 2)).var;
            let tile = tiles.push_mut(b.axis("tile", 0, (end - origin - 1) / width + 2)).var;
            let edge = Expr::from(tile) * *width + origin;
            for (window, &moved) in windows.iter_mut().zip(&slope.per_sweep) {
                // In the second phase the sides move the other way, from a width of nothing.
                let inset = (Expr::from(within.var) * slope.per_step + moved)
                    * (Expr::from(phase) * -2 + 1);
                let far_edge = &edge + (Expr::from(phase) * -1 + 1) * *width;
                window.push((*axis, &edge + &inset, far_edge - inset));
            }
        }
        let mut step = b.effects(|b| {
            b.stmts.append(&mut self.prologue);
            self.sweeps
                .into_iter()
                .zip(windows)
                .for_each(|(sweep, window)| sweep.emit_within(b, &window));
        });
        b.substitute([], &mut step, self.time.var, Expr::from(blocks.var) + within.var);
        let body = b.effects(|b| {
            b.loops(&phases, Mode::Serial, |b| {
                b.loops(&tiles, Mode::Parallel, |b| {
                    b.loops(&[within], Mode::Serial, |b| _ = b.splice(step))
                })
            })
        });
        b.stmts.extend(self.scratch);
        b.effect(Op::For(Box::new(For {
            step: steps.into(),
            ..For::new(blocks, Mode::Serial, body)
        })));
    }
}

/// Finds where each band is in the grid, whose axes are the levels of the deepest bands.
fn place(bands: Vec<Band>) -> Option<Vec<Sweep>> {
    let rank = bands.iter().map(|band| band.levels.len()).max()?;
    // For each array and each axis of the grid, the array's axis that goes along it.
    let mut along = FxHashMap::default();
    for band in bands.iter().filter(|band| band.levels.len() == rank) {
        band.body.walk(&mut |stmt| {
            let Some(Access { base, indices, .. }) = stmt.op.access() else { return };
            for (axis, var) in band.vars().into_iter().enumerate() {
                let own = indices.iter().position(|index| index.uses(var));
                along.extend(own.map(|own| ((*base, axis), own)));
            }
        });
    }
    let sweep = |band: Band| {
        let place = |axis: usize| {
            if band.levels.len() == rank {
                return Some(Place::Moving(axis));
            }
            let Op::Store(access, _) = &band.body.stmts.last()?.op else { return None };
            let index = &access.indices[*along.get(&(access.base, axis))?];
            let level = band.vars().into_iter().position(|var| index.uses(var));
            level.map(Place::Moving).or(index.as_constant().map(Place::Pinned))
        };
        let places: Vec<_> = (0..rank).map(place).collect::<Option<_>>()?;
        Some(Sweep { band, places })
    };
    bands.into_iter().map(sweep).collect()
}

impl Sweep {
    /// The start and the end of its positions along an axis, if they are modest constants.
    fn range(&self, axis: usize) -> Option<(i64, i64)> {
        let modest =
            |position: i64| (position.unsigned_abs() <= LARGEST_POSITION).then_some(position);
        match self.places[axis] {
            Place::Pinned(position) => Some((modest(position)?, position + 1)),
            Place::Moving(level) => {
                let Axis { start, end, .. } = &self.band.levels[level].axis;
                Some((modest(start.as_constant()?)?, modest(end.as_constant()?)?))
            }
        }
    }

    /// Appends what it does at one `position` of an axis.
    fn emit_at(&self, b: &mut Builder, axis: usize, position: Value) {
        let (start, end) = self.range(axis).expect("the grid is made of these ranges");
        let mut band = self.band.clone();
        if let Place::Moving(level) = self.places[axis] {
            let var = band.levels.remove(level).axis.var;
            band.substitute(b, var, position.into());
        }
        let body = b.effects(|b| band.emit(b));
        when_between(b, &position.into(), [start.into(), end.into()], body);
    }

    /// Appends the part of it that is within a range of each of some axes.
    fn emit_within(mut self, b: &mut Builder, window: &[(usize, Expr, Expr)]) {
        let mut guards = Vec::new();
        for (axis, start, end) in window {
            match self.places[*axis] {
                Place::Pinned(position) => guards.push((position, [start.clone(), end.clone()])),
                Place::Moving(level) => {
                    let own = &mut self.band.levels[level].axis;
                    (own.start, own.end) = (own.start.at_least(start), own.end.at_most(end));
                }
            }
        }
        let guarded = guards.into_iter().fold(b.effects(|b| self.band.emit(b)), |inner, guard| {
            b.effects(|b| when_between(b, &guard.0.into(), guard.1, inner))
        });
        b.splice(guarded);
    }
}

fn when_between(b: &mut Builder, position: &Expr, [start, end]: [Expr; 2], then: Block) {
    let tests =
        [b.compare(ScalarOp::Ge, position, &start), b.compare(ScalarOp::Lt, position, &end)];
    let is_between = b.map(ScalarOp::And, &tests);
    b.branch(is_between, then, Block::default());
}
