//! Blocks, loops and branches.

use super::neighbours::{Joint, joints};
use super::{Datum, Translator};
use crate::codegen::llvm::{Phis, Raw, Reg, Role};
use crate::codegen::plan::is_loop;
use crate::codegen::sizes::Sizes;
use crate::ir::ScalarOp::{Add, FloorDiv, Lt, Mul, Ne, Neg, Sub};
use crate::ir::{Block, Elem, Fault, For, Mode, Op, Operand, Stmt, Value};
use rustc_hash::FxHashSet;

impl<'c> Translator<'_, 'c> {
    /// Makes the accesses of a block that go together, and leaves each other statement to `alone`.
    pub(super) fn statements(
        &mut self,
        block: &Block,
        mut alone: impl FnMut(&mut Self, usize, &Stmt),
    ) {
        let joints = joints(block, self.values, self.b.target);
        let mut loaded_early = FxHashSet::default();
        for (position, stmt) in block.stmts.iter().enumerate() {
            match joints.get(&position) {
                Some(Joint::Square(square)) => self.access_square(&block.stmts, square, position),
                Some(&Joint::Between { anchors, by }) => {
                    let missing = anchors.map(|at| at > position && !loaded_early.contains(&at));
                    loaded_early.extend(anchors);
                    self.load_between(stmt, anchors.map(|at| &block.stmts[at]), missing, by)
                }
                None if loaded_early.contains(&position) => {}
                None => alone(self, position, stmt),
            }
        }
    }

    /// Translates a block, and tells whether control comes out of its end.
    fn block(&mut self, block: &Block) -> bool {
        self.statements(block, |this, _, stmt| this.statement(stmt));
        self.span = block.exit.span;
        if block.exit.returns {
            self.give_results(&block.exit);
        }
        !block.exit.returns
    }

    /// A `for`.
    pub(super) fn count(&mut self, each: &For, results: &[Value]) {
        self.check(Fault::BadStep, &each.step, &0.into());
        let trip_count = self.trip_count(each);
        match each.body.stmts.first().map(|stmt| &stmt.op) {
            Some(Op::Call(task)) if each.mode == Mode::Threads => self.dispatch(task, trip_count),
            _ => self.iterate(each, [self.b.number(trip_count, 0), trip_count], results),
        }
    }

    /// How often a loop runs. It is unsigned, as the bounds may be over 2^63 apart.
    fn trip_count(&self, each: &For) -> Reg<'c> {
        let b = self.b;
        let [start, end] = [&each.axis.start, &each.axis.end].map(|bound| self.expr(bound));
        let [size, step] =
            [&each.axis.size(), &each.step].map(|expr| b.cast(self.expr(expr), Elem::U64));
        let steps = b.divide_by_positive(FloorDiv, b.with_number(Sub, size, 1), step);
        b.select(b.map(Lt, &[start, end]), b.with_number(Add, steps, 1), b.number(size, 0))
    }

    /// Runs the iterations `first..end` of a loop, counted from 0 in the order that they run.
    pub(super) fn iterate(&mut self, each: &For, [first, end]: [Reg<'c>; 2], results: &[Value]) {
        let (b, span) = (self.b, self.span);
        let (mut origin, mut stride) = (self.expr(&each.axis.start), self.expr(&each.step));
        if each.reverse {
            let steps = b.cast(b.with_number(Sub, self.trip_count(each), 1), Elem::I64);
            origin = b.map(Add, &[origin, b.map(Mul, &[steps, stride])]);
            stride = b.map(Neg, &[stride]);
        }
        let params: Vec<_> = each.carried.iter().map(|carried| carried.param).collect();
        let inits = self.pass(each.carried.iter().map(|carried| carried.init), &params);
        let (before, body, after) = (b.current_block(), b.new_block("loop"), b.new_block("done"));
        b.branch(b.map(Ne, &[first, end]), body, after);

        b.enter(body);
        let trips = b.phis([first.raw.get_type()]);
        trips.add(&[first.raw], before);
        let carried = self.receive(&params);
        let trip = first.with(trips.get(0));
        let distance = b.map(Mul, &[b.cast(trip, Elem::I64), stride]);
        self.bind(each.axis.var, Datum::Register(b.map(Add, &[origin, distance])));
        let mut arrivals = vec![(inits, before)];
        if self.block(&each.body) {
            b.mark(span, Role::Other);
            let yielded = self.pass(each.body.exit.operands.iter().copied(), &params);
            let (next, latch) = (b.with_number(Add, trip, 1), b.current_block());
            let branch = b.branch(b.map(Ne, &[next, end]), body, after);
            if !each.body.any(&mut |stmt| is_loop(&stmt.op)) {
                b.align_loop(branch);
            }
            trips.add(&[next.raw], latch);
            arrivals.push((yielded, latch));
        }

        b.enter(after);
        let results = self.receive(results);
        for (values, from) in arrivals {
            carried.add(&values, from);
            results.add(&values, from);
        }
    }

    /// A `while`.
    pub(super) fn repeat(&mut self, [condition, body]: &[Block; 2]) {
        let b = self.b;
        let [test, again, after] = ["while", "loop", "done"].map(|name| b.new_block(name));
        b.jump(test);
        b.enter(test);
        if self.block(condition) {
            b.branch(self.register(condition.exit.operands[0]), again, after);
        }
        b.enter(again);
        if self.block(body) {
            b.jump(test);
        }
        b.enter(after);
    }

    /// An `if`.
    pub(super) fn choose(&mut self, condition: Operand, blocks: &[Block; 2], results: &[Value]) {
        let b = self.b;
        let [then, otherwise, after] = ["then", "else", "joined"].map(|name| b.new_block(name));
        b.branch(self.register(condition), then, otherwise);
        let mut arrivals = Vec::new();
        for (block, start) in blocks.iter().zip([then, otherwise]) {
            b.enter(start);
            if self.block(block) {
                let yielded = self.pass(block.exit.operands.iter().copied(), results);
                arrivals.push((yielded, b.current_block()));
                b.jump(after);
            }
        }
        b.enter(after);
        let results = self.receive(results);
        arrivals.into_iter().for_each(|(values, from)| results.add(&values, from));
    }

    /// The LLVM values that carry `operands` to `receivers`. A tensor is moved to its receiver's
    /// home, and is then its address and its extents.
    fn pass(&self, operands: impl Iterator<Item = Operand>, receivers: &[Value]) -> Vec<Raw<'c>> {
        let mut passed = Vec::new();
        for (operand, receiver) in operands.zip(receivers) {
            let ty = &self.values[*receiver].ty;
            match operand.as_value().filter(|_| ty.in_memory()) {
                Some(tensor) => {
                    passed.push(self.move_to(self.unit.homes[receiver], tensor));
                    passed.extend(self.values.shape(tensor).iter().map(|it| self.extent(it).raw));
                }
                None => passed.push(self.b.splat(self.register(operand), ty.lanes()).raw),
            }
        }
        passed
    }

    /// Starts a block by binding `receivers` to what each way in [passes](Self::pass).
    fn receive(&mut self, receivers: &[Value]) -> Phis<'c> {
        let (b, values) = (self.b, self.values);
        let phis = b.phis(receivers.iter().flat_map(|&receiver| {
            let ty = &values[receiver].ty;
            let first = match ty.in_memory() {
                true => b.pointer_type(),
                false => b.register_type(ty.elem, ty.lanes()),
            };
            let extents = std::iter::repeat_n(b.register_type(Elem::I64, None), ty.rank());
            [first].into_iter().chain(extents)
        }));
        let mut position = 0;
        for &receiver in receivers {
            let (ty, first) = (&values[receiver].ty, phis.get(position));
            let datum = match ty.in_memory() {
                true => Datum::Memory(first),
                false => Datum::Register(Reg::new(first, ty.elem, ty.lanes())),
            };
            self.bind(receiver, datum);
            for axis in 0..ty.rank() {
                let extent = Reg::new(phis.get(position + 1 + axis), Elem::I64, None);
                self.dims.insert((receiver, axis), extent);
            }
            position += 1 + ty.rank();
        }
        phis
    }
}
