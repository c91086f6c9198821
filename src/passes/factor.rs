//! Takes an op out of a contraction where it applies to one side alone, as `alpha * a[i, k]` does
//! in `alpha * a[i, k] * b[k, j]`. It becomes a stage over that side, which rounds the same.

use super::{Context, Pass, Run};
use crate::analysis::{Cost, Effects, may_fail, unfilled_buffers};
use crate::ir::*;
use crate::transform::{Rewriter, Rule, remove_dead_code, rewrite};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass = Pass::new(
    "factor",
    "Apply an op to a whole operand once, and not each time that a reduction loads an element",
    Run::Func(run),
);

/// The nest must take this many cycles for each element of the operand, which is copied.
const CYCLES_PER_ELEMENT: f64 = 8.0;

fn run(func: &mut Func, cx: &mut Context) {
    let unfilled = unfilled_buffers(func);
    rewrite(func, &mut Factor { cx, unfilled });
    remove_dead_code(func);
}

struct Factor<'c> {
    cx: &'c mut Context,
    /// The buffers that may have elements which nothing has stored.
    unfilled: FxHashSet<Value>,
}

impl Rule for Factor<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        let is_nest = matches!(stmt.op, Op::Stage(_)) || stmt.op.is_parallel_loop();
        if !is_nest || !stmt.any(&mut |inner| matches!(inner.op, Op::Reduce(..))) {
            return Some(stmt);
        }
        let outer: FxHashSet<_> = stmt.free_values().into_iter().collect();
        let (writes, cycles) =
            (Effects::of(&stmt, r.values).writes, Cost::of(&stmt, r.values).cycles);
        let is_reused = |base: Value, values: &Values| {
            let ty = &values[base].ty;
            let count =
                ty.static_bytes().filter(|_| ty.rank() > 0).map(|bytes| bytes / ty.elem.bytes());
            outer.contains(&base)
                && !writes.contains(&base)
                && !self.unfilled.contains(&base)
                && count.is_some_and(|count| count as f64 * CYCLES_PER_ELEMENT <= cycles)
        };
        let mut in_reductions = FxHashSet::default();
        stmt.walk(&mut |inner| {
            if matches!(inner.op, Op::Reduce(..)) {
                inner.definitions(&mut |value| _ = in_reductions.insert(value));
                inner.uses(&mut |value| _ = in_reductions.insert(value));
            }
        });
        let mut loads = FxHashMap::default();
        stmt.op.blocks_mut()[0].walk_mut(&mut |each| {
            let whole = match &each.op {
                Op::Load(access) if is_reused(access.base, r.values) => Some(access.clone()),
                Op::Map(op, args)
                    if in_reductions.contains(&each.result()) && !may_fail(each, r.values) =>
                {
                    r.span = each.span;
                    let whole = over_whole(r, *op, args, &outer, &loads);
                    whole.inspect(|access| {
                        self.cx.passed(each.span, "computed once for each element of its operands");
                        each.op = Op::Load(access.clone());
                    })
                }
                _ => None,
            };
            loads.extend(
                whole.filter(|it| it.in_bounds && it.mask.is_none()).map(|it| (each.result(), it)),
            );
        });
        r.keep(stmt);
        None
    }
}

/// Appends a stage that applies `op` to whole tensors, and gives the access that replaces it. Each
/// operand must be from outside, or one of `loads` whose indices are among those of the largest.
fn over_whole(
    b: &mut Builder,
    op: ScalarOp,
    args: &[Operand],
    outer: &FxHashSet<Value>,
    loads: &FxHashMap<Value, Access>,
) -> Option<Access> {
    let load = |arg: &Operand| loads.get(&arg.as_value()?);
    let largest = args.iter().filter_map(load).max_by_key(|access| access.indices.len())?;
    let shape = b.values.shape(largest.base).to_vec();
    let source = |arg: &Operand| {
        if b.values.ty(*arg).lanes().is_some() {
            return None;
        }
        let Some(access) = load(arg) else {
            return arg
                .as_value()
                .is_none_or(|value| outer.contains(&value))
                .then_some((*arg, vec![]));
        };
        let axes = access.indices.iter().zip(b.values.shape(access.base)).enumerate();
        let positions = axes.map(|(own, axis)| match access == largest {
            true => Some(own),
            false => largest.indices.iter().zip(&shape).position(|other| other == axis),
        });
        Some((access.base.into(), positions.collect::<Option<Vec<_>>>()?))
    };
    let sources: Vec<_> = args.iter().map(source).collect::<Option<_>>()?;
    let whole = b.stage(&shape, |b, at| {
        let element = |(base, axes): &(Operand, Vec<usize>)| {
            b.load(*base, axes.iter().map(|&axis| at[axis].clone()).collect())
        };
        let args: Operands = sources.iter().map(element).collect();
        b.map(op, &args)
    });
    Some(Access { base: whole.as_value()?, ..largest.clone() })
}
