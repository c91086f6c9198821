//! `print<dataflow>` as JSON. A count is a number, or text if it mentions a size or is rough.

use super::{Findings, View, origin, place};
use crate::analysis::{Amount, StmtId, Work};
use serde_json::{Value as Json, json};

pub(super) fn function(view: &View, findings: &Findings) -> Json {
    let Findings { repeats, dead, path, peak, advice, reads } = findings;
    let (flow, func) = (view.flow, view.flow.func());
    let count = |amount: &Amount| match amount.as_constant().filter(|_| !amount.is_rough()) {
        Some(count) if count < u64::MAX as f64 => json!(count.round() as u64),
        _ => json!(amount.show(&func.values)),
    };
    let work = |work: &Work| json!({ "flops": count(&work.flops), "bytes": count(&work.bytes), "intensity": work.intensity() });
    let ids = |ids: &[StmtId]| ids.iter().map(|id| id.as_u32()).collect::<Json>();
    let is_short = view.is_short();
    let ops = flow.stmts().map(|(id, stmt)| {
        json!({
            "id": id.as_u32(),
            "line": view.line(stmt.span),
            "op": view.op(id),
            "parent": flow.parent(id).map(StmtId::as_u32),
            "work": work(flow.work(id)),
            "live_before": is_short.then(|| view.names(flow.live_variables(id).into_iter())),
            "available_before": is_short.then(|| ids(&flow.available_expressions(id))),
        })
    });
    let values = flow.values().map(|value| {
        json!({
            "name": view.value(value),
            "type": func.values.show_type(&func.values[value].ty),
            "definition": flow.definition(value).as_ref().map(origin),
            "uses": flow.uses(value).iter().map(place).collect::<Json>(),
        })
    });
    let reads = reads.iter().map(|read| {
        let from = read.reaching.as_ref().map(|all| all.iter().map(origin).collect::<Json>());
        json!({ "buffer": view.value(read.buffer), "read": place(&read.at), "from": from })
    });
    let repeats = repeats.iter().map(|it| {
        json!({ "op": it.stmt.as_u32(), "repeats": it.original.as_u32(), "saved": work(&it.saved) })
    });
    let advice = advice
        .iter()
        .map(|it| json!({ "pass": it.pass, "reason": it.reason, "ops": ids(&it.stmts) }));
    let fields = [
        ("name", json!(*func.name)),
        ("work", work(flow.total_work())),
        ("ops", ops.collect()),
        ("values", values.collect()),
        ("reaching_definitions", reads.collect()),
        ("common_subexpressions", repeats.collect()),
        ("dead_code", ids(dead)),
        ("critical_path", json!({ "ops": ids(&path.stmts), "flops": count(&path.flops) })),
        (
            "peak_memory",
            json!({
                "op": peak.stmt.map(StmtId::as_u32),
                "values": view.names(peak.values.iter().copied()),
                "bytes": count(&peak.bytes),
            }),
        ),
        ("recommendations", advice.collect()),
    ];
    fields.into_iter().collect()
}
