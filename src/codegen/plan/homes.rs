//! Decides where each tensor that a unit makes is: those of allocs, of calls and of `if`s.

use super::is_leaf;
use crate::data::Array;
use crate::diag::Span;
use crate::ir::{Alloc, Block, Fault, Func, Op, Stmt, Type, Value, Values};
use crate::target::Target;
use rustc_hash::FxHashMap;

/// The slot for the frames of all leaves. A thread is in one leaf at a time, and so the scratch of
/// each kernel is memory that the one before left in cache.
pub const SHARED_SLOT: usize = 0;

/// The largest buffer on the stack. Those that LLVM can make registers of are well below it.
const MOST_STACK_BYTES: usize = 1 << 10;

/// How much of the stack the buffers of one unit may take. The caller's stack may be small.
const STACK_BUDGET: usize = 16 << 10;

/// Where a tensor's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// On the stack.
    Stack,
    /// So many bytes into the unit's frame.
    Frame(usize),
    /// In this slot of the thread's context.
    Slot(usize),
    /// In the slot that the caller supplied for this result.
    Result(usize),
}

/// The memory of a unit's allocs that have an `offset`.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The slot that holds it.
    pub slot: usize,
    /// Its size.
    pub bytes: usize,
    /// What its address is a multiple of.
    pub alignment: usize,
    /// The alloc that reaches furthest into it, which is blamed if it cannot be had.
    pub span: Span,
}

/// What the address of a statement's result must be a multiple of. Every home gives a cache line.
pub fn alignment(op: &Op) -> usize {
    match op {
        Op::Alloc(Alloc { align: Some(bytes), .. }) => Target::CACHE_LINE.max(*bytes),
        _ => Target::CACHE_LINE,
    }
}

/// The size of a tensor of this type, if that is a constant which the language allows.
pub fn fixed_bytes(ty: &Type) -> Option<usize> {
    Array::size_in_bytes(ty.elem, &ty.static_shape()?).ok()
}

/// Gives the home of each tensor that `func` makes, and its frame. `slots` counts those taken.
pub fn assign(func: &Func, slots: &mut usize) -> (FxHashMap<Value, Home>, Option<Frame>) {
    let mut placer = Placer {
        values: &func.values,
        homes: FxHashMap::default(),
        slots,
        stack_bytes: 0,
        frame_end: None,
        frame_alignment: Target::CACHE_LINE,
    };
    placer.block(&func.body, &[]);
    let frame = placer.frame_end.map(|(bytes, span)| {
        let slot = if is_leaf(func) { SHARED_SLOT } else { placer.new_slot() };
        Frame { slot, bytes, alignment: placer.frame_alignment, span }
    });
    (placer.homes, frame)
}

struct Placer<'a> {
    values: &'a Values,
    homes: FxHashMap<Value, Home>,
    slots: &'a mut usize,
    stack_bytes: usize,
    frame_end: Option<(usize, Span)>,
    frame_alignment: usize,
}

impl Placer<'_> {
    /// Places all that is made in a block which yields to `receivers`.
    fn block(&mut self, block: &Block, receivers: &[Value]) {
        self.place_at_destinations(block, receivers);
        for stmt in &block.stmts {
            for result in tensors_made(stmt, self.values) {
                if !self.homes.contains_key(&result) {
                    let home = self.own_home(stmt, result);
                    self.homes.insert(result, home);
                }
            }
            if let Op::View(base, _) = stmt.op {
                self.homes.extend(self.homes.get(&base).map(|&home| (stmt.result(), home)));
            }
            stmt.op.blocks().iter().for_each(|inner| self.block(inner, &stmt.results));
        }
    }

    /// Makes a tensor that the block gives directly in the slot that it would be copied to. That is
    /// safe if the block itself makes it and no other `return` can come in between, since only
    /// another exit could write to that slot.
    fn place_at_destinations(&mut self, block: &Block, receivers: &[Value]) {
        let values = self.values;
        let given = || {
            let operands = block.exit.operands.iter().enumerate();
            operands.filter_map(|(position, operand)| {
                Some((position, operand.as_value().filter(|&value| values[value].ty.rank() > 0)?))
            })
        };
        if given().next().is_none() {
            return;
        }
        let last_return = block.stmts.iter().rposition(Stmt::may_return);
        let mut makers = FxHashMap::default();
        for stmt in &block.stmts[last_return.map_or(0, |position| position + 1)..] {
            match stmt.op {
                Op::View(base, _) => {
                    makers.extend(makers.get(&base).copied().map(|maker| (stmt.result(), maker)))
                }
                _ if alignment(&stmt.op) > Target::CACHE_LINE => {}
                _ => makers.extend(tensors_made(stmt, values).map(|made| (made, made))),
            }
        }
        for (position, value) in given() {
            let destination = match block.exit.returns {
                true => Home::Result(position),
                false => self.homes[&receivers[position]],
            };
            if let Some(&maker) = makers.get(&value) {
                self.homes.entry(maker).or_insert(destination);
            }
        }
    }

    fn own_home(&mut self, stmt: &Stmt, result: Value) -> Home {
        if let (Op::Alloc(alloc), Some(bytes)) = (&stmt.op, fixed_bytes(&self.values[result].ty)) {
            if let Some(offset) = alloc.offset {
                // No machine has a frame past the limit, so the run fails before it matters.
                let end = offset.min(Fault::MOST_BYTES as usize) + bytes;
                self.frame_end = self.frame_end.max(Some((end, stmt.span)));
                self.frame_alignment = self.frame_alignment.max(alignment(&stmt.op));
                return Home::Frame(offset);
            }
            let suits_stack =
                bytes <= MOST_STACK_BYTES && alignment(&stmt.op) == Target::CACHE_LINE;
            if suits_stack && self.stack_bytes < STACK_BUDGET {
                self.stack_bytes += bytes.next_multiple_of(Target::CACHE_LINE);
                return Home::Stack;
            }
        }
        Home::Slot(self.new_slot())
    }

    fn new_slot(&mut self) -> usize {
        *self.slots += 1;
        *self.slots - 1
    }
}

/// The statement's results that need memory of their own.
fn tensors_made(stmt: &Stmt, values: &Values) -> impl Iterator<Item = Value> {
    let makes = matches!(stmt.op, Op::Alloc(_) | Op::Call(_) | Op::If(..));
    stmt.results.iter().copied().filter(move |&result| makes && values[result].ty.in_memory())
}
