//! Translates a unit to LLVM IR, statement by statement. The optimiser has decided everything.

mod access;
mod calls;
mod checks;
mod control;
mod neighbours;
mod storage;

use super::abi::{Context, Counter, WORD};
use super::llvm::{Builder, Raw, Reg, Role};
use super::plan::{Plan, Unit, alignment};
use super::sizes::Sizes;
use crate::diag::Span;
use crate::ir::{Atom, Elem, Op, Operand, ScalarOp, Stmt, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::mem::offset_of;

pub use calls::define;

/// What a value is in LLVM.
#[derive(Clone, Copy)]
enum Datum<'c> {
    Register(Reg<'c>),
    /// The address of a tensor or a buffer.
    Memory(Raw<'c>),
}

/// The state of one unit's translation.
struct Translator<'a, 'c> {
    b: &'a Builder<'c>,
    plan: &'a Plan,
    unit: &'a Unit,
    values: &'a Values,
    /// The address of the thread's [`Context`].
    context: Raw<'c>,
    /// The address of the unit's own words.
    words: Raw<'c>,
    /// The address of the words that it passes to its callees.
    callee_words: Raw<'c>,
    /// The address of its frame.
    frame: Option<Raw<'c>>,
    /// Each value so far, and how many came before it. A later one is never in an outer loop.
    data: FxHashMap<Value, (Datum<'c>, usize)>,
    /// The extent of each axis that is written `?`.
    dims: FxHashMap<(Value, usize), Reg<'c>>,
    /// The source that a failure is blamed on.
    span: Span,
    /// Each span that a failure may be blamed on.
    sites: RefCell<Vec<Span>>,
    /// The counter of the statement that is being timed, and when that started.
    timer: Option<(usize, Reg<'c>)>,
    /// The values that come from data, and not only from sizes and loop variables.
    computed_on: FxHashSet<Value>,
}

impl<'c> Sizes<'c> for Translator<'_, 'c> {
    fn builder(&self) -> &Builder<'c> {
        self.b
    }

    fn values(&self) -> &Values {
        self.values
    }

    fn leaf(&self, value: Value, axis: Option<usize>) -> Reg<'c> {
        axis.map_or_else(|| self.register(value), |axis| self.dims[&(value, axis)])
    }

    fn age(&self, value: Value) -> usize {
        self.data[&value].1
    }
}

impl<'c> Translator<'_, 'c> {
    fn bind(&mut self, value: Value, datum: Datum<'c>) {
        self.data.insert(value, (datum, self.data.len()));
    }

    /// A scalar or a vector. A buffer of rank 0 gives its element.
    fn register(&self, operand: impl Into<Operand>) -> Reg<'c> {
        match operand.into() {
            Operand::Literal(literal) => self.b.literal(literal),
            Operand::Lanes(lanes) => self.b.lane_numbers(lanes),
            Operand::Value(value) => match self.data[&value].0 {
                Datum::Register(register) => register,
                Datum::Memory(address) => self.b.load(address, self.values.elem(value), None),
            },
        }
    }

    /// The address of a tensor or a buffer.
    fn address(&self, value: Value) -> Raw<'c> {
        match self.data[&value].0 {
            Datum::Memory(address) => address,
            Datum::Register(_) => unreachable!("the verifier allows only memory here"),
        }
    }

    /// The address of the word at `position`.
    fn word(&self, words: Raw<'c>, position: usize) -> Raw<'c> {
        self.b.field(words, position * WORD)
    }

    /// Tells the line table, if there is one, what the next instructions are for.
    fn mark(&mut self, stmt: &Stmt) {
        if !self.b.has_lines() {
            return;
        }
        let is_data = |&result: &Value| !matches!(self.values.elem(result), Elem::I64 | Elem::Bool);
        let mut has_data = matches!(stmt.op, Op::Load(_)) || stmt.results.iter().any(is_data);
        stmt.op.direct_uses(|value| has_data |= self.computed_on.contains(&value));
        self.computed_on.extend(stmt.results.iter().filter(|_| has_data));
        let computes = has_data && matches!(stmt.op, Op::Map(..) | Op::Horizontal(..));
        self.b.mark(stmt.span, if computes { Role::Arithmetic } else { Role::Other });
    }

    fn statement(&mut self, stmt: &Stmt) {
        use Datum::{Memory, Register};
        self.span = stmt.span;
        self.mark(stmt);
        let result = match &stmt.op {
            Op::Map(op, args) => {
                let args: Vec<_> = args.iter().map(|&arg| self.register(arg)).collect();
                if matches!(op, ScalarOp::Mod | ScalarOp::FloorDiv) && args[1].elem.is_integer() {
                    self.check_divisor(args[1]);
                    self.mark(stmt);
                }
                Register(self.b.map(*op, &args))
            }
            Op::Splat(arg, lanes) => Register(self.b.splat(self.register(*arg), Some(*lanes))),
            Op::Horizontal(how, arg) => Register(self.b.horizontal(*how, self.register(*arg))),
            Op::Dim(value, axis) => Register(self.atom(&Atom::Dim(*value, *axis))),
            Op::Load(access) => Register(self.load(access)),
            Op::Const(constant) => self.constant(constant, &self.values[stmt.result()].ty),
            Op::Alloc(alloc) => Memory(self.alloc(alloc, stmt.result(), alignment(&stmt.op))),
            Op::View(base, _) => Memory(self.address(*base)),
            Op::Store(access, value) => return self.store(access, self.register(*value)),
            Op::Check(check) => return self.check(check.fault, &check.a, &check.b),
            Op::Prefetch(base, offset) => {
                let elem = self.values.elem(*base);
                return self.b.prefetch(self.b.advance(
                    self.address(*base),
                    elem,
                    self.expr(offset),
                    false,
                ));
            }
            Op::For(each) => return self.count(each, &stmt.results),
            Op::While(blocks) => return self.repeat(blocks),
            Op::If(condition, blocks) => return self.choose(*condition, blocks, &stmt.results),
            Op::Call(call) => return self.call(call, &stmt.results),
            Op::Named(_)
            | Op::LoadSlice(_)
            | Op::StoreSlice(..)
            | Op::Stage(_)
            | Op::Reduce(..) => {
                unreachable!("the plan has checked that the function is lowered")
            }
        };
        self.bind(stmt.result(), result);
    }

    /// A statement of the unit's body itself, which is timed if it has a counter.
    fn timed_statement(&mut self, position: usize, stmt: &Stmt) {
        self.timer = self.unit.counters.get(&position).map(|&counter| (counter, self.clock()));
        self.statement(stmt);
        self.record_time();
        self.timer = None;
    }

    fn clock(&self) -> Reg<'c> {
        let nanoseconds = self.b.register_type(Elem::I64, None);
        Reg::new(self.b.call(super::runtime::CLOCK, nanoseconds, &[]), Elem::I64, None)
    }

    fn record_time(&self) {
        let Some((counter, start)) = self.timer else { return };
        let b = self.b;
        let elapsed = b.map(ScalarOp::Sub, &[self.clock(), start]);
        let counters = b.load_pointer(b.field(self.context, offset_of!(Context, counters)));
        let counter = b.field(counters, counter * size_of::<Counter>());
        b.count(b.field(counter, offset_of!(Counter, calls)), b.literal(1));
        b.count(b.field(counter, offset_of!(Counter, nanoseconds)), elapsed);
    }
}
