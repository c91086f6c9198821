//! Skews nests until no dependence runs backward in any loop, after which they can be tiled.

use super::interchange::DEEPEST;
use super::sweep::*;
use crate::diag::{Diagnostic, Result};
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::transform::{Reordering, Rewriter};

pub const PASS: Pass = Pass::new(
    "skew",
    "Shift inner loops by outer ones, where that lets a nest be tiled or interchanged",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loops", "factor", "func"], |module, cx, options| {
    let request = Request::parse(options, cx)?;
    match request.loops.len() {
        1 => Err(options.error("loops", "needs an outer loop and one inside it")),
        _ => STEP.as_requested(&request, module, cx, options),
    }
});

const STEP: Step = Step { verb: "skew", idle: "they are not nested", is_top_down: true, run };

/// A steeper skew leaves tiles mostly empty.
const STEEPEST: i64 = 64;

fn run(r: &mut Rewriter, stmt: &Stmt, _: &For, request: &Request) -> Outcome {
    let named = if request.is_directed() { Some(request.levels(stmt, r.values)?) } else { None };
    let depth = named
        .as_ref()
        .map_or_else(|| Reordering::nest(stmt, r.values).len().min(DEEPEST), Vec::len);
    if depth < 2 {
        return Ok(None);
    }
    let nest = Reordering::of(r, stmt, depth)?;
    let factors = match named {
        // Each inner loop that is named is shifted by the outermost.
        Some(levels) => {
            let shift =
                |at: usize| (at > 0 && levels[at].is_some()).then(|| request.factor.unwrap_or(1));
            (0..depth).map(|at| shift(at).into_iter().collect()).collect()
        }
        None => least_factors(&nest, request.strict, r.values)?,
    };
    let vars = nest.band.vars().into_iter().zip(&factors);
    let shifted: Vec<_> = vars.filter(|it| it.1.iter().any(|&by| by != 0)).map(|it| it.0).collect();
    if shifted.is_empty() {
        return Ok(None);
    }
    nest.skew(r, &factors)?.emit(r);
    Ok(Some(format!("skewed {}", show_loops(&shifted, r.values))))
}

/// For each level, the least multiples of the outer ones that leave no distance negative.
fn least_factors(nest: &Reordering, strict: bool, values: &Values) -> Result<Vec<Vec<i64>>> {
    let (vars, found) = (nest.band.vars(), &nest.dependences);
    let binding = found.carried_in(&vars).filter(|each| each.binds(strict));
    // Each dependence, and its least distances in the levels skewed so far.
    let mut skewed: Vec<_> = binding.map(|each| (each, Vec::<i64>::new())).collect();
    let mut factors = Vec::new();
    for level in 0..vars.len() {
        let mut multiples = vec![0; level];
        for (each, outer) in &skewed {
            let Some(least) = each.distances[level].least.filter(|&it| it >= -STEEPEST) else {
                let reason =
                    Diagnostic::error("a dependence reaches too far back in an inner loop");
                return Err(found.explain(each, reason, values));
            };
            if let Some(carrier) = each.carrier.filter(|_| least < 0) {
                multiples[carrier] = multiples[carrier].max(-least.div_euclid(outer[carrier]));
            }
        }
        for (each, outer) in &mut skewed {
            let shifts = multiples.iter().zip(&*outer).map(|(by, it)| it.saturating_mul(*by));
            outer.push(shifts.fold(each.distances[level].least.unwrap_or(0), i64::saturating_add));
        }
        factors.push(multiples);
    }
    Ok(factors)
}
