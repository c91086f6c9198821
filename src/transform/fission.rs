//! Cuts a loop into one for each strongly connected component of its statements' dependences.

use super::Rewriter;
use super::counted::{check_stays, copy_loop, emit_loop};
use crate::analysis::{Dependences, Effects};
use crate::diag::{Diagnostic, Result};
use crate::ir::*;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// The loops that one can be cut into.
pub struct Fission {
    /// For each, in the order that they must run, positions in the body. The position after the
    /// last statement stands for the values carried.
    pub parts: Vec<Vec<usize>>,
    /// For each statement, those that define its operands.
    sources: Vec<Vec<usize>>,
}

impl Fission {
    /// The finest cut of the loop `stmt`. If a dependence is what keeps it whole, that is an error.
    pub fn plan(r: &mut Rewriter, stmt: &Stmt) -> Result<Self> {
        let Op::For(each) = &stmt.op else { unreachable!("only loops are cut") };
        check_stays(stmt)?;
        let (stmts, carry) = (&each.body.stmts, each.body.stmts.len());
        let sources = sources(each);
        let stored = Effects::of(stmt, r.values).writes;
        let mut graph = DiGraph::<(), ()>::new();
        (0..=carry).for_each(|_| _ = graph.add_node(()));
        let mut order = |from, to| _ = graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
        // What each part can compute again for itself is in no part of its own.
        let mut is_repeated = vec![false; carry + 1];
        let mut last_check = None;
        for (position, defined_by) in sources.iter().enumerate() {
            let inner = stmts.get(position);
            is_repeated[position] = defined_by.iter().all(|&source| is_repeated[source])
                && inner.is_some_and(|inner| can_repeat(inner, &stored, r.values));
            for &source in defined_by.iter().filter(|&&source| !is_repeated[source]) {
                order(source, position);
                order(position, source);
            }
            // What follows a check may rely on it, by claiming to be in bounds.
            last_check.into_iter().for_each(|check| order(check, position));
            if inner.is_some_and(|inner| inner.any(&mut |it| matches!(it.op, Op::Check(_)))) {
                last_check = Some(position);
            }
        }
        is_repeated[carry] = each.carried.is_empty();
        let is_one_piece = components(&graph, &is_repeated).len() < 2;
        if is_one_piece {
            return Ok(Self { parts: vec![(0..=carry).collect()], sources });
        }
        let found = Dependences::of(stmt, &mut r.facts, r.b.values);
        let place = |site: usize| found.sites[site].path[0].stmt;
        for each in &found.list {
            let [from, to] = [each.source, each.sink].map(|site| NodeIndex::new(place(site)));
            graph.add_edge(from, to, ());
        }
        let parts = components(&graph, &is_repeated);
        let backward =
            found.list.iter().max_by_key(|it| place(it.source).saturating_sub(place(it.sink)));
        match backward.filter(|_| parts.len() < 2) {
            Some(obstacle) => {
                let reason = Diagnostic::error("its statements depend on each other in a cycle");
                Err(found.explain(obstacle, reason, r.values))
            }
            None => Ok(Self { parts, sources }),
        }
    }

    /// Appends the loops, and gives the results of the one that they replace.
    pub fn apply(&self, b: &mut Builder, each: &For) -> Operands {
        let mut results = Operands::new();
        for part in &self.parts {
            let (mut needed, mut pending) = (BTreeSet::new(), part.clone());
            while let Some(position) = pending.pop() {
                if needed.insert(position) {
                    pending.extend(&self.sources[position]);
                }
            }
            let stmts = needed.iter().filter_map(|&at| each.body.stmts.get(at)).cloned().collect();
            let (carried, exit) = match needed.contains(&each.body.stmts.len()) {
                true => (each.carried.clone(), each.body.exit.clone()),
                false => Default::default(),
            };
            let (axis, step, body) = (each.axis.clone(), each.step.clone(), Block { stmts, exit });
            let copy = copy_loop(b, &For { axis, step, carried, body, ..*each });
            results.extend(emit_loop(b, copy));
        }
        results
    }
}

/// For each statement and then for the `yield`, the positions that define what it uses.
fn sources(each: &For) -> Vec<Vec<usize>> {
    let stmts = &each.body.stmts;
    let results =
        stmts.iter().zip(0..).flat_map(|(it, at)| it.results.iter().map(move |&v| (v, at)));
    let params = each.carried.iter().map(|carried| (carried.param, stmts.len()));
    let positions: FxHashMap<Value, usize> = results.chain(params).collect();
    let of_stmt = |stmt: &Stmt| {
        let mut found = Vec::new();
        stmt.uses(&mut |value| found.extend(positions.get(&value)));
        found
    };
    let yielded = each.body.exit.operands.iter().filter_map(|it| positions.get(&it.as_value()?));
    stmts.iter().map(of_stmt).chain([yielded.copied().collect()]).collect()
}

/// Whether a statement gives the same in any part. Copies of float arithmetic might not, once
/// later passes have fused some of them into multiply-adds.
fn can_repeat(stmt: &Stmt, stored: &FxHashSet<Value>, values: &Values) -> bool {
    match &stmt.op {
        Op::Load(access) => !stored.contains(&access.base),
        Op::Map(..) => !ops::is_composite(stmt, values) && !values.elem(stmt.result()).is_float(),
        _ => false,
    }
}

/// The strongly connected components, as near to the order written as their edges allow.
fn components(graph: &DiGraph<(), ()>, is_skipped: &[bool]) -> Vec<Vec<usize>> {
    let numbered = graph.map(|node, _| node.index(), |_, _| ());
    let parts = petgraph::algo::condensation(numbered, false);
    let key = |part: NodeIndex| (parts[part].iter().min().copied(), part);
    let others = |part| parts.neighbors(part).filter(move |&next| next != part);
    let mut waiting = vec![0; parts.node_count()];
    parts.node_indices().flat_map(others).for_each(|next| waiting[next.index()] += 1);
    let mut ready: BTreeSet<_> =
        parts.node_indices().filter(|part| waiting[part.index()] == 0).map(key).collect();
    let mut sorted = Vec::new();
    while let Some((_, part)) = ready.pop_first() {
        if parts[part].iter().any(|&position| !is_skipped[position]) {
            sorted.push(parts[part].clone());
        }
        for next in others(part) {
            waiting[next.index()] -= 1;
            ready.extend((waiting[next.index()] == 0).then(|| key(next)));
        }
    }
    sorted
}
