//! A model as text, a line for each input and node. It stands in for the source in messages and
//! profiles.

use super::proto;
use crate::diag::{Source, Span};
use rustc_hash::FxHashMap;
use std::fmt::Write;

pub struct Listing {
    pub source: Source,
    /// The line of each item, by its address. Items are in vectors, so they never move.
    spans: FxHashMap<usize, Span>,
}

#[derive(Default)]
struct Writer {
    text: String,
    spans: FxHashMap<usize, Span>,
}

impl Listing {
    pub fn new(name: &str, graph: &proto::Graph, functions: &[proto::Function]) -> Self {
        let mut writer = Writer::default();
        for input in &graph.inputs {
            writer.line(input, 0, &format!("input {}", input.name));
        }
        writer.nodes(&graph.nodes, 0);
        for output in &graph.outputs {
            writer.line(output, 0, &format!("output {}", output.name));
        }
        for function in functions {
            writer.line(function, 0, &format!("function {}", function.name));
            writer.nodes(&function.nodes, 1);
        }
        Self { source: Source::new(name, &writer.text), spans: writer.spans }
    }

    /// The line of a node, or of an input or an output of the main graph.
    pub fn span<T>(&self, item: &T) -> Span {
        self.spans[&address(item)]
    }
}

impl Writer {
    fn nodes(&mut self, nodes: &[proto::Node], depth: usize) {
        for node in nodes {
            let (op, name, inputs) = (&node.op, label(node), node.inputs.join(", "));
            self.line(node, depth, &format!("{op} `{name}` of ({inputs})"));
            node.subgraphs().for_each(|graph| self.nodes(&graph.nodes, depth + 1));
        }
    }

    fn line<T>(&mut self, item: &T, depth: usize, line: &str) {
        write!(self.text, "{:1$}", "", 2 * depth).ok();
        let start = self.text.len();
        self.text += &printable(line);
        self.spans.insert(address(item), Span::new(start, self.text.len()));
        self.text.push('\n');
    }
}

/// What identifies a part of a model.
pub fn address<T>(item: &T) -> usize {
    std::ptr::from_ref(item).addr()
}

/// What messages call a node: its name, or else that of its first output.
pub fn label(node: &proto::Node) -> &str {
    [&node.name].into_iter().chain(&node.outputs).find(|it| !it.is_empty()).map_or("", |it| it)
}

/// Text from a model, without what would break a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || letter == '\u{feff}', "\u{fffd}")
}
