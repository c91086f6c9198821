//! Finds the loops of a nest, its accesses to the buffers that it stores to, and what holds at each.

use super::linear::{Domain, Linear, Variables};
use super::updates::Updates;
use super::{Loop, Position, Site};
use crate::analysis::Facts;
use crate::ir::*;
use rustc_hash::FxHashSet;

/// The most inequalities gathered for one access. Leaving some out only loses precision.
const MOST_CONSTRAINTS: usize = 48;

/// How many of the latest conditions and checks in the nest are looked at for one access.
const RECENT_CONDITIONS: usize = 8;

/// What the test of a pair needs to know about a [`Site`].
#[derive(Debug, PartialEq, Eq)]
pub struct Reach {
    /// The resolved index of each axis, or nothing if it may touch any position.
    pub indices: Vec<Option<Expr>>,
    pub domain: Domain,
    /// Whether it runs in every iteration of the loops around it.
    pub is_unconditional: bool,
}

/// A loop's variable, and its resolved bounds and step.
#[derive(Debug)]
pub struct Range {
    pub axis: Axis,
    pub step: Expr,
    /// The variable, negated if it counts down.
    pub time: Linear,
}

/// All that one walk over a nest finds.
#[derive(Debug, Default)]
pub struct Survey {
    pub loops: Vec<Loop>,
    /// For each loop but a `while`.
    pub ranges: Vec<Option<Range>>,
    pub sites: Vec<Site>,
    pub reaches: Vec<Reach>,
    pub variables: Variables,
}

impl Survey {
    /// Walks `root`, where `facts` hold.
    pub fn of(root: &Stmt, facts: &mut Facts, values: &Values) -> Self {
        let mut stored = FxHashSet::default();
        root.walk(&mut |stmt| match &stmt.op {
            Op::Store(Access { base, .. }, _) | Op::StoreSlice(Slice { base, .. }, _) => {
                stored.insert(*base);
            }
            Op::Call(call) => stored.extend(call.args.iter().filter_map(|arg| arg.as_value())),
            _ => {}
        });
        stored.retain(|&value| values[value].ty.is_buffer());
        let mut walk = Walk {
            survey: Self::default(),
            outer_conditions: facts.trail.len(),
            updates: Updates::of(root, values),
            branches: usize::from(root.may_return()),
            path: Vec::new(),
            around: Vec::new(),
            stored,
            facts,
            values,
        };
        walk.stmt(root);
        walk.survey
    }
}

struct Walk<'a> {
    survey: Survey,
    facts: &'a mut Facts,
    values: &'a Values,
    stored: FxHashSet<Value>,
    updates: Updates,
    /// How many of the assumptions in `facts` were made outside the nest.
    outer_conditions: usize,
    path: Vec<Position>,
    around: Vec<usize>,
    /// How many things may keep the current statement from running in an iteration.
    branches: usize,
}

impl Walk<'_> {
    fn stmt(&mut self, stmt: &Stmt) {
        self.accesses(stmt);
        let depth = self.around.len();
        let is_branch = usize::from(matches!(stmt.op, Op::If(..) | Op::While(_)));
        self.branches += is_branch;
        for (number, block) in stmt.op.blocks().iter().enumerate() {
            let scope = self.facts.enter(&stmt.op, number, self.values);
            if number == 0 {
                self.open_loops(stmt);
            }
            for (position, inner) in block.stmts.iter().enumerate() {
                self.path.push(Position { block: number, stmt: position });
                self.stmt(inner);
                self.path.pop();
                self.facts.learn(inner, self.values);
            }
            self.path.push(Position { block: number, stmt: block.stmts.len() });
            for buffer in block.exit.operands.iter().filter_map(|operand| operand.as_value()) {
                self.site(block.exit.span, buffer, false, &[]);
            }
            self.path.pop();
            self.facts.leave(scope);
        }
        self.branches -= is_branch;
        self.around.truncate(depth);
        self.survey.variables.depths.extend(stmt.results.iter().map(|&result| (result, depth)));
    }

    fn open_loops(&mut self, stmt: &Stmt) {
        let each = Loop { var: None, span: stmt.span, depth: 0, is_claimed_parallel: false };
        match &stmt.op {
            Op::While(_) => self.open(each, None),
            Op::Stage(nest) | Op::Reduce(_, nest) => {
                nest.axes.iter().for_each(|axis| self.open_axis(each, axis, &1.into(), false));
            }
            Op::For(it) => {
                let each = Loop { is_claimed_parallel: it.mode.is_parallel(), ..each };
                self.open_axis(each, &it.axis, &it.step, it.reverse);
                let params = it.carried.iter().map(|carried| (carried.param, self.around.len()));
                self.survey.variables.depths.extend(params);
            }
            _ => {}
        }
    }

    fn open_axis(&mut self, each: Loop, axis: &Axis, step: &Expr, reverse: bool) {
        let [start, end, step] =
            [&axis.start, &axis.end, step].map(|expr| self.facts.resolve(expr, self.values));
        self.survey.variables.depths.insert(axis.var, self.around.len() + 1);
        let time = Expr::from(axis.var) * if reverse { -1 } else { 1 };
        let time = self.survey.variables.read(&time, self.facts, self.values);
        let range = Range { axis: Axis { var: axis.var, start, end }, step, time };
        self.open(Loop { var: Some(axis.var), ..each }, Some(range));
    }

    fn open(&mut self, each: Loop, range: Option<Range>) {
        self.survey.loops.push(Loop { depth: self.around.len(), ..each });
        self.survey.ranges.push(range);
        self.around.push(self.survey.loops.len() - 1);
    }

    /// Records what a statement itself reads, and then what it stores.
    fn accesses(&mut self, stmt: &Stmt) {
        let mut whole = Vec::new();
        stmt.op.parts(|part| match (part, &stmt.op) {
            (Part::Operand(Operand::Value(value)), _) | (Part::Value(value), Op::View(..)) => {
                whole.extend(Some(*value).filter(|value| self.stored.contains(value)))
            }
            _ => {}
        });
        whole.iter().for_each(|&buffer| _ = self.site(stmt.span, buffer, false, &[]));
        let is_store = matches!(stmt.op, Op::Store(..) | Op::StoreSlice(..));
        match &stmt.op {
            Op::Load(access) | Op::Store(access, _) => {
                let indices: Vec<_> = access.indices.iter().map(Some).collect();
                let update = self.updates.combiner(stmt);
                let is_unconditional = self.branches == 0 && access.mask.is_none();
                if let Some((site, reach)) = self.site(stmt.span, access.base, is_store, &indices) {
                    (site.update, reach.is_unconditional) = (update, is_unconditional);
                }
            }
            Op::LoadSlice(slice) | Op::StoreSlice(slice, _) => {
                let indices = slice.subscripts.iter().map(|subscript| match subscript {
                    Subscript::At(index) => Some(index),
                    Subscript::Range(..) => None,
                });
                self.site(stmt.span, slice.base, is_store, &indices.collect::<Vec<_>>());
            }
            Op::Call(_) => whole.iter().for_each(|&it| _ = self.site(stmt.span, it, true, &[])),
            _ => {}
        }
    }

    fn site(
        &mut self,
        span: crate::diag::Span,
        buffer: Value,
        is_store: bool,
        indices: &[Option<&Expr>],
    ) -> Option<(&mut Site, &mut Reach)> {
        self.stored.get(&buffer)?;
        let resolve = |index: &Option<&Expr>| Some(self.facts.resolve((*index)?, self.values));
        let indices: Vec<_> = indices.iter().map(resolve).collect();
        let domain = self.domain(&indices);
        let (path, loops) = (self.path.clone(), self.around.clone());
        let Survey { sites, reaches, .. } = &mut self.survey;
        sites.push(Site { buffer, span, is_store, path, loops, update: None });
        reaches.push(Reach { indices, domain, is_unconditional: false });
        sites.last_mut().zip(reaches.last_mut())
    }

    /// The bounds of the loops around the current statement, of the atoms of `indices` and of the
    /// latest conditions; and in turn those of the atoms in these bounds.
    fn domain(&mut self, indices: &[Option<Expr>]) -> Domain {
        let (mut atoms, mut naturals) = (Vec::new(), Vec::new());
        for range in self.around.iter().rev().filter_map(|&at| self.survey.ranges[at].as_ref()) {
            atoms.push(Atom::Value(range.axis.var));
            let travelled = Expr::from(range.axis.var) - &range.axis.start;
            if range.step.as_constant().is_some_and(|step| step > 1) {
                let remainder = travelled.modulo(&range.step);
                atoms.extend(remainder.atoms().cloned());
                naturals.extend(self.facts.cannot_wrap(&travelled).then(|| -&remainder));
            }
        }
        atoms.extend(indices.iter().flatten().flat_map(Expr::atoms).cloned());
        let conditions = &self.facts.trail[self.outer_conditions..];
        atoms.extend(conditions.iter().rev().take(RECENT_CONDITIONS).cloned());
        let mut next = 0;
        while next < atoms.len() && naturals.len() < MOST_CONSTRAINTS {
            if !atoms[..next].contains(&atoms[next]) {
                let bounds = self.bounds(&atoms[next]);
                atoms.extend(bounds.iter().flat_map(Expr::atoms).cloned());
                naturals.extend(bounds);
            }
            next += 1;
        }
        naturals.sort();
        naturals.dedup();
        let mut domain = Domain::default();
        for natural in &naturals {
            let opposite = -natural;
            let is_zero = naturals.binary_search(&opposite).is_ok();
            let linear = self.survey.variables.read(natural, self.facts, self.values);
            match is_zero {
                true => domain.zeros.extend((*natural <= opposite).then_some(linear)),
                false => domain.naturals.push(linear),
            }
        }
        domain
    }

    /// What `facts` knows of an atom, and the equality that defines a remainder.
    fn bounds(&self, atom: &Atom) -> Vec<Expr> {
        let mut bounds = self.facts.bounds(atom);
        if let Atom::Apply(ExprFn::Mod, args) = atom
            && args.iter().all(|arg| self.facts.cannot_wrap(arg))
        {
            let zero = &args[0] - args[0].floor_div(&args[1]) * &args[1] - atom.clone();
            bounds.extend([-&zero, zero]);
        }
        bounds
    }
}
