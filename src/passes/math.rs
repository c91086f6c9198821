//! Replaces `exp`, `log` and the like by the prelude's polynomials, which vectorise.

use super::{Context, Pass, Run};
use crate::diag::Result;
use crate::ir::{Form, Module, Op, Stmt};
use crate::prelude;
use crate::transform::{Inlinable, Rewriter, rewrite};
use rustc_hash::FxHashMap;

pub const PASS: Pass = Pass::new(
    "math",
    "Inline polynomial code for exp, log, tanh and the other math functions",
    Run::Module(run),
);

fn run(module: &mut Module, cx: &mut Context) -> Result<()> {
    // The polynomials rely on single rounding, which only libm gives a CPU without the instruction.
    if cx.strict || !cx.target.has_fma {
        return Ok(());
    }
    let mut bodies = FxHashMap::default();
    for func in &mut module.funcs {
        rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
            let Op::Map(op, args) = &stmt.op else { return r.keep(stmt) };
            let ty = r.values.ty(stmt.result());
            let wide = ty.elem.computed_in();
            let body = bodies.entry((*op, wide)).or_insert_with(|| {
                let mut needed = prelude::math(*op, wide)?;
                let entry = needed.entry(None).ok()?.name.clone();
                let mut cx = Context::new(cx.target.clone(), false);
                cx.entry = Some(entry);
                super::inline::run(&mut needed, &mut cx).ok()?;
                Inlinable::foreign(&needed.funcs[0])
            });
            let (Some(body), Form::Scalar) = (body, ty.form) else { return r.keep(stmt) };
            let args: Vec<_> = args.iter().map(|&arg| r.cast(arg, wide)).collect();
            let result = body.inline(r, &args)[0];
            let result = r.cast(result, ty.elem);
            r.replace(&stmt.results, &[result]);
        });
    }
    Ok(())
}
