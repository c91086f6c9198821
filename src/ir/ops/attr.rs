//! Attributes: their kinds and values, and how a definition reads them.

use super::Named;
use crate::diag::{Diagnostic, Result};
use crate::ir::{Expr, Name};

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

impl AttrKind {
    /// The kind in words, for messages.
    pub fn describe(self) -> &'static str {
        match self {
            AttrKind::Int => "an integer",
            AttrKind::Ints => "a list of integers",
            AttrKind::Float => "a number",
            AttrKind::Bool => "`true` or `false`",
            AttrKind::Text => "text in quotes",
        }
    }
}

/// The error for an attribute `name` that is none of those `known` to `op`.
pub(crate) fn unknown_attr<'a>(
    op: &str,
    name: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Diagnostic {
    let error = Diagnostic::error(format!("`{op}` has no attribute `{name}`"));
    match known.clone().collect::<Vec<_>>().join("`, `").as_str() {
        "" => error,
        list => error.suggest(name, known).note(format!("its attributes are `{list}`")),
    }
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
    /// What it holds.
    pub fn kind(&self) -> AttrKind {
        match self {
            Attr::Int(_) => AttrKind::Int,
            Attr::Ints(_) => AttrKind::Ints,
            Attr::Float(_) => AttrKind::Float,
            Attr::Bool(_) => AttrKind::Bool,
            Attr::Text(_) => AttrKind::Text,
        }
    }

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

impl Named {
    fn attr(&self, name: &str) -> Option<&Attr> {
        debug_assert!(self.def.attr(name).is_ok(), "`{}` declares no `{name}`", self.def.name);
        self.attrs.iter().find(|(key, _)| *key == name).map(|(_, attr)| attr)
    }

    /// An integer or a list of them, if it was written.
    pub(super) fn exprs(&self, name: &str) -> Option<&[Expr]> {
        self.attr(name).map(Attr::exprs)
    }

    /// A list that has no default.
    pub(super) fn required(&self, name: &str) -> Result<&[Expr]> {
        self.exprs(name).ok_or_else(|| self.missing(name))
    }

    /// A list that must be known before the run, if it was written.
    pub(super) fn constants(&self, name: &str) -> Result<Option<Vec<i64>>> {
        let constant = |expr: &Expr| expr.as_constant().ok_or_else(|| self.bad(name, "constant"));
        self.exprs(name).map(|exprs| exprs.iter().map(constant).collect()).transpose()
    }

    /// An integer that must be known before the run, if it was written.
    pub(super) fn constant(&self, name: &str) -> Result<Option<i64>> {
        Ok(self.constants(name)?.map(|constants| constants[0]))
    }

    pub(super) fn float(&self, name: &str) -> Option<f64> {
        if let Some(Attr::Float(value)) = self.attr(name) { Some(*value) } else { None }
    }

    /// A flag, which is false by default.
    pub(super) fn flag(&self, name: &str) -> bool {
        self.attr(name) == Some(&Attr::Bool(true))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        if let Some(Attr::Text(text)) = self.attr(name) { Some(text) } else { None }
    }

    /// The one of `choices` that a text names. The first is the default.
    pub(super) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(name).unwrap_or(choices[0].0);
        let found = choices.iter().find(|(word, _)| *word == text);
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| format!("\"{word}\"")).collect();
            self.bad(name, format!("one of {}", words.join(", ")))
        })
    }

    /// The attribute `axis` of a tensor of this `rank`, counted from the first axis.
    pub(super) fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        resolve_axis(self.constant("axis")?.unwrap_or(default), rank)
    }

    /// A list of different axes of a tensor of this `rank`, if it was written.
    pub(super) fn axes(&self, name: &str, rank: usize) -> Result<Option<Vec<usize>>> {
        let Some(written) = self.constants(name)? else { return Ok(None) };
        let mut axes = Vec::new();
        for axis in written {
            let axis = resolve_axis(axis, rank)?;
            if axes.contains(&axis) {
                return Err(Diagnostic::error(format!("`{name}` names axis {axis} twice")));
            }
            axes.push(axis);
        }
        Ok(Some(axes))
    }

    /// The attribute `axes`, which is all of them by default.
    pub(super) fn axes_or_all(&self, rank: usize) -> Result<Vec<usize>> {
        Ok(self.axes("axes", rank)?.unwrap_or_else(|| (0..rank).collect()))
    }

    /// Refuses a list that has `found` entries where it needs `expected`.
    pub(super) fn expect_length(&self, name: &str, found: usize, expected: usize) -> Result<()> {
        if found == expected {
            return Ok(());
        }
        Err(self.bad(name, format!("a list of {expected}, not of {found}")))
    }

    /// The error for an attribute that is needed and was not written.
    pub(super) fn missing(&self, name: &str) -> Diagnostic {
        Diagnostic::error(format!("`{}` needs the attribute `{name}`", self.def.name))
    }

    /// The error for an attribute that is not what it must be.
    pub(super) fn bad(&self, name: &str, must_be: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::error(format!("`{name}` of `{}` must be {must_be}", self.def.name))
    }
}

/// Counts an axis from the first. A negative one counts from the end.
pub(crate) fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(position).ok().filter(|&position| position < rank).ok_or_else(|| {
        Diagnostic::error(format!("axis {axis} is out of range for a tensor of rank {rank}"))
    })
}
