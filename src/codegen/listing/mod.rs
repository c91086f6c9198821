//! The machine code of a module, instruction by instruction, each with its origin and its size.
//!
//! The module is compiled as for running, but with line tables, and to assembly with comments.
//! `assembly` reads that, `decode` tells what each instruction does, and assembling it gives sizes.

mod assembly;
mod decode;

pub use super::llvm::{Origin, Role};
pub use decode::{Action, Decoded};

use super::machine::{Effort, Machine, Output};
use super::plan::{Kind, Plan, Unit};
use super::{effort_for, llvm, runtime, translate};
use crate::diag::{Result, Span};
use crate::ir::{Func, Mode, Module, Name, Op};
use crate::target::Target;
use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use rustc_hash::{FxHashMap, FxHashSet};

/// The code of one symbol.
#[derive(Clone, Debug)]
pub struct Listing {
    /// What it was compiled from. Its name is the symbol, and a kernel's body is its one loop.
    pub func: Func,
    /// Whether it is a function of the module, or one of its loops.
    pub kind: Kind,
    /// The function's name, or each loop that shares this code.
    pub sites: Vec<Span>,
    /// Its instructions, in the order of their addresses.
    pub instructions: Vec<Instruction>,
    /// Its size, with the padding that aligns its loops.
    pub bytes: usize,
}

/// One machine instruction.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// What it does. A call of a kernel or of the runtime counts as [`Action::Other`].
    pub decoded: Decoded,
    /// Where it comes from.
    pub origin: Origin,
    /// The number of the loop that it is in, if that has no loop inside it.
    pub inner_loop: Option<usize>,
    /// Whether it saves a register to the stack for want of registers, or reloads one.
    pub is_spill: bool,
    /// Its size.
    pub bytes: usize,
}

/// Lists every unit of a lowered module, each after those that it calls.
pub fn list(module: &Module, target: &Target) -> Result<Vec<Listing>> {
    let plan = Plan::new(module.clone(), false)?;
    let mut compiled = FxHashMap::default();
    for effort in [Effort::Full, Effort::Least] {
        let units: Vec<_> = plan.units.iter().filter(|unit| effort_for(unit) == effort).collect();
        if !units.is_empty() {
            compiled.extend(compile(&plan, &units, target, effort));
        }
    }
    let kernels = plan.units.iter().filter(|unit| unit.kind != Kind::Function);
    let plumbing: FxHashSet<_> =
        kernels.map(|unit| &*unit.func.name).chain([runtime::GROW, runtime::DISPATCH]).collect();
    let mut sites = sites(&plan);
    let listing = |unit: &Unit| {
        let (mut instructions, bytes) = compiled.remove(&unit.func.name).expect("it was compiled");
        for Instruction { decoded, .. } in &mut instructions {
            if matches!(&decoded.action, Action::Call(callee) if plumbing.contains(&**callee)) {
                decoded.action = Action::Other;
            }
        }
        let sites = match unit.kind {
            Kind::Function => vec![unit.func.span],
            _ => sites.remove(&unit.func.name).unwrap_or_default(),
        };
        Listing { func: unit.func.clone(), kind: unit.kind, sites, instructions, bytes }
    };
    Ok(plan.units.iter().map(listing).collect())
}

/// The statements that run each symbol.
fn sites(plan: &Plan) -> FxHashMap<Name, Vec<Span>> {
    let mut sites: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for unit in &plan.units {
        unit.func.body.walk(&mut |stmt| {
            let runs = match &stmt.op {
                Op::For(each) if each.mode == Mode::Threads && unit.kind != Kind::Task => {
                    each.body.stmts.first()
                }
                _ => Some(stmt).filter(|stmt| stmt.span != Span::default()),
            };
            if let Some(Op::Call(call)) = runs.map(|it| &it.op) {
                sites.entry(call.callee.clone()).or_default().push(stmt.span);
            }
        });
    }
    sites
}

/// The instructions and the size of each unit, by its symbol.
fn compile(
    plan: &Plan,
    units: &[&Unit],
    target: &Target,
    effort: Effort,
) -> Vec<(Name, (Vec<Instruction>, usize))> {
    let context = Context::create();
    let mut builder = llvm::Builder::new(&context, target);
    builder.with_lines(|b| units.iter().for_each(|unit| _ = translate::define(b, plan, unit)));
    let machine = Machine::new(target, effort).with_comments();
    let text = machine.emit(&builder.module, Output::Assembly);
    let assembly = assembly::read(&String::from_utf8_lossy(&text), target);

    let measuring = context.create_module("sizes");
    measuring.set_inline_assembly(&assembly.measuring);
    let mut sizes = sizes(&machine.emit(&measuring, Output::Object)).into_iter();
    let mut next_size = || sizes.next().expect("each instruction and each symbol was measured");
    let measure = |(symbol, mut instructions): (Name, Vec<Instruction>)| {
        instructions.iter_mut().for_each(|instruction| instruction.bytes = next_size());
        (symbol, (instructions, next_size()))
    };
    assembly.symbols.into_iter().map(measure).collect()
}

/// The numbers in an object's section of sizes.
fn sizes(object: &[u8]) -> Vec<usize> {
    let buffer = MemoryBuffer::create_from_memory_range_copy(object, "sizes");
    let file = buffer.create_binary_file(None).expect("LLVM reads what it wrote");
    let mut sections = file.get_sections().expect("an object has sections");
    while let Some(section) = sections.next_section() {
        if section.get_name().is_some_and(|name| name.to_bytes() == assembly::SIZES.as_bytes()) {
            let (words, _) = section.get_contents().as_chunks();
            return words.iter().map(|&word| u32::from_le_bytes(word) as usize).collect();
        }
    }
    Vec::new()
}
