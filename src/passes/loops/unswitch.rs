//! Moves invariant conditions out of loops, innermost first, so that they can rise through several.

use super::sweep::*;
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::transform::{Invariant, Rewriter, unswitch};

pub const PASS: Pass = Pass::new(
    "unswitch",
    "Test invariant conditions outside loops, with a copy of the loop for each outcome",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loop", "loops", "func"], |module, cx, it| STEP.as_told(module, cx, it));

pub const STEP: Step =
    Step { verb: "unswitch", idle: "no condition in it is invariant", is_top_down: false, run };

/// Each condition doubles the loop: it may have this many, and grow to this many statements.
const MOST_CONDITIONS: usize = 3;
const MOST_UNASKED: usize = 1024;

fn run(r: &mut Rewriter, stmt: &Stmt, each: &For, request: &Request) -> Outcome {
    if Invariant::find(each, r.values).is_none() {
        return Ok(None);
    }
    let most = if request.is_directed() { MOST_STATEMENTS } else { MOST_UNASKED };
    check_growth(each, 2, most)?;
    let fits = |&count: &usize| check_growth(each, 1 << count, most).is_ok();
    let results = unswitch(r, each.clone(), (1..=MOST_CONDITIONS).take_while(fits).count());
    r.replace(&stmt.results, &results);
    Ok(Some(format!("moved a condition out of `{}`", r.values.show_operand(each.axis.var))))
}
