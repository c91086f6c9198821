//! Finds everything that keeps a model from being imported, before any of it is translated.

use super::listing::{label, printable};
use super::{Model, ops, proto};
use crate::diag::{Diagnostic, Result};
use crate::ir::verify::counted;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// The last opset that the translations were written for. A later one could change a meaning.
pub const NEWEST_OPSET: i64 = 29;

/// The version of ONNX's own ops in a list of imports, if they are in it.
pub fn opset(opsets: &[proto::Opset]) -> Result<Option<i64>> {
    match opsets.iter().find(|opset| proto::is_standard(&opset.domain)).map(|it| it.version) {
        Some(version) if version > NEWEST_OPSET => Err(Diagnostic::error(format!(
            "opset {version} is not supported: the newest is {NEWEST_OPSET}"
        ))),
        version => Ok(version),
    }
}

/// Refuses a model with one error, which lists each unsupported op and the nodes that use it.
pub fn check(model: &Model) -> Result<()> {
    let mut missing = BTreeMap::<_, Vec<_>>::new();
    let mut called = FxHashSet::default();
    let mut pending = vec![&model.graph.nodes];
    while let Some(nodes) = pending.pop() {
        for node in nodes {
            pending.extend(node.subgraphs().map(|graph| &graph.nodes));
            if let Some(function) = model.function(node) {
                let key = (&function.domain, &function.name, &function.overload);
                pending.extend(called.insert(key).then_some(&function.nodes));
            } else if let Some(what) = unsupported(node) {
                missing.entry(what).or_default().push(label(node));
            }
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let (name, count) = (model.source().name(), counted(missing.len(), "unsupported op"));
    let error = Diagnostic::error(format!("`{name}` uses {count}"));
    Err(missing.iter().fold(error, |error, (what, nodes)| {
        let count = counted(nodes.len(), "node");
        error.note(printable(&format!("{what}, in {count}: `{}`", nodes.join("`, `"))))
    }))
}

/// Describes the op of a node, if it has no translation or an attribute that is unknown to that.
fn unsupported(node: &proto::Node) -> Option<String> {
    if !proto::is_standard(&node.domain) {
        return Some(format!("`{}.{}`", node.domain, node.op));
    }
    let Some(translation) = ops::lookup(&node.op) else { return Some(format!("`{}`", node.op)) };
    let unknown = node.attributes.iter().find(|attribute| !translation.knows(&attribute.name))?;
    Some(format!("`{}` with the attribute `{}`", node.op, unknown.name))
}
