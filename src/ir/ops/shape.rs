//! Ops that give the same elements another shape.

use super::elementwise::{snapshot, zip_over};
use super::sizes::{element_count, require_broadcast, require_equal, shape_of};
use super::{AttrKind, Guess, Named, OpDef, Spelling, one};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Builder, Domain, Expr, Fault, Op, Operand, Operands, Type, Value};

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "reshape",
        doc: "The same elements in row-major order, as a tensor of `shape`. One size may be the \
              constant -1, which stands for what is left. A 0 is an empty axis.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[("shape", AttrKind::Ints)],
        define: reshape,
    },
    OpDef {
        name: "transpose",
        doc: "Axis `i` of the result is axis `perm[i]` of `x`. The default reverses the axes.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[("perm", AttrKind::Ints)],
        define: |b, op| {
            let rank = b.values.shape(op.args[0]).len();
            let perm = op.axes("perm", rank)?.unwrap_or_else(|| (0..rank).rev().collect());
            op.expect_length("perm", perm.len(), rank)?;
            one(transpose(b, op.args[0], &perm))
        },
    },
    OpDef {
        name: "broadcast",
        doc: "`x` repeated to fill `shape`, as by NumPy's `broadcast_to`.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[("shape", AttrKind::Ints)],
        define: |b, op| {
            let shape = op.required("shape")?;
            require_broadcast(b, op.args[0], shape)?;
            one(zip_over(b, shape, &op.args, |_, elements| elements[0]))
        },
    },
    OpDef {
        name: "squeeze",
        doc: "Removes `axes`, which must have size 1. The default is every axis of size 1, and \
              needs a constant shape.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[("axes", AttrKind::Ints)],
        define: squeeze,
    },
    OpDef {
        name: "unsqueeze",
        doc: "Inserts axes of size 1. `axes` are their positions in the result.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[("axes", AttrKind::Ints)],
        define: unsqueeze,
    },
];

pub(super) const SPELLINGS: &[Spelling] =
    &[Spelling::new("transpose", "", &[("perm", Guess::Permutation)])];

/// Memory that nothing stores to again, as a tensor of a shape with as many elements.
pub(super) fn view(b: &mut Builder, base: Value, shape: &[Expr]) -> Operand {
    if shape.is_empty() {
        return b.load(base, vec![0.into(); b.values.shape(base).len()]);
    }
    b.emit(Op::View(base, shape.into()), Type::tensor(b.values.elem(base), shape)).into()
}

/// The elements of `x` in a shape that is known to have as many.
pub(super) fn with_shape(b: &mut Builder, x: Operand, shape: &[Expr]) -> Operand {
    match snapshot(b, x) {
        same if b.values.shape(same) == shape => same,
        Operand::Value(tensor) if b.values[tensor].ty.in_memory() => view(b, tensor, shape),
        scalar => b.stage(shape, |_, _| scalar),
    }
}

pub(super) fn flatten(b: &mut Builder, x: Operand) -> Operand {
    with_shape(b, x, &[element_count(b.values, b.values.shape(x))])
}

pub(super) fn transpose(b: &mut Builder, x: Operand, perm: &[usize]) -> Operand {
    let shape: Vec<_> = perm.iter().map(|&axis| b.values.shape(x)[axis].clone()).collect();
    b.stage(&shape, |b, indices| {
        let mut source = indices.to_vec();
        perm.iter().zip(indices).for_each(|(&axis, index)| source[axis] = index.clone());
        b.load(x, source)
    })
}

fn reshape(b: &mut Builder, op: &Named) -> Result<Operands> {
    let (from, written) = (shape_of(b, op.args[0]), op.required("shape")?);
    let count = element_count(b.values, &from);
    let mut shape = written.to_vec();
    let open = shape.iter().position(|size| size.is(-1));
    if let Some(axis) = open {
        shape[axis] = 1.into();
    }
    if shape.iter().any(|size| size.as_constant().is_some_and(|size| size < 0)) {
        return Err(op.bad("shape", "free of negative sizes, apart from one -1"));
    }
    if let Some(axis) = open {
        let known = element_count(b.values, &shape);
        if known.is(0) {
            return Err(op.bad("shape", "free of -1 when another size is 0"));
        }
        shape[axis] = count.exact_div(&known).unwrap_or_else(|| count.floor_div(known));
    }
    let is_constant = shape.iter().all(|size| size.as_constant().is_some());
    if is_constant || element_count(b.values, &shape) != count {
        let new_count = saturating_count(b, &shape);
        require_equal(b, [&count, &new_count], |values| {
            let [from, to] = [&from[..], written].map(|shape| values.show_shape(shape));
            format!("cannot reshape the {} elements of {from} to {to}", values.show_expr(&count))
        })?;
    }
    one(with_shape(b, op.args[0], &shape))
}

/// The element count of a shape, or more than any tensor has. A plain product could wrap around to
/// the count that it is compared with.
fn saturating_count(b: &mut Builder, shape: &[Expr]) -> Expr {
    let (constants, others): (Vec<_>, Vec<_>) =
        shape.iter().partition(|size| size.as_constant().is_some());
    constants.into_iter().chain(others).fold(1.into(), |count: Expr, size| {
        // Computing the count so far keeps the expression from doubling with each axis.
        let count = b.index(&count).to_expr();
        let enough = Expr::from(Fault::MOST_BYTES).floor_div(&count) + 1;
        let size = b.values.extent(size);
        count * size.at_most(enough)
    })
}

fn squeeze(b: &mut Builder, op: &Named) -> Result<Operands> {
    let shape = shape_of(b, op.args[0]);
    let axes = match op.axes("axes", shape.len())? {
        Some(axes) => axes,
        None if shape.iter().all(|size| size.as_constant().is_some()) => {
            (0..shape.len()).filter(|&axis| shape[axis].is(1)).collect()
        }
        None => {
            return Err(Diagnostic::error("`squeeze` cannot tell which axes have size 1")
                .note("help: name them, as in `axes = [0]`"));
        }
    };
    for &axis in &axes {
        require_equal(b, [&shape[axis], &1.into()], |values| {
            format!("cannot squeeze axis {axis} of {}, which is not 1", values.show_shape(&shape))
        })?;
    }
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
    one(with_shape(b, op.args[0], &kept.map(|axis| shape[axis].clone()).collect::<Vec<_>>()))
}

fn unsqueeze(b: &mut Builder, op: &Named) -> Result<Operands> {
    let mut shape = shape_of(b, op.args[0]);
    let rank = shape.len() + op.required("axes")?.len();
    let mut axes = op.axes_or_all(rank)?;
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1.into()));
    one(with_shape(b, op.args[0], &shape))
}
