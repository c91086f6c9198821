//! The flops and bytes of each statement. Those of a named op come from its definition.

use super::Amount;
use crate::analysis::cost::op_flops;
use crate::analysis::{Facts, StmtId};
use crate::ir::*;
use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// What running some code takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    /// Floating-point operations: one for each elementwise op, and two for a fused multiply-add.
    pub flops: Amount,
    /// What it reads and writes of its operands and results, with each counted at most once over.
    pub bytes: Amount,
}

impl Work {
    /// Its arithmetic intensity in flops a byte, at [estimated](Amount::estimate) sizes.
    pub fn intensity(&self) -> Option<f64> {
        (self.bytes.estimate() > 0.0).then(|| self.flops.estimate() / self.bytes.estimate())
    }
}

/// The size in bytes of a value of this type.
pub(super) fn bytes_of(ty: &Type) -> Amount {
    let one = Amount::from((ty.elem.bytes() * usize::from(ty.lanes().unwrap_or(1))) as f64);
    ty.shape().iter().fold(one, |bytes, size| &bytes * &Amount::extent(size))
}

/// The work of one call of `func`, and of all the runs of each statement in it.
pub(super) fn measure(
    func: &Func,
    callees: &FxHashMap<&str, (&Func, Amount)>,
) -> (Work, PrimaryMap<StmtId, Work>) {
    let mut counter = Counter {
        func,
        callees,
        values: func.values.clone(),
        facts: Facts::new(func),
        views: FxHashMap::default(),
        around: Vec::new(),
        each: PrimaryMap::new(),
        is_in_definition: false,
    };
    let total = counter.block(&func.body);
    (counter.work(&total), counter.each)
}

/// Flops, and the traffic to each value, by whether it stores.
#[derive(Default)]
struct Tally {
    flops: Amount,
    traffic: BTreeMap<(Value, bool), Traffic>,
}

#[derive(Default)]
struct Traffic {
    bytes: Amount,
    /// The depths of the loops that move it. Any other loop touches the same bytes again.
    moved_by: BTreeSet<usize>,
}

impl Tally {
    fn add(&mut self, other: Tally) {
        self.flops += &other.flops;
        for (key, Traffic { bytes, moved_by }) in other.traffic {
            let traffic = self.traffic.entry(key).or_default();
            traffic.bytes += &bytes;
            traffic.moved_by.extend(moved_by);
        }
    }
}

/// How often a block runs for each run of its statement.
#[derive(Clone)]
enum Repetition {
    Axis {
        var: Value,
        start: Expr,
        step: Expr,
        trips: Expr,
    },
    /// A branch or a `while`, which counts as running once.
    Unknown,
}

impl Repetition {
    fn var(&self) -> Option<Value> {
        if let Self::Axis { var, .. } = self { Some(*var) } else { None }
    }

    fn apply(&self, amount: &Amount) -> Amount {
        match self {
            Self::Axis { var, start, step, trips } => amount.sum_over(*var, start, step, trips),
            Self::Unknown => amount.clone().rough(),
        }
    }
}

struct Counter<'a> {
    func: &'a Func,
    /// The functions that it may call, with their flops.
    callees: &'a FxHashMap<&'a str, (&'a Func, Amount)>,
    /// The function's values, and those of the definitions.
    values: Values,
    facts: Facts,
    /// The memory that each view in a definition is of.
    views: FxHashMap<Value, Value>,
    around: Vec<Repetition>,
    each: PrimaryMap<StmtId, Work>,
    is_in_definition: bool,
}

impl Counter<'_> {
    fn block(&mut self, block: &Block) -> Tally {
        let mut tally = Tally::default();
        for stmt in &block.stmts {
            let id = (!self.is_in_definition).then(|| self.each.push(Work::default()));
            let own = self.stmt(stmt);
            if let Some(id) = id {
                let Work { flops, bytes } = self.work(&own);
                let all = |once| self.around.iter().rfold(once, |sum, outer| outer.apply(&sum));
                self.each[id] = Work { flops: all(flops), bytes: all(bytes) };
            }
            self.facts.learn(stmt, &self.values);
            tally.add(own);
        }
        tally
    }

    fn work(&self, tally: &Tally) -> Work {
        let mut bytes = Amount::default();
        for (&(base, _), accessed) in &tally.traffic {
            bytes += &bytes_of(&self.values[base].ty).min(accessed.bytes.clone());
        }
        Work { flops: tally.flops.clone(), bytes }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Tally {
        let mut tally = Tally::default();
        match &stmt.op {
            _ if ops::is_composite(stmt, &self.values) => tally = self.composite(stmt),
            Op::Map(op, _) => tally.flops = op_flops(*op, &self.values[stmt.result()].ty).into(),
            Op::Horizontal(by, arg) => {
                tally.flops = op_flops(by.op(), &self.values.ty(*arg)).into()
            }
            Op::Load(access) | Op::Store(access, _) => {
                let lanes = access.indices.iter().find_map(|index| self.values.lanes_of(index));
                let ty = Type::register(self.values.elem(access.base), lanes);
                let base = self.views.get(&access.base).copied().unwrap_or(access.base);
                let traffic = Traffic { bytes: bytes_of(&ty), moved_by: self.movers(access) };
                tally.traffic.insert((base, stmt.results.is_empty()), traffic);
            }
            Op::View(base, _) if self.is_in_definition => {
                self.views.insert(stmt.result(), self.views.get(base).copied().unwrap_or(*base));
            }
            Op::Call(call) => {
                tally.flops = self.call_flops(call);
                self.touch(&mut tally, call.args.iter().filter_map(|arg| arg.as_value()), false);
                self.touch(&mut tally, stmt.results.iter().copied(), true);
            }
            Op::For(each) => {
                tally =
                    self.repeated(vec![self.repetition(&each.axis, &each.step)], &each.body, 0.0)
            }
            Op::Stage(nest) | Op::Reduce(_, nest) => {
                let axes = nest.axes.iter().map(|axis| self.repetition(axis, &1.into())).collect();
                let combining = |&result: &Value| match stmt.op {
                    Op::Reduce(by, _) => op_flops(by.op(), &self.values[result].ty),
                    _ => 0.0,
                };
                tally = self.repeated(axes, &nest.body, stmt.results.iter().map(combining).sum());
                self.touch(&mut tally, stmt.results.iter().copied(), true);
            }
            Op::While(blocks) | Op::If(_, blocks) => {
                let [first, second] =
                    [0, 1].map(|at| self.repeated(vec![Repetition::Unknown], &blocks[at], 0.0));
                let costlier = first.flops.clone().max(second.flops.clone());
                tally = first;
                tally.add(second);
                if matches!(stmt.op, Op::If(..)) {
                    tally.flops = costlier;
                }
            }
            _ => {}
        }
        tally
    }

    fn touch(&self, tally: &mut Tally, values: impl Iterator<Item = Value>, stores: bool) {
        let whole = values.filter(|&value| self.values[value].ty.in_memory());
        let all = |x: Value| Traffic { bytes: bytes_of(&self.values[x].ty), ..Traffic::default() };
        tally.traffic.extend(whole.map(|x| ((x, stores), all(x))));
    }

    /// The depths of the loops that an access moves with: all of them, if it is indirect.
    fn movers(&self, access: &Access) -> BTreeSet<usize> {
        let mut depths = BTreeSet::new();
        let is_indirect = access.indices.iter().any(|index| {
            self.facts.resolve(index, &self.values).any_value(|value| {
                let depth = self.around.iter().position(|it| it.var() == Some(value));
                depths.extend(depth);
                depth.is_none() && self.values[value].least.is_none()
            })
        });
        if is_indirect { (0..self.around.len()).collect() } else { depths }
    }

    fn repetition(&self, axis: &Axis, step: &Expr) -> Repetition {
        let [start, size, step] =
            [&axis.start, &axis.size(), step].map(|expr| self.facts.resolve(expr, &self.values));
        Repetition::Axis { var: axis.var, trips: size.ceil_div(&step), start, step }
    }

    /// The tally of a block that takes `extra` flops each time, without its own tensors.
    fn repeated(&mut self, levels: Vec<Repetition>, block: &Block, extra: f64) -> Tally {
        self.around.extend_from_slice(&levels);
        let mut tally = self.block(block);
        tally.flops += &extra.into();
        for &own in block.stmts.iter().flat_map(|stmt| &stmt.results) {
            tally.traffic.remove(&(own, false));
            tally.traffic.remove(&(own, true));
        }
        for level in levels.iter().rev() {
            self.around.pop();
            tally.flops = level.apply(&tally.flops);
            for Traffic { bytes, moved_by } in tally.traffic.values_mut() {
                if moved_by.remove(&self.around.len()) || level.var().is_none_or(|x| bytes.uses(x))
                {
                    *bytes = level.apply(bytes);
                }
            }
        }
        tally
    }

    fn composite(&mut self, stmt: &Stmt) -> Tally {
        let mut b = Builder::new(&mut self.values, stmt.span);
        let definition = b.block(|b| ops::define(b, &stmt.op).unwrap_or_default());
        self.is_in_definition = true;
        let mut tally = self.block(&definition);
        self.is_in_definition = false;
        let count = self.func.values.count();
        let is_new = |value: Value| value.index() >= count;
        tally.traffic.retain(|&(base, _), _| !is_new(base));
        // A result that is an operand under another shape is not written.
        let is_made = |given: &Operand| {
            given.as_value().is_some_and(|x| is_new(self.views.get(&x).copied().unwrap_or(x)))
        };
        let made = stmt.results.iter().zip(&definition.exit.operands).filter(|it| is_made(it.1));
        self.touch(&mut tally, made.map(|it| *it.0), true);
        let amounts = tally.traffic.values_mut().map(|traffic| &mut traffic.bytes);
        amounts.chain([&mut tally.flops]).for_each(|amount| *amount = amount.hide(is_new));
        tally
    }

    fn call_flops(&self, call: &Call) -> Amount {
        let (callee, flops) = &self.callees[&*call.callee];
        let bound = callee.bind(&call.args, &self.values);
        flops.hide(|value| !bound.binds(value)).map_atoms(|atom| {
            let given = bound.expr(&atom.clone().into(), &self.values);
            Some((&self.facts.resolve(&given, &self.values)).into())
        })
    }
}
