//! Pads a tensor, for `pad` itself and for the windows of convolution and pooling.

use super::sizes::{check_if_nonempty, is_at_most, shape_of, smaller};
use super::typing::expect_rank;
use super::{AttrKind, Named, OpDef, one};
use crate::diag::{Diagnostic, Result};
use crate::ir::ScalarOp::{And, Ge, Lt};
use crate::ir::{Builder, Domain, Expr, Fault, Operand, Operands, Scalar};

pub(super) const OPS: &[OpDef] = &[OpDef {
    name: "pad",
    doc: "`x` with `pads` more elements around `axes` (default: all): the count before each axis, \
          and then the count after each, as in ONNX. A negative count crops, before any padding. \
          `mode` is `\"constant\"` (the default), `\"reflect\"`, `\"edge\"` or `\"wrap\"`. The \
          constant is the scalar `fill`, or else `value`, or else 0.",
    operands: &["x", "fill?"],
    domain: Domain::Any,
    attrs: &[
        ("pads", AttrKind::Ints),
        ("axes", AttrKind::Ints),
        ("mode", AttrKind::Text),
        ("value", AttrKind::Float),
    ],
    define: pad,
}];

/// How many elements to add before and after one axis.
pub(super) type Margins = [Expr; 2];

/// Maps any position to one in `0..extent`, for an extent of 1 or more.
type Fold = fn(&Expr, &Expr) -> Expr;

const MODES: [(&str, Option<Fold>); 4] = [
    ("constant", None),
    ("reflect", Some(reflect)),
    ("edge", Some(|position, extent| position.at_most(extent - 1).at_least(0))),
    ("wrap", Some(|position, extent| position.modulo(extent))),
];

fn reflect(position: &Expr, extent: &Expr) -> Expr {
    let period = (extent - 1) * 2;
    let phase = position.modulo(&period);
    phase.at_most(period - &phase)
}

fn pad(b: &mut Builder, op: &Named) -> Result<Operands> {
    let x = op.args[0];
    let rank = b.values.shape(x).len();
    let (axes, pads) = (op.axes_or_all(rank)?, op.required("pads")?);
    op.expect_length("pads", pads.len(), 2 * axes.len())?;
    if pads.iter().filter_map(Expr::as_constant).any(|count| count < -Fault::MOST_BYTES) {
        return Err(op.bad("pads", "at least -2^48"));
    }
    let mut margins = vec![Margins::default(); rank];
    for (entry, &axis) in axes.iter().enumerate() {
        margins[axis] = [pads[entry].clone(), pads[axes.len() + entry].clone()];
    }
    let fill = fill(b, op)?;
    one(match op.choice("mode", &MODES)? {
        None => pad_with(b, x, &margins, fill),
        Some(fold) => pad_from_itself(b, x, &margins, fold),
    })
}

fn fill(b: &mut Builder, op: &Named) -> Result<Operand> {
    let elem = b.values.elem(op.args[0]);
    match (op.args.get(1), op.float("value")) {
        (Some(_), Some(_)) => Err(Diagnostic::error("`pad` takes `%fill` or `value`, not both")),
        (Some(&fill), None) => expect_rank(b.values, op, 1, 0).map(|()| b.load(fill, Vec::new())),
        (None, value) => {
            let value = value.unwrap_or(0.0);
            let fill = Scalar::from_float(elem, value);
            let fits = match elem.is_float() {
                true => fill.to_float().is_finite() == value.is_finite(),
                false => fill.to_float() == value,
            };
            fits.then_some(fill.into())
                .ok_or_else(|| op.bad("value", format!("a value of `{elem}`")))
        }
    }
}

fn is_unpadded(margins: &Margins) -> bool {
    margins.iter().all(|margin| margin.is(0))
}

fn padded_shape(b: &Builder, x: Operand, margins: &[Margins]) -> Vec<Expr> {
    let size = |(size, margins): (&Expr, &Margins)| match is_unpadded(margins) {
        true => size.clone(),
        false => b.values.extent(size) + &margins[0] + &margins[1],
    };
    b.values.shape(x).iter().zip(margins).map(size).collect()
}

/// `x` inside margins that hold a scalar.
pub(super) fn pad_with(b: &mut Builder, x: Operand, margins: &[Margins], fill: Operand) -> Operand {
    let shape = shape_of(b, x);
    b.stage(&padded_shape(b, x, margins), |b, indices| {
        let source: Vec<_> =
            indices.iter().zip(margins).map(|(i, [before, _])| i - before).collect();
        let mut tests = Vec::new();
        for ((index, size), [before, after]) in source.iter().zip(&shape).zip(margins) {
            let is_absent = |margin| is_at_most(b.values, margin, &0.into());
            let (lacks_before, lacks_after) = (is_absent(before), is_absent(after));
            tests.extend((!lacks_before).then(|| b.compare(Ge, index, &0.into())));
            tests.extend((!lacks_after).then(|| b.compare(Lt, index, size)));
        }
        load_if(b, tests, x, source, fill)
    })
}

/// The element of `x` at `indices`, which is in bounds if all `tests` hold; else `otherwise`.
pub(super) fn load_if(
    b: &mut Builder,
    tests: Vec<Operand>,
    x: Operand,
    indices: Vec<Expr>,
    otherwise: Operand,
) -> Operand {
    let Some(is_inside) = tests.into_iter().reduce(|all, test| b.map(And, &[all, test])) else {
        return b.load(x, indices);
    };
    let (inside, outside) = (b.block(|b| [b.load(x, indices)]), b.block(|_| [otherwise]));
    b.branch(is_inside, inside, outside)[0]
}

/// `x` inside margins that repeat what is left of it after cropping.
fn pad_from_itself(b: &mut Builder, x: Operand, margins: &[Margins], fold: Fold) -> Operand {
    let kept = |(size, margins): (&Expr, &Margins)| {
        let extent = b.values.extent(size);
        let [first, second] =
            margins.each_ref().map(|margin| smaller(b.values, &(-margin).at_least(0), &extent));
        (!is_unpadded(margins)).then(|| (first.clone(), extent - first - second))
    };
    let kept: Vec<_> = b.values.shape(x).iter().zip(margins).map(kept).collect();
    let shape = padded_shape(b, x, margins);
    check_if_nonempty(b, &shape, |b| {
        kept.iter()
            .flatten()
            .for_each(|(_, extent)| b.check(Fault::Empty, extent.clone(), 0.into()))
    });
    b.stage(&shape, |b, indices| {
        let source = indices.iter().zip(margins).zip(&kept).map(|((index, [before, _]), kept)| {
            let folded =
                |(start, extent): &(Expr, Expr)| start + fold(&(index - before - start), extent);
            kept.as_ref().map_or_else(|| index.clone(), folded)
        });
        b.load(x, source.collect())
    })
}
