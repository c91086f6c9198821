//! The table of translations, one for each ONNX op, by family.

mod attention;
mod control;
mod creation;
mod elementwise;
mod indexing;
mod linear;
mod normalization;
mod quantization;
mod recurrent;
mod reduction;
mod resize;
mod sampling;
mod search;
mod sequence;
mod shape;
mod signal;
mod window;

use super::emitter::Emitter;
use super::formula::{Compose, Formula, Tensor};
use super::node::Node;
use crate::diag::Result;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// What the file of each family needs.
mod common {
    pub(super) use super::{Translation, many, one};
    pub use crate::diag::{Diagnostic, Result};
    pub use crate::ir::ops::Attr;
    pub use crate::ir::{Combiner, Elem, Expr, Fault, ScalarOp};
    pub use crate::onnx::emitter::{Emitter, Step};
    pub(in crate::onnx) use crate::onnx::formula::list;
    pub use crate::onnx::formula::{Compose, Formula, Tensor, axes, call, ints, literal, op};
    pub use crate::onnx::node::Node;
    pub use crate::onnx::proto::Kind;
}

const FAMILIES: &[&[Translation]] = &[
    attention::OPS,
    control::OPS,
    creation::OPS,
    elementwise::OPS,
    indexing::OPS,
    linear::OPS,
    normalization::OPS,
    quantization::OPS,
    recurrent::OPS,
    reduction::OPS,
    resize::OPS,
    sampling::OPS,
    search::OPS,
    sequence::OPS,
    shape::OPS,
    signal::OPS,
    window::OPS,
];

pub struct Translation {
    op: &'static str,
    /// The attributes that it honours, or that do not change the result, with spaces between.
    /// A node with any other is refused, so an old or new form of the op cannot go wrong quietly.
    attributes: &'static str,
    rule: Rule,
    widens: bool,
}

enum Rule {
    One(fn(&mut Emitter, &Node) -> Result<Formula>),
    Many(fn(&mut Emitter, &Node) -> Result<Vec<Formula>>),
}

/// The translation of an op with one output.
const fn one(
    op: &'static str,
    attributes: &'static str,
    rule: fn(&mut Emitter, &Node) -> Result<Formula>,
) -> Translation {
    Translation { op, attributes, rule: Rule::One(rule), widens: false }
}

/// The translation of an op with several outputs. Those that the node leaves out are not computed.
const fn many(
    op: &'static str,
    attributes: &'static str,
    rule: fn(&mut Emitter, &Node) -> Result<Vec<Formula>>,
) -> Translation {
    Translation { op, attributes, rule: Rule::Many(rule), widens: false }
}

pub fn lookup(op: &str) -> Option<&'static Translation> {
    static BY_OP: LazyLock<FxHashMap<&str, &Translation>> =
        LazyLock::new(|| FAMILIES.iter().copied().flatten().map(|it| (it.op, it)).collect());
    BY_OP.get(op).copied()
}

impl Translation {
    /// Makes it compute on 16-bit floats in `f32`, and round once, to the first input's type.
    const fn widened(self) -> Self {
        Self { widens: true, ..self }
    }

    pub fn knows(&self, attribute: &str) -> bool {
        self.attributes.split_ascii_whitespace().any(|known| known == attribute)
    }

    pub fn apply(&self, g: &mut Emitter, mut node: Node) -> Result<Vec<Tensor>> {
        let elem = node.optional(0).map(|first| g.elem(first)).filter(|_| self.widens);
        for input in node.inputs.iter_mut().flatten().filter(|_| self.widens) {
            *input = g.emit(input.cast(g.elem(*input).computed_in()))?;
        }
        let outputs = match self.rule {
            Rule::One(rule) => rule(g, &node).map(|output| vec![output]),
            Rule::Many(rule) => rule(g, &node),
        };
        node.check_attributes()?;
        let mut outputs = outputs?;
        outputs.truncate(node.proto.outputs.len());
        let output = |formula| match (g.emit(formula)?, elem) {
            (wide, Some(elem)) if g.elem(wide) == elem.computed_in() => g.emit(wide.cast(elem)),
            (output, _) => Ok(output),
        };
        outputs.into_iter().map(output).collect()
    }
}
