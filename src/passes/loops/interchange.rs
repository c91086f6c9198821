//! Orders the loops of perfect nests so that inner ones move through memory in the shortest steps.

use super::sweep::*;
use crate::analysis::{Stride, Variance};
use crate::diag::Diagnostic;
use crate::ir::*;
use crate::passes::{Pass, Run};
use crate::target::Target;
use crate::transform::{Band, Reordering, Rewriter};
use rustc_hash::FxHashSet;

pub const PASS: Pass = Pass::new(
    "interchange",
    "Reorder nested loops so that the inner ones take the shortest steps through memory",
    Run::Func(|func, cx| STEP.everywhere(func, cx)),
)
.directed(&["loop", "loops", "func"], |module, cx, it| STEP.as_told(module, cx, it));

pub const STEP: Step =
    Step { verb: "interchange", idle: "they are not nested", is_top_down: false, run };

/// The most loops that are reordered at once without being named.
pub const DEEPEST: usize = 8;

fn run(r: &mut Rewriter, stmt: &Stmt, _: &For, request: &Request) -> Outcome {
    let band = if request.is_directed() {
        as_named(r, stmt, request)
    } else {
        by_strides(r, stmt, request.strict)
    };
    let Some(band) = band? else { return Ok(None) };
    let order = show_loops(&band.vars(), r.values);
    band.emit(r);
    Ok(Some(format!("the order of the loops is now {order}")))
}

/// One loop changes places with the next, two with each other, and more take the order given.
fn as_named(r: &mut Rewriter, stmt: &Stmt, request: &Request) -> crate::diag::Result<Option<Band>> {
    let mut levels = request.levels(stmt, r.values)?;
    match levels.len() {
        0 => return Ok(None),
        1 if Reordering::nest(stmt, r.values).len() > 1 => levels.push(Some(1)),
        1 => return Err(Diagnostic::error("its body is not one loop")),
        _ => {}
    }
    let nest = Reordering::of(r, stmt, levels.len())?;
    let vars = nest.band.vars();
    let places: Vec<_> = (0..levels.len()).filter(|&at| levels[at].is_some()).collect();
    let mut movers = places.clone();
    if movers.len() == 2 {
        movers.reverse()
    } else {
        movers.sort_by_key(|&at| levels[at])
    }
    let mut order = vars.clone();
    places.iter().zip(movers).for_each(|(&to, from)| order[to] = vars[from]);
    nest.permute(r, &order, request.strict).map(Some)
}

/// Fills each place, from the outside, with the costliest loop that may go there.
fn by_strides(r: &mut Rewriter, stmt: &Stmt, strict: bool) -> crate::diag::Result<Option<Band>> {
    let loops = Reordering::nest(stmt, r.values);
    let body = &loops[loops.len() - 1].body;
    let is_tile = loops.iter().any(|each| matches!(each.mode, Mode::Jam | Mode::Vector));
    let costs: Vec<_> =
        loops.iter().take(DEEPEST).map(|each| bytes_fetched(each.axis.var, body, r)).collect();
    if is_tile || costs.is_sorted_by(|outer, inner| outer >= inner) {
        return Ok(None);
    }
    let nest = Reordering::of(r, stmt, costs.len())?;
    let vars = nest.band.vars();
    let mut wanted: Vec<_> = (0..vars.len()).collect();
    wanted.sort_by_key(|&at| std::cmp::Reverse(costs[at]));
    let wanted: Vec<_> = wanted.into_iter().map(|at| vars[at]).collect();
    let mut order = vars.clone();
    for place in 0..order.len() {
        let moved = wanted.iter().filter_map(|var| {
            let from = order[place..].iter().position(|it| it == var)?;
            let mut moved = order.clone();
            moved[place..=place + from].rotate_right(1);
            nest.dependences.against_order(&moved, strict).is_none().then_some(moved)
        });
        order = { moved }.next().expect("the order so far is legal");
    }
    // If nothing can move, trying the order that was wanted tells why.
    nest.permute(r, if order == vars { &wanted } else { &order }, strict).map(Some)
}

/// How much new memory an iteration of `var` would bring into the cache, were it just around `body`.
fn bytes_fetched(var: Value, body: &Block, r: &Rewriter) -> usize {
    let (variance, mut accesses) = (Variance::of(&[var], body), FxHashSet::default());
    body.walk(&mut |stmt| accesses.extend(stmt.op.access()));
    let bytes = |access: &Access| {
        let indices = access.indices.iter().map(|it| r.facts.resolve(it, r.values)).collect();
        match variance.stride(&Access { indices, ..*access }, var, r.values) {
            Stride::Zero => 0,
            Stride::Unit => r.values.elem(access.base).bytes(),
            Stride::Other => Target::CACHE_LINE,
        }
    };
    accesses.into_iter().map(bytes).sum()
}
