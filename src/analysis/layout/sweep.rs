//! Estimates, from the strides that accesses see, how many cache lines an arrangement costs them.

use super::{Arrangement, Digit, Traffic};
use crate::analysis::Cost;
use crate::ir::{Expr, MOST_AXES};
use crate::target::Target;
use std::cmp::Reverse;

const LINE_BYTES: f64 = Target::CACHE_LINE as f64;

/// A jump past this many bytes costs another line's time, since no prefetcher has foreseen it.
const NEAR_BYTES: f64 = 512.0;

/// What finding its block costs an access that runs across blocks, in lines.
const DIVISION_LINES: f64 = 0.25;

/// What copying costs for each element: a far load, and its share of a line that is stored.
const COPY_LINES: f64 = 2.125;

/// Only the busiest accesses of a tensor propose arrangements, which keeps the search linear.
const MOST_PROPOSALS: usize = 4;

/// An access, and how it moves.
#[derive(Clone, Debug)]
pub(super) struct Sweep {
    /// One for each loop that moves it, fastest first.
    pub motions: Vec<Motion>,
    /// How many elements it touches in one call.
    pub count: f64,
    pub is_store: bool,
    pub has_lanes: bool,
}

/// What one loop does to an access.
#[derive(Clone, Debug)]
pub(super) struct Motion {
    /// How much each index grows in one iteration.
    pub steps: Vec<i64>,
    pub trips: i64,
    /// Whether the iterations are, or will be, the lanes of a vector.
    pub is_vector: bool,
}

impl Traffic {
    /// The lines that its accesses move in one call, if it is stored so.
    pub fn lines(&self, arrangement: &Arrangement) -> f64 {
        self.lines_of(self.sweeps.iter(), arrangement)
    }

    /// The same for its loads alone.
    pub fn lines_loaded(&self, arrangement: &Arrangement) -> f64 {
        self.lines_of(self.sweeps.iter().filter(|sweep| !sweep.is_store), arrangement)
    }

    /// The lines that copying it to another arrangement moves in one call.
    pub fn lines_to_copy(&self) -> f64 {
        self.times_made * self.ty.shape().iter().map(estimate).product::<f64>() * COPY_LINES
    }

    /// The arrangement that it has.
    pub fn row_major(&self) -> Arrangement {
        Arrangement::of_axes(0..self.ty.rank())
    }

    /// The arrangements in which one of its busiest accesses would go straight through memory.
    pub fn proposals(&self) -> Vec<Arrangement> {
        let mut busiest: Vec<_> = self.sweeps.iter().collect();
        busiest.sort_by(|a, b| b.count.total_cmp(&a.count));
        busiest.truncate(MOST_PROPOSALS);
        // A vector that crossed from one block into the next would have to be gathered.
        let may_block = self.ty.rank() < MOST_AXES && !self.sweeps.iter().any(|it| it.has_lanes);
        let plain = busiest.iter().map(|sweep| sweep.in_order(self.row_major().0));
        let blocked = busiest.iter().filter(|_| may_block).filter_map(|sweep| {
            let (axis, size) = sweep.tile(self.ty.shape())?;
            let mut digits = self.row_major().0;
            digits.splice(axis..=axis, Digit::blocked(axis, size));
            Some(sweep.in_order(digits))
        });
        plain.chain(blocked).collect()
    }

    /// Each axis but the last along which an innermost loop or a vector runs, with the length of the
    /// longest such run.
    pub fn crossings(&self) -> Vec<(usize, i64)> {
        let mut longest = vec![0; self.ty.rank() - 1];
        for sweep in self.sweeps.iter().filter(|sweep| sweep.count > 0.0) {
            let vectors = sweep.motions.iter().take_while(|motion| motion.is_vector).count();
            for motion in sweep.motions.iter().take(vectors + 1) {
                if let Some(run) = motion.only_axis().and_then(|axis| longest.get_mut(axis)) {
                    *run = motion.trips.max(*run);
                }
            }
        }
        longest.into_iter().enumerate().filter(|&(_, run)| run > 0).collect()
    }

    fn lines_of<'s>(
        &self,
        sweeps: impl Iterator<Item = &'s Sweep>,
        arrangement: &Arrangement,
    ) -> f64 {
        let elem_bytes = self.ty.elem.bytes() as f64;
        let (mut strides, mut bytes) = (Vec::new(), elem_bytes);
        for (digit, size) in arrangement.0.iter().zip(arrangement.shape(self.ty.shape())).rev() {
            strides.push((*digit, bytes));
            bytes *= estimate(&size);
        }
        // A line that is stored to is fetched, and later written back.
        let transfers = |sweep: &Sweep| if sweep.is_store { 2.0 } else { 1.0 };
        sweeps.map(|it| it.count * transfers(it) * it.lines_each(&strides, elem_bytes)).sum()
    }
}

fn estimate(size: &Expr) -> f64 {
    size.eval(&|_| Cost::GUESSED_TRIPS).max(0) as f64
}

impl Sweep {
    /// The lines for one element. Loops extend a run of adjacent bytes until one of them jumps.
    fn lines_each(&self, strides: &[(Digit, f64)], elem_bytes: f64) -> f64 {
        let (mut run, mut accesses) = (elem_bytes, 1.0);
        let after_jump = |run: f64, jump: f64| {
            run.max(jump.min(LINE_BYTES)) / LINE_BYTES + f64::from(u8::from(jump > NEAR_BYTES))
        };
        for motion in &self.motions {
            let jump: f64 = strides.iter().map(|(digit, stride)| motion.step(digit) * stride).sum();
            if jump.abs() > run {
                return after_jump(run, jump.abs()) / accesses;
            }
            let within_block = strides.iter().find_map(|(digit, _)| motion.trips_in_block(digit));
            let trips = within_block.unwrap_or(motion.trips) as f64;
            run += jump.abs() * (trips - 1.0);
            accesses *= trips;
            if within_block.is_some() {
                return after_jump(run, f64::INFINITY) / accesses + DIVISION_LINES;
            }
        }
        run / LINE_BYTES / accesses
    }

    /// The digits, with those that faster loops move further in.
    fn in_order(&self, mut digits: Vec<Digit>) -> Arrangement {
        let fastest = |digit: &Digit| self.motions.iter().position(|it| it.step(digit) != 0.0);
        digits.sort_by_key(|digit| Reverse(fastest(digit).unwrap_or(usize::MAX)));
        Arrangement(digits)
    }

    /// An axis of constant size that it walks in tiles, and the size of those.
    fn tile(&self, shape: &[Expr]) -> Option<(usize, i64)> {
        self.motions.iter().find_map(|within| {
            let axis = within.only_axis().filter(|&axis| within.steps[axis] == 1)?;
            let has_tiles = self.motions.iter().any(|across| across.steps[axis] == within.trips);
            let is_divided = shape[axis]
                .as_constant()
                .is_some_and(|size| size > within.trips && size % within.trips == 0);
            (has_tiles && is_divided).then_some((axis, within.trips))
        })
    }
}

impl Motion {
    fn only_axis(&self) -> Option<usize> {
        let mut moved = (0..self.steps.len()).filter(|&axis| self.steps[axis] != 0);
        moved.next().filter(|_| moved.next().is_none())
    }

    /// How much a digit grows in one iteration.
    fn step(&self, digit: &Digit) -> f64 {
        let steps = self.steps[digit.axis] / digit.unit;
        digit.limit.map_or(steps, |limit| steps % limit) as f64
    }

    /// After how many iterations a digit wraps around, if the loop runs for longer.
    fn trips_in_block(&self, digit: &Digit) -> Option<i64> {
        digit.limit?.checked_div(self.step(digit).abs() as i64).filter(|&trips| trips < self.trips)
    }
}
