//! Dead code elimination: deletes statements whose results nobody uses and that do nothing else.

use super::{Context, Pass, Run};
use crate::analysis::Effects;
use crate::ir::{Block, Func, Op, Stmt, Value, Values};
use cranelift_entity::EntitySet;

pub const PASS: Pass =
    Pass::new("dce", "Delete statements whose results nobody uses", Run::Func(run));

pub(super) fn run(func: &mut Func, _: &mut Context) {
    sweep(&mut func.body, &func.values, &mut EntitySet::new());
}

/// Goes backward, so that all uses of a statement's results are seen before it is.
fn sweep(block: &mut Block, values: &Values, used: &mut EntitySet<Value>) {
    used.extend(block.exit.operands.iter().filter_map(|operand| operand.as_value()));
    block.stmts.reverse();
    block.stmts.retain_mut(|stmt| {
        if !stmt.results.iter().any(|&result| used.contains(result)) && is_removable(stmt, values) {
            return false;
        }
        stmt.op.blocks_mut().iter_mut().rev().for_each(|inner| sweep(inner, values, used));
        stmt.op.direct_uses(|value| _ = used.insert(value));
        true
    });
    block.stmts.reverse();
}

/// An error may go only along with a value, and a `while` loop that never ends must stay.
fn is_removable(stmt: &Stmt, values: &Values) -> bool {
    let effects = Effects::of(stmt, values);
    let has_lasting_check =
        || stmt.results.is_empty() || stmt.any(&mut |inner| matches!(inner.op, Op::While(_)));
    effects.writes.is_empty() && !effects.may_return && !(effects.may_fail && has_lasting_check())
}
