//! Writes a band of parallel loops that fills a box of a buffer as a stage, and a store of that.

use super::reduce::conditional_store;
use super::slice::{has_loop, is_root, store_spans};
use super::touch::Touches;
use crate::analysis::Effects;
use crate::diag::Span;
use crate::ir::*;
use crate::transform::{Band, Rewriter, Rule, rewrite};

/// Turns each band of `func` that it can into a stage, and gives where they were. With `unflatten`
/// one index may run over several axes, as `%i * N + %j` does; the stage is then stored as a view.
pub fn form_stages(func: &mut Func, unflatten: bool) -> Vec<Span> {
    let mut former = Former { unflatten, touches: Touches::new(func), formed: Vec::new() };
    if !func.has_planned_memory() {
        rewrite(func, &mut former);
    }
    former.formed
}

struct Former {
    unflatten: bool,
    touches: Touches,
    formed: Vec<Span>,
}

impl Rule for Former {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some(formed) = Band::of(&stmt).and_then(|band| self.form(r, band)) else {
            self.touches.enter(&stmt);
            return Some(stmt);
        };
        r.splice(formed);
        self.formed.push(stmt.span);
        None
    }

    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        self.touches.leave(&stmt);
        r.keep(stmt);
    }
}

/// The box that a store fills as a band runs.
struct Filled {
    slice: Slice,
    /// The size of each range of the slice.
    shape: Shape,
    /// The band's axes, in the order of memory.
    axes: Vec<Axis>,
}

impl Former {
    fn form(&self, r: &mut Rewriter, band: Band) -> Option<Block> {
        let is_plain = band.levels.iter().all(|level| level.mode == Mode::Parallel);
        if !is_plain || !Band::is_rectangular(&band.levels) {
            return None;
        }
        let (places, body) = self.take_stores(r, &band)?;
        let boxes = places.iter().map(|place| self.filled(r, &band, place));
        let boxes: Vec<_> = boxes.collect::<Option<_>>()?;
        let axes = boxes[0].axes.clone();
        boxes.iter().all(|filled| filled.axes == axes).then_some(())?;
        let nest = Nest { axes, body };
        let spans = store_spans(&band.body);
        let spans = &spans[spans.len() - places.len()..];
        Some(r.effects(|b| {
            if let [Filled { slice, shape, .. }] = &boxes[..]
                && let Some(source) = plain_source(&nest, shape, b.values)
            {
                b.span = spans[0];
                return b.effect(Op::StoreSlice(slice.clone(), source));
            }
            let shape: Shape = nest.axes.iter().map(Axis::size).collect();
            let result = |place: &Access| {
                let ValueData { ty, name, .. } = b.values[place.base].clone();
                b.value(Type::tensor(ty.elem, shape.clone()), name)
            };
            let results: Vec<_> = places.iter().map(result).collect();
            b.define(&results, Op::Stage(nest));
            for ((filled, mut stage), &span) in boxes.into_iter().zip(results).zip(spans) {
                b.span = span;
                if filled.shape != shape {
                    let ty = Type::tensor(b.values.elem(stage), filled.shape.clone());
                    stage = b.emit(Op::View(stage, filled.shape), ty);
                    b.values[stage].name = b.values[filled.slice.base].name.clone();
                }
                b.effect(Op::StoreSlice(filled.slice, stage.into()));
            }
        }))
    }

    /// The places that a band stores to, and its body as a block that yields what goes there.
    fn take_stores(&self, r: &mut Rewriter, band: &Band) -> Option<(Vec<Access>, Block)> {
        if let Some((place, body)) = conditional_store(r, &band.body) {
            let is_sure = matches!(band.body.stmts.last()?.op, Op::Store(..));
            return (is_sure || self.touches.is_harmless(r, band, &place))
                .then(|| (vec![place], body));
        }
        // Several results cost a copy each, which only the work of a loop hides.
        band.body.stmts.iter().any(has_loop).then_some(())?;
        let (mut places, mut body) = (Vec::<Access>::new(), Block::default());
        for stmt in &band.body.stmts {
            let Effects { reads, writes, .. } = Effects::of(stmt, r.values);
            let is_local = |value: Value| body.stmts.iter().any(|it| it.results.contains(&value));
            let is_plain = |i: &Expr| !i.any_value(is_local) && r.values.lanes_of(i).is_none();
            match &stmt.op {
                _ if places
                    .iter()
                    .any(|it| reads.contains(&it.base) || writes.contains(&it.base)) =>
                {
                    return None;
                }
                Op::Store(place, stored)
                    if !is_local(place.base) && place.indices.iter().all(is_plain) =>
                {
                    places.push(place.clone());
                    body.exit.operands.push(*stored);
                }
                _ if is_root(stmt, r.values) => return None,
                _ => body.stmts.push(stmt.clone()),
            }
        }
        (!places.is_empty()).then_some((places, body))
    }

    fn filled(&self, r: &Rewriter, band: &Band, place: &Access) -> Option<Filled> {
        let vars = band.vars();
        let mut unused: Vec<_> = band.levels.iter().map(|level| level.axis.clone()).collect();
        let (mut axes, mut subscripts, mut shape) = (Vec::new(), Vec::new(), Vec::new());
        for (index, size) in place.indices.iter().zip(r.values.shape(place.base)) {
            let (first, mut start, mut length) = (axes.len(), index.clone(), Expr::from(1));
            while (self.unflatten || axes.len() == first)
                && let Some(at) =
                    unused.iter().position(|it| index.coefficient(it.var).as_ref() == Some(&length))
            {
                let axis = unused.remove(at);
                start = start.replace(axis.var, &axis.start);
                length = length * axis.size();
                axes.insert(first, axis);
            }
            if start.any_value(|value| vars.contains(&value)) {
                return None;
            }
            match &axes[first..] {
                [] => {
                    subscripts.push(Subscript::At(start));
                    continue;
                }
                [_] => {}
                several => length = several.iter().map(|it| r.values.extent(&it.size())).product(),
            }
            // A loop that runs out of bounds must say so, and not that its stage is too large.
            let end = &start + &length;
            let is_near =
                |end| r.facts.interval(end).magnitude() <= 2 * i128::from(Fault::MOST_BYTES);
            (is_near(&start) && (is_near(&end) || length == *size)).then_some(())?;
            subscripts.push(Subscript::Range(start, end));
            shape.push(length);
        }
        let slice = Slice { base: place.base, subscripts };
        unused.is_empty().then(|| Filled { slice, shape: shape.into(), axes })
    }
}

/// What a stage of this `shape` only repeats or copies: a scalar, or all of a tensor or buffer.
fn plain_source(Nest { axes, body }: &Nest, shape: &[Expr], values: &Values) -> Option<Operand> {
    let element = body.exit.operands[0];
    match &body.stmts[..] {
        [] if axes.iter().all(|axis| element != axis.var.into()) => Some(element),
        [Stmt { op: Op::Load(Access { base, indices, .. }), results, .. }] => {
            let positions = axes.iter().map(|axis| Expr::from(axis.var) - &axis.start);
            let is_copy = element == results[0].into() && positions.eq(indices.iter().cloned());
            (is_copy && values.shape(*base) == shape && shape.len() == axes.len())
                .then_some((*base).into())
        }
        _ => None,
    }
}
