//! The reference interpreter, which defines what every program means.
//!
//! A composite op means its definition in [`ops`], and an op on elements means
//! [`ScalarOp::eval`](crate::ir::ScalarOp::eval). The rest is here: `statement` has the ops that
//! compute, `control` those that hold blocks, and this file calls. Every claim is tested, by
//! `memory` and `races`, so a program that runs here has no undefined behaviour when compiled.

mod check;
mod control;
mod frame;
mod memory;
mod noise;
mod races;
mod statement;

pub use check::{check, compare, outputs};

use crate::data::{self, Array, Weights};
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::{Expr, Fault, Func, Module, Name, Scalar, ScalarOp, SizeBinding, WeightName, ops};
use frame::{Datum, Frame};
use memory::Memory;
use races::Timeline;
use rustc_hash::FxHashMap;

/// Runs the function `entry` of a valid module. A scalar is an array of rank 0, and the arguments
/// of `mut` parameters are updated in place.
pub fn call(module: &Module, entry: &str, args: &mut [Array]) -> Result<Vec<Array>> {
    call_with(module, entry, args, None, u64::MAX)
}

/// As [`call`], but it is an error if `while` loops repeat more than `most_repeats` times in all.
pub fn call_bounded(
    module: &Module,
    entry: &str,
    args: &mut [Array],
    most_repeats: u64,
) -> Result<Vec<Array>> {
    call_with(module, entry, args, None, most_repeats)
}

/// Sees each op on elements with its operands and its result, and gives the result to use instead.
pub type Rounding<'r> = &'r mut dyn FnMut(ScalarOp, &[Scalar], Scalar) -> Scalar;

/// As [`call`], to study how `rounding` affects a program. Reductions then accumulate in the
/// narrowest type that compiled code may use.
pub fn call_rounding(
    module: &Module,
    entry: &str,
    args: &mut [Array],
    rounding: Rounding,
) -> Result<Vec<Array>> {
    call_with(module, entry, args, Some(rounding), u64::MAX)
}

fn call_with(
    module: &Module,
    entry: &str,
    args: &mut [Array],
    rounding: Option<Rounding>,
    most_repeats: u64,
) -> Result<Vec<Array>> {
    let func = module.entry(Some(entry))?;
    data::bind_arguments(func, args)?;
    let mut expanded = module.clone();
    expanded.retain_reachable(&func.name);
    for func in &mut expanded.funcs {
        ops::expand(func, |_, _| true);
    }

    let is_buffer = func.params.iter().map(|&param| func.values[param].ty.is_buffer());
    let pass = |(arg, is_buffer): (&Array, bool)| match is_buffer {
        true => Datum::Memory(Memory::buffer(arg.clone())),
        false => arg.clone().into(),
    };
    let passed: Vec<_> = args.iter().zip(is_buffer).map(pass).collect();
    let mut machine = Machine::new(&expanded, rounding.map(|it| it as Rounding), most_repeats);
    let results = machine.call(&func.name, &passed, WeightName::default(), func.span)?;
    for (arg, datum) in args.iter_mut().zip(&passed) {
        *arg = machine.contents(datum, func.span)?;
    }
    Ok(results)
}

/// Why a statement did not go on to the next.
enum Stop {
    Return(Vec<Array>),
    Error(Box<Diagnostic>),
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Self {
        Stop::Error(Box::new(error))
    }
}

/// What running something gives, so that `?` carries a `return` outward as it does an error.
type Run<T = ()> = Result<T, Stop>;

/// The state that outlives any one call.
struct Machine<'m> {
    funcs: FxHashMap<&'m str, (&'m Func, Vec<SizeBinding>)>,
    weights: Weights,
    /// The results of the `init` functions that have run.
    computed: FxHashMap<Name, Vec<Array>>,
    timeline: Timeline,
    rounding: Option<Rounding<'m>>,
    /// How many more times the bodies of `while` loops may run.
    repeats_left: u64,
}

impl<'m> Machine<'m> {
    fn new(module: &'m Module, rounding: Option<Rounding<'m>>, repeats_left: u64) -> Self {
        let funcs = module.funcs.iter().map(|func| (&*func.name, (func, func.size_bindings())));
        Self {
            funcs: funcs.collect(),
            weights: Weights::of(module),
            computed: FxHashMap::default(),
            timeline: Timeline::default(),
            rounding,
            repeats_left,
        }
    }

    fn call(
        &mut self,
        callee: &str,
        args: &[Datum],
        scope: WeightName,
        span: Span,
    ) -> Result<Vec<Array>> {
        let (func, bindings) = &self.funcs[callee];
        let func = *func;
        let mut frame = Frame::new(func, scope);
        for (&param, arg) in func.params.iter().zip(args) {
            frame[param] = arg.clone();
        }
        for &SizeBinding { size, param, axis, offset } in bindings {
            frame[size] = (args[param].shape()[axis] as i64 - offset).into();
        }
        for (&param, arg) in func.params.iter().zip(args) {
            check_extents(&frame, arg.shape(), func.values.shape(param).iter().map(Some), span)?;
        }
        for (&param, arg) in func.params.iter().zip(args) {
            if !func.values[param].ty.is_buffer() {
                frame[param] = self.immutable(arg, span)?;
            }
        }
        match self.block(&mut frame, &func.body) {
            Ok(()) => Ok(Vec::new()),
            Err(Stop::Return(results)) => Ok(results),
            Err(Stop::Error(error)) => Err(*error),
        }
    }

    /// What a datum holds at this moment.
    fn contents(&self, datum: &Datum, span: Span) -> Result<Array> {
        match datum {
            Datum::Memory(memory) => memory.contents(&self.timeline, span),
            _ => Ok(Array::scalar(datum.lane(0))),
        }
    }

    /// The datum as anything but a `mut` parameter sees it: a buffer gives its contents.
    fn immutable(&self, datum: &Datum, span: Span) -> Result<Datum> {
        match datum {
            Datum::Memory(memory) if memory.is_buffer() => Ok(self.contents(datum, span)?.into()),
            _ => Ok(datum.clone()),
        }
    }
}

/// Checks each extent against its declared size, where it has one.
fn check_extents<'e>(
    frame: &Frame,
    extents: &[usize],
    declared: impl Iterator<Item = Option<&'e Expr>>,
    span: Span,
) -> Result<()> {
    for (&extent, size) in extents.iter().zip(declared) {
        if let Some(wanted) = size.map(|size| frame.extent(size)).filter(|&n| n != extent) {
            return Err(Fault::SizeMismatch.report(extent as i64, wanted as i64, span));
        }
    }
    Ok(())
}

/// The error for a `claim` in the text that the run has shown to be false.
fn false_claim(claim: &str, reason: impl std::fmt::Display, span: Span) -> Diagnostic {
    Diagnostic::error(format!("the claim `{claim}` is false: {reason}")).at(span)
}
