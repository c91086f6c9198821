//! Cuts a loop into one for each group of statements that depend on each other in a cycle.

use super::slice::{has_loop, is_dear, is_root, needed, select};
use super::{Lifter, analyze};
use crate::analysis::{Dependences, Effects};
use crate::ir::*;
use crate::transform::Rewriter;
use petgraph::algo::tarjan_scc;
use petgraph::graph::{DiGraph, NodeIndex};

/// A loop with more statements that act than this is not cut.
const MOST_ROOTS: usize = 48;

/// A statement that acts, by its position, and for each statement whether that one needs it.
type Root = (usize, Vec<bool>);

impl Lifter {
    /// The loops to run in place of `each`, in order. It appends the temporaries that they share.
    pub(super) fn distribute(&mut self, r: &mut Rewriter, each: For) -> Vec<For> {
        let is_tensor = |stmt: &Stmt| {
            !matches!(stmt.op, Op::Alloc(_))
                && stmt.results.iter().any(|&result| r.values[result].ty.in_memory())
        };
        let acts_and_gives = |stmt: &Stmt| !stmt.results.is_empty() && is_root(stmt, r.values);
        if each.body.stmts.iter().any(|stmt| is_tensor(stmt) || acts_and_gives(stmt))
            || !each.step.is(1)
        {
            return vec![each];
        }
        let mut cut = each.clone();
        store_dear_values(r, &mut cut.body);
        let roots = find_roots(&cut.body.stmts, r.values);
        if !(2..=MOST_ROOTS).contains(&roots.len()) {
            return vec![each];
        }
        let dependences = analyze(r, &cut);
        let has_serial_loop = |&(at, _): &Root| matches!(&cut.body.stmts[at].op, Op::For(it) if it.mode == Mode::Serial);
        // Around a recurrence, a parallel loop is best left whole: its rows stay in cache.
        let has_contraction = |&(at, _): &Root| {
            cut.body.stmts[at].op.is_parallel_loop()
                && cut.body.stmts[at].any(&mut |it| matches!(it.op, Op::Reduce(..)))
        };
        let is_better_whole = dependences.carried_by(cut.axis.var).next().is_none()
            && roots.iter().any(has_serial_loop)
            && !roots.iter().any(has_contraction);
        if is_better_whole || dependences.list.iter().any(|it| it.is_assumed) {
            return vec![each];
        }
        let groups = self.group(&cut, &roots, &dependences, r);
        if groups.len() == 1 {
            return vec![each];
        }
        let mut members: Vec<Vec<bool>> = (groups.iter())
            .map(|group| {
                (0..cut.body.stmts.len())
                    .map(|at| group.iter().any(|&root| roots[root].1[at]))
                    .collect()
            })
            .collect();
        for position in 0..cut.body.stmts.len() {
            let is_shared = members.iter().filter(|group| group[position]).count() > 1;
            if is_shared && matches!(cut.body.stmts[position].op, Op::Alloc(_)) {
                super::expand::expand_alloc(r, &mut cut, position);
                members.iter_mut().for_each(|group| group[position] = false);
            }
        }
        let piece = |is_member: &Vec<bool>| {
            let mut piece = For { body: select(&cut.body.stmts, is_member), ..cut.clone() };
            let mut subst = Subst::default();
            subst.renew_value(&mut piece.axis.var, None, r.values);
            subst.renew_block(&mut piece.body, None, r.values);
            piece
        };
        members.iter().map(piece).collect()
    }

    /// The strongly connected groups of roots, each after those that it depends on.
    fn group(
        &self,
        each: &For,
        roots: &[Root],
        dependences: &Dependences,
        r: &Rewriter,
    ) -> Vec<Vec<usize>> {
        let stmts = &each.body.stmts;
        let holders = |at: usize| (0..roots.len()).filter(move |&root| roots[root].1[at]);
        let mut graph = DiGraph::<(), ()>::new();
        // The search finishes the groups that it starts from first, so ties keep the order written.
        (0..roots.len()).for_each(|_| _ = graph.add_node(()));
        let mut order = |first: usize, then: usize| {
            _ = graph.update_edge(NodeIndex::new(then), NodeIndex::new(first), ())
        };
        for dependence in dependences.list.iter().filter(|it| it.binds(self.strict)) {
            let [source, sink] = [dependence.source, dependence.sink]
                .map(|site| dependences.sites[site].path[0].stmt);
            holders(source).for_each(|first| holders(sink).for_each(|then| order(first, then)));
        }
        for (root, &(at, _)) in roots.iter().enumerate() {
            // Later claims may rest on a check.
            if stmts[at].any(&mut |it| matches!(it.op, Op::Check(_)))
                || Effects::of(&stmts[at], r.values).writes.is_empty()
            {
                (root + 1..roots.len()).for_each(|then| order(root, then));
            }
        }
        for (at, stmt) in stmts.iter().enumerate() {
            let is_indivisible = match stmt.op {
                Op::Alloc(_) => !self.may_expand_alloc(each, at, r),
                _ => stmt.results.len() > 1 && has_loop(stmt),
            };
            if is_indivisible {
                holders(at).for_each(|first| holders(at).for_each(|then| order(first, then)));
            }
        }
        tarjan_scc(&graph)
            .iter()
            .map(|group| group.iter().map(|node| node.index()).collect())
            .collect()
    }
}

fn find_roots(stmts: &[Stmt], values: &Values) -> Vec<Root> {
    let root = |at: usize| {
        let mut is_needed = needed(stmts, stmts[at].free_values());
        is_needed[at] = true;
        (at, is_needed)
    };
    (0..stmts.len())
        .filter(|&at| is_root(&stmts[at], values))
        .take(MOST_ROOTS + 1)
        .map(root)
        .collect()
}

/// Whether two statements that act need the same dear one.
pub fn shares_dear_value(stmts: &[Stmt], values: &Values) -> bool {
    let roots = find_roots(stmts, values);
    let is_shared = |at: usize| roots.iter().filter(|root| root.1[at]).count() > 1;
    (0..stmts.len()).any(|at| is_shared(at) && is_dear(&stmts[at], values))
}

/// Passes each dear value through a buffer of rank 0, if it would otherwise be computed again: for
/// a second statement that acts, or for each iteration of an inner loop. So too if it would be held
/// back by a store whose place depends on data.
fn store_dear_values(b: &mut Builder, body: &mut Block) {
    for position in (0..body.stmts.len()).rev() {
        let stmt = &body.stmts[position];
        let is_scalar = |&result: &Value| b.values[result].ty.form == Form::Scalar;
        if !stmt.results.iter().all(is_scalar)
            || is_root(stmt, b.values)
            || !is_dear(stmt, b.values)
        {
            continue;
        }
        let roots = find_roots(&body.stmts, b.values);
        let users: Vec<_> = roots.iter().filter(|root| root.1[position]).collect();
        let is_local = |value: Value| body.stmts.iter().any(|it| it.results.contains(&value));
        let holds_back = |user: &Stmt| match &user.op {
            Op::Store(place, _) => {
                has_loop(stmt) && place.indices.iter().any(|index| index.any_value(is_local))
            }
            _ => has_loop(user),
        };
        // The results of one statement that go to a store each can stay together.
        if users.len() <= stmt.results.len()
            && !users.iter().any(|root| holds_back(&body.stmts[root.0]))
        {
            continue;
        }
        // The total of a reduction has its name only once it is added to its initial value.
        let finish = body.stmts[position + 1..].iter().take_while(|it| it.span == stmt.span);
        let name = finish.flat_map(|it| &it.results).find_map(|&it| b.values[it].name.clone());
        b.span = stmt.span;
        let passing = b.effects(|b| {
            for result in &mut body.stmts[position].results {
                let shared = *result;
                *result = b.value(b.values.ty(shared), None);
                let base = b.alloc(b.values.elem(shared), [], false);
                b.values[base].name = b.values[shared].name.clone().or(name.clone());
                b.store(base, vec![], (*result).into());
                let cell =
                    Access { base, indices: vec![], in_bounds: true, mask: None, streams: false };
                b.define(&[shared], Op::Load(cell));
            }
        });
        body.stmts.splice(position + 1..position + 1, passing.stmts);
    }
}
