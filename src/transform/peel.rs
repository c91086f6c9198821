//! Takes iterations off an end of a loop.

use super::Rewriter;
use super::counted::*;
use crate::diag::Result;
use crate::ir::*;

/// An end of a loop, in the order that it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum End {
    First,
    Last,
}

impl End {
    /// The values that remain of a range of step 1 that runs forward.
    pub fn remove_from(self, axis: &Axis) -> Axis {
        match self {
            End::First => Axis { start: &axis.start + 1, ..axis.clone() },
            End::Last => Axis { end: &axis.end - 1, ..axis.clone() },
        }
    }
}

/// Appends a loop with one iteration written out for each of `ends`, and gives its results.
pub fn peel(r: &mut Rewriter, each: &For, ends: &[End]) -> Result<Operands> {
    check_repeats(each)?;
    let mut each = copy_loop(r, each);
    if each.reverse || !each.step.is(1) {
        normalize(r, &mut each)?;
    }
    let inits: Operands = each.carried.iter().map(|carried| carried.init).collect();
    Ok(peel_range(r, &each, &each.axis, ends, &inits))
}

/// Each end is taken off under a test that the range is not empty, so no bound can wrap.
fn peel_range(
    b: &mut Builder,
    each: &For,
    axis: &Axis,
    ends: &[End],
    inits: &[Operand],
) -> Operands {
    let Some((&end, others)) = ends.split_first() else {
        let mut rest = For { axis: axis.clone(), ..each.clone() };
        rest.carried.iter_mut().zip(inits).for_each(|(carried, &init)| carried.init = init);
        return emit_loop(b, rest);
    };
    let rest = end.remove_from(axis);
    let runs = b.compare(ScalarOp::Lt, &axis.start, &axis.end);
    let peeled = b.block(|b| match end {
        End::First => {
            let carried = iteration(b, each, axis.start.clone(), inits);
            peel_range(b, each, &rest, others, &carried)
        }
        End::Last => {
            let carried = peel_range(b, each, &rest, others, inits);
            iteration(b, each, rest.end.clone(), &carried)
        }
    });
    if runs == true.into() {
        return b.splice(peeled);
    }
    let empty = b.block(|_| inits.iter().copied());
    b.branch(runs, peeled, empty)
}
