//! The walk that passes are written against: it rebuilds a function one statement at a time.

use crate::analysis::Facts;
use crate::ir::{Block, Builder, Exit, Expr, Func, Operand, Stmt, Subst, Value};

/// What to do with each statement. A closure is a rule that only [leaves](Rule::leave).
pub trait Rule {
    /// Sees a statement before its blocks. Giving it back goes on to them; else it is dealt with.
    fn enter(&mut self, _r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        Some(stmt)
    }

    /// Marks the start of each block.
    fn open_block(&mut self) {}

    /// Sees how each block ends, and may append to the block.
    fn exit(&mut self, _r: &mut Rewriter, _exit: &mut Exit) {}

    /// Marks the end of each block.
    fn close_block(&mut self) {}

    /// Sees a statement after its blocks are rebuilt, and appends it or what replaces it.
    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        r.keep(stmt);
    }
}

impl<F: FnMut(&mut Rewriter, Stmt)> Rule for F {
    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        self(r, stmt);
    }
}

/// A [`Builder`] positioned at the statement being rewritten, which knows what holds there.
pub struct Rewriter<'f> {
    /// The builder, which this also dereferences to.
    pub b: Builder<'f>,
    /// What is known about integers here.
    pub facts: Facts,
    replaced: Subst,
}

/// Rebuilds `func` by `rule`, in one sweep.
pub fn rewrite(func: &mut Func, rule: &mut impl Rule) {
    let facts = Facts::new(func);
    let b = Builder::new(&mut func.values, func.span);
    Rewriter { b, facts, replaced: Subst::default() }.rebuild(&mut func.body, rule);
}

impl Rewriter<'_> {
    /// Appends a statement as it is.
    pub fn keep(&mut self, stmt: Stmt) {
        self.b.stmts.push(stmt);
    }

    /// Makes the statements to come use `with` in place of `results`, and hands on their names.
    pub fn replace(&mut self, results: &[Value], with: &[Operand]) {
        for (&result, &operand) in results.iter().zip(with) {
            self.replaced.bind(result, operand);
            if let Some(value) =
                operand.as_value().filter(|&value| self.values[value].name.is_none())
            {
                self.values[value].name = self.values[result].name.clone();
            }
        }
    }

    /// Makes the statements to come use `index` in place of a loop's variable.
    pub fn replace_index(&mut self, var: Value, index: Expr) {
        self.b.bind_index(&mut self.replaced, var, index);
    }

    /// Brings a block that the walk will not visit up to date with the replacements so far.
    pub fn apply_replacements(&mut self, block: &mut Block) {
        self.replaced.apply_to_block(block, self.b.values);
    }

    /// Rewrites the statements of a block into the current one, and gives what it yields.
    pub fn visit_all(&mut self, mut block: Block, rule: &mut impl Rule) -> Block {
        for stmt in std::mem::take(&mut block.stmts) {
            self.visit(stmt, rule);
        }
        self.replaced.apply_to_exit(&mut block);
        block
    }

    /// Rewrites a statement into the current block.
    pub fn visit(&mut self, mut stmt: Stmt, rule: &mut impl Rule) {
        let (first, span) = (self.b.stmts.len(), stmt.span);
        self.replaced.apply_shallow(&mut stmt, self.b.values);
        self.b.span = span;
        if let Some(mut stmt) = rule.enter(self, stmt) {
            for position in 0..stmt.op.blocks().len() {
                let scope = self.facts.enter(&stmt.op, position, self.b.values);
                self.rebuild(&mut stmt.op.blocks_mut()[position], rule);
                self.facts.leave(scope);
            }
            self.b.span = span;
            rule.leave(self, stmt);
        }
        for new in &self.b.stmts[first..] {
            self.facts.learn(new, self.b.values);
        }
    }

    /// Rewrites a block in place, as if it stood here.
    pub fn rebuild(&mut self, block: &mut Block, rule: &mut impl Rule) {
        let outer = std::mem::replace(&mut self.b.stmts, Vec::with_capacity(block.stmts.len()));
        rule.open_block();
        *block = self.visit_all(std::mem::take(block), rule);
        rule.exit(self, &mut block.exit);
        rule.close_block();
        block.stmts = std::mem::replace(&mut self.b.stmts, outer);
    }
}

impl<'f> std::ops::Deref for Rewriter<'f> {
    type Target = Builder<'f>;
    fn deref(&self) -> &Builder<'f> {
        &self.b
    }
}

impl std::ops::DerefMut for Rewriter<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.b
    }
}
