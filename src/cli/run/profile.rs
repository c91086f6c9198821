//! `-profile`: the time of each kernel, beside its source and the work that it does.

use super::bench::show_seconds;
use super::limits::Limits;
use crate::analysis::Cost;
use crate::diag::Source;
use crate::ir::{Elem, Module, Op, Stmt};
use crate::jit::{Error, KernelTime};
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
    /// There are none where only the run could tell how much work it did.
    rates: Option<[Rate; 2]>,
}

/// Billions a second, of flops or of bytes.
#[derive(Clone, Copy)]
struct Rate {
    reached: f64,
    /// The most that this machine was measured to do, on such data.
    peak: f64,
}

/// The rates, and how near the nearer is to its limit.
fn show_rates([flops, bytes]: [Rate; 2]) -> String {
    let share = |rate: Rate| 100.0 * rate.reached / rate.peak;
    let (rate, unit) =
        if share(flops) > share(bytes) { (flops, "GFLOP/s") } else { (bytes, "GB/s") };
    let limit = format!("{:.0}% of {:.0} {unit}", share(rate), rate.peak);
    format!("{:8.1} {:8.1} {limit:>20}", flops.reached, bytes.reached)
}

impl<'s> Profile<'s> {
    /// Describes the `kernels` of the `lowered` module, after so many `calls` of its entry function.
    pub fn new(
        source: &'s Source,
        lowered: &Module,
        kernels: &[KernelTime],
        calls: usize,
        limits: &mut Limits,
    ) -> Result<Self, Error> {
        let lines: Vec<_> = source.text().lines().collect();
        let row = |kernel: &KernelTime| {
            let func = lowered.func(&kernel.func).expect("a kernel is in the compiled module");
            let stmt = &func.body.stmts[kernel.index];
            let cost = Cost::of(stmt, &func.values);
            let loads_f64 = |it: &Stmt| matches!(&it.op, Op::Load(access) if func.values.elem(access.base) == Elem::F64);
            let float = if stmt.any(&mut { loads_f64 }) { Elem::F64 } else { Elem::F32 };
            let rate = |amount: f64, peak: f64| Rate {
                reached: amount * kernel.calls as f64 / kernel.seconds / 1e9,
                peak: peak / 1e9,
            };
            let rates = match cost.is_guess || cost.may_skip_loops {
                true => None,
                false => Some([
                    rate(cost.flops, limits.flops(float)),
                    rate(cost.bytes, limits.bandwidth(cost.bytes)?),
                ]),
            };
            let (line, _) = source.position(kernel.span);
            Ok(Row {
                line,
                text: lines.get(line - 1).map_or("", |text| text.trim()),
                runs: kernel.calls as f64 / calls as f64,
                seconds: kernel.seconds / calls as f64,
                rates,
            })
        };
        let ran = kernels.iter().filter(|kernel| kernel.seconds > 0.0);
        let mut rows = ran.map(row).collect::<Result<Vec<_>, Error>>()?;
        rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Ok(Self(rows))
    }

    pub fn to_json(&self) -> Value {
        let object = |row: &Row| {
            json!({
                "line": row.line,
                "runs": row.runs,
                "time_s": row.seconds,
                "gflop_per_s": row.rates.map(|[flops, _]| flops.reached),
                "gb_per_s": row.rates.map(|[_, bytes]| bytes.reached),
                "peak_gflop_per_s": row.rates.map(|[flops, _]| flops.peak),
                "peak_gb_per_s": row.rates.map(|[_, bytes]| bytes.peak),
            })
        };
        self.0.iter().map(object).collect()
    }
}

impl fmt::Display for Profile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: f64 = self.0.iter().map(|row| row.seconds).sum();
        writeln!(
            f,
            "      time   share   runs  GFLOP/s     GB/s                limit   line  source"
        )?;
        for Row { line, text, runs, seconds, rates } in &self.0 {
            let (time, share) = (show_seconds(*seconds), 100.0 * seconds / total);
            let rates = rates.map(show_rates).unwrap_or_default();
            writeln!(f, "{time:>10} {share:6.1}% {runs:6.0} {rates:38} {line:6}  {text}")?;
        }
        Ok(())
    }
}
