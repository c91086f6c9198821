//! Both sides of the calling convention: how a unit starts and returns, and how it calls another.

use super::{Datum, Translator};
use crate::codegen::abi::WORD;
use crate::codegen::llvm::{Builder, Raw, Reg, Role};
use crate::codegen::plan::{Home, Kind, Plan, Unit, is_leaf};
use crate::codegen::runtime;
use crate::codegen::sizes::Sizes;
use crate::diag::Span;
use crate::ir::{Call, Elem, Exit, Op, Operand, ScalarOp, SizeBinding, Value};
use inkwell::attributes::AttributeLoc;
use inkwell::module::Linkage;
use inkwell::values::FunctionValue;
use rustc_hash::{FxHashMap, FxHashSet};

/// Adds a unit to the builder's module, and gives the spans that its failures may be blamed on.
///
/// Its symbol only loads the addresses among its words, and calls a body that takes them as
/// parameters: that is how LLVM is told that they are `noalias`. The body is then inlined.
pub fn define(b: &Builder, plan: &Plan, unit: &Unit) -> Vec<Span> {
    let func = &unit.func;
    let params = func.params.iter().copied().zip(unit.signature.params.iter().copied());
    let tensors: Vec<_> = params.filter(|&(param, _)| func.values[param].ty.in_memory()).collect();

    let symbol = declare(b, unit);
    b.start(symbol);
    let mut args = symbol.get_params();
    let (words, fixed) = (args[1], args.len());
    args.extend(tensors.iter().map(|&(_, word)| b.load_pointer(b.field(words, word * WORD))));
    let name = format!("{}.body", func.name);
    let status = b.context.i32_type().into();
    b.leave(b.call(&name, status, &args));

    let body = b.function(&name, status, args.iter().map(Raw::get_type));
    body.set_linkage(Linkage::Internal);
    body.add_attribute(AttributeLoc::Function, b.attribute("alwaysinline", 0));
    // Buffers never overlap, and nothing stores to a tensor or to what it is a view of. Only a leaf
    // gains from knowing it, and inlining it into a long list of calls would take quadratic time.
    if is_leaf(func) {
        for position in fixed..args.len() {
            body.add_attribute(AttributeLoc::Param(position as u32), b.attribute("noalias", 0));
        }
    }
    b.start(body);
    let params = body.get_params();
    let mut translator = Translator::new(b, plan, unit, params[0], params[1]);
    translator.take_arguments();
    for (&(tensor, _), &address) in tensors.iter().zip(&params[fixed..]) {
        translator.bind(tensor, Datum::Memory(address));
    }
    translator.body(&params[2..fixed]);
    translator.sites.into_inner()
}

/// A unit's function. That of a task also takes its first iteration, and the first that is not its.
fn declare<'c>(b: &Builder<'c>, unit: &Unit) -> FunctionValue<'c> {
    let range = [b.register_type(Elem::U64, None); 2].into_iter();
    let params = [b.pointer_type(); 2].into_iter().chain(range.filter(|_| unit.kind == Kind::Task));
    b.function(&unit.func.name, b.context.i32_type().into(), params)
}

impl<'a, 'c> Translator<'a, 'c> {
    fn new(
        b: &'a Builder<'c>,
        plan: &'a Plan,
        unit: &'a Unit,
        context: Raw<'c>,
        words: Raw<'c>,
    ) -> Self {
        let mut most_words = 0;
        unit.func.body.walk(&mut |stmt| {
            if let Op::Call(call) = &stmt.op {
                most_words = most_words.max(plan.unit(&call.callee).signature.words);
            }
        });
        Self {
            b,
            plan,
            unit,
            values: &unit.func.values,
            context,
            words,
            callee_words: b.stack(most_words * WORD),
            frame: None,
            data: FxHashMap::default(),
            dims: FxHashMap::default(),
            span: Span::default(),
            sites: Default::default(),
            timer: None,
            computed_on: FxHashSet::default(),
        }
    }

    fn take_arguments(&mut self) {
        let Unit { func, signature, .. } = self.unit;
        for (&param, &word) in func.params.iter().zip(&signature.params) {
            self.read(self.words, word, param);
        }
        for SizeBinding { size, param, axis, offset } in func.size_bindings() {
            let extent = self.read_extent(self.words, signature.params[param], axis);
            let value = self.b.with_number(ScalarOp::Sub, extent, offset.into());
            self.bind(size, Datum::Register(value));
        }
    }

    /// Translates the unit's statements. A task has a `range` of iterations.
    fn body(&mut self, range: &[Raw<'c>]) {
        let Unit { func, frame, .. } = self.unit;
        self.frame = frame.map(|it| {
            self.span = it.span;
            self.aligned_room(Home::Slot(it.slot), self.byte_count(it.bytes), it.alignment)
        });
        self.statements(&func.body, |this, position, stmt| match (&stmt.op, range) {
            (Op::For(each), &[first, end]) => {
                this.span = stmt.span;
                this.mark(stmt);
                this.iterate(each, [first, end].map(|it| Reg::new(it, Elem::U64, None)), &[])
            }
            _ => this.timed_statement(position, stmt),
        });
        if func.body.any(&mut |stmt| stmt.op.access().is_some_and(|access| access.streams)) {
            self.b.finish_streams();
        }
        self.span = func.body.exit.span;
        self.give_results(&func.body.exit);
    }

    /// A `return`.
    pub(super) fn give_results(&self, exit: &Exit) {
        let Unit { func, signature, .. } = self.unit;
        self.b.mark(exit.span, Role::Other);
        for (&operand, declared) in exit.operands.iter().zip(&func.results) {
            for (size, declared) in self.values.shape(operand).iter().zip(&declared.shape) {
                declared.iter().for_each(|declared| self.check_extent(size, declared));
            }
        }
        for (position, &operand) in exit.operands.iter().enumerate() {
            let word = |offset| self.word(self.words, signature.results[position] + offset);
            let shape = self.values.shape(operand);
            match operand.as_value().filter(|_| !shape.is_empty()) {
                Some(tensor) => {
                    self.b.store_pointer(word(0), self.move_to(Home::Result(position), tensor))
                }
                None => self.b.store(word(0), self.register(operand)),
            }
            for (axis, size) in shape.iter().enumerate() {
                self.b.store(word(1 + axis), self.extent(size));
            }
        }
        self.record_time();
        self.b.leave(self.b.int32(0));
    }

    /// Calls a function or a kernel.
    pub(super) fn call(&mut self, call: &Call, results: &[Value]) {
        let (b, words) = (self.b, self.callee_words);
        let callee = self.plan.unit(&call.callee);
        if callee.kind == Kind::Function {
            self.check_arguments(callee, &call.args);
        }
        self.write_arguments(callee, &call.args);
        let results = || results.iter().copied().zip(callee.signature.results.iter().copied());
        for (result, word) in results().filter(|&(result, _)| self.values[result].ty.in_memory()) {
            b.store_pointer(self.word(words, word), self.slot(self.unit.homes[&result]));
        }
        self.propagate(b.call(&call.callee, b.context.i32_type().into(), &[self.context, words]));
        results().for_each(|(result, word)| self.read(words, word, result));
    }

    /// Has the pool run `trip_count` iterations of a task.
    pub(super) fn dispatch(&self, task: &Call, trip_count: Reg<'c>) {
        let (b, callee) = (self.b, self.plan.unit(&task.callee));
        self.write_arguments(callee, &task.args);
        let function = declare(b, callee).as_global_value().as_pointer_value().into();
        let args = [self.context, function, self.callee_words, trip_count.raw];
        self.propagate(b.call(runtime::DISPATCH, b.context.i32_type().into(), &args));
    }

    fn check_arguments(&self, callee: &Unit, args: &[Operand]) {
        let bound = callee.func.bind(args, self.values);
        for (&param, &arg) in callee.func.params.iter().zip(args) {
            for (size, declared) in
                self.values.shape(arg).iter().zip(callee.func.values.shape(param))
            {
                self.check_extent(size, &bound.expr(declared, self.values));
            }
        }
    }

    /// Leaves out the extents that are constants in the callee's signature, which it never reads.
    fn write_arguments(&self, callee: &Unit, args: &[Operand]) {
        let params = callee.func.params.iter().zip(&callee.signature.params);
        for ((&param, &first), &arg) in params.zip(args) {
            let word = |offset| self.word(self.callee_words, first + offset);
            let ty = &callee.func.values[param].ty;
            match arg.as_value().filter(|_| ty.in_memory()) {
                Some(tensor) => self.b.store_pointer(word(0), self.address(tensor)),
                None => self.b.store(word(0), self.register(arg)),
            }
            for (axis, size) in self.values.shape(arg).iter().enumerate() {
                if ty.shape()[axis].as_constant().is_none() {
                    self.b.store(word(1 + axis), self.extent(size));
                }
            }
        }
    }

    /// Binds `value` to what starts at the word `first`.
    fn read(&mut self, words: Raw<'c>, first: usize, value: Value) {
        let (ty, word) = (&self.values[value].ty, self.word(words, first));
        let datum = match ty.in_memory() {
            true => Datum::Memory(self.b.load_pointer(word)),
            false => Datum::Register(self.b.load(word, ty.elem, ty.lanes())),
        };
        self.bind(value, datum);
        for axis in 0..ty.rank() {
            if self.is_own_dim(value, axis) {
                self.dims.insert((value, axis), self.read_extent(words, first, axis));
            }
        }
    }

    fn read_extent(&self, words: Raw<'c>, first: usize, axis: usize) -> Reg<'c> {
        self.b.load(self.word(words, first + 1 + axis), Elem::I64, None)
    }
}
