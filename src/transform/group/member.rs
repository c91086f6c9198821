//! A band as a group sees it: its levels, and where its accesses go as they run.

use super::Reach;
use crate::analysis::Effects;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// A rectangular band that cannot fail.
pub struct Member<'f> {
    /// The loop.
    pub stmt: &'f Stmt,
    /// The axes of its levels.
    pub axes: Vec<&'f Axis>,
    /// The accesses to each tensor and buffer from outside it. There are none if it is used whole.
    pub accesses: BTreeMap<Value, Vec<&'f Access>>,
    /// The buffers from outside it that it stores to.
    pub writes: FxHashSet<Value>,
    pub(super) stores: Vec<&'f Access>,
    /// The axis of each loop and reduction in it.
    inner_axes: FxHashMap<Value, &'f Axis>,
}

/// The values of an axis, if its bounds are constants of a fair size.
fn constant_range(axis: &Axis) -> Option<Range<i64>> {
    let [start, end] = [&axis.start, &axis.end].map(small);
    Some(start?..end?).filter(|range| !range.is_empty())
}

fn small(expr: &Expr) -> Option<i64> {
    expr.as_constant().filter(|it| (-Reach::LIMIT / 2..=Reach::LIMIT / 2).contains(it))
}

impl<'f> Member<'f> {
    /// Reads a statement as one.
    pub fn of(stmt: &'f Stmt, values: &Values) -> Option<Self> {
        let (mut axes, mut inner) = (Vec::new(), Some(stmt));
        while let Some(Stmt { op: Op::For(each), .. }) = inner
            && each.mode == Mode::Parallel
            && each.step.is(1)
        {
            axes.push(&each.axis);
            inner = each.body.stmts.first().filter(|_| each.body.stmts.len() == 1);
        }
        let is_scheduled = |it: &Stmt| match &it.op {
            Op::For(each) => !matches!(each.mode, Mode::Serial | Mode::Parallel),
            _ => false,
        };
        if axes.is_empty()
            || !Axis::are_rectangular(axes.clone())
            || stmt.any(&mut { is_scheduled })
        {
            return None;
        }
        let memory = stmt.free_values().into_iter().filter(|&it| values[it].ty.in_memory());
        let mut accesses: BTreeMap<_, _> = memory.map(|base| (base, Vec::new())).collect();
        let mut uses = FxHashMap::<Value, usize>::default();
        stmt.uses(&mut |value| *uses.entry(value).or_default() += 1);
        let (mut stores, mut inner_axes) = (Vec::new(), FxHashMap::default());
        stmt.walk(&mut |inner| {
            if let Some(access) = inner.op.access() {
                accesses.entry(access.base).and_modify(|all| all.push(access));
            }
            match &inner.op {
                Op::Store(access, _) => stores.push(access),
                Op::For(each) => _ = inner_axes.insert(each.axis.var, &each.axis),
                Op::Reduce(_, nest) => inner_axes.extend(nest.axes.iter().map(|it| (it.var, it))),
                _ => {}
            }
        });
        accesses
            .iter_mut()
            .filter(|(base, all)| all.len() != uses[base])
            .for_each(|it| it.1.clear());
        let Effects { writes, may_fail, .. } = Effects::of(stmt, values);
        (!may_fail).then_some(Self { stmt, axes, accesses, writes, stores, inner_axes })
    }

    /// What a size that only the run can tell is taken for. Tiles matter only if it is large.
    pub const GUESSED_SIZE: i64 = 4096;

    /// Whether it can as well come after a statement that follows it.
    pub fn can_pass(&self, effects: &Effects) -> bool {
        !effects.may_return
            && !effects.reads.iter().any(|buffer| self.writes.contains(buffer))
            && !effects.writes.iter().any(|buffer| self.accesses.contains_key(buffer))
    }

    /// About how many bytes of a tensor or a buffer it touches.
    pub fn footprint(&self, base: Value, values: &Values) -> f64 {
        let span = |term: &Term| match term.factors[..] {
            [Atom::Value(var)] => self.inner_axes.get(&var).map_or(0.0, |axis| {
                let trips = axis.size().constant_limit().or(axis.end.constant_limit());
                trips
                    .map_or(f64::INFINITY, |it| (it as f64 - 1.0) * (term.coefficient as f64).abs())
            }),
            _ if Expr::from(term.clone()).any_value(|it| self.inner_axes.contains_key(&it)) => {
                f64::INFINITY
            }
            _ => 0.0,
        };
        let extent = |(axis, size): (usize, &Expr)| {
            let indices = self.accesses[&base].iter().map(|access| &access.indices[axis]);
            let spans = indices.map(|index| 1.0 + index.terms().iter().map(span).sum::<f64>());
            spans
                .reduce(f64::max)
                .unwrap_or(f64::INFINITY)
                .clamp(0.0, size.as_constant().unwrap_or(Self::GUESSED_SIZE).max(0) as f64)
        };
        let elements: f64 = values.shape(base).iter().enumerate().map(extent).product();
        elements * values.elem(base).bytes() as f64
    }

    /// Whether it stores to a buffer and never loads from it.
    pub fn only_stores(&self, base: Value) -> bool {
        let stores = self.stores.iter().filter(|store| store.base == base).count();
        stores > 0 && stores == self.accesses[&base].len()
    }

    /// The iterations of a level. No level is as good as one that runs from 0 to 1.
    pub(super) fn range(&self, level: Option<usize>) -> Option<Range<i64>> {
        level.map_or(Some(0..1), |level| constant_range(self.axes[level]))
    }

    /// The end of a level that runs from 0, if only the run can tell it.
    pub(super) fn open_end(&self, level: Option<usize>) -> Option<&'f Expr> {
        let Axis { start, end, .. } = self.axes[level?];
        (start.is(0) && end.as_constant().is_none()).then_some(end)
    }

    /// The constant by which an index exceeds the variable of a level.
    pub(super) fn offset(&self, level: Option<usize>, index: &Expr) -> Option<i64> {
        small(&level.map_or(index.clone(), |level| index - self.axes[level].var))
    }

    /// Where an index goes while a level runs through a `window`.
    pub(super) fn reach(&self, level: Option<usize>, window: Reach, index: &Expr) -> Option<Reach> {
        let (slope, rest) = match level {
            Some(level) => index.split_linear(&Atom::Value(self.axes[level].var))?,
            None => (1.into(), index.clone()),
        };
        let (slope, start) = (small(&slope)?, small(&rest.constant_term().into())?);
        let (low, last) = (slope * window.low + start, slope * (window.high - 1) + start);
        let mut reach = Reach::new(slope * window.scale, low, last + 1)?;
        for term in rest.terms() {
            let [Atom::Value(var)] = term.factors[..] else { return None };
            let (range, slope) =
                (constant_range(self.inner_axes.get(&var)?)?, small(&term.coefficient.into())?);
            let [first, last] = [range.start * slope, (range.end - 1) * slope];
            reach =
                Reach::new(reach.scale, reach.low + first.min(last), reach.high + first.max(last))?;
        }
        Some(reach)
    }
}
