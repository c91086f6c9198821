//! Quantising, dequantising, and the products of quantised integers.

use super::common::*;
use super::indexing::iota;
use super::shape::along;
use super::window::{CONV_ATTRIBUTES, conv};
use Elem::{F32, I32, U8};

pub const OPS: &[Translation] = &[
    one("QuantizeLinear", "axis block_size output_dtype precision saturate", |g, n| {
        let ([x, scale], zero) = (n.first()?, n.optional(2));
        let elem = zero.map(|zero| g.elem(zero)).or(n.elem("output_dtype")?).unwrap_or(U8);
        let precision = n.elem("precision")?.unwrap_or(g.elem(scale));
        let steps = x.cast(precision) / spread(g, n, scale)?.cast(precision);
        Ok(quantize(steps, zero.map(|zero| spread(g, n, zero)).transpose()?, elem))
    }),
    one("DequantizeLinear", "axis block_size output_dtype", |g, n| {
        let [x, scale] = n.first()?;
        let elem = n.elem("output_dtype")?.unwrap_or(g.elem(scale));
        if !g.elem(x).is_integer() {
            return Err(g.misfit("hold integers", x));
        }
        let steps = centred(x, n.optional(2).map(|zero| spread(g, n, zero)).transpose()?);
        Ok((steps.cast(F32) * spread(g, n, scale)?.cast(F32)).cast(elem))
    }),
    many("DynamicQuantizeLinear", "", |g, n| {
        let x = n.input(0)?;
        let low = g.emit(op("reduce_min", [x]).at_most(0.0))?;
        let width = g.emit(op("reduce_max", [x]).at_least(0.0) - low)?;
        let scale = g.emit(width.equals(0.0).select(1.0, width / 255.0))?;
        let zero = g.emit(quantize(-low / scale, None, U8))?;
        Ok(list![quantize(x / scale, Some(zero.into()), U8), scale, zero])
    }),
    one("MatMulInteger", "", |g, n| {
        let [a, b] = n.first()?;
        let a = centred(a, n.optional(2).map(|zero| per_row(g, zero)));
        Ok(a.matmul(centred(b, n.optional(3))))
    }),
    one("QLinearMatMul", "", |g, n| {
        let [a, a_scale, a_zero, b, b_scale, b_zero, scale, zero] = n.first()?;
        let product = centred(a, Some(per_row(g, a_zero))).matmul(centred(b, Some(b_zero)));
        let factor = per_row(g, a_scale).cast(F32) * b_scale.cast(F32) / scale.cast(F32);
        Ok(quantize(product.cast(F32) * factor, Some(zero.into()), g.elem(zero)))
    }),
    one("ConvInteger", CONV_ATTRIBUTES, |g, n| {
        let [x, w] = n.first()?;
        let w = centred(w, n.optional(3).map(|zero| per_channel(zero, g.rank(w))));
        Ok(conv(n, vec![centred(x, n.optional(2)), w]))
    }),
    one("QLinearConv", CONV_ATTRIBUTES, |g, n| {
        let [x, x_scale, x_zero, w, w_scale, w_zero, scale, zero] = n.first()?;
        let rank = 2 + g.leading::<2>(w)?.1.len();
        let mut operands =
            vec![centred(x, Some(x_zero)), centred(w, Some(per_channel(w_zero, rank)))];
        operands.extend(n.optional(8).map(Formula::from));
        let factor = x_scale * per_channel(w_scale, rank - 1) / scale;
        Ok(quantize(conv(n, operands).cast(F32) * factor, Some(zero.into()), g.elem(zero)))
    }),
];

/// Rounds a number of steps from a zero point. The cast saturates.
fn quantize(steps: Formula, zero: Option<Formula>, elem: Elem) -> Formula {
    zero.into_iter().fold(steps.round().cast(F32), |sum, zero| sum + zero.cast(F32)).cast(elem)
}

/// How many steps each element is from a zero point.
fn centred(x: Tensor, zero: Option<impl Compose>) -> Formula {
    zero.into_iter().fold(x.cast(I32), |steps, zero| steps - zero.cast(I32))
}

fn per_row(g: &Emitter, parameter: Tensor) -> Formula {
    let is_list = matches!(&g.shape(parameter)[..], [size] if !size.is(1));
    if is_list { parameter.unsqueeze([1]) } else { parameter.into() }
}

fn per_channel(parameter: Tensor, rank: usize) -> Formula {
    parameter.reshape((0..rank).map(|axis| if axis == 0 { -1 } else { 1 }))
}

/// A scale or a zero point for the whole first input, an axis or blocks, in a form that broadcasts.
fn spread(g: &mut Emitter, n: &Node, parameter: Tensor) -> Result<Formula> {
    if g.shape(parameter).iter().all(|size| size.is(1)) {
        return Ok(g.scalar(parameter)?.into());
    }
    let (shape, axis) = (g.shape(n.input(0)?), n.axis(g, 1)?);
    match n.int("block_size").unwrap_or(0) {
        ..=0 => Ok(along(parameter, axis, shape.len())),
        block => Ok(parameter.gather(axis, iota(g, &shape[axis])?.floordiv(block))),
    }
}
