//! Run-time checks. One that fails records its site and two values, and returns a status.

use super::Translator;
use crate::codegen::abi::{Context, Failure, WORD, status_of};
use crate::codegen::llvm::{Raw, Reg, Role};
use crate::codegen::sizes::Sizes;
use crate::ir::ScalarOp::{Eq, Ge, Le, Ne};
use crate::ir::{Combiner, Elem, Expr, Fault};
use std::mem::offset_of;

impl<'c> Translator<'_, 'c> {
    /// Stops the run unless [`Fault::passes`] for every lane of `a` and `b`.
    pub(super) fn check(&self, fault: Fault, a: &Expr, b: &Expr) {
        if a.as_constant().zip(b.as_constant()).is_some_and(|(a, b)| fault.passes(a, b)) {
            return;
        }
        let b = if fault == Fault::OutOfBounds { self.extent(b) } else { self.expr(b) };
        let a = self.expr(a);
        let fails = match fault {
            // As an unsigned number, a negative index is too large.
            Fault::OutOfBounds => self.b.map(Ge, &[a, b].map(|it| self.b.bitcast(it, Elem::U64))),
            Fault::SizeMismatch => self.b.map(Ne, &[a, b]),
            _ => self.b.with_number(Le, a, 0),
        };
        self.fail_if(fails, fault, &[a, b]);
    }

    /// Checks that two axes have the same extent.
    pub(super) fn check_extent(&self, size: &Expr, declared: &Expr) {
        if self.values.same_extent(size, declared) != Some(true) {
            let [size, declared] = [size, declared].map(|it| self.values.extent(it));
            self.check(Fault::SizeMismatch, &size, &declared);
        }
    }

    pub(super) fn check_divisor(&self, divisor: Reg<'c>) {
        if divisor.literal.is_none_or(|literal| literal.to_int() == 0) {
            self.fail_if(self.b.with_number(Eq, divisor, 0), Fault::DivisionByZero, &[]);
        }
    }

    /// Stops the run if any lane `fails`, and reports the `values` of the first that does.
    pub(super) fn fail_if(&self, fails: Reg<'c>, fault: Fault, values: &[Reg<'c>]) {
        let b = self.b;
        self.sites.borrow_mut().push(self.span);
        b.mark(
            self.span,
            if fault == Fault::OutOfBounds { Role::BoundsCheck } else { Role::OtherCheck },
        );
        self.b.leave_if(b.horizontal(Combiner::Or, fails), || {
            b.mark(self.span, Role::Other);
            let failure = b.field(self.context, offset_of!(Context, failure));
            let site = b.literal(Failure::site_of(self.span).cast_signed());
            b.store(b.field(failure, offset_of!(Failure, site)), site);
            for (position, &value) in values.iter().enumerate() {
                let last = fails.lanes.map_or(0, |lanes| usize::from(lanes) - 1);
                let first_failing = (0..last).rfold(b.lane(value, last), |later, lane| {
                    b.select(b.lane(fails, lane), b.lane(value, lane), later)
                });
                let field = b.field(failure, offset_of!(Failure, values) + position * WORD);
                b.store(field, first_failing);
            }
            b.int32(status_of(fault).into())
        });
    }

    /// Passes on a callee's failure.
    pub(super) fn propagate(&self, status: Raw<'c>) {
        self.b.leave_if(self.b.with_number(Ne, Reg::new(status, Elem::U32, None), 0), || status);
    }
}
