//! The flags that watch a pipeline as it runs.

use super::check_each::Trials;
use super::dumps::Dumps;
use super::tally::Tally;
use crate::cli::Streams;
use crate::diag::Result;
use crate::ir::{self, Module};
use crate::passes::{Instrument, Pass, Report};
use crate::syntax;
use clap::Args;
use std::time::Instant;

/// What to do around each pass.
#[derive(Args)]
#[command(next_help_heading = "Around each pass")]
pub struct Hooks {
    /// Verify the module after every pass
    #[arg(long)]
    verify_each: bool,

    /// Interpret on random inputs after every pass, and name the first that changes a result
    #[arg(long)]
    check_each: bool,

    /// Run only the first N passes, and list all; -1 runs them all
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i64).range(-1..))]
    opt_bisect_limit: Option<i64>,

    /// Show the time that each pass took
    #[arg(long)]
    time_passes: bool,

    /// Show how much each pass did
    #[arg(long)]
    stats: bool,

    #[command(flatten)]
    dumps: Dumps,
}

impl Hooks {
    /// Checks that each pass that they name is in `registry`.
    pub fn check_names(&self, registry: &[Pass]) -> Result<()> {
        self.dumps.check_names(registry)
    }

    /// The tables that were asked for, each with its key in JSON.
    pub fn summaries(&self, tally: &Tally) -> impl Iterator<Item = (&'static str, Report)> {
        let statistics = self.stats.then(|| ("statistics", tally.statistics()));
        statistics.into_iter().chain(self.time_passes.then(|| ("timings", tally.timings())))
    }
}

/// What carries over from one module of a file to the next.
#[derive(Default)]
pub struct Progress {
    pub tally: Tally,
    /// How many passes `-opt-bisect-limit` has numbered.
    numbered: i64,
}

/// Does what the [`Hooks`] ask, for one module.
pub struct Watcher<'a, 's> {
    hooks: &'a Hooks,
    progress: &'a mut Progress,
    streams: &'a mut Streams<'s>,
    /// The module as the last pass left it, if changes are of interest.
    text: Option<String>,
    trials: Option<Trials>,
    /// When the running pass started, and how many statements it was given.
    start: (Instant, usize),
}

impl<'a, 's> Watcher<'a, 's> {
    pub fn new(
        hooks: &'a Hooks,
        module: &Module,
        progress: &'a mut Progress,
        streams: &'a mut Streams<'s>,
    ) -> Self {
        let follows_changes = hooks.check_each || hooks.dumps.follows_changes();
        let text = follows_changes.then(|| syntax::print(module));
        let trials = hooks.check_each.then(|| Trials::new(module));
        let mut watcher =
            Self { hooks, progress, streams, text, trials, start: (Instant::now(), 0) };
        watcher.say(watcher.trials.as_ref().map(Trials::warnings));
        watcher.say(watcher.text.as_ref().and_then(|text| hooks.dumps.start(text)));
        watcher
    }

    fn say(&mut self, text: Option<String>) {
        text.into_iter().for_each(|text| self.streams.complain(text));
    }

    /// Numbers a pass, and tells whether it is within the limit. A report always runs.
    fn bisect(&mut self, pass: &Pass) -> bool {
        let limit = self.hooks.opt_bisect_limit.filter(|_| !pass.is_report());
        let Some(limit) = limit else { return true };
        self.progress.numbered += 1;
        let (number, name) = (self.progress.numbered, pass.name);
        let runs = limit < 0 || number <= limit;
        let verb = if runs { "running" } else { "NOT running" };
        self.streams.complain(format_args!("BISECT: {verb} pass ({number}) {name} on [module]\n"));
        runs
    }

    fn statements(&self, module: &Module) -> usize {
        let sizes = module.funcs.iter().map(|func| func.body.size());
        if self.hooks.stats { sizes.sum() } else { 0 }
    }

    /// Shows what a pass changed, if that was asked for, and tells whether it changed anything.
    fn follow_change(&mut self, pass: &Pass, module: &Module) -> bool {
        let Some(old) = self.text.take() else { return false };
        let new = syntax::print(module);
        self.say(self.hooks.dumps.changed(pass, &old, &new));
        *self.text.insert(new) != old
    }
}

impl Instrument for Watcher<'_, '_> {
    fn before(&mut self, pass: &Pass, module: &Module) -> bool {
        if !self.bisect(pass) {
            return false;
        }
        self.say(self.hooks.dumps.before(pass, module));
        let statements = self.statements(module);
        self.start = (Instant::now(), statements);
        true
    }

    fn after(&mut self, pass: &Pass, module: &Module) -> Result<()> {
        let (time, statements) = (self.start.0.elapsed(), [self.start.1, self.statements(module)]);
        self.progress.tally.count_run(pass.name, time, statements);
        self.say(self.hooks.dumps.after(pass, module));
        let has_changed = self.follow_change(pass, module);
        // The caller finds the module invalid too, and reports it as a bug in this pass.
        if self.hooks.verify_each || self.hooks.check_each {
            ir::verify(module).pop().map_or(Ok(()), Err)?;
        }
        match &mut self.trials {
            Some(trials) if has_changed => trials.repeat(pass, module),
            _ => Ok(()),
        }
    }

    fn before_family(&mut self, family: &Pass, module: &Module) {
        self.say(self.hooks.dumps.before(family, module));
    }

    fn after_family(&mut self, family: &Pass, module: &Module) {
        self.say(self.hooks.dumps.after(family, module));
    }
}
