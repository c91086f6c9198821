//! The runtime that compiled code calls: LLVM IR that needs only the C library, for any target.

use super::cpu::has_feature;
use super::machine::{Effort, Machine, Output};
use super::plan::{Kind, Plan};
use crate::target::Target;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;

/// `bool (Slot *, u64 bytes)`: gives a slot new memory.
pub const GROW: &str = "torsh_grow";
/// `i64 ()`: the time in nanoseconds.
pub const CLOCK: &str = "torsh_clock";
/// `Status (Context *, task, u64 *words, u64 count)`: runs a `#threads` loop.
pub const DISPATCH: &str = "torsh_dispatch";

/// How many threads a call can use, which is how many seats `pool.ll` has.
pub const MOST_THREADS: usize = 256;

/// A part of the runtime. Each may call those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Slots and the clock.
    Base,
    /// The thread pool.
    Pool,
}

impl Part {
    /// The parts that a plan's code needs.
    pub fn needed_by(plan: &Plan) -> &'static [Part] {
        let has_tasks = plan.units.iter().any(|unit| unit.kind == Kind::Task);
        if has_tasks { &[Part::Base, Part::Pool] } else { &[Part::Base] }
    }

    /// The symbols that it defines.
    pub fn symbols(self) -> &'static [&'static str] {
        match self {
            Part::Base => &[GROW, CLOCK],
            Part::Pool => &[DISPATCH],
        }
    }

    /// Compiles it to an object file. Its time goes to cache misses and system calls, so optimising
    /// it would only delay the first call.
    pub fn compile(self, target: &Target) -> Vec<u8> {
        let context = Context::create();
        let module = parse(&context, &self.text(target));
        Machine::new(target, Effort::Least).emit(&module, Output::Object)
    }

    /// Its LLVM IR.
    pub(super) fn text(self, target: &Target) -> String {
        match self {
            Part::Base => include_str!("base.ll").into(),
            Part::Pool => {
                let pause = match has_feature(target, "sse2") {
                    true => "@llvm.x86.sse2.pause()",
                    false => "@llvm.aarch64.isb(i32 15)",
                };
                let pool = include_str!("pool.ll");
                format!("{pool}define internal void @relax() {{ call void {pause} ret void }}")
            }
        }
    }
}

/// The LLVM IR of what only a C library needs. Under the JIT, Rust code does these jobs.
pub(super) fn library_texts(target: &Target) -> [&'static str; 4] {
    let features = match has_feature(target, "sse2") {
        true => include_str!("x86.ll"),
        // All code for AArch64 runs on all such CPUs.
        false => "define i160 @torsh.features() nounwind { ret i160 0 }",
    };
    [include_str!("call.ll"), include_str!("load.ll"), include_str!("threads.ll"), features]
}

/// Reads a part of the runtime.
pub(super) fn parse<'c>(context: &'c Context, text: &str) -> Module<'c> {
    let text = MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "runtime");
    context.create_module_from_ir(text).expect("the runtime is valid LLVM IR")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_compiles_for_every_architecture() {
        for (triple, elf_machine) in [("x86_64-linux-gnu", 62), ("aarch64-linux-gnu", 183)] {
            let target = crate::codegen::target_for(None, Some(triple)).unwrap();
            for part in [Part::Base, Part::Pool] {
                assert_eq!(part.compile(&target)[18], elf_machine);
            }
        }
    }
}
