//! What every rewrite of a `for` starts from: a copy to work on, that counts forward by 1.
//!
//! Bounds are any `i64`s, so `end - start` is formed only where it cannot wrap to a positive number.
//! A loop with a small step is taken to be far shorter than 2^63 iterations, unless it may return.

use super::Rewriter;
use crate::analysis::Facts;
use crate::diag::{Diagnostic, Result};
use crate::ir::*;

/// A loop with a greater step than this could cross all of `i64` and finish.
const SMALL_STEP: i64 = 1 << 12;

/// A copy of a loop that defines new values, so that it can be changed and still be given up.
pub fn copy_loop(b: &mut Builder, each: &For) -> For {
    let op = Op::For(Box::new(each.clone()));
    let mut copy = Stmt { results: Default::default(), op, span: b.span };
    Subst::default().renew(&mut copy, None, b.values);
    let Op::For(each) = copy.op else { unreachable!("it is a copy of a loop") };
    *each
}

/// Appends a loop, and gives its results.
pub(super) fn emit_loop(b: &mut Builder, each: For) -> Operands {
    let inits: Operands = each.carried.iter().map(|carried| carried.init).collect();
    b.emit_like(Op::For(Box::new(each)), &inits)
}

/// Appends the iteration in which the variable is `index`, and gives what it yields.
pub(super) fn iteration(b: &mut Builder, each: &For, index: Expr, carried: &[Operand]) -> Operands {
    let mut subst = Subst::default();
    each.carried.iter().zip(carried).for_each(|(old, &new)| subst.bind(old.param, new));
    b.bind_index(&mut subst, each.axis.var, index);
    b.splice_copy(&each.body, &mut subst)
}

/// Refuses a loop whose body cannot stand by itself among other statements.
pub(super) fn check_repeats(each: &For) -> Result<()> {
    match each.body.always_returns() {
        true => Err(Diagnostic::error("its first iteration returns")),
        false => Ok(()),
    }
}

/// Refuses a loop that has a `return` in it, since that depends on the order of iterations.
pub fn check_stays(stmt: &Stmt) -> Result<()> {
    let mut exits = Vec::new();
    stmt.walk(&mut |inner| exits.extend(inner.op.blocks().iter().map(|block| &block.exit)));
    exits.iter().find(|exit| exit.returns).map_or(Ok(()), |exit| {
        Err(Diagnostic::error("it may return").label(exit.span, "the `return` is here"))
    })
}

/// Refuses a loop whose iterations are ordered by more than their dependences.
pub fn check_unordered(stmt: &Stmt, values: &Values) -> Result<()> {
    if let Op::For(each) = &stmt.op
        && let Some(carried) = each.carried.first()
    {
        let name = values.show_operand(carried.param);
        return Err(Diagnostic::error(format!("each iteration passes `{name}` to the next")));
    }
    check_stays(stmt)
}

/// The resolved start of a loop; an end that gives the same range; and whether the difference of
/// the two is surely exact. Otherwise it is exact or, after wrapping, negative.
pub(super) fn safe_range(axis: &Axis, facts: &Facts, values: &Values) -> (Expr, Expr, bool) {
    let [start, end] = [&axis.start, &axis.end].map(|bound| facts.resolve(bound, values));
    if [&start, &end, &(&end - &start)].iter().all(|expr| facts.cannot_wrap(expr)) {
        return (start, end, true);
    }
    let (end, is_exact) = (end.at_least(&start), facts.interval(&start).wrapped().least >= 0);
    (start, end, is_exact)
}

/// Makes a loop run forward by 1, under the same name. If the step is not plainly positive, its
/// check is appended. A refusal changes nothing.
pub fn normalize(r: &mut Rewriter, each: &mut For) -> Result<()> {
    let (start, end, is_exact) = safe_range(&each.axis, &r.facts, r.values);
    let step = r.facts.resolve(&each.step, r.values);
    if !is_exact && step.as_constant().is_none_or(|step| step > SMALL_STEP) {
        return Err(Diagnostic::error("its bounds may be too far apart to count its steps"));
    }
    if !step.is_divisor() {
        r.check(Fault::BadStep, step.clone(), 0.into());
    }
    each.step = 1.into();
    if step.is(1) && !each.reverse {
        (each.axis.start, each.axis.end) = (start, end);
        return Ok(());
    }
    let size = &end - &start;
    let trips = match r.facts.cannot_wrap(&(&size + &step - 1)) {
        true => size.ceil_div(&step),
        false => (end.at_least(&start) - &start - 1).floor_div(&step) + 1,
    };
    let counter = r.b.value(Type::INDEX, r.values[each.axis.var].name.clone());
    let steps =
        if std::mem::take(&mut each.reverse) { &trips - 1 - counter } else { counter.into() };
    r.substitute([], &mut each.body, each.axis.var, start + steps * step);
    each.axis = Axis { var: counter, start: 0.into(), end: trips };
    Ok(())
}
