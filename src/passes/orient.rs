//! Chooses the last axis of each tensor between filters, so that vectors run along their channels.
//!
//! A contraction with constant filters is fastest with a filter in each lane: the filters are
//! packed for free, and the other operand is only ever broadcast, at any stride. So its result is
//! stored with that axis last, and what is computed from such a tensor follows it.

use super::{Context, Pass, Run};
use crate::analysis::layout::{Arrangement, Freedom, Traffic};
use crate::analysis::{ConstantPart, Facts};
use crate::ir::*;
use crate::transform::{Band, Move, Rewriter, Rule, lower_stages, rearrange, rewrite};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::LazyCell;

pub const PASS: Pass = Pass::new(
    "orient",
    "Store the tensors between filters with their channels last, and order loops to match",
    Run::Func(run),
);

/// An operand of fewer axes is a matrix, whose product is as fast either way around.
const IMAGE_RANK: usize = 3;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    let moves = choose(func, cx);
    if !moves.is_empty() {
        let first_new = func.values.count();
        rearrange(func, &moves);
        rewrite(func, &mut FollowMemory { first_new, strict: cx.strict });
    }
}

fn choose(func: &Func, cx: &mut Context) -> FxHashMap<Value, Move> {
    let values = &func.values;
    let mut chooser =
        Chooser { values, constants: ConstantPart::of(func).values, lasts: FxHashMap::default() };
    let (facts, traffic) =
        (LazyCell::new(|| Facts::of_definitions(func)), LazyCell::new(|| Traffic::of(func)));
    let mut moves = FxHashMap::default();
    func.body.walk(&mut |stmt| {
        let Some((axes, body)) = innermost_band(stmt) else { return };
        let Some(Stmt { op: Op::Store(place, _), .. }) = body.stmts.last() else { return };
        let Some(lead) = chooser.lead(&axes, body) else { return };
        let (buffer, rank) = (place.base, place.indices.len());
        let is_long = 2 * facts.trips(lead) >= cx.target.lanes(values.elem(buffer).bytes()) as i64;
        let last = place.indices.iter().position(|index| is_along(index, lead.var));
        let Some(last) =
            last.filter(|&last| is_long && last + 1 < rank && !moves.contains_key(&buffer))
        else {
            return;
        };
        let (name, span) = (values.show_operand(buffer), values[buffer].span);
        match traffic.get(&buffer).map(|traffic| traffic.freedom) {
            Some(Freedom::Rearrange) => {
                cx.passed(span, format!("stored `{name}` with axis {last} last"));
                let order = (0..rank).filter(|&axis| axis != last).chain([last]);
                moves.insert(buffer, Move::Rearrange(Arrangement::of_axes(order)));
                chooser.lasts.insert(buffer, last);
            }
            Some(Freedom::Copy(reason) | Freedom::Fixed(reason)) => {
                cx.missed(span, format!("`{name}` keeps its last axis: {reason}"))
            }
            None => {}
        }
    });
    moves
}

/// The axes and the body of a nest of parallel loops that has no other in it.
fn innermost_band(mut stmt: &Stmt) -> Option<(Vec<&Axis>, &Block)> {
    let mut axes = Vec::new();
    loop {
        let Op::For(each) = &stmt.op else { return None };
        (each.mode == Mode::Parallel && each.step.is(1)).then_some(())?;
        axes.push(&each.axis);
        match &each.body.stmts[..] {
            [only] if only.op.is_parallel_loop() => stmt = only,
            all if all.iter().any(|inner| inner.op.is_parallel_loop()) => return None,
            _ => return Some((axes, &each.body)),
        }
    }
}

fn is_along(index: &Expr, var: Value) -> bool {
    index.coefficient(var).is_some_and(|slope| slope.is(1))
}

fn mentions(access: &Access, var: Value) -> bool {
    access.indices.iter().any(|index| index.uses(var))
}

fn loads(block: &Block) -> Vec<&Access> {
    let mut found = Vec::new();
    block.walk(&mut |stmt| {
        found.extend(stmt.op.access().filter(|_| matches!(stmt.op, Op::Load(_))))
    });
    found
}

struct Chooser<'f> {
    values: &'f Values,
    constants: FxHashSet<Value>,
    /// The axis that is to be last, of each buffer that moves.
    lasts: FxHashMap<Value, usize>,
}

impl Chooser<'_> {
    /// The axis of a band that its vectors should run along, if anything speaks for one.
    fn lead<'a>(&self, axes: &[&'a Axis], body: &Block) -> Option<&'a Axis> {
        let of_filters = body.stmts.iter().find_map(|stmt| match &stmt.op {
            Op::Reduce(_, nest) => self.filter_axis(axes, nest),
            _ => None,
        });
        of_filters.or_else(|| {
            let data = loads(body).into_iter().filter(|it| !self.constants.contains(&it.base));
            let weight = |it: &&Access| {
                let reach = axes.iter().filter(|axis| mentions(it, axis.var)).count();
                (reach, self.lasts.contains_key(&it.base))
            };
            let main = data.max_by_key(weight)?;
            let index = &main.indices[*self.lasts.get(&main.base)?];
            axes.iter().copied().find(|axis| is_along(index, axis.var))
        })
    }

    /// The axis that picks a filter, if the reduction applies constant filters to an image.
    fn filter_axis<'a>(&self, axes: &[&'a Axis], nest: &Nest) -> Option<&'a Axis> {
        let (filters, images): (Vec<_>, Vec<_>) =
            loads(&nest.body).into_iter().partition(|it| self.constants.contains(&it.base));
        let image = images.first().filter(|it| self.values.shape(it.base).len() >= IMAGE_RANK)?;
        let is_row_of_matrix = matches!(&nest.axes[..], [only] if image.indices.last().is_some_and(|it| it.uses(only.var)));
        let picks = |axis: &&Axis| {
            filters.iter().any(|it| mentions(it, axis.var))
                && !images.iter().any(|it| mentions(it, axis.var))
        };
        axes.iter().copied().rfind(picks).filter(|_| !is_row_of_matrix)
    }
}

/// Puts loops and reductions in the order of the buffers that have moved.
struct FollowMemory {
    /// The values from this one on were made by the move.
    first_new: usize,
    strict: bool,
}

impl FollowMemory {
    fn has_moved(&self, access: &Access) -> bool {
        access.base.as_u32() as usize >= self.first_new
    }
}

/// Orders variables as the indices of an access do.
fn depth_in(access: &Access, var: Value) -> Option<usize> {
    access.indices.iter().rposition(|index| index.uses(var))
}

impl Rule for FollowMemory {
    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        let is_ordered = self.strict && stmt.results.iter().any(|&it| r.values.elem(it).is_float());
        if let (Op::Reduce(_, nest), false) = (&mut stmt.op, is_ordered)
            && let Some(image) = loads(&nest.body).into_iter().find(|it| self.has_moved(it))
            && Axis::are_rectangular(&nest.axes)
        {
            nest.axes.sort_by_key(|axis| depth_in(image, axis.var));
        }
        if let Some((axes, body)) = innermost_band(&stmt)
            && let Some(Stmt { op: Op::Store(place, _), .. }) = body.stmts.last()
            && self.has_moved(place)
            && Axis::are_rectangular(axes)
            && let Some(mut band) = Band::of(&stmt)
        {
            band.levels.sort_by_key(|level| depth_in(place, level.axis.var));
            return band.emit(r);
        }
        r.keep(stmt);
    }
}
