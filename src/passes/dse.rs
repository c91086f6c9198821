//! Dead store elimination. A store that could fail leaves its checks behind.

use super::{Context, Pass, Run};
use crate::analysis::{DeadStores, StmtId};
use crate::ir::{Func, Op, Stmt, ops};
use crate::transform::{Rewriter, Rule, check_indices, remove_dead_code, rewrite};

pub const PASS: Pass = Pass::new(
    "dse",
    "Delete stores that nothing reads, and the zeroing of buffers that are filled anyway",
    Run::Func(run),
);

fn run(func: &mut Func, cx: &mut Context) {
    rewrite(func, &mut Dse { dead: DeadStores::of(func), count: 0, cx });
    remove_dead_code(func);
}

struct Dse<'c> {
    dead: DeadStores,
    count: u32,
    cx: &'c mut Context,
}

impl Rule for Dse<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        let is_dead = self.dead.stores.contains(StmtId::from_u32(self.count));
        self.count += 1;
        match &mut stmt.op {
            Op::Alloc(alloc) if self.dead.zeros.contains(stmt.results[0]) => {
                alloc.zeroed = false;
                self.cx.passed(stmt.span, "not zeroed: each element is stored before it is read");
                return Some(stmt);
            }
            _ if !is_dead => return Some(stmt),
            Op::Store(access, _) => check_indices(r, access),
            slice => {
                let defined = r.b.effects(|b| _ = ops::define(b, slice));
                for inner in defined.stmts {
                    match &inner.op {
                        Op::For(_) | Op::Stage(_) => {}
                        Op::Check(check) if r.facts.passes(check, r.values) => {}
                        _ => r.keep(inner),
                    }
                }
            }
        }
        self.cx.passed(stmt.span, "deleted a store that nothing reads");
        None
    }
}
