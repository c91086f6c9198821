//! The dataflow graph in Graphviz's language: an edge for each use of a value, a dashed one from
//! each write that reaches a read, and a dotted one from a loop or a branch to what is in it.

use super::{View, reads};
use crate::analysis::{DataFlowAnalyzer, Definition, StmtId, Use};
use crate::diag::Result;
use crate::ir::Module;
use crate::passes::{Context, Report};
use petgraph::dot::{Config, Dot};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use serde_json::json;

/// Each node has its label, and each edge its style.
type Graph = DiGraph<String, &'static str>;

pub(super) fn draw(module: &mut Module, cx: &mut Context) -> Result<()> {
    let mut graph = Graph::new();
    for flow in &DataFlowAnalyzer::analyze(module) {
        add_function(&mut graph, &View { flow, source: cx.source.as_ref() });
    }
    // petgraph escapes quotes and backslashes, but Graphviz also reads `&lt;` and the like.
    let escaped = graph.map(|_, label| label.replace('&', "&amp;"), |_, &style| style);
    let text = Dot::with_attr_getters(
        &escaped,
        &[Config::EdgeNoLabel],
        &|_, edge| format!("style = {} ", edge.weight()),
        &|_, _| "shape = box ".into(),
    )
    .to_string();
    let edges = graph.raw_edges().iter().map(|edge| {
        json!({ "from": edge.source().index(), "to": edge.target().index(), "style": edge.weight })
    });
    let nodes: Vec<_> = graph.node_weights().collect();
    let json = json!({ "report": "dot", "nodes": nodes, "edges": edges.collect::<Vec<_>>() });
    cx.reports.push(Report { text, json });
    Ok(())
}

fn add_function(graph: &mut Graph, view: &View) {
    let (flow, func) = (view.flow, view.flow.func());
    let show_type = |value| func.values.show_type(&func.values[value].ty);
    let mut params = FxHashMap::default();
    for &param in &func.params {
        let label = format!("@{} {}\n{}", func.name, view.value(param), show_type(param));
        params.insert(param, graph.add_node(label));
    }
    let first = graph.node_count();
    let node = |id: StmtId| NodeIndex::new(first + id.as_u32() as usize);
    for (id, stmt) in flow.stmts() {
        let types = stmt.results.iter().map(|&result| format!("\n{}", show_type(result)));
        graph.add_node(view.label(id) + &types.collect::<String>());
        graph.extend_with_edges(flow.parent(id).map(|parent| (node(parent), node(id), "dotted")));
    }
    let end = graph.add_node(format!("@{} return", func.name));
    let user = |at: &Use| at.stmt.map_or(end, node);
    let source = |value, definition: Definition| match definition {
        Definition::Argument => params.get(&value).copied(),
        Definition::Stmt(id) => Some(node(id)),
    };
    for value in flow.values().filter(|&value| !func.values[value].ty.is_buffer()) {
        let Some(from) = flow.definition(value).and_then(|it| source(value, it)) else { continue };
        graph.extend_with_edges(flow.uses(value).iter().map(|at| (from, user(at), "solid")));
    }
    for read in reads(flow) {
        let writes =
            read.reaching.unwrap_or_else(|| flow.definition(read.buffer).into_iter().collect());
        let writers = writes.into_iter().filter_map(|write| source(read.buffer, write));
        graph.extend_with_edges(writers.map(|from| (from, user(&read.at), "dashed")));
    }
}
