//! Fetches the next block of a large constant while rows of register tiles sweep the current one.
//!
//! Only the first row waits for memory, and during the others memory would stand idle. So the
//! prefetches are spread evenly over all of them.

use super::{fetch, has_prefetch};
use crate::analysis::ConstantPart;
use crate::ir::*;
use crate::passes::Context;
use crate::transform::{Rewriter, Rule, rewrite};
use rustc_hash::FxHashSet;

/// With more sweeps of a block than this, the wait in the first is too small a share to matter.
const MOST_SWEEPS: i64 = 64;

/// Where only the run can tell the number of sweeps, each fetches this far ahead of itself.
const LEAD_BYTES: i64 = 2048;

pub fn run(func: &mut Func, cx: &mut Context) {
    let constants = ConstantPart::of(func).values;
    rewrite(func, &mut Prefetch { cx, constants, loops: Vec::new() });
}

struct Prefetch<'c> {
    cx: &'c mut Context,
    constants: FxHashSet<Value>,
    /// The loops around the current statement, outermost first.
    loops: Vec<(Axis, Mode)>,
}

/// A loop around a load.
struct Stride<'a> {
    axis: &'a Axis,
    trips: i64,
    /// How many elements the load moves by in each.
    elements: i64,
    is_in_tile: bool,
}

impl Rule for Prefetch<'_> {
    fn enter(&mut self, _: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        if let Op::For(each) = &stmt.op {
            self.loops.push((each.axis.clone(), each.mode));
        }
        Some(stmt)
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        self.loops.pop_if(|_| matches!(stmt.op, Op::For(_)));
        if let Op::Reduce(_, Nest { axes, body }) = &mut stmt.op
            && !has_prefetch(body)
        {
            let mut loads = body.stmts.iter().filter_map(|it| it.op.access());
            if let Some((base, (first, count))) =
                loads.find_map(|it| Some((it.base, self.next_block(r, axes, it)?)))
            {
                fetch(r, self.cx, body, base, &first, count);
            }
        }
        r.keep(stmt);
    }
}

impl Prefetch<'_> {
    /// The first and the count of the elements to fetch in each step of a reduction over `axes`,
    /// if `access` goes through a constant a block at a time.
    fn next_block(&self, r: &Rewriter, axes: &[Axis], access: &Access) -> Option<(Expr, i64)> {
        let ty = &r.values[access.base].ty;
        let (offset, bytes) = (ty.offset(&access.indices), ty.elem.bytes() as i64);
        let total = ty.static_bytes().filter(|_| self.constants.contains(&access.base))? as i64;
        let around = self.loops.iter().map(|(axis, mode)| (axis, *mode));
        let strides =
            around.chain(axes.iter().map(|axis| (axis, Mode::Serial))).map(|(axis, mode)| {
                let elements = offset
                    .coefficient(axis.var)?
                    .as_constant()
                    .filter(|it| (0..total).contains(it))?;
                let is_in_tile = matches!(mode, Mode::Jam | Mode::Vector);
                Some(Stride { axis, trips: r.facts.trips(axis), elements, is_in_tile })
            });
        let strides: Vec<_> = strides.collect::<Option<_>>()?;
        let repeats = |it: &Stride| it.elements == 0 && !it.is_in_tile;
        let end =
            strides[..self.loops.len()].iter().rposition(|it| repeats(it) && it.trips > 1)? + 1;
        let start = strides[..end].iter().rposition(|it| !repeats(it))? + 1;
        let (sweeps, inside) = (&strides[start..end], &strides[end..]);
        let volume = |loops: &[Stride], counts: fn(&Stride) -> bool| {
            loops.iter().filter(|it| counts(it)).map(|it| it.trips).fold(1, i64::saturating_mul)
        };
        let (count, block) = (volume(sweeps, |_| true), volume(inside, |it| it.elements > 0));
        let is_counted = sweeps.iter().all(|it| r.facts.is_bounded(it.axis));
        let is_worth_it = (count <= MOST_SWEEPS || !is_counted)
            && block <= self.cx.target.l2_bytes as i64 / 2 / bytes
            && total > self.cx.target.l2_bytes as i64
            && inside.iter().all(|it| it.elements.saturating_mul(it.trips) <= block)
            && r.values.lanes_of(&offset).is_none();
        is_worth_it.then_some(())?;

        let position = |it: &Stride| Expr::from(it.axis.var) - &it.axis.start;
        let share =
            |elements: i64| if is_counted { (elements + count - 1) / count } else { elements };
        let sweep = sweeps.iter().fold(Expr::from(0), |sum, it| sum * it.trips + position(it));
        let origin = inside.iter().fold(offset, |all, it| all.replace(it.axis.var, &it.axis.start));
        let steps = inside.iter().filter(|it| !it.is_in_tile);
        let within: Expr = steps.map(|it| position(it) * share(it.elements)).sum();
        let ahead =
            if is_counted { sweep * share(block) + block } else { (LEAD_BYTES / bytes).into() };
        let first = origin + ahead + within;
        let is_in_tile = |value| inside.iter().any(|it| it.is_in_tile && it.axis.var == value);
        let is_known = |value| strides.iter().any(|it| it.axis.var == value) && !is_in_tile(value);
        let count = share(inside.last()?.elements);
        (!first.any_value(|value| !is_known(value))).then_some((first, count))
    }
}
