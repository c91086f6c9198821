//! `print<layout>`: the size, padding, strides and place of each parameter, tensor and buffer.

use super::table::{cell, columns};
use super::{Context, Pass, Report, Run, plan_memory};
use crate::analysis::layout::MemoryLayoutOptimizer;
use crate::diag::{Result, Source};
use crate::ir::*;
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

pub const PRINT: Pass = Pass::new(
    "print<layout>",
    "Report the size, padding, strides and arena offset of each parameter and buffer",
    Run::Module(print),
);

/// The heading of each column, and its key in JSON.
const COLUMNS: [(&str, &str); 10] = [
    ("value", "name"),
    ("line", "line"),
    ("kind", "kind"),
    ("type", "type"),
    ("size", "original_size"),
    ("aligned", "aligned_size"),
    ("padding", "padding"),
    ("strides", "strides"),
    ("align", "alignment"),
    ("offset", "offset"),
];

fn print(module: &mut Module, cx: &mut Context) -> Result<()> {
    let functions: Vec<_> = module.funcs.iter().map(|func| describe(func, cx)).collect();
    let text = functions.iter().map(show).collect::<Vec<_>>().join("\n");
    cx.reports.push(Report { text, json: json!({ "report": "layout", "functions": functions }) });
    Ok(())
}

fn describe(func: &Func, cx: &Context) -> Json {
    let is_planned = func.has_planned_memory();
    let mut planned = func.clone();
    if !is_planned {
        plan_memory::run(&mut planned, &mut Context::new(cx.target.clone(), cx.strict));
    }
    let mut arenas = Arenas::default();
    arenas.add(&planned.body, &planned.values, false);

    let row = |value, kind, align| {
        let mut row = describe_value(&func.values, value, align, cx.source.as_ref());
        let (offset, is_per_thread) = arenas.places.get(&value).copied().unzip();
        row["kind"] = json!(if is_per_thread == Some(true) { "thread buffer" } else { kind });
        row["offset"] = json!(offset);
        row
    };
    let mut rows: Vec<_> = func.params.iter().map(|&param| row(param, "parameter", None)).collect();
    func.body.walk(&mut |stmt| {
        let (kind, align) = match &stmt.op {
            Op::Alloc(alloc) => ("buffer", alloc.align),
            Op::Const(_) => ("constant", None),
            Op::View(..) => ("view", None),
            _ => ("tensor", None),
        };
        let in_memory = stmt.results.iter().filter(|&&result| func.values[result].ty.in_memory());
        rows.extend(in_memory.map(|&result| row(result, kind, align)));
    });
    json!({
        "name": *func.name,
        "values": rows,
        "is_planned": is_planned,
        "arena_size": arenas.bytes[0],
        "thread_arena_size": arenas.bytes[1],
    })
}

/// Where sizes are not constant, a count is the text of an expression, and the padding is unknown.
fn describe_value(
    values: &Values,
    value: Value,
    align: Option<usize>,
    source: Option<&Source>,
) -> Json {
    let ValueData { ty, span, .. } = &values[value];
    let optimizer = align.and_then(|it| MemoryLayoutOptimizer::new(it).ok()).unwrap_or_default();
    let mut row = match ty
        .static_shape()
        .map(|shape| optimizer.optimize_layout_for(ty.elem, &shape))
    {
        Some(Ok(layout)) => json!({
            "original_size": layout.original_size,
            "aligned_size": layout.aligned_size,
            "padding": layout.padding,
            "strides": layout.strides,
        }),
        Some(Err(_)) => json!({ "original_size": "too large" }),
        None => {
            let count = |it: Expr| {
                it.as_constant().map_or_else(|| json!(values.show_expr(&it)), Json::from)
            };
            let elements = |first: usize| ty.shape()[first..].iter().product::<Expr>();
            let strides: Json = (1..=ty.rank()).map(|axis| count(elements(axis))).collect();
            json!({ "original_size": count(elements(0) * ty.elem.bytes() as i64), "strides": strides })
        }
    };
    row["name"] = json!(values.show_operand(value));
    row["line"] = json!(source.map(|source| source.position(*span).0));
    row["type"] = json!(values.show_type(ty));
    row["alignment"] = json!(optimizer.alignment());
    row
}

/// The buffers that have offsets.
#[derive(Default)]
struct Arenas {
    /// Each one's offset, and whether each thread has its own.
    places: FxHashMap<Value, (usize, bool)>,
    /// The size of the function's arena, and of the largest that a thread has.
    bytes: [usize; 2],
}

impl Arenas {
    fn add(&mut self, block: &Block, values: &Values, is_per_thread: bool) {
        for stmt in &block.stmts {
            if let Op::Alloc(Alloc { offset: Some(offset), .. }) = stmt.op {
                let end = offset + values[stmt.result()].ty.static_bytes().unwrap_or(0);
                let bytes = &mut self.bytes[usize::from(is_per_thread)];
                *bytes = end.max(*bytes);
                self.places.insert(stmt.result(), (offset, is_per_thread));
            }
            let forks = matches!(&stmt.op, Op::For(each) if each.mode == Mode::Threads);
            stmt.op
                .blocks()
                .iter()
                .for_each(|inner| self.add(inner, values, is_per_thread || forks));
        }
    }
}

fn show(function: &Json) -> String {
    let mut title = format!("@{}", cell(&function["name"]));
    for (key, whose) in [("arena_size", ""), ("thread_arena_size", " for each thread")] {
        if function[key] != 0 {
            title += &format!(", with an arena of {} bytes{whose}", function[key]);
        }
    }
    let values = function["values"].as_array().map_or(&[][..], Vec::as_slice);
    if function["is_planned"] == false && values.iter().any(|row| !row["offset"].is_null()) {
        title += ", as `plan-memory` would place the buffers";
    }
    let mut rows = vec![COLUMNS.map(|(heading, _)| heading.to_owned())];
    rows.extend(values.iter().map(|row| COLUMNS.map(|(_, key)| cell(&row[key]))));
    format!("{title}\n{}\n", columns(&rows).join("\n"))
}
