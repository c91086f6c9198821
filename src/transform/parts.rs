//! Takes reductions a part of their first axis at a time, and then reduces the parts' results.

use super::{Band, Level};
use crate::ir::*;
use crate::target::Target;

/// Whether a statement is a reduction that may be taken in parts, and the size of its first axis.
pub fn divisible_size(stmt: &Stmt, values: &Values, strict: bool) -> Option<i64> {
    let (Op::Reduce(_, nest), &[total]) = (&stmt.op, &stmt.results[..]) else { return None };
    let ty = &values[total].ty;
    let is_free = *ty == Type::scalar(ty.elem.computed_in()) && !(strict && ty.elem.is_float());
    nest.axes[0].size().as_constant().filter(|&size| is_free && size > 0)
}

/// Appends one loop over parts of about `length` for `reductions` of the same
/// [size](divisible_size), and defines their results.
pub fn reduce_in_parts(b: &mut Builder, reductions: &[Stmt], length: i64, mode: Mode) {
    let nests = reductions.iter().map(|stmt| match &stmt.op {
        Op::Reduce(combiner, nest) => (*combiner, nest, stmt),
        _ => unreachable!("these are reductions"),
    });
    let nests: Vec<_> = nests.collect();
    let axes = &nests[0].1.axes;
    // Parts of a single axis start on a cache line, so that their vectors are as aligned as the whole.
    let grain = if axes.len() == 1 { Target::CACHE_LINE as u64 } else { 1 };
    let length = (length as u64).next_multiple_of(grain) as i64;
    let (parts, within) = b.split_axis(&axes[0], length, ["part", "in"]);
    let shape = [parts.end.clone()];
    let alloc = |stmt: &Stmt| b.alloc(b.values.elem(stmt.result()), &shape[..], false);
    let partials: Vec<_> = reductions.iter().map(alloc).collect();
    let body = b.effects(|b| {
        for (&(combiner, nest, stmt), &partial) in nests.iter().zip(&partials) {
            let (mut part, var) =
                (nest.clone(), b.value(Type::INDEX, b.values[within.var].name.clone()));
            let whole = std::mem::replace(&mut part.axes[0], Axis { var, ..within.clone() });
            let index = whole.start + Expr::from(parts.var) * length + var;
            b.span = stmt.span;
            b.substitute(&mut part.axes, &mut part.body, whole.var, index);
            let result = b.emit(Op::Reduce(combiner, part), b.values.ty(stmt.result()));
            b.store(partial, vec![parts.var.into()], result.into());
        }
    });
    Band { levels: vec![Level { axis: parts, mode }], body }.emit(b);
    for ((combiner, _, stmt), partial) in nests.into_iter().zip(partials) {
        b.span = stmt.span;
        let total = b.reduce(combiner, &shape, |b, at| b.load(partial, at.to_vec()));
        b.define(&stmt.results, Op::Map(ScalarOp::Copy, [total].into()));
    }
}
