//! Builds the code of one export for one CPU, with its constants and the function that computes them.

use super::invocation::{Invocation, Piece, Role};
use super::weights::WeightSection;
use crate::codegen::abi::{Context, Failure, Slot, WORD};
use crate::codegen::llvm::{Builder, Raw, Reg};
use crate::codegen::machine::Effort;
use crate::codegen::plan::{ConstantUse, Plan, fixed_bytes};
use crate::codegen::{effort_for, translate};
use crate::data::Array;
use crate::diag::{Result, Span};
use crate::ir::{Constant, Elem, Fault, Func, Name, ScalarOp};
use crate::target::Target;
use inkwell::attributes::AttributeLoc;
use rustc_hash::FxHashMap;

const PREPARE: &str = "tir.prepare";

/// Where one result of an `init` function goes.
#[derive(Clone, Copy)]
struct Destination {
    /// Its position in the table of constants.
    constant: usize,
    /// Its place in the memory of all such results.
    offset: usize,
    bytes: usize,
}

/// The `init` functions in the order that they must run, each with the results that are used.
type Inits<'p> = Vec<(&'p Name, FxHashMap<usize, Destination>)>;

/// Defines the `%Code` called `symbol`, for the function `entry` of a plan. It gives the spans that
/// failures may be blamed on.
pub fn define(
    b: &Builder,
    plan: &Plan,
    entry: &str,
    symbol: &str,
    weights: &mut WeightSection,
) -> Result<Vec<Span>> {
    let mut sites = Vec::new();
    for unit in &plan.units {
        sites.extend(translate::define(b, plan, unit));
        if effort_for(unit) == Effort::Least {
            leave_unoptimized(b, &unit.func.name);
        }
    }
    let address =
        |used: &ConstantUse| initial_address(b, used, weights).map_err(|it| it.at(used.span));
    let addresses = plan.constants.iter().map(address).collect::<Result<Vec<_>>>()?;
    let table = b.variable("tir.constants", b.record(&addresses));
    let (inits, computed_bytes) = place_computed(&plan.constants);
    define_prepare(b, plan, &inits, table);
    sites.extend(inits.iter().map(|(init, _)| function(plan, init).span));

    let slot_bytes = (plan.slots * size_of::<Slot>()).next_multiple_of(size_of::<Context>());
    let fields = [
        b.address_of(plan.function(entry).0),
        b.word((size_of::<Context>() + slot_bytes) as u64),
        table,
        b.address_of(PREPARE),
        b.word(computed_bytes as u64),
    ];
    b.constant(symbol, b.record(&fields));
    Ok(sites)
}

/// The address of a constant, or null if it is computed.
fn initial_address<'c>(
    b: &Builder<'c>,
    ConstantUse { constant, ty, .. }: &ConstantUse,
    weights: &mut WeightSection,
) -> Result<Raw<'c>> {
    Ok(match constant {
        Constant::Inline(elements) => {
            let array = Array::from_fn(ty.elem, &[elements.len()], |position| elements[position])?;
            b.bytes(array.bytes(), Target::CACHE_LINE)
        }
        Constant::Stored(weight) => {
            let offset = weights.place(weight, ty)?;
            b.constant_field(b.external(weights.symbol()), offset)
        }
        Constant::Computed(..) => b.null(),
    })
}

/// Puts the results of all `init` functions in one allocation, and gives its size too.
fn place_computed(constants: &[ConstantUse]) -> (Inits<'_>, usize) {
    let (mut inits, mut positions, mut offset) = (Inits::new(), FxHashMap::default(), 0);
    for (constant, used) in constants.iter().enumerate() {
        let Constant::Computed(init, result) = &used.constant else { continue };
        let position = *positions.entry(init).or_insert_with(|| {
            inits.push((init, FxHashMap::default()));
            inits.len() - 1
        });
        // No machine has as much as the limit, so loading fails before a smaller size matters.
        let most = Fault::MOST_BYTES as usize;
        let bytes = fixed_bytes(&used.ty).unwrap_or(most);
        inits[position].1.insert(*result, Destination { constant, offset, bytes });
        offset = most.min(offset + bytes.next_multiple_of(Target::CACHE_LINE));
    }
    (inits, offset)
}

/// Defines `Status (Code *, void *memory, char *error)`, which runs each `init` function.
fn define_prepare<'c>(b: &Builder<'c>, plan: &Plan, inits: &Inits, table: Raw<'c>) {
    let status_type = b.context.i32_type().into();
    let prepare = b.function(PREPARE, status_type, [b.pointer_type(); 3]);
    b.start(prepare);
    let [code, memory, error] = prepare.get_params()[..] else { unreachable!("it has three") };
    // Each result takes a word at least.
    let most_words = inits.iter().map(|(init, _)| plan.function(init).1.words).max().unwrap_or(0);
    let invocation = Invocation::new(b, most_words, most_words);
    for (init, destinations) in inits {
        let ((symbol, signature), func) = (plan.function(init), function(plan, init));
        let piece = |(result, &word): (usize, &usize)| {
            let (data, bytes) = destinations.get(&result).map_or((memory, 0), |it| {
                let data = b.field(memory, it.offset);
                b.store_pointer(b.field(table, it.constant * WORD), data);
                (data, it.bytes)
            });
            let role =
                if func.results[result].shape.is_empty() { Role::Copied } else { Role::Filled };
            Piece { role, data, bytes: b.word(bytes as u64), alignment: 1, word, name: b.null() }
        };
        let pieces = signature.results.iter().enumerate().map(piece).collect();
        let [words, first, end] = invocation.describe(pieces);
        let (unit, site) = (b.address_of(symbol), b.word(Failure::site_of(func.span)));
        let args = [code, unit, site, words, first, end, error];
        let status = Reg::new(b.call("torsh.compute", status_type, &args), Elem::U32, None);
        b.leave_if(b.with_number(ScalarOp::Ne, status, 0), || status.raw);
    }
    b.leave(b.int32(0));
    leave_unoptimized(b, PREPARE);
}

fn function<'p>(plan: &'p Plan, name: &str) -> &'p Func {
    &plan.unit(plan.function(name).0).func
}

/// Does for one function what [`Effort::Least`] does for a module.
fn leave_unoptimized(b: &Builder, symbol: &str) {
    let function = b.module.get_function(symbol).expect("it has been defined");
    for name in ["optnone", "noinline"] {
        function.add_attribute(AttributeLoc::Function, b.attribute(name, 0));
    }
}
