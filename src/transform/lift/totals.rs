//! Deals the steps of one loop out to reductions. Each stands alone, so that it can be a stage, unless
//! speed is the goal and it would repeat dear work of another, as the components of a force do.

use super::chain::{Step, reduce_terms};
use super::slice::is_dear;
use super::{Goal, count_by_one};
use crate::ir::*;
use crate::transform::Rewriter;

/// Steps with one combiner, by their positions, and a body that yields the term of each.
struct Siblings {
    combiner: Combiner,
    positions: Vec<usize>,
    terms: Block,
}

impl Siblings {
    fn computes(&self, stmt: &Stmt) -> bool {
        self.terms.stmts.iter().any(|own| own.results == stmt.results)
    }

    fn shares_dear_work(&self, step: &Step, values: &Values) -> bool {
        let is_shared = |stmt: &Stmt| is_dear(stmt, values) && self.computes(stmt);
        self.combiner == step.combiner && step.term.stmts.iter().any(is_shared)
    }

    fn add(&mut self, position: usize, Step { term, .. }: &Step) {
        let missing: Vec<_> = term.stmts.iter().filter(|it| !self.computes(it)).cloned().collect();
        self.terms.stmts.extend(missing);
        self.terms.exit.operands.extend(&term.exit.operands);
        self.positions.push(position);
    }
}

/// Appends the reductions of `steps` over the iterations of `each`, and gives the total of each.
pub fn reduce_all(r: &mut Rewriter, each: &For, steps: &[Step], goal: Goal) -> Operands {
    let mut groups = Vec::<Siblings>::new();
    for (position, step) in steps.iter().enumerate() {
        let takes = |it: &&mut Siblings| goal == Goal::Speed && it.shares_dear_work(step, r.values);
        match groups.iter_mut().find(takes) {
            Some(group) => group.add(position, step),
            None => groups.push(Siblings {
                combiner: step.combiner,
                positions: vec![position],
                terms: step.term.clone(),
            }),
        }
    }
    let mut totals = Vec::new();
    for Siblings { combiner, positions, terms } in groups {
        let mut over = For { body: terms, ..each.clone() };
        count_by_one(r, &mut over);
        totals.extend(positions.into_iter().zip(reduce_terms(r, combiner, over.axis, over.body)));
    }
    totals.sort_by_key(|(position, _)| *position);
    totals.into_iter().map(|(_, total)| total).collect()
}
