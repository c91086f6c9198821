//! Takes a loop's iterations in groups, each written out in turn (unrolling) or in lockstep
//! (unroll-and-jam). A loop `%i` becomes `%i_group`, and `%i_rest` for the iterations left over.

use super::counted::*;
use super::widen::widen_dependent;
use super::{Replica, Rewriter};
use crate::analysis::dependence::Distance;
use crate::analysis::{Dependences, Facts, Variance};
use crate::diag::{Diagnostic, Result};
use crate::ir::*;

/// How many times a loop runs, if that is a constant.
pub fn constant_trips(each: &For, facts: &Facts, values: &Values) -> Option<i64> {
    let (start, end, _) = safe_range(&each.axis, facts, values);
    let step = facts.resolve(&each.step, values).as_constant().filter(|&step| step > 0)?;
    let size = match start.as_constant().zip(end.as_constant()) {
        Some((start, end)) if start < end => end.abs_diff(start),
        _ => (end - start).as_constant()?.max(0) as u64,
    };
    size.div_ceil(step as u64).try_into().ok()
}

/// Appends a loop unrolled by `factor`, and gives its results.
pub fn unroll(r: &mut Rewriter, each: &For, factor: i64) -> Result<Operands> {
    check_repeats(each)?;
    Ok(in_groups(r, each, factor, |b, indices, carried| {
        indices.into_iter().fold(carried, |carried, index| iteration(b, each, index, &carried))
    }))
}

/// Appends the loop `stmt` with `factor` iterations at a time sharing its inner loops.
pub fn unroll_and_jam(r: &mut Rewriter, stmt: &Stmt, factor: i64, strict: bool) -> Result<()> {
    let Op::For(each) = &stmt.op else { unreachable!("only loops are jammed") };
    check_unordered(stmt, r.values)?;
    let found = Dependences::of(stmt, &mut r.facts, r.b.values);
    let span = each.step.as_constant().map_or(i64::MAX, |step| step.saturating_mul(factor));
    if let Some(obstacle) = found.against_jam(stmt, span, strict) {
        let reason = Diagnostic::error("in lockstep, two accesses would change places");
        return Err(found.explain(obstacle, reason, r.values));
    }
    let var = each.axis.var;
    let near = found.carried_by(var).filter(|it| it.distances[0].may_be_below(span));
    let (mut changing, mut serial) = (Vec::new(), Vec::new());
    for dependence in near {
        changing.push(found.sites[dependence.source].buffer);
        let moved = found.distances(dependence).filter(|it| it.1 != Distance::exactly(0));
        serial.extend(moved.filter_map(|it| it.0.var));
    }
    changing.sort();
    changing.dedup();
    if changing.len() >= Variance::MOST_VARS {
        return Err(Diagnostic::error("it carries dependences through too many buffers"));
    }
    // An inner loop now carries what passes between the iterations that share it.
    let mut body = each.body.clone();
    body.walk_mut(&mut |inner| match &mut inner.op {
        Op::For(inner) if serial.contains(&inner.axis.var) => inner.mode = Mode::Serial,
        _ => {}
    });
    in_groups(r, each, factor, |b, indices, carried| {
        let replica = |first| Replica { first, lanes: None, mask: None };
        let replicas: Vec<_> = indices.into_iter().map(replica).collect();
        widen_dependent(b, var, &changing, &body, &replicas);
        carried
    });
    Ok(())
}

/// Appends the loop, with `group` making each whole group from the variable's values in the order
/// that they run and the values carried in. A short loop of constant length is one group.
fn in_groups(
    r: &mut Rewriter,
    each: &For,
    factor: i64,
    group: impl Fn(&mut Builder, Vec<Expr>, Operands) -> Operands,
) -> Operands {
    let (start, end, _) = safe_range(&each.axis, &r.facts, r.values);
    let step = r.facts.resolve(&each.step, r.values);
    if !step.is_divisor() {
        r.check(Fault::BadStep, step.clone(), 0.into());
    }
    let known = constant_trips(each, &r.facts, r.values);
    let factor = known.map_or(factor, |trips| trips.min(factor));
    let inits: Operands = each.carried.iter().map(|carried| carried.init).collect();
    if factor == 0 {
        return inits;
    }
    // Too low a count is safe, since the rest is a loop like the original. Rounding up is not, if
    // the step after the last could pass the end of `i64`.
    let size = &end - &start;
    let can_round_up = [&end, &size].iter().all(|&it| r.facts.cannot_wrap(&(it + &step - 1)));
    let trips = if can_round_up { size.ceil_div(&step) } else { size.floor_div(&step) };
    let is_whole = known.is_some_and(|trips| trips % factor == 0);
    let groups =
        known.filter(|_| is_whole).map_or(trips.floor_div(factor), |it| (it / factor).into());
    let indices = |number: Expr| {
        let offsets = (0..factor).map(|at| if each.reverse { factor - 1 - at } else { at });
        offsets.map(|at| &start + (&number * factor + at) * &step).collect()
    };
    let name = r.values[each.axis.var].name.clone().unwrap_or("i".into());
    let whole = |b: &mut Builder, inits: Operands| {
        if groups.is(1) {
            return group(b, indices(0.into()), inits);
        }
        let axis = b.axis(&format!("{name}_group"), 0, &groups);
        let number = axis.var.into();
        let results = b.fold(axis, &inits, |b, carried| group(b, indices(number), carried.into()));
        if let Some(Stmt { op: Op::For(new), .. }) = b.stmts.last_mut() {
            (new.reverse, new.mode) = (each.reverse, each.mode);
        }
        results
    };
    let done = r.facts.simplify(&groups.at_least(0)) * factor * &step;
    let rest = |b: &mut Builder, inits: Operands| {
        if is_whole {
            return inits;
        }
        let mut rest = copy_loop(b, each);
        b.values[rest.axis.var].name = Some(format!("{name}_rest").into());
        rest.axis.start = &start + &done;
        rest.carried.iter_mut().zip(inits).for_each(|(carried, init)| carried.init = init);
        emit_loop(b, rest)
    };
    if each.reverse {
        let carried = rest(r, inits);
        whole(r, carried)
    } else {
        let carried = whole(r, inits);
        rest(r, carried)
    }
}
