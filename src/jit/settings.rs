//! How to compile: the choices that the commands take as flags.

use super::guard::on_large_stack;
use super::{Cache, Error, Options, crash};
use crate::codegen;
use crate::diag::{Result, Source};
use crate::ir::{Module, Name};
use crate::passes::{Context, Instrument, Pipeline};
use crate::target::Target;

/// How to optimise, compile and run. The default is `-O3` for this CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The `-O` level, from 0 to 3.
    pub level: u8,
    /// Passes to run in place of the level's, as `-passes=` lists them. Plain lowering follows.
    pub passes: Option<String>,
    /// Whether floating-point results must have the interpreter's bits, as with `-fp=strict`.
    pub strict: bool,
    /// The CPU, by LLVM's name. By default it is this one.
    pub cpu: Option<String>,
    /// The target triple. Code for another architecture can be printed, but not called.
    pub triple: Option<String>,
    /// How many threads a call may use. By default it is the cores that the process may use.
    pub threads: Option<usize>,
    /// Whether to time each kernel, for [`Program::profile`](super::Program::profile).
    pub profile: bool,
    /// How many shapes of arguments a [`Function`](super::Function) compiles code of their own for,
    /// up to 256.
    pub specializations: usize,
    /// Where to look for compiled code, and to keep it. By default it is the [usual](Cache::usual) one.
    pub cache: Option<Cache>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            level: 3,
            passes: None,
            strict: false,
            cpu: None,
            triple: None,
            threads: None,
            profile: false,
            // A full batch, a last short one and a few others. Each has its own packed weights.
            specializations: 4,
            cache: Cache::usual(),
        }
    }
}

impl Settings {
    /// The CPU to compile for.
    pub fn target(&self) -> Result<Target> {
        codegen::target_for(self.cpu.as_deref(), self.triple.as_deref())
    }

    pub(super) fn options(&self) -> Result<Options> {
        Ok(Options { target: self.target()?, threads: self.threads, profile: self.profile })
    }

    /// The passes to run, which end in the form that code generation takes.
    pub fn pipeline(&self) -> Result<Pipeline> {
        Ok(match &self.passes {
            Some(listed) => Pipeline::parse(listed)?.then(Pipeline::level(0)),
            None => Pipeline::level(self.level),
        })
    }

    /// Runs `pipeline` on a valid module that was read from `source`, and gives the context, which
    /// has the remarks and reports. With an `entry`, only that function need stay callable.
    pub fn run_passes(
        &self,
        pipeline: &Pipeline,
        module: &mut Module,
        entry: Option<&Name>,
        source: &Source,
        hooks: &mut (dyn Instrument + Send),
    ) -> Result<Context, Error> {
        let mut context = Context::new(self.target()?, self.strict);
        (context.entry, context.source) = (entry.cloned(), Some(source.clone()));
        context.threads = self.threads.map_or(context.threads, |threads| threads.max(1));
        let outcome = on_large_stack(|| {
            let input = module.clone();
            Ok(crash::run_passes(pipeline, module, || input, &mut context, hooks, |_| ())??)
        });
        outcome.map(|()| context).map_err(|error: Error| error.about(source))
    }
}
