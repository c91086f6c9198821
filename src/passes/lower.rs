//! The steps down from named ops to stages, to parallel loops, and to what code generation takes.

use super::{Context, Pass, Run};
use crate::diag::Result;
use crate::ir::{Module, Op, Stmt, ops};
use crate::transform::{Accumulation, Rewriter, accumulate, lower_stages, resolve_scopes, rewrite};

pub const EXPAND: Pass = Pass::new(
    "expand",
    "Replace named ops, slices and ops on whole tensors by their definitions as stages",
    Run::Func(|func, _| _ = ops::expand(func, |_, _| true)),
);

pub const BUFFERIZE: Pass = Pass::new(
    "bufferize",
    "Turn stages into parallel loops over new buffers, leaving reductions unordered",
    Run::Func(|func, _| _ = lower_stages(func)),
);

pub const LOWER: Pass = Pass::new(
    "lower",
    "Turn all that is left into loops, which round as the interpreter does",
    Run::Module(lower),
);

fn lower(module: &mut Module, _: &mut Context) -> Result<()> {
    resolve_scopes(module);
    for func in &mut module.funcs {
        ops::expand(func, |_, _| true);
        lower_stages(func);
        rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
            let Op::Reduce(combiner, nest) = &stmt.op else { return r.keep(stmt) };
            let results = accumulate(r, *combiner, nest, Accumulation::Exact);
            r.replace(&stmt.results, &results);
        });
    }
    Ok(())
}
