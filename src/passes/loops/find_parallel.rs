//! Marks `#parallel` the loops whose iterations are independent, and makes them count forward by 1.

use super::sweep::refusal;
use crate::analysis::Dependences;
use crate::diag::{Diagnostic, Result};
use crate::ir::*;
use crate::passes::{Context, Pass, Run};
use crate::transform::{Rewriter, Rule, check_unordered, normalize, rewrite};
use rustc_hash::FxHashMap;

pub const PASS: Pass = Pass::new(
    "find-parallel",
    "Mark the loops that carry no dependence `#parallel`",
    Run::Func(run),
);

pub fn run(func: &mut Func, cx: &mut Context) {
    if func.body.any(&mut |stmt| as_serial_loop(stmt).is_some()) {
        rewrite(func, &mut FindParallel::new(cx));
    }
}

/// Refuses a loop whose iterations are not independent.
pub fn check_independent(r: &mut Rewriter, stmt: &Stmt, var: Value) -> Result<()> {
    check_unordered(stmt, r.values)?;
    verdict(&Dependences::of(stmt, &mut r.facts, r.b.values), var, r.values)
}

/// Refuses a loop that carries one of these dependences, showing a flow of data if there is one.
pub fn verdict(found: &Dependences, var: Value, values: &Values) -> Result<()> {
    let reason =
        || Diagnostic::error(format!("`{}` carries a dependence", values.show_operand(var)));
    let obstacle = found.carried_by(var).min_by_key(|it| it.kind as usize);
    obstacle.map_or(Ok(()), |it| Err(found.explain(it, reason(), values)))
}

fn as_serial_loop(stmt: &Stmt) -> Option<&For> {
    match &stmt.op {
        Op::For(each) if each.mode == Mode::Serial && each.carried.is_empty() => Some(each),
        _ => None,
    }
}

pub struct FindParallel<'c> {
    cx: &'c mut Context,
    /// What the analysis of an outer loop has settled for those in it.
    verdicts: FxHashMap<Value, Result<()>>,
}

impl<'c> FindParallel<'c> {
    pub fn new(cx: &'c mut Context) -> Self {
        Self { cx, verdicts: FxHashMap::default() }
    }

    fn judge(&mut self, r: &mut Rewriter, stmt: &Stmt, var: Value) -> Result<()> {
        check_unordered(stmt, r.values)?;
        if let Some(verdict) = self.verdicts.remove(&var) {
            return verdict;
        }
        let found = Dependences::of(stmt, &mut r.facts, r.b.values);
        // An inner loop may fare better by itself: it is smaller, or its accesses always run.
        let is_final = !found.list.iter().any(|each| each.is_assumed)
            && !stmt.any(&mut |inner| matches!(inner.op, Op::If(..) | Op::While(_)));
        if is_final {
            let inner = found.loops[1..].iter().filter_map(|each| each.var);
            self.verdicts.extend(inner.map(|var| (var, verdict(&found, var, r.values))));
        }
        verdict(&found, var, r.values)
    }
}

impl Rule for FindParallel<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        let Some(var) = as_serial_loop(&stmt).map(|each| each.axis.var) else { return Some(stmt) };
        let marked = self.judge(r, &stmt, var).and_then(|()| {
            let Op::For(each) = &mut stmt.op else { unreachable!("it is a loop") };
            make_parallel(r, each)
        });
        match marked {
            Ok(()) => {
                self.cx.passed(stmt.span, format!("`{}` is parallel", r.values.show_operand(var)))
            }
            Err(reason) => {
                let refusal =
                    refusal("reorder the iterations of", var, stmt.span, reason, r.values);
                self.cx.missed_with(refusal);
            }
        }
        Some(stmt)
    }
}

/// Marks a loop that is known to be independent.
pub fn make_parallel(r: &mut Rewriter, each: &mut For) -> Result<()> {
    each.reverse = false;
    normalize(r, each)?;
    each.mode = Mode::Parallel;
    Ok(())
}
