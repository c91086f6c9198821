//! Writes a band of parallel loops that fills a box of a buffer as a stage, and a store of that.

use super::branches::final_store;
use crate::diag::Span;
use crate::ir::*;
use crate::transform::{Band, Rewriter, Rule, rewrite};

/// Turns each band of `func` that it can into a stage, and gives where they were.
pub fn form_stages(func: &mut Func) -> Vec<Span> {
    let mut former = Former(Vec::new());
    if !func.has_planned_memory() {
        rewrite(func, &mut former);
    }
    former.0
}

struct Former(Vec<Span>);

impl Rule for Former {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some(formed) = Band::of(&stmt).and_then(|band| form(r, band)) else {
            return Some(stmt);
        };
        r.splice(formed);
        self.0.push(stmt.span);
        None
    }
}

fn form(r: &mut Rewriter, Band { levels, mut body }: Band) -> Option<Block> {
    let (place, element) = final_store(&body, r.values)?;
    if !Band::is_rectangular(&levels) || levels.iter().any(|level| level.mode != Mode::Parallel) {
        return None;
    }
    let mut unused: Vec<_> = levels.into_iter().map(|level| level.axis).collect();
    let vars: Vec<_> = unused.iter().map(|axis| axis.var).collect();
    let (mut axes, mut subscripts) = (Vec::new(), Vec::new());
    for index in &place.indices {
        let found = unused.iter().position(|axis| index.uses(axis.var));
        let offset = found.map_or(index.clone(), |at| index - unused[at].var);
        if offset.any_value(|value| vars.contains(&value)) {
            return None;
        }
        let Some(axis) = found.map(|at| unused.remove(at)) else {
            subscripts.push(Subscript::At(offset));
            continue;
        };
        // A loop that runs out of bounds must say so, and not that its stage is too large.
        let range = [&axis.start + &offset, &axis.end + &offset];
        range
            .iter()
            .all(|end| r.facts.interval(end).magnitude() <= i128::from(Fault::MOST_BYTES) * 2)
            .then_some(())?;
        let [start, end] = range;
        subscripts.push(Subscript::Range(start, end));
        axes.push(axis);
    }
    unused.is_empty().then_some(())?;
    let span = body.stmts.pop()?.span;
    body.exit.operands.push(element);
    let ty =
        Type::tensor(r.values.elem(place.base), axes.iter().map(Axis::size).collect::<Shape>());
    Some(r.effects(|b| {
        let stage = b.emit(Op::Stage(Nest { axes, body }), ty);
        b.span = span;
        b.effect(Op::StoreSlice(Slice { base: place.base, subscripts }, stage.into()));
    }))
}
