//! Splits each innermost band of parallel loops into register tiles, as `#jam` and `#vector` loops.

use super::loops::schedule;
use super::tile_model::{Enclosing, Model, Side};
use super::{Context, Pass, Run};
use crate::analysis::{ConstantPart, Effects, Variance, unfilled_buffers};
use crate::ir::*;
use crate::transform::{
    Band, Goal, Level, Rewriter, Rule, Window, lower_stages, normalize_loops, rewrite, square_off,
    vector_obstacle,
};
use rustc_hash::FxHashSet;

pub const PASS: Pass = Pass::new(
    "register-tile",
    "Choose which iterations of parallel loops share vectors and registers",
    Run::Func(|func, cx| {
        if !tile_plain_loops(func, cx) {
            run(func, cx)
        }
    }),
)
.directed(&["loop", "loops", "sizes", "func", "rank"], |module, cx, options| {
    let Some(rank) = options.get("rank")? else {
        return schedule::register_tile(module, cx, options);
    };
    if options.pairs().count() > 1 {
        return Err(options.error("rank", "must stand alone"));
    }
    module.funcs.iter_mut().for_each(|func| run_with_rank(func, cx, rank));
    Ok(())
});

/// Where no loop is known to be parallel, as in plain loops that no pass has seen, finds those that
/// are and tiles them. It says whether that was the case.
pub(super) fn tile_plain_loops(func: &mut Func, cx: &mut Context) -> bool {
    let is_loop = |stmt: &Stmt| matches!(stmt.op, Op::For(_));
    let is_nest = |stmt: &Stmt| is_loop(stmt) && stmt.op.blocks()[0].any(&mut { is_loop });
    let is_plain =
        func.body.any(&mut { is_nest }) && !func.body.any(&mut |stmt| stmt.op.is_parallel_loop());
    if is_plain {
        normalize_loops(func, cx.strict, Goal::Speed);
        super::bounds::run(func, cx);
        run(func, cx);
    }
    is_plain
}

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    run_with_rank(func, cx, 0)
}

fn run_with_rank(func: &mut Func, cx: &mut Context, rank: usize) {
    lower_stages(func);
    let (constants, unfilled) = (ConstantPart::of(func).values, unfilled_buffers(func));
    rewrite(func, &mut RegisterTile { cx, rank, constants, unfilled, around: Vec::new() });
}

struct RegisterTile<'c> {
    cx: &'c mut Context,
    /// How many tiles that the model prefers are passed over, so that a search can check it.
    rank: usize,
    constants: FxHashSet<Value>,
    unfilled: FxHashSet<Value>,
    /// The loops around the current statement, outermost first.
    around: Vec<Enclosing>,
}

impl Rule for RegisterTile<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let band = Band::of(&stmt);
        let is_marked = |level: &Level| matches!(level.mode, Mode::Jam | Mode::Vector);
        if band.as_ref().is_some_and(|band| band.levels.iter().any(is_marked)) {
            r.keep(stmt);
            return None;
        }
        if let Some(band) = band.and_then(|band| self.rectangular(r, band)) {
            self.tile(r, band);
            return None;
        }
        if let Op::For(each) = &stmt.op {
            let (var, trips) = (each.axis.var, r.facts.trips(&each.axis));
            let writes = Effects::of(&stmt, r.values).writes;
            let inputs = stmt.free_values().into_iter().filter(|it| !writes.contains(it)).collect();
            self.around.push(Enclosing { var, trips, mode: each.mode, writes, inputs });
        }
        Some(stmt)
    }

    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        self.around.pop_if(|_| matches!(stmt.op, Op::For(_)));
        r.keep(stmt);
    }
}

impl RegisterTile<'_> {
    /// An innermost band, with levels that can be put in any order.
    fn rectangular(&mut self, r: &mut Rewriter, mut band: Band) -> Option<Band> {
        let is_innermost = !band.body.any(&mut |inner| inner.op.is_parallel_loop());
        let is_free = band.levels.iter().all(|level| level.mode == Mode::Parallel);
        (is_innermost && is_free && band.levels.len() < Variance::MOST_VARS).then_some(())?;
        band.stop_sliding(&mut r.b, &mut r.facts);
        if Band::is_rectangular(&band.levels) {
            return Some(band);
        }
        let may_read_all = |buffer| {
            !self.unfilled.contains(&buffer)
                && !self
                    .around
                    .iter()
                    .any(|it| it.mode.is_parallel() && it.writes.contains(&buffer))
        };
        let square = square_off(r, &band, may_read_all)?;
        self.cx.passed(r.span, "computed over the rectangle around this triangle");
        Some(square)
    }

    fn tile(&mut self, r: &mut Rewriter, mut band: Band) {
        face_forward(r, &mut band);
        let axes = band.levels.iter().map(|level| &level.axis);
        r.facts.within(axes, r.b.values, |facts| facts.learn_block(&band.body, r.b.values));
        let model = Model::new(&band, r.values, &r.facts, &self.constants, &self.around, self.cx);
        let (tile, variance, has_loops) =
            (model.best(self.rank), model.variance().clone(), model.has_loops());
        let is_transposition = !has_loops && model.transposes(&tile);
        let [tiled, plain] = [&tile[..], &[]].map(|sides| model.cycles(sides));
        self.cx.found(
            r.span,
            format!("about {tiled:.0} cycles in its best register tile, and {plain:.0} in none"),
        );
        self.report(&band, &tile, &variance, r);
        let streamed = match is_transposition {
            true => u32::MAX,
            false => tile.last().map_or(0, |inner| streamed_with(&band, inner, &variance)),
        };
        if let Some(window) = tile.first().and_then(|side| side.window) {
            band.body = with_window(r, band.body, window);
        }
        split(r, &mut band, &tile, streamed);
        if !has_loops && tile.len() == 2 {
            jam_around_row(&mut band);
        }
        band.emit(r);
    }

    fn report(&mut self, band: &Band, tile: &[Side], variance: &Variance, b: &Builder) {
        let describe = |side: &Side| {
            let name = b.values.show_operand(band.levels[side.level].axis.var);
            format!(
                "{} {} of `{name}`",
                side.size,
                if side.lanes.is_some() { "lanes" } else { "copies" }
            )
        };
        if !tile.is_empty() {
            let sides: Vec<_> = tile.iter().map(describe).collect();
            return self.cx.passed(b.span, format!("a register tile of {}", sides.join(" by ")));
        }
        let innermost = band.levels[band.levels.len() - 1].axis.var;
        if let Some(obstacle) = vector_obstacle(innermost, &band.body, variance, b.values) {
            self.cx.missed(obstacle.span, format!("no register tile: {}", obstacle.reason));
        }
    }
}

/// The levels that select the data which the tile's inner side sweeps through in inner loops, or 0
/// if there are no such loops. The other levels reuse that data.
fn streamed_with(band: &Band, inner: &Side, variance: &Variance) -> u32 {
    let mut levels = 0;
    for stmt in band.body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Reduce(..))) {
        stmt.walk(&mut |each| {
            let varies = variance.of_stmt(each);
            if matches!(each.op, Op::Load(_)) && varies >> inner.level & 1 == 1 {
                levels |= varies;
            }
        });
    }
    levels
}

/// Reverses each level along which the reductions only ever load backward.
fn face_forward(r: &mut Rewriter, band: &mut Band) {
    for position in 0..band.levels.len() {
        let Axis { var, start, end } = band.levels[position].axis.clone();
        let mut strides = Vec::new();
        for reduction in band.body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Reduce(..))) {
            reduction.walk(&mut |stmt| {
                let offset = stmt.op.access().map(|it| r.values[it.base].ty.offset(&it.indices));
                strides.extend(offset.and_then(|offset| offset.coefficient(var)?.as_constant()));
            });
        }
        if strides.contains(&-1) && !strides.contains(&1) && r.facts.cannot_wrap(&(&start + &end)) {
            let forward = r.b.value(Type::INDEX, r.b.values[var].name.clone());
            band.levels[position].axis.var = forward;
            r.substitute([], &mut band.body, var, start + end - forward - 1);
        }
    }
}

/// A body whose only reduction takes its terms a window at a time.
fn with_window(b: &mut Builder, body: Block, window: Window) -> Block {
    b.effects(|b| {
        for stmt in body.stmts {
            let Op::Reduce(combiner, nest) = &stmt.op else {
                b.stmts.push(stmt);
                continue;
            };
            b.span = stmt.span;
            let total = window.emit(b, *combiner, nest);
            b.define(&stmt.results, Op::Map(ScalarOp::Copy, [total].into()));
        }
    })
}

/// Puts a stencil's rows outside the loop along them, so that how many there are is tested once.
fn jam_around_row(band: &mut Band) {
    if let [.., along, rows, _] = &mut band.levels[..]
        && !rows.axis.size().uses(along.axis.var)
    {
        std::mem::swap(along, rows);
    }
}

/// Orders the loops: those that select data, those that reuse it, those over tiles, and the tile.
fn split(b: &mut Builder, band: &mut Band, tile: &[Side], streamed: u32) {
    let mut outer: Vec<Option<Level>> = band.levels.iter().cloned().map(Some).collect();
    for side in tile {
        let is_one_tile =
            band.levels[side.level].axis.size().as_constant().is_some_and(|size| size <= side.size);
        outer[side.level] =
            (!is_one_tile).then(|| band.split(b, side.level, side.size, ["tile", "in"]));
    }
    let mut outer: Vec<_> =
        outer.into_iter().enumerate().filter_map(|(at, level)| Some((at, level?))).collect();
    if streamed != 0 {
        outer.sort_by_key(|&(at, _)| {
            (tile.iter().position(|side| side.level == at), streamed >> at & 1 == 0)
        });
    }
    let inner = tile.iter().map(|side| Level {
        axis: band.levels[side.level].axis.clone(),
        mode: if side.lanes.is_some() { Mode::Vector } else { Mode::Jam },
    });
    band.levels = outer.into_iter().map(|(_, level)| level).chain(inner).collect();
}
