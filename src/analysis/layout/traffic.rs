//! Finds how each tensor is accessed, and what keeps it in its layout.

use super::Transposition;
use super::sweep::{Motion, Sweep};
use crate::analysis::{ConstantPart, Cost, Facts};
use crate::ir::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Only so many loops around an access, from the innermost, say how it moves.
const MOST_LOOPS: usize = 8;

/// How far an index that comes from data is taken to move in one iteration.
const SCATTER: i64 = 17;

/// How one tensor or buffer, of two axes or more, is used.
#[derive(Clone, Debug)]
pub struct Traffic {
    /// Its type.
    pub ty: Type,
    /// What may be done about its layout.
    pub freedom: Freedom,
    /// How many times it is made in one call; 0 if that can be done once, at load.
    pub times_made: f64,
    /// What it is a mere transposition of, if every use of it is a load that could go there.
    pub transposition: Option<Transposition>,
    pub(super) sweeps: Vec<Sweep>,
    /// How many blocks are around its definition.
    depth: usize,
}

/// What may be done about a tensor's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freedom {
    /// It is a buffer or a stage of this function, and is only accessed by element.
    Rearrange,
    /// It must keep its layout, for this reason, but never changes: its loads could go to a copy.
    Copy(&'static str),
    /// It must keep its layout, for this reason.
    Fixed(&'static str),
}

impl Traffic {
    /// That of each such value of `func`.
    pub fn of(func: &Func) -> BTreeMap<Value, Traffic> {
        let mut survey = Survey {
            values: &func.values,
            facts: Facts::new(func),
            found: BTreeMap::new(),
            loops: Vec::new(),
            levels: FxHashMap::default(),
            depth: 0,
        };
        func.params
            .iter()
            .for_each(|&param| survey.add(param, Some("it is in the signature"), 1.0));
        let constant = ConstantPart::of(func).stmts;
        for (stmt, is_constant) in func.body.stmts.iter().zip(constant) {
            // A function without parameters may be the very one that runs at load.
            survey.stmt(stmt, if is_constant && !func.params.is_empty() { 0.0 } else { 1.0 });
        }
        survey.exit(&func.body.exit);
        survey.found
    }

    fn pin(&mut self, reason: &'static str) {
        self.transposition = None;
        if self.freedom == Freedom::Rearrange {
            self.freedom =
                if self.ty.is_buffer() { Freedom::Fixed(reason) } else { Freedom::Copy(reason) };
        }
    }
}

const USED_WHOLE: &str = "it is used whole, or in slices";

struct Loop {
    var: Option<Value>,
    step: i64,
    trips: i64,
    is_vector: bool,
}

struct Survey<'f> {
    values: &'f Values,
    facts: Facts,
    found: BTreeMap<Value, Traffic>,
    /// The loops around the current statement, outermost first.
    loops: Vec<Loop>,
    /// For each value that a loop changes, the position of the innermost such loop.
    levels: FxHashMap<Value, usize>,
    depth: usize,
}

impl Survey<'_> {
    fn add(&mut self, value: Value, pinned: Option<&'static str>, times_made: f64) {
        let ty = self.values.ty(value);
        if ty.rank() >= 2 {
            let (freedom, depth) = (Freedom::Rearrange, self.depth);
            let mut traffic =
                Traffic { ty, freedom, times_made, transposition: None, sweeps: vec![], depth };
            pinned.into_iter().for_each(|reason| traffic.pin(reason));
            self.found.insert(value, traffic);
        }
    }

    fn pin(&mut self, value: Value) {
        self.found.entry(value).and_modify(|traffic| traffic.pin(USED_WHOLE));
    }

    fn exit(&mut self, exit: &Exit) {
        exit.operands.iter().filter_map(|it| it.as_value()).for_each(|value| self.pin(value));
    }

    /// Surveys a statement that runs so many `times`.
    fn stmt(&mut self, stmt: &Stmt, times: f64) {
        let accessed = stmt.op.access().map(|access| access.base);
        let (mut level, mut accessed_uses) = (None, 0);
        stmt.op.direct_uses(|value| {
            level = level.max(self.levels.get(&value).copied());
            accessed_uses += usize::from(Some(value) == accessed);
            // The base of an access is used again only if an index mentions its extents.
            if Some(value) != accessed || accessed_uses > 1 {
                self.pin(value);
            }
        });
        if !stmt.op.blocks().is_empty() {
            level = self.loops.len().checked_sub(1);
        }
        self.levels.extend(stmt.results.iter().filter_map(|&result| Some((result, level?))));
        for &result in &stmt.results {
            self.define(result, &stmt.op, times);
        }

        // The copy must be all that was ever stored, and run before whatever can see the tensor.
        let transposition = Transposition::of(stmt, self.values).filter(|(target, _)| {
            self.found.get(target).is_some_and(|it| {
                it.freedom == Freedom::Rearrange && it.sweeps.is_empty() && it.depth == self.depth
            })
        });
        if let Some(access) = stmt.op.access() {
            self.access(access.base, &access.indices, matches!(stmt.op, Op::Store(..)), times);
        }
        self.blocks(stmt, times);
        if let Some((target, transposition)) = transposition {
            self.found.entry(target).and_modify(|it| it.transposition = Some(transposition));
        }
        // Only the definitions of indices are of use here, and not their ranges.
        if let (Op::Map(..), &[result]) = (&stmt.op, &stmt.results[..])
            && self.values[result].ty == Type::INDEX
        {
            self.facts.learn(stmt, self.values);
        }
    }

    fn define(&mut self, result: Value, op: &Op, times: f64) {
        let pinned = match op {
            Op::Alloc(alloc) => alloc.offset.map(|_| "its memory is planned already"),
            Op::Stage(_) => None,
            _ => Some("it is made whole"),
        };
        self.add(result, pinned, times);
        // A copy would read all of a view, and not all of its buffer need have been stored.
        if let (Op::View(..), Some(view)) = (op, self.found.get_mut(&result)) {
            view.freedom = Freedom::Fixed("it is a view");
        }
    }

    fn blocks(&mut self, stmt: &Stmt, mut times: f64) {
        let outer = self.loops.len();
        match &stmt.op {
            Op::Stage(nest) | Op::Reduce(_, nest) => {
                nest.axes.iter().for_each(|axis| self.enter(axis, 1, false));
            }
            Op::For(each) => {
                let step = each.step.as_constant().unwrap_or(1).max(1);
                self.enter(&each.axis, step, each.mode == Mode::Vector);
                self.levels.extend(each.carried.iter().map(|carried| (carried.param, outer)));
            }
            Op::While(_) => self.loops.push(Loop {
                var: None,
                step: 1,
                trips: Cost::GUESSED_TRIPS,
                is_vector: false,
            }),
            _ => times /= 2.0,
        }
        times = self.loops[outer..].iter().fold(times, |times, each| times * each.trips as f64);
        if let Op::Stage(nest) = &stmt.op {
            let indices: Vec<_> = nest.axes.iter().map(|axis| axis.var.into()).collect();
            stmt.results.iter().for_each(|&result| self.access(result, &indices, true, times));
        }
        self.depth += 1;
        for block in stmt.op.blocks() {
            block.stmts.iter().for_each(|inner| self.stmt(inner, times));
            self.exit(&block.exit);
        }
        self.depth -= 1;
        self.loops.truncate(outer);
    }

    fn enter(&mut self, axis: &Axis, step: i64, is_vector: bool) {
        let size = axis.size().constant_limit().unwrap_or(Cost::GUESSED_TRIPS).max(1);
        self.levels.insert(axis.var, self.loops.len());
        self.loops.push(Loop {
            var: Some(axis.var),
            step,
            trips: (size - 1) / step + 1,
            is_vector,
        });
    }

    fn access(&mut self, base: Value, indices: &[Expr], is_store: bool, mut count: f64) {
        if !self.found.contains_key(&base) {
            return;
        }
        let indices: Vec<_> =
            indices.iter().map(|it| self.facts.resolve(it, self.values)).collect();
        let mut motions = Vec::new();
        for (level, each) in self.loops.iter().enumerate().rev().take(MOST_LOOPS) {
            let motion = self.motion(&indices, each.trips, each.is_vector, |atom| match atom {
                Atom::Value(value) if each.var == Some(*value) => each.step,
                Atom::Value(value) if self.levels.get(value) == Some(&level) => SCATTER,
                _ => 0,
            });
            // What stays put in the innermost loops is held in a register.
            if motion.is_none() && motions.is_empty() {
                count /= each.trips as f64;
            }
            motions.extend(motion);
        }
        let lanes = indices.iter().find_map(|index| self.values.lanes_of(index));
        if let Some(lanes) = lanes {
            count *= f64::from(lanes);
            motions.extend(self.motion(&indices, lanes.into(), true, |atom| match atom {
                Atom::Lanes(_) => 1,
                Atom::Value(value) if self.values[*value].ty.lanes().is_some() => SCATTER,
                _ => 0,
            }));
        }
        motions.sort_by_key(|motion| !motion.is_vector);
        self.found.entry(base).and_modify(|traffic| {
            traffic.transposition.take_if(|_| is_store);
            traffic.sweeps.push(Sweep { motions, count, is_store, has_lanes: lanes.is_some() });
        });
    }

    /// How the indices move when each atom grows by its `growth`, unless they do not.
    fn motion(
        &self,
        indices: &[Expr],
        trips: i64,
        is_vector: bool,
        growth: impl Fn(&Atom) -> i64,
    ) -> Option<Motion> {
        let origin = |atom: &Atom| match atom {
            Atom::Value(value) if self.levels.contains_key(value) => 0,
            Atom::Lanes(_) => 0,
            _ => Cost::GUESSED_TRIPS,
        };
        let step = |index: &Expr| {
            index
                .eval(&|atom| origin(atom).wrapping_add(growth(atom)))
                .wrapping_sub(index.eval(&origin))
        };
        let steps: Vec<_> = indices.iter().map(step).collect();
        (trips > 1 && steps.iter().any(|&step| step != 0)).then_some(Motion {
            steps,
            trips,
            is_vector,
        })
    }
}
