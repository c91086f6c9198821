//! Ops that move elements by position: cutting, joining, gathering and scattering.

use super::shape::view;
use super::sizes::{
    agree, is_at_most, larger, load_broadcast, replace, require_broadcast, require_equal, shape_of,
    smaller,
};
use super::subscript::for_each;
use super::typing::{expect_rank, integers};
use super::{AttrKind, Guess, Named, OpDef, Spelling, one};
use crate::diag::{Diagnostic, Result};
use crate::ir::{
    Access, Builder, Domain, Elem, Expr, Fault, Mode, Op, Operand, Operands, ScalarOp, Values,
};

/// Far more results than any text binds, so that a mistyped count does not exhaust memory.
const MOST_SECTIONS: i64 = 1 << 16;

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "slice",
        doc: "The elements from `starts` up to `ends` by `steps`, along `axes` (default: the first \
              ones). A negative start or end counts from the end of the axis, and both are clamped \
              to it as in ONNX; the defaults take it all. Steps are constants other than 0.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[
            ("starts", AttrKind::Ints),
            ("ends", AttrKind::Ints),
            ("axes", AttrKind::Ints),
            ("steps", AttrKind::Ints),
        ],
        define: slice,
    },
    OpDef {
        name: "concat",
        doc: "The parts joined along `axis` (default: 0). Their other sizes must be equal.",
        operands: &["parts*"],
        domain: Domain::Any,
        attrs: &[("axis", AttrKind::Int)],
        define: concat,
    },
    OpDef {
        name: "split",
        doc: "One result for each part of `x` along `axis` (default: 0). Give either the parts' \
              `sizes`, which must add up to the axis, or a number of equal `sections`.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[("axis", AttrKind::Int), ("sizes", AttrKind::Ints), ("sections", AttrKind::Int)],
        define: split,
    },
    OpDef {
        name: "gather",
        doc: "The slices of `x` at `indices` along `axis` (default: 0), which gives way to the \
              axes of `indices`: NumPy's `take`. A negative index is out of bounds.",
        operands: &["x", "indices"],
        domain: Domain::Any,
        attrs: &[("axis", AttrKind::Int)],
        define: gather,
    },
    OpDef {
        name: "scatter",
        doc: "A copy of `x` with `updates` stored at `indices` along `axis` (default: 0). If \
              `indices` has the rank of `x`, and `updates` no more, each index places one element, \
              as in ONNX's `ScatterElements`; otherwise each places the slice that `gather` would \
              read. `updates` broadcasts. The last duplicate wins, unless `reduction` is \
              `\"add\"`, `\"mul\"`, `\"max\"` or `\"min\"`. A negative index is out of bounds.",
        operands: &["x", "indices", "updates"],
        domain: Domain::Any,
        attrs: &[("axis", AttrKind::Int), ("reduction", AttrKind::Text)],
        define: scatter,
    },
];

const SCATTERING: &[(&str, Guess)] =
    &[("axis", Guess::Axis), ("reduction", Guess::Words(&["add", "mul", "max", "min"]))];

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::new("gather", "n m", &[("axis", Guess::Axis)]),
    Spelling::new("scatter", "n m u", SCATTERING).optional("u"),
];

fn slice(b: &mut Builder, op: &Named) -> Result<Operands> {
    let x = op.args[0];
    let mut shape = shape_of(b, x);
    let lists = ["axes", "starts", "ends", "steps"].map(|name| Some((name, op.exprs(name)?.len())));
    let count = lists.iter().flatten().next().ok_or_else(|| op.missing("starts"))?.1;
    lists.iter().flatten().try_for_each(|&(name, found)| op.expect_length(name, found, count))?;
    let axes = op.axes("axes", shape.len())?.unwrap_or_else(|| (0..count).collect());
    if count > shape.len() {
        let message = format!("cannot slice {count} axes of a tensor of rank {}", shape.len());
        return Err(Diagnostic::error(message));
    }
    let steps = op.constants("steps")?.unwrap_or_else(|| vec![1; count]);
    if steps.contains(&0) {
        return Err(op.bad("steps", "free of 0"));
    }
    let mut walks = Vec::new();
    for (entry, (&axis, step)) in axes.iter().zip(steps).enumerate() {
        let step = step.clamp(-Fault::MOST_BYTES, Fault::MOST_BYTES);
        let bounds = ["starts", "ends"].map(|name| op.exprs(name).map(|list| &list[entry]));
        let [start, end] = clamp_bounds(b.values, bounds, step, &b.values.extent(&shape[axis]));
        shape[axis] = ((end - &start) * step.signum()).ceil_div(step.abs());
        walks.push((axis, start, step));
    }
    one(b.stage(&shape, |b, indices| {
        let mut source = indices.to_vec();
        for (axis, start, step) in walks {
            source[axis] = start + &indices[axis] * step;
        }
        b.load(x, source)
    }))
}

/// The first position that a slice of an axis takes, and the one at which it stops.
fn clamp_bounds(
    values: &Values,
    bounds: [Option<&Expr>; 2],
    step: i64,
    extent: &Expr,
) -> [Expr; 2] {
    let (zero, last) = (Expr::from(0), extent - 1);
    let [start, end] = bounds.map(|bound| bound.map(|bound| from_end(values, bound, extent)));
    // Where a constant lies beyond the far end, the size is negative, which is as good as 0.
    // Leaving that side unclamped keeps `1..N` of an axis `N` at the plain size `N - 1`.
    let needs_both_sides = bounds.map(|bound| bound.is_some_and(|x| x.as_constant().is_none()));
    if step > 0 {
        let start = start.map_or(zero.clone(), |start| larger(values, &start, &zero));
        let end = end.map_or(extent.clone(), |end| smaller(values, &end, extent));
        return [
            if needs_both_sides[0] { smaller(values, &start, extent) } else { start },
            if needs_both_sides[1] { larger(values, &end, &zero) } else { end },
        ];
    }
    let start = match start {
        Some(start) if start != last => smaller(values, &larger(values, &start, &zero), &last),
        _ => last.clone(),
    };
    let end = end.map_or((-1).into(), |end| larger(values, &end, &(-1).into()));
    [start, if needs_both_sides[1] { smaller(values, &end, &last) } else { end }]
}

/// The position that a bound stands for, where a negative one counts from the end.
fn from_end(values: &Values, bound: &Expr, extent: &Expr) -> Expr {
    match bound.as_constant() {
        Some(Fault::MOST_BYTES..) => extent.clone(),
        Some(far) if far < -Fault::MOST_BYTES => (-1).into(),
        _ if is_at_most(values, &0.into(), bound) => bound.clone(),
        _ => bound - extent * bound.at_most(0).at_least(-1),
    }
}

fn concat(b: &mut Builder, op: &Named) -> Result<Operands> {
    let mut shape = shape_of(b, op.args[0]);
    let axis = op.axis(0, shape.len())?;
    let (mut parts, mut total) = (Vec::new(), Expr::from(0));
    for (position, &part) in op.args.iter().enumerate() {
        expect_rank(b.values, op, position, shape.len())?;
        let own = shape_of(b, part);
        for other in (0..shape.len()).filter(|&other| other != axis) {
            shape[other] = agree(b, (&shape, other), (&own, other))?;
        }
        parts.push((part, total.clone()));
        total = total + b.values.extent(&own[axis]);
    }
    shape[axis] = total;
    one(b.stage(&shape, |b, indices| load_from_parts(b, &parts, axis, indices)))
}

/// Finds by bisection the part that holds `indices`, among parts and the offsets where they start.
fn load_from_parts(
    b: &mut Builder,
    parts: &[(Operand, Expr)],
    axis: usize,
    indices: &[Expr],
) -> Operand {
    if let [(part, offset)] = parts {
        return b.load(*part, replace(indices, axis, &[&indices[axis] - offset]));
    }
    let (low, high) = parts.split_at(parts.len() / 2);
    let is_low = b.compare(ScalarOp::Lt, &indices[axis], &high[0].1);
    let [low, high] =
        [low, high].map(|half| b.block(|b| [load_from_parts(b, half, axis, indices)]));
    b.branch(is_low, low, high)[0]
}

fn split(b: &mut Builder, op: &Named) -> Result<Operands> {
    let (x, shape) = (op.args[0], shape_of(b, op.args[0]));
    let axis = op.axis(0, shape.len())?;
    let extent = b.values.extent(&shape[axis]);
    let sizes = match (op.exprs("sizes"), op.constant("sections")?) {
        (Some(sizes @ [_, ..]), None) => sizes.to_vec(),
        (None, Some(count @ 1..=MOST_SECTIONS)) => {
            let size = extent.exact_div(&count.into()).unwrap_or_else(|| extent.floor_div(count));
            vec![size; count as usize]
        }
        (None, Some(_)) => return Err(op.bad("sections", format!("from 1 to {MOST_SECTIONS}"))),
        _ => return Err(Diagnostic::error("`split` needs either some `sizes` or `sections`")),
    };
    let mut offsets = vec![Expr::from(0)];
    for (part, size) in sizes.iter().enumerate() {
        // Sizes that no argument's shape bounds could add up to the axis by wrapping around.
        let is_bounded =
            size.as_constant().is_none() && !size.any_value(|x| b.values[x].least.is_none());
        let size = b.values.extent(size);
        offsets.push(
            &offsets[part] + if is_bounded { size } else { size.at_most(Fault::MOST_BYTES + 1) },
        );
    }
    require_equal(b, [&offsets[sizes.len()], &extent], |values| {
        let [whole, parts] = [&shape, &sizes].map(|sizes| values.show_shape(sizes));
        format!("cannot split axis {axis} of {whole} into {parts}")
    })?;
    let part = |(size, offset): (&Expr, &Expr)| {
        b.stage(&replace(&shape, axis, std::slice::from_ref(size)), |b, indices| {
            b.load(x, replace(indices, axis, &[offset + &indices[axis]]))
        })
    };
    Ok(sizes.iter().zip(&offsets).map(part).collect())
}

/// The element of a tensor of integers at `at`, as an index.
pub(super) fn load_index(b: &mut Builder, indices: Operand, at: &[Expr]) -> Expr {
    let index = b.load(indices, at.to_vec());
    b.cast(index, Elem::I64).to_expr()
}

/// An access to a tensor or buffer at indices that only the run can check.
pub(super) fn checked(base: Operand, indices: Vec<Expr>) -> Access {
    let base = base.as_value().expect("an operand with an axis is in memory");
    Access { base, indices, in_bounds: false, mask: None, streams: false }
}

fn gather(b: &mut Builder, op: &Named) -> Result<Operands> {
    let axis = op.axis(0, b.values.shape(op.args[0]).len())?;
    one(take(b, op.args[0], integers(b.values, op, 1)?, axis))
}

/// The slices of `x` at some integers along one of its axes.
pub(super) fn take(b: &mut Builder, x: Operand, indices: Operand, axis: usize) -> Operand {
    let picks = axis..axis + b.values.shape(indices).len();
    b.stage(&replace(b.values.shape(x), axis, b.values.shape(indices)), |b, at| {
        let mut source = at.to_vec();
        source.splice(picks.clone(), [load_index(b, indices, &at[picks])]);
        b.load_access(checked(x, source))
    })
}

fn scatter(b: &mut Builder, op: &Named) -> Result<Operands> {
    use ScalarOp::{Add, Max, Min, Mul};
    let (x, indices, updates) = (op.args[0], integers(b.values, op, 1)?, op.args[2]);
    let (elem, shape, index_shape) = (b.values.elem(x), shape_of(b, x), shape_of(b, indices));
    let axis = op.axis(0, shape.len())?;
    let reductions = [("none", None), ("add", Some(Add)), ("mul", Some(Mul))];
    let extremes = [("max", Some(Max)), ("min", Some(Min))];
    let combine = op.choice("reduction", &[&reductions[..], &extremes].concat())?;
    if combine.is_some_and(|combine| !combine.domain().contains(elem)) {
        return Err(op.bad("reduction", format!("one that applies to `{elem}`")));
    }
    // The `space` of updates has `picks` in place of the axis, and `indices` spans `reads` of it.
    let is_by_element =
        index_shape.len() == shape.len() && b.values.shape(updates).len() <= shape.len();
    let (space, picks, reads) = if is_by_element {
        (index_shape, axis..axis + 1, 0..shape.len())
    } else {
        let picks = axis..axis + index_shape.len();
        (replace(&shape, axis, &index_shape), picks.clone(), picks)
    };
    require_broadcast(b, updates, &space)?;

    let result = b.alloc(elem, &shape[..], false);
    for_each(b, &shape, Mode::Parallel, |b, at| {
        let element = b.load(x, at.to_vec());
        b.store(result, at.to_vec(), element);
    });
    let update = |b: &mut Builder, at: &[Expr]| {
        let mut target = at.to_vec();
        target.splice(picks.clone(), [load_index(b, indices, &at[reads])]);
        let target = checked(result.into(), target);
        let mut value = load_broadcast(b, updates, at);
        if let Some(combine) = combine {
            let old = b.load_access(target.clone());
            value = b.map(combine, &[old, value]);
        }
        b.effect(Op::Store(target, value));
    };
    // Only updates that differ in nothing but `picks` can meet.
    for_each(b, &space[..picks.start], Mode::Parallel, |b, outer| {
        for_each(b, &space[picks.clone()], Mode::Serial, |b, pick| {
            for_each(b, &space[picks.end..], Mode::Parallel, |b, inner| {
                update(b, &[outer, pick, inner].concat())
            })
        })
    });
    one(view(b, result, &shape))
}
