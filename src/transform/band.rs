//! Perfect nests of loops, taken apart so that their levels can be split and reordered. Parallel
//! ones can be freely; `reorder.rs` takes apart the others, and asks their dependences.

use super::{Rewriter, Rule};
use crate::analysis::Facts;
use crate::ir::*;

/// One loop of a [`Band`], without its body. It runs forward by 1.
#[derive(Clone, Debug)]
pub struct Level {
    /// The variable and its bounds.
    pub axis: Axis,
    /// How it runs.
    pub mode: Mode,
}

/// Loops, each of which is the whole body of the one before.
#[derive(Clone, Debug)]
pub struct Band {
    /// The loops, outermost first. They may be put in any order in which bounds follow the
    /// variables that they mention.
    pub levels: Vec<Level>,
    /// The body of the innermost.
    pub body: Block,
}

impl Band {
    /// Takes apart the longest nest of parallel loops that starts at `stmt`.
    pub fn of(stmt: &Stmt) -> Option<Band> {
        let mut levels = Vec::new();
        let mut body = None;
        let mut next = Some(stmt);
        while let Some(Stmt { op: Op::For(each), .. }) = next {
            if !each.mode.is_parallel() || !each.step.is(1) {
                break;
            }
            levels.push(Level { axis: each.axis.clone(), mode: each.mode });
            body = Some(&each.body);
            next = each.body.stmts.first().filter(|_| each.body.stmts.len() == 1);
        }
        Some(Band { levels, body: body?.clone() })
    }

    /// A rule that leaves it to `emit` to append each band of `#parallel` loops with no other in it.
    pub fn each_innermost(emit: impl FnMut(&mut Rewriter, Band)) -> impl Rule {
        EachInnermost(emit)
    }

    /// The variables, outermost first.
    pub fn vars(&self) -> Vec<Value> {
        self.levels.iter().map(|level| level.axis.var).collect()
    }

    /// Whether none of these levels' bounds mention another's variable.
    pub fn is_rectangular(levels: &[Level]) -> bool {
        Axis::are_rectangular(levels.iter().map(|level| &level.axis))
    }

    /// Makes each level start at 0 that only slides with those outside it, as rows in a flat
    /// buffer do.
    pub fn stop_sliding(&mut self, b: &mut Builder, facts: &mut Facts) {
        let vars = self.vars();
        let moves = |bound: &Expr| bound.any_value(|value| vars.contains(&value));
        for position in 1..vars.len() {
            let (outer, axis) = (&self.levels[..position], self.levels[position].axis.clone());
            let is_exact = |facts: &mut Facts| {
                [&axis.start, &axis.end, &axis.size()].into_iter().all(|it| facts.cannot_wrap(it))
            };
            if moves(&axis.start)
                && !moves(&axis.size())
                && facts.within(outer.iter().map(|level| &level.axis), b.values, is_exact)
            {
                let var = b.value(Type::INDEX, b.values[axis.var].name.clone());
                self.levels[position].axis = Axis { var, start: 0.into(), end: axis.size() };
                self.substitute(b, axis.var, axis.start + var);
            }
        }
    }

    /// Splits a level `i` into tiles of `size`. The level becomes `i_<suffixes[1]>`, the position
    /// within a tile; the loop over tiles, `i_<suffixes[0]>`, is for the caller to place outside it.
    pub fn split(
        &mut self,
        b: &mut Builder,
        position: usize,
        size: i64,
        suffixes: [&str; 2],
    ) -> Level {
        let Level { axis, mode } = self.levels[position].clone();
        let (tiles, within) = b.split_axis(&axis, size, suffixes);
        let index = &axis.start + Expr::from(tiles.var) * size + within.var;
        self.levels[position].axis = within;
        self.substitute(b, axis.var, index);
        Level { axis: tiles, mode }
    }

    /// Makes one level of the first `count`, which are rectangular.
    pub fn merge(&mut self, b: &mut Builder, count: usize) {
        if count < 2 {
            return;
        }
        let merged: Vec<_> = self.levels.drain(..count).collect();
        let extents: Vec<_> =
            merged.iter().map(|level| b.values.extent(&level.axis.size())).collect();
        let axis = b.axis("task", 0, extents.iter().product::<Expr>());
        let mut rest = Expr::from(axis.var);
        for (position, (level, extent)) in merged.iter().zip(extents).enumerate().rev() {
            let digit = if position == 0 { rest.clone() } else { rest.modulo(&extent) };
            self.substitute(b, level.axis.var, &level.axis.start + digit);
            rest = rest.floor_div(extent);
        }
        self.levels.insert(0, Level { axis, mode: merged[0].mode });
    }

    pub(super) fn substitute(&mut self, b: &mut Builder, var: Value, index: Expr) {
        b.substitute(
            self.levels.iter_mut().map(|level| &mut level.axis),
            &mut self.body,
            var,
            index,
        );
    }

    /// Puts the loops back together and appends them.
    pub fn emit(self, b: &mut Builder) {
        let nest = self.levels.into_iter().rev().fold(self.body, |inner, Level { axis, mode }| {
            b.effects(|b| b.effect(Op::For(Box::new(For::new(axis, mode, inner)))))
        });
        b.splice(nest);
    }
}

struct EachInnermost<F>(F);

impl<F: FnMut(&mut Rewriter, Band)> Rule for EachInnermost<F> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let is_free = |band: &Band| {
            band.levels.iter().all(|level| level.mode == Mode::Parallel)
                && !band.body.any(&mut |inner| inner.op.is_parallel_loop())
        };
        let Some(band) = Band::of(&stmt).filter(is_free) else { return Some(stmt) };
        self.0(r, band);
        None
    }
}
