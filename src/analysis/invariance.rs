//! What is the same in each iteration of a loop, and can leave it: statements, and elements of
//! buffers.

use super::region::lane_run;
use super::{Effects, Facts, Region, Touch};
use crate::diag::Span;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// How many stores a load is compared with, and how many elements one loop may gain. Both keep the
/// comparisons linear in number, and no CPU has registers for more.
const MOST_COMPARED: usize = 64;

/// What can leave one loop, stage or reduction.
#[derive(Default)]
pub struct Hoisting {
    /// Where each statement of the body is to go.
    pub places: Vec<Place>,
    /// The elements to carry in place of loading and storing them.
    pub elements: Vec<Element>,
    /// What is invariant but must stay, and why.
    pub refusals: Vec<(Span, &'static str)>,
    /// The ranges that are not known to have an iteration.
    pub guards: Vec<(Expr, Expr)>,
}

/// Where a statement of a loop's body can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Only where it is.
    Inside,
    /// Before the loop, if that runs.
    Guarded,
    /// Before the loop, whether or not that runs.
    Before,
}

/// An element, or a vector of them, that a loop stores to in each iteration.
pub struct Element {
    /// The first access to it, with resolved indices.
    pub access: Access,
    /// If the loop reads it before storing it, whether that load can claim to be in bounds.
    pub preload: Option<bool>,
    /// Where the first access is.
    pub span: Span,
}

/// What the statements that stay in the loop may have done, up to some point of its body.
#[derive(Clone, Copy, Default)]
struct Hazards {
    may_leave: bool,
    may_fail: bool,
}

impl Hazards {
    fn add(&mut self, stmt: &Stmt, effects: &Effects) {
        self.may_fail |= effects.may_fail;
        self.may_leave |= effects.may_return || stmt.any(&mut |s| matches!(s.op, Op::While(_)));
    }
}

impl Hoisting {
    /// Plans for the last block of `stmt`, if it is a loop. The `facts` have seen all of it.
    pub fn plan(stmt: &Stmt, facts: &Facts, values: &Values) -> Option<Self> {
        let axes = match &stmt.op {
            Op::For(each) => std::slice::from_ref(&each.axis),
            Op::Stage(nest) | Op::Reduce(_, nest) => &nest.axes,
            Op::While(_) => &[],
            _ => return None,
        };
        let mut planner = Planner::new(stmt, facts, values);
        let can_guard = !axes.is_empty()
            && axes.iter().all(|axis| planner.is_invariant([&axis.start, &axis.end]));
        let may_be_empty = |axis: &&Axis| {
            let [start, end] = [&axis.start, &axis.end].map(|bound| facts.resolve(bound, values));
            facts.decide(ScalarOp::Lt, &start, &end) != Some(true)
        };
        let guards = axes.iter().filter(may_be_empty).map(|x| (x.start.clone(), x.end.clone()));
        planner.plan.guards = guards.collect();
        let hazards = planner.place_statements(stmt.op.blocks().last()?, can_guard);
        if let Op::For(each) = &stmt.op
            && each.mode == Mode::Serial
        {
            planner.find_elements(stmt, &each.body, &hazards);
        }
        Some(planner.plan)
    }

    /// Leaves in the loop all that would need a guard.
    pub fn forgo_guard(&mut self) {
        self.elements.clear();
        let guarded = self.places.iter_mut().filter(|place| **place == Place::Guarded);
        guarded.for_each(|place| *place = Place::Inside);
    }
}

fn resolved(access: &Access, facts: &Facts, values: &Values) -> Access {
    let indices = access.indices.iter().map(|index| facts.resolve(index, values)).collect();
    Access { indices, ..*access }
}

/// An access with resolved indices and no claim, so that those to one place are equal.
pub fn location(access: &Access, facts: &Facts, values: &Values) -> Access {
    Access { in_bounds: false, ..resolved(access, facts, values) }
}

struct Planner<'a> {
    facts: &'a Facts,
    values: &'a Values,
    /// The values that the loop defines and that do not go before it unguarded.
    defined: FxHashMap<Value, Place>,
    /// What it stores to in each buffer.
    stores: FxHashMap<Value, Vec<Region>>,
    plan: Hoisting,
}

impl<'a> Planner<'a> {
    fn new(stmt: &Stmt, facts: &'a Facts, values: &'a Values) -> Self {
        let (mut defined, mut stores) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        stmt.definitions(&mut |value| _ = defined.insert(value, Place::Inside));
        stmt.walk(&mut |inner| {
            if matches!(inner.op, Op::Store(..) | Op::StoreSlice(..) | Op::Call(_)) {
                Region::touched(&inner.op, facts, values, |touch, region| {
                    if touch == Touch::Write {
                        stores.entry(region.base).or_default().push(region);
                    }
                });
            }
        });
        Self { facts, values, defined, stores, plan: Hoisting::default() }
    }

    fn is_inside(&self, value: Value) -> bool {
        self.defined.get(&value) == Some(&Place::Inside)
    }

    fn is_invariant<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> bool {
        !exprs.into_iter().any(|expr| expr.any_value(|value| self.is_inside(value)))
    }

    /// Gives the hazards before each statement.
    fn place_statements(&mut self, body: &Block, can_guard: bool) -> Vec<Hazards> {
        let (mut hazards, mut before_each) = (Hazards::default(), Vec::new());
        for stmt in &body.stmts {
            before_each.push(hazards);
            let effects = Effects::of(stmt, self.values);
            let place = self.place(stmt, &effects, hazards, can_guard).unwrap_or_else(|reason| {
                self.plan.refusals.push((stmt.span, reason));
                Place::Inside
            });
            if place == Place::Inside {
                hazards.add(stmt, &effects);
            }
            self.defined.extend(stmt.results.iter().map(|&result| (result, place)));
            self.plan.places.push(place);
        }
        before_each
    }

    fn place(
        &self,
        stmt: &Stmt,
        effects: &Effects,
        hazards: Hazards,
        can_guard: bool,
    ) -> Result<Place, &'static str> {
        let free = stmt.free_values();
        let mut is_fixed = |inner: &Stmt| match &inner.op {
            Op::Alloc(alloc) => alloc.offset.is_some() || std::ptr::eq(inner, stmt),
            op => matches!(op, Op::While(_)),
        };
        if free.iter().any(|&value| self.is_inside(value))
            || !effects.writes.is_empty()
            || effects.may_return
            || stmt.any(&mut is_fixed)
        {
            return Ok(Place::Inside);
        }
        let is_free = |value| self.defined.get(value).is_none_or(|&place| place == Place::Before);
        let may_have_claims = match &stmt.op {
            Op::Load(access) => access.in_bounds && !self.is_in_bounds(access),
            op => matches!(op, Op::View(..) | Op::Call(_)) || !op.blocks().is_empty(),
        };
        if self.is_overwritten(stmt, effects) {
            Err("the loop may store to what it reads")
        } else if self.is_harmless(stmt, effects) {
            Ok(if free.iter().all(is_free) { Place::Before } else { Place::Guarded })
        } else if !can_guard || hazards.may_leave {
            Err("the loop may never reach it")
        } else if hazards.may_fail && may_have_claims {
            Err("it may rely on a check that stays in the loop")
        } else {
            Ok(Place::Guarded)
        }
    }

    /// Whether a statement is cheap, and cannot fail or break a claim if it runs once too often.
    fn is_harmless(&self, stmt: &Stmt, effects: &Effects) -> bool {
        match &stmt.op {
            Op::Map(..) | Op::Splat(..) | Op::Horizontal(..) => !effects.may_fail,
            Op::Const(_) | Op::Dim(..) => true,
            Op::Load(access) => effects.reads.is_empty() && self.is_in_bounds(access),
            _ => false,
        }
    }

    fn is_in_bounds(&self, access: &Access) -> bool {
        access.indices.iter().zip(self.values.shape(access.base)).all(|(index, size)| {
            let check = Check { fault: Fault::OutOfBounds, a: index.clone(), b: size.clone() };
            self.facts.passes(&check, self.values)
        })
    }

    fn is_overwritten(&self, stmt: &Stmt, effects: &Effects) -> bool {
        let mut stored = effects.reads.iter().filter_map(|buffer| self.stores.get(buffer));
        stored.any(|stores| match &stmt.op {
            Op::Dim(..) => false,
            Op::Load(access) if stores.len() <= MOST_COMPARED => {
                let region = Region::of_access(access, self.facts, self.values);
                !stores.iter().all(|store| store.is_disjoint(&region, self.facts))
            }
            _ => true,
        })
    }

    /// Takes only elements that each iteration accesses first, and stores, outside any inner block.
    /// Then the new load and store touch nothing that the loop did not, and so break no claim.
    fn find_elements(&mut self, stmt: &Stmt, body: &Block, hazards: &[Hazards]) {
        let (facts, values) = (self.facts, self.values);
        let mut candidates = Vec::new();
        for inner in &body.stmts {
            let Op::Store(access, _) = &inner.op else { continue };
            let it = location(access, facts, values);
            let has_distinct_lanes = it.indices.iter().all(|x| values.lanes_of(x).is_none())
                || it.indices.iter().any(|index| lane_run(index, values).is_some());
            if candidates.len() < MOST_COMPARED
                && has_distinct_lanes
                && self.is_invariant(&it.indices)
                && !it.mask.into_iter().chain([it.base]).any(|value| self.is_inside(value))
                && candidates.iter().all(|(other, _)| *other != it)
            {
                candidates.push((it, inner.span));
            }
        }
        if candidates.is_empty() {
            return;
        }
        let (touches, mut whole) = (self.touches(body), Hazards::default());
        whole.add(stmt, &Effects::of(stmt, values));
        for (it, span) in candidates {
            let region = Region::of_access(&it, facts, values);
            let (own, others): (Vec<_>, Vec<_>) =
                touches[&it.base].iter().partition(|touch| touch.0.as_ref() == Some(&it));
            let position = own[0].2;
            let element = if whole.may_leave {
                Err("the loop has a `return` or a `while` in it")
            } else if !others.iter().all(|other| other.1.is_disjoint(&region, facts)) {
                Err("another access in the loop may be to the same element")
            } else {
                self.element(&body.stmts[position], hazards[position])
            };
            match element {
                Ok(element) => self.plan.elements.push(element),
                Err(reason) => self.plan.refusals.push((span, reason)),
            }
        }
    }

    /// The element that `first` is the first statement to touch.
    fn element(&self, first: &Stmt, hazards: Hazards) -> Result<Element, &'static str> {
        let access = first.op.access().ok_or("the first access to the element may not run")?;
        let access = resolved(access, self.facts, self.values);
        let is_load = matches!(first.op, Op::Load(_));
        let keeps_claim = access.in_bounds && (!hazards.may_fail || self.is_in_bounds(&access));
        if is_load && !keeps_claim && self.values[first.result()].ty.lanes().is_some() {
            return Err("its load may rely on a check that stays in the loop");
        }
        Ok(Element { access, preload: is_load.then_some(keeps_claim), span: first.span })
    }

    /// For each buffer, the different things that the body touches in it: the place if it is a load
    /// or a store, the region, and the position of the first statement to do so.
    fn touches(&self, body: &Block) -> FxHashMap<Value, Vec<(Option<Access>, Region, usize)>> {
        let (facts, values) = (self.facts, self.values);
        let (mut touches, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
        let mut add = |place: Option<Access>, region: Region, position| {
            if seen.insert((place.clone(), region.clone())) {
                touches.entry(region.base).or_default().push((place, region, position));
            }
        };
        for (position, stmt) in body.stmts.iter().enumerate() {
            stmt.walk(&mut |inner| {
                let it = inner.op.access().map(|access| location(access, facts, values));
                Region::touched(&inner.op, facts, values, |_, x| add(it.clone(), x, position));
                for exit in inner.op.blocks().iter().map(|block| &block.exit.operands) {
                    Region::read_by(exit, facts, values).for_each(|all| add(None, all, position));
                }
            });
        }
        Region::read_by(&body.exit.operands, facts, values).for_each(|all| add(None, all, 0));
        touches
    }
}
