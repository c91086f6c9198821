//! Sequences of passes: the `-O` levels, and those that `-passes=` spells out.

use super::{Context, Options, Pass, Run, all};
use crate::diag::{Diagnostic, Result};
use crate::ir::Module;
use crate::transform::defer_mismatches;

/// The `-O` pipelines: each row runs at its level and above.
const LEVELS: &[(u8, &str)] = &[
    (1, "inline,fold,algebra,cse,dce"),
    (3, "lift"),
    (1, "expand,fold,bounds,cse,dce"),
    (1, "contract,fuse,fold,cse,dce,contract"),
    (3, "factor"),
    (1, "precompute"),
    (1, "bufferize,fold,dce"),
    (3, "block-triangles,share-streams"),
    (2, "register-tile"),
    (3, "tile,pack,precompute"),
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
}

impl Instrument for () {}

/// Passes to run in order.
#[derive(Clone, Debug, Default)]
pub struct Pipeline(Vec<(Pass, Options)>);

impl Pipeline {
    /// Reads a list of the built-in passes, such as `inline,unroll<loop=k;factor=4>`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, all())
    }

    /// Reads a list of passes from `registry`.
    pub fn parse_with(text: &str, registry: &[Pass]) -> Result<Self> {
        let mut is_in_brackets = false;
        let items = text.split(|c| {
            is_in_brackets = c == '<' || is_in_brackets && c != '>';
            c == ',' && !is_in_brackets
        });
        let mut steps = Vec::new();
        for item in items.map(str::trim).filter(|item| !item.is_empty()) {
            match parse_step(item, registry)? {
                (Pass { run: Run::Passes(inner), .. }, options)
                    if options.pairs().next().is_none() =>
                {
                    steps.extend(Self::parse_with(inner, registry)?.0)
                }
                step => steps.push(step),
            }
        }
        Ok(Self(steps))
    }

    /// The pipeline of `-O0` to `-O3`. Each ends in the form that code generation takes.
    pub fn level(level: u8) -> Self {
        let rows: Vec<_> = LEVELS.iter().filter(|row| row.0 <= level).map(|row| row.1).collect();
        Self::parse(&rows.join(",")).expect("the levels name only registered passes")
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
        for (pass, options) in &self.0 {
            if !hooks.before(pass, module) {
                continue;
            }
            cx.pass = pass.name;
            match pass.run {
                _ if let (Some(run), Some(_)) = (pass.directed, options.pairs().next()) => {
                    run(module, cx, options)?
                }
                Run::Func(run) => module.funcs.iter_mut().for_each(|func| run(func, cx)),
                Run::Module(run) => run(module, cx)?,
                Run::Passes(_) => unreachable!("parsing replaces these by their members"),
            }
            defer_mismatches(module);
            hooks.after(pass, module)?;
        }
        Ok(())
    }
}

fn parse_step(item: &str, registry: &[Pass]) -> Result<(Pass, Options)> {
    let lookup = |name: &str| registry.iter().copied().find(|pass| pass.name == name);
    let (name, options) = match item.split_once('<') {
        // The brackets of a report, `print<layout>`, are part of its name.
        Some((name, rest)) if lookup(name).is_some() => {
            let unclosed =
                || Diagnostic::error(format!("the options in `{item}` lack their closing `>`"));
            (name, rest.strip_suffix('>').ok_or_else(unclosed)?)
        }
        Some((name, rest)) if rest.contains('=') => (name, ""),
        _ => (item, ""),
    };
    let pass = lookup(name).ok_or_else(|| {
        Diagnostic::error(format!("unknown pass `{name}`"))
            .suggest(name, registry.iter().map(|pass| pass.name))
    })?;
    Ok((pass, Options::parse(pass.name, options, pass.options)?))
}
