//! The accesses that a walk has passed, arranged so that those which meet a region are found in
//! constant time, however many there are.

use super::{Facts, Region};
use crate::ir::{Expr, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// How many runs a search looks back through.
const MOST_RUNS: usize = 16;

/// Regions of buffers in the order that they were touched, each with a `T`.
pub(super) struct History<T>(FxHashMap<Value, Vec<Run<T>>>);

/// Successive regions that are cells of one grid, so that any two are equal or disjoint.
struct Run<T> {
    entries: Vec<(Region, T)>,
    /// The latest of the entries for each cell.
    cells: FxHashMap<Cell, usize>,
    hull: Region,
}

type Cell = SmallVec<i64, 2>;

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> History<T> {
    pub fn push(&mut self, region: Region, data: T) {
        let runs = self.0.entry(region.base).or_default();
        if !runs.last().is_some_and(|run| run.has_cell_for(&region)) {
            runs.push(Run { entries: vec![], cells: FxHashMap::default(), hull: region.clone() });
        }
        let run = runs.last_mut().expect("there is one now");
        for (hull, (start, end)) in run.hull.ranges.iter_mut().zip(&region.ranges) {
            if start.constant_term() < hull.0.constant_term() {
                hull.0 = start.clone();
            }
            if end.constant_term() > hull.1.constant_term() {
                hull.1 = end.clone();
            }
        }
        run.cells.insert(cell(&region), run.entries.len());
        run.entries.push((region, data));
    }

    /// The entries that may meet `region`, in groups, the latest group first and each oldest first.
    /// The search may end early, with a group that is empty; an entry that a later one repeats may
    /// be left out.
    pub fn overlaps<'a>(
        &'a self,
        region: &Region,
        facts: &Facts,
    ) -> impl Iterator<Item = &'a [(Region, T)]> {
        let runs = self.0.get(&region.base).into_iter().flatten().rev();
        runs.take(MOST_RUNS + 1).enumerate().filter_map(|(age, run)| match age {
            MOST_RUNS => Some(&[][..]),
            _ if run.has_cell_for(region) => {
                run.cells.get(&cell(region)).map(|&at| &run.entries[at..=at])
            }
            _ => (!run.hull.is_disjoint(region, facts)).then_some(&run.entries[..]),
        })
    }
}

impl<T> Run<T> {
    fn has_cell_for(&self, region: &Region) -> bool {
        let first = &self.entries[0].0;
        first.is_exact
            && region.is_exact
            && first.ranges.iter().zip(&region.ranges).all(|(a, b)| {
                let length = |(start, end): &(_, _)| constant_gap(start, end);
                let is_aligned = |length: i64| {
                    constant_gap(&a.0, &b.0).is_some_and(|gap| length > 0 && gap % length == 0)
                };
                a == b || length(a) == length(b) && length(a).is_some_and(is_aligned)
            })
    }
}

fn constant_gap(from: &Expr, to: &Expr) -> Option<i64> {
    to.constant_term().checked_sub(from.constant_term()).filter(|_| from.terms() == to.terms())
}

fn cell(region: &Region) -> Cell {
    region.ranges.iter().map(|(start, _)| start.constant_term()).collect()
}
