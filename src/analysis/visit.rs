//! The walk that analyses are written against: statements in order, with the [`Facts`] at each.

use super::Facts;
use super::facts::Scope;
use crate::ir::{Block, Exit, Func, Stmt};
use cranelift_entity::entity_impl;

/// A statement's place in its function, in the order of [`Block::walk`], counted from 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StmtId(u32);
entity_impl!(StmtId, "s");

/// What to do at each point of a [`visit`].
pub(super) trait Visitor<'f> {
    /// Sees a statement before its blocks.
    fn enter(&mut self, _id: StmtId, _stmt: &'f Stmt, _facts: &Facts) {}

    /// Marks the start of each block.
    fn open_block(&mut self) {}

    /// Marks the end of each block.
    fn close_block(&mut self, exit: &'f Exit, facts: &Facts);

    /// Sees a statement after its blocks.
    fn leave(&mut self, id: StmtId, stmt: &'f Stmt, facts: &Facts);
}

/// Walks `func`, and gives the facts that hold wherever the values that they concern are visible.
pub(super) fn visit<'f>(func: &'f Func, visitor: &mut impl Visitor<'f>) -> Facts {
    let mut walk = Walk { func, facts: Facts::new(func), count: 0 };
    walk.block(&func.body, visitor);
    walk.facts.leave(Scope::FUNCTION);
    walk.facts
}

struct Walk<'f> {
    func: &'f Func,
    facts: Facts,
    count: u32,
}

impl<'f> Walk<'f> {
    fn block(&mut self, block: &'f Block, visitor: &mut impl Visitor<'f>) {
        visitor.open_block();
        for stmt in &block.stmts {
            let id = StmtId(self.count);
            self.count += 1;
            visitor.enter(id, stmt, &self.facts);
            for (position, inner) in stmt.op.blocks().iter().enumerate() {
                let scope = self.facts.enter(&stmt.op, position, &self.func.values);
                self.block(inner, visitor);
                self.facts.leave(scope);
            }
            visitor.leave(id, stmt, &self.facts);
            self.facts.learn(stmt, &self.func.values);
        }
        visitor.close_block(&block.exit, &self.facts);
    }
}

/// Numbers the blocks that a walk enters, and knows which it is still inside.
#[derive(Debug, Default)]
pub(super) struct Scopes {
    is_open: Vec<bool>,
    /// Innermost last.
    open: Vec<usize>,
}

impl Scopes {
    pub fn open(&mut self) {
        self.open.push(self.is_open.len());
        self.is_open.push(true);
    }

    pub fn close(&mut self) {
        self.is_open[self.open.pop().expect("blocks nest")] = false;
    }

    pub fn current(&self) -> usize {
        *self.open.last().expect("the walk is in a block")
    }

    pub fn is_open(&self, scope: usize) -> bool {
        self.is_open[scope]
    }
}
