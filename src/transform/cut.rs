//! Cuts a range that depends on a loop's variable into the core that a block of that loop's
//! iterations share, and the fringes that they do not.

use crate::analysis::Facts;
use crate::ir::{Axis, Expr, Value};

/// Bounds beyond this are left alone, so that no arithmetic on them wraps.
const LARGEST_BOUND: i128 = 1 << 40;

/// The constant in a core's moving bound is a multiple of this.
const GRAIN: i64 = 4;

/// The parts of a range, in order. They cover it exactly.
pub struct Cut {
    /// What comes before the core, if the range's start moves.
    pub before: Option<Axis>,
    /// What every iteration of the block has.
    pub core: Axis,
    /// What comes after it, if the range's end moves.
    pub after: Option<Axis>,
}

impl Cut {
    /// The most iterations that `axis` can have, if its bounds move with `var` by at most one for
    /// each step, and not both by none. `facts` must know the variables in them.
    pub fn longest(axis: &Axis, var: Value, facts: &Facts) -> Option<i64> {
        let slope = |bound: &Expr| {
            let slope = bound.coefficient(var)?.as_constant()?;
            (slope.abs() <= 1 && facts.interval(bound).magnitude() < LARGEST_BOUND).then_some(slope)
        };
        ([slope(&axis.start)?, slope(&axis.end)?] != [0, 0])
            .then(|| facts.interval(&axis.size()).greatest.max(0) as i64)
    }

    /// Cuts `axis`, which has at most `longest` iterations, for the block of iterations `rows`.
    pub fn new(axis: &Axis, rows: &Axis, longest: i64) -> Self {
        let extreme = |bound: &Expr, greatest: bool| {
            let rises = bound.coefficient(rows.var).and_then(|slope| slope.as_constant()) > Some(0);
            bound.replace(
                rows.var,
                &if rises == greatest { &rows.end - 1 } else { rows.start.clone() },
            )
        };
        // A core may be smaller than it could be. Giving up a few iterations, where a bound is
        // just off the block's own, keeps it a whole number of vectors.
        let excess = |bound: &Expr, sign: i64| match bound.uses(rows.var) {
            true => (extreme(bound, sign < 0).constant_term() * sign).rem_euclid(GRAIN),
            false => 0,
        };
        let start = extreme(&axis.start, true) + excess(&axis.start, -1);
        let end = extreme(&axis.end, false) - excess(&axis.end, 1);
        let part = |start: Expr, end: Expr| Axis { var: axis.var, start, end };
        Self {
            before: axis
                .start
                .uses(rows.var)
                .then(|| part(axis.start.clone(), start.at_most(&axis.end))),
            after: axis.end.uses(rows.var).then(|| part(end.at_least(&start), axis.end.clone())),
            // The limit changes nothing, but tells later passes how long the core can be.
            core: part(start.clone(), &start + (end - &start).at_most(longest)),
        }
    }

    /// The fringes.
    pub fn fringes(&self) -> impl Iterator<Item = &Axis> {
        self.before.iter().chain(&self.after)
    }

    /// All parts, in order.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &Axis> {
        self.before.iter().chain([&self.core]).chain(&self.after)
    }
}
