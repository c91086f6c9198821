//! What a statement does besides defining its results.

use crate::ir::{Op, Operand, ScalarOp, Stmt, Value, Values, ops};
use rustc_hash::FxHashSet;

/// The effects of a statement and of all in it. Its own buffers are left out.
#[derive(Clone, Debug, Default)]
pub struct Effects {
    /// The buffers that it may read.
    pub reads: FxHashSet<Value>,
    /// The buffers that it may store to.
    pub writes: FxHashSet<Value>,
    /// Whether it may stop the run, or never end. Running out of memory does not count.
    pub may_fail: bool,
    /// Whether it may leave the function.
    pub may_return: bool,
}

impl Effects {
    /// The effects of `stmt`.
    pub fn of(stmt: &Stmt, values: &Values) -> Self {
        let mut effects = Self::default();
        let mut own = Vec::new();
        stmt.walk(&mut |inner| {
            effects.add(inner, values);
            if matches!(inner.op, Op::Alloc(_)) {
                own.push(inner.result());
            }
        });
        for buffer in own {
            effects.reads.remove(&buffer);
            effects.writes.remove(&buffer);
        }
        effects
    }

    fn add(&mut self, stmt: &Stmt, values: &Values) {
        let is_buffer = |value: &Value| values[*value].ty.is_buffer();
        let buffers = |operands: &[Operand]| -> Vec<Value> {
            operands.iter().filter_map(|operand| operand.as_value()).filter(is_buffer).collect()
        };
        match &stmt.op {
            Op::Store(access, _) => _ = self.writes.insert(access.base),
            Op::StoreSlice(slice, value) => {
                self.writes.insert(slice.base);
                self.reads.extend(buffers(&[*value]));
            }
            op => op.direct_uses(|value| self.reads.extend(Some(value).filter(is_buffer))),
        }
        if let Op::Call(call) = &stmt.op {
            self.writes.extend(buffers(&call.args));
        }
        for block in stmt.op.blocks() {
            self.reads.extend(buffers(&block.exit.operands));
            self.may_return |= block.exit.returns;
        }
        self.may_fail |= may_fail(stmt, values);
    }
}

/// Whether a statement only loads or computes, and cannot fail, so that it may run in any order.
pub fn is_plain_term(stmt: &Stmt, values: &Values) -> bool {
    matches!(stmt.op, Op::Map(..) | Op::Load(_)) && !may_fail(stmt, values)
}

/// Whether a statement may stop the run or never end, leaving aside the statements in it.
pub fn may_fail(stmt: &Stmt, values: &Values) -> bool {
    match &stmt.op {
        Op::Check(_) | Op::Call(_) | Op::While(_) => true,
        Op::Load(access) | Op::Store(access, _) => !access.in_bounds,
        Op::For(each) => !each.step.is_divisor(),
        _ if ops::is_composite(stmt, values) => true,
        Op::Map(ScalarOp::Mod | ScalarOp::FloorDiv, args) if values.elem(args[1]).is_integer() => {
            args[1].as_literal().is_none_or(|divisor| divisor.to_int() == 0)
        }
        _ => false,
    }
}
