//! Substitution: replacing values in statements, expressions and types, in place or in a copy.

use super::{Atom, Block, Expr, Op, Operand, PartMut, Stmt, Type, Value, Values};
use rustc_hash::FxHashMap;

/// A map from values to their replacements. It applies once: a replacement is not looked up again.
#[derive(Clone, Debug, Default)]
pub struct Subst {
    operands: FxHashMap<Value, Operand>,
    /// What some `i64` values become inside expressions, in preference to `operands`.
    exprs: FxHashMap<Value, Expr>,
}

impl Subst {
    /// Replaces `value` everywhere.
    pub fn bind(&mut self, value: Value, with: impl Into<Operand>) {
        self.exprs.remove(&value);
        self.operands.insert(value, with.into());
    }

    /// Replaces `value` in expressions only. [`Builder::bind_index`] covers its other uses too.
    ///
    /// [`Builder::bind_index`]: super::Builder::bind_index
    pub fn bind_expr(&mut self, value: Value, with: Expr) {
        self.exprs.insert(value, with);
    }

    /// Whether it replaces `value`.
    pub fn binds(&self, value: Value) -> bool {
        self.operands.contains_key(&value) || self.exprs.contains_key(&value)
    }

    /// What an operand becomes.
    pub fn operand(&self, operand: impl Into<Operand>) -> Operand {
        let operand = operand.into();
        operand.as_value().and_then(|value| self.operands.get(&value).copied()).unwrap_or(operand)
    }

    /// What an expression becomes. `values` describes the replacements.
    pub fn expr(&self, expr: &Expr, values: &Values) -> Expr {
        if !expr.any_value(|value| self.binds(value)) {
            return expr.clone();
        }
        let mut lanes = None;
        let new = expr.map_atoms(&mut |atom| {
            let new = match *atom {
                Atom::Value(value) => (self.exprs.get(&value).cloned())
                    .or_else(|| Some(self.operands.get(&value)?.to_expr()))
                    .unwrap_or_else(|| value.into()),
                Atom::Dim(value, axis) => {
                    values.extent(&values.shape(*self.operands.get(&value)?)[axis])
                }
                Atom::Lanes(_) => atom.clone().into(),
                Atom::Apply(..) => return None,
            };
            lanes = lanes.or_else(|| values.lanes_of(&new));
            Some(new)
        });
        // An access is a vector because an index is, so `lanes(8) * N` stays one when `N` becomes 0.
        match lanes {
            Some(lanes) if values.lanes_of(&new).is_none() => {
                new + Expr::from(Atom::Lanes(lanes)).at_most(0)
            }
            _ => new,
        }
    }

    /// What a type becomes.
    pub fn ty(&self, ty: &Type, values: &Values) -> Type {
        let changes = ty.shape().iter().any(|size| size.any_value(|value| self.binds(value)));
        if changes { ty.map_sizes(|size| self.expr(size, values)) } else { ty.clone() }
    }

    /// Applies it to a statement and its results' types, but not to its blocks.
    pub fn apply_shallow(&self, stmt: &mut Stmt, values: &mut Values) {
        stmt.op.parts_mut(|part| self.apply_to_part(part, values));
        for &result in &stmt.results {
            values[result].ty = self.ty(&values[result].ty, values);
        }
    }

    /// Applies it to a statement and all in it.
    pub fn apply(&self, stmt: &mut Stmt, values: &mut Values) {
        self.apply_shallow(stmt, values);
        stmt.op.blocks_mut().iter_mut().for_each(|block| self.apply_to_block(block, values));
    }

    /// Applies it to all in a block.
    pub fn apply_to_block(&self, block: &mut Block, values: &mut Values) {
        block.stmts.iter_mut().for_each(|stmt| self.apply(stmt, values));
        self.apply_to_exit(block);
    }

    /// Applies it to what a block yields or returns.
    pub fn apply_to_exit(&self, block: &mut Block) {
        block.exit.operands.iter_mut().for_each(|operand| *operand = self.operand(*operand));
    }

    fn apply_to_part(&self, part: PartMut, values: &Values) {
        match part {
            PartMut::Operand(operand) => *operand = self.operand(*operand),
            PartMut::Value(value) => {
                *value =
                    self.operand(*value).as_value().expect("memory and masks are never literals")
            }
            PartMut::Expr(expr) if expr.any_value(|value| self.binds(value)) => {
                *expr = self.expr(expr, values)
            }
            PartMut::Expr(_) | PartMut::Binder(_) | PartMut::Block(_) => {}
        }
    }

    /// Turns a clone of a statement into a copy that defines new values, and binds the old to them.
    /// The old values are described by `from` if they are another function's.
    pub fn renew(&mut self, stmt: &mut Stmt, from: Option<&Values>, values: &mut Values) {
        self.renew_op(&mut stmt.op, from, values);
        stmt.results.iter_mut().for_each(|result| self.renew_value(result, from, values));
    }

    /// As [`renew`](Self::renew), for a block.
    pub fn renew_block(&mut self, block: &mut Block, from: Option<&Values>, values: &mut Values) {
        block.stmts.iter_mut().for_each(|stmt| self.renew(stmt, from, values));
        self.apply_to_exit(block);
    }

    fn renew_op(&mut self, op: &mut Op, from: Option<&Values>, values: &mut Values) {
        op.parts_mut(|part| match part {
            PartMut::Binder(value) => self.renew_value(value, from, values),
            PartMut::Block(block) => self.renew_block(block, from, values),
            _ => self.apply_to_part(part, values),
        });
    }

    /// Replaces `value` by a new one like it, and binds the old to the new.
    pub fn renew_value(&mut self, value: &mut Value, from: Option<&Values>, values: &mut Values) {
        let old = from.unwrap_or(values)[*value].clone();
        let new = values.add(Type::INDEX, old.name, old.span);
        let mut axes = 0..;
        values[new].ty = old.ty.map_sizes(|size| match (size.as_atom(), axes.next()) {
            (Some(Atom::Dim(own, _)), Some(axis)) if own == value => Atom::Dim(new, axis).into(),
            _ => self.expr(size, values),
        });
        self.bind(*value, new);
        *value = new;
    }
}
