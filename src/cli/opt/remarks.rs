//! The flags that choose which remarks to show.

use crate::passes::RemarkKind;
use clap::Args;
use regex_lite::Regex;

/// For each kind of remark, a pattern for the passes to hear it from.
#[derive(Args)]
#[command(next_help_heading = "Remarks")]
pub struct RemarkFilters {
    /// Show what was done, by the passes whose names match
    #[arg(long, value_name = "REGEX")]
    pass_remarks: Option<Regex>,

    /// Show what was left and why, by the passes whose names match
    #[arg(long, value_name = "REGEX")]
    pass_remarks_missed: Option<Regex>,

    /// Show what was found out, by the passes whose names match
    #[arg(long, value_name = "REGEX")]
    pass_remarks_analysis: Option<Regex>,
}

impl RemarkFilters {
    /// Whether a remark of this kind from this pass was asked for.
    pub fn wants(&self, kind: RemarkKind, pass: &str) -> bool {
        let pattern = match kind {
            RemarkKind::Passed => &self.pass_remarks,
            RemarkKind::Missed => &self.pass_remarks_missed,
            RemarkKind::Analysis => &self.pass_remarks_analysis,
        };
        pattern.as_ref().is_some_and(|pattern| pattern.is_match(pass))
    }
}
