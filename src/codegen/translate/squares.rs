//! Finds strided vector accesses that lie side by side in memory. Each lane of such a *square* is
//! one short run, so it moves whole, and is transposed in registers.

use crate::analysis::may_fail;
use crate::ir::{Access, Atom, Block, Elem, Expr, Op, Value, Values};
use crate::target::Target;
use std::collections::BTreeMap;

/// No more accesses are compared with each other, which keeps the time linear.
const MOST_ACCESSES: usize = 64;

/// What the accesses of a square have in common.
#[derive(PartialEq)]
struct Pattern {
    base: Value,
    is_store: bool,
    /// The offset of each, but for its constant term.
    offset: Expr,
    stride: Option<i64>,
    lanes: u16,
    /// How many make a square.
    side: usize,
}

/// Accesses that may be made in any order: where each stands, by the constant in its offset.
type Run = (Pattern, BTreeMap<i64, usize>);

impl Pattern {
    fn of(access: &Access, is_store: bool, values: &Values) -> Option<(Self, i64)> {
        let ty = &values[access.base].ty;
        let lanes = access.indices.iter().find_map(|index| values.lanes_of(index))?;
        let offset = ty.offset(&access.indices);
        let (stride, rest) = offset.split_linear(&Atom::Lanes(lanes))?;
        let is_plain = access.mask.is_none()
            && access.in_bounds
            && ty.elem != Elem::Bool
            && lanes.is_power_of_two()
            && values.lanes_of(&stride).or(values.lanes_of(&rest)).is_none();
        let stride = stride.as_constant();
        let interleaved = stride.filter(|stride| Target::INTERLEAVED_STRIDES.contains(stride));
        let side =
            interleaved.map_or(Target::square_side(ty.elem.bytes()), |stride| stride as usize);
        let is_apart = stride.map_or(!is_store, |stride| stride.unsigned_abs() >= side as u64);
        let constant = offset.constant_term();
        let pattern =
            Self { base: access.base, is_store, offset: offset - constant, stride, lanes, side };
        (is_plain && is_apart && side <= lanes.into()).then_some((pattern, constant))
    }

    /// Whether two of its accesses, so far apart, may have an element in common.
    fn overlaps(&self, distance: i128) -> bool {
        self.stride.map(i128::from).is_none_or(|stride| {
            distance % stride == 0 && (distance / stride).abs() < self.lanes.into()
        })
    }
}

/// The squares of a block: the positions of each one's statements, in the order of memory. The loads
/// of one can all be made at the first of them, and the stores at the last.
pub fn squares(block: &Block, values: &Values) -> Vec<Vec<usize>> {
    let (mut open, mut closed) = (Vec::<Run>::new(), Vec::new());
    for (position, stmt) in block.stmts.iter().enumerate() {
        let is_store = matches!(stmt.op, Op::Store(..));
        let Some(access) = stmt.op.access().filter(|access| access.in_bounds) else {
            if !matches!(stmt.op, Op::Map(..) | Op::Splat(..)) || may_fail(stmt, values) {
                closed.append(&mut open);
            }
            continue;
        };
        let own = Pattern::of(access, is_store, values);
        let ends = |(pattern, members): &mut Run| match &own {
            Some((own, constant)) if own == pattern => {
                let overlaps =
                    |&other: &i64| own.overlaps(i128::from(other) - i128::from(*constant));
                members.len() == MOST_ACCESSES || is_store && members.keys().any(overlaps)
            }
            _ => pattern.base == access.base && (is_store || pattern.is_store),
        };
        closed.extend(open.extract_if(.., ends));
        if let Some((own, constant)) = own {
            match open.iter_mut().find(|run| run.0 == own) {
                Some((_, members)) => _ = members.entry(constant).or_insert(position),
                None => open.push((own, [(constant, position)].into())),
            }
        }
        if open.len() > MOST_ACCESSES {
            closed.push(open.remove(0));
        }
    }
    closed.iter().chain(&open).flat_map(cut).collect()
}

fn cut((pattern, members): &Run) -> Vec<Vec<usize>> {
    let members: Vec<_> = members.iter().collect();
    let neighbours = members.chunk_by(|a, b| a.0.checked_add(1) == Some(*b.0));
    let squares = neighbours.flat_map(|neighbours| neighbours.chunks_exact(pattern.side));
    squares.map(|square| square.iter().map(|member| *member.1).collect()).collect()
}
