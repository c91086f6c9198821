//! Named ops. Each has one definition, in terms of stages and simpler ops, from which its type,
//! its meaning and its compiled code all follow.

use super::{Builder, Expr, Name, Op, Operand, Operands, ScalarOp, Stmt, Type, Values};
use crate::diag::{Diagnostic, Result, Span};

/// Everything about one named op.
#[derive(Debug)]
pub struct OpDef {
    /// The name in `.tir` text.
    pub name: &'static str,
    /// What it computes, in a sentence or two.
    pub doc: &'static str,
    /// The names of its operands. `bias?` may be left out, and `parts*` takes one or more.
    pub operands: &'static [&'static str],
    /// Its attributes. The definition supplies defaults, and refuses a missing one that it needs.
    pub attrs: &'static [(&'static str, AttrKind)],
    /// Checks the operands and attributes, and builds the results. Sizes that must agree are
    /// refused here if they never can, and checked at run time if they might not.
    pub define: fn(&mut Builder, &Named) -> Result<Operands>,
}

/// What an attribute holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttrKind {
    /// An integer expression.
    Int,
    /// A list of them. One without brackets is a list of one.
    Ints,
    /// A number.
    Float,
    /// `true` or `false`.
    Bool,
    /// Text in quotes.
    Text,
}

/// The value of an attribute, of the [`AttrKind`] with the same name.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Attr {
    Int(Expr),
    Ints(Vec<Expr>),
    Float(f64),
    Bool(bool),
    Text(Name),
}

impl Attr {
    /// The expressions in it.
    pub fn exprs(&self) -> &[Expr] {
        match self {
            Attr::Int(expr) => std::slice::from_ref(expr),
            Attr::Ints(exprs) => exprs,
            _ => &[],
        }
    }

    /// The expressions in it, to change.
    pub fn exprs_mut(&mut self) -> &mut [Expr] {
        match self {
            Attr::Int(expr) => std::slice::from_mut(expr),
            Attr::Ints(exprs) => exprs,
            _ => &mut [],
        }
    }
}

/// A use of a named op.
#[derive(Clone, Debug)]
pub struct Named {
    /// The op.
    pub def: &'static OpDef,
    /// Its operands, as many as [`OpDef::operands`] allows.
    pub args: Operands,
    /// The attributes that were written, in the order of [`OpDef::attrs`].
    pub attrs: Vec<(&'static str, Attr)>,
}

/// Every named op.
pub fn all() -> impl Iterator<Item = &'static OpDef> {
    [].iter()
}

/// The named op with this name.
pub fn lookup(name: &str) -> Option<&'static OpDef> {
    all().find(|def| def.name == name)
}

/// The types of the results of an [`Op::Map`], [`Op::Named`], [`Op::LoadSlice`] or
/// [`Op::StoreSlice`] at `span`, or the error in its operands.
pub fn infer(op: &Op, values: &mut Values, span: Span) -> Result<Vec<Type>> {
    let mut b = Builder::new(values, span);
    let results = define(&mut b, op).map_err(|error| error.at(span))?;
    Ok(results.iter().map(|&result| b.values.ty(result)).collect())
}

/// Whether a statement is one that [`define`] replaces: a named op, a slice, or a map of memory.
pub fn is_composite(stmt: &Stmt, values: &Values) -> bool {
    match &stmt.op {
        Op::Named(_) | Op::LoadSlice(_) | Op::StoreSlice(..) => true,
        Op::Map(_, args) => args.iter().any(|&arg| values.ty(arg).in_memory()),
        _ => false,
    }
}

/// Builds what a composite op means, out of ops that are not composite. No result is a buffer that
/// anything can store to later.
pub fn define(b: &mut Builder, op: &Op) -> Result<Operands> {
    match op {
        Op::Named(named) => (named.def.define)(b, named),
        Op::Map(op, args) => Ok([map(b, *op, args)?].into_iter().collect()),
        _ => Err(Diagnostic::error("not a composite op")),
    }
}

fn map(b: &mut Builder, op: ScalarOp, args: &[Operand]) -> Result<Operand> {
    Ok(b.map(op, args))
}
