//! Walks a graph: looks up each node's inputs, translates it, and names its outputs. Calls of the
//! model's own functions are inlined.

use super::emitter::Emitter;
use super::formula::Tensor;
use super::listing::{label, printable};
use super::node::{Attributes, Node};
use super::{Model, ops, proto, support};
use crate::diag::{Diagnostic, Result};
use crate::ir::verify::counted;
use rustc_hash::FxHashMap;
use std::cell::Cell;

/// How deep functions and subgraphs may nest. Recursion ends here too.
const MOST_DEPTH: usize = 64;
/// How many nodes there may be once functions are inlined, which could take exponentially many.
const MOST_NODES: usize = 1 << 20;

/// What the nodes of the main graph share, or those of one call of a function.
pub struct Frame<'a> {
    pub model: &'a Model,
    pub opset: i64,
    /// The attributes of the call.
    pub attributes: Attributes<'a>,
    /// How many nodes the whole import has translated.
    pub node_count: &'a Cell<usize>,
}

#[derive(Clone, Copy)]
enum Binding<'a> {
    /// An input of a function may be left out.
    Computed(Option<Tensor>),
    /// It becomes a statement just before its first use.
    Initializer(&'a proto::Tensor),
}

/// The names of one graph or function.
pub struct Scope<'a> {
    pub frame: &'a Frame<'a>,
    outer: Option<&'a Scope<'a>>,
    bindings: FxHashMap<&'a str, Binding<'a>>,
    depth: usize,
}

impl<'a> Scope<'a> {
    pub fn new(frame: &'a Frame<'a>) -> Self {
        Self { frame, outer: None, bindings: FxHashMap::default(), depth: 0 }
    }

    /// The scope of a subgraph.
    pub fn inner(&'a self) -> Self {
        Self { outer: Some(self), depth: self.depth + 1, ..Self::new(self.frame) }
    }

    /// Translates a graph for these `arguments`, and gives its outputs.
    pub fn graph(
        mut self,
        g: &mut Emitter,
        graph: &'a proto::Graph,
        arguments: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        if !graph.sparse_initializers.is_empty() {
            return Err(Diagnostic::error("sparse initializers are not supported"));
        }
        let inputs = super::signature::inputs(graph);
        if inputs.len() != arguments.len() {
            let (takes, given) = (counted(inputs.len(), "input"), arguments.len());
            return Err(Diagnostic::error(format!("its graph has {takes}, but is given {given}")));
        }
        let weights = graph.initializers.iter().map(|it| (&*it.name, Binding::Initializer(it)));
        self.bindings.extend(weights);
        self.bind(inputs.iter().map(|input| &input.name), arguments.iter().copied().map(Some));
        self.body(g, &graph.nodes, graph.outputs.iter().map(|output| &output.name))
    }

    fn body(
        &mut self,
        g: &mut Emitter,
        nodes: &'a [proto::Node],
        outputs: impl Iterator<Item = &'a String>,
    ) -> Result<Vec<Tensor>> {
        if self.depth > MOST_DEPTH {
            let message = format!("functions and subgraphs nest more than {MOST_DEPTH} deep");
            return Err(Diagnostic::error(message));
        }
        let outer_span = g.span;
        for node in nodes {
            let span = self.frame.model.listing.span(node);
            g.span = span;
            self.node(g, node).map_err(|error| error.at(span))?;
        }
        g.span = outer_span;
        outputs.map(|name| self.resolve(g, name)?.ok_or_else(|| undefined(name))).collect()
    }

    fn node(&mut self, g: &mut Emitter, proto: &'a proto::Node) -> Result<()> {
        if self.frame.node_count.replace(self.frame.node_count.get() + 1) >= MOST_NODES {
            return Err(Diagnostic::error(format!("the model has more than {MOST_NODES} nodes")));
        }
        let inputs =
            proto.inputs.iter().map(|name| self.resolve(g, name)).collect::<Result<_>>()?;
        let node = Node::new(proto, inputs, self);
        let results = match self.frame.model.function(proto) {
            Some(function) => self.call(g, function, &node).map_err(|error| {
                error.note(printable(&format!("in `{}`, called by `{}`", proto.op, label(proto))))
            })?,
            None => ops::lookup(&proto.op).expect("support was checked").apply(g, node)?,
        };
        if let Some(extra) = proto.outputs.iter().skip(results.len()).find(|it| !it.is_empty()) {
            let message = format!("`{}` does not support the output `{extra}`", proto.op);
            return Err(Diagnostic::error(message));
        }
        results.iter().zip(&proto.outputs).for_each(|(&result, name)| g.name(result, name));
        self.bind(proto.outputs.iter(), results.into_iter().map(Some));
        Ok(())
    }

    fn call(
        &self,
        g: &mut Emitter,
        function: &proto::Function,
        call: &Node,
    ) -> Result<Vec<Tensor>> {
        let defaults = function.defaults.iter().map(|attribute| (&*attribute.name, attribute));
        let frame = Frame {
            opset: support::opset(&function.opsets)?.unwrap_or(self.frame.opset),
            attributes: call.attributes.iter().copied().chain(defaults).collect(),
            ..*self.frame
        };
        let mut scope = Scope { depth: self.depth + 1, ..Scope::new(&frame) };
        scope.bind(function.inputs.iter(), (0..).map(|position| call.optional(position)));
        scope.body(g, &function.nodes, function.outputs.iter())
    }

    fn bind(
        &mut self,
        names: impl Iterator<Item = &'a String>,
        tensors: impl Iterator<Item = Option<Tensor>>,
    ) {
        self.bindings.extend(names.map(String::as_str).zip(tensors.map(Binding::Computed)));
    }

    fn resolve(&mut self, g: &mut Emitter, name: &'a str) -> Result<Option<Tensor>> {
        if name.is_empty() {
            return Ok(None);
        }
        let mut scopes = std::iter::successors(Some(&*self), |scope| scope.outer);
        match scopes.find_map(|scope| scope.bindings.get(name).copied()) {
            None => Err(undefined(name)),
            Some(Binding::Computed(tensor)) => Ok(tensor),
            Some(Binding::Initializer(stored)) => {
                let tensor = g.constant(stored, name)?;
                g.name(tensor, name);
                self.bindings.insert(name, Binding::Computed(Some(tensor)));
                Ok(Some(tensor))
            }
        }
    }
}

fn undefined(name: &str) -> Diagnostic {
    Diagnostic::error(format!("the model is damaged: `{name}` is used before anything defines it"))
}
