//! `-profile`: the time of each kernel, beside its source and the work that it does.

use super::bench::show_seconds;
use crate::analysis::Cost;
use crate::diag::Source;
use crate::ir::Module;
use crate::jit::KernelTime;
use serde_json::{Value, json};
use std::fmt;

/// The kernels that ran, slowest first.
pub struct Profile<'s>(Vec<Row<'s>>);

struct Row<'s> {
    line: usize,
    text: &'s str,
    /// How many times it runs in one call of the entry function.
    runs: f64,
    /// The time for all of those.
    seconds: f64,
    gflop_per_second: f64,
    gbyte_per_second: f64,
}

impl<'s> Profile<'s> {
    /// Describes the `kernels` of the `lowered` module, after so many `calls` of its entry function.
    pub fn new(source: &'s Source, lowered: &Module, kernels: &[KernelTime], calls: usize) -> Self {
        let lines: Vec<_> = source.text().lines().collect();
        let row = |kernel: &KernelTime| {
            let func = lowered.func(&kernel.func).expect("a kernel is in the compiled module");
            let cost = Cost::of(&func.body.stmts[kernel.index], &func.values);
            let billions_per_second = |amount| amount * kernel.calls as f64 / kernel.seconds / 1e9;
            let (line, _) = source.position(kernel.span);
            Row {
                line,
                text: lines.get(line - 1).map_or("", |text| text.trim()),
                runs: kernel.calls as f64 / calls as f64,
                seconds: kernel.seconds / calls as f64,
                gflop_per_second: billions_per_second(cost.flops),
                gbyte_per_second: billions_per_second(cost.bytes),
            }
        };
        let mut rows: Vec<_> = kernels.iter().filter(|k| k.seconds > 0.0).map(row).collect();
        rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Self(rows)
    }

    pub fn to_json(&self) -> Value {
        let object = |row: &Row| {
            json!({
                "line": row.line,
                "runs": row.runs,
                "time_s": row.seconds,
                "gflop_per_s": row.gflop_per_second,
                "gb_per_s": row.gbyte_per_second,
            })
        };
        self.0.iter().map(object).collect()
    }
}

impl fmt::Display for Profile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: f64 = self.0.iter().map(|row| row.seconds).sum();
        writeln!(f, "      time   share   runs  GFLOP/s     GB/s   line  source")?;
        for Row { line, text, runs, seconds, gflop_per_second, gbyte_per_second } in &self.0 {
            let (time, share) = (show_seconds(*seconds), 100.0 * seconds / total);
            write!(f, "{time:>10} {share:6.1}% {runs:6.0} ")?;
            writeln!(f, "{gflop_per_second:8.1} {gbyte_per_second:8.1} {line:6}  {text}")?;
        }
        Ok(())
    }
}
