//! How many lanes the vectors of a loop or a reduction have.

use crate::analysis::{Stride, Variance};
use crate::ir::*;
use crate::target::Target;
use crate::transform::vector_obstacle;

/// How many registers a vector may take before it is narrowed, and in how long a body.
const MOST_PACKED_REGISTERS: usize = 4;
const MOST_PACKED_STATEMENTS: usize = 8;

/// How many iterations of `var` fit a vector: as many as of the widest data that varies with it,
/// in the reductions if there are any. Index arithmetic does not count. A short body that narrows
/// its data takes more, since several registers pack into one as fast as one does alone.
pub fn lanes_for(
    var: Value,
    body: &Block,
    variance: &Variance,
    values: &Values,
    target: &Target,
) -> u16 {
    let bit = variance.of_value(var);
    let widest = |block: &Block| {
        let mut widest = None;
        block.walk(&mut |stmt| {
            let elem = match &stmt.op {
                Op::Load(access) | Op::Store(access, _) => values.elem(access.base),
                Op::Map(..) if values.elem(stmt.result()) != Elem::I64 => {
                    values.elem(stmt.result())
                }
                _ => return,
            };
            if variance.of_stmt(stmt) & bit != 0 {
                widest = widest.max(Some(elem.computed_in().bytes()));
            }
        });
        widest
    };
    let reductions = body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Reduce(..)));
    let bytes =
        reductions.filter_map(|stmt| widest(&stmt.op.blocks()[0])).max().or_else(|| widest(body));
    let bytes = bytes.unwrap_or(Elem::I64.bytes());
    let is_light = body.stmts.len() <= MOST_PACKED_STATEMENTS && body.size() == body.stmts.len();
    let stored = body.stmts.iter().filter_map(|stmt| match &stmt.op {
        Op::Store(access, _) if is_light => Some(values.elem(access.base).computed_in().bytes()),
        _ => None,
    });
    target.lanes(stored.max().unwrap_or(bytes).clamp(bytes.div_ceil(MOST_PACKED_REGISTERS), bytes))
        as u16
}

/// The lanes to spread a reduction's last axis over, if that is possible and worth it.
pub fn reduction_lanes(nest: &Nest, values: &Values, target: &Target) -> Option<u16> {
    let axis = nest.axes.last()?;
    let variance = Variance::of(&[axis.var], &nest.body);
    let lanes = lanes_for(axis.var, &nest.body, &variance, values, target);
    let (mut scattered, mut others) = (0, 0);
    nest.body.walk(&mut |stmt| match stmt.op.access() {
        Some(access) if variance.stride(access, axis.var, values) == Stride::Other => {
            scattered += 1
        }
        _ => others += 1,
    });
    let is_long = axis.size().constant_limit().is_none_or(|size| size > i64::from(lanes) / 2 + 1);
    let is_possible = vector_obstacle(axis.var, &nest.body, &variance, values).is_none();
    (is_long && is_possible && scattered <= others).then_some(lanes)
}
