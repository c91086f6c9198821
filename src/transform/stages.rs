//! The two ways to compute a stage: one element where it is needed, or all of them into a buffer.

use super::{Rewriter, rewrite};
use crate::ir::*;

/// Appends the computation of a stage's elements at `indices`, which must be in bounds.
pub fn element_at(b: &mut Builder, stage: &Nest, indices: &[Expr]) -> Operands {
    let mut subst = Subst::default();
    for (axis, index) in stage.axes.iter().zip(indices) {
        b.bind_index(&mut subst, axis.var, &axis.start + index);
    }
    b.splice_copy(&stage.body, &mut subst)
}

/// Turns each stage into `#parallel` loops that fill a new buffer, and gives how many there were.
pub fn lower_stages(func: &mut Func) -> usize {
    if !func.body.any(&mut |stmt| matches!(stmt.op, Op::Stage(_))) {
        return 0;
    }
    let mut count = 0;
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
        let Op::Stage(stage) = stmt.op else { return r.keep(stmt) };
        count += 1;
        lower_stage(r, &stmt.results, stage);
    });
    count
}

/// Appends the loops of one stage, and makes its `results` the buffers that they fill.
pub(super) fn lower_stage(b: &mut Builder, results: &[Value], stage: Nest) {
    allocate_results(b, results);
    fill(b, results, &stage.axes.clone(), stage);
}

/// Makes a stage's `results` new buffers.
pub(super) fn allocate_results(b: &mut Builder, results: &[Value]) {
    for &result in results {
        let ty = b.values.ty(result);
        b.values[result].ty = Type::buffer(ty.elem, ty.shape());
        b.define(&[result], Op::Alloc(Alloc::new(ty.shape().into(), false)));
    }
}

/// Appends loops that store a box of the points of a stage, whose own axes are `whole`.
pub(super) fn fill(b: &mut Builder, results: &[Value], whole: &[Axis], Nest { axes, body }: Nest) {
    // With no elements, the other axes need not be gone through, however long they are.
    if axes.iter().any(|axis| axis.size().as_constant().is_some_and(|size| size <= 0)) {
        return;
    }
    let indices: Vec<_> = whole.iter().map(|axis| Expr::from(axis.var) - &axis.start).collect();
    b.loops(&axes, Mode::Parallel, |b| {
        for (&result, element) in results.iter().zip(b.splice(body)) {
            b.store(result, indices.clone(), element);
        }
    });
}
