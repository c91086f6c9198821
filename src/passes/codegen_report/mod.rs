//! `print<codegen>`: what the machine code of each kernel and each source line is made of.

mod analyzer;

pub use analyzer::{Bound, CodeCounts, CodeGenerationAnalyzer, KernelCode, LineCode};

use super::table::{cell, columns};
use super::{Context, Pass, Report, Run};
use crate::diag::{Result, Source};
use crate::ir::Module;
use serde_json::{Value as Json, json};

pub const PRINT: Pass = Pass::new(
    "print<codegen>",
    "Report the machine code of each kernel and source line: vectors, spills, calls and checks",
    Run::Module(print),
);

const HEADINGS: [&str; 11] = [
    "line", "bytes", "width", "vector", "FMAs", "gathers", "spills", "checks", "bound", "calls",
    "source",
];

/// So many characters of a source line are shown.
const MOST_SOURCE: usize = 48;

fn print(module: &mut Module, cx: &mut Context) -> Result<()> {
    let no_source = Source::new("", "");
    let source = cx.source.as_ref().unwrap_or(&no_source);
    let kernels = CodeGenerationAnalyzer::new(cx.target.clone()).analyze(module, source)?;
    let (cpu, vector_bits) = (&cx.target.cpu, 8 * cx.target.vector_bytes);
    let lines: Vec<_> = source.text().lines().collect();
    let mut text = format!("machine code for {cpu}, whose vectors have {vector_bits} bits\n");
    text.extend(kernels.iter().map(|kernel| show(kernel, &lines)));
    let kernels: Json = kernels.iter().map(describe).collect();
    let json =
        json!({ "report": "codegen", "cpu": cpu, "vector_bits": vector_bits, "kernels": kernels });
    cx.reports.push(Report { text, json });
    Ok(())
}

fn show(kernel: &KernelCode, source: &[&str]) -> String {
    let sites: Vec<_> = kernel.sites.iter().map(usize::to_string).collect();
    let noun = if sites.len() == 1 { "line" } else { "lines" };
    let mut rows = vec![HEADINGS.map(String::from)];
    for LineCode { line, counts } in &kernel.lines {
        let text = source.get(line - 1).map_or("", |text| text.trim());
        rows.push(row(line.to_string(), counts, text.chars().take(MOST_SOURCE).collect()));
    }
    rows.push(row("all".into(), &kernel.counts, String::new()));
    format!(
        "\n{}, from {noun} {}:\n{}\n",
        kernel.symbol,
        sites.join(", "),
        columns(&rows).join("\n")
    )
}

fn row(line: String, counts: &CodeCounts, source: String) -> [String; HEADINGS.len()] {
    let calls: Vec<_> =
        counts.calls.iter().map(|(name, count)| format!("{count} {name}")).collect();
    let width = match counts.vector_bits {
        None if counts.arithmetic > 0 => "scalar".into(),
        bits => cell(&json!(bits)),
    };
    [
        line,
        counts.bytes.to_string(),
        width,
        cell(&json!(counts.vector_share().map(|share| format!("{:.0}%", 100.0 * share)))),
        counts.fmas.to_string(),
        counts.gathers.to_string(),
        counts.spills.to_string(),
        counts.bounds_checks.to_string(),
        cell(&json!(counts.bound.map(Bound::name))),
        if calls.is_empty() { "-".into() } else { calls.join(", ") },
        source,
    ]
}

fn describe(kernel: &KernelCode) -> Json {
    let line = |LineCode { line, counts }: &LineCode| {
        let mut object = describe_counts(counts);
        object["line"] = json!(line);
        object
    };
    let mut object = describe_counts(&kernel.counts);
    object["symbol"] = json!(*kernel.symbol);
    object["sites"] = json!(kernel.sites);
    object["lines"] = kernel.lines.iter().map(line).collect();
    object
}

fn describe_counts(counts: &CodeCounts) -> Json {
    json!({
        "code_bytes": counts.bytes,
        "instructions": counts.instructions,
        "arithmetic": counts.arithmetic,
        "vector_arithmetic": counts.vector_arithmetic,
        "vector_share": counts.vector_share(),
        "vector_bits": counts.vector_bits,
        "fmas": counts.fmas,
        "gathers": counts.gathers,
        "spills": counts.spills,
        "calls": counts.calls,
        "bounds_checks": counts.bounds_checks,
        "other_checks": counts.other_checks,
        "bound": counts.bound.map(Bound::name),
    })
}
