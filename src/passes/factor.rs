//! Takes an op out of a contraction where it applies to one operand alone, as `alpha * a[i, k]` does
//! in `alpha * a[i, k] * b[k, j]`. It becomes a stage over that operand, which rounds the same.

use super::{Context, Pass, Run};
use crate::analysis::{Cost, Effects, may_fail};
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
    rewrite(func, &mut Factor { cx, unfilled: FxHashSet::default() });
    remove_dead_code(func);
}

struct Factor<'c> {
    cx: &'c mut Context,
    /// The buffers that may have elements which nothing has stored.
    unfilled: FxHashSet<Value>,
}

impl Rule for Factor<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        if matches!(&stmt.op, Op::Alloc(alloc) if !alloc.zeroed || alloc.offset.is_some()) {
            self.unfilled.insert(stmt.result());
        }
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
        stmt.op.blocks_mut()[0].walk_mut(&mut |inner| {
            let Op::Reduce(_, nest) = &mut inner.op else { return };
            let mut loads = FxHashMap::default();
            for each in &mut nest.body.stmts {
                if let Op::Load(access) = &each.op {
                    loads.extend(
                        is_reused(access.base, r.values).then(|| (each.result(), access.clone())),
                    );
                }
                let Op::Map(op, args) = &each.op else { continue };
                let is_fixed =
                    |arg: &Operand| arg.as_value().is_none_or(|value| outer.contains(&value));
                let [loaded] = args.iter().filter(|arg| !is_fixed(arg)).collect::<Vec<_>>()[..]
                else {
                    continue;
                };
                let has_lanes = args.iter().any(|&arg| r.values.ty(arg).lanes().is_some());
                let Some(access) = loaded.as_value().and_then(|value| loads.get(&value)) else {
                    continue;
                };
                if has_lanes || may_fail(each, r.values) {
                    continue;
                }
                self.cx.passed(each.span, "computed once for each element of its operand");
                r.span = each.span;
                let shape = r.values.shape(access.base).to_vec();
                let whole = r.stage(&shape, |b, at| {
                    let element = b.load(access.base, at.to_vec());
                    let args: Operands =
                        args.iter().map(|arg| if arg == loaded { element } else { *arg }).collect();
                    b.map(*op, &args)
                });
                each.op = Op::Load(Access {
                    base: whole.as_value().expect("it has an axis"),
                    ..access.clone()
                });
            }
        });
        r.keep(stmt);
        None
    }
}
