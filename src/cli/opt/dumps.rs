//! The flags that print the module as a pipeline runs, under the headings that LLVM's `opt` uses.

use crate::diag::Result;
use crate::ir::Module;
use crate::passes::{Pass, Run};
use crate::syntax;
use clap::{Args, ValueEnum};
use similar::TextDiff;

/// When to print the module to standard error.
#[derive(Args)]
pub struct Dumps {
    /// Print the module before each of these passes
    #[arg(long, value_name = "PASSES", value_delimiter = ',')]
    print_before: Vec<String>,

    /// Print the module after each of these passes
    #[arg(long, value_name = "PASSES", value_delimiter = ',')]
    print_after: Vec<String>,

    /// Print the module before every pass
    #[arg(long)]
    print_before_all: bool,

    /// Print the module after every pass
    #[arg(long)]
    print_after_all: bool,

    /// Print the module after each pass that changes it
    #[arg(long, value_name = "STYLE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "verbose")]
    print_changed: Option<Style>,
}

// A quiet style leaves out the first module and the passes that change nothing.
#[derive(Clone, Copy, ValueEnum)]
enum Style {
    Verbose,
    Quiet,
    Diff,
    DiffQuiet,
}

impl Dumps {
    /// Checks that each pass that they name is in `registry`.
    pub fn check_names(&self, registry: &[Pass]) -> Result<()> {
        let mut names = self.print_before.iter().chain(&self.print_after);
        names.try_for_each(|name| Pass::find(registry, name).map(drop))
    }

    /// Whether [`changed`](Self::changed) has anything to say.
    pub fn follows_changes(&self) -> bool {
        self.print_changed.is_some()
    }

    /// What to print ahead of all passes, given the module's text.
    pub fn start(&self, text: &str) -> Option<String> {
        matches!(self.print_changed?, Style::Verbose | Style::Diff)
            .then(|| format!("// *** IR Dump At Start ***\n{text}"))
    }

    /// What to print before a pass or a family.
    pub fn before(&self, pass: &Pass, module: &Module) -> Option<String> {
        is_chosen(pass, &self.print_before, self.print_before_all)
            .then(|| heading("Before", pass, "") + &syntax::print(module))
    }

    /// What to print after a pass or a family.
    pub fn after(&self, pass: &Pass, module: &Module) -> Option<String> {
        is_chosen(pass, &self.print_after, self.print_after_all)
            .then(|| heading("After", pass, "") + &syntax::print(module))
    }

    /// What to print after a pass that turned the text `old` into `new`.
    pub fn changed(&self, pass: &Pass, old: &str, new: &str) -> Option<String> {
        let body = match self.print_changed? {
            Style::Quiet | Style::DiffQuiet if old == new => return None,
            _ if old == new => return Some(heading("After", pass, " omitted because no change")),
            Style::Verbose | Style::Quiet => new.into(),
            Style::Diff | Style::DiffQuiet => {
                TextDiff::from_lines(old, new).unified_diff().to_string()
            }
        };
        Some(heading("After", pass, "") + &body)
    }
}

/// A family counts only by name, since `all` covers its members.
fn is_chosen(pass: &Pass, names: &[String], all: bool) -> bool {
    all && !matches!(pass.run, Run::Passes(_)) || names.iter().any(|name| name == pass.name)
}

fn heading(when: &str, pass: &Pass, remark: &str) -> String {
    format!("// *** IR Dump {when} {} on [module]{remark} ***\n", pass.name)
}
