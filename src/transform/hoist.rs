//! Moves invariant statements and elements out of a loop, under a guard if it may be empty.

use super::Rewriter;
use super::promote::{Promotion, as_loaded};
use crate::analysis::{Element, Facts, Hoisting, Place, location};
use crate::ir::*;
use rustc_hash::FxHashMap;

/// Appends the loop that `plan` was made for, and what leaves it.
pub fn hoist(r: &mut Rewriter, mut stmt: Stmt, plan: &Hoisting) {
    let body = stmt.op.blocks_mut().last_mut().expect("a loop has a body");
    let mut guarded = Vec::new();
    for (inner, place) in std::mem::take(&mut body.stmts).into_iter().zip(&plan.places) {
        match place {
            Place::Inside => body.stmts.push(inner),
            Place::Guarded => guarded.push(inner),
            Place::Before => r.keep(inner),
        }
    }
    let (b, facts) = (&mut r.b, &r.facts);
    if plan.guards.is_empty() || guarded.is_empty() && plan.elements.is_empty() {
        b.stmts.extend(guarded);
        return carry(b, stmt, &plan.elements, facts);
    }
    if let Op::For(each) = &stmt.op {
        b.check(Fault::BadStep, each.step.clone(), 0.into());
    }
    let runs = plan.guards.iter().fold(None, |all, (start, end)| {
        let runs = b.compare(ScalarOp::Lt, start, end);
        Some(all.map_or(runs, |all| b.map(ScalarOp::And, &[all, runs])))
    });
    let otherwise = b.block(|b| results_if_empty(b, &stmt));
    let results = stmt.results.clone();
    for result in &mut stmt.results {
        *result = b.value(b.values.ty(*result), None);
    }
    let then = b.block(|b| {
        let yields: Operands = stmt.results.iter().map(|&result| result.into()).collect();
        b.stmts.extend(guarded);
        carry(b, stmt, &plan.elements, facts);
        yields
    });
    b.define(&results, Op::If(runs.expect("there is a guard"), Box::new([then, otherwise])));
}

/// What a loop, stage or reduction gives when it has no iteration.
fn results_if_empty(b: &mut Builder, stmt: &Stmt) -> Operands {
    let types = stmt.results.iter().map(|&result| b.values.ty(result)).collect::<Vec<_>>();
    let empty = |ty: &Type| match &stmt.op {
        Op::Reduce(combiner, _) => combiner.identity(ty.elem).into(),
        _ => b.stage(ty.shape(), |_, _| Scalar::zero(ty.elem).into()),
    };
    match &stmt.op {
        Op::For(each) => each.carried.iter().map(|carried| carried.init).collect(),
        _ => types.iter().map(empty).collect(),
    }
}

/// Appends a loop that carries some elements, with their loads before and their stores after.
fn carry(b: &mut Builder, stmt: Stmt, elements: &[Element], facts: &Facts) {
    if elements.is_empty() {
        return b.stmts.push(stmt);
    }
    let cells: FxHashMap<_, _> = elements
        .iter()
        .enumerate()
        .map(|(cell, it)| (location(&it.access, facts, b.values), cell))
        .collect();
    let cell_of =
        |access: &Access, values: &Values| cells.get(&location(access, facts, values)).copied();
    let mut promotion = Promotion::new(cell_of, FxHashMap::default());
    for (cell, Element { access, preload, span }) in elements.iter().enumerate() {
        b.span = *span;
        let first = match *preload {
            Some(in_bounds) => b.load_access(Access { in_bounds, ..access.clone() }),
            None => as_loaded(b, access, Scalar::zero(b.values.elem(access.base)).into()),
        };
        promotion.current.insert(cell, first);
    }
    promotion.stmt(b, stmt);
    for (cell, Element { access, span, .. }) in elements.iter().enumerate() {
        b.span = *span;
        b.effect(Op::Store(access.clone(), promotion.current[&cell]));
    }
}
