//! Turns a loop that keeps its state in a few elements, as an argmin does, into one that carries
//! values. It then stores nothing, and can be the body of a stage.

use super::Lifter;
use super::expand::is_only_accessed;
use super::slice::{inner_band, tells_apart};
use crate::analysis::{Dependences, Effects};
use crate::ir::*;
use crate::transform::promote::Promotion;
use crate::transform::{Band, Rewriter};
use rustc_hash::FxHashSet;

/// More state than this would not stay in registers.
const MOST_PLACES: usize = 16;

impl Lifter {
    /// Appends a loop inside the band that it holds, between loads and stores of its state, if
    /// it stores only to a few places that do not depend on its variable.
    pub(super) fn carry_state(
        &mut self,
        r: &mut Rewriter,
        each: &For,
        dependences: &Dependences,
    ) -> bool {
        let mut band = inner_band(each.body.clone(), dependences, r.values);
        let ordered = Op::For(Box::new(For { body: band.body.clone(), ..each.clone() }));
        let ordered = Stmt { results: Default::default(), op: ordered, span: r.span };
        let moves = |axis: &Axis| axis.start.uses(each.axis.var) || axis.end.uses(each.axis.var);
        let Some(places) = state_of(&ordered, &band, r.values) else { return false };
        if band.levels.iter().any(|level| moves(&level.axis))
            || !places.iter().all(|place| self.touches.is_harmless(r, &band, place))
        {
            return false;
        }
        let promoted = r.effects(|b| {
            let cell_of = |it: &Access, _: &Values| {
                places.iter().position(|p| p.base == it.base && p.indices == it.indices)
            };
            let mut promotion = Promotion::new(cell_of, Default::default());
            for (cell, place) in places.iter().enumerate() {
                promotion.current.insert(cell, b.load_access(place.clone()));
            }
            promotion.stmt(b, ordered);
            for (cell, place) in places.iter().enumerate() {
                b.effect(Op::Store(place.clone(), promotion.current[&cell]));
            }
        });
        // Now that they are values, its state may turn out to be reductions.
        let (first, span) = (r.stmts.len(), r.span);
        r.visit_all(promoted, self);
        band.body.stmts = r.stmts.split_off(first);
        r.span = span;
        band.emit(r);
        true
    }
}

/// The places that a loop stores to, if each of its accesses is to one of them or plainly to none,
/// and no two iterations of the band around it share one.
fn state_of(ordered: &Stmt, band: &Band, values: &Values) -> Option<Vec<Access>> {
    let (writes, body) = (Effects::of(ordered, values).writes, &ordered.op.blocks()[0]);
    let mut inside = FxHashSet::default();
    ordered.definitions(&mut |value| _ = inside.insert(value));
    let (mut places, mut accesses, mut is_plain) = (Vec::<Access>::new(), Vec::new(), true);
    let is_same = |a: &Access, b: &Access| a.base == b.base && a.indices == b.indices;
    ordered.walk(&mut |stmt| {
        is_plain &= !matches!(stmt.op, Op::While(_));
        accesses.extend(stmt.op.access());
        if let Op::Store(access, _) = &stmt.op
            && !places.iter().any(|it| is_same(it, access))
        {
            places.push(Access { in_bounds: false, ..access.clone() });
        }
    });
    places.retain(|place| writes.contains(&place.base));
    let vars = band.vars();
    let is_apart = |a: &Access, b: &Access| {
        a.base != b.base
            || a.indices.iter().zip(&b.indices).any(|(a, b)| {
                (a - b).as_constant().is_some_and(|it| it != 0)
                    && !a.any_value(|it| vars.contains(&it))
            })
    };
    let is_clear =
        |place: &Access| accesses.iter().all(|it| is_same(place, it) || is_apart(place, it));
    let is_fixed = |place: &Access| {
        !place.indices.iter().any(|index| index.any_value(|value| inside.contains(&value)))
            && vars.iter().all(|&var| tells_apart(place, var, &vars))
    };
    let is_state = is_plain
        && (1..=MOST_PLACES).contains(&places.len())
        && places.iter().all(|place| is_fixed(place) && is_clear(place))
        && writes.iter().all(|&buffer| is_only_accessed(body, buffer));
    is_state.then_some(places)
}
