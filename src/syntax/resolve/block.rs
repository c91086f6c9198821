//! Blocks and their statements. Resolution goes on after a statement that fails.

use super::operands::{Hint, Input, Slot, Slots};
use super::{Failure, Resolved, Resolver, Within, fail};
use crate::diag::{Diagnostic, Span};
use crate::ir::verify::{self, counted};
use crate::ir::{Block, Exit, Op, Operand, Operands, ScalarOp, Stmt, Value};
use crate::syntax::ast::{self, Kind, Node, StmtKind, Typing, Word};
use smallvec::SmallVec;

/// A block that is resolved but for the literals in its exit, which wait for their types.
pub struct OpenBlock<'a> {
    exit: &'a ast::Exit<'a>,
    stmts: Vec<Stmt>,
    /// The names that it binds, if an operand that waits might mention them.
    names: Vec<Value>,
    slots: Slots<'a>,
}

impl<'a> OpenBlock<'a> {
    /// What it yields, which is nothing if it returns.
    pub fn yields(&self) -> &[Slot<'a>] {
        if self.exit.returns { &[] } else { &self.slots }
    }
}

impl<'a> Resolver<'a, '_> {
    /// Resolves a block, with a hint for each value that it yields.
    pub(super) fn block(&mut self, block: &'a ast::Block<'a>, hints: &[Hint]) -> Resolved<Block> {
        let open = self.open_block(block, hints)?;
        self.close_block(open, hints)
    }

    /// The first half of [`block`](Self::block). It fails if the block's exit, or a statement that
    /// might have been how it returns, does.
    pub(super) fn open_block(
        &mut self,
        block: &'a ast::Block<'a>,
        hints: &[Hint],
    ) -> Resolved<OpenBlock<'a>> {
        let (outer, mark) = (std::mem::take(&mut self.b.stmts), self.scope.mark());
        self.scope.reserve(block.stmts.len(), self.b.values);
        self.b.values.reserve(block.stmts.len());
        self.b.stmts.reserve(block.stmts.len());
        let mut may_have_lost_exit = false;
        for stmt in block.stmts {
            let outcome = self.stmt(stmt).inspect_err(|_| self.note_visible(stmt.span));
            may_have_lost_exit = self.report(outcome).is_none() && !block.exit.returns;
        }
        let exit = &block.exit;
        let slots = match exit.operands {
            [] if may_have_lost_exit => Err(Failure::Reported),
            _ => self.begin_exit(exit, hints).inspect_err(|_| self.note_visible(exit.span)),
        };
        let names = if exit.operands.iter().all(|operand| operand.typing == Typing::Fixed) {
            self.scope.discard(mark, self.b.values);
            Vec::new()
        } else {
            self.scope.leave(mark, self.b.values)
        };
        let stmts = std::mem::replace(&mut self.b.stmts, outer);
        Ok(OpenBlock { exit, stmts, names, slots: slots? })
    }

    /// The second half of [`block`](Self::block).
    pub(super) fn close_block(&mut self, open: OpenBlock<'a>, hints: &[Hint]) -> Resolved<Block> {
        let OpenBlock { exit: &ast::Exit { returns, span, .. }, stmts, names, slots } = open;
        let (outer, mark) = (std::mem::replace(&mut self.b.stmts, stmts), self.scope.mark());
        names.into_iter().for_each(|value| _ = self.scope.bind(value, self.b.values));
        let hints = self.exit_hints(returns, hints);
        let operands = self.finish(&slots, |position| hints.get(position).copied().flatten());
        self.scope.leave(mark, self.b.values);
        let stmts = std::mem::replace(&mut self.b.stmts, outer);
        let exit = Exit { returns, operands: operands?, span };
        if let (true, Within::Body(signature)) = (returns, self.within) {
            verify::check_return(signature, &exit, self.b.values)?;
        }
        Ok(Block { stmts, exit })
    }

    fn exit_hints(&self, returns: bool, yielded: &[Hint]) -> SmallVec<Hint, 8> {
        match self.within {
            Within::Body(func) if returns => {
                func.results.iter().map(|result| Some(result.elem)).collect()
            }
            _ => yielded.into(),
        }
    }

    /// Begins the operands of an exit. A single one passes on all the values that it has.
    fn begin_exit(&mut self, exit: &ast::Exit<'a>, hints: &[Hint]) -> Resolved<Slots<'a>> {
        let hints = self.exit_hints(exit.returns, hints);
        if let [only @ Node { typing: Typing::Fixed, .. }] = exit.operands {
            let values = self.values(only, &hints)?;
            // This is how a statement after a bare `return` reads.
            if values.is_empty() && exit.returns {
                return fail(
                    only.span,
                    "this gives no value, and no statement can follow `return`",
                );
            }
            let begin = |operand| {
                let operand = self.read(operand, only.span)?;
                self.begin(Input::Done(operand), None)
            };
            return values.into_iter().map(begin).collect();
        }
        let hint = |position: usize| hints.get(position).copied().flatten();
        let operands = exit.operands.iter().enumerate();
        operands.map(|(position, node)| self.begin(Input::Written(node), hint(position))).collect()
    }

    fn stmt(&mut self, stmt: &ast::Stmt<'a>) -> Resolved<()> {
        match stmt.kind {
            StmtKind::Binding(names, value, types) => {
                let values = self.binding(names, value, types);
                for (position, &name) in names.iter().enumerate() {
                    self.declare(name, values.as_ref().ok().map(|values| values[position]));
                }
                values.map(drop)
            }
            StmtKind::Store(place, op, value) => self.store(place, op, value),
            StmtKind::Effect(node) => {
                if !self.values(node, &[])?.is_empty() && !matches!(node.kind, Kind::Call(_)) {
                    return Err(unbound(node.span));
                }
                Ok(())
            }
            StmtKind::While(condition, body) => self.while_loop(condition, body, stmt.span),
            StmtKind::Skipped(span) => {
                self.excuse(span);
                Err(Failure::Reported)
            }
        }
    }

    /// A new value for each of the `names`.
    fn binding(
        &mut self,
        names: &[Word],
        node: &'a Node<'a>,
        types: &[&'a ast::Type<'a>],
    ) -> Resolved<SmallVec<Value, 2>> {
        let declared = types.iter().map(|ty| self.declared(ty));
        let declared = declared.collect::<Resolved<SmallVec<_, 1>>>()?;
        let hints: SmallVec<Hint, 8> = declared.iter().map(|ty| Some(ty.elem)).collect();
        let first_new = self.b.values.count() as u32;
        let operands = match (node.kind, &declared[..]) {
            (Kind::Op(call), [only]) => self.op(call, node.span, Some(only.elem), Some(only))?,
            _ => self.values(node, &hints)?,
        };
        check_counts(names, &operands, types, node.span)?;
        let mut values = SmallVec::new();
        for operand in operands {
            values.push(match operand {
                Operand::Value(value)
                    if value.as_u32() >= first_new
                        && self.b.values[value].name.is_none()
                        && !values.contains(&value) =>
                {
                    value
                }
                _ => self.copy(operand, node.span)?,
            });
        }
        let mut pairs = values.iter().zip(&declared);
        pairs.try_for_each(|(&value, declared)| self.check_declared(value, declared, node.span))?;
        Ok(values)
    }

    /// A new value with the contents that `operand` has now.
    fn copy(&mut self, operand: Operand, span: Span) -> Resolved<Value> {
        let copy = match self.read(operand, span)? {
            loaded if loaded != operand => loaded,
            _ => self.emit_one(Op::Map(ScalarOp::Copy, [operand].into()), span)?,
        };
        Ok(copy.as_value().expect("a statement defines values"))
    }
}

fn unbound(span: Span) -> Failure {
    let error = Diagnostic::error("nothing takes the value that this gives").at(span);
    error.note("help: bind it with `%name = …`, or pass it on with `yield` or `return`").into()
}

/// Checks that a binding has a name for each value, and a type for each or for none.
fn check_counts(
    names: &[Word],
    values: &Operands,
    types: &[&ast::Type],
    span: Span,
) -> Resolved<()> {
    let gives = || counted(values.len(), "value");
    if names.len() != values.len() {
        let binds = counted(names.len(), "name");
        return fail(span, format!("this gives {}, but the binding has {binds}", gives()));
    }
    if !types.is_empty() && types.len() != values.len() {
        let has = counted(types.len(), "type");
        return fail(types[0].span, format!("the binding has {}, but {has}", gives()));
    }
    Ok(())
}
