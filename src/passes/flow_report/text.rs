//! `print<dataflow>` as it reads in a terminal.

use super::{Findings, View, number, origin, place};
use crate::analysis::{Amount, Cost, StmtId, Work};
use crate::passes::table::columns;

/// A list in a line shows this many items. The JSON has them all.
const MOST_ITEMS: usize = 8;

pub(super) fn function(view: &View, findings: &Findings) -> String {
    let Findings { repeats, dead, path, peak, advice, reads } = findings;
    let (func, total) = (view.flow.func(), view.flow.total_work());
    let show = |amount: &Amount| amount.show(&func.values);
    let describe =
        |work: &Work| format!("{} flops, {} bytes", show(&work.flops), show(&work.bytes));
    let numbers = |ids: &[StmtId]| list(ids.iter().map(|&id| number(id)));
    let mut lines = vec![format!("@{}: {}", func.name, describe(total))];
    lines.extend(table(view));
    if total.flops.as_constant().is_none() || total.bytes.as_constant().is_none() {
        lines.push(format!("  (ratios and peaks take each size to be {})", Cost::GUESSED_TRIPS));
    }
    let mut section = |title: &str, items: Vec<String>| {
        lines.extend((!items.is_empty()).then(|| format!("  {title}:")));
        lines.extend(items.iter().map(|item| format!("    {item}")));
    };
    let reaching = reads.iter().map(|read| {
        let from = read.reaching.as_ref().map(|all| list(all.iter().map(origin)));
        let (buffer, from) = (view.value(read.buffer), from.unwrap_or("far back".into()));
        format!("{} reads {buffer} from {from}", place(&read.at))
    });
    section("reaching definitions", reaching.collect());
    let ops = || view.flow.stmts().map(|(id, _)| id).filter(|_| view.is_short());
    let live = ops().map(|id| {
        let names = view.flow.live_variables(id).into_iter().map(|value| view.value(value));
        (id, list(names))
    });
    let available = ops().map(|id| (id, numbers(&view.flow.available_expressions(id))));
    let before = |(id, set): (StmtId, String)| {
        (!set.is_empty()).then(|| format!("before {}: {set}", number(id)))
    };
    section("live variables", live.filter_map(before).collect());
    section("available expressions", available.filter_map(before).collect());
    let repeats = repeats.iter().map(|it| {
        format!("{} repeats {}: {}", number(it.stmt), number(it.original), describe(&it.saved))
    });
    section("common subexpressions", repeats.collect());
    section(
        "dead code",
        dead.iter().map(|&id| format!("{} {}", number(id), view.label(id))).collect(),
    );
    let chain = format!("{} flops through {}", show(&path.flops), numbers(&path.stmts));
    section("critical path", path.stmts.first().map(|_| chain).into_iter().collect());
    let held = peak.stmt.map(|id| {
        let names = list(peak.values.iter().map(|&value| view.value(value)));
        format!("{} bytes at {}, in {names}", show(&peak.bytes), number(id))
    });
    section("peak live memory", held.into_iter().collect());
    let advice = advice
        .iter()
        .map(|it| format!("-passes={}: {} ({})", it.pass, it.reason, numbers(&it.stmts)));
    section("recommendations", advice.collect());
    lines.join("\n") + "\n"
}

fn table(view: &View) -> Vec<String> {
    let (flow, values) = (view.flow, &view.flow.func().values);
    let mut rows =
        vec![["", "line", "op", "flops", "bytes", "flops/byte", "used by"].map(String::from)];
    for (id, stmt) in flow.stmts() {
        let work = flow.work(id);
        let depth = std::iter::successors(flow.parent(id), |&id| flow.parent(id)).count();
        let uses: Vec<_> = stmt.results.iter().flat_map(|&result| flow.uses(result)).collect();
        rows.push([
            number(id),
            view.line(stmt.span).map_or("-".into(), |line| line.to_string()),
            "  ".repeat(depth) + &view.label(id),
            work.flops.show(values),
            work.bytes.show(values),
            work.intensity().map_or("-".into(), |ratio| format!("{ratio:.2}")),
            list(uses.into_iter().map(place)),
        ]);
    }
    columns(&rows)
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MOST_ITEMS);
    let shown = items.take(MOST_ITEMS).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}
