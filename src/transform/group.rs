//! Runs several bands under one loop over tiles of rows, where no row depends on another. What only
//! they use then needs room for one tile, and stays in cache.

use super::Band;
use crate::analysis::Effects;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// A rectangular band that cannot fail, as a group sees it.
pub struct Member<'f> {
    /// The loop.
    pub stmt: &'f Stmt,
    /// The axes of its levels.
    pub axes: Vec<&'f Axis>,
    /// The accesses to each tensor and buffer from outside it. There are none if it is used whole.
    accesses: BTreeMap<Value, Vec<&'f Access>>,
    writes: FxHashSet<Value>,
}

/// Bands, each with the level that counts its rows.
#[derive(Clone, Default)]
pub struct Group<'m, 'f> {
    /// The bands, in order.
    pub members: Vec<(&'m Member<'f>, usize)>,
    /// How many rows each has.
    pub rows: i64,
    /// How they use each tensor and buffer.
    pub usage: BTreeMap<Value, Usage>,
}

/// How a group uses a tensor or a buffer.
#[derive(Clone, Debug)]
pub struct Usage {
    /// For each axis along which every access is a fixed distance from its row, that distance.
    offsets: Vec<Option<i64>>,
    /// How many members use it.
    pub users: usize,
    /// Whether one stores to it.
    pub is_stored: bool,
    /// Whether each row has its own part of it, and not all rows the same.
    pub is_dealt_out: bool,
}

impl Usage {
    /// The first axis that counts its rows.
    pub fn row_axis(&self) -> Option<usize> {
        self.offsets.iter().position(Option::is_some)
    }
}

impl<'f> Member<'f> {
    /// Reads a statement as one, if all that it touches has a constant size.
    pub fn of(stmt: &'f Stmt, values: &Values) -> Option<Self> {
        let (mut axes, mut inner) = (Vec::new(), Some(stmt));
        while let Some(Stmt { op: Op::For(each), .. }) = inner
            && each.mode == Mode::Parallel
            && each.step.is(1)
        {
            axes.push(&each.axis);
            inner = each.body.stmts.first().filter(|_| each.body.stmts.len() == 1);
        }
        let is_scheduled = |it: &Stmt| matches!(&it.op, Op::For(each) if !matches!(each.mode, Mode::Serial | Mode::Parallel));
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
        stmt.walk(&mut |inner| {
            if let Some(access) = inner.op.access() {
                accesses.entry(access.base).and_modify(|all| all.push(access));
            }
        });
        accesses
            .iter_mut()
            .filter(|(base, all)| all.len() != uses[base])
            .for_each(|it| it.1.clear());
        let Effects { writes, may_fail, .. } = Effects::of(stmt, values);
        let is_static = accesses.keys().all(|&base| values[base].ty.static_bytes().is_some());
        (is_static && !may_fail).then_some(Self { stmt, axes, accesses, writes })
    }
}

impl<'m, 'f> Group<'m, 'f> {
    /// The group with one more band, if with that `level` as its rows they stay independent.
    pub fn with(&self, member: &'m Member<'f>, level: usize, values: &Values) -> Option<Self> {
        let axis = member.axes[level];
        let rows = axis.end.as_constant()?.checked_sub(axis.start.as_constant()?)?;
        if !(1..=Fault::MOST_BYTES).contains(&rows) || self.rows != rows && !self.members.is_empty()
        {
            return None;
        }
        let row = Expr::from(axis.var) - &axis.start;
        let mut group = Self { rows, ..self.clone() };
        group.members.push((member, level));
        for (&base, accesses) in &member.accesses {
            let offset = |axis: usize| {
                let all =
                    accesses.iter().map(|access| (&access.indices[axis] - &row).as_constant());
                all.reduce(|a, b| a.filter(|_| a == b))?
            };
            let offsets: Vec<_> = (0..values.shape(base).len()).map(offset).collect();
            let usage = group.usage.entry(base).or_insert_with(|| Usage {
                offsets: offsets.clone(),
                users: 0,
                is_stored: false,
                is_dealt_out: true,
            });
            usage
                .offsets
                .iter_mut()
                .zip(offsets)
                .for_each(|(all, own)| *all = all.filter(|_| *all == own));
            usage.users += 1;
            usage.is_stored |= member.writes.contains(&base);
            usage.is_dealt_out &= !accesses.is_empty()
                && accesses.iter().all(|it| it.indices.iter().any(|index| index.uses(axis.var)));
            (!usage.is_stored || usage.row_axis().is_some()).then_some(())?;
        }
        Some(group)
    }

    /// Whether a statement after the group can as well come before it.
    pub fn can_follow(&self, effects: &Effects) -> bool {
        let is_stored = |buffer| self.usage.get(buffer).is_some_and(|usage| usage.is_stored);
        !effects.may_return
            && !effects.reads.iter().any(is_stored)
            && !effects.writes.iter().any(|buffer| self.usage.contains_key(buffer))
    }

    /// The axis by which a buffer could be cut down to one tile, if nothing else used it.
    pub fn private_axis(&self, buffer: Value, values: &Values) -> Option<usize> {
        let mut axes = self.usage[&buffer].offsets.iter().zip(values.shape(buffer));
        axes.position(|(offset, size)| *offset == Some(0) && size.is(self.rows))
    }

    /// Appends the loop over tiles of `size` rows. Each tile makes its own part of the `private`
    /// buffers, which are given with their allocations.
    pub fn emit(&self, b: &mut Builder, size: i64, private: &[(Value, &Alloc)]) {
        let whole = b.axis("row", 0, self.rows);
        let (tiles, rows) = b.split_axis(&whole, size, ["tile", "in"]);
        let first = Expr::from(tiles.var) * size;
        b.loops(&[tiles], Mode::Parallel, |b| {
            let mut parts = FxHashMap::default();
            for &(buffer, alloc) in private {
                let axis = self.private_axis(buffer, b.values).expect("it can be cut down");
                let mut shape = alloc.shape.to_vec();
                shape[axis] = size.into();
                let part = b.alloc(b.values.elem(buffer), shape, alloc.zeroed);
                b.values[part].name = b.values[buffer].name.clone();
                parts.insert(buffer, (part, axis));
            }
            for &(member, level) in &self.members {
                let mut band = Band::of(member.stmt).expect("a member is a band");
                band.body.walk_mut(&mut |stmt| {
                    if let Some(access) = stmt.op.access_mut()
                        && let Some(&(part, axis)) = parts.get(&access.base)
                    {
                        (access.base, access.indices[axis]) =
                            (part, &access.indices[axis] - &first);
                    }
                });
                b.span = member.stmt.span;
                let old = band.levels[level].axis.clone();
                let mut row = &old.start + &first;
                if size == 1 {
                    band.levels.remove(level);
                } else {
                    let var = b.value(Type::INDEX, b.values[old.var].name.clone());
                    (band.levels[level].axis, row) = (Axis { var, ..rows.clone() }, row + var);
                }
                band.substitute(b, old.var, row);
                band.emit(b);
            }
        });
    }
}
