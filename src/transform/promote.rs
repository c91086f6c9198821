//! Turns places in memory into plain values, which loops carry and branches yield.

use crate::analysis::{Cells, constant_offset};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Rewrites the accesses to some places, its cells. Nothing else in the code that it is given may
/// touch them, and no `while` loop may store to one that was there before it.
pub(super) struct Promotion<F> {
    /// Which cell an access is to, if any.
    cell_of: F,
    /// What each cell holds at this point. One whose buffer is yet to be made has no entry.
    pub current: FxHashMap<usize, Operand>,
    /// The cells of each buffer that is to go altogether.
    locals: FxHashMap<Value, Vec<usize>>,
    replaced: Subst,
}

impl<F: Fn(&Access, &Values) -> Option<usize>> Promotion<F> {
    pub fn new(cell_of: F, locals: FxHashMap<Value, Vec<usize>>) -> Self {
        Self { cell_of, current: FxHashMap::default(), locals, replaced: Subst::default() }
    }

    /// Appends a statement, rewritten.
    pub fn stmt(&mut self, b: &mut Builder, mut stmt: Stmt) {
        b.span = stmt.span;
        let cell = stmt.op.access().and_then(|access| (self.cell_of)(access, b.values));
        self.replaced.apply_shallow(&mut stmt, b.values);
        stmt.op.parts_mut(|part| {
            if let PartMut::Operand(operand) = part {
                *operand = self.contents(*operand);
            }
        });
        match (&stmt.op, cell) {
            (Op::Load(_), Some(cell)) => self.replaced.bind(stmt.result(), self.current[&cell]),
            (Op::Store(access, value), Some(cell)) => {
                self.current.insert(cell, as_loaded(b, access, *value));
            }
            (Op::Alloc(_), _) if let Some(cells) = self.locals.get(&stmt.result()) => {
                let zero = Operand::from(Scalar::zero(b.values.elem(stmt.result())));
                self.current.extend(cells.iter().map(|&cell| (cell, zero)));
            }
            _ => {
                self.blocks(b, &mut stmt);
                b.stmts.push(stmt);
            }
        }
    }

    fn blocks(&mut self, b: &mut Builder, stmt: &mut Stmt) {
        let stored = self.stored_in(stmt, b.values);
        let fresh = |b: &mut Builder, (_, buffer, like): (usize, Value, Operand)| {
            b.values.add(b.values.ty(like), b.values[buffer].name.clone(), stmt.span)
        };
        let mut entering: Vec<_> = stored.iter().map(|&(cell, _, now)| (cell, now)).collect();
        if let Op::For(each) = &mut stmt.op {
            for (&cell, (_, operand)) in stored.iter().zip(&mut entering) {
                let param = fresh(b, cell);
                each.carried.push(Carried { param, init: *operand });
                each.mode = Mode::Serial;
                *operand = param.into();
            }
        }
        let mut goes_on = matches!(stmt.op, Op::For(_));
        for block in stmt.op.blocks_mut() {
            self.current.extend(entering.iter().copied());
            self.block(b, block);
            if !stored.is_empty() && !block.always_returns() {
                block.exit.operands.extend(stored.iter().map(|(cell, ..)| self.current[cell]));
                goes_on = true;
            }
        }
        for cell in stored {
            let result = goes_on.then(|| fresh(b, cell));
            stmt.results.extend(result);
            self.current.insert(cell.0, result.map_or(cell.2, Operand::from));
        }
    }

    fn block(&mut self, b: &mut Builder, block: &mut Block) {
        let stmts = std::mem::take(&mut block.stmts);
        block.stmts = b.effects(|b| stmts.into_iter().for_each(|stmt| self.stmt(b, stmt))).stmts;
        self.replaced.apply_to_exit(block);
        block.exit.operands.iter_mut().for_each(|operand| *operand = self.contents(*operand));
    }

    /// The cells from outside a statement that its blocks store to, with their buffers and values.
    fn stored_in(&self, stmt: &Stmt, values: &Values) -> Vec<(usize, Value, Operand)> {
        let (mut stored, mut seen) = (Vec::new(), FxHashSet::default());
        stmt.walk(&mut |inner| {
            if let Op::Store(access, _) = &inner.op
                && let Some(cell) = (self.cell_of)(access, values)
                && let Some(&now) = self.current.get(&cell).filter(|_| seen.insert(cell))
            {
                stored.push((cell, access.base, now));
            }
        });
        stored
    }

    /// An operand that is one of the buffers has rank 0, and stands for its only cell.
    fn contents(&self, operand: Operand) -> Operand {
        let cells = operand.as_value().and_then(|buffer| self.locals.get(&buffer));
        cells.map_or(operand, |cells| self.current[&cells[0]])
    }
}

/// What a load through `access` gives, once `value` is stored through it.
pub(super) fn as_loaded(b: &mut Builder, access: &Access, value: Operand) -> Operand {
    let lanes = access.indices.iter().find_map(|index| b.values.lanes_of(index));
    let zero = Scalar::zero(b.values.elem(value)).into();
    match (access.mask, lanes) {
        (Some(mask), _) => b.map(ScalarOp::Select, &[mask.into(), value, zero]),
        (None, Some(lanes)) => b.splat(value, lanes),
        (None, None) => value,
    }
}

/// Replaces by plain values each buffer of `func` that `found` says can be.
pub fn promote_buffers(func: &mut Func, found: &Cells) {
    let mut locals: FxHashMap<_, _> = found.promotable().map(|buffer| (buffer, vec![])).collect();
    for (&(buffer, _), &cell) in &found.cells {
        locals.entry(buffer).or_default().push(cell);
    }
    if !locals.is_empty() {
        let cell_of = |access: &Access, values: &Values| {
            found.cells.get(&(access.base, constant_offset(access, values)?)).copied()
        };
        let mut b = Builder::new(&mut func.values, func.span);
        Promotion::new(cell_of, locals).block(&mut b, &mut func.body);
    }
}
