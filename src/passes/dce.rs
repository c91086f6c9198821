//! Dead code elimination: deletes what no result, `mut` argument or check depends on.

use super::{Context, Pass, Run};
use crate::ir::Func;
use crate::transform::remove_dead_code;

pub const PASS: Pass = Pass::new(
    "dce",
    "Delete the statements, carried values and results that nobody uses",
    Run::Func(run),
);

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    remove_dead_code(func).into_iter().for_each(|span| cx.passed(span, "deleted dead code"));
}
