//! Makes one band of neighbours that store alternate elements of a buffer, as the parts of complex
//! numbers or the channels of pixels are. Lifting cuts those apart, and each alone would have to
//! store its lanes one by one.

use super::{Context, Pass, Run};
use crate::ir::*;
use crate::target::Target;
use crate::transform::{Band, Rewriter, fuse_loops, previous_loop, rewrite};

pub const PASS: Pass = Pass::new(
    "interleave",
    "Merge loops that store alternate elements of one buffer",
    Run::Func(run),
);

fn run(func: &mut Func, cx: &mut Context) {
    if func.has_planned_memory() {
        return;
    }
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
        let merged = alternately_stored(&stmt, r.values).and_then(|buffer| {
            let position = previous_loop(r)?;
            let earlier = r.stmts[position].clone();
            (alternately_stored(&earlier, r.values) == Some(buffer)).then_some(())?;
            Some((position, merge(r, &earlier, &stmt)?))
        });
        let Some((position, merged)) = merged else { return r.keep(stmt) };
        cx.passed(stmt.span, "merged with the loop that stores the elements in between");
        // The walk expects what it has seen to keep its positions.
        r.stmts[position..].rotate_left(1);
        *r.stmts.last_mut().expect("the earlier loop is there") = merged;
    });
}

/// The buffer in which a band of straight-line code stores every second, third or fourth element.
fn alternately_stored(stmt: &Stmt, values: &Values) -> Option<Value> {
    let Op::For(each) = &stmt.op else { return None };
    (each.mode == Mode::Parallel).then_some(())?;
    match &each.body.stmts[..] {
        [only] if matches!(only.op, Op::For(_)) => alternately_stored(only, values),
        [before @ .., Stmt { op: Op::Store(place, _), .. }] => {
            let offset = values[place.base].ty.offset(&place.indices);
            let stride = offset.coefficient(each.axis.var)?.as_constant()?;
            let is_straight = before.iter().all(|it| it.op.blocks().is_empty());
            (is_straight && Target::INTERLEAVED_STRIDES.contains(&stride)).then_some(place.base)
        }
        _ => None,
    }
}

/// Two bands as one, if every level stays parallel.
fn merge(r: &mut Rewriter, first: &Stmt, second: &Stmt) -> Option<Stmt> {
    let depth = Band::of(first)?.levels.len();
    (Band::of(second)?.levels.len() == depth).then_some(())?;
    let mut merged = fuse_loops(r, first, second).ok().filter(|it| it.op.is_parallel_loop())?;
    if depth > 1 {
        let scope = r.facts.enter(&merged.op, 0, r.b.values);
        let body = &mut merged.op.blocks_mut()[0].stmts;
        let inner = if let [first, second] = &body[..] { merge(r, first, second) } else { None };
        r.facts.leave(scope);
        *body = vec![inner?];
    }
    Some(merged)
}
