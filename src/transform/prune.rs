//! Deletes dead code, and the values that loops and branches pass on to no purpose.

use super::Rewriter;
use crate::analysis::{Needed, StmtId};
use crate::diag::Span;
use crate::ir::*;

/// Deletes the statements, carried values and results of blocks that `func` does not need. It gives
/// the span of each statement that went, leaving out those inside another.
pub fn remove_dead_code(func: &mut Func) -> Vec<Span> {
    let mut sweeper = Sweeper { needed: Needed::of(func), count: 0, removed: Vec::new() };
    sweeper.block(&mut func.body);
    sweeper.removed
}

struct Sweeper {
    needed: Needed,
    count: u32,
    removed: Vec<Span>,
}

impl Sweeper {
    fn block(&mut self, block: &mut Block) {
        block.stmts.retain_mut(|stmt| {
            if !self.needed.stmt(StmtId::from_u32(self.count)) {
                stmt.walk(&mut |_| self.count += 1);
                self.removed.push(stmt.span);
                return false;
            }
            self.count += 1;
            stmt.op.blocks_mut().iter_mut().for_each(|inner| self.block(inner));
            retain_results(stmt, |result| self.needed.value(result));
            true
        });
    }
}

/// Keeps only some results of a statement that has blocks, with what is yielded and carried there.
fn retain_results(stmt: &mut Stmt, keep: impl Fn(Value) -> bool) {
    if stmt.op.blocks().is_empty() || stmt.results.iter().all(|&result| keep(result)) {
        return;
    }
    let kept = || stmt.results.iter().map(|&result| keep(result));
    for block in stmt.op.blocks_mut().iter_mut().filter(|block| !block.exit.returns) {
        let mut kept = kept();
        block.exit.operands.retain(|_| kept.next() == Some(true));
    }
    if let Op::For(each) = &mut stmt.op {
        let mut kept = kept();
        each.carried.retain(|_| kept.next() == Some(true));
    }
    stmt.results.retain(|result| keep(*result));
}

/// Replaces each value that a loop carries unchanged, or that both branches of an `if` yield.
pub fn bypass_unchanged(r: &mut Rewriter, stmt: &mut Stmt) {
    let mut same = Subst::default();
    match &mut stmt.op {
        Op::For(each) if !each.body.exit.returns => {
            let yields = each.carried.iter().zip(&each.body.exit.operands).zip(&stmt.results);
            for ((&Carried { param, init }, &next), &result) in yields {
                if next == param.into() || next == init {
                    same.bind(param, init);
                    same.bind(result, init);
                }
            }
            if stmt.results.iter().any(|&result| same.binds(result)) {
                same.apply_to_block(&mut each.body, r.values);
            }
        }
        Op::If(_, blocks) if blocks.iter().all(|block| !block.exit.returns) => {
            let pairs = blocks[0].exit.operands.iter().zip(&blocks[1].exit.operands);
            for ((&a, &b), &result) in pairs.zip(&stmt.results) {
                if a == b && !r.values.ty(a).in_memory() {
                    same.bind(result, a);
                }
            }
        }
        _ => return,
    }
    for &result in stmt.results.iter().filter(|&&result| same.binds(result)) {
        r.replace(&[result], &[same.operand(result)]);
    }
    retain_results(stmt, |result| !same.binds(result));
}
