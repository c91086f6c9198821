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
    /// The offset of each one's first lane, but for its constant term.
    offset: Expr,
    stride: Expr,
}

/// Accesses that may be made in any order.
struct Run {
    pattern: Pattern,
    lanes: u16,
    /// Where each stands, by the constant in its offset.
    members: BTreeMap<i64, usize>,
}

impl Pattern {
    /// That of a plain vector access, with its lanes and its constant.
    fn of(access: &Access, is_store: bool, values: &Values) -> Option<(Self, u16, i64)> {
        let ty = &values[access.base].ty;
        let lanes = access.indices.iter().find_map(|index| values.lanes_of(index))?;
        let (stride, rest) = ty.offset(&access.indices).split_linear(&Atom::Lanes(lanes))?;
        let is_plain = access.mask.is_none()
            && ty.elem != Elem::Bool
            && values.lanes_of(&stride).or(values.lanes_of(&rest)).is_none();
        let constant = rest.constant_term();
        let pattern = Self { base: access.base, is_store, offset: rest - constant, stride };
        is_plain.then_some((pattern, lanes, constant))
    }
}

impl Run {
    /// Whether a member may have an element in common with another access of its pattern.
    fn overlaps(&self, lanes: u16, constant: i64) -> bool {
        let stride = self.pattern.stride.as_constant().filter(|&stride| stride != 0);
        stride.map(i128::from).is_none_or(|stride| {
            self.members.keys().any(|&member| {
                let distance = i128::from(member) - i128::from(constant);
                distance % stride == 0 && (distance / stride).abs() < lanes.max(self.lanes).into()
            })
        })
    }

    fn joints(&self, values: &Values, target: &Target) -> Vec<(usize, Joint)> {
        let Pattern { base, is_store, stride, .. } = &self.pattern;
        let (bytes, lanes) = (values.elem(*base).bytes(), usize::from(self.lanes));
        let side = match stride.as_constant() {
            Some(1)
                if !is_store && target.shuffles_lines(bytes) && lanes == target.lanes(bytes) =>
            {
                return self.shifted();
            }
            Some(stride) if Target::INTERLEAVED_STRIDES.contains(&stride) => stride as usize,
            _ => Target::square_side(bytes),
        };
        let is_apart =
            stride.as_constant().map_or(!is_store, |it| it.unsigned_abs() >= side as u64);
        if is_apart && lanes.is_power_of_two() && side <= lanes {
            self.squares(side)
        } else {
            vec![]
        }
    }

    fn squares(&self, side: usize) -> Vec<(usize, Joint)> {
        let members: Vec<_> = self.members.iter().collect();
        let neighbours = members.chunk_by(|a, b| a.0.checked_add(1) == Some(*b.0));
        let squares = neighbours.flat_map(|neighbours| neighbours.chunks_exact(side));
        let joints = squares.flat_map(|square| {
            let positions: Vec<_> = square.iter().map(|member| *member.1).collect();
            square.iter().map(move |member| (*member.1, Joint::Square(positions.clone())))
        });
        joints.collect()
    }

    /// Of loads that overlap, the most that are whole vectors apart anchor the others.
    fn shifted(&self) -> Vec<(usize, Joint)> {
        let (lanes, starts) = (i64::from(self.lanes), Vec::from_iter(self.members.keys().copied()));
        let mut joints = Vec::new();
        for cluster in starts.chunk_by(|a, b| a.abs_diff(*b) < lanes as u64) {
            let count =
                |phase: i64| cluster.iter().filter(|it| it.rem_euclid(lanes) == phase).count();
            let phase = (0..lanes).rev().max_by_key(|&phase| count(phase)).unwrap_or(0);
            let joint = |start: &i64| {
                let by = Some((start.rem_euclid(lanes) - phase).rem_euclid(lanes))
                    .filter(|&by| by > 0)?;
                let anchor =
                    |distance: i64| self.members.get(&start.checked_add(distance)?).copied();
                let anchors = [anchor(-by)?, anchor(lanes - by)?];
                Some((self.members[start], Joint::Between { anchors, by: by as usize }))
            };
            joints.extend(cluster.iter().filter_map(joint));
        }
        joints
    }
}

/// The joints of a block, by the position of each access that has one.
///
/// Accesses pass those of other buffers. Two buffers share bytes only across an `alloc` or a `view`,
/// which nothing passes.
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
        let own = Pattern::of(access, is_store, values);
        let ends = |run: &mut Run| match &own {
            Some((own, lanes, constant)) if *own == run.pattern => {
                run.members.len() == MOST_ACCESSES || is_store && run.overlaps(*lanes, *constant)
            }
            _ => run.pattern.base == access.base && (is_store || run.pattern.is_store),
        };
        closed.extend(open.extract_if(.., ends));
        if let Some((pattern, lanes, constant)) = own {
            match open.iter_mut().find(|run| run.pattern == pattern && run.lanes == lanes) {
                Some(run) => _ = run.members.entry(constant).or_insert(position),
                None => open.push(Run { pattern, lanes, members: [(constant, position)].into() }),
            }
        }
        if open.len() > MOST_ACCESSES {
            closed.push(open.remove(0));
        }
    }
    closed.iter().chain(&open).flat_map(|run| run.joints(values, target)).collect()
}
