//! Elementwise ops on tensors, and the activations that are formulas over them.

use super::sizes::{broadcast_operands, load_broadcast, shape_of};
use super::{AttrKind, Guess, Named, OpDef, Spelling, one, typing};
use crate::diag::Result;
use crate::ir::ScalarOp::{self, Add, Cast, Copy, Erf, Max, Mul, Sigmoid, Tanh};
use crate::ir::{Builder, Domain, Elem, Expr, Operand, Operands, Scalar};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "relu",
        doc: "`max(x, 0)`, which keeps a NaN.",
        operands: &["x"],
        domain: Domain::Number,
        attrs: &[],
        define: |b, op| one(each(b, op.args[0], |b, x| with_constant(b, Max, x, 0.0))),
    },
    OpDef {
        name: "gelu",
        doc: "`x / 2 * (1 + erf(x / sqrt(2)))`. With `approximate = \"tanh\"` in place of the \
              default `\"none\"`, `x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)))`.",
        operands: &["x"],
        domain: Domain::Float,
        attrs: &[("approximate", AttrKind::Text)],
        define: gelu,
    },
    OpDef {
        name: "silu",
        doc: "`x * sigmoid(x)`.",
        operands: &["x"],
        domain: Domain::Float,
        attrs: &[],
        define: |b, op| {
            activation(b, op, |b, x| {
                let gate = b.map(Sigmoid, &[x]);
                b.map(Mul, &[x, gate])
            })
        },
    },
];

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::new("relu", "n", &[]),
    Spelling::new("gelu", "n", &[("approximate", Guess::Words(&["tanh"]))]),
    Spelling::new("silu", "n", &[]),
];

fn gelu(b: &mut Builder, op: &Named) -> Result<Operands> {
    let uses_tanh = op.choice("approximate", &[("none", false), ("tanh", true)])?;
    activation(b, op, |b, x| {
        let sign = if uses_tanh {
            let square = b.map(Mul, &[x, x]);
            let slope = with_constant(b, Mul, square, 0.044715 * FRAC_2_PI.sqrt());
            let slope = with_constant(b, Add, slope, FRAC_2_PI.sqrt());
            let argument = b.map(Mul, &[x, slope]);
            b.map(Tanh, &[argument])
        } else {
            let argument = with_constant(b, Mul, x, FRAC_1_SQRT_2);
            b.map(Erf, &[argument])
        };
        let gate = with_constant(b, Add, sign, 1.0);
        let half = with_constant(b, Mul, x, 0.5);
        b.map(Mul, &[half, gate])
    })
}

fn activation(
    b: &mut Builder,
    op: &Named,
    formula: impl FnOnce(&mut Builder, Operand) -> Operand,
) -> Result<Operands> {
    widened(b, op, |b, args| Ok(each(b, args[0], formula)))
}

/// What an [`Op::Map`](crate::ir::Op::Map) means.
pub(super) fn define_map(b: &mut Builder, op: ScalarOp, args: &[Operand]) -> Result<Operand> {
    let ty = typing::map_type(b, op, args)?;
    Ok(zip_over(b, ty.shape(), args, |b, elements| match op {
        Copy => elements[0],
        Cast(to) => b.cast(elements[0], to),
        _ => b.map(op, elements),
    }))
}

/// A tensor of `shape`, from the elements of `args`, which are known to broadcast to it.
pub(super) fn zip_over(
    b: &mut Builder,
    shape: &[Expr],
    args: &[Operand],
    formula: impl FnOnce(&mut Builder, &[Operand]) -> Operand,
) -> Operand {
    b.stage(shape, |b, indices| {
        let elements: Vec<_> = args.iter().map(|&arg| load_broadcast(b, arg, indices)).collect();
        formula(b, &elements)
    })
}

/// Applies a formula to the elements of operands that broadcast together.
pub(super) fn zip(
    b: &mut Builder,
    args: &[Operand],
    formula: impl FnOnce(&mut Builder, &[Operand]) -> Operand,
) -> Result<Operand> {
    let shape = broadcast_operands(b, args)?;
    Ok(zip_over(b, &shape, args, formula))
}

/// Applies a formula to each element of one operand.
pub(super) fn each(
    b: &mut Builder,
    x: Operand,
    formula: impl FnOnce(&mut Builder, Operand) -> Operand,
) -> Operand {
    b.stage(&shape_of(b, x), |b, indices| {
        let element = b.load(x, indices.to_vec());
        formula(b, element)
    })
}

/// Applies `op` to a scalar and a constant of its type.
pub(super) fn with_constant(b: &mut Builder, op: ScalarOp, x: Operand, constant: f64) -> Operand {
    b.map(op, &[x, Scalar::from_float(b.values.elem(x), constant).into()])
}

/// `x` as a scalar or tensor that no later store can change.
pub(super) fn snapshot(b: &mut Builder, x: Operand) -> Operand {
    if b.values.ty(x).is_buffer() { each(b, x, |_, element| element) } else { x }
}

/// Casts each element, unless it has that type.
pub(super) fn cast(b: &mut Builder, x: Operand, to: Elem) -> Operand {
    if b.values.elem(x) == to { x } else { each(b, x, |b, element| b.cast(element, to)) }
}

/// Defines an op that computes on `f16` and `bf16` in `f32`, and rounds once at the end.
pub(super) fn widened(
    b: &mut Builder,
    op: &Named,
    build: impl FnOnce(&mut Builder, &[Operand]) -> Result<Operand>,
) -> Result<Operands> {
    let elem = b.values.elem(op.args[0]);
    let args: Vec<_> =
        op.args.iter().map(|&arg| cast(b, arg, b.values.elem(arg).computed_in())).collect();
    let result = build(b, &args)?;
    one(cast(b, result, elem))
}
