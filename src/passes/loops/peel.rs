//! Peels the first or last iteration off a loop whose body treats it specially.

use super::sweep::*;
use crate::analysis::Condition;
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::transform::{End, Rewriter, peel};

pub const PASS: Pass = Pass::new(
    "peel",
    "Peel the first or last iteration off loops that test for it, so that `fold` can drop the test",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loop", "loops", "first", "last", "func"], |module, cx, it| {
    STEP.as_told(module, cx, it)
});

pub const STEP: Step =
    Step { verb: "peel", idle: "there is nothing to do", is_top_down: false, run };

/// Each end of each loop in a nest adds a copy, so the copies must be short.
const MOST_UNASKED: usize = 512;

/// Each peeled iteration nests the rest of the loop one `if` deeper.
const MOST_PEELED: usize = 32;

fn run(r: &mut Rewriter, stmt: &Stmt, each: &For, request: &Request) -> Outcome {
    let asked = [End::First, End::Last].into_iter().zip(request.ends);
    let mut ends: Vec<_> = asked
        .flat_map(|(end, count)| std::iter::repeat_n(end, count.unwrap_or(0) as usize))
        .collect();
    let most = if request.is_directed() { MOST_STATEMENTS } else { MOST_UNASKED };
    if ends.is_empty() {
        ends = special_ends(r, each);
    }
    if ends.is_empty() && request.is_directed() {
        ends.push(End::First);
    }
    match ends.len() {
        0 => return Ok(None),
        1..=MOST_PEELED => check_growth(each, ends.len() as i64, most)?,
        _ => {
            return Err(crate::diag::Diagnostic::error(format!(
                "at most {MOST_PEELED} iterations can be peeled"
            )));
        }
    }
    let results = peel(r, each, &ends)?;
    r.replace(&stmt.results, &results);
    let parts = ends.chunk_by(End::eq).map(|same| {
        format!("{} off the {}", same.len(), if same[0] == End::First { "start" } else { "end" })
    });
    let parts = parts.collect::<Vec<_>>().join(" and ");
    Ok(Some(format!("peeled {parts} of `{}`", r.values.show_operand(each.axis.var))))
}

/// The ends of a loop without which more of its comparisons have a known outcome.
fn special_ends(r: &mut Rewriter, each: &For) -> Vec<End> {
    let mut tests = Vec::new();
    each.body.walk(&mut |stmt| match r.facts.read_condition(&stmt.op, r.values) {
        Some(Condition::Compare(op, a, b)) if (&a - &b).uses(each.axis.var) => {
            tests.push((op, a, b))
        }
        _ => {}
    });
    if tests.is_empty() || !each.step.is(1) {
        return Vec::new();
    }
    let mut decided = |axis: Axis| {
        let range = Op::For(Box::new(For::new(axis, Mode::Serial, Block::default())));
        let scope = r.facts.enter(&range, 0, r.b.values);
        let count = tests.iter().filter_map(|(op, a, b)| r.facts.decide(*op, a, b)).count();
        r.facts.leave(scope);
        count
    };
    let without = [End::First, End::Last].map(|end| decided(end.remove_from(&each.axis)));
    // This comes last, since the facts keep the range that they were last told.
    let with_all = decided(each.axis.clone());
    let [low, high] = without.map(|count| count > with_all);
    let (first, last) = if each.reverse { (high, low) } else { (low, high) };
    first.then_some(End::First).into_iter().chain(last.then_some(End::Last)).collect()
}
