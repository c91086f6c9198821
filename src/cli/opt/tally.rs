//! `-time-passes` and `-stats`: what each pass took and did, summed over its runs.

use crate::diag::Diagnostic;
use crate::passes::{RemarkKind, Report};
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;

/// The totals of each pass that has run.
#[derive(Default)]
pub struct Tally(BTreeMap<&'static str, Totals>);

#[derive(Default)]
struct Totals {
    runs: usize,
    time: Duration,
    passed: usize,
    missed: usize,
    added: usize,
    removed: usize,
}

impl Tally {
    /// Counts a run of a pass, which took the module from so many statements to so many.
    pub fn count_run(&mut self, pass: &'static str, time: Duration, [before, after]: [usize; 2]) {
        let totals = self.0.entry(pass).or_default();
        totals.runs += 1;
        totals.time += time;
        totals.added += after.saturating_sub(before);
        totals.removed += before.saturating_sub(after);
    }

    pub fn count_remarks(&mut self, remarks: &[(RemarkKind, &'static str, Diagnostic)]) {
        for (kind, pass, _) in remarks {
            let totals = self.0.entry(pass).or_default();
            totals.passed += usize::from(*kind == RemarkKind::Passed);
            totals.missed += usize::from(*kind == RemarkKind::Missed);
        }
    }

    /// The passes, slowest first.
    pub fn timings(&self) -> Report {
        let mut rows: Vec<_> = self.0.iter().collect();
        rows.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.time));
        let total: f64 = rows.iter().map(|(_, totals)| totals.time.as_secs_f64()).sum();
        let line = |seconds: f64, runs: usize, name: &str| {
            let share = 100.0 * seconds / total.max(f64::MIN_POSITIVE);
            format!("  {seconds:9.6} ({share:5.1}%)  {runs:8}  {name}\n")
        };
        let mut text = banner("Pass execution timing report");
        text += &format!("  Total Execution Time: {total:.6} seconds (wall clock)\n\n");
        text += "     ---Wall Time---  --Runs--  --- Name ---\n";
        text.extend(rows.iter().map(|(name, it)| line(it.time.as_secs_f64(), it.runs, name)));
        text += &line(total, rows.iter().map(|(_, totals)| totals.runs).sum(), "Total");
        let objects = rows.iter().map(|(name, totals)| {
            json!({ "pass": name, "runs": totals.runs, "time_s": totals.time.as_secs_f64() })
        });
        Report { text, json: objects.collect() }
    }

    /// The counts that are not 0, by the name of the pass.
    pub fn statistics(&self) -> Report {
        let width = self.0.keys().map(|name| name.len()).max().unwrap_or(0);
        let (mut text, mut objects) = (banner("... Statistics Collected ...") + "\n", Vec::new());
        for (&name, totals) in &self.0 {
            let counts = [
                (totals.passed, "passed", "rewrites made"),
                (totals.missed, "missed", "rewrites left undone"),
                (totals.added, "added", "statements added"),
                (totals.removed, "removed", "statements removed"),
            ];
            let mut object = json!({ "pass": name });
            for (count, key, what) in counts {
                text.extend(
                    (count > 0).then(|| format!("{count:7} {name:width$} - Number of {what}\n")),
                );
                object[key] = json!(count);
            }
            objects.push(object);
        }
        Report { text, json: objects.into() }
    }
}

fn banner(title: &str) -> String {
    let rule = format!("==={}===", "-".repeat(73));
    format!("{rule}\n{}\n{rule}\n", format!("{title:^79}").trim_end())
}
