//! Translates lowered modules to machine code. This is the only user of LLVM.
//!
//! `plan` cuts a module into units and places their memory, `translate` turns each unit into LLVM
//! IR through `llvm`, and `machine` compiles that. The code follows [`abi`] and calls [`runtime`].

pub mod abi;
mod cpu;
mod library;
pub mod listing;
mod llvm;
mod machine;
mod plan;
pub mod runtime;
mod translate;

pub use cpu::{check_runs_here, target_for};
pub use library::Library;
pub use machine::Output;
pub use plan::{ConstantUse, Kind, Plan, Timed};

use crate::diag::Result;
use crate::ir::{Module, Op};
use crate::target::Target;
use machine::{Effort, Machine};
use plan::Unit;

/// A unit of more statements than this is not optimised, as LLVM's time would not be linear.
const MOST_OPTIMIZED_STATEMENTS: usize = 20_000;

/// Nor is a function with more calls than this, whose time all goes to its kernels.
const MOST_OPTIMIZED_CALLS: usize = 32;

/// Fewer statements than this take less time to compile than another thread's LLVM takes to set up.
const LEAST_BATCH_STATEMENTS: usize = 64;

/// Compiles every function of a lowered module, without the runtime, into one file.
pub fn emit(module: &Module, target: &Target, output: Output) -> Result<Vec<u8>> {
    let plan = Plan::new(module.clone(), false)?;
    let units: Vec<_> = plan.units.iter().collect();
    Ok(compile_batch(&plan, &units, target, Effort::Full, output))
}

/// Compiles a plan into object files that link with each other, on all the cores.
pub fn compile(plan: &Plan, target: &Target) -> Vec<Vec<u8>> {
    // Translation recurses as deeply as blocks nest, and LLVM as deeply as it likes.
    const STACK_BYTES: usize = 64 << 20;
    let (full, least) = plan.units.iter().partition(|unit| effort_for(unit) == Effort::Full);
    let full = balance(full).into_iter().map(|batch| (batch, Effort::Full));
    let batches = full.chain([(least, Effort::Least)]).filter(|(batch, _)| !batch.is_empty());
    std::thread::scope(|scope| {
        let start = |(batch, effort): (Vec<_>, _)| {
            let work = move || compile_batch(plan, &batch, target, effort, Output::Object);
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, work).expect("a thread can start")
        };
        let threads: Vec<_> = batches.map(start).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|object| object.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn effort_for(unit: &Unit) -> Effort {
    let mut calls = 0;
    unit.func.body.walk(&mut |stmt| calls += usize::from(matches!(stmt.op, Op::Call(_))));
    let only_calls = unit.kind == Kind::Function && calls > MOST_OPTIMIZED_CALLS;
    let is_huge = unit.func.body.size() > MOST_OPTIMIZED_STATEMENTS;
    if only_calls || is_huge { Effort::Least } else { Effort::Full }
}

/// Deals units into a batch for each core: the largest first, each to the batch that has least.
fn balance(mut units: Vec<&Unit>) -> Vec<Vec<&Unit>> {
    let size = |unit: &Unit| unit.func.body.size();
    let total: usize = units.iter().map(|unit| size(unit)).sum();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut batches = vec![(0, Vec::new()); (total / LEAST_BATCH_STATEMENTS).clamp(1, cores)];
    units.sort_by_cached_key(|unit| std::cmp::Reverse(size(unit)));
    for unit in units {
        let (load, batch) = batches.iter_mut().min_by_key(|it| it.0).expect("there is a batch");
        *load += size(unit);
        batch.push(unit);
    }
    batches.into_iter().map(|(_, batch)| batch).collect()
}

fn compile_batch(
    plan: &Plan,
    units: &[&Unit],
    target: &Target,
    effort: Effort,
    output: Output,
) -> Vec<u8> {
    let context = inkwell::context::Context::create();
    let builder = llvm::Builder::new(&context, target);
    units.iter().for_each(|unit| translate::define(&builder, plan, unit));
    Machine::new(target, effort).emit(&builder.module, output)
}
