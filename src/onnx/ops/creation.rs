//! Ops that make a tensor out of a shape, a few numbers or nothing.

use super::common::*;
use crate::onnx::listing::label;
use std::hash::BuildHasher;

pub const OPS: &[Translation] = &[
    one("Constant", "value value_float value_floats value_int value_ints", constant),
    one("ConstantOfShape", "value", |g, n| {
        let fill = match n.attribute("value", Kind::Tensor).and_then(|it| it.tensor.as_deref()) {
            Some(tensor) => g.constant(tensor, "value").and_then(|fill| g.scalar(fill))?,
            None => literal(Elem::F32, 0.0),
        };
        Ok(fill.broadcast(g.extents(n.input(0)?)?))
    }),
    one("Range", "stash_type", range).widened(),
    one("EyeLike", "dtype k", |g, n| {
        let (x, offset) = (n.input(0)?, n.int("k").unwrap_or(0));
        let elem = n.elem("dtype")?.unwrap_or(g.elem(x));
        g.stage(&g.dims::<2>(x)?, |_, at| {
            Ok(Formula::from(&at[1] - &at[0]).equals(offset).cast(elem))
        })
    }),
    one("OneHot", "axis", one_hot),
    one("RandomNormal", "dtype mean scale seed shape", normal),
    one("RandomNormalLike", "dtype mean scale seed", normal),
    one("RandomUniform", "dtype high low seed shape", uniform),
    one("RandomUniformLike", "dtype high low seed", uniform),
];

fn constant(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let name = n.proto.outputs.first().map_or("", String::as_str);
    let tensor = n.attribute("value", Kind::Tensor).and_then(|it| it.tensor.as_deref());
    Ok(if let Some(tensor) = tensor {
        g.constant(tensor, name)?.into()
    } else if let Some(list) = n.attribute("value_ints", Kind::Ints) {
        g.listed(list, Elem::I64, name)?.into()
    } else if let Some(list) = n.attribute("value_floats", Kind::Floats) {
        g.listed(list, Elem::F32, name)?.into()
    } else if let Some(number) = n.attribute("value_float", Kind::Float) {
        literal(Elem::F32, number.float.into()).into()
    } else {
        n.int("value_int").ok_or_else(|| n.missing("value"))?.into()
    })
}

fn range(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [start, limit, delta] = n.first()?.map(|input| g.scalar(input));
    let (start, limit, delta) = (start?, limit?, delta?);
    let elem = g.elem(start);
    let count = if elem.is_float() {
        g.size(((limit - start) / delta).ceil())?
    } else {
        let (distance, step) = (g.size(limit)? - g.size(start)?, g.size(delta)?);
        match step.as_constant() {
            Some(0) => return Err(n.bad("delta", "must not be 0")),
            Some(step) => (distance * step.signum()).ceil_div(step.saturating_abs()),
            None => g.size(-Formula::from(-&distance).floordiv(step))?,
        }
    };
    g.stage(&[count], |_, at| Ok(Formula::from(&at[0]).cast(elem) * delta + start))
}

fn one_hot(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [indices, depth, values] = n.first()?;
    let (depth, mut shape) = (g.size(depth)?, g.shape(indices));
    let axis = crate::ir::ops::resolve_axis(n.int("axis").unwrap_or(-1), shape.len() + 1)?;
    let indices = g.emit(indices.cast(Elem::I64))?;
    let hot = if n.opset < 11 { indices } else { super::indexing::from_end(g, indices, &depth)? };
    let (off, on) = (g.emit(values.at([0]))?, g.emit(values.at([1]))?);
    shape.insert(axis, depth);
    g.stage(&shape, |_, at| {
        let others = at[..axis].iter().chain(&at[axis + 1..]);
        Ok(hot.at(others).equals(&at[axis]).select(on, off))
    })
}

fn normal(g: &mut Emitter, n: &Node) -> Result<Formula> {
    random(g, n, "random_normal", n.float("mean", 0.0), n.float("scale", 1.0))
}

fn uniform(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let low = n.float("low", 0.0);
    random(g, n, "random_uniform", low, n.float("high", 1.0) - low)
}

/// Each element is a hash of the seed and its position, so a function stays one of its arguments.
fn random(
    g: &mut Emitter,
    n: &Node,
    draw: &'static str,
    offset: f64,
    scale: f64,
) -> Result<Formula> {
    let (shape, elem) = match n.optional(0) {
        Some(like) => (g.shape(like), g.elem(like)),
        None => (n.sizes(g, 0, "shape")?.ok_or_else(|| n.missing("shape"))?, Elem::F32),
    };
    let elem = n.elem("dtype")?.unwrap_or(elem);
    let seed = match n.attribute("seed", Kind::Float) {
        Some(seed) => seed.float.to_bits().into(),
        None => rustc_hash::FxBuildHasher.hash_one((label(n.proto), &n.proto.outputs)) as i64,
    };
    let [offset, scale] = [offset, scale].map(|number| literal(elem.computed_in(), number));
    let flat = g.stage(&[shape.iter().product()], |_, at| {
        Ok(call(draw, list![offset, scale, seed, &at[0]]).cast(elem))
    })?;
    Ok(flat.reshape(shape))
}
