//! Ops that rescale a tensor by statistics: its own along some axes, or stored ones by channel.

use super::elementwise::{each, widened, with_constant, zip, zip_over};
use super::reduction::Over;
use super::sizes::{agree, require_broadcast, shape_of};
use super::typing::{expect_rank, rank_at_least};
use super::{AttrKind, Guess, Named, OpDef, Spelling};
use crate::diag::Result;
use crate::ir::ScalarOp::{Add, Div, Mul, Sqrt, Sub};
use crate::ir::{Builder, Domain, Operand, Scalar};

const EPSILON: (&str, AttrKind) = ("epsilon", AttrKind::Float);

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "layer_norm",
        doc: "`(x - mean) / sqrt(variance + epsilon) * scale + bias`, over the axes from `axis` \
              (default: -1) to the last. The variance is the mean of `(x - mean)^2`. `epsilon` is \
              1e-5 by default, and `scale` and `bias` broadcast.",
        operands: &["x", "scale?", "bias?"],
        domain: Domain::Float,
        attrs: &[("axis", AttrKind::Int), EPSILON],
        define: |b, op| {
            let over = trailing_axes(b, op)?;
            widened(b, op, |b, args| {
                let mean = over.mean(b, args[0]);
                let centered = zip(b, &[args[0], mean], |b, pair| b.map(Sub, pair))?;
                normalize(b, op, &over, centered, &args[1..])
            })
        },
    },
    OpDef {
        name: "rms_norm",
        doc: "`x / sqrt(mean(x^2) + epsilon) * scale`. Otherwise as `layer_norm`.",
        operands: &["x", "scale?"],
        domain: Domain::Float,
        attrs: &[("axis", AttrKind::Int), EPSILON],
        define: |b, op| {
            let over = trailing_axes(b, op)?;
            widened(b, op, |b, args| normalize(b, op, &over, args[0], &args[1..]))
        },
    },
    OpDef {
        name: "batch_norm",
        doc: "`(x - mean) / sqrt(variance + epsilon) * scale + bias`, as at inference: `x` has \
              shape `[N, C, …]`, and the others `[C]`. `epsilon` is 1e-5 by default.",
        operands: &["x", "scale", "bias", "mean", "variance"],
        domain: Domain::Float,
        attrs: &[EPSILON],
        define: |b, op| widened(b, op, |b, args| batch_norm(b, op, args)),
    },
];

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::new("layer_norm", "n n n", &[("axis", Guess::Axis), ("epsilon", Guess::Number)]),
    Spelling::new("rms_norm", "n n", &[("axis", Guess::Axis), ("epsilon", Guess::Number)]),
];

fn trailing_axes(b: &Builder, op: &Named) -> Result<Over> {
    let rank = b.values.shape(op.args[0]).len();
    Ok(Over::new(op.axis(-1, rank)?..rank, true))
}

/// `numerator / sqrt(variance + epsilon)`, on scalars.
fn per_deviation(b: &mut Builder, op: &Named, numerator: Operand, variance: Operand) -> Operand {
    let padded = with_constant(b, Add, variance, op.float("epsilon").unwrap_or(1e-5));
    let deviation = b.map(Sqrt, &[padded]);
    b.map(Div, &[numerator, deviation])
}

/// Divides `x` by its root mean square, and applies the scale and the bias in `affine`, if any.
fn normalize(
    b: &mut Builder,
    op: &Named,
    over: &Over,
    x: Operand,
    affine: &[Operand],
) -> Result<Operand> {
    let shape = shape_of(b, x);
    affine.iter().try_for_each(|&operand| require_broadcast(b, operand, &shape))?;
    let squares = each(b, x, |b, x| b.map(Mul, &[x, x]));
    let variance = over.mean(b, squares);
    let unit = Scalar::from_int(b.values.elem(x), 1).into();
    let factor = each(b, variance, |b, variance| per_deviation(b, op, unit, variance));
    Ok(zip_over(b, &shape, &[&[x, factor], affine].concat(), |b, elements| {
        let steps = [Mul, Mul, Add].into_iter().zip(&elements[1..]);
        steps.fold(elements[0], |value, (op, &operand)| b.map(op, &[value, operand]))
    }))
}

fn batch_norm(b: &mut Builder, op: &Named, args: &[Operand]) -> Result<Operand> {
    let [x, scale, bias, mean, variance] = std::array::from_fn(|position| args[position]);
    rank_at_least(b.values, op, 0, 2)?;
    let shape = shape_of(b, x);
    for (position, &by_channel) in args.iter().enumerate().skip(1) {
        expect_rank(b.values, op, position, 1)?;
        agree(b, (&shape_of(b, by_channel), 0), (&shape, 1))?;
    }
    let factor = zip_over(b, &shape[1..2], &[scale, variance], |b, pair| {
        per_deviation(b, op, pair[0], pair[1])
    });
    Ok(b.stage(&shape, |b, at| {
        let element = b.load(x, at.to_vec());
        [(Sub, mean), (Mul, factor), (Add, bias)].into_iter().fold(
            element,
            |value, (op, operand)| {
                let operand = b.load(operand, vec![at[1].clone()]);
                b.map(op, &[value, operand])
            },
        )
    }))
}
