//! Takes one function, with the sizes that are known, through the passes and to machine code.

use super::cache::Key;
use super::guard::on_large_stack;
use super::image::Image;
use super::{Error, Program, Settings, crash};
use crate::codegen::{self, Output};
use crate::data::Weights;
use crate::diag::Source;
use crate::ir::{Func, Module, Name, Value};
use crate::passes::Instrument;
use crate::{syntax, transform};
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
        on_large_stack(|| self.optimize(self.specialized(), settings, hooks))
    }

    fn specialized(&self) -> Module {
        let mut module = self.module.reachable(&self.entry);
        for func in module.funcs.iter_mut().filter(|func| func.name == self.entry) {
            transform::specialize(func, &self.sizes);
        }
        module
    }

    fn optimize(
        &self,
        mut module: Module,
        settings: &Settings,
        hooks: &mut (dyn Instrument + Send),
    ) -> Result<Module, Error> {
        let (pipeline, entry) = (settings.pipeline()?, Some(&self.entry));
        settings.run_passes(&pipeline, &mut module, entry, &self.source, hooks)?;
        Ok(module)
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
        let options = settings.options()?;
        let lowered = self.lower(settings, hooks)?;
        let load = || Program::new(&lowered, &self.entry, &options);
        let program = self.generate(&lowered, settings, load)?;
        Ok((lowered, program))
    }

    /// As [`compile`](Self::compile), for only the code. If the [cache](Settings::cache) has that,
    /// neither the passes nor their `hooks` run; if not, it gains it.
    pub fn program(
        &self,
        settings: &Settings,
        hooks: &mut (dyn Instrument + Send),
    ) -> Result<Program, Error> {
        on_large_stack(|| {
            let (options, module) = (settings.options()?, self.specialized());
            let declared = |module: &Module| module.entry(Some(&self.entry)).map(Func::declaration);
            let (entry, weights) = (declared(&module)?, Weights::of(&module));
            let cache = settings.cache.as_ref().filter(|_| !settings.profile);
            let place =
                cache.and_then(|cache| Some((cache, Key::of(&module, &self.entry, settings)?)));
            if let Some(image) = place.as_ref().and_then(|(cache, key)| cache.get(key)) {
                let program = Program::load(image, entry, weights, &options)?;
                return Ok(Program { was_cached: true, ..program });
            }
            let lowered = self.optimize(module, settings, hooks)?;
            let compile = || Image::compile(&lowered, &self.entry, &options);
            let (image, compiled) =
                (self.generate(&lowered, settings, compile)?, declared(&lowered)?);
            drop(lowered);
            // A hit checks arguments against `entry`, but a pass with options may have narrowed that.
            if let Some((cache, key)) = place
                && syntax::print_func(&compiled) == syntax::print_func(&entry)
            {
                cache.put(&key, &image);
            }
            Ok(Program::load(image, compiled, weights, &options)?)
        })
        .map_err(|error: Error| error.about(&self.source))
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
