//! The `i64` parameters that act as sizes, as they do in code ported from C.

use super::Facts;
use crate::ir::{Axis, Expr, Func, Op, Part, Type, Value};
use rustc_hash::FxHashSet;

/// The positions of the parameters that are in a shape, are a stride in an index, or bound a loop
/// whose variable is in an index. A count of time steps, or an offset, is none of those.
pub fn size_parameters(func: &Func) -> Vec<usize> {
    let is_index = |param: &Value| func.values[*param].ty == Type::INDEX;
    if !func.params.iter().any(is_index) {
        return Vec::new();
    }
    let facts = Facts::of_definitions(func);
    let collect = |into: &mut FxHashSet<Value>, expr: &Expr| {
        facts.resolve(expr, &func.values).any_value(|value| {
            into.insert(value);
            false
        });
    };
    let (mut sizes, mut indexing) = (FxHashSet::default(), FxHashSet::default());
    let mut axes: Vec<&Axis> = Vec::new();
    func.params
        .iter()
        .flat_map(|&param| func.values.shape(param))
        .for_each(|size| collect(&mut sizes, size));
    func.body.walk(&mut |stmt| {
        stmt.results
            .iter()
            .flat_map(|&result| func.values.shape(result))
            .for_each(|size| collect(&mut sizes, size));
        match &stmt.op {
            Op::For(each) => axes.push(&each.axis),
            Op::Reduce(_, nest) => axes.extend(&nest.axes),
            Op::Load(_) | Op::Store(..) => stmt.op.parts(|part| {
                let Part::Expr(index) = part else { return };
                collect(&mut indexing, index);
                let index = facts.resolve(index, &func.values);
                let products = index.terms().iter().filter(|term| term.factors.len() > 1);
                products.for_each(|term| collect(&mut sizes, &term.clone().into()));
            }),
            _ => {}
        }
    });
    for axis in axes.into_iter().filter(|axis| indexing.contains(&axis.var)) {
        collect(&mut sizes, &axis.end);
    }
    (0..func.params.len())
        .filter(|&at| is_index(&func.params[at]) && sizes.contains(&func.params[at]))
        .collect()
}
