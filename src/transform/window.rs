//! Takes several terms of a reduction in each step, chosen so that the vectors or the rows of a
//! register tile load the same elements. A filter that slides along a signal then loads each
//! element once for those terms, and not once for each.

use crate::ir::*;

/// Which terms a step takes together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    /// The axis of the reduction along which they lie.
    pub axis: usize,
    /// How far apart they are: the lanes of a vector, or 1 for rows.
    pub stride: i64,
    /// How many there are.
    pub count: i64,
}

impl Window {
    /// Appends a reduction of one result, over a rectangle, in that order, and gives its result.
    pub fn emit(self, b: &mut Builder, combiner: Combiner, nest: &Nest) -> Operand {
        let Axis { start, end, .. } = &nest.axes[self.axis];
        let (size, span) = ((end - start).at_least(0), self.stride * self.count);
        let axes = vec![b.axis("window", 0, size.floor_div(span)), b.axis("phase", 0, self.stride)];
        let first = start + Expr::from(axes[0].var) * span + axes[1].var;
        let most = self.reduce(b, combiner, nest, axes, first);
        let left = size.modulo(span);
        if left.is(0) {
            return most;
        }
        let last = b.axis("rest", 0, &left);
        let first = end - left + last.var;
        let rest = Self { count: 1, ..self }.reduce(b, combiner, nest, vec![last], first);
        b.map(combiner.op(), &[most, rest])
    }

    /// The reduction with `axes` in place of its own, and a window from `first` on in each step.
    fn reduce(
        self,
        b: &mut Builder,
        combiner: Combiner,
        nest: &Nest,
        axes: Vec<Axis>,
        first: Expr,
    ) -> Operand {
        let body = b.block(|b| {
            let term = |position: i64| {
                let mut subst = Subst::default();
                b.bind_index(&mut subst, nest.axes[self.axis].var, &first + position * self.stride);
                b.splice_copy(&nest.body, &mut subst)[0]
            };
            let terms: Vec<_> = (0..self.count).map(term).collect();
            terms.into_iter().reduce(|sum, term| b.map(combiner.op(), &[sum, term]))
        });
        let like = body.exit.operands.clone();
        let axes = [&nest.axes[..self.axis], &axes, &nest.axes[self.axis + 1..]].concat();
        let mut whole = b.block(|b| b.emit_like(Op::Reduce(combiner, Nest { axes, body }), &like));
        Subst::default().renew_block(&mut whole, None, b.values);
        b.splice(whole)[0]
    }
}
