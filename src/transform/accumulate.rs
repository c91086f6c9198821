//! Gives a free reduction an order: loops that carry accumulators. Rounding is decided here.

use super::{Replica, widen};
use crate::ir::*;

/// The most terms that one `f32` accumulator sums in a run before they go to an `f64` total.
/// Its error grows with the run, and each run costs a conversion.
const PLAIN_RUN: i64 = 256;

/// The same for sums of products, whose many accumulators make ending a run dear.
const PRODUCT_RUN: i64 = 2048;

/// Such a run of this many terms is summed in two halves, which rounds less for little cost.
const FEWEST_HALVED: i64 = 160;

/// A level of blocking in a sum.
#[derive(Clone, Copy)]
struct Blocking {
    /// The most terms that an accumulator gets in one block.
    length: i64,
    /// Whether the sums of the blocks are added up in `f64`.
    is_wide: bool,
}

/// How to order a reduction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accumulation {
    /// As the interpreter does, bit for bit.
    Exact,
    /// With the last axis dealt out over several accumulators, which are combined at the end.
    Fast {
        /// How many lanes each accumulator has. With lanes the body must be free of
        /// [obstacles](super::vector_obstacle).
        lanes: Option<u16>,
        /// How many accumulators there are for each result.
        interleave: usize,
        /// Whether a product goes into a sum with one rounding.
        fuse_products: bool,
    },
}

/// Appends loops that compute a reduction, and gives its results.
pub fn accumulate(b: &mut Builder, combiner: Combiner, nest: &Nest, how: Accumulation) -> Operands {
    let elems: Vec<_> = nest.body.exit.operands.iter().map(|&term| b.values.elem(term)).collect();
    let totals = match how {
        Accumulation::Exact => {
            let totals: Vec<_> =
                elems.iter().map(|&elem| combiner.exact_accumulator(elem)).collect();
            let plan = Plan::new(b.values, combiner, &nest.body, totals, None, 1, false);
            let start = plan.identities(b, &plan.elems);
            plan.sweep(b, &nest.axes, &start)
        }
        Accumulation::Fast { lanes, interleave, fuse_products } => {
            let totals = elems.iter().map(|elem| elem.computed_in()).collect();
            Plan::new(b.values, combiner, &nest.body, totals, lanes, interleave, fuse_products)
                .total(b, &nest.axes)
        }
    };
    totals.into_iter().zip(elems).map(|(total, elem)| b.cast(total, elem)).collect()
}

/// Something that goes into an accumulator with one rounding.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Term,
    Product,
    NegatedProduct,
}

impl Part {
    fn is_product(term: Operand, stmts: &[Stmt]) -> bool {
        let defines = |stmt: &&Stmt| stmt.results.first().copied() == term.as_value();
        stmts.iter().rfind(defines).is_some_and(|stmt| matches!(stmt.op, Op::Map(ScalarOp::Mul, _)))
    }

    /// The signed products, each with its factors, that `stmts` add up to make `term`.
    fn products(
        term: Operand,
        is_negated: bool,
        stmts: &[Stmt],
    ) -> Option<Vec<(Part, [Operand; 2])>> {
        let at = stmts.iter().rposition(|stmt| stmt.results.first().copied() == term.as_value())?;
        let Op::Map(op, args) = &stmts[at].op else { return None };
        let part = if is_negated { Part::NegatedProduct } else { Part::Product };
        let of = |arg: usize, is_negated| Self::products(args[arg], is_negated, &stmts[..at]);
        match op {
            ScalarOp::Mul => Some(vec![(part, [args[0], args[1]])]),
            ScalarOp::Neg => of(0, !is_negated),
            // Only a chain is followed, as shared sums could hold exponentially many products.
            ScalarOp::Add if Self::is_product(args[1], stmts) => {
                Some([of(0, is_negated)?, of(1, is_negated)?].concat())
            }
            ScalarOp::Fma => Some([of(2, is_negated)?, vec![(part, [args[0], args[1]])]].concat()),
            _ => None,
        }
    }
}

struct Plan {
    combiner: Combiner,
    /// The body. It yields the operands of each result's `parts`, in turn.
    body: Block,
    /// For each result: the accumulator's type, and what goes into it at each step.
    elems: Vec<Elem>,
    parts: Vec<Vec<Part>>,
    lanes: Option<u16>,
    interleave: usize,
}

impl Plan {
    fn new(
        values: &Values,
        combiner: Combiner,
        body: &Block,
        elems: Vec<Elem>,
        lanes: Option<u16>,
        interleave: usize,
        fuse_products: bool,
    ) -> Self {
        let mut body = body.clone();
        let mut parts = Vec::new();
        for (term, &elem) in std::mem::take(&mut body.exit.operands).into_iter().zip(&elems) {
            let is_float_sum =
                combiner.op() == ScalarOp::Add && elem.is_float() && values.elem(term) == elem;
            match Part::products(term, false, &body.stmts).filter(|_| fuse_products && is_float_sum)
            {
                Some(products) => {
                    body.exit.operands.extend(products.iter().flat_map(|(_, factors)| *factors));
                    parts.push(products.into_iter().map(|(part, _)| part).collect());
                }
                None => {
                    body.exit.operands.push(term);
                    parts.push(vec![Part::Term]);
                }
            }
        }
        Self { combiner, body, elems, parts, lanes, interleave }
    }

    /// How many terms of the last axis one iteration takes.
    fn width(&self) -> i64 {
        i64::from(self.lanes.unwrap_or(1)) * self.interleave as i64
    }

    fn identities(&self, b: &mut Builder, elems: &[Elem]) -> Operands {
        let mut identity = |&elem: &Elem| {
            let identity = self.combiner.identity(elem).into();
            self.lanes.map_or(identity, |lanes| b.splat(identity, lanes))
        };
        elems.iter().map(&mut identity).collect()
    }

    /// The whole reduction, as scalars.
    fn total(&self, b: &mut Builder, axes: &[Axis]) -> Operands {
        let totals = self.blocked(b, axes, &self.blockings(axes));
        let across_lanes = |total: Operand| match self.lanes {
            Some(_) => b
                .emit(Op::Horizontal(self.combiner, total), Type::scalar(b.values.elem(total)))
                .into(),
            None => total,
        };
        totals.into_iter().map(across_lanes).collect()
    }

    /// The levels of blocking that keep a sum from drifting, outermost first.
    fn blockings(&self, axes: &[Axis]) -> Vec<Blocking> {
        if self.combiner.op() != ScalarOp::Add || !self.elems.contains(&Elem::F32) {
            return vec![];
        }
        if self.parts.iter().flatten().all(|part| *part == Part::Term) {
            return vec![Blocking { length: PLAIN_RUN, is_wide: true }];
        }
        let terms = self.terms_each(axes).unwrap_or(PRODUCT_RUN).min(PRODUCT_RUN);
        let length = if terms < FEWEST_HALVED { terms } else { (terms + 1) / 2 };
        vec![Blocking { length: PRODUCT_RUN, is_wide: true }, Blocking { length, is_wide: false }]
    }

    /// How many terms each accumulator gets from these axes, if that has a constant bound.
    fn terms_each(&self, axes: &[Axis]) -> Option<i64> {
        let Some((last, outer)) = axes.split_last() else { return Some(1) };
        let terms = (last.size().constant_limit()?.max(1) - 1) / self.width() + 1;
        outer
            .iter()
            .try_fold(terms, |terms, axis| terms.checked_mul(axis.size().constant_limit()?.max(1)))
    }

    /// Reduces over `axes`, in blocks at each of the `levels` for which there are too many terms.
    fn blocked(&self, b: &mut Builder, axes: &[Axis], levels: &[Blocking]) -> Operands {
        let Some((level, inner)) = levels.split_first() else { return self.run(b, axes) };
        if self.terms_each(axes).is_some_and(|terms| terms <= level.length) {
            return self.blocked(b, axes, inner);
        }
        let total = |&elem: &Elem| match level.is_wide {
            true => self.combiner.exact_accumulator(elem),
            false => elem,
        };
        let start = self.identities(b, &self.elems.iter().map(total).collect::<Vec<_>>());
        self.blocks(b, axes, &start, levels)
    }

    /// Adds the blocks of the first of the `levels` to `totals`.
    fn blocks(
        &self,
        b: &mut Builder,
        axes: &[Axis],
        totals: &[Operand],
        levels: &[Blocking],
    ) -> Operands {
        let (axis, inner) = axes.split_first().expect("a reduction has an axis");
        let length = levels[0].length;
        let Some(terms) = self.terms_each(inner).filter(|&terms| terms <= length) else {
            return b.fold(axis.clone(), totals, |b, totals| self.blocks(b, inner, totals, levels));
        };
        let size = length / terms * if inner.is_empty() { self.width() } else { 1 };
        let (tiles, within) = b.split_axis(axis, size, ["run", "in_run"]);
        let start = &axis.start + Expr::from(tiles.var) * size;
        let block = [&[Axis { var: axis.var, end: &start + within.end, start }], inner].concat();
        b.fold(tiles, totals, |b, totals| {
            let sums = self.blocked(b, &block, &levels[1..]);
            totals.iter().zip(sums).map(|(&total, sum)| self.combine(b, total, sum)).collect()
        })
    }

    /// Reduces over `axes` from the identity, and merges the interleaved accumulators pairwise.
    fn run(&self, b: &mut Builder, axes: &[Axis]) -> Operands {
        let start = self.identities(b, &self.elems).repeat(self.interleave);
        let mut sums = self.sweep(b, axes, &start).into_vec();
        let count = self.elems.len();
        while sums.len() > count {
            let kept = (sums.len() / count).div_ceil(2) * count;
            for (position, sum) in sums.split_off(kept).into_iter().enumerate() {
                sums[position] = self.combine(b, sums[position], sum);
            }
        }
        sums.into()
    }

    /// Threads accumulators through loops over `axes`.
    fn sweep(&self, b: &mut Builder, axes: &[Axis], sums: &[Operand]) -> Operands {
        let (axis, inner) = axes.split_first().expect("a reduction has an axis");
        if !inner.is_empty() {
            return b.fold(axis.clone(), sums, |b, sums| self.sweep(b, inner, sums));
        }
        let lanes = i64::from(self.lanes.unwrap_or(1));
        let size = b.values.extent(&axis.size());
        let mut sums = self.groups(b, axis, &axis.start, &size, self.interleave, sums);
        let mut left = size.modulo(self.width());
        if self.interleave > 1 && !left.is(0) {
            sums = self.groups(b, axis, &(&axis.end - &left), &left, 1, &sums);
        }
        left = left.modulo(lanes);
        if left.is(0) {
            return sums;
        }
        let tail = b.block(|b| {
            let mask = b.compare(ScalarOp::Lt, &Atom::Lanes(lanes as u16).into(), &left).as_value();
            self.step(
                b,
                axis.var,
                &[Replica { first: &axis.end - &left, lanes: self.lanes, mask }],
                &sums,
            )
        });
        let has_tail = b.compare(ScalarOp::Gt, &left, &0.into());
        let unchanged = b.block(|_| sums);
        b.branch(has_tail, tail, unchanged)
    }

    /// A loop over the whole groups of `count` replicas among the `size` terms from `start` on.
    fn groups(
        &self,
        b: &mut Builder,
        axis: &Axis,
        start: &Expr,
        size: &Expr,
        count: usize,
        sums: &[Operand],
    ) -> Operands {
        let lanes = i64::from(self.lanes.unwrap_or(1));
        let width = lanes * count as i64;
        let var = b.value(Type::INDEX, b.values[axis.var].name.clone());
        let (groups, first) = match width {
            1 if *start == axis.start => (Axis { var, ..axis.clone() }, var.into()),
            _ => (
                Axis { var, start: 0.into(), end: size.floor_div(width) },
                start + Expr::from(var) * width,
            ),
        };
        let replica = |n: i64| Replica { first: &first + n * lanes, lanes: self.lanes, mask: None };
        let replicas: Vec<_> = (0..count as i64).map(replica).collect();
        b.fold(groups, sums, |b, sums| self.step(b, axis.var, &replicas, sums))
    }

    /// Combines each replica's terms into its accumulators, and passes on any others.
    fn step(
        &self,
        b: &mut Builder,
        var: Value,
        replicas: &[Replica],
        sums: &[Operand],
    ) -> Operands {
        let mut next = Operands::from(sums);
        let yields = widen(b, var, &self.body, replicas);
        for ((replica, terms), sums) in
            replicas.iter().zip(yields).zip(next.chunks_mut(self.elems.len()))
        {
            let mut terms = terms.into_iter();
            let mut term = || terms.next().expect("the body yields each term or its factors");
            for (sum, parts) in sums.iter_mut().zip(&self.parts) {
                let combined = parts.iter().fold(*sum, |sum, part| match part {
                    Part::Term => self.combine(b, sum, term()),
                    Part::Product => b.map(ScalarOp::Fma, &[term(), term(), sum]),
                    Part::NegatedProduct => {
                        let negated = b.map(ScalarOp::Neg, &[term()]);
                        b.map(ScalarOp::Fma, &[negated, term(), sum])
                    }
                });
                *sum = replica.mask.map_or(combined, |mask| {
                    b.map(ScalarOp::Select, &[mask.into(), combined, *sum])
                });
            }
        }
        next
    }

    fn combine(&self, b: &mut Builder, sum: Operand, term: Operand) -> Operand {
        let term = b.cast(term, b.values.elem(sum));
        b.map(self.combiner.op(), &[sum, term])
    }
}
