//! Splits a loop at the one iteration that stores an element which all the others read.

use crate::analysis::dependence::Dependences;
use crate::ir::*;
use crate::transform::Rewriter;

/// The loops before that iteration, for it, and after it, if `each` is innermost and has one.
/// Within the first and the last the element no longer changes.
pub fn split_at_crossing(
    r: &mut Rewriter,
    each: &For,
    dependences: &Dependences,
) -> Option<[For; 3]> {
    let Axis { var, start, end } = &each.axis;
    if dependences.loops.len() > 1 || !each.step.is(1) || each.reverse {
        return None;
    }
    let access = |site: usize| match &dependences.sites[site].path[..] {
        [at] => each.body.stmts.get(at.stmt)?.op.access(),
        _ => None,
    };
    let is_local = |value: Value| each.body.stmts.iter().any(|stmt| stmt.results.contains(&value));
    let mut crossings = dependences.carried_by(*var).map(|it| {
        let is_flow = dependences.sites[it.source].is_store;
        let (store, load) = if is_flow { (it.source, it.sink) } else { (it.sink, it.source) };
        let (store, load) =
            (access(store)?, access(load).filter(|_| !dependences.sites[load].is_store)?);
        let moves = |index: &Expr| index.uses(*var) || index.any_value(is_local);
        let axis = store
            .indices
            .iter()
            .position(|index| index.coefficient(*var).is_some_and(|it| it.is(1)))?;
        Some(&load.indices[axis] - &store.indices[axis] + *var)
            .filter(|at| !moves(at) && !load.indices.iter().any(moves))
    });
    let at = crossings.next()??;
    let is_inside =
        r.facts.decide(ScalarOp::Le, start, &at)? && r.facts.decide(ScalarOp::Lt, &at, end)?;
    let is_longer = !each.axis.size().is(1);
    if !is_inside || !is_longer || !crossings.all(|other| other.as_ref() == Some(&at)) {
        return None;
    }
    Some([(start.clone(), at.clone()), (at.clone(), &at + 1), (at + 1, end.clone())].map(
        |(start, end)| {
            let mut part = For { axis: Axis { var: *var, start, end }, ..each.clone() };
            let mut subst = Subst::default();
            subst.renew_value(&mut part.axis.var, None, r.values);
            subst.renew_block(&mut part.body, None, r.values);
            part
        },
    ))
}
