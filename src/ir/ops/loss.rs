//! Losses: a cost for each element or sample, and then their mean or sum.

use super::elementwise::{widened, with_constant, zip, zip_over};
use super::indexing::{checked, load_index};
use super::reduction::{Over, log_softmax};
use super::sizes::{agree, shape_of};
use super::typing::{expect_rank, integers, rank_at_least};
use super::{AttrKind, Named, OpDef};
use crate::diag::Result;
use crate::ir::ScalarOp::{Abs, Add, Div, Exp, Log, Max, Min, Mul, Ne, Neg, Sub};
use crate::ir::{Builder, Combiner, Domain, Expr, Operand, Operands, Scalar};

const REDUCTION: (&str, AttrKind) = ("reduction", AttrKind::Text);
const IGNORE_INDEX: (&str, AttrKind) = ("ignore_index", AttrKind::Int);

/// The floor under a logarithm in `binary_cross_entropy`, which keeps `0 * log(0)` at 0.
const LEAST_LOG: f64 = -100.0;

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "mse_loss",
        doc: "`(x - target)^2`, broadcasting. In every loss, `reduction` is `\"mean\"` (the \
              default), `\"sum\"` or `\"none\"`.",
        operands: &["x", "target"],
        domain: Domain::Float,
        attrs: &[REDUCTION],
        define: |b, op| {
            elementwise_loss(b, op, |b, x, target| {
                let error = b.map(Sub, &[x, target]);
                b.map(Mul, &[error, error])
            })
        },
    },
    OpDef {
        name: "l1_loss",
        doc: "`abs(x - target)`.",
        operands: &["x", "target"],
        domain: Domain::Float,
        attrs: &[REDUCTION],
        define: |b, op| elementwise_loss(b, op, distance),
    },
    OpDef {
        name: "huber_loss",
        doc: "For `d = abs(x - target)`, `d^2 / 2` up to `delta` (default: 1), and \
              `delta * (d - delta / 2)` beyond it.",
        operands: &["x", "target"],
        domain: Domain::Float,
        attrs: &[("delta", AttrKind::Float), REDUCTION],
        define: |b, op| {
            elementwise_loss(b, op, |b, x, target| {
                let distance = distance(b, x, target);
                let slope = with_constant(b, Min, distance, op.float("delta").unwrap_or(1.0));
                let half = with_constant(b, Mul, slope, 0.5);
                let run = b.map(Sub, &[distance, half]);
                b.map(Mul, &[slope, run])
            })
        },
    },
    OpDef {
        name: "nll_loss",
        doc: "`-x[n, labels[n, …], …]`, for log-probabilities `x` of shape `[N, C, …]` or `[C]`, \
              times the `weight` of that class. A label equal to `ignore_index` has weight 0. The \
              mean divides by the sum of the weights.",
        operands: &["x", "labels", "weight?"],
        domain: Domain::Float,
        attrs: &[IGNORE_INDEX, REDUCTION],
        define: |b, op| widened(b, op, |b, args| nll_loss(b, op, args[0], args.get(2).copied())),
    },
    OpDef {
        name: "cross_entropy",
        doc: "`nll_loss` of the `log_softmax` of `x` over its classes.",
        operands: &["x", "labels", "weight?"],
        domain: Domain::Float,
        attrs: &[IGNORE_INDEX, REDUCTION],
        define: |b, op| {
            let axis = class_axis(b, op)?;
            widened(b, op, |b, args| {
                let x = log_softmax(b, args[0], axis)?;
                nll_loss(b, op, x, args.get(2).copied())
            })
        },
    },
    OpDef {
        name: "binary_cross_entropy",
        doc: "`-(target * log(x) + (1 - target) * log(1 - x))` for probabilities `x`. Each \
              logarithm is at least -100, as in PyTorch.",
        operands: &["x", "target"],
        domain: Domain::Float,
        attrs: &[REDUCTION],
        define: |b, op| elementwise_loss(b, op, binary_cross_entropy),
    },
    OpDef {
        name: "binary_cross_entropy_with_logits",
        doc: "`binary_cross_entropy` of `sigmoid(x)`, as `max(x, 0) - x * target + \
              log(1 + exp(-abs(x)))`, which cannot overflow.",
        operands: &["x", "target"],
        domain: Domain::Float,
        attrs: &[REDUCTION],
        define: |b, op| elementwise_loss(b, op, logistic_loss),
    },
];

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

/// Applies the op's `reduction`. A mean is over `weights` if there are any, else over the count.
fn reduce(
    b: &mut Builder,
    op: &Named,
    costs: Operand,
    weights: Option<Operand>,
) -> Result<Operand> {
    let all = Over::new(0..b.values.shape(costs).len(), false);
    let choices = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    Ok(match (op.choice("reduction", &choices)?, weights) {
        (Reduction::None, _) => costs,
        (Reduction::Sum, _) => all.reduce(b, Combiner::Add, costs),
        (Reduction::Mean, None) => all.mean(b, costs),
        (Reduction::Mean, Some(weights)) => {
            let totals = [costs, weights].map(|terms| all.reduce(b, Combiner::Add, terms));
            b.map(Div, &totals)
        }
    })
}

fn elementwise_loss(
    b: &mut Builder,
    op: &Named,
    cost: impl FnOnce(&mut Builder, Operand, Operand) -> Operand,
) -> Result<Operands> {
    widened(b, op, |b, args| {
        let costs = zip(b, args, |b, pair| cost(b, pair[0], pair[1]))?;
        reduce(b, op, costs, None)
    })
}

fn distance(b: &mut Builder, x: Operand, target: Operand) -> Operand {
    let error = b.map(Sub, &[x, target]);
    b.map(Abs, &[error])
}

fn binary_cross_entropy(b: &mut Builder, x: Operand, target: Operand) -> Operand {
    let certain = Scalar::from_int(b.values.elem(x), 1).into();
    let complement = [x, target].map(|probability| b.map(Sub, &[certain, probability]));
    let terms = [[x, target], complement].map(|[probability, target]| {
        let log = b.map(Log, &[probability]);
        let log = with_constant(b, Max, log, LEAST_LOG);
        b.map(Mul, &[target, log])
    });
    let likelihood = b.map(Add, &terms);
    b.map(Neg, &[likelihood])
}

fn logistic_loss(b: &mut Builder, x: Operand, target: Operand) -> Operand {
    let parts = [with_constant(b, Max, x, 0.0), b.map(Mul, &[x, target])];
    let hinge = b.map(Sub, &parts);
    let odds = [Abs, Neg, Exp].into_iter().fold(x, |value, op| b.map(op, &[value]));
    let total = with_constant(b, Add, odds, 1.0);
    let correction = b.map(Log, &[total]);
    b.map(Add, &[hinge, correction])
}

fn class_axis(b: &Builder, op: &Named) -> Result<usize> {
    Ok(usize::from(rank_at_least(b.values, op, 0, 1)? > 1))
}

fn nll_loss(b: &mut Builder, op: &Named, x: Operand, weight: Option<Operand>) -> Result<Operand> {
    let (axis, labels) = (class_axis(b, op)?, integers(b.values, op, 1)?);
    let (elem, shape, samples) = (b.values.elem(x), shape_of(b, x), shape_of(b, labels));
    expect_rank(b.values, op, 1, shape.len() - 1)?;
    for own in 0..samples.len() {
        agree(b, (&samples, own), (&shape, own + usize::from(own >= axis)))?;
    }
    if let Some(weight) = weight {
        expect_rank(b.values, op, 2, 1)?;
        agree(b, (&shape_of(b, weight), 0), (&shape, axis))?;
    }
    let ignored = op.exprs("ignore_index").map(|index| &index[0]);
    let by_label = |b: &mut Builder, value: &dyn Fn(&mut Builder, &[Expr], Expr) -> Operand| {
        b.stage(&samples, |b, at| {
            let label = load_index(b, labels, at);
            let Some(ignored) = ignored else { return value(b, at, label) };
            let counts = b.compare(Ne, &label, ignored);
            let counted = b.block(|b| [value(b, at, label)]);
            let skipped = b.block(|_| [Scalar::zero(elem).into()]);
            b.branch(counts, counted, skipped)[0]
        })
    };
    let costs = by_label(b, &|b, at, label| {
        let picked = b.load_access(checked(x, [&at[..axis], &[label], &at[axis..]].concat()));
        b.map(Neg, &[picked])
    });
    if weight.is_none() && ignored.is_none() {
        return reduce(b, op, costs, None);
    }
    let weights = by_label(b, &|b, _, label| match weight {
        Some(weight) => b.load_access(checked(weight, vec![label])),
        None => Scalar::from_int(elem, 1).into(),
    });
    let costs = zip_over(b, &samples, &[costs, weights], |b, pair| b.map(Mul, pair));
    reduce(b, op, costs, Some(weights))
}
