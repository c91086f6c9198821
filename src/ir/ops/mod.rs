//! Named ops. Each has one definition, in terms of stages and simpler ops, from which its type,
//! its meaning and its compiled code all follow.
//!
//! A definition first checks sizes, and then builds a plain chain of stages whose accesses those
//! checks make safe. Fusing the chain is the optimiser's job. The sizes of a result mention only
//! values that the op itself could, so its type outlives the statements that were built for it.

mod attention;
mod attr;
mod contraction;
mod elementwise;
mod expand;
mod indexing;
mod loss;
mod normalization;
mod padding;
mod reduction;
mod shape;
mod sizes;
mod spelling;
mod subscript;
mod typing;
mod window;

pub use attr::{Attr, AttrKind};
pub(crate) use attr::{resolve_axis, unknown_attr};
pub use expand::{expand, expand_block};
pub use spelling::{Guess, Spelling, spellings};
pub(crate) use typing::check_count;

use super::{Builder, Domain, Op, Operand, Operands, Stmt, Type, Values};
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
    /// What the element type of the first operand may be. Most others [share](Self::shares_elem) it.
    pub domain: Domain,
    /// Its attributes. The definition supplies defaults, and refuses a missing one that it needs.
    pub attrs: &'static [(&'static str, AttrKind)],
    /// Checks the shapes and attributes, and builds the results. Sizes that must agree are
    /// refused here if they never can, and checked at run time if they might not.
    define: fn(&mut Builder, &Named) -> Result<Operands>,
}

impl OpDef {
    /// The attribute with this name.
    pub fn attr(&self, name: &str) -> Result<(&'static str, AttrKind)> {
        let found = self.attrs.iter().copied().find(|(known, _)| *known == name);
        found.ok_or_else(|| unknown_attr(self.name, name, self.attrs.iter().map(|attr| attr.0)))
    }

    /// A call with all its operands and attributes, as the reference and editors show it.
    pub fn usage(&self) -> String {
        let operands = self.operands.iter().map(|name| format!("%{name}"));
        let attrs = self.attrs.iter().map(|(name, kind)| match kind {
            AttrKind::Int => format!("{name} = n"),
            AttrKind::Ints => format!("{name} = […]"),
            AttrKind::Float => format!("{name} = 1.0"),
            AttrKind::Bool => format!("{name} = true"),
            AttrKind::Text => format!("{name} = \"…\""),
        });
        format!("{}({})", self.name, operands.chain(attrs).collect::<Vec<_>>().join(", "))
    }

    /// Whether the operand at `position` has the element type of the first. Those that pick or
    /// mask elements have types of their own.
    pub fn shares_elem(&self, position: usize) -> bool {
        !matches!(
            self.operands.get(position),
            Some(&("indices" | "labels" | "positions?" | "mask?"))
        )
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

/// The named ops by family, each family with its heading in the reference.
pub static FAMILIES: &[(&str, &[OpDef])] = &[
    ("Activations", elementwise::OPS),
    ("Reductions", reduction::OPS),
    ("Contractions", contraction::OPS),
    ("Convolution and pooling", window::OPS),
    ("Shapes", shape::OPS),
    ("Indexing", indexing::OPS),
    ("Padding", padding::OPS),
    ("Normalisation", normalization::OPS),
    ("Attention", attention::OPS),
    ("Losses", loss::OPS),
];

/// Every named op.
pub fn all() -> impl Iterator<Item = &'static OpDef> {
    FAMILIES.iter().flat_map(|(_, ops)| *ops)
}

/// The named op with this name.
pub fn lookup(name: &str) -> Option<&'static OpDef> {
    all().find(|def| def.name == name)
}

/// The types of the results of an [`Op::Map`], [`Op::Named`], [`Op::LoadSlice`] or
/// [`Op::StoreSlice`] at `span`, or the error in its operands. It leaves `values` as they were.
pub fn infer(op: &Op, values: &mut Values, span: Span) -> Result<Vec<Type>> {
    let count = values.count();
    let mut b = Builder::new(values, span);
    let types = match op {
        // Most statements are maps, and their types take no stage to find.
        Op::Map(scalar_op, args) => typing::map_type(&mut b, *scalar_op, args)
            .map(|ty| vec![ty])
            .map_err(|error| locate(error, op, &b)),
        _ => define(&mut b, op).map(|results| results.iter().map(|&x| b.values.ty(x)).collect()),
    };
    values.truncate(count);
    types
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
        Op::Named(named) => {
            typing::check_named(b.values, named).and_then(|()| (named.def.define)(b, named))
        }
        Op::Map(op, args) => elementwise::define_map(b, *op, args).and_then(one),
        Op::LoadSlice(slice) => one(subscript::load(b, slice)),
        Op::StoreSlice(slice, value) => {
            subscript::store(b, slice, *value).map(|()| Operands::new())
        }
        _ => Err(Diagnostic::error("not a composite op")),
    }
    .map_err(|error| locate(error, op, b))
}

/// Places an error at the op, and shows each operand's type where that operand came from.
fn locate(error: Diagnostic, op: &Op, b: &Builder) -> Diagnostic {
    let mut operands = match op {
        Op::Map(_, args) => args.to_vec(),
        Op::Named(named) => named.args.to_vec(),
        Op::LoadSlice(slice) => vec![slice.base.into()],
        Op::StoreSlice(slice, value) => vec![slice.base.into(), *value],
        _ => Vec::new(),
    };
    operands.dedup();
    operands.into_iter().filter_map(Operand::as_value).fold(error.at(b.span), |error, value| {
        let data = &b.values[value];
        error.label(data.span, format!("this is `{}`", b.values.show_type(&data.ty)))
    })
}

/// The results of an op that has one.
fn one(result: Operand) -> Result<Operands> {
    Ok([result].into_iter().collect())
}
