//! Ops that move elements by position: cutting, joining, padding, gathering and scattering.

use super::common::*;
use super::shape::{along, count};

pub const OPS: &[Translation] = &[
    one("Concat", "axis", |g, n| Ok(op("concat", n.all()?).along(n.axis(g, 1)?))),
    many("Split", "axis num_outputs split", split),
    one("Slice", "axes ends starts", slice),
    one("Pad", "mode pads value", pad),
    one("CenterCropPad", "axes", center_crop_pad),
    one("Trilu", "upper", triangle),
    one("ReverseSequence", "batch_axis time_axis", |g, n| {
        let [x, lengths] = n.first()?;
        let batch = g.axis(x, n.int("batch_axis").unwrap_or(1))?;
        reverse_sequences(g, x, lengths, g.axis(x, n.int("time_axis").unwrap_or(0))?, batch)
    }),
    one("Gather", "axis", |g, n| {
        let ([x, indices], axis) = (n.first()?, n.axis(g, 0)?);
        Ok(x.gather(axis, from_end(g, indices, &g.shape(x)[axis])?))
    }),
    one("GatherElements", "axis", |g, n| {
        let ([x, indices], axis) = (n.first()?, n.axis(g, 0)?);
        let indices = from_end(g, indices, &g.shape(x)[axis])?;
        gather_elements(g, x, indices, axis)
    }),
    one("GatherND", "batch_dims", gather_nd),
    one("Scatter", "axis", scatter_elements),
    one("ScatterElements", "axis reduction", scatter_elements),
    one("ScatterND", "reduction", scatter_nd),
    one("TensorScatter", "axis mode", tensor_scatter),
];

/// Indices into an axis of this `size`, with the negative ones counted from its end.
pub fn from_end(g: &mut Emitter, indices: Tensor, size: &Expr) -> Result<Tensor> {
    if !g.elem(indices).is_integer() {
        return Err(g.misfit("hold integers", indices));
    }
    if g.are_natural(indices) {
        return Ok(indices);
    }
    let indices = g.emit(indices.cast(Elem::I64))?;
    g.emit(indices.below(0).select(indices + size, indices))
}

/// The tensor of `0..size`.
pub fn iota(g: &mut Emitter, size: &Expr) -> Result<Formula> {
    g.stage(std::slice::from_ref(size), |_, at| Ok((&at[0]).into()))
}

/// Indices with the one at `axis` replaced.
pub fn replaced(at: &[Expr], axis: usize, index: impl Into<Formula>) -> Vec<Formula> {
    let mut indices: Vec<_> = at.iter().map(Formula::from).collect();
    indices[axis] = index.into();
    indices
}

fn split(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let (x, axis, parts) = (n.input(0)?, n.axis(g, 0)?, n.proto.outputs.len().max(1) as i64);
    let whole = g.shape(x).swap_remove(axis);
    let sizes = n.sizes(g, 1, "split")?.unwrap_or_else(|| {
        let size = whole.exact_div(&parts.into()).unwrap_or_else(|| whole.ceil_div(parts));
        let last = if n.opset < 18 { size.clone() } else { &whole - &size * (parts - 1) };
        std::iter::repeat_n(size, parts as usize - 1).chain([last]).collect()
    });
    let parts = g.emit_all(op("split", [x]).along(axis).with("sizes", ints(sizes)))?;
    Ok(parts.into_iter().map(Formula::from).collect())
}

fn slice(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let x = n.input(0)?;
    let starts = n.sizes(g, 1, "starts")?.ok_or_else(|| n.missing("starts"))?;
    let ends = n.sizes(g, 2, "ends")?.ok_or_else(|| n.missing("ends"))?;
    let written = n.integers(g, 3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = n.sizes(g, 4, "steps")?.filter(|steps| !steps.iter().all(|step| step.is(1)));
    let is_constant = |step: &Expr| step.as_constant().is_some();
    let Some(steps) = steps.as_ref().filter(|steps| !steps.iter().all(is_constant)) else {
        let bounded = op("slice", [x]).with("starts", ints(starts)).with("ends", ints(ends));
        return Ok(bounded.with("axes", ints(written)).with("steps", steps.map(ints)));
    };
    for list in [&starts, &ends, steps] {
        g.require_equal("the length of each list", &count(list), &count(&written))?;
    }
    let (mut shape, mut walks) = (g.shape(x), Vec::new());
    for (entry, axis) in g.axes(x, &written)?.into_iter().enumerate() {
        let bounds = [&starts[entry], &ends[entry], &steps[entry], &shape[axis]];
        let walk = g.emit_all(call("slice_walk", bounds))?;
        walks.push((axis, g.index(walk[0])?, &steps[entry]));
        shape[axis] = g.index(walk[1])?;
    }
    g.stage(&shape, |_, at| {
        let mut source = at.to_vec();
        walks.into_iter().for_each(|(axis, first, step)| source[axis] = first + &at[axis] * step);
        Ok(x.at(source))
    })
}

fn pad(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let x = n.input(0)?;
    let mode = n.choice("mode", &["constant", "reflect", "edge", "wrap"])?;
    let fill = match (n.optional(2), n.attribute("value", Kind::Float)) {
        _ if mode != "constant" => None,
        (Some(fill), _) if g.shape(fill).iter().all(|size| !size.is(0)) => Some(g.scalar(fill)?),
        (_, fill) => fill.map(|fill| literal(g.elem(x), fill.float.into())),
    };
    Ok(op("pad", [x].into_iter().chain(fill))
        .with("pads", n.sizes(g, 1, "pads")?.map(ints))
        .with("axes", n.integers(g, 3, "axes")?.map(ints))
        .with("mode", (mode != "constant").then(|| Attr::Text(mode.into()))))
}

fn center_crop_pad(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, wanted] = n.first()?;
    let (shape, wanted) = (g.shape(x), g.extents(wanted)?);
    let chosen = n.ints("axes").map_or(Ok((0..shape.len()).collect()), |list| g.axes(x, list))?;
    g.require_equal("the length of `shape`", &count(&wanted), &count(&chosen))?;
    let growth = chosen.iter().zip(wanted).map(|(&axis, wanted)| wanted - &shape[axis]);
    // The odd element is added or taken away at the end.
    let (before, after): (Vec<_>, Vec<_>) = growth
        .map(|growth| {
            let before = growth.at_least(0).floor_div(2) - (-&growth).at_least(0).floor_div(2);
            (before.clone(), growth - before)
        })
        .unzip();
    Ok(op("pad", [x]).with("pads", ints([before, after].concat())).with("axes", axes(chosen)))
}

fn triangle(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let x = n.input(0)?;
    let rows = g.axis(x, -2)?;
    let diagonal = n.optional(1).map_or(Ok(Tensor(0.into())), |offset| g.scalar(offset))?;
    g.stage(&g.shape(x), |_, at| {
        let offset = Formula::from(&at[rows + 1] - &at[rows]);
        let is_upper = n.flag("upper", true);
        let is_kept = if is_upper { offset.not_below(diagonal) } else { offset.up_to(diagonal) };
        Ok(is_kept.select(x.at(at), 0.0))
    })
}

/// `x` with the first `lengths[b]` elements along `time` reversed, for each `b` along `batch`.
pub fn reverse_sequences(
    g: &mut Emitter,
    x: Tensor,
    lengths: Tensor,
    time: usize,
    batch: usize,
) -> Result<Formula> {
    g.stage(&g.shape(x), |g, at| {
        let (step, length) = (&at[time], g.index(lengths.at([&at[batch]]))?);
        let source = Formula::from(step).below(&length).select(&length - step - 1, step);
        Ok(x.at(replaced(at, time, source)))
    })
}

/// For each of `indices`, the element of `x` at the same place but for that index along `axis`.
pub fn gather_elements(
    g: &mut Emitter,
    x: Tensor,
    indices: Tensor,
    axis: usize,
) -> Result<Formula> {
    if g.rank(indices) != g.rank(x) {
        return Err(g.misfit(&format!("have rank {}", g.rank(x)), indices));
    }
    g.stage(&g.shape(indices), |_, at| Ok(x.at(replaced(at, axis, indices.at(at)))))
}

/// The shape of `indices` without its last axis, and the size of that, which is at most `most`.
fn tuples(g: &Emitter, indices: Tensor, most: usize) -> Result<(Vec<Expr>, usize)> {
    let mut shape = g.shape(indices);
    match shape.pop().and_then(|size| size.as_constant()).filter(|&size| size <= most as i64) {
        Some(length) => Ok((shape, length as usize)),
        None => Err(g.misfit(&format!("end in an axis of at most {most} indices"), indices)),
    }
}

/// The tuple of `indices` at a position, as indices into axes of these `sizes`.
fn tuple(g: &mut Emitter, indices: Tensor, at: &[Expr], sizes: &[Expr]) -> Result<Vec<Expr>> {
    let index = |(size, entry): (&Expr, i64)| {
        let index = g.emit(indices.at([at, &[entry.into()]].concat()))?;
        from_end(g, index, size).and_then(|index| g.index(index))
    };
    sizes.iter().zip(0..).map(index).collect()
}

fn gather_nd(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, indices] = n.first()?;
    let (shape, shared) = (g.shape(x), n.int("batch_dims").unwrap_or(0) as usize);
    if shared >= shape.len().min(g.rank(indices)) {
        return Err(n.bad("batch_dims", "must be less than the rank of each input"));
    }
    let (outer, length) = tuples(g, indices, shape.len() - shared)?;
    let (indexed, inner) = shape[shared..].split_at(length);
    g.stage(&[&outer, inner].concat(), |g, at| {
        let (position, rest) = at.split_at(outer.len());
        Ok(x.at([&at[..shared], &tuple(g, indices, position, indexed)?, rest].concat()))
    })
}

/// Scatters with the node's `reduction`. A mean counts the element that was there, too.
fn scatter(g: &mut Emitter, n: &Node, operands: Vec<Formula>, axis: usize) -> Result<Formula> {
    let operands = g.emit_each(operands)?;
    let scatter = |operands: Vec<Formula>, reduction: Option<&str>| {
        let reduction = reduction.map(|text| Attr::Text(text.into()));
        op("scatter", operands).along(axis).with("reduction", reduction)
    };
    let (x, indices, updates) = (operands[0], operands[1], operands[2]);
    if n.text("reduction") != Some("mean") {
        return Ok(scatter(list![x, indices, updates], n.text("reduction")));
    }
    let elem = g.elem(x);
    let wide = if elem.is_float() {
        Elem::F64
    } else if elem.is_signed() {
        Elem::I64
    } else {
        Elem::U64
    };
    let one = literal(wide, 1.0);
    let sums = scatter(list![x.cast(wide), indices, updates.cast(wide)], Some("add"));
    let counts = scatter(list![one.broadcast(g.shape(x)), indices, one], Some("add"));
    Ok(if elem.is_float() { sums / counts } else { sums.floordiv(counts) }.cast(elem))
}

fn scatter_elements(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let ([x, indices, updates], axis) = (n.first()?, n.axis(g, 0)?);
    if let Some(other) = [indices, updates].into_iter().find(|&it| g.rank(it) != g.rank(x)) {
        return Err(g.misfit(&format!("have rank {}", g.rank(x)), other));
    }
    let indices = from_end(g, indices, &g.shape(x)[axis])?;
    scatter(g, n, list![x, indices, updates], axis)
}

/// Merges the indexed axes into one, along which whole slices are scattered.
fn scatter_nd(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, indices, updates] = n.first()?;
    let shape = g.shape(x);
    let (outer, length) = tuples(g, indices, shape.len())?;
    let (indexed, inner) = shape.split_at(length);
    let rows = g.stage(&outer, |g, at| {
        let mut row = Expr::from(0);
        for (index, size) in tuple(g, indices, at, indexed)?.into_iter().zip(indexed) {
            g.check(Fault::OutOfBounds, &index, size);
            row = row * size + index;
        }
        Ok(row.into())
    })?;
    let [count, height, width] = [&outer, indexed, inner].map(|it| it.iter().product::<Expr>());
    let operands =
        [x.reshape([&height, &width]), rows.reshape([&count]), updates.reshape([count, width])];
    Ok(scatter(g, n, operands.into(), 0)?.reshape(shape))
}

fn tensor_scatter(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let ([cache, update], axis) = (n.first()?, n.axis(g, -2)?);
    let (shape, rank) = (g.shape(update), g.rank(cache));
    if shape.len() != rank {
        return Err(g.misfit(&format!("have rank {rank}"), update));
    }
    let mut places = along(iota(g, &shape[axis])?, axis, rank);
    if let Some(starts) = n.optional(2) {
        places = places + along(starts, 0, rank);
    }
    if n.choice("mode", &["linear", "circular"])? == "circular" {
        places = places.modulo(&g.shape(cache)[axis]);
    }
    Ok(op("scatter", list![cache, places.broadcast(shape), update]).along(axis))
}
