//! Which values change with which loop variables, and how accesses move with them.

use crate::ir::{Access, Block, Expr, Op, Part, Stmt, Value, Values};
use rustc_hash::FxHashMap;

/// For each value in a block, the set of chosen variables that it depends on, as bits.
///
/// It assumes that the variables' iterations are independent: a load from an outer buffer depends
/// only on its indices. A buffer allocated in the block depends on all of them.
#[derive(Clone, Debug)]
pub struct Variance {
    masks: FxHashMap<Value, u32>,
    all: u32,
}

/// How far an access moves in memory when a variable grows by 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    /// Not at all.
    Zero,
    /// To the next element.
    Unit,
    /// Otherwise, or in a way that only the run can tell.
    Other,
}

impl Variance {
    /// The most variables that it can follow.
    pub const MOST_VARS: usize = u32::BITS as usize;

    /// Follows `vars` through `body`. Bit `n` stands for `vars[n]`.
    pub fn of(vars: &[Value], body: &Block) -> Self {
        let masks: FxHashMap<_, _> =
            vars.iter().zip(0..).map(|(&var, bit)| (var, 1 << bit)).collect();
        let mut variance = Self { all: masks.values().sum(), masks };
        variance.follow(body);
        variance
    }

    fn follow(&mut self, block: &Block) {
        for stmt in &block.stmts {
            let mask = self.of_stmt(stmt);
            let of_bounds = self.of_op(&stmt.op);
            stmt.op.parts(|part| {
                if let Part::Binder(var) = part {
                    self.masks.insert(*var, of_bounds);
                }
            });
            if let Op::For(each) = &stmt.op {
                self.masks.insert(each.axis.var, self.of_control(&stmt.op));
                self.masks.extend(each.carried.iter().map(|carried| (carried.param, mask)));
            }
            stmt.op.blocks().iter().for_each(|inner| self.follow(inner));
            self.masks.extend(stmt.results.iter().map(|&result| (result, mask)));
        }
    }

    /// What a value depends on.
    pub fn of_value(&self, value: Value) -> u32 {
        self.masks.get(&value).copied().unwrap_or(0)
    }

    /// What an expression depends on.
    pub fn of_expr(&self, expr: &Expr) -> u32 {
        let mut mask = 0;
        expr.any_value(|value| {
            mask |= self.of_value(value);
            false
        });
        mask
    }

    /// What a statement, or anything in it, depends on.
    pub fn of_stmt(&self, stmt: &Stmt) -> u32 {
        if stmt.any(&mut |inner| matches!(inner.op, Op::Alloc(_))) {
            return self.all;
        }
        let mut mask = 0;
        stmt.uses(&mut |value| mask |= self.of_value(value));
        mask
    }

    /// What decides how often an op's blocks run: a loop's bounds, or the condition of an `if`.
    pub fn of_control(&self, op: &Op) -> u32 {
        match op {
            Op::For(each) => {
                self.of_expr(&each.axis.start)
                    | self.of_expr(&each.axis.end)
                    | self.of_expr(&each.step)
            }
            Op::While(_) => self.all,
            _ => self.of_op(op),
        }
    }

    fn of_op(&self, op: &Op) -> u32 {
        let mut mask = 0;
        op.direct_uses(|value| mask |= self.of_value(value));
        mask
    }

    /// How an access moves with `var`, which is one of those followed.
    pub fn stride(&self, access: &Access, var: Value, values: &Values) -> Stride {
        let offset = values[access.base].ty.offset(&access.indices);
        let bit = self.of_value(var);
        let is_indirect = offset.any_value(|value| value != var && self.of_value(value) & bit != 0);
        match offset.coefficient(var).and_then(|stride| stride.as_constant()) {
            Some(0) if !is_indirect => Stride::Zero,
            Some(1) if !is_indirect => Stride::Unit,
            _ => Stride::Other,
        }
    }
}
