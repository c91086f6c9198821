//! What blocks mean, and the statements that hold them: stages, reductions, loops and branches.

use super::frame::{Datum, Frame};
use super::{Machine, Run, Stop, check_extents};
use crate::data::Array;
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::{
    Axis, Block, Combiner, Elem, Fault, For, Mode, Nest, Operand, Scalar, Stmt, Value,
};
use smallvec::SmallVec;

/// One thing for each result or axis of a statement, of which there are few.
type Few<T> = SmallVec<T, 4>;

impl Machine<'_> {
    /// Runs a block. The statement that holds it then reads what it yields from the frame.
    pub(super) fn block(&mut self, frame: &mut Frame, block: &Block) -> Run {
        for stmt in &block.stmts {
            self.statement(frame, stmt)?;
        }
        if !block.exit.returns {
            return Ok(());
        }
        let mut results = Vec::new();
        for (&operand, declared) in block.exit.operands.iter().zip(&frame.func.results) {
            let (datum, span) = (frame.datum(operand), block.exit.span);
            check_extents(frame, datum.shape(), declared.shape.iter().map(Option::as_ref), span)?;
            results.push(self.contents(&datum, span)?);
        }
        Err(Stop::Return(results))
    }

    pub(super) fn stage(&mut self, frame: &mut Frame, nest: &Nest, stmt: &Stmt) -> Run {
        let starts: Few<_> = nest.axes.iter().map(|axis| frame.eval(&axis.start)).collect();
        let shape: Few<_> = (nest.axes.iter().zip(&starts))
            .map(|(axis, &start)| frame.eval(&axis.end).wrapping_sub(start).max(0) as usize)
            .collect();
        let allocate = |&result: &Value| Array::allocate(frame.func.values.elem(result), &shape);
        let arrays: Result<Vec<_>> = stmt.results.iter().map(allocate).collect();
        let mut arrays = arrays.map_err(|error| error.at(stmt.span))?;

        for position in 0..shape.iter().copied().fold(1, usize::saturating_mul) {
            let mut rest = position;
            for (axis, (start, extent)) in nest.axes.iter().zip(starts.iter().zip(&shape)).rev() {
                frame[axis.var] = start.wrapping_add((rest % extent) as i64).into();
                rest /= extent;
            }
            self.block(frame, &nest.body)?;
            for (array, &operand) in arrays.iter_mut().zip(&nest.body.exit.operands) {
                array.set(position, self.element(frame, operand, 0, nest.body.exit.span)?);
            }
        }
        for (&result, array) in stmt.results.iter().zip(arrays) {
            frame[result] = array.into();
        }
        Ok(())
    }

    /// Combines the terms in order, in a wide type, and rounds once at the end.
    pub(super) fn reduce(
        &mut self,
        frame: &mut Frame,
        combiner: Combiner,
        nest: &Nest,
        stmt: &Stmt,
    ) -> Run {
        let values = &frame.func.values;
        let identity = |&result: &Value| self.identity(combiner, values.elem(result));
        let mut totals: Few<_> = stmt.results.iter().map(identity).collect();
        each_point(frame, &nest.axes, &mut |frame| {
            self.block(frame, &nest.body)?;
            for (total, &operand) in totals.iter_mut().zip(&nest.body.exit.operands) {
                let term = self.element(frame, operand, 0, nest.body.exit.span)?;
                *total = self.combine(combiner, *total, term, stmt.span)?;
            }
            Ok(())
        })?;
        for (&result, total) in stmt.results.iter().zip(totals) {
            frame[result] = Datum::Scalar(total.cast(values.elem(result)));
        }
        Ok(())
    }

    /// The total of no terms of type `elem`, in the type that they accumulate in.
    pub(super) fn identity(&self, combiner: Combiner, elem: Elem) -> Scalar {
        let accumulator = match self.rounding {
            None => combiner.exact_accumulator(elem),
            Some(_) => elem.computed_in(),
        };
        combiner.identity(accumulator)
    }

    pub(super) fn combine(
        &mut self,
        combiner: Combiner,
        total: Scalar,
        term: Scalar,
        span: Span,
    ) -> Result<Scalar> {
        self.apply(combiner.op(), &[total, term.cast(total.elem())], span)
    }

    /// Runs a `for`, in order whatever its mode.
    pub(super) fn count(&mut self, frame: &mut Frame, each: &For, stmt: &Stmt) -> Run {
        let [start, end, step] =
            [&each.axis.start, &each.axis.end, &each.step].map(|expr| frame.eval(expr));
        if !Fault::BadStep.passes(step, 0) {
            return Err(Fault::BadStep.report(step, 0, stmt.span).into());
        }
        let trip_count = if start < end { end.abs_diff(start).div_ceil(step as u64) } else { 0 };
        let inits = each.carried.iter().map(|carried| carried.init);
        let mut carried = self.gather(frame, inits, stmt.span)?;

        let outer_arena = (each.mode == Mode::Threads).then(|| std::mem::take(&mut frame.arena));
        self.timeline.enter(each.mode, stmt.span);
        for trip in 0..trip_count {
            let steps = if each.reverse { trip_count - 1 - trip } else { trip };
            frame[each.axis.var] = start.wrapping_add_unsigned(steps * step as u64).into();
            assign(frame, each.carried.iter().map(|carried| &carried.param), carried);
            self.timeline.next_iteration(each.mode);
            self.block(frame, &each.body)?;
            carried = self.yielded(frame, &each.body)?;
        }
        self.timeline.leave(each.mode);
        if let Some(arena) = outer_arena {
            frame.arena = arena;
        }
        assign(frame, &stmt.results, carried);
        Ok(())
    }

    /// Runs a `while`.
    pub(super) fn repeat(&mut self, frame: &mut Frame, condition: &Block, body: &Block) -> Run {
        loop {
            self.block(frame, condition)?;
            if !self.yielded(frame, condition)?[0].lane(0).is_true() {
                return Ok(());
            }
            let endless =
                || Diagnostic::error("a `while` loop has run for too long").at(condition.exit.span);
            self.repeats_left = self.repeats_left.checked_sub(1).ok_or_else(endless)?;
            self.block(frame, body)?;
        }
    }

    /// Runs an `if`.
    pub(super) fn branch(
        &mut self,
        frame: &mut Frame,
        condition: Operand,
        [then, otherwise]: &[Block; 2],
        stmt: &Stmt,
    ) -> Run {
        let holds = self.element(frame, condition, 0, stmt.span)?.is_true();
        let taken = if holds { then } else { otherwise };
        self.block(frame, taken)?;
        let yielded = self.yielded(frame, taken)?;
        assign(frame, &stmt.results, yielded);
        Ok(())
    }

    fn yielded(&self, frame: &Frame, block: &Block) -> Result<Few<Datum>> {
        self.gather(frame, block.exit.operands.iter().copied(), block.exit.span)
    }

    /// Reads all the operands before any is assigned, since carried values may trade places.
    fn gather(
        &self,
        frame: &Frame,
        operands: impl Iterator<Item = Operand>,
        span: Span,
    ) -> Result<Few<Datum>> {
        operands.map(|operand| self.immutable(&frame.datum(operand), span)).collect()
    }
}

fn assign<'v>(frame: &mut Frame, values: impl IntoIterator<Item = &'v Value>, data: Few<Datum>) {
    for (&value, datum) in values.into_iter().zip(data) {
        frame[value] = datum;
    }
}

/// Visits each point of the axes in row-major order. Bounds may depend on the axes before them.
fn each_point(frame: &mut Frame, axes: &[Axis], visit: &mut impl FnMut(&mut Frame) -> Run) -> Run {
    let Some((axis, inner)) = axes.split_first() else { return visit(frame) };
    for index in frame.eval(&axis.start)..frame.eval(&axis.end) {
        frame[axis.var] = index.into();
        each_point(frame, inner, visit)?;
    }
    Ok(())
}
