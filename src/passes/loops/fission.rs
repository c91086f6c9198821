//! Cuts loops as finely as their dependences allow, innermost first, which makes nests perfect.

use super::sweep::*;
use crate::diag::Diagnostic;
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::transform::{Fission, Rewriter};

pub const PASS: Pass = Pass::new(
    "fission",
    "Give statements loops of their own, as far as their dependences allow",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loop", "loops", "func"], |module, cx, it| STEP.as_told(module, cx, it));

pub const STEP: Step =
    Step { verb: "split", idle: "its body is one computation", is_top_down: false, run };

/// Each part may repeat the index arithmetic of the whole body.
const MOST_PARTS: usize = 64;

fn run(r: &mut Rewriter, stmt: &Stmt, each: &For, _: &Request) -> Outcome {
    let plan = Fission::plan(r, stmt)?;
    match plan.parts.len() {
        0 | 1 => Ok(None),
        count @ ..=MOST_PARTS => {
            let results = plan.apply(r, each);
            r.replace(&stmt.results, &results);
            Ok(Some(format!("split `{}` into {count} loops", r.values.show_operand(each.axis.var))))
        }
        count => Err(Diagnostic::error(format!("{count} loops are too much code"))),
    }
}
