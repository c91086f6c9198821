//! Keeps in registers what a serial loop would pass through memory: the last few elements of a
//! recurrence, and an element that it overwrites now and then, such as the place of a minimum.

use super::{Context, Pass, Run};
use crate::analysis::{Effects, Facts};
use crate::ir::*;
use crate::transform::{Rewriter, rewrite};

pub const PASS: Pass = Pass::new(
    "carry",
    "Pass what one iteration stores to the next as a value, in place of loading it back",
    Run::Func(run),
);

/// A loop gets at most this many more values to carry, and is not searched past this size.
const MOST_VALUES: usize = 4;
const MOST_STATEMENTS: usize = 200;

fn run(func: &mut Func, cx: &mut Context) {
    rewrite(func, &mut |r: &mut Rewriter, mut stmt: Stmt| {
        let Some(afterwards) = defer_store(r, &mut stmt) else { return r.keep(stmt) };
        cx.passed(stmt.span, "carries what it would store, and stores only the last");
        r.keep(stmt);
        r.splice(afterwards);
    });
    rewrite(func, &mut |r: &mut Rewriter, mut stmt: Stmt| {
        let is_plain = is_plain(&stmt, &r.facts, r.values);
        let (Op::For(each), true) = (&mut stmt.op, is_plain) else { return r.keep(stmt) };
        let most = each.carried.len() + MOST_VALUES;
        for (place, mut newer) in recurrences(each, r.values) {
            for distance in 1.. {
                let Some(param) = (each.carried.len() < most)
                    .then(|| carry(r, each, &place, distance, newer))
                    .flatten()
                else {
                    break;
                };
                let name = r.values.show_operand(place.base);
                cx.passed(
                    stmt.span,
                    format!("carries the element of `{name}` from {distance} back"),
                );
                let ty = r.values.ty(param);
                stmt.results.push(r.value(ty, None));
                newer = param.into();
            }
        }
        r.keep(stmt);
    });
}

/// Takes a store to one element out of a branch in a loop that otherwise leaves its buffer alone,
/// and gives what must follow the loop in its place.
fn defer_store(b: &mut Builder, stmt: &mut Stmt) -> Option<Block> {
    let Op::For(each) = &stmt.op else { return None };
    (each.mode == Mode::Serial && each.body.size() <= MOST_STATEMENTS && !stmt.may_return())
        .then_some(())?;
    let outer = stmt.free_values();
    let is_deferrable = |inner: &Stmt| {
        let Op::Store(place, stored) = &inner.op else { return false };
        let mut uses = 0;
        stmt.uses(&mut |value| uses += usize::from(value == place.base));
        let is_fixed = |index: &Expr| {
            b.values.lanes_of(index).is_none() && !index.any_value(|it| !outer.contains(&it))
        };
        (uses == 1 && place.in_bounds && outer.contains(&place.base))
            && b.values.ty(*stored).form == Form::Scalar
            && place.indices.iter().all(is_fixed)
    };
    let (at, position) =
        each.body.stmts.iter().enumerate().find_map(|(at, inner)| match &inner.op {
            Op::If(_, branches) => Some((at, branches[0].stmts.iter().position(is_deferrable)?)),
            _ => None,
        })?;

    let Op::For(each) = &mut stmt.op else { unreachable!("it is a loop") };
    let Stmt { op: Op::If(_, branches), results, .. } = &mut each.body.stmts[at] else {
        unreachable!("it is a branch")
    };
    let Stmt { op: Op::Store(place, stored), span, .. } = branches[0].stmts.remove(position) else {
        unreachable!("it is a store")
    };
    let [value, is_due] = [stored, true.into()].map(|new| {
        let elem = b.values.elem(new);
        let [param, next, last] = [(); 3].map(|()| b.value(Type::scalar(elem), None));
        each.carried.push(Carried { param, init: Scalar::zero(elem).into() });
        branches[0].exit.operands.push(new);
        branches[1].exit.operands.push(param.into());
        results.push(next);
        each.body.exit.operands.push(next.into());
        stmt.results.push(last);
        Operand::from(last)
    });
    Some(b.effects(|b| {
        b.span = span;
        let store = b.effects(|b| b.effect(Op::Store(place, value)));
        b.branch(is_due, store, Block::default());
    }))
}

/// Whether it is an innermost serial loop, by steps of 1, that only computes on elements.
fn is_plain(stmt: &Stmt, facts: &Facts, values: &Values) -> bool {
    let Op::For(each) = &stmt.op else { return false };
    let is_simple = |it: &Stmt| {
        matches!(it.op, Op::Map(..) | Op::Load(_) | Op::Store(..) | Op::If(..))
            && it.results.iter().all(|&result| values[result].ty.form == Form::Scalar)
    };
    (each.mode == Mode::Serial && each.step.is(1) && each.body.size() <= MOST_STATEMENTS)
        && !each.body.any(&mut |it| !is_simple(it))
        && [&each.axis.start, &each.axis.end].iter().all(|it| facts.cannot_wrap(it))
        && !stmt.may_return()
        && !Effects::of(stmt, values).may_fail
}

/// The accesses that bring each iteration a new element, and that element: the only store to a
/// buffer, or a load from what the loop leaves alone.
fn recurrences(each: &For, values: &Values) -> Vec<(Access, Operand)> {
    let (mut bases, mut inner) = (Vec::new(), Vec::new());
    each.body.walk(&mut |stmt| {
        inner.extend(stmt.results.iter().copied());
        bases.extend(stmt.op.access().filter(|_| stmt.results.is_empty()).map(|it| it.base));
    });
    inner.extend(each.carried.iter().map(|carried| carried.param));
    let is_direct = |index: &Expr| {
        values.lanes_of(index).is_none() && !index.any_value(|it| inner.contains(&it))
    };
    let advances = |index: &Expr| {
        index.coefficient(each.axis.var).is_some_and(|slope| slope.is(1) || slope.is(-1))
    };
    let recurrence = |stmt: &Stmt| {
        let (place, element, stores) = match &stmt.op {
            Op::Store(place, stored) => (place, *stored, 1),
            Op::Load(place) => (place, stmt.result().into(), 0),
            _ => return None,
        };
        (bases.iter().filter(|&&base| base == place.base).count() == stores
            && values.ty(element).form == Form::Scalar
            && place.indices.iter().all(is_direct)
            && place.indices.iter().any(advances))
        .then(|| (place.clone(), element))
    };
    let mut found: Vec<_> = each.body.stmts.iter().filter_map(recurrence).collect();
    // Waiting for a store costs more than loading again.
    found.sort_by_key(|(place, _)| !bases.contains(&place.base));
    found
}

/// Replaces the loads of what went to `place` so many iterations back by a value that the loop
/// carries, and gives that. `newer` is what went there one iteration later.
fn carry(
    b: &mut Builder,
    each: &mut For,
    place: &Access,
    distance: i64,
    newer: Operand,
) -> Option<Value> {
    let Axis { var, start, end } = &each.axis;
    let (back, first) = if each.reverse { (distance, end - 1) } else { (-distance, start.clone()) };
    let at = |position: Expr| {
        let indices = place.indices.iter().map(|index| index.replace(*var, &position));
        Access { indices: indices.collect(), ..*place }
    };
    let earlier = at(Expr::from(*var) + back);
    let is_its_load = |stmt: &Stmt| matches!(&stmt.op, Op::Load(it) if *it == earlier);
    // The first iteration makes this load whatever happens, so it can as well come before.
    each.body.stmts.iter().any(is_its_load).then_some(())?;
    let elem = b.values.elem(place.base);
    let runs = b.compare(ScalarOp::Lt, start, end);
    let loaded = b.block(|b| [b.load_access(at(first + back))]);
    let unused = b.block(|_| [Scalar::zero(elem).into()]);
    let init = match runs.as_literal() {
        Some(runs) if runs.is_true() => b.splice(loaded)[0],
        _ => b.branch(runs, loaded, unused)[0],
    };
    let param = b.value(Type::scalar(elem), Some("last".into()));
    each.body.walk_mut(&mut |stmt| {
        if is_its_load(stmt) {
            stmt.op = Op::Map(ScalarOp::Copy, [param.into()].into());
        }
    });
    each.carried.push(Carried { param, init });
    each.body.exit.operands.push(newer);
    Some(param)
}
