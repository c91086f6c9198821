//! A rough time for loop nests, good for comparing two forms of one. Unlike `analysis::Cost`, it
//! knows that only some loops become vectors, and that long strides miss the cache.

use super::sweep::is_innermost;
use crate::analysis::{Cost, Facts, Stride, Variance, op_cycles};
use crate::ir::*;
use crate::target::Target;
use crate::transform::vector_obstacle;
use rustc_hash::{FxHashMap, FxHashSet};

/// The cycles for a step that a loop or branch takes, and for an addition that the next waits on.
const CONTROL: f64 = 1.0;
const LATENCY: f64 = 4.0;

/// The cycles for an access to a line of its own, once a loop touches more than so many: lines a
/// power of two apart compete for a few sets of the cache.
const MISS: f64 = 4.0;
const RESIDENT_LINES: f64 = 64.0;

/// The cycles that a block takes. `facts` have seen all of it.
pub fn cycles(block: &Block, facts: &Facts, values: &Values, target: &Target) -> f64 {
    Estimate { facts, values, target, middles: FxHashMap::default() }.block(block, None)
}

struct Estimate<'a> {
    facts: &'a Facts,
    values: &'a Values,
    target: &'a Target,
    /// The middle of each loop variable's range.
    middles: FxHashMap<Value, i64>,
}

/// The innermost loop around a statement.
struct Inner {
    var: Value,
    variance: Variance,
    trips: f64,
    lanes: f64,
}

impl Estimate<'_> {
    fn eval(&self, expr: &Expr) -> i64 {
        self.facts.resolve(expr, self.values).eval(&|atom| match atom {
            Atom::Value(value) if let Some(middle) = self.middles.get(value) => *middle,
            _ => Cost::GUESSED_TRIPS,
        })
    }

    fn block(&mut self, block: &Block, inner: Option<&Inner>) -> f64 {
        let lanes = inner.map_or(1.0, |inner| inner.lanes);
        // Later passes keep an element in a register from one access to the next.
        let mut seen = FxHashSet::default();
        let stmt = |stmt: &Stmt| match &stmt.op {
            Op::For(each) => self.each(each),
            Op::Load(access) | Op::Store(access, _) => {
                let indices = access.indices.iter().map(|it| self.facts.resolve(it, self.values));
                let access = Access { indices: indices.collect(), ..*access };
                let cycles = inner.map_or(1.0, |inner| self.access(&access, inner));
                if seen.insert((access, stmt.results.len())) { cycles } else { 0.0 }
            }
            Op::Map(op, args) if self.values.elem(args[0]) != Elem::I64 => {
                op_cycles(*op, self.values.elem(args[0])) / 2.0 / lanes
            }
            Op::Map(..) => 0.0,
            op => CONTROL + op.blocks().iter().map(|it| self.block(it, inner)).fold(0.0, f64::max),
        };
        block.stmts.iter().map(stmt).sum()
    }

    fn each(&mut self, each: &For) -> f64 {
        let [start, end, step] =
            [&each.axis.start, &each.axis.end, &each.step].map(|it| self.eval(it));
        let trips = ((end as f64 - start as f64) / step.max(1) as f64).ceil().max(0.0);
        let var = each.axis.var;
        self.middles.insert(var, start.midpoint(end.saturating_sub(1)));
        if !is_innermost(each) {
            return trips * (CONTROL + self.block(&each.body, None));
        }
        let variance = Variance::of(&[var], &each.body);
        let is_vector = each.mode.is_parallel()
            && vector_obstacle(var, &each.body, &variance, self.values).is_none();
        let lanes = if is_vector {
            trips.clamp(1.0, self.target.lanes(size_of::<f32>()) as f64)
        } else {
            1.0
        };
        let body =
            CONTROL / lanes + self.block(&each.body, Some(&Inner { var, variance, trips, lanes }));
        trips * if each.mode.is_parallel() { body } else { body.max(LATENCY) }
    }

    fn access(&self, access: &Access, inner: &Inner) -> f64 {
        match inner.variance.stride(access, inner.var, self.values) {
            Stride::Zero => 1.0 / inner.trips.max(1.0),
            Stride::Unit => 1.0 / inner.lanes,
            Stride::Other if inner.trips > RESIDENT_LINES => MISS,
            Stride::Other => 1.0,
        }
    }
}
