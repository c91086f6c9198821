//! Splits each innermost band of parallel loops into register tiles, as `#jam` and `#vector` loops.

use super::loops::schedule;
use super::tile_model::{Model, Side};
use super::{Context, Pass, Run};
use crate::analysis::{ConstantPart, Variance};
use crate::ir::*;
use crate::transform::{
    Band, Level, Rewriter, Rule, lower_stages, normalize_loops, rewrite, vector_obstacle,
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
.directed(schedule::TILE_OPTIONS, schedule::register_tile);

/// Where no loop is known to be parallel, as in plain loops that no pass has seen, finds those that
/// are and tiles them. It says whether that was the case.
pub(super) fn tile_plain_loops(func: &mut Func, cx: &mut Context) -> bool {
    let is_loop = |stmt: &Stmt| matches!(stmt.op, Op::For(_));
    let is_nest = |stmt: &Stmt| is_loop(stmt) && stmt.op.blocks()[0].any(&mut { is_loop });
    let is_plain =
        func.body.any(&mut { is_nest }) && !func.body.any(&mut |stmt| stmt.op.is_parallel_loop());
    if is_plain {
        normalize_loops(func, cx.strict);
        super::bounds::run(func, cx);
        run(func, cx);
    }
    is_plain
}

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    let constants = ConstantPart::of(func).values;
    rewrite(func, &mut RegisterTile { cx, constants });
}

struct RegisterTile<'c> {
    cx: &'c mut Context,
    constants: FxHashSet<Value>,
}

impl Rule for RegisterTile<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some(mut band) = Band::of(&stmt) else { return Some(stmt) };
        if band.levels.iter().any(|level| matches!(level.mode, Mode::Jam | Mode::Vector)) {
            r.keep(stmt);
            return None;
        }
        let is_innermost = !band.body.any(&mut |inner| inner.op.is_parallel_loop());
        let is_free = band.levels.iter().all(|level| level.mode == Mode::Parallel)
            && Band::is_rectangular(&band.levels);
        if !is_innermost || !is_free || band.levels.len() >= Variance::MOST_VARS {
            return Some(stmt);
        }
        r.facts.learn_inside(&stmt, r.b.values);
        let model = Model::new(&band, r.values, &r.facts, &self.constants, self.cx);
        let (tile, variance) = (model.best(), model.variance().clone());
        let [tiled, plain] = [&tile[..], &[]].map(|sides| model.cycles(sides));
        self.cx.found(
            stmt.span,
            format!("about {tiled:.0} cycles in its best register tile, and {plain:.0} in none"),
        );
        self.report(&band, &tile, &variance, r);
        let streamed = tile.last().map_or(0, |inner| streamed_with(&band, inner, &variance));
        split(r, &mut band, &tile, streamed);
        band.emit(r);
        None
    }
}

impl RegisterTile<'_> {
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
