//! Runs LLVM on a module: a short pipeline of passes, and then code generation.

use super::cpu::has_feature;
use crate::target::Target;
use inkwell::OptimizationLevel;
use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{self, CodeModel, FileType, RelocMode, TargetMachine, TargetTriple};
use std::sync::Once;

/// Only tidying up: our own passes have unrolled and vectorised all that should be.
const TIDYING: &str = "always-inline,function(sroa,early-cse<memssa>,\
    instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm))";

/// What to make of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// LLVM IR as text, after LLVM's passes.
    LlvmIr,
    /// Assembly.
    Assembly,
    /// An ELF object file.
    Object,
}

/// How hard LLVM works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// No optimisation, in linear time.
    Least,
    /// The tidying passes, and the full code generator.
    Full,
}

/// LLVM's code generator for one target.
pub struct Machine<'t> {
    inner: TargetMachine,
    target: &'t Target,
    effort: Effort,
}

/// Registers the architectures with LLVM.
pub fn initialize() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        targets::Target::initialize_x86(&Default::default());
        targets::Target::initialize_aarch64(&Default::default());
    });
}

impl<'t> Machine<'t> {
    /// A code generator that uses the features of `target` and no others.
    pub fn new(target: &'t Target, effort: Effort) -> Self {
        initialize();
        let triple = TargetTriple::create(&target.triple);
        let baseline = if has_feature(target, "sse2") { "x86-64" } else { "generic" };
        let level = match effort {
            Effort::Least => OptimizationLevel::None,
            // The next level schedules again after allocating registers. On AMD's cores that takes
            // a fifth of LLVM's time, and gains nothing.
            Effort::Full => OptimizationLevel::Less,
        };
        let inner = targets::Target::from_triple(&triple).ok().and_then(|architecture| {
            let (relocation, model) = (RelocMode::PIC, CodeModel::Small);
            architecture.create_target_machine(
                &triple,
                baseline,
                &target.features,
                level,
                relocation,
                model,
            )
        });
        Self { inner: inner.expect("LLVM has the target's architecture"), target, effort }
    }

    /// Makes its assembly say where loops and spills are, in comments.
    pub fn with_comments(self) -> Self {
        self.inner.set_asm_verbosity(true);
        self
    }

    /// Optimises a module and writes it out.
    pub fn emit(&self, module: &Module, output: Output) -> Vec<u8> {
        self.optimize(module);
        self.write(module, output)
    }

    /// Runs LLVM's passes on a module.
    pub fn optimize(&self, module: &Module) {
        self.describe_target(module);
        debug_assert_eq!(module.verify().map_err(|error| error.to_string()), Ok(()));
        let passes = if self.effort == Effort::Full { TIDYING } else { "always-inline" };
        module
            .run_passes(passes, &self.inner, PassBuilderOptions::create())
            .expect("LLVM has them");
    }

    /// Writes out a module that has been optimised.
    pub fn write(&self, module: &Module, output: Output) -> Vec<u8> {
        let file_type = match output {
            Output::LlvmIr => return module.print_to_string().to_bytes().to_vec(),
            Output::Assembly => FileType::Assembly,
            Output::Object => FileType::Object,
        };
        let written = self.inner.write_to_memory_buffer(module, file_type);
        written.expect("LLVM can write both kinds of file").as_slice().to_vec()
    }

    fn describe_target(&self, module: &Module) {
        module.set_triple(&self.inner.get_triple());
        module.set_data_layout(&self.inner.get_target_data().get_data_layout());
        // Left to itself, LLVM splits 512-bit vectors in two on most CPUs that have them.
        let vector_bits = (8 * self.target.vector_bytes).to_string();
        let attributes = [
            ("tune-cpu", self.target.cpu.as_str()),
            ("prefer-vector-width", &vector_bits),
            ("min-legal-vector-width", &vector_bits),
            ("probe-stack", "inline-asm"),
        ]
        .map(|(key, value)| module.get_context().create_string_attribute(key, value));
        for function in module.get_functions().filter(|it| it.count_basic_blocks() > 0) {
            attributes.iter().for_each(|&it| function.add_attribute(AttributeLoc::Function, it));
        }
    }
}
