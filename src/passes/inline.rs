//! Inlines calls, callees first, so that sizes become known and stages can fuse across them.

use super::{Context, Pass, Run};
use crate::diag::Result;
use crate::ir::{Module, Name, Op, Stmt};
use crate::transform::{Inlinable, Rewriter, resolve_scopes, rewrite};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass =
    Pass::new("inline", "Replace calls by the bodies of their callees", Run::Module(run));

/// How many statements inlining may add to a module. Nested calls can double it at each level.
const MOST_GROWTH: usize = 200_000;

pub(super) fn run(module: &mut Module, cx: &mut Context) -> Result<()> {
    resolve_scopes(module);
    let called: FxHashSet<Name> =
        module.funcs.iter().flat_map(|f| f.references()).map(|r| r.0).collect();
    let mut bodies: FxHashMap<Name, (Inlinable, usize)> = FxHashMap::default();
    let mut room = MOST_GROWTH;
    for position in module.callees_first()? {
        let func = &mut module.funcs[position];
        rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
            let Op::Call(call) = &stmt.op else { return r.keep(stmt) };
            let reason = match bodies.get(&call.callee) {
                None => "it returns early",
                Some((_, size)) if *size > room => "the module has grown too large",
                Some((body, size)) => {
                    room -= size;
                    cx.passed(stmt.span, format!("inlined `@{}`", call.callee));
                    let results = body.inline(r, &call.args);
                    return r.replace(&stmt.results, &results);
                }
            };
            cx.missed(stmt.span, format!("did not inline `@{}`: {reason}", call.callee));
            r.keep(stmt);
        });
        if let Some(body) = called.contains(&func.name).then(|| Inlinable::new(func)).flatten() {
            let size = body.size();
            bodies.insert(func.name.clone(), (body, size));
        }
    }
    if let Some(entry) = &cx.entry {
        module.retain_reachable(entry);
    }
    Ok(())
}
