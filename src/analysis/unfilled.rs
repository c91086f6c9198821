//! The buffers that a rewrite must not read more of than the program does.

use crate::ir::*;
use rustc_hash::FxHashSet;

/// The buffers of `func` that, when they are read, may have an element that nothing has stored.
pub fn unfilled_buffers(func: &Func) -> FxHashSet<Value> {
    let mut unfilled = FxHashSet::default();
    search(&func.body, &func.values, &mut unfilled);
    unfilled
}

fn search(block: &Block, values: &Values, unfilled: &mut FxHashSet<Value>) {
    let mut untouched = FxHashSet::default();
    for stmt in &block.stmts {
        if !untouched.is_empty() {
            stmt.uses(&mut |buffer| {
                if untouched.remove(&buffer) && fills(stmt, buffer, values) {
                    unfilled.remove(&buffer);
                }
            });
        }
        if let Op::Alloc(alloc) = &stmt.op {
            // The bytes of a planned buffer are its own only while the program uses them.
            untouched.extend((!alloc.zeroed && alloc.offset.is_none()).then(|| stmt.result()));
            unfilled.extend((!alloc.zeroed || alloc.offset.is_some()).then(|| stmt.result()));
        }
        stmt.op.blocks().iter().for_each(|inner| search(inner, values, unfilled));
    }
}

/// Whether a statement is loops around the only use of `buffer` in it, a store to each element.
fn fills(whole: &Stmt, buffer: Value, values: &Values) -> bool {
    let (mut stmt, mut axes, mut uses) = (whole, Vec::new(), 0);
    whole.uses(&mut |value| uses += usize::from(value == buffer));
    while let Op::For(each) = &stmt.op
        && let (true, Some(last)) = (each.step.is(1), each.body.stmts.last())
    {
        axes.push(each.axis.clone());
        stmt = last;
    }
    let ty = &values[buffer].ty;
    let sweeps = |Access { indices, .. }: &Access| {
        let count = ty.shape().iter().map(|size| values.extent(size)).product();
        Axis::sweep(&axes, indices, ty.shape())
            || Axis::sweep(&axes, &[ty.offset(indices)], &[count])
    };
    matches!(&stmt.op, Op::Store(access, _) if uses == 1
        && access.base == buffer
        && access.mask.is_none()
        && sweeps(access))
}
