//! Sequences of passes: the `-O` levels, and those that `-passes=` spells out.

use super::{Context, Options, Pass, Run, all};
use crate::diag::{Diagnostic, Result};
use crate::ir::Module;
use crate::transform::defer_mismatches;

/// The `-O` pipelines: each row runs at its level and above.
const LEVELS: &[(u8, &str)] = &[
    (1, "inline,fold,algebra,cse,dce"),
    (3, "lift-stages"),
    (1, "expand,fold,bounds,cse,dce"),
    (3, "split-batch"),
    (1, "contract,fuse"),
    (3, "flatten-reductions"),
    (1, "fold,cse,dce,contract"),
    (3, "hoist-reductions,factor,reciprocal"),
    (1, "precompute"),
    (1, "bufferize,fold,dce"),
    (3, "orient,winograd,interleave,block-triangles,time-tile"),
    (3, "fuse-tiles,fuse-reductions,share-streams,wavefront,carry"),
    (3, "split-edges,collapse"),
    (2, "register-tile"),
    (3, "tile,pack,precompute,pad,stream-stores,prefetch"),
    (2, "parallelize,math,vectorize"),
    (0, "lower"),
    (1, "fold,cse,dce,plan-memory"),
];

/// Hooks around each pass of a pipeline.
pub trait Instrument {
    /// Runs before a pass, and says whether the pass should.
    fn before(&mut self, _pass: &Pass, _module: &Module) -> bool {
        true
    }

    /// Runs after a pass. An error stops the pipeline.
    fn after(&mut self, _pass: &Pass, _module: &Module) -> Result<()> {
        Ok(())
    }

    /// Runs before the first member of a family, such as `layout`.
    fn before_family(&mut self, _family: &Pass, _module: &Module) {}

    /// Runs after the last member of a family.
    fn after_family(&mut self, _family: &Pass, _module: &Module) {}
}

impl Instrument for () {}

/// Passes to run in order.
#[derive(Clone, Debug, Default)]
pub struct Pipeline(Vec<Step>);

#[derive(Clone, Debug)]
enum Step {
    Single(Pass, Options),
    Family(Pass, Pipeline),
}

impl std::fmt::Display for Pipeline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let show = |step: &Step| match step {
            Step::Single(pass, options) => format!("{}{options}", pass.name),
            Step::Family(family, _) => family.name.into(),
        };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(","))
    }
}

impl Pipeline {
    /// Reads a list of the built-in passes, such as `inline,unroll<loop=k;factor=4>`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, all())
    }

    /// Reads a list of passes from `registry`. In it, `default<O2>` stands for that level's.
    pub fn parse_with(text: &str, registry: &[Pass]) -> Result<Self> {
        let mut is_in_brackets = false;
        let items = text.split(|c| {
            is_in_brackets = c == '<' || is_in_brackets && c != '>';
            c == ',' && !is_in_brackets
        });
        let mut steps = Vec::new();
        for item in items.map(str::trim).filter(|item| !item.is_empty()) {
            if let Some(level) = (0..=3).find(|level| item == format!("default<O{level}>")) {
                steps.extend(Self::level(level).0);
                continue;
            }
            steps.push(match parse_step(item, registry)? {
                (family @ Pass { run: Run::Passes(inner), .. }, options)
                    if options.pairs().next().is_none() =>
                {
                    Step::Family(family, Self::parse_with(inner, registry)?)
                }
                (pass, options) => Step::Single(pass, options),
            });
        }
        Ok(Self(steps))
    }

    /// The pipeline of `-O0` to `-O3`. Each ends in the form that code generation takes.
    pub fn level(level: u8) -> Self {
        let rows: Vec<_> = LEVELS.iter().filter(|row| row.0 <= level).map(|row| row.1).collect();
        Self::parse(&rows.join(",")).expect("the levels name only registered passes")
    }

    /// These passes, and then the `next`.
    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
    }

    /// The passes in order, with each family as one.
    pub fn passes(&self) -> impl Iterator<Item = &Pass> {
        self.0.iter().map(|(Step::Single(pass, _) | Step::Family(pass, _))| pass)
    }

    /// Runs the passes.
    pub fn run(&self, module: &mut Module, cx: &mut Context) -> Result<()> {
        self.run_with(module, cx, &mut ())
    }

    /// Runs the passes, with hooks around each.
    pub fn run_with(
        &self,
        module: &mut Module,
        cx: &mut Context,
        hooks: &mut dyn Instrument,
    ) -> Result<()> {
        for step in &self.0 {
            let (pass, options) = match step {
                Step::Single(pass, options) => (pass, options),
                Step::Family(family, members) => {
                    hooks.before_family(family, module);
                    members.run_with(module, cx, hooks)?;
                    hooks.after_family(family, module);
                    continue;
                }
            };
            if !hooks.before(pass, module) {
                continue;
            }
            pass.apply(options, module, cx)?;
            hooks.after(pass, module)?;
        }
        Ok(())
    }
}

impl Pass {
    /// Runs one that is not a family.
    pub(crate) fn apply(
        &self,
        options: &Options,
        module: &mut Module,
        cx: &mut Context,
    ) -> Result<()> {
        cx.pass = self.name;
        cx.started.push((*self, options.clone()));
        match self.run {
            _ if let (Some(run), Some(_)) = (self.directed, options.pairs().next()) => {
                run(module, cx, options)?
            }
            Run::Func(run) => module.funcs.iter_mut().for_each(|func| run(func, cx)),
            Run::Module(run) => run(module, cx)?,
            Run::Passes(_) => unreachable!("parsing makes a family of each of these"),
        }
        defer_mismatches(module);
        Ok(())
    }
}

fn parse_step(item: &str, registry: &[Pass]) -> Result<(Pass, Options)> {
    let (name, options) = match item.split_once('<') {
        // The brackets of a report, `print<layout>`, are part of its name.
        Some((name, rest)) if registry.iter().any(|pass| pass.name == name) => {
            let unclosed =
                || Diagnostic::error(format!("the options in `{item}` lack their closing `>`"));
            (name, rest.strip_suffix('>').ok_or_else(unclosed)?)
        }
        Some((name, rest)) if rest.contains('=') => (name, ""),
        _ => (item, ""),
    };
    let pass = Pass::find(registry, name)?;
    Ok((pass, Options::parse(pass.name, options, pass.options)?))
}
