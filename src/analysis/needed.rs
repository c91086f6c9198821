//! Dead code: marks what a function's effects depend on, through values, loops and local buffers.

use super::{StmtId, may_fail};
use crate::ir::*;
use cranelift_entity::{EntitySet, PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;

/// The statements and values that a function cannot do without. The rest is dead.
///
/// An error may go only along with a value, so a statement that can fail and gives none is needed
/// unless a whole stage or reduction around it is dead. So is a `while` loop, which may never end.
#[derive(Clone, Debug, Default)]
pub struct Needed {
    stmts: EntitySet<StmtId>,
    values: EntitySet<Value>,
}

impl Needed {
    /// Finds what `func` needs.
    pub fn of(func: &Func) -> Self {
        Marker::run(func, false)
    }

    /// Finds what `func` would need, were the checks that its stores make kept apart from them.
    pub fn apart_from_checks(func: &Func) -> Self {
        Marker::run(func, true)
    }

    /// Whether a statement is needed.
    pub fn stmt(&self, id: StmtId) -> bool {
        self.stmts.contains(id)
    }

    /// Whether a value is needed. A loop's result is, if the value that it carries there is.
    pub fn value(&self, value: Value) -> bool {
        self.values.contains(value)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Stmt(StmtId),
    /// The checks that a store makes, without the store.
    Checks(StmtId),
    Value(Value),
}

struct Marker<'f> {
    values: &'f Values,
    splits_stores: bool,
    /// Each statement, and the one that it is in.
    stmts: PrimaryMap<StmtId, (&'f Stmt, Option<StmtId>)>,
    /// The statement that gives or carries each value, and which of its results goes with it.
    definitions: SecondaryMap<Value, Option<(StmtId, u32)>>,
    /// What a node needs besides its operands: a buffer its stores, a stage its checks, and a loop
    /// its prefetches.
    dependents: FxHashMap<Node, Vec<Node>>,
    pending: Vec<Node>,
    needed: Needed,
}

impl<'f> Marker<'f> {
    fn run(func: &'f Func, splits_stores: bool) -> Needed {
        let mut marker = Self {
            values: &func.values,
            splits_stores,
            stmts: PrimaryMap::new(),
            definitions: SecondaryMap::new(),
            dependents: FxHashMap::default(),
            pending: func.params.iter().map(|&param| Node::Value(param)).collect(),
            needed: Needed::default(),
        };
        marker.index(&func.body, None, None);
        while let Some(node) = marker.pending.pop() {
            marker.mark(node);
        }
        marker.needed
    }

    fn index(&mut self, block: &'f Block, parent: Option<StmtId>, nest: Option<StmtId>) {
        for stmt in &block.stmts {
            let id = self.stmts.push((stmt, parent));
            for (slot, &result) in (0..).zip(&stmt.results) {
                self.definitions[result] = Some((id, slot));
            }
            let stored = match &stmt.op {
                Op::Store(Access { base, .. }, _) | Op::StoreSlice(Slice { base, .. }, _) => {
                    &[Operand::from(*base)][..]
                }
                Op::Call(call) => &call.args,
                _ => &[],
            };
            for buffer in stored.iter().filter_map(|operand| operand.as_value()) {
                // In a stage, a call can only read a buffer from outside.
                let is_writable = nest <= self.definitions[buffer].map(|(alloc, _)| alloc);
                if self.values[buffer].ty.is_buffer() && is_writable {
                    self.dependents.entry(Node::Value(buffer)).or_default().push(Node::Stmt(id));
                }
            }
            if let Op::For(each) = &stmt.op {
                for (slot, carried) in (0..).zip(&each.carried) {
                    self.definitions[carried.param] = Some((id, slot));
                }
            }
            if let (Op::Prefetch(..), Some(parent)) = (&stmt.op, parent) {
                self.dependents.entry(Node::Stmt(parent)).or_default().push(Node::Stmt(id));
            }
            let is_for_effect = stmt.results.is_empty() || matches!(stmt.op, Op::For(_));
            if is_for_effect && may_fail(stmt, self.values) {
                let splits =
                    self.splits_stores && matches!(stmt.op, Op::Store(..) | Op::StoreSlice(..));
                let list = match nest {
                    Some(nest) => self.dependents.entry(Node::Stmt(nest)).or_default(),
                    None => &mut self.pending,
                };
                list.push(if splits { Node::Checks(id) } else { Node::Stmt(id) });
            }
            let nest = matches!(stmt.op, Op::Stage(_) | Op::Reduce(..)).then_some(id).or(nest);
            stmt.op.blocks().iter().for_each(|inner| self.index(inner, Some(id), nest));
        }
        if block.exit.returns {
            self.pending.extend(parent.map(Node::Stmt));
            block.exit.operands.iter().for_each(|&operand| self.need(operand));
        }
    }

    fn mark(&mut self, node: Node) {
        match node {
            Node::Value(value) if self.needed.values.insert(value) => self.mark_value(value),
            Node::Stmt(id) if self.needed.stmts.insert(id) => self.mark_stmt(id),
            Node::Checks(id) => return self.mark_checks(id),
            Node::Value(_) | Node::Stmt(_) => return,
        }
        self.pending.extend(self.dependents.remove(&node).into_iter().flatten());
    }

    fn mark_value(&mut self, value: Value) {
        let Some((id, slot)) = self.definitions[value] else { return };
        let (stmt, slot) = (self.stmts[id].0, slot as usize);
        self.pending.push(Node::Stmt(id));
        for exit in stmt.op.blocks().iter().map(|block| &block.exit).filter(|exit| !exit.returns) {
            exit.operands.get(slot).into_iter().for_each(|&operand| self.need(operand));
        }
        if let Op::For(each) = &stmt.op {
            self.need(each.carried[slot].init);
            self.need(stmt.results[slot].into());
        }
    }

    fn mark_stmt(&mut self, id: StmtId) {
        let (stmt, parent) = self.stmts[id];
        self.pending.extend(parent.map(Node::Stmt));
        match &stmt.op {
            Op::For(each) => self.need_exprs([&each.axis.start, &each.axis.end, &each.step]),
            Op::While(blocks) => blocks[0].exit.operands.iter().for_each(|&go| self.need(go)),
            op => op.direct_uses(|value| self.need(value.into())),
        }
    }

    fn mark_checks(&mut self, id: StmtId) {
        let ((stmt, parent), values) = (self.stmts[id], self.values);
        self.pending.extend(parent.map(Node::Stmt));
        stmt.op.parts(|part| match part {
            Part::Expr(expr) => self.need_exprs([expr]),
            Part::Value(value) => self.need_exprs(values.shape(*value)),
            Part::Operand(operand) => self.need_exprs(values.shape(*operand)),
            Part::Binder(_) | Part::Block(_) => {}
        });
    }

    fn need(&mut self, operand: Operand) {
        self.pending.extend(operand.as_value().map(Node::Value));
    }

    fn need_exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) {
        for expr in exprs {
            expr.any_value(|value| {
                self.need(value.into());
                false
            });
        }
    }
}
