//! Sequences of passes: the `-O` levels, and those that `-passes=` spells out.

use super::{Context, Pass, Run, all};
use crate::diag::{Diagnostic, Result};
use crate::ir::Module;

/// The `-O` pipelines: each row runs at its level and above.
const LEVELS: &[(u8, &str)] = &[
    (1, "inline,fold,cse,dce"),
    (1, "expand,fold,bounds,cse,dce"),
    (1, "contract,fuse,fold,cse,dce,contract,precompute"),
    (1, "bufferize,fold,dce"),
    (2, "register-tile"),
    (3, "tile,pack,precompute"),
    (2, "parallelize,vectorize"),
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
pub struct Pipeline(Vec<Pass>);

impl Pipeline {
    /// Reads a list of names with commas between them.
    pub fn parse(text: &str) -> Result<Self> {
        let lookup = |name: &str| {
            all().iter().copied().find(|pass| pass.name == name).ok_or_else(|| {
                Diagnostic::error(format!("unknown pass `{name}`"))
                    .suggest(name, all().iter().map(|pass| pass.name))
            })
        };
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        names.map(lookup).collect::<Result<_>>().map(Self)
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
        for pass in &self.0 {
            if !hooks.before(pass, module) {
                continue;
            }
            cx.pass = pass.name;
            match pass.run {
                Run::Func(run) => module.funcs.iter_mut().for_each(|func| run(func, cx)),
                Run::Module(run) => run(module, cx)?,
            }
            hooks.after(pass, module)?;
        }
        Ok(())
    }
}
