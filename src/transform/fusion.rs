//! Makes one loop of two that follow each other and have the same range.

use super::Rewriter;
use super::counted::{check_stays, copy_loop};
use crate::analysis::{Dependences, may_fail};
use crate::diag::{Diagnostic, Result};
use crate::ir::*;

/// How many statements may lie between the two loops.
const MOST_BETWEEN: usize = 32;

/// The position among the statements so far of the last loop, if all after it can go before it.
pub fn previous_loop(b: &Builder) -> Option<usize> {
    let mut latest = b.stmts.iter().enumerate().rev().take(MOST_BETWEEN);
    let (position, first) = latest.find(|(_, stmt)| matches!(stmt.op, Op::For(_)))?;
    let can_move = |stmt: &Stmt| {
        let mut is_free =
            matches!(stmt.op, Op::Map(..) | Op::Const(_) | Op::Alloc(_) | Op::Dim(..));
        stmt.op.direct_uses(|value| is_free &= !first.results.contains(&value));
        is_free && !may_fail(stmt, b.values)
    };
    b.stmts[position + 1..].iter().all(can_move).then_some(position)
}

/// The loop that does the work of `first` and then of `second` in each iteration, and has the
/// results of both. It claims to be parallel if one of them did and that is still true.
pub fn fuse_loops(r: &mut Rewriter, first: &Stmt, second: &Stmt) -> Result<Stmt> {
    let (Op::For(early), Op::For(late)) = (&first.op, &second.op) else {
        unreachable!("only loops are fused")
    };
    let refuse = |reason: &str| Err(Diagnostic::error(reason).label(first.span, "the loop before"));
    let range = |each: &For| {
        let exprs = [&each.axis.start, &each.axis.end, &each.step];
        (exprs.map(|expr| r.facts.resolve(expr, r.values)), each.reverse)
    };
    if range(early) != range(late) {
        return refuse("the loop before it has another range");
    }
    check_stays(first).and(check_stays(second))?;
    if second.free_values().iter().any(|value| first.results.contains(value)) {
        return refuse("it uses a result of the loop before it");
    }
    let is_check = |stmt: &Stmt| matches!(stmt.op, Op::Check(_));
    if first.any(&mut { is_check })
        && second.any(&mut |it| it.op.access().is_some_and(|it| it.in_bounds))
    {
        return refuse("its accesses may rely on all the checks of the loop before it");
    }
    let (mut fused, mut added) =
        (For { mode: Mode::Serial, ..(**early).clone() }, copy_loop(r, late));
    r.substitute([], &mut added.body, added.axis.var, fused.axis.var.into());
    fused.carried.extend(added.carried);
    fused.body.stmts.extend(added.body.stmts);
    fused.body.exit.operands.extend(added.body.exit.operands);
    let results = first.results.iter().chain(&second.results).copied().collect();
    let mut stmt = Stmt { results, op: Op::For(Box::new(fused)), span: first.span };
    let found = Dependences::of(&stmt, &mut r.facts, r.b.values);
    if let Some(obstacle) = found.against_cut(early.body.stmts.len()) {
        // The obstacle is what the fused loop would do; the program has it the other way round.
        let reason = Diagnostic::error("it would overtake the loop before it");
        return Err(found.explain(&obstacle.reversed(), reason, r.values));
    }
    if let Op::For(fused) = &mut stmt.op
        && fused.carried.is_empty()
        && found.carried_by(fused.axis.var).next().is_none()
    {
        fused.mode = if early.mode.is_parallel() { early.mode } else { late.mode };
    }
    Ok(stmt)
}
