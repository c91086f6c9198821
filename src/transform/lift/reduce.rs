//! Turns loops into reductions: those that carry a running value, and those that keep it in memory.

use super::branches::final_store;
use super::chain::Step;
use super::expand::room_for;
use super::slice::{inner_band, is_dear, is_root, needed, select, store_spans, tells_apart};
use super::totals::reduce_all;
use super::{Lifter, Outcome, Refusal, analyze, count_by_one};
use crate::analysis::{Dependences, Effects};
use crate::diag::Span;
use crate::ir::*;
use crate::transform::{Band, Rewriter};

impl Lifter {
    /// Lifts a loop, first taking out the values that it carries if all are reductions.
    pub(super) fn lift_carried(&mut self, r: &mut Rewriter, mut each: For, results: &[Value]) {
        let span = r.span;
        let steps = match self.carried_steps(r, &each) {
            Ok(steps) => steps,
            Err(param) => {
                let acts = each.body.stmts.iter().any(|stmt| is_root(stmt, r.values));
                let refused = Outcome::Refused(Refusal::Recurrence(param));
                self.outcomes.push((span, if acts { refused } else { Outcome::Ordered }));
                return r.define(results, Op::For(Box::new(each)));
            }
        };
        let inits: Vec<_> = each.carried.drain(..).map(|carried| carried.init).collect();
        let whole = std::mem::take(&mut each.body);
        let mut is_kept = needed_by_roots(&whole.stmts, r.values);
        let (mut stores, mut reduced) = (Vec::new(), Vec::new());
        for (mut step, is_stored) in steps {
            if is_stored {
                stores.extend(store_terms(r, &each.axis, &mut step, &whole, &mut is_kept).stmts);
            }
            reduced.push(step);
            self.outcomes.push((span, Outcome::Reduction));
        }
        let over = each.clone();
        each.body = select(&whole.stmts, &is_kept);
        each.body.stmts.extend(stores);
        if !each.body.stmts.is_empty() {
            self.lift(r, each);
        }
        r.span = span;
        let totals = reduce_all(r, &over, &reduced, self.goal).into_iter().zip(inits).zip(&reduced);
        let totals: Vec<_> =
            totals.map(|((total, init), step)| step.combine(r, init, total)).collect();
        r.replace(results, &totals);
    }

    /// The step of each carried value, and whether its terms must be stored as the loop makes them;
    /// or else a value that is not a reduction.
    fn carried_steps(&self, r: &mut Rewriter, each: &For) -> Result<Vec<(Step, bool)>, Value> {
        let stmts = &each.body.stmts;
        let acts = needed_by_roots(stmts, r.values);
        let writes: Vec<_> =
            stmts.iter().flat_map(|stmt| Effects::of(stmt, r.values).writes).collect();
        let is_carried = |value: Value| each.carried.iter().any(|carried| carried.param == value);
        let uses_carried = |block: &Block| {
            let mut found = false;
            block.uses(&mut |value| found |= is_carried(value));
            found
        };
        let read = |(carried, &next): (&Carried, &Operand)| {
            let step = Step::read(r, stmts, carried.param, next, self.strict).filter(|step| {
                !uses_carried(&step.term)
                    && !step.term.stmts.iter().any(|stmt| is_root(stmt, r.values))
            });
            let step =
                step.filter(|_| !uses_carried(&select(stmts, &acts))).ok_or(carried.param)?;
            let is_shared = |stmt: &Stmt| {
                stmts.iter().zip(&acts).any(|(it, acts)| *acts && it.results == stmt.results)
            };
            let is_stored = step.term.stmts.iter().any(|stmt| {
                is_shared(stmt) && is_dear(stmt, r.values)
                    || Effects::of(stmt, r.values)
                        .reads
                        .iter()
                        .any(|buffer| writes.contains(buffer))
            });
            let can_store = || {
                // A branch of the chain is rebuilt after the loop's stores, so it must not load.
                let is_moved = |stmt: &Stmt| {
                    step.links.contains(&stmt.results[0]) && !stmt.op.blocks().is_empty()
                };
                !step.term.stmts.iter().any(is_moved)
                    && each.step.is(1)
                    && self.may_expand(&Type::scalar(r.values.elem(next)), &each.axis, &r.facts)
            };
            if is_stored && !can_store() { Err(carried.param) } else { Ok((step, is_stored)) }
        };
        each.carried.iter().zip(&each.body.exit.operands).map(read).collect()
    }

    /// Appends a loop as a reduction inside the band that it holds, if all that it does is to
    /// update elements which do not depend on its variable.
    pub(super) fn reduce_in_memory(
        &mut self,
        r: &mut Rewriter,
        each: &For,
        dependences: &Dependences,
    ) -> bool {
        let mut each = each.clone();
        count_by_one(r, &mut each);
        let mut band = inner_band(std::mem::take(&mut each.body), dependences, r.values);
        let Some(Update { place, span, step, is_conditional }) = self.read_update(r, &band.body)
        else {
            return false;
        };
        // The update's own loads aside, nothing may touch what it stores.
        let others =
            For { body: r.effects(|b| update_alone(b, &band, &step, &place)), ..each.clone() };
        if place.indices.iter().any(|index| index.uses(each.axis.var))
            || touches_update(&analyze(r, &others))
        {
            return false;
        }
        let mut axis = each.axis.clone();
        let is_rectangular = !band
            .levels
            .iter()
            .any(|it| it.axis.start.uses(axis.var) || it.axis.end.uses(axis.var));
        if !is_rectangular
            && (!sink_past_triangle(r, &mut axis, &mut band, &place)
                || reads_what_it_touches(r, &band, &axis, &step, &place))
        {
            return false;
        }
        // The element is now touched even if no term reaches it.
        let may_touch = self.touches.is_harmless(r, &band, &place);
        let is_sure = is_rectangular && !is_conditional;
        let is_entered = r.facts.decide(ScalarOp::Lt, &axis.start, &axis.end) == Some(true);
        if !is_sure && !may_touch {
            return false;
        }
        let runs =
            (!is_entered && !may_touch).then(|| r.compare(ScalarOp::Lt, &axis.start, &axis.end));
        band.body = r.effects(|b| {
            let total = step.reduce(b, axis);
            b.span = span;
            let running = b.load_access(place.clone());
            let next = step.combine(b, running, total);
            b.effect(Op::Store(place, next));
        });
        let lifted = r.effects(|b| band.emit(b));
        _ = match runs {
            Some(runs) => r.branch(runs, lifted, Block::default()),
            None => r.splice(lifted),
        };
        true
    }

    /// Reads a body that combines something into one element, perhaps under an `if`.
    fn read_update(&self, b: &mut Builder, body: &Block) -> Option<Update> {
        let (place, block) = conditional_store(b, body)?;
        let (running, block) = with_running(b, &place, block)?;
        let step = Step::read(b, &block.stmts, running, block.exit.operands[0], self.strict)?;
        Some(Update {
            place,
            span: store_spans(body).pop()?,
            step,
            is_conditional: !matches!(body.stmts.last()?.op, Op::Store(..)),
        })
    }
}

/// A reduction into an element.
struct Update {
    place: Access,
    /// The store, which is where an index out of bounds is reported.
    span: Span,
    step: Step,
    is_conditional: bool,
}

/// The place that a branch stores to, perhaps under further `if`s, and the branch as a block that
/// yields the element's new value.
pub fn conditional_store(b: &mut Builder, branch: &Block) -> Option<(Access, Block)> {
    let (last, before) = branch.stmts.split_last()?;
    let (place, inner) = match &last.op {
        Op::If(condition, blocks) if last.results.is_empty() && blocks[1].stmts.is_empty() => {
            let (place, then) = conditional_store(b, &blocks[0])?;
            let otherwise = b.block(|b| [b.load_access(place.clone())]);
            (place, b.block(|b| b.branch(*condition, then, otherwise)))
        }
        _ => final_store(branch, b.values).map(|(place, stored)| (place, b.block(|_| [stored])))?,
    };
    let is_local = |value: Value| before.iter().any(|stmt| stmt.results.contains(&value));
    let is_plain = !before.iter().any(|stmt| is_root(stmt, b.values))
        && !is_local(place.base)
        && !place.indices.iter().any(|i| i.any_value(is_local));
    is_plain.then(|| (place, Block { stmts: [before, &inner.stmts].concat(), exit: inner.exit }))
}

/// A new value, and a block in which it stands for every load of `place`. There is none if such a
/// load sizes a tensor, since the original block shares that tensor's type.
pub fn with_running(b: &mut Builder, place: &Access, mut block: Block) -> Option<(Value, Block)> {
    let running = b.value(Type::scalar(b.values.elem(place.base)), None);
    let mut subst = Subst::default();
    block.walk(&mut |stmt| match &stmt.op {
        Op::Load(it) if it.base == place.base && it.indices == place.indices => {
            subst.bind(stmt.result(), running)
        }
        _ => {}
    });
    let is_sized_by_it = |&result: &Value| {
        b.values.shape(result).iter().any(|size| size.any_value(|it| subst.binds(it)))
    };
    if block.any(&mut |stmt| stmt.results.iter().any(is_sized_by_it)) {
        return None;
    }
    remove_bound(&mut block, &subst);
    subst.apply_to_block(&mut block, b.values);
    Some((running, b.block(|b| as_selects(b, block))))
}

/// Appends a block's statements, with `select` for each `if` that only chooses between values.
fn as_selects(b: &mut Builder, block: Block) -> Operands {
    for stmt in block.stmts {
        match stmt.op {
            Op::If(..) => super::branches::simplify(b, stmt),
            _ => b.stmts.push(stmt),
        }
    }
    block.exit.operands
}

/// Deletes the statements whose results `subst` replaces.
fn remove_bound(block: &mut Block, subst: &Subst) {
    block.stmts.retain(|stmt| !stmt.results.iter().any(|&result| subst.binds(result)));
    block
        .stmts
        .iter_mut()
        .flat_map(|stmt| stmt.op.blocks_mut())
        .for_each(|inner| remove_bound(inner, subst));
}

/// Appends the band with the update's term and its store, but not its load of the running value.
fn update_alone(b: &mut Builder, band: &Band, step: &Step, place: &Access) {
    let body = b.effects(|b| {
        let term = b.splice(step.term.clone())[0];
        b.effect(Op::Store(place.clone(), term));
    });
    Band { levels: band.levels.clone(), body }.emit(b);
}

/// Whether a band that has grown around a triangle now stores an element that some term loads.
fn reads_what_it_touches(
    r: &mut Rewriter,
    band: &Band,
    axis: &Axis,
    step: &Step,
    place: &Access,
) -> bool {
    let axes: Vec<_> = band.levels.iter().map(|level| level.axis.clone()).collect();
    let mut nest = r.effects(|b| {
        b.loops(&axes, Mode::Serial, |b| {
            let total = step.reduce(b, axis.clone());
            b.effect(Op::Store(place.clone(), total));
        })
    });
    Subst::default().renew_block(&mut nest, None, r.values);
    touches_update(&Dependences::of(&nest.stmts[0], &mut r.facts, r.b.values))
}

fn touches_update(dependences: &Dependences) -> bool {
    dependences
        .list
        .iter()
        .any(|it| !dependences.sites[it.source].is_store || !dependences.sites[it.sink].is_store)
}

/// For each statement, whether it acts or one that does needs it.
fn needed_by_roots(stmts: &[Stmt], values: &Values) -> Vec<bool> {
    let is_root: Vec<_> = stmts.iter().map(|stmt| is_root(stmt, values)).collect();
    let seeds = stmts.iter().zip(&is_root).filter(|it| *it.1).flat_map(|it| it.0.free_values());
    needed(stmts, seeds)
        .into_iter()
        .zip(&is_root)
        .map(|(is_needed, is_root)| is_needed || *is_root)
        .collect()
}

/// Makes a step load its terms from a new buffer, and gives the end of a body that stores them.
/// What a term shares with the `whole` body stays where it was written, and is marked as kept.
fn store_terms(
    b: &mut Rewriter,
    axis: &Axis,
    step: &mut Step,
    whole: &Block,
    is_kept: &mut [bool],
) -> Block {
    let (elem, room) = (b.values.elem(step.term.exit.operands[0]), room_for(axis, &b.facts));
    let terms = b.alloc(elem, [room], false);
    let term = step.term.exit.operands[0].as_value();
    b.values[terms].name = term.and_then(|term| b.values[term].name.clone());
    let index = vec![Expr::from(axis.var) - &axis.start];
    let mut own = std::mem::replace(&mut step.term, b.block(|b| [b.load(terms, index.clone())]));
    own.stmts.retain(|stmt| {
        let shared = whole
            .stmts
            .iter()
            .position(|it| it.results == stmt.results && !step.links.contains(&it.results[0]));
        shared.map(|position| is_kept[position] = true).is_none()
    });
    b.effects(|b| {
        let term = b.splice(own)[0];
        b.store(terms, index, term);
    })
}

/// Moves `axis` inside a band whose bounds follow its variable by steps of 1 or -1. Each level then
/// covers all that it ever did, and the axis covers the values at which the levels reach that far.
fn sink_past_triangle(r: &mut Rewriter, axis: &mut Axis, band: &mut Band, place: &Access) -> bool {
    let (var, ends) = (axis.var, [axis.start.clone(), &axis.end - 1]);
    let vars = band.vars();
    for Axis { var: own, start, end } in band.levels.iter_mut().map(|level| &mut level.axis) {
        // The level is parallel for each value of `var`; this makes it so for all of them together.
        if !tells_apart(place, *own, &vars) {
            return false;
        }
        for (bound, is_start) in [(start, true), (end, false)] {
            let slope = bound.coefficient(var).and_then(|slope| slope.as_constant());
            let Some(slope @ (-1..=1)) = slope else { return false };
            if slope == 0 {
                continue;
            }
            let fixed = bound.replace(var, &0.into());
            if ![&fixed, &ends[0], &ends[1]]
                .iter()
                .all(|it| r.facts.interval(it).magnitude() < 1 << 60)
            {
                return false;
            }
            // The value of `var` at which the bound meets the level's variable.
            let meets = (Expr::from(*own) - &fixed) * slope;
            match (is_start, slope) {
                (true, 1) => axis.end = axis.end.at_most(meets + 1),
                (true, _) => axis.start = axis.start.at_least(meets),
                (false, 1) => axis.start = axis.start.at_least(meets + 1),
                (false, _) => axis.end = axis.end.at_most(meets),
            }
            *bound = bound.replace(var, &ends[usize::from(is_start != (slope == 1))]);
        }
    }
    true
}
