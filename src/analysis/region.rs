//! The part of a buffer that one statement touches, and whether two such parts can meet.

use super::Facts;
use super::facts::is_modest;
use crate::ir::*;

/// A box of elements in one buffer. What it says of an access holds if that access is in bounds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// The buffer.
    pub base: Value,
    /// The [resolved](Facts::resolve) start and end on each axis.
    pub ranges: Vec<(Expr, Expr)>,
    /// Whether each element of the box is touched, and only once.
    pub is_exact: bool,
}

/// What a statement does to a [`Region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// It may read it.
    Read,
    /// It may store to it.
    Write,
}

impl Region {
    /// All of a buffer.
    pub fn whole(base: Value, facts: &Facts, values: &Values) -> Self {
        let ranges = values.shape(base).iter().map(|size| (0.into(), facts.resolve(size, values)));
        Self { base, ranges: ranges.collect(), is_exact: true }
    }

    /// The element of a load or a store, or a box around all its lanes.
    pub fn of_access(access: &Access, facts: &Facts, values: &Values) -> Self {
        let (mut is_exact, mut vector_axes) = (access.mask.is_none(), 0);
        let range = |(index, size): (&Expr, &Expr)| {
            let index = facts.resolve(index, values);
            let Some(lanes) = values.lanes_of(&index) else { return (index.clone(), index + 1) };
            let run = lane_run(&index, values);
            vector_axes += 1;
            is_exact &= vector_axes == 1 && matches!(run, Some((_, 1)));
            run.map_or_else(
                || (0.into(), facts.resolve(size, values)),
                |(first, stride)| (first.clone(), first + stride * (i64::from(lanes) - 1) + 1),
            )
        };
        let ranges = access.indices.iter().zip(values.shape(access.base)).map(range).collect();
        Self { base: access.base, ranges, is_exact }
    }

    /// The elements of a slice.
    pub fn of_slice(slice: &Slice, facts: &Facts, values: &Values) -> Self {
        let resolve = |expr| facts.resolve(expr, values);
        let ranges = slice.subscripts.iter().map(|subscript| match subscript {
            Subscript::At(index) => (resolve(index), resolve(index) + 1),
            Subscript::Range(start, end) => (resolve(start), resolve(end)),
        });
        Self { base: slice.base, ranges: ranges.collect(), is_exact: true }
    }

    /// Visits what an op reads of buffers and then what it stores, leaving out its blocks.
    pub fn touched(op: &Op, facts: &Facts, values: &Values, mut visit: impl FnMut(Touch, Region)) {
        op.parts(|part| {
            if let Part::Operand(operand) = part {
                Self::read_by(&[*operand], facts, values).for_each(|all| visit(Touch::Read, all));
            }
        });
        let is_buffer = |base: Value| values[base].ty.is_buffer();
        match op {
            Op::Load(access) if is_buffer(access.base) => {
                visit(Touch::Read, Self::of_access(access, facts, values))
            }
            Op::LoadSlice(slice) if is_buffer(slice.base) => {
                visit(Touch::Read, Self::of_slice(slice, facts, values))
            }
            Op::View(base, _) if is_buffer(*base) => {
                visit(Touch::Read, Self::whole(*base, facts, values))
            }
            Op::Store(access, _) => visit(Touch::Write, Self::of_access(access, facts, values)),
            Op::StoreSlice(slice, _) => visit(Touch::Write, Self::of_slice(slice, facts, values)),
            Op::Call(call) => Self::read_by(&call.args, facts, values)
                .for_each(|all| visit(Touch::Write, all.inexact())),
            _ => {}
        }
    }

    /// All of each buffer among some operands.
    pub fn read_by<'a>(
        operands: &'a [Operand],
        facts: &'a Facts,
        values: &'a Values,
    ) -> impl Iterator<Item = Region> + 'a {
        let named = operands.iter().filter_map(|operand| operand.as_value());
        named.filter(|&base| values[base].ty.is_buffer()).map(|x| Self::whole(x, facts, values))
    }

    /// Any elements of the same box.
    pub fn inexact(self) -> Self {
        Self { is_exact: false, ..self }
    }

    /// Whether no element is in both.
    pub fn is_disjoint(&self, other: &Region, facts: &Facts) -> bool {
        let axes = || self.ranges.iter().zip(&other.ranges);
        let gaps = || axes().flat_map(|(a, b)| [(&a.1, &b.0), (&b.1, &a.0)]);
        self.base != other.base
            || gaps().any(|(end, start)| is_plainly_ordered(end, start) == Some(true))
            || gaps().any(|(end, start)| is_ordered(end, start, facts))
    }

    /// Whether it has every element of `other`.
    pub fn covers(&self, other: &Region, facts: &Facts, values: &Values) -> bool {
        let mut axes = self.ranges.iter().zip(&other.ranges).zip(values.shape(self.base));
        let reaches = |end: &Expr, size: &Expr| {
            let size = facts.resolve(size, values);
            *end == size || *end == values.extent(&size)
        };
        self.base == other.base
            && self.is_exact
            && axes.all(|((outer, inner), size)| {
                (outer.0.is(0) || is_ordered(&outer.0, &inner.0, facts))
                    && (reaches(&outer.1, size) || is_ordered(&inner.1, &outer.1, facts))
            })
    }
}

/// The first lane of a vector index, and the constant and positive step from each to the next.
pub(super) fn lane_run(index: &Expr, values: &Values) -> Option<(Expr, i64)> {
    let (stride, first) = index.split_linear(&Atom::Lanes(values.lanes_of(index)?))?;
    let stride = stride.as_constant().filter(|stride| (1..=i32::MAX.into()).contains(stride))?;
    values.lanes_of(&first).is_none().then_some((first, stride))
}

/// Whether `a <= b`, if they differ by a constant. Positions in a buffer are too small to wrap.
fn is_plainly_ordered(a: &Expr, b: &Expr) -> Option<bool> {
    let gap =
        (a.terms() == b.terms()).then(|| b.constant_term().wrapping_sub(a.constant_term()))?;
    Some(gap >= 0 && is_modest(&gap.into()))
}

fn is_ordered(a: &Expr, b: &Expr, facts: &Facts) -> bool {
    is_plainly_ordered(a, b)
        .unwrap_or_else(|| facts.cannot_wrap(a) && facts.cannot_wrap(b) && facts.proves(&(b - a)))
}
