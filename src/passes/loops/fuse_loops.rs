//! Fuses each loop with the one before it, outermost first, which brings their inner loops together.

use super::sweep::*;
use crate::diag::Diagnostic;
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::transform::{Rewriter, fuse_loops, previous_loop};

pub const PASS: Pass = Pass::new(
    "fuse-loops",
    "Fuse loops that follow each other and have the same range",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loop", "loops", "func"], |module, cx, it| STEP.as_told(module, cx, it));

const STEP: Step =
    Step { verb: "fuse", idle: "no two such loops follow each other", is_top_down: true, run };

/// A longer body has more streams than a core can prefetch. The limit also keeps time linear, as
/// each fusion analyses all that was fused so far.
const MOST_UNASKED: usize = 128;

fn run(r: &mut Rewriter, stmt: &Stmt, each: &For, request: &Request) -> Outcome {
    let Some(position) = previous_loop(r) else { return Ok(None) };
    let Op::For(before) = &r.stmts[position].op else { unreachable!("it is a loop") };
    let var = before.axis.var;
    if request.is_directed() && request.position(var, r.values).is_none() {
        return Ok(None);
    }
    if !request.is_directed() && before.body.size() + each.body.size() > MOST_UNASKED {
        return Err(Diagnostic::error("with the loop before it, the body would be too long"));
    }
    let first = r.stmts[position].clone();
    let fused = fuse_loops(r, &first, stmt)?;
    let was_parallel = first.op.is_parallel_loop() || stmt.op.is_parallel_loop();
    if was_parallel && !fused.op.is_parallel_loop() && !request.is_directed() {
        return Err(Diagnostic::error("a parallel loop would become serial"));
    }
    r.stmts.remove(position);
    r.keep(fused);
    let [early, late] = [var, each.axis.var].map(|var| r.values.show_operand(var));
    Ok(Some(format!("fused `{late}` into the loop `{early}` before it")))
}
