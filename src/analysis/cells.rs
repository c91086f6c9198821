//! The local buffers that are only ever accessed at constant indices, and so need not be memory.

use crate::ir::*;
use rustc_hash::FxHashMap;

/// How a function uses its local buffers.
#[derive(Debug, Default)]
pub struct Cells {
    /// The buffers, in order.
    pub buffers: Vec<Value>,
    /// Why each that must stay in memory must.
    pub obstacles: FxHashMap<Value, &'static str>,
    /// A number for each element of the others that is accessed, by its buffer and its offset.
    pub cells: FxHashMap<(Value, usize), usize>,
    /// How many `while` loops are around each buffer.
    depths: FxHashMap<Value, usize>,
}

impl Cells {
    /// Looks at each local buffer of `func`.
    pub fn of(func: &Func) -> Self {
        let mut found = Self::default();
        found.block(&func.body, &func.values, 0);
        found.cells.retain(|(buffer, _), _| !found.obstacles.contains_key(buffer));
        found
    }

    /// The buffers that can become plain values.
    pub fn promotable(&self) -> impl Iterator<Item = Value> {
        self.buffers.iter().copied().filter(|buffer| !self.obstacles.contains_key(buffer))
    }

    fn block(&mut self, block: &Block, values: &Values, depth: usize) {
        for stmt in &block.stmts {
            if matches!(stmt.op, Op::Alloc(_)) {
                self.buffers.push(stmt.result());
                self.depths.insert(stmt.result(), depth);
            }
            stmt.op.parts(|part| match (part, &stmt.op) {
                (Part::Value(_), Op::Load(access) | Op::Store(access, _)) => {
                    let offset = constant_offset(access, values);
                    self.access(access.base, offset, "an index is not a constant in bounds");
                }
                (Part::Operand(Operand::Value(arg)), Op::Call(_)) => {
                    self.access(*arg, None, "it is passed to a call")
                }
                (Part::Operand(operand), _) => self.operand(*operand, values),
                (Part::Value(base), _) => self.access(*base, None, "it is sliced or viewed"),
                (Part::Expr(expr), _) => {
                    expr.any_value(|value| {
                        self.access(value, None, "its size is taken");
                        false
                    });
                }
                (Part::Block(inner), op) => {
                    self.block(inner, values, depth + usize::from(matches!(op, Op::While(_))))
                }
                (Part::Binder(_), _) => {}
            });
            if let Op::Store(Access { base, .. }, _) = stmt.op
                && self.depths.get(&base) != Some(&depth)
            {
                self.access(base, None, "a `while` loop stores to it");
            }
        }
        block.exit.operands.iter().for_each(|&operand| self.operand(operand, values));
    }

    fn operand(&mut self, operand: Operand, values: &Values) {
        if let Operand::Value(value) = operand {
            self.access(value, values.shape(value).is_empty().then_some(0), "it is read whole");
        }
    }

    /// Notes a use of the element at `offset`, or else the obstacle.
    fn access(&mut self, buffer: Value, offset: Option<usize>, obstacle: &'static str) {
        let count = self.cells.len();
        match offset {
            _ if !self.depths.contains_key(&buffer) => {}
            Some(offset) => _ = self.cells.entry((buffer, offset)).or_insert(count),
            None => _ = self.obstacles.entry(buffer).or_insert(obstacle),
        }
    }
}

/// The position in memory of an access, if its indices and the sizes are constants that agree.
pub fn constant_offset(access: &Access, values: &Values) -> Option<usize> {
    let mut axes = access.indices.iter().zip(values.shape(access.base));
    axes.try_fold(0usize, |offset, (index, size)| {
        let (index, size) = (index.as_constant()?, size.as_constant()?);
        let row = offset.checked_mul(size as usize).filter(|_| (0..size).contains(&index))?;
        row.checked_add(index as usize)
    })
}
