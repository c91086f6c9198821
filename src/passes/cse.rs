//! Common subexpression elimination: a statement that repeats an available one is replaced by it.

use super::{Context, Pass, Run};
use crate::analysis::{Repeat, StmtId};
use crate::ir::{Func, Operand, Operands, Stmt, Type};
use crate::transform::{Rewriter, Rule, pin_local_size_checks, rewrite};

pub const PASS: Pass = Pass::new(
    "cse",
    "Reuse the results of earlier statements that compute the same",
    Run::Func(run),
);

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    let mut repeats = find(func);
    let may_be_size = |&result: &Operand| func.values.ty(result) == Type::INDEX;
    if repeats.iter().flat_map(|repeat| &repeat.1).any(may_be_size) && pin_local_size_checks(func) {
        repeats = find(func);
    }
    if !repeats.is_empty() {
        rewrite(func, &mut Cse { repeats, next: 0, cx });
    }
}

/// Each repeat and the results to use in its place, last first.
fn find(func: &Func) -> Vec<(StmtId, Operands)> {
    let results = |stmt: &Stmt| stmt.results.iter().map(|&result| result.into()).collect();
    Repeat::all(func).iter().rev().map(|repeat| (repeat.id, results(repeat.original))).collect()
}

struct Cse<'c> {
    repeats: Vec<(StmtId, Operands)>,
    next: u32,
    cx: &'c mut Context,
}

impl Rule for Cse<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some((_, earlier)) = self.repeats.pop_if(|repeat| repeat.0.as_u32() == self.next)
        else {
            self.next += 1;
            return Some(stmt);
        };
        stmt.walk(&mut |_| self.next += 1);
        self.cx.passed(stmt.span, "reused an earlier result");
        r.replace(&stmt.results, &earlier);
        None
    }
}
