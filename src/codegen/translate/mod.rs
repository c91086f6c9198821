//! Translates a unit to LLVM IR, statement by statement. The optimiser has decided everything.

mod access;
mod calls;
mod checks;
mod control;
mod storage;

use super::abi::{Context, Counter, WORD};
use super::llvm::{Builder, Raw, Reg, Role};
use super::plan::{Plan, Unit, alignment};
use crate::diag::Span;
use crate::ir::{Atom, Elem, Expr, Op, Operand, ScalarOp, Stmt, Term, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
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
    /// The counter of the statement that is being timed, and when that started.
    timer: Option<(usize, Reg<'c>)>,
    /// The values that come from data, and not only from sizes and loop variables.
    computed_on: FxHashSet<Value>,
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

    /// Whether only the run can tell the extent of this axis.
    fn is_own_dim(&self, value: Value, axis: usize) -> bool {
        self.values.shape(value)[axis].as_atom() == Some(&Atom::Dim(value, axis))
    }

    fn extent(&self, size: &Expr) -> Reg<'c> {
        self.expr(&self.values.extent(size))
    }

    /// Sums from the outermost loop's terms inward, so that each partial sum can be hoisted.
    fn expr(&self, expr: &Expr) -> Reg<'c> {
        let mut terms: Vec<_> = expr.terms().iter().collect();
        terms.sort_by_cached_key(|term| term.factors.iter().map(|atom| self.age(atom)).max());
        let constant = expr.constant_term();
        let constant = (constant != 0 || terms.is_empty()).then(|| self.b.literal(constant));
        let parts = terms.into_iter().map(|term| self.term(term)).chain(constant);
        parts.reduce(|sum, part| self.b.map(ScalarOp::Add, &[sum, part])).expect("there is a part")
    }

    fn term(&self, term: &Term) -> Reg<'c> {
        let mut factors: Vec<_> = term.factors.iter().collect();
        factors.sort_by_cached_key(|atom| self.age(atom));
        let coefficient = (term.coefficient != 1).then(|| self.b.literal(term.coefficient));
        let parts = coefficient.into_iter().chain(factors.into_iter().map(|atom| self.atom(atom)));
        let multiply = |product, part| self.b.map(ScalarOp::Mul, &[product, part]);
        parts.reduce(multiply).expect("a term has a factor")
    }

    fn atom(&self, atom: &Atom) -> Reg<'c> {
        match *atom {
            Atom::Value(value) => self.register(value),
            Atom::Dim(value, axis) if self.is_own_dim(value, axis) => self.dims[&(value, axis)],
            Atom::Dim(value, axis) => self.extent(&self.values.shape(value)[axis]),
            Atom::Lanes(lanes) => self.b.lane_numbers(lanes),
            Atom::Apply(function, ref args) => {
                let [a, b] = [&args[0], &args[1]].map(|arg| self.expr(arg));
                match function.divides() {
                    true => self.b.divide_by_positive(function.op(), a, b),
                    false => self.b.map(function.op(), &[a, b]),
                }
            }
        }
    }

    /// How late the last value that an atom needs was defined.
    fn age(&self, atom: &Atom) -> usize {
        match atom {
            Atom::Value(value) | Atom::Dim(value, _) => self.data[value].1,
            Atom::Lanes(_) => 0,
            Atom::Apply(_, args) => {
                args.iter().flat_map(Expr::atoms).map(|inner| self.age(inner)).max().unwrap_or(0)
            }
        }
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
