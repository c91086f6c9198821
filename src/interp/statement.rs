//! What each statement means. Those that hold blocks go on to `control`.

use super::frame::{Datum, Frame};
use super::memory::Memory;
use super::{Machine, Run, false_claim};
use crate::data::Array;
use crate::diag::{Result, Span};
use crate::ir::{
    Access, Alloc, Check, Constant, Expr, Fault, Op, Operand, Scalar, ScalarOp, Stmt, Type, Value,
    WeightName,
};

impl Machine<'_> {
    pub(super) fn statement(&mut self, frame: &mut Frame, stmt: &Stmt) -> Run {
        let (values, span) = (&frame.func.values, stmt.span);
        let ty = || &values[stmt.result()].ty;
        let result = match &stmt.op {
            Op::Map(op, args) => each_lane(ty(), |lane| {
                let mut scalars = [false.into(); 3];
                for (scalar, &arg) in scalars.iter_mut().zip(args) {
                    *scalar = frame.lane(arg, lane);
                }
                self.apply(*op, &scalars[..args.len()], span)
            })?,
            Op::Splat(arg, _) => each_lane(ty(), |_| Ok(frame.lane(*arg, 0)))?,
            Op::Horizontal(combiner, arg) => {
                let mut total = self.identity(*combiner, ty().elem);
                for lane in 0..values.ty(*arg).lanes().unwrap_or(1) {
                    total = self.combine(*combiner, total, frame.lane(*arg, lane.into()), span)?;
                }
                Datum::Scalar(total.cast(ty().elem))
            }
            Op::Const(_) if !matches!(frame[stmt.result()], Datum::Undefined) => return Ok(()),
            Op::Const(constant) => {
                self.constant(constant, ty(), &frame.scope, span).map_err(|e| e.at(span))?.into()
            }
            Op::Alloc(alloc) => Datum::Memory(allocate(frame, alloc, ty(), span)?),
            Op::View(base, shape) => Datum::Memory(self.view(frame, *base, shape, span)?),
            Op::Dim(base, axis) => (frame[*base].shape()[*axis] as i64).into(),
            Op::Load(access) => each_lane(ty(), |lane| match locate(frame, access, lane, span)? {
                Some(position) => frame.memory(access.base).load(position, &self.timeline, span),
                None => Ok(Scalar::zero(ty().elem)),
            })?,
            Op::Store(access, value) => return Ok(self.store(frame, access, *value, span)?),
            Op::Check(check) => return Ok(run_check(frame, check, span)?),
            Op::Prefetch(..) => return Ok(()),
            Op::Stage(nest) => return self.stage(frame, nest, stmt),
            Op::Reduce(combiner, nest) => return self.reduce(frame, *combiner, nest, stmt),
            Op::For(each) => return self.count(frame, each, stmt),
            Op::While(blocks) => return self.repeat(frame, &blocks[0], &blocks[1]),
            Op::If(condition, blocks) => return self.branch(frame, *condition, blocks, stmt),
            Op::Call(call) => {
                let args: Vec<_> = call.args.iter().map(|&arg| frame.datum(arg)).collect();
                let results =
                    self.call(&call.callee, &args, call.scope.within(&frame.scope), span)?;
                for (&result, array) in stmt.results.iter().zip(results) {
                    frame[result] = array.into();
                }
                return Ok(());
            }
            Op::Named(_) | Op::LoadSlice(_) | Op::StoreSlice(..) => {
                unreachable!("composite ops were replaced by their definitions")
            }
        };
        frame[stmt.result()] = result;
        Ok(())
    }

    pub(super) fn apply(&mut self, op: ScalarOp, args: &[Scalar], span: Span) -> Result<Scalar> {
        let exact = op.eval(args).map_err(|fault| fault.report(0, 0, span))?;
        Ok(self.rounding.as_mut().map_or(exact, |rounding| rounding(op, args, exact)))
    }

    /// One lane of an operand, where a buffer of rank 0 may stand for its element.
    pub(super) fn element(
        &self,
        frame: &Frame,
        operand: Operand,
        lane: usize,
        span: Span,
    ) -> Result<Scalar> {
        match operand.as_value().map(|value| &frame[value]) {
            Some(Datum::Memory(memory)) => memory.load(0, &self.timeline, span),
            _ => Ok(frame.lane(operand, lane)),
        }
    }

    fn constant(
        &mut self,
        constant: &Constant,
        ty: &Type,
        scope: &WeightName,
        span: Span,
    ) -> Result<Array> {
        match constant {
            Constant::Inline(elements) => {
                let shape = ty.static_shape().expect("a constant has constant sizes");
                Array::from_fn(ty.elem, &shape, |position| elements[position])
            }
            Constant::Stored(weight) => self.weights.load(&weight.within(scope), ty),
            Constant::Computed(init, position) => {
                if !self.computed.contains_key(init) {
                    let results = self.call(init, &[], WeightName::default(), span)?;
                    self.computed.insert(init.clone(), results);
                }
                Ok(self.computed[init][*position].clone())
            }
        }
    }

    fn view(&self, frame: &Frame, base: Value, shape: &[Expr], span: Span) -> Result<Memory> {
        match &frame[base] {
            Datum::Memory(memory) => memory.view(&frame.extents(shape), span),
            scalar => {
                Memory::tensor(Array::scalar(scalar.lane(0))).view(&frame.extents(shape), span)
            }
        }
    }

    fn store(&self, frame: &Frame, access: &Access, value: Operand, span: Span) -> Result<()> {
        let lanes = access.indices.iter().find_map(|index| frame.func.values.lanes_of(index));
        for lane in 0..lanes.unwrap_or(1).into() {
            let element = self.element(frame, value, lane, span)?;
            if let Some(position) = locate(frame, access, lane, span)? {
                frame.memory(access.base).store(position, element, &self.timeline, span)?;
            }
        }
        Ok(())
    }
}

/// Makes a scalar or a vector, as `ty` says, from the `element` of each lane.
fn each_lane(ty: &Type, mut element: impl FnMut(usize) -> Result<Scalar>) -> Result<Datum> {
    Ok(match ty.lanes() {
        None => Datum::Scalar(element(0)?),
        Some(lanes) => Datum::Vector((0..lanes.into()).map(element).collect::<Result<_>>()?),
    })
}

fn allocate(frame: &mut Frame, alloc: &Alloc, ty: &Type, span: Span) -> Result<Memory> {
    let array = Array::allocate(ty.elem, &frame.extents(&alloc.shape)).map_err(|e| e.at(span))?;
    let buffer = if alloc.zeroed { Memory::buffer(array) } else { Memory::unwritten(array, span)? };
    if let Some(offset) = alloc.offset {
        frame.arena.place(&buffer, offset, span);
    }
    Ok(buffer)
}

/// The position in memory that one lane of an access touches, unless its mask is false.
fn locate(frame: &Frame, access: &Access, lane: usize, span: Span) -> Result<Option<usize>> {
    if access.mask.is_some_and(|mask| !frame[mask].lane(lane).is_true()) {
        return Ok(None);
    }
    let mut position: usize = 0;
    for (index, &extent) in access.indices.iter().zip(frame[access.base].shape()) {
        let index = frame.eval_lane(index, lane);
        if !Fault::OutOfBounds.passes(index, extent as i64) {
            let error = Fault::OutOfBounds.report(index, extent as i64, span);
            return Err(if access.in_bounds {
                false_claim("#inbounds", error, span)
            } else {
                error
            });
        }
        // It wraps only on the way to an empty axis, which no index is within.
        position = position.wrapping_mul(extent).wrapping_add(index as usize);
    }
    Ok(Some(position))
}

fn run_check(frame: &Frame, Check { fault, a, b }: &Check, span: Span) -> Result<()> {
    for lane in 0..frame.func.values.lanes_of(a).unwrap_or(1).into() {
        let (a, b) = (frame.eval_lane(a, lane), frame.eval_lane(b, lane));
        if !fault.passes(a, b) {
            return Err(fault.report(a, b, span));
        }
    }
    Ok(())
}
