//! Cache blocking around register tiles.
//!
//! A register tile's reduction sweeps a *panel*: the data that differs between the columns of the
//! tile. Each row of tiles sweeps the same panels. So panels are taken in blocks that stay in the
//! second-level cache while all rows pass, and a long reduction is cut so that a block holds several.

use super::loops::schedule;
use super::{Context, Pass, Run};
use crate::analysis::{ConstantPart, Effects, Facts, Variance};
use crate::ir::*;
use crate::transform::{Band, Level, Rewriter, Rule, rewrite};
use rustc_hash::FxHashSet;

pub const PASS: Pass =
    Pass::new("tile", "Block loops so that the data they reuse stays in cache", Run::Func(run))
        .directed(&["loop", "loops", "sizes", "func", "cache"], |module, cx, options| {
            if options.text("cache").is_none() {
                return schedule::tile(module, cx, options);
            }
            cx.with_scaled_caches(options, |cx| {
                module.funcs.iter_mut().for_each(|func| run(func, cx))
            })
        });

/// With fewer rows of tiles than this, panels are read where they lie, and not packed.
pub const REUSE_TO_PACK: i64 = 4;

/// A reduction is cut if a block would otherwise hold fewer panels than this, since the data of
/// the rows is read again for each block; and then into pieces of which a block holds so many.
const FEWEST_PANELS: i64 = 4;
const PANELS_WHEN_CUT: i64 = 8;

/// Panels that are read in place are cut this short, so that the tiles of a row together read a few
/// long runs of memory, which prefetchers follow.
const STREAMS: i64 = 8;

/// The pieces of a sum are added in order, so their number bounds its error.
const MOST_PIECES: i64 = 1024;

fn run(func: &mut Func, cx: &mut Context) {
    super::register_tile::tile_plain_loops(func, cx);
    let constants = ConstantPart::of(func).values;
    rewrite(func, &mut Tile { cx, constants });
}

struct Tile<'c> {
    cx: &'c mut Context,
    constants: FxHashSet<Value>,
}

/// How a band of register tiles reads its panels.
struct Panels {
    /// The position in the body of the reduction, and the length of its first axis.
    reduction: usize,
    depth: i64,
    /// The bytes of a panel for each step of that axis.
    step_bytes: i64,
    /// The level over panels, if there are several.
    columns: Option<usize>,
    /// The first of the levels, just outside that one, that sweep the same panels again.
    rows: usize,
    reuse: i64,
    /// Whether a panel is many short runs of memory, of something that is not packed in advance.
    is_strided: bool,
}

impl Rule for Tile<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some(mut band) = Band::of(&stmt) else { return Some(stmt) };
        r.facts.learn_inside(&stmt, r.b.values);
        let Some(panels) = self.panels(&band, &r.facts, r.values) else { return Some(stmt) };
        let count = panels.columns.map_or(1, |level| r.facts.trips(&band.levels[level].axis));
        let is_streamed = panels.reuse < REUSE_TO_PACK && panels.is_strided && count > 1;
        let bytes = panels.step_bytes.saturating_mul(panels.depth);
        let room = self.cx.target.l2_bytes as i64 / 2;
        if bytes.saturating_mul(count) <= room || panels.reuse == 1 && !is_streamed {
            self.cx.missed(stmt.span, "not blocked: what it reads again stays in cache as it is");
            r.keep(stmt);
            return None;
        }
        let wanted = match is_streamed {
            true => STREAMS,
            false if bytes > room / FEWEST_PANELS => {
                (room / PANELS_WHEN_CUT / panels.step_bytes).max(1)
            }
            false => panels.depth,
        };
        let is_cut = wanted < panels.depth && self.can_cut(&band, &panels, &r.facts, r.values);
        let depth = match is_cut {
            true => even_size(panels.depth, wanted.max(panels.depth / MOST_PIECES), 1),
            false => panels.depth,
        };
        let mut shape: Vec<_> =
            band.levels.iter().map(|level| r.facts.trips(&level.axis)).collect();
        let mut blocks = Vec::new();
        let width =
            even_size(count, (room / (panels.step_bytes * depth)).max(1), self.cx.threads as i64);
        if let Some(level) = panels.columns.filter(|_| width < count) {
            shape[level] = width;
            blocks.push(band.split(r, level, width, ["block", "in"]));
        }
        self.cx.passed(stmt.span, format!("blocks of {width} panels, each {depth} deep"));
        let outer: Vec<Level> = band.levels.drain(..panels.rows).chain(blocks).collect();
        let shape = shape[panels.rows..].iter().map(|&size| Expr::from(size)).collect();
        let body =
            r.effects(|b| if is_cut { cut_reduction(b, band, shape, depth) } else { band.emit(b) });
        Band { levels: outer, body }.emit(r);
        None
    }
}

/// The size of near-equal pieces of `total` that are at most `limit`, in a multiple of `group`.
fn even_size(total: i64, limit: i64, group: i64) -> i64 {
    let pieces = (total as u64).div_ceil(limit as u64).next_multiple_of(group as u64);
    (total as u64).div_ceil(pieces) as i64
}

impl Tile<'_> {
    fn panels(&self, band: &Band, facts: &Facts, values: &Values) -> Option<Panels> {
        let trips = |axis: &Axis| facts.trips(axis);
        let outer = band.levels.iter().position(|level| level.mode != Mode::Parallel)?;
        let (inner, tile) = (band.levels.len() - 1, &band.levels[outer..]);
        let vars = band.vars();
        let is_tile = tile.iter().all(|level| matches!(level.mode, Mode::Jam | Mode::Vector));
        if !is_tile
            || vars.len() > Variance::MOST_VARS
            || !Band::is_rectangular(&band.levels[..outer])
        {
            return None;
        }
        let variance = Variance::of(&vars, &band.body);
        let (reduction, nest) =
            band.body.stmts.iter().enumerate().find_map(|(at, stmt)| match &stmt.op {
                Op::Reduce(_, nest) => Some((at, nest)),
                _ => None,
            })?;
        let (mut step_bytes, mut varies, mut is_strided) = (0i64, 0, false);
        nest.body.walk(&mut |stmt| {
            let Op::Load(access) = &stmt.op else { return };
            if variance.of_stmt(stmt) >> inner & 1 == 1 {
                let is_swept =
                    |axis: &&Axis| access.indices.iter().any(|index| index.uses(axis.var));
                let elements = nest.axes[1..]
                    .iter()
                    .filter(is_swept)
                    .chain([&band.levels[inner].axis])
                    .map(trips);
                step_bytes += elements
                    .fold(values.elem(access.base).bytes() as i64, i64::saturating_mul)
                    .min(1 << 40);
                varies |= variance.of_stmt(stmt);
                let step =
                    values[access.base].ty.offset(&access.indices).coefficient(nest.axes[0].var);
                let step = step.and_then(|step| step.as_constant()).map(i64::saturating_abs);
                is_strided |= band.levels[inner].mode == Mode::Vector
                    && !self.constants.contains(&access.base)
                    && step.is_none_or(|step| step > trips(&band.levels[inner].axis));
            }
        });
        let columns = outer.checked_sub(1).filter(|level| varies >> level & 1 == 1);
        let end = columns.unwrap_or(outer);
        let rows =
            (0..end).rev().take_while(|level| varies >> level & 1 == 0).last().unwrap_or(end);
        let reuse = band.levels[rows..end]
            .iter()
            .map(|level| trips(&level.axis))
            .fold(1, i64::saturating_mul);
        let depth = trips(&nest.axes[0]);
        (step_bytes > 0).then_some(Panels {
            reduction,
            depth,
            step_bytes,
            columns,
            rows,
            reuse,
            is_strided,
        })
    }

    /// Whether the reduction can be taken in pieces, whose results wait in a buffer.
    fn can_cut(&self, band: &Band, panels: &Panels, facts: &Facts, values: &Values) -> bool {
        let (before, reduce) =
            (&band.body.stmts[..panels.reduction], &band.body.stmts[panels.reduction]);
        let (Op::Reduce(_, nest), &[result]) = (&reduce.op, &reduce.results[..]) else {
            return false;
        };
        let ty = &values[result].ty;
        let is_local = |value: Value| {
            band.vars().contains(&value) || before.iter().any(|it| it.results.contains(&value))
        };
        // A later reduction would end up under a branch, where its operands cannot be packed.
        let is_last = !band.body.stmts[panels.reduction + 1..]
            .iter()
            .any(|it| matches!(it.op, Op::Reduce(..)));
        is_last
            && *ty == Type::scalar(ty.elem.computed_in())
            && !(self.cx.strict && ty.elem.is_float())
            && facts.is_bounded(&nest.axes[0])
            && !nest.axes[0].size().any_value(is_local)
            && band.levels[panels.rows..].iter().all(|level| facts.is_bounded(&level.axis))
            && before.iter().all(|stmt| matches!(stmt.op, Op::Map(..) | Op::Load(_)))
            && Effects::of(reduce, values).writes.is_empty()
    }
}

/// Appends a loop over pieces of the reduction, around the band. Each piece adds to a buffer with
/// an element for each point of the band, and the last goes on to the rest of the body.
fn cut_reduction(b: &mut Builder, mut band: Band, shape: Shape, depth: i64) {
    let is_reduction = |stmt: &Stmt| matches!(stmt.op, Op::Reduce(..));
    let position = band.body.stmts.iter().position(is_reduction).expect("the reduction is there");
    let rest = band.body.stmts.split_off(position + 1);
    let mut reduce = band.body.stmts.pop().expect("the reduction is there");
    let total = reduce.result();
    let piece = b.value(b.values.ty(total), None);
    reduce.results[0] = piece;
    let Op::Reduce(combiner, nest) = &mut reduce.op else { unreachable!("it is a reduction") };
    let combine = combiner.op();
    let (mut pieces, within) = b.split_axis(&nest.axes[0], depth, ["block", "in"]);
    // An empty reduction still has a result.
    pieces.end = pieces.end.at_least(1);
    let index = &nest.axes[0].start + Expr::from(pieces.var) * depth + within.var;
    let var = std::mem::replace(&mut nest.axes[0], within).var;
    b.substitute(&mut nest.axes, &mut nest.body, var, index);

    let partial = b.alloc(b.values.elem(total), shape, false);
    b.values[partial].name = Some("partial".into());
    let indices: Vec<_> =
        band.levels.iter().map(|level| Expr::from(level.axis.var) - &level.axis.start).collect();
    let before = std::mem::take(&mut band.body);
    band.body = b.effects(|b| {
        b.splice(before);
        b.stmts.push(reduce);
        let is_later = b.compare(ScalarOp::Gt, &pieces.var.into(), &0.into());
        let later = b.block(|b| {
            let so_far = b.load(partial, indices.clone());
            [b.map(combine, &[so_far, piece.into()])]
        });
        let first = b.block(|_| [piece.into()]);
        b.define(&[total], Op::If(is_later, Box::new([later, first])));
        let is_last = b.compare(ScalarOp::Eq, &pieces.var.into(), &(&pieces.end - 1));
        let unfinished = b.effects(|b| b.store(partial, indices, total.into()));
        b.branch(is_last, Block { stmts: rest, ..Block::default() }, unfinished);
    });
    b.loops(&[pieces], Mode::Serial, |b| band.emit(b));
}
