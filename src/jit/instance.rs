//! Takes one function, with the sizes that are known, through the passes and to machine code.

use super::guard::on_large_stack;
use super::{Error, Options, Program, Settings, crash};
use crate::codegen::{self, Output};
use crate::diag::Source;
use crate::ir::{Func, Module, Name, Value};
use crate::passes::Instrument;
use crate::transform;
use std::sync::Arc;

/// A function of some [`Code`](super::Code), and the sizes to compile it for.
#[derive(Clone, Debug)]
pub struct Instance {
    pub(super) module: Arc<Module>,
    pub(super) entry: Name,
    pub(super) sizes: Vec<(Value, i64)>,
    /// The positions of the arguments whose values, and not only shapes, the code will rely on.
    pub(super) pinned: Vec<usize>,
    pub(super) source: Source,
}

impl Instance {
    /// The module as written or imported, which is what the interpreter checks against.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The function in that module.
    pub fn func(&self) -> &Func {
        self.module.func(&self.entry).expect("an instance is of a function of its module")
    }

    /// Specialises and optimises what the function needs, to the form that code generation takes.
    pub fn lower(
        &self,
        settings: &Settings,
        hooks: &mut (dyn Instrument + Send),
    ) -> Result<Module, Error> {
        on_large_stack(|| {
            let mut module = Module::clone(&self.module);
            module.retain_reachable(&self.entry);
            for func in module.funcs.iter_mut().filter(|func| func.name == self.entry) {
                transform::specialize(func, &self.sizes);
            }
            let (pipeline, entry) = (settings.pipeline()?, Some(&self.entry));
            settings.run_passes(&pipeline, &mut module, entry, &self.source, hooks)?;
            Ok(module)
        })
    }

    /// Gives the [lowered](Self::lower) module, and its code loaded into this process.
    ///
    /// The code checks the shapes of its arguments, but not that an `i64` argument that acts as a
    /// size is the one that it was specialised for. A [`Function`](super::Function) checks both.
    pub fn compile(
        &self,
        settings: &Settings,
        hooks: &mut (dyn Instrument + Send),
    ) -> Result<(Module, Program), Error> {
        let Settings { threads, profile, .. } = *settings;
        let options = Options { target: settings.target()?, threads, profile };
        let lowered = self.lower(settings, hooks)?;
        let load = || Program::new(&lowered, &self.entry, &options);
        let program = self.generate(&lowered, settings, load)?;
        Ok((lowered, program))
    }

    /// The LLVM IR, the assembly or the object file of the lowered module, without the runtime.
    pub fn emit(
        &self,
        settings: &Settings,
        hooks: &mut (dyn Instrument + Send),
        output: Output,
    ) -> Result<Vec<u8>, Error> {
        let (target, lowered) = (settings.target()?, self.lower(settings, hooks)?);
        self.generate(&lowered, settings, || codegen::emit(&lowered, &target, output))
    }

    fn generate<T: Send>(
        &self,
        lowered: &Module,
        settings: &Settings,
        generate: impl FnOnce() -> crate::diag::Result<T> + Send,
    ) -> Result<T, Error> {
        let target = settings.target()?;
        on_large_stack(|| crash::generate_code(lowered, &self.entry, &target, generate))
            .map_err(|error| error.about(&self.source))
    }
}
