//! Ops that sort or pick, and whose results have sizes that depend on data.

use super::common::*;
use super::indexing::gather_elements;

pub const OPS: &[Translation] = &[
    many("TopK", "axis k largest sorted", top_k),
    many("Unique", "axis sorted", |g, n| {
        let (x, axis) = flat_or_along(g, n)?;
        let mut others = g.shape(x);
        let count = others.remove(axis);
        let rows = x.move_axis(g.rank(x), axis, 0).reshape([count, others.iter().product()]);
        let found = g.emit_all(call("unique", list![rows, n.flag("sorted", true)]))?;
        Ok(list![x.gather(axis, found[0]), found[0], found[1], found[2]])
    }),
    one("NonZero", "", |g, n| {
        let x = n.input(0)?;
        let (shape, found) =
            (g.shape(x), g.emit(call("positions", [x.cast(Elem::Bool).reshape([-1])]))?);
        if shape.is_empty() {
            return Ok(Formula::from(0).broadcast([vec![0.into()], g.shape(found)].concat()));
        }
        let indices = (0..shape.len()).map(|axis| {
            let stride: Expr = shape[axis + 1..].iter().product();
            found.floordiv(stride).modulo(&shape[axis]).unsqueeze([0])
        });
        Ok(op("concat", indices))
    }),
    one("Compress", "axis", |g, n| {
        let (x, axis) = flat_or_along(g, n)?;
        Ok(x.gather(axis, call("positions", [n.input(1)?])))
    }),
    one("NonMaxSuppression", "center_point_box", |g, n| {
        let [boxes, scores] = n.first()?;
        let mut setting = |position, elem, default| {
            n.optional(position).map_or(Ok(literal(elem, default)), |given| g.scalar(given))
        };
        let (most, overlap) = (setting(2, Elem::I64, 0.0)?, setting(3, Elem::F32, 0.0)?);
        let (least, is_centred) =
            (setting(4, Elem::F32, f64::NAN)?, n.flag("center_point_box", false));
        Ok(call("suppress_overlaps", list![boxes, scores, most, overlap, least, is_centred]))
    }),
];

/// The first input and the node's axis, or with no axis, that input flattened.
fn flat_or_along(g: &mut Emitter, n: &Node) -> Result<(Tensor, usize)> {
    let x = n.input(0)?;
    Ok(if n.int("axis").is_some() { (x, n.axis(g, 0)?) } else { (g.emit(x.reshape([-1]))?, 0) })
}

fn top_k(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let (x, axis) = (n.input(0)?, n.axis(g, -1)?);
    let count =
        n.optional(1).map_or_else(|| n.count("k").map(Expr::from), |count| g.size(count))?;
    let (mut others, rank) = (g.shape(x), g.rank(x));
    let length = others.remove(axis);
    g.require_equal("`k`, to fit the axis,", &count, &count.at_most(&length).at_least(0))?;
    let rows = x.move_axis(rank, axis, rank - 1).reshape([others.iter().product(), length]);
    let best = call("top_positions", list![rows, &count, n.flag("largest", true)]);
    let indices =
        g.emit(best.reshape([others, vec![count]].concat()).move_axis(rank, rank - 1, axis))?;
    Ok(list![gather_elements(g, x, indices, axis)?, indices])
}
