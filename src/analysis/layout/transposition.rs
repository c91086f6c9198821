//! Recognises a stage or a loop nest that only copies a tensor with its axes in another order.

use super::Arrangement;
use crate::ir::*;

/// The fact that each element of a tensor or a buffer is one of the immutable `source`.
#[derive(Clone, Debug)]
pub struct Transposition {
    /// The tensor that is copied.
    pub source: Value,
    /// Where each element of the copy is in it.
    pub arrangement: Arrangement,
}

impl Transposition {
    /// The tensor or buffer that `stmt` fills with a transposition, if that is all that it does.
    pub(super) fn of(stmt: &Stmt, values: &Values) -> Option<(Value, Self)> {
        let (target, axes, load) = match &stmt.op {
            Op::Stage(Nest { axes, body }) => match &body.stmts[..] {
                [load] if body.exit.operands.len() == 1 && gives(load, body.exit.operands[0]) => {
                    (stmt.result(), axes.iter().collect(), load)
                }
                _ => return None,
            },
            _ => copying_loops(stmt)?,
        };
        let Op::Load(load) = &load.op else { return None };
        let order = positions(&load.indices, &axes)?;
        let covers = |(axis, size): (&&Axis, &Expr)| axis.start.is(0) && axis.end == *size;
        let fills = axes.iter().zip(values.shape(target)).all(covers);
        let can_fail = stmt.any(&mut |inner| inner.op.access().is_some_and(|it| !it.in_bounds));
        let is_valid = fills && !can_fail && !values[load.base].ty.is_buffer();
        is_valid
            .then(|| (target, Self { source: load.base, arrangement: Arrangement::of_axes(order) }))
    }
}

/// For a perfect nest that stores one statement's result: the buffer, the loop along each of its
/// axes, and that statement.
fn copying_loops(mut stmt: &Stmt) -> Option<(Value, Vec<&Axis>, &Stmt)> {
    let mut loops = Vec::new();
    while let Op::For(each) = &stmt.op
        && each.step.is(1)
        && !each.body.exit.returns
        && loops.len() < MOST_AXES
    {
        loops.push(&each.axis);
        match &each.body.stmts[..] {
            [inner] => stmt = inner,
            [load, Stmt { op: Op::Store(store, stored), .. }] if gives(load, *stored) => {
                let axes = positions(&store.indices, &loops)?.into_iter().map(|at| loops[at]);
                return Some((store.base, axes.collect(), load));
            }
            _ => break,
        }
    }
    None
}

fn gives(stmt: &Stmt, operand: Operand) -> bool {
    stmt.results.first().is_some_and(|&result| operand == result.into())
}

/// Which of the `axes` each index is the variable of, if each axis has exactly one.
fn positions(indices: &[Expr], axes: &[&Axis]) -> Option<Vec<usize>> {
    let position = |index: &Expr| axes.iter().position(|axis| index.as_value() == Some(axis.var));
    let order: Vec<_> = indices.iter().map(position).collect::<Option<_>>()?;
    (order.len() == axes.len() && (0..axes.len()).all(|at| order.contains(&at))).then_some(order)
}
