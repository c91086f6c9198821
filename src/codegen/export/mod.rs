//! Makes one LLVM module of C functions, their code for each CPU, and the runtime.
//!
//! Each function says which instructions it may use. Only those that `code` builds use more than
//! the architecture's baseline, and the runtime reaches them only once it has seen that it may.

mod code;
mod cpus;
mod entry;
mod interface;
mod invocation;
mod tables;
mod weights;

pub use cpus::Cpus;
pub use interface::{Export, MESSAGE_BYTES, Parameter, SERVICES, parameters, statuses};
pub use weights::WeightSection;

use super::llvm::Builder;
use super::machine::{Effort, Machine, Output};
use super::plan::Plan;
use super::runtime::{self, Part};
use crate::diag::{Result, Source};
use crate::target::Target;
use inkwell::GlobalVisibility;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::values::GlobalValue;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::hash::BuildHasher;
use std::path::Path;

/// The value of `uwtable` that lets a debugger or a profiler unwind from any instruction.
const UNWIND_ANYWHERE: u64 = 2;

/// All that goes into a C library.
#[derive(Clone, Debug)]
pub struct Contents {
    /// The start of its symbols.
    pub name: String,
    /// The text that its messages quote.
    pub source: Source,
    /// The CPUs that it has code for.
    pub cpus: Cpus,
    /// Its functions, of which there is at least one.
    pub exports: Vec<Export>,
}

/// Compiles a library. Its section of weights includes `weight_file`, or else is left empty.
pub fn emit(
    contents: &Contents,
    output: Output,
    weight_file: Option<&Path>,
) -> Result<(Vec<u8>, WeightSection)> {
    let Contents { name, source, cpus, exports } = contents;
    let (context, baseline) = (Context::create(), cpus.baseline());
    let b = Builder::new(&context, &baseline);
    let mut weights = WeightSection::new(name, &exports[0].lowered[0], &baseline);
    let (mut sites, mut records, mut codes, mut parts) = (vec![], vec![], vec![], &[][..]);
    for export in exports {
        let symbols: Vec<_> =
            cpus.targets().iter().map(|it| format!("{}.{}", export.symbol, it.cpu)).collect();
        let record = *records.push_mut(tables::function(&b, &symbols, export.func().span));
        sites.push(export.func().span);
        for (position, (target, symbol)) in cpus.targets().iter().zip(&symbols).enumerate() {
            let plan = Plan::new(export.lowered[position].clone(), false)?;
            if position == 0 {
                entry::define(&b, export, plan.function(&export.name).1, record);
            }
            let own = Builder::new(&context, target);
            sites.extend(code::define(&own, &plan, &export.name, symbol, &mut weights)?);
            optimize(&own.module, target);
            hide_all_but(&own.module, |name| name == symbol);
            codes.push(own.module);
            parts = std::cmp::max_by_key(parts, Part::needed_by(&plan), |parts| parts.len());
        }
    }
    tables::functions(&b, &records);
    tables::cpus(&b, cpus);
    tables::formats(&b, cpus);
    tables::sites(&b, source, sites);

    let parsed = runtime_texts(parts, &baseline).map(|text| runtime::parse(&context, &text));
    let common = link([b.module].into_iter().chain(parsed).collect());
    optimize(&common, &baseline);
    let module = &link([common].into_iter().chain(codes).collect());
    publish(module, contents);
    let section = module.get_global(weights.symbol()).map_or(String::new(), |start| {
        start.set_visibility(GlobalVisibility::Hidden);
        weights.assembly(weight_file)
    });
    // On its way to assembly, LLVM would replace the name of a file by the contents.
    let (inline, appended) =
        if output == Output::Assembly { ("", &*section) } else { (&*section, "") };
    module.set_inline_assembly(inline);
    let mut file = Machine::new(&baseline, Effort::Full).write(module, output);
    file.extend(appended.bytes());
    Ok((file, weights))
}

/// The names that the runtime defines or takes from the C library, which no export may have.
pub fn runtime_symbols(cpus: &Cpus) -> FxHashSet<String> {
    let text: String = runtime_texts(&[Part::Base, Part::Pool], &cpus.baseline()).collect();
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    text.split('@').filter_map(|rest| rest.split(ends_name).next()).map(String::from).collect()
}

fn runtime_texts(parts: &[Part], target: &Target) -> impl Iterator<Item = String> {
    let shared = parts.iter().map(|part| part.text(target));
    shared.chain(runtime::library_texts(target).map(String::from))
}

/// Makes one module of several. It joins halves, as LLVM reads all of both sides each time.
fn link(mut modules: Vec<Module>) -> Module {
    if modules.len() == 1 {
        return modules.remove(0);
    }
    let second = link(modules.split_off(modules.len() / 2));
    let first = link(modules);
    first.link_in_module(second).expect("each symbol is defined once");
    first
}

/// Runs LLVM's passes, and ties each function to the instructions of `target`.
fn optimize(module: &Module, target: &Target) {
    let context = module.get_context();
    let attributes = [
        context.create_string_attribute("target-features", &target.features),
        context
            .create_enum_attribute(Attribute::get_named_enum_kind_id("uwtable"), UNWIND_ANYWHERE),
    ];
    for function in module.get_functions().filter(|it| it.count_basic_blocks() > 0) {
        attributes.iter().for_each(|&it| function.add_attribute(AttributeLoc::Function, it));
    }
    Machine::new(target, Effort::Full).optimize(module);
}

/// Makes what a module defines its own, so that other modules may use the same names.
fn hide_all_but(module: &Module, is_shown: impl Fn(&str) -> bool) {
    let functions = module.get_functions().map(|function| function.as_global_value());
    let is_hidden = |it: &GlobalValue| {
        let is_offered = !it.is_declaration() && it.get_linkage() == Linkage::External;
        is_offered && !is_shown(&it.get_name().to_string_lossy())
    };
    functions
        .chain(module.get_globals())
        .filter(is_hidden)
        .for_each(|it| it.set_linkage(Linkage::Internal));
}

/// Leaves only the library's interface visible, and the door to its thread pool.
fn publish(module: &Module, Contents { name, exports, cpus, .. }: &Contents) {
    let mut shown: FxHashSet<_> = exports.iter().map(|export| export.symbol.clone()).collect();
    for service in SERVICES {
        let function =
            module.get_function(&format!("torsh.{service}")).expect("the runtime has it");
        let symbol = format!("{name}_{service}");
        function.as_global_value().set_name(&symbol);
        shown.insert(symbol);
    }
    // The libraries of a process use whichever pool the linker finds first, as idle workers of one
    // would spin on the cores of another. The name keeps pools that differ apart.
    if let Some(dispatch) = module.get_function(runtime::DISPATCH) {
        let version = FxBuildHasher.hash_one(Part::Pool.text(cpus.least()));
        dispatch.as_global_value().set_name(&format!("{}_{version:016x}", runtime::DISPATCH));
        dispatch.set_linkage(Linkage::WeakODR);
    }
    hide_all_but(module, |symbol| shown.contains(symbol));
}
