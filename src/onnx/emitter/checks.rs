//! The checks of sizes that an import relies on.
//!
//! An op checks its own operands, but it is deleted if only its shape is read, and that shape is
//! right only if the check passes. A check that is a statement of its own is never deleted.

use super::Emitter;
use crate::diag::{Diagnostic, Result};
use crate::ir::{Builder, Expr, Fault, Op, Stmt, Value, ops};

impl Emitter {
    /// Stops the run with `fault` unless `a` and `b` pass.
    pub fn check(&mut self, fault: Fault, a: &Expr, b: &Expr) {
        if self.checked.insert((fault, a.clone(), b.clone())) {
            self.build(|builder| builder.check(fault, a.clone(), b.clone()));
        }
    }

    /// Requires two sizes to be equal: now if that can be told, and else at run time.
    pub fn require_equal(&mut self, what: &str, found: &Expr, wanted: &Expr) -> Result<()> {
        if self.values.same_extent(found, wanted) == Some(false) {
            let [found, wanted] = [found, wanted].map(|size| self.values.show_expr(size));
            return Err(Diagnostic::error(format!("{what} must be {wanted}, not {found}")));
        }
        self.build(|b| b.check_same_extent(found, wanted));
        Ok(())
    }

    /// Stops the run with a size mismatch if `size` is less than `least`.
    pub fn check_at_least(&mut self, size: &Expr, least: &Expr) {
        self.check(Fault::SizeMismatch, size, &size.at_least(least));
    }

    /// Checks each pair of open sizes that a valid statement takes to be equal.
    pub(super) fn check_unified_sizes(&mut self, stmt: &Stmt) {
        let is_open = |size: &Expr| size.as_constant().is_none();
        let mut sizes = stmt.results.iter().flat_map(|&result| self.values.shape(result));
        if !sizes.any(is_open) || !ops::is_composite(stmt, &self.values) {
            return;
        }
        let count = self.values.count();
        let mut b = Builder::new(&mut self.values, self.span);
        ops::define(&mut b, &stmt.op).expect("its type came from its definition");
        let definition = b.stmts;
        self.values.truncate(count);
        let is_inner = |value: Value| value.as_u32() as usize >= count;
        for inner in definition {
            if let Op::Check(check) = inner.op
                && check.fault == Fault::SizeMismatch
                && [&check.a, &check.b].iter().all(|it| is_open(it) && !it.any_value(is_inner))
            {
                self.check(check.fault, &check.a, &check.b);
            }
        }
    }
}
