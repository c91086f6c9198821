//! Reduces a band's body to what its time depends on: ops, accesses and accumulators, by loop.

use super::cycles::ALIASING_BYTES;
use super::{Model, Side, copies, reduction_lanes};
use crate::analysis::{Stride, Variance, is_plain_term, op_cycles};
use crate::ir::*;
use crate::target::Target;
use rustc_hash::FxHashSet;

/// Adjacent loads are counted only this far, which keeps the time linear.
const LONGEST_RECORD: i64 = 16;

/// A statement, as the model sees it.
pub struct Item {
    /// The levels that it varies with, as bits. The next bit is the reduction's last axis.
    pub varies: u32,
    /// Its issue slots, if it is arithmetic.
    pub cycles: f64,
    pub access: Option<Movement>,
}

impl Item {
    pub fn trailing(&self) -> u32 {
        self.access.as_ref().map_or(0, |access| access.trailing)
    }

    /// The levels along which it goes to the next element or record, if it is scattered along another.
    pub fn crossing(&self) -> u32 {
        let scattered = self.access.iter().filter(|access| access.strides.contains(&Stride::Other));
        scattered.map(|access| access.adjacent).sum()
    }

    /// The share of its copies that a tile moves in squares, which are transposed in registers.
    pub fn squared_share(&self, tile: &[Side]) -> f64 {
        match (&self.access, tile) {
            (Some(access), [rows @ .., inner @ Side { lanes: Some(_), .. }])
                if access.strides[inner.level] == Stride::Other =>
            {
                let adjacent = rows.iter().filter(|rows| access.adjacent >> rows.level & 1 == 1);
                let run = access.record * adjacent.map(|rows| rows.size).product::<i64>();
                (run - run % access.square_side) as f64 / run as f64
            }
            _ => 0.0,
        }
    }

    /// How many copies of it a tile has.
    pub fn copies(&self, tile: &[Side]) -> f64 {
        let rows = tile.iter().filter(|side| side.lanes.is_none());
        let shared = self.trailing() & rows.map(|side| 1 << side.level).sum::<u32>();
        let windowed = tile.iter().filter(|side| self.slides_along(side)).filter_map(|side| {
            let terms = side.window?.count as f64;
            Some((side.copies() + terms - 1.0) / (side.copies() * terms))
        });
        copies(tile, self.varies & !shared) * windowed.product::<f64>()
    }

    pub fn slides_along(&self, side: &Side) -> bool {
        self.access.as_ref().is_some_and(|access| access.sliding >> side.level & 1 == 1)
    }
}

pub struct Movement {
    pub is_store: bool,
    /// Its stride along each level, and then along the reduction.
    pub strides: Vec<Stride>,
    /// What it would cost to copy its elements into order beforehand, if that can be done.
    pub packing_cycles: Option<f64>,
    /// The levels along which the next iteration's load is one that this iteration makes too, as
    /// in a stencil. Only the first of a tile's rows needs it.
    pub trailing: u32,
    /// The levels along which it moves as it does along an axis of a reduction.
    pub sliding: u32,
    /// The levels along which its elements [alias](ALIASING_BYTES).
    pub aliasing: u32,
    pub square_side: i64,
    /// How many adjacent elements the body loads with it, itself included, as of one record.
    pub record: i64,
    /// The levels along which it moves by just so many.
    pub adjacent: u32,
    /// The levels along which it moves backward or by a few elements, which shuffles pick.
    pub interleaved: u32,
    /// The longest of those moves, if it goes on to the next element at each step of a reduction.
    pub sliding_stride: Option<i64>,
    /// The levels along which data, and not arithmetic, tells where it goes.
    pub indirect: u32,
}

/// Straight-line code: the band's body, or that of a loop in it.
#[derive(Default)]
pub struct Region {
    /// How often it is entered for one point of the band, and how often it then repeats.
    pub entries: f64,
    pub steps: f64,
    pub items: Vec<Item>,
    /// What each accumulator varies with.
    pub accumulators: Vec<u32>,
    pub is_free_reduction: bool,
    /// The lanes of a reduction that is vectorised when no side of the tile is.
    pub lanes: Option<u16>,
}

impl Model<'_> {
    pub(super) fn summarize(
        &mut self,
        block: &Block,
        reduction: Option<(Combiner, Value)>,
        mut region: Region,
    ) {
        let inner = reduction.map(|(_, var)| (var, Variance::of(&[var], block)));
        let repeats = region.entries * region.steps;
        let mut has_product = false;
        let is_straight = region.accumulators.is_empty() && region.steps == 1.0;
        let loads = block.stmts.iter().filter(|stmt| is_straight && matches!(stmt.op, Op::Load(_)));
        let neighbours: FxHashSet<_> = loads.filter_map(|stmt| stmt.op.access()).collect();
        let offsets = neighbours.iter().map(|access| (access.base, self.offset(access))).collect();
        let mut pending: Vec<_> = block.stmts.iter().map(|stmt| (stmt, true)).collect();
        while let Some((stmt, is_direct)) = pending.pop() {
            let along = inner.as_ref().map_or(0, |(_, variance)| variance.of_stmt(stmt));
            let varies = self.variance.of_stmt(stmt) | along << self.extents.len();
            match &stmt.op {
                Op::Map(op, _) => {
                    let elem = self.values.elem(stmt.result());
                    let is_summed =
                        elem.is_float() && reduction.is_some_and(|it| it.0.op() == ScalarOp::Add);
                    // A product's sign and its rounding both go into the multiply-add.
                    let is_fused = is_summed && *op == ScalarOp::Neg
                        || is_summed
                            && *op == ScalarOp::Mul
                            && !std::mem::replace(&mut has_product, true);
                    let cycles = if is_fused { 0.0 } else { op_cycles(*op, elem) };
                    region.items.push(Item { varies, cycles, access: None });
                }
                Op::Load(access) | Op::Store(access, _) => {
                    let levels = self
                        .band
                        .vars()
                        .into_iter()
                        .map(|var| self.variance.stride(access, var, self.values));
                    let along = inner
                        .as_ref()
                        .map(|(var, variance)| variance.stride(access, *var, self.values));
                    let is_store = matches!(stmt.op, Op::Store(..));
                    let can_pack = is_direct && reduction.is_some() && !is_store;
                    let packing_cycles = can_pack.then(|| self.packing_cycles(access, varies));
                    let record = if is_store { 1 } else { self.record(access, &offsets) };
                    let access = Movement {
                        record,
                        adjacent: self.stepping(access, |step| step == record)
                            & !self.indirect(access),
                        is_store,
                        strides: levels.chain(along).collect(),
                        packing_cycles,
                        aliasing: self.aliasing(access),
                        interleaved: self.stepping(access, |step| {
                            step == -1 || Target::INTERLEAVED_STRIDES.contains(&step)
                        }),
                        sliding_stride: Target::INTERLEAVED_STRIDES
                            .rev()
                            .find(|&stride| self.stepping(access, |step| step == stride) != 0)
                            .filter(|_| along == Some(Stride::Unit)),
                        indirect: self.indirect(access),
                        square_side: Target::square_side(self.values.elem(access.base).bytes())
                            as i64,
                        sliding: self.levels_where(|var| {
                            can_pack
                                && self.inner_axes.iter().any(|axis| slides(access, var, axis.var))
                        }),
                        trailing: if is_store { 0 } else { self.trailing(access, &neighbours) },
                    };
                    region.items.push(Item { varies, cycles: 0.0, access: Some(access) });
                }
                Op::If(_, blocks) => {
                    pending.extend(blocks.iter().flat_map(|b| &b.stmts).map(|stmt| (stmt, false)))
                }
                Op::Reduce(..) | Op::For(_) => self.summarize_loop(stmt, repeats),
                _ => region.items.push(Item { varies, cycles: 1.0, access: None }),
            }
        }
        if let Some((combiner, _)) = reduction {
            for (&term, &varies) in block.exit.operands.iter().zip(&region.accumulators) {
                let cycles = op_cycles(combiner.op(), self.values.elem(term));
                region.items.push(Item { varies, cycles, access: None });
            }
        }
        self.regions.push(region);
    }

    fn summarize_loop(&mut self, stmt: &Stmt, entries: f64) {
        self.divergent |= self.variance.of_control(&stmt.op);
        let accumulators =
            stmt.results.iter().map(|&result| self.variance.of_value(result)).collect();
        let region = Region { entries, accumulators, ..Region::default() };
        let depth = self.inner_axes.len();
        match &stmt.op {
            Op::For(each) => {
                self.inner_axes.push(each.axis.clone());
                self.summarize(
                    &each.body,
                    None,
                    Region { steps: self.facts.trips(&each.axis) as f64, ..region },
                )
            }
            Op::Reduce(combiner, nest) => {
                self.inner_axes.extend_from_slice(&nest.axes);
                let (last, outer) = nest.axes.split_last().expect("a reduction has an axis");
                let is_free_reduction =
                    !(self.strict && self.values.elem(stmt.results[0]).is_float());
                let lanes =
                    reduction_lanes(nest, self.values, self.target).filter(|_| is_free_reduction);
                let entries = outer
                    .iter()
                    .fold(entries, |entries, axis| entries * self.facts.trips(axis) as f64);
                let region = Region {
                    entries,
                    steps: self.facts.trips(last) as f64,
                    lanes,
                    is_free_reduction,
                    ..region
                };
                self.summarize(&nest.body, Some((*combiner, last.var)), region);
            }
            _ => {}
        }
        self.inner_axes.truncate(depth);
    }

    fn aliasing(&self, access: &Access) -> u32 {
        let bytes = self.offset(access) * self.values.elem(access.base).bytes() as i64;
        let aliases =
            |var| bytes.coefficient(var).is_some_and(|it| it.modulo(ALIASING_BYTES).is(0));
        self.levels_where(aliases)
    }

    fn offset(&self, access: &Access) -> Expr {
        self.values[access.base].ty.offset(&access.indices)
    }

    /// The levels along which an access moves by a constant number of elements that passes a test.
    fn stepping(&self, access: &Access, test: impl Fn(i64) -> bool) -> u32 {
        let offset = self.offset(access);
        self.levels_where(|var| {
            offset.coefficient(var).and_then(|it| it.as_constant()).is_some_and(&test)
        })
    }

    /// Adjacent loads are a stencil's, and no record, if the next iteration's overlap them.
    fn record(&self, access: &Access, loaded: &FxHashSet<(Value, Expr)>) -> i64 {
        let offset = self.offset(access);
        let reach = |direction: i64| {
            let is_loaded = |by: &i64| loaded.contains(&(access.base, &offset + by * direction));
            (1..LONGEST_RECORD).take_while(is_loaded).count() as i64
        };
        let length = 1 + reach(-1) + reach(1);
        if self.stepping(access, |step| (1..length).contains(&step)) == 0 { length } else { 1 }
    }

    fn indirect(&self, access: &Access) -> u32 {
        let (vars, mut levels) = (self.band.vars(), 0);
        for index in &access.indices {
            index.any_value(|value| {
                levels |= if vars.contains(&value) { 0 } else { self.variance.of_value(value) };
                false
            });
        }
        levels
    }

    fn levels_where(&self, holds: impl Fn(Value) -> bool) -> u32 {
        let levels = self.band.vars().into_iter().zip(0..);
        levels.filter(|&(var, _)| holds(var)).map(|(_, level)| 1 << level).sum()
    }

    fn trailing(&self, access: &Access, neighbours: &FxHashSet<&Access>) -> u32 {
        let is_trailing = |var: Value| {
            let next = Expr::from(var) + 1;
            let indices = access.indices.iter().map(|index| index.replace(var, &next)).collect();
            let moved = Access { indices, ..*access };
            moved != *access && neighbours.contains(&moved)
        };
        if neighbours.len() > 1 { self.levels_where(is_trailing) } else { 0 }
    }

    /// One cycle for each distinct element, shared among the runs of the band that use the same,
    /// or nothing for a constant.
    fn packing_cycles(&self, access: &Access, varies: u32) -> f64 {
        let swept =
            self.inner_axes.iter().filter(|axis| access.indices.iter().any(|it| it.uses(axis.var)));
        let repeats: f64 = swept.map(|axis| self.facts.trips(axis) as f64).product();
        let extents = self.extents.iter().enumerate().filter(|(level, _)| varies >> level & 1 == 1);
        let elements = extents.fold(repeats, |count, (_, &extent)| count * extent as f64);
        let sharing = self.around.iter().rev().take_while(|outer| {
            outer.inputs.contains(&access.base)
                && !access.indices.iter().any(|it| it.uses(outer.var))
        });
        let uses: f64 = sharing.map(|outer| outer.trips as f64).product();
        if self.constants.contains(&access.base) { 0.0 } else { elements / uses }
    }
}

/// The only loop of a body, if that is a plain reduction whose terms may be taken in any order.
pub fn only_reduction<'a>(body: &'a Block, values: &Values, strict: bool) -> Option<&'a Nest> {
    let mut loops = body.stmts.iter().filter(|stmt| !stmt.op.blocks().is_empty());
    let (Some(Stmt { op: Op::Reduce(_, nest), results, .. }), None) = (loops.next(), loops.next())
    else {
        return None;
    };
    let &[total] = &results[..] else { return None };
    let elem = values.elem(total);
    (values[total].ty == Type::scalar(elem.computed_in())
        && !(strict && elem.is_float())
        && Axis::are_rectangular(&nest.axes)
        && nest.body.stmts.iter().all(|stmt| is_plain_term(stmt, values)))
    .then_some(nest)
}

/// Whether a step of either variable moves an access by one along the same axis, and only along it.
pub fn slides(access: &Access, first: Value, second: Value) -> bool {
    let mut moved = access.indices.iter().filter(|index| index.uses(first) || index.uses(second));
    let is_unit =
        |index: &Expr, var| index.coefficient(var).is_some_and(|it| it.is(1) || it.is(-1));
    matches!((moved.next(), moved.next()), (Some(index), None) if is_unit(index, first) && is_unit(index, second))
}

/// The most results of arithmetic that a block's statements hold at once, in their order.
pub fn most_live(block: &Block) -> usize {
    let computed = block.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Map(..)));
    let computed: FxHashSet<_> = computed.map(Stmt::result).collect();
    let mut live = FxHashSet::<Value>::default();
    let count_before = |stmt: &Stmt| {
        stmt.uses(&mut |value| live.extend(computed.get(&value)));
        stmt.results.iter().for_each(|result| _ = live.remove(result));
        live.len()
    };
    block.stmts.iter().rev().map(count_before).max().unwrap_or(0)
}
