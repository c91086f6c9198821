//! The steps down from named ops to stages, to parallel loops, and to what code generation takes.

use super::{Context, Pass, Run};
use crate::diag::Result;
use crate::ir::{Func, Module, Op, Stmt, ops};
use crate::transform::{Accumulation, Rewriter, accumulate, lower_stages, resolve_scopes, rewrite};

pub const EXPAND: Pass = Pass::new(
    "expand",
    "Replace named ops, slices and ops on whole tensors by their definitions as stages",
    Run::Func(expand),
);

pub const BUFFERIZE: Pass = Pass::new(
    "bufferize",
    "Turn stages into parallel loops over new buffers, leaving reductions unordered",
    Run::Func(bufferize),
);

pub const LOWER: Pass = Pass::new(
    "lower",
    "Turn all that is left into loops, which round as the interpreter does",
    Run::Module(lower),
);

fn expand(func: &mut Func, cx: &mut Context) {
    ops::expand(func, |stmt, _| {
        cx.passed(stmt.span, "replaced by its definition");
        true
    });
}

fn bufferize(func: &mut Func, cx: &mut Context) {
    func.body.walk(&mut |stmt| {
        if matches!(stmt.op, Op::Stage(_)) {
            cx.passed(stmt.span, "this stage is now loops that fill a buffer");
        }
    });
    lower_stages(func);
}

fn lower(module: &mut Module, cx: &mut Context) -> Result<()> {
    resolve_scopes(module)?;
    for func in &mut module.funcs {
        expand(func, cx);
        bufferize(func, cx);
        rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
            let Op::Reduce(combiner, nest) = &stmt.op else { return r.keep(stmt) };
            cx.passed(stmt.span, "this reduction is now a loop that keeps its terms in order");
            let results = accumulate(r, *combiner, nest, Accumulation::Exact);
            r.replace(&stmt.results, &results);
        });
    }
    Ok(())
}
