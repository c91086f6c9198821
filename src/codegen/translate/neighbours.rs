//! Finds vector accesses that are cheaper together than alone, since they lie side by side in memory.

use crate::analysis::may_fail;
use crate::ir::{Access, Atom, Block, Elem, Expr, Op, Value, Values};
use crate::target::Target;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// No more accesses are compared with each other, which keeps the time linear.
const MOST_ACCESSES: usize = 64;

/// How an access is made with its neighbours, which are given by their positions in the block.
#[derive(Clone)]
pub enum Joint {
    /// Strided accesses, in the order of memory. Each lane of them is one short run, so it moves
    /// whole, and is transposed in registers. The loads can all be made at the first of them, and
    /// the stores at the last.
    Square(Vec<usize>),
    /// A load that starts `by` elements into one of two adjacent loads. As a shuffle of those it
    /// spans no two cache lines. They can be made where it stands.
    Between { anchors: [usize; 2], by: usize },
}

/// What neighbours have in common.
#[derive(PartialEq)]
struct Pattern {
    base: Value,
    is_store: bool,
    /// The offset of each, but for its constant term.
    offset: Expr,
    stride: Option<i64>,
    lanes: u16,
    /// How many make a square, or 1 for loads that are as long as a cache line.
    side: usize,
}

/// Accesses that may be made in any order: where each stands, by the constant in its offset.
type Run = (Pattern, BTreeMap<i64, usize>);

impl Pattern {
    fn of(
        access: &Access,
        is_store: bool,
        values: &Values,
        target: &Target,
    ) -> Option<(Self, i64)> {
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
        let is_line = target.shuffles_lines(ty.elem.bytes())
            && usize::from(lanes) == target.lanes(ty.elem.bytes());
        let side = match interleaved {
            Some(stride) => stride as usize,
            None if stride == Some(1) && is_line && !is_store => 1,
            None => Target::square_side(ty.elem.bytes()),
        };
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

/// The joints of a block, by the position of each access that has one.
pub fn joints(block: &Block, values: &Values, target: &Target) -> FxHashMap<usize, Joint> {
    let (mut open, mut closed) = (Vec::<Run>::new(), Vec::new());
    for (position, stmt) in block.stmts.iter().enumerate() {
        let is_store = matches!(stmt.op, Op::Store(..));
        let Some(access) = stmt.op.access().filter(|access| access.in_bounds) else {
            if !matches!(stmt.op, Op::Map(..) | Op::Splat(..) | Op::Prefetch(..))
                || may_fail(stmt, values)
            {
                closed.append(&mut open);
            }
            continue;
        };
        let own = Pattern::of(access, is_store, values, target);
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
    let join = |run: &Run| if run.0.side == 1 { shifted(run) } else { squares(run) };
    closed.iter().chain(&open).flat_map(join).collect()
}

fn squares((pattern, members): &Run) -> Vec<(usize, Joint)> {
    let members: Vec<_> = members.iter().collect();
    let neighbours = members.chunk_by(|a, b| a.0.checked_add(1) == Some(*b.0));
    let squares = neighbours.flat_map(|neighbours| neighbours.chunks_exact(pattern.side));
    let joints = squares.flat_map(|square| {
        let positions: Vec<_> = square.iter().map(|member| *member.1).collect();
        square.iter().map(move |member| (*member.1, Joint::Square(positions.clone())))
    });
    joints.collect()
}

/// Of loads that overlap, the most that are whole vectors apart anchor the others.
fn shifted((pattern, members): &Run) -> Vec<(usize, Joint)> {
    let (lanes, starts) = (i64::from(pattern.lanes), Vec::from_iter(members.keys().copied()));
    let mut joints = Vec::new();
    for cluster in starts.chunk_by(|a, b| a.abs_diff(*b) < lanes as u64) {
        let count = |phase: i64| cluster.iter().filter(|it| it.rem_euclid(lanes) == phase).count();
        let phase = (0..lanes).rev().max_by_key(|&phase| count(phase)).unwrap_or(0);
        let joint = |start: &i64| {
            let by =
                Some((start.rem_euclid(lanes) - phase).rem_euclid(lanes)).filter(|&by| by > 0)?;
            let anchor = |distance: i64| members.get(&start.checked_add(distance)?).copied();
            let anchors = [anchor(-by)?, anchor(lanes - by)?];
            Some((members[start], Joint::Between { anchors, by: by as usize }))
        };
        joints.extend(cluster.iter().filter_map(joint));
    }
    joints
}
