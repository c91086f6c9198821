//! Translates lowered modules to machine code. This is the only user of LLVM.
//!
//! `plan` cuts a module into units and places their memory, `translate` turns each unit into LLVM
//! IR through `llvm`, and `machine` compiles that. The code follows [`abi`] and calls [`runtime`].
//! [`export`] puts both behind C functions, in one file.

pub mod abi;
mod cpu;
pub mod export;
mod library;
pub mod listing;
mod llvm;
mod machine;
mod plan;
pub mod runtime;
mod sizes;
mod translate;

pub use cpu::{architecture, check_runs_here, target_for};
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

/// A function's own statements are outside its loops, and run once a call, so it has a lower limit.
const MOST_OPTIMIZED_STRAIGHT_STATEMENTS: usize = 4000;

/// LLVM's time is also quadratic in the branches and checks of a unit, and cubic in their depth.
const MOST_OPTIMIZED_BRANCHES: usize = 1000;
const MOST_OPTIMIZED_DEPTH: usize = 64;

/// A function with more calls than this is not optimised, as all its time goes to its kernels.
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
    let (body, mut calls, mut branches) = (&unit.func.body, 0, 0);
    body.walk(&mut |stmt| {
        let is_checked = stmt.op.access().is_some_and(|access| !access.in_bounds);
        calls += usize::from(matches!(stmt.op, Op::Call(_)));
        branches +=
            stmt.op.blocks().len() + usize::from(is_checked || matches!(stmt.op, Op::Check(_)));
    });
    let is_long_function = unit.kind == Kind::Function
        && (calls > MOST_OPTIMIZED_CALLS || body.size() > MOST_OPTIMIZED_STRAIGHT_STATEMENTS);
    let is_huge = body.size() > MOST_OPTIMIZED_STATEMENTS
        || branches > MOST_OPTIMIZED_BRANCHES
        || body.depth() > MOST_OPTIMIZED_DEPTH;
    if is_long_function || is_huge { Effort::Least } else { Effort::Full }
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
    units.iter().for_each(|unit| _ = translate::define(&builder, plan, unit));
    Machine::new(target, effort).emit(&builder.module, output)
}
