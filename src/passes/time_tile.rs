//! Lets each part of a grid take several time steps while it is in cache.

use super::{Context, Pass, Run};
use crate::analysis::Cost;
use crate::ir::*;
use crate::transform::{Rewriter, Rule, Stencil, Tiling, lower_stages, rewrite};

pub const PASS: Pass = Pass::new(
    "time-tile",
    "Tile time-stepped stencils, so that each part of the grid takes several steps in cache",
    Run::Func(run),
);

/// Past this many steps a tile spends no time worth saving on its first.
const MOST_STEPS: i64 = 32;

/// The steps that pay for the short loops of a tile in the first-level cache, and in the second.
const FEWEST_STEPS: [i64; 2] = [4, 2];

/// Tiles along several axes have so many edges that they pay only in a grid this many times a cache.
const REMOTE_CACHES: usize = 32;

/// The share of a cache that a tile may fill.
const CACHE_SHARE: f64 = 0.75;

/// Sweeps that compute for longer than this on each byte are not waiting for memory.
const MOST_CYCLES_PER_BYTE: f64 = 0.5;

/// A tile is kept this many vectors long, for each position that it is wide.
const VECTORS_PER_ROW: i64 = 8;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    if !func.has_planned_memory() {
        rewrite(func, &mut TimeTile { cx });
    }
}

struct TimeTile<'c> {
    cx: &'c mut Context,
}

impl Rule for TimeTile<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some(stencil) = Stencil::of(&stmt, r.values) else { return Some(stmt) };
        match self.plan(r, &stmt, &stencil) {
            Ok((steps, tilings)) => {
                let widths: Vec<_> =
                    tilings.iter().map(|tiling| tiling.width.to_string()).collect();
                let message =
                    format!("tiles {} wide take {steps} steps at a time", widths.join(" by "));
                self.cx.passed(stmt.span, message);
                stencil.emit(r, steps, &tilings);
                None
            }
            Err(reason) => {
                self.cx.missed(stmt.span, format!("not tiled in time: {reason}"));
                Some(stmt)
            }
        }
    }
}

impl TimeTile<'_> {
    /// The steps and the tiles for the nearest cache in which they pay.
    fn plan(
        &self,
        r: &mut Rewriter,
        stmt: &Stmt,
        stencil: &Stencil,
    ) -> Result<(i64, Vec<Tiling>), &'static str> {
        let (target, Op::For(each)) = (&self.cx.target, &stmt.op) else {
            unreachable!("it is a loop")
        };
        let extents: Vec<_> = stencil.grid.iter().map(|(start, end)| end - start).collect();
        let point_bytes = stencil.bytes_per_point(r.values).max(1) as f64;
        let cycles: f64 = each.body.stmts.iter().map(|it| Cost::of(it, r.values).cycles).sum();
        if cycles > volume(&extents) * point_bytes * MOST_CYCLES_PER_BYTE {
            return Err("its time goes to arithmetic");
        }
        let mut narrowest = Elem::I64.bytes();
        stmt.walk(&mut |inner| {
            if let Op::Store(access, _) = &inner.op {
                narrowest = narrowest.min(r.values.elem(access.base).bytes());
            }
        });
        let (lanes, last) = (target.lanes(narrowest) as i64, extents.len() - 1);
        let mut reason = "the grid stays in cache as it is";
        for (cache, fewest_steps) in
            [target.l1_bytes, target.l2_bytes].into_iter().zip(FEWEST_STEPS)
        {
            let widths = widths(&extents, cache as f64 * CACHE_SHARE / point_bytes, lanes);
            let mut tilings = Vec::new();
            for (axis, &width) in
                widths.iter().enumerate().filter(|(at, width)| **width < extents[*at])
            {
                // Whole vectors keep the stores of a row aligned, and leave no tail.
                let grain = if axis == last { lanes } else { 1 };
                let slope = stencil.slope(r, axis, grain).ok_or("a point depends on far ones")?;
                tilings.push(Tiling { axis, width: width - width % grain, slope });
            }
            let most = tilings.iter().map(|it| it.slope.most_steps(it.width)).min();
            let is_remote = volume(&extents) * point_bytes > (cache * REMOTE_CACHES) as f64;
            let most = most.map(|most| if tilings.len() > 1 && !is_remote { 0 } else { most });
            match most.map(|most| most.min(MOST_STEPS).min(r.facts.trips(&each.axis))) {
                Some(steps) if steps >= fewest_steps => return Ok((steps, tilings)),
                Some(_) => reason = "a tile that fits in cache would gain too little",
                None => break,
            }
        }
        Err(reason)
    }
}

fn volume(widths: &[i64]) -> f64 {
    widths.iter().map(|&width| width as f64).product()
}

/// The sides of a tile of at most so many points, as near as can be to a cube with long rows.
fn widths(extents: &[i64], most_points: f64, lanes: i64) -> Vec<i64> {
    let (mut widths, last) = (extents.to_vec(), extents.len() - 1);
    while volume(&widths) > most_points {
        let can_shrink = |&axis: &usize| widths[axis] > if axis == last { 2 * lanes } else { 1 };
        let length =
            |&axis: &usize| widths[axis] * if axis == last { 1 } else { lanes * VECTORS_PER_ROW };
        let Some(axis) = (0..=last).rev().filter(can_shrink).max_by_key(length) else { break };
        widths[axis] -= (widths[axis] / 16).max(1);
    }
    widths
}
