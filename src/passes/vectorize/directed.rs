//! The form of `vectorize` that is told which loops, and which reductions.

use super::Vectorize;
use crate::analysis::Variance;
use crate::diag::{Diagnostic, Result};
use crate::ir::*;
use crate::passes::loops::find_parallel::{check_independent, make_parallel};
use crate::passes::loops::sweep::*;
use crate::passes::{Context, Options};
use crate::transform::*;

/// Vectorises each loop that is named, `factor` iterations at a time if that is given.
pub fn run(module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
    let request = Request::parse_named(options, cx)?;
    for func in select(module, options, &request)? {
        expose_stages(func, &request);
        forget_offsets(func);
        let (mut lifted, remark_count) = (func.clone(), cx.remarks.len());
        if let Err(refusal) = vectorize(func, &request, cx) {
            // A loop that only sums is legal once it is written as a reduction.
            cx.remarks.truncate(remark_count);
            normalize_loops(&mut lifted, cx.strict, Goal::Speed);
            if !vectorize(&mut lifted, &request, cx).is_ok_and(|has_reduction| has_reduction) {
                return Err(refusal);
            }
            *func = lifted;
        }
    }
    Ok(())
}

/// Vectorises the loops that are named, and tells whether one was an axis of a reduction.
fn vectorize(func: &mut Func, request: &Request, cx: &mut Context) -> Result<bool> {
    let (mut error, mut has_reduction) = (None, false);
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
        let mut vars = axes(&stmt.op).iter().map(|axis| axis.var);
        let Some(var) = vars.find(|&var| request.position(var, r.values).is_some()) else {
            return r.keep(stmt);
        };
        has_reduction |= matches!(stmt.op, Op::Reduce(..));
        match mark(r, &stmt, request.factor) {
            Ok(marked) => r.visit(marked, &mut Vectorize { cx, marked: Vec::new() }),
            Err(reason) => {
                error.get_or_insert(refusal("vectorize", var, stmt.span, reason, r.values));
                r.keep(stmt);
            }
        }
    });
    error.map_or(Ok(has_reduction), Err)
}

/// A loop marked `#vector`, or a reduction as it is.
fn mark(r: &mut Rewriter, stmt: &Stmt, factor: Option<i64>) -> Result<Stmt> {
    let Op::For(each) = &stmt.op else { return Ok(stmt.clone()) };
    check_independent(r, stmt, each.axis.var)?;
    let variance = Variance::of(&[each.axis.var], &each.body);
    if let Some(obstacle) = vector_obstacle(each.axis.var, &each.body, &variance, r.values) {
        return Err(Diagnostic::error(obstacle.reason).label(obstacle.span, "this is in the way"));
    }
    let mut each = copy_loop(r, each);
    make_parallel(r, &mut each)?;
    let mut band =
        Band { levels: vec![Level { axis: each.axis, mode: Mode::Vector }], body: each.body };
    if let Some(factor) = factor {
        let tiles = band.split(r, 0, factor, ["tile", "in"]);
        band.levels.insert(0, Level { mode: Mode::Parallel, ..tiles });
    }
    Ok(r.effects(|b| band.emit(b)).stmts.remove(0))
}
