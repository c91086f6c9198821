//! Writes out reductions of a few terms, as over the coordinates of a point. As straight-line code
//! they fuse with their neighbours, and leave the lanes to a longer axis.

use super::{Context, Pass, Run};
use crate::ir::*;
use crate::transform::{Rewriter, rewrite};

pub const PASS: Pass = Pass::new(
    "flatten-reductions",
    "Replace reductions of a few terms by straight-line code",
    Run::Func(run),
);

const MOST_TERMS: i64 = 4;
const MOST_STATEMENTS: usize = 32;

fn run(func: &mut Func, cx: &mut Context) {
    if func.has_planned_memory() {
        return;
    }
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
        let (Op::Reduce(combiner, Nest { axes, body }), &[total]) = (&stmt.op, &stmt.results[..])
        else {
            return r.keep(stmt);
        };
        let (ty, axis) = (r.values.ty(total), &axes[0]);
        let count = axis.size().as_constant().filter(|count| (1..=MOST_TERMS).contains(count));
        let keeps_rounding =
            ty == Type::scalar(ty.elem.computed_in()) && !(cx.strict && ty.elem.is_float());
        let is_small =
            axes.len() == 1 && body.size() <= MOST_STATEMENTS && r.facts.cannot_wrap(&axis.end);
        let Some(count) =
            count.filter(|_| is_small && keeps_rounding && r.facts.cannot_wrap(&axis.start))
        else {
            return r.keep(stmt);
        };
        cx.passed(stmt.span, format!("wrote out the {count} terms of this reduction"));
        let sum = (0..count).fold(combiner.identity(ty.elem).into(), |sum, position| {
            let mut subst = Subst::default();
            r.bind_index(&mut subst, axis.var, &axis.start + position);
            let term = r.splice_copy(body, &mut subst)[0];
            r.map(combiner.op(), &[sum, term])
        });
        r.replace(&[total], &[sum]);
    });
}
