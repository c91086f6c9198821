//! The part of a function that depends on no argument, and so need run only once.

use super::Effects;
use crate::ir::{Func, Op, Value};
use rustc_hash::FxHashSet;

/// The top-level statements of a function that can run ahead of all the others.
#[derive(Clone, Debug, Default)]
pub struct ConstantPart {
    /// For each top-level statement, whether it is one of them.
    pub stmts: Vec<bool>,
    /// What they define. A buffer here is complete before anything else uses it.
    pub values: FxHashSet<Value>,
}

impl ConstantPart {
    /// Finds that part of `func`.
    pub fn of(func: &Func) -> Self {
        let summaries: Vec<_> = (func.body.stmts.iter())
            .map(|stmt| (stmt.free_values(), Effects::of(stmt, &func.values)))
            .collect();
        // A buffer's last store decides whether it was constant all along, so each buffer is
        // presumed constant until that fails. Failures spread only forward, so this settles fast.
        let mut varying = FxHashSet::default();
        loop {
            let (part, spoiled) = Self::presuming(func, &summaries, &varying);
            if spoiled.is_empty() {
                return part;
            }
            varying.extend(spoiled);
        }
    }

    fn presuming(
        func: &Func,
        summaries: &[(Vec<Value>, Effects)],
        varying: &FxHashSet<Value>,
    ) -> (Self, Vec<Value>) {
        let mut part = Self::default();
        let mut spoiled = Vec::new();
        let mut seen_by_rest = FxHashSet::default();
        // Later claims may rest on a check of constants, so nothing moves ahead of one.
        let mut behind_check = false;
        for (stmt, (free, effects)) in func.body.stmts.iter().zip(summaries) {
            let has_constant_inputs = free.iter().all(|value| part.values.contains(value));
            behind_check |= effects.may_return || has_constant_inputs && effects.may_fail;
            // No constant holds a vector, so what makes one is run again, as a load is.
            let is_repeated = matches!(stmt.op, Op::Load(_))
                || stmt.results.iter().any(|&result| func.values[result].ty.lanes().is_some());
            let is_constant = matches!(stmt.op, Op::Const(_))
                || has_constant_inputs
                    && !behind_check
                    && (!is_repeated || effects.writes.is_empty())
                    && !effects.writes.iter().any(|buffer| seen_by_rest.contains(buffer))
                    && stmt.results.iter().all(|result| {
                        // A buffer of rank 0 would come back as a scalar, which cannot be loaded from.
                        let ty = &func.values[*result].ty;
                        !varying.contains(result)
                            && ty.static_bytes().is_some()
                            && !(ty.is_buffer() && ty.rank() == 0)
                    });
            if is_constant {
                part.values.extend(&stmt.results);
                seen_by_rest.extend(effects.reads.iter().copied().filter(|_| is_repeated));
            } else {
                seen_by_rest.extend(free.iter().copied());
                spoiled.extend(effects.writes.iter().filter(|buffer| part.values.remove(buffer)));
            }
            part.stmts.push(is_constant);
        }
        (part, spoiled)
    }
}
