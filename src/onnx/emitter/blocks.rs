//! Statements that hold blocks: stages, reductions, branches, and loops that carry tensors.

use super::Emitter;
use crate::diag::{Diagnostic, Result};
use crate::ir::*;
use crate::onnx::formula::{Formula, Tensor};

/// What an iteration gives, or a whole loop.
#[derive(Default)]
pub struct Step {
    /// The values for the next iteration.
    pub states: Vec<Tensor>,
    /// The values that are stacked along a new first axis.
    pub scanned: Vec<Tensor>,
}

impl Emitter {
    /// Builds a nested block, which yields what `build` gives.
    fn block(&mut self, build: impl FnOnce(&mut Self) -> Result<Vec<Tensor>>) -> Result<Block> {
        let (outer, span) = (std::mem::take(&mut self.stmts), self.span);
        let checked = std::mem::take(&mut self.checked);
        let yielded = build(self);
        (self.checked, self.span) = (checked, span);
        let (stmts, yielded) = (std::mem::replace(&mut self.stmts, outer), yielded?);
        self.refuse_sequences(&yielded)?;
        let operands = yielded.into_iter().map(|tensor| tensor.0).collect();
        Ok(Block { stmts, exit: Exit { returns: false, operands, span } })
    }

    /// A tensor of `shape`, from its `element` at given indices.
    pub fn stage(
        &mut self,
        shape: &[Expr],
        element: impl FnOnce(&mut Self, &[Expr]) -> Result<Formula>,
    ) -> Result<Formula> {
        self.nest("ijlmnopq", shape, element, Op::Stage)
    }

    /// Combines the `term` at each index of `shape`.
    pub fn reduce(
        &mut self,
        combiner: Combiner,
        shape: &[Expr],
        term: impl FnOnce(&mut Self, &[Expr]) -> Result<Formula>,
    ) -> Result<Formula> {
        self.nest("krstuvwx", shape, term, |nest| Op::Reduce(combiner, nest))
    }

    fn nest(
        &mut self,
        names: &str,
        shape: &[Expr],
        body: impl FnOnce(&mut Self, &[Expr]) -> Result<Formula>,
        op: impl FnOnce(Nest) -> Op,
    ) -> Result<Formula> {
        if shape.is_empty() {
            return body(self, &[]);
        }
        let axes = self.build(|b| b.axes(names, shape));
        let indices: Vec<Expr> = axes.iter().map(|axis| axis.var.into()).collect();
        let body = self.block(|g| body(g, &indices).and_then(|element| g.emit_all(element)))?;
        Ok(self.statement(op(Nest { axes, body }), None)?[0].into())
    }

    /// Builds an `if`. `side` builds the branch for true when given 0, and the other when given 1.
    pub fn branch(
        &mut self,
        condition: Tensor,
        mut side: impl FnMut(&mut Self, usize) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        if let Some(truth) = condition.0.as_literal() {
            return side(self, usize::from(!truth.is_true()));
        }
        let branches = [self.block(|g| side(g, 0))?, self.block(|g| side(g, 1))?];
        self.statement(Op::If(condition.0, Box::new(branches)), None)
    }

    /// Runs `body` on each index below `count` and the states so far, whose shapes cannot change.
    pub fn repeat(
        &mut self,
        count: &Expr,
        initial: &[Tensor],
        body: impl FnOnce(&mut Self, &Expr, &[Tensor]) -> Result<Step>,
    ) -> Result<Step> {
        let (buffers, mut stacks) = (self.buffers(initial)?, Vec::new());
        let first_inner = self.values.count();
        let axis = self.build(|b| b.axis("step", 0, count));
        let (index, span) = (Expr::from(axis.var), self.span);
        let mut allocations = Vec::new();
        let body = self.block(|g| {
            let states = g.contents(&buffers)?;
            let step = body(g, &index, &states)?;
            g.span = span;
            g.update(&buffers, &step.states)?;
            for row in step.scanned {
                // A state has just been checked to have its buffer's shape.
                let state = step.states.iter().position(|&state| state == row);
                let shape =
                    [vec![count.clone()], g.shape(state.map_or(row, |at| buffers[at]))].concat();
                let is_inner = |value: Value| value.as_u32() as usize >= first_inner;
                if shape.iter().any(|size| size.any_value(is_inner)) {
                    return Err(changing_shape());
                }
                stacks.push(g.allocate(g.elem(row), shape)?);
                allocations.extend(g.stmts.pop());
                g.store(stacks[stacks.len() - 1], vec![index.clone()], row)?;
            }
            Ok(Vec::new())
        })?;
        self.stmts.extend(allocations);
        self.statement(Op::For(Box::new(For::new(axis, Mode::Serial, body))), None)?;
        Ok(Step { states: self.contents(&buffers)?, scanned: self.contents(&stacks)? })
    }

    /// Replaces the states by what `body` makes of them, for as long as the first of them is true.
    pub fn repeat_while(
        &mut self,
        initial: &[Tensor],
        body: impl FnOnce(&mut Self, &[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let (buffers, span) = (self.buffers(initial)?, self.span);
        let condition = self.block(|g| g.contents(&buffers[..1]))?;
        let body = self.block(|g| {
            let states = g.contents(&buffers)?;
            let next = body(g, &states)?;
            g.span = span;
            g.update(&buffers, &next).map(|()| Vec::new())
        })?;
        self.statement(Op::While(Box::new([condition, body])), None)?;
        self.contents(&buffers)
    }

    fn allocate(&mut self, elem: Elem, shape: Vec<Expr>) -> Result<Tensor> {
        let ty = Type::buffer(elem, shape.clone());
        Ok(self.statement(Op::Alloc(Alloc::new(shape.into(), true)), Some(&ty))?[0])
    }

    fn buffers(&mut self, initial: &[Tensor]) -> Result<Vec<Tensor>> {
        let buffer = |&state: &Tensor| self.allocate(self.elem(state), self.shape(state));
        let buffers = initial.iter().map(buffer).collect::<Result<Vec<_>>>()?;
        self.update(&buffers, initial).map(|()| buffers)
    }

    fn contents(&mut self, buffers: &[Tensor]) -> Result<Vec<Tensor>> {
        let copy = |&buffer: &Tensor| Formula::Map(ScalarOp::Copy, vec![buffer.into()]);
        self.emit_each(buffers.iter().map(copy).collect())
    }

    fn update(&mut self, buffers: &[Tensor], states: &[Tensor]) -> Result<()> {
        for (&buffer, &state) in buffers.iter().zip(states) {
            if self.rank(buffer) != self.rank(state) {
                return Err(changing_shape());
            }
            // Left to the store, an axis of size 1 would broadcast.
            for (old, new) in self.shape(buffer).iter().zip(self.shape(state)) {
                self.require_equal("a size", &new, old).map_err(|_| changing_shape())?;
            }
            self.store(buffer, Vec::new(), state)?;
        }
        Ok(())
    }

    /// Stores to all of a buffer that has these first `indices`.
    fn store(&mut self, buffer: Tensor, indices: Vec<Expr>, stored: Tensor) -> Result<()> {
        let access = self.access(buffer, indices.iter().map(Formula::from).collect())?;
        let ranges = self.shape(buffer).split_off(indices.len());
        let op = if ranges.is_empty() {
            Op::Store(access, stored.0)
        } else {
            let ranges = ranges.into_iter().map(|size| Subscript::Range(0.into(), size));
            let subscripts = indices.into_iter().map(Subscript::At).chain(ranges).collect();
            Op::StoreSlice(Slice { base: access.base, subscripts }, stored.0)
        };
        self.statement(op, None).map(drop)
    }
}

fn changing_shape() -> Diagnostic {
    Diagnostic::error("a value whose shape changes between iterations is not supported")
}
