//! A node as a translation sees it: its inputs, its attributes and its opset.

use super::emitter::Emitter;
use super::formula::{Tensor, ints};
use super::graph::Scope;
use super::proto::{self, Attribute, Kind};
use super::storage;
use crate::diag::{Diagnostic, Result};
use crate::ir::ops::Attr;
use crate::ir::{Elem, Expr};
use std::cell::Cell;

/// Attributes by name. Of two with one name, the first counts.
pub type Attributes<'a> = Vec<(&'a str, &'a Attribute)>;

pub struct Node<'a> {
    pub proto: &'a proto::Node,
    pub inputs: Vec<Option<Tensor>>,
    pub attributes: Attributes<'a>,
    pub opset: i64,
    scope: &'a Scope<'a>,
    /// An attribute that was asked for and has another type, which spares each reader an error.
    mistyped: Cell<Option<&'static str>>,
}

impl<'a> Node<'a> {
    pub fn new(proto: &'a proto::Node, inputs: Vec<Option<Tensor>>, scope: &'a Scope<'a>) -> Self {
        let resolve = |own: &'a Attribute| match own.reference.as_str() {
            "" => Some((&*own.name, own)),
            passed => Some((&*own.name, find(&scope.frame.attributes, passed)?)),
        };
        let attributes = proto.attributes.iter().filter_map(resolve).collect();
        Self { proto, inputs, attributes, opset: scope.frame.opset, scope, mistyped: None.into() }
    }

    /// Refuses the node if an attribute that was read has the wrong type.
    pub fn check_attributes(&self) -> Result<()> {
        self.mistyped.get().map_or(Ok(()), |name| Err(self.bad(name, "has the wrong type")))
    }

    pub fn optional(&self, position: usize) -> Option<Tensor> {
        self.inputs.get(position).copied().flatten()
    }

    pub fn input(&self, position: usize) -> Result<Tensor> {
        let missing = || format!("`{}` needs its input {position}", self.proto.op);
        self.optional(position).ok_or_else(|| Diagnostic::error(missing()))
    }

    /// The first inputs.
    pub fn first<const COUNT: usize>(&self) -> Result<[Tensor; COUNT]> {
        let mut inputs = [self.input(0)?; COUNT];
        for (position, input) in inputs.iter_mut().enumerate() {
            *input = self.input(position)?;
        }
        Ok(inputs)
    }

    /// All the inputs, of which there must be one or more.
    pub fn all(&self) -> Result<Vec<Tensor>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// The inputs up to the last that is not left out.
    pub fn present(&self) -> Result<Vec<Tensor>> {
        let last = self.inputs.iter().rposition(Option::is_some).unwrap_or(0);
        (0..=last).map(|position| self.input(position)).collect()
    }

    /// Whether the output at `position` has a name.
    pub fn wants(&self, position: usize) -> bool {
        self.proto.outputs.get(position).is_some_and(|name| !name.is_empty())
    }

    pub fn attribute(&self, name: &'static str, kind: Kind) -> Option<&'a Attribute> {
        let found = find(&self.attributes, name)?;
        if found.kind != kind as i32 {
            self.mistyped.set(Some(name));
        }
        Some(found)
    }

    pub fn int(&self, name: &'static str) -> Option<i64> {
        Some(self.attribute(name, Kind::Int)?.int)
    }

    /// An integer that has no default, and is positive.
    pub fn count(&self, name: &'static str) -> Result<i64> {
        self.int(name).filter(|&count| count > 0).ok_or_else(|| self.bad(name, "must be positive"))
    }

    pub fn flag(&self, name: &'static str, default: bool) -> bool {
        self.int(name).map_or(default, |flag| flag != 0)
    }

    pub fn ints(&self, name: &'static str) -> Option<&'a [i64]> {
        Some(&self.attribute(name, Kind::Ints)?.ints)
    }

    /// A number, which like its default has the precision of `f32`.
    pub fn float(&self, name: &'static str, default: f32) -> f64 {
        self.attribute(name, Kind::Float).map_or(default, |attribute| attribute.float).into()
    }

    pub fn text(&self, name: &'static str) -> Option<&'a str> {
        Some(str::from_utf8(&self.attribute(name, Kind::Text)?.text).unwrap_or("\u{fffd}"))
    }

    /// A text that is one of `words`, of which the first is the default.
    pub fn choice(&self, name: &'static str, words: &[&'static str]) -> Result<&'static str> {
        let text = self.text(name).unwrap_or(words[0]);
        let found = words.iter().copied().find(|word| *word == text);
        found.ok_or_else(|| self.bad(name, &format!("must be one of `{}`", words.join("`, `"))))
    }

    /// An element type. The code 0 stands for none.
    pub fn elem(&self, name: &'static str) -> Result<Option<Elem>> {
        self.int(name).filter(|&code| code != 0).map(storage::elem).transpose()
    }

    /// The attribute `axis`, for the first input.
    pub fn axis(&self, g: &Emitter, default: i64) -> Result<usize> {
        g.axis(self.input(0)?, self.int("axis").unwrap_or(default))
    }

    /// A list attribute, as that of a named op.
    pub fn list(&self, name: &'static str) -> Option<Attr> {
        self.ints(name).map(|list| ints(list.iter().copied()))
    }

    /// A list that is the input at `position`, or in earlier opsets the attribute `name`.
    pub fn sizes(
        &self,
        g: &mut Emitter,
        position: usize,
        name: &'static str,
    ) -> Result<Option<Vec<Expr>>> {
        match self.optional(position) {
            Some(input) => g.sizes(input).map(Some),
            None => Ok(self.ints(name).map(|list| list.iter().map(|&size| size.into()).collect())),
        }
    }

    /// As [`sizes`](Self::sizes), for a list that must be known before the run.
    pub fn integers(
        &self,
        g: &Emitter,
        position: usize,
        name: &'static str,
    ) -> Result<Option<Vec<i64>>> {
        match self.optional(position) {
            Some(input) => g.integers(input).map(Some),
            None => Ok(self.ints(name).map(<[i64]>::to_vec)),
        }
    }

    /// Translates the graph in an attribute, and gives its outputs.
    pub fn subgraph(
        &self,
        g: &mut Emitter,
        name: &'static str,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let graph = self.attribute(name, Kind::Graph).and_then(|it| it.graph.as_deref());
        self.scope.inner().graph(g, graph.ok_or_else(|| self.missing(name))?, inputs)
    }

    pub fn missing(&self, name: &str) -> Diagnostic {
        self.bad(name, "is missing")
    }

    /// The error for an attribute, or an input that acts as one, which has a `problem`.
    pub fn bad(&self, name: &str, problem: &str) -> Diagnostic {
        Diagnostic::error(format!("`{name}` of `{}` {problem}", self.proto.op))
    }

    /// The error for a form of the op that has no translation.
    pub fn unsupported(&self, form: &str) -> Diagnostic {
        Diagnostic::error(format!("`{}` is not supported {form}", self.proto.op))
    }
}

fn find<'a>(attributes: &Attributes<'a>, name: &str) -> Option<&'a Attribute> {
    attributes.iter().find(|(own, _)| *own == name).map(|(_, attribute)| *attribute)
}
