//! Unrolls short loops fully, and other innermost loops partly.

use super::sweep::*;
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::transform::{Rewriter, constant_trips, unroll};

pub const PASS: Pass = Pass::new(
    "unroll",
    "Unroll loops of up to 8 iterations fully, and other innermost loops partly",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loop", "loops", "factor", "func"], |module, cx, it| STEP.as_told(module, cx, it));

const STEP: Step = Step { verb: "unroll", idle: "there is nothing to do", is_top_down: false, run };

/// The most iterations that are unrolled fully, and the most statements that this may make.
const SHORT: i64 = 8;
const MOST_WHEN_FULL: usize = 4096;

/// Four copies hide most of a loop's overhead, and a long body has none to speak of.
const FACTOR: i64 = 4;
const MOST_WHEN_PARTIAL: usize = 512;

fn run(r: &mut Rewriter, stmt: &Stmt, each: &For, request: &Request) -> Outcome {
    let trips = constant_trips(each, &r.facts, r.values);
    let (factor, most) = match (request.factor, trips) {
        (factor, _) if request.is_directed() => {
            let tile = each.axis.size().constant_limit().filter(|&it| it > 0 && each.step.is(1));
            (factor.or(trips).or(tile).unwrap_or(FACTOR), MOST_STATEMENTS)
        }
        // These are for `vectorize` to write out.
        _ if matches!(each.mode, Mode::Jam | Mode::Vector) => return Ok(None),
        (None, Some(trips @ ..=SHORT)) => (trips, MOST_WHEN_FULL),
        _ if !is_innermost(each) => return Ok(None),
        (Some(factor), _) => (factor, MOST_STATEMENTS),
        (None, _) => (FACTOR, MOST_WHEN_PARTIAL),
    };
    check_growth(each, trips.map_or(factor, |trips| trips.min(factor)), most)?;
    let results = unroll(r, each, factor)?;
    r.replace(&stmt.results, &results);
    let name = r.values.show_operand(each.axis.var);
    Ok(Some(match trips.filter(|&trips| trips <= factor) {
        Some(_) => format!("unrolled `{name}` fully"),
        None => format!("unrolled `{name}` by {factor}"),
    }))
}
