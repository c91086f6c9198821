//! Gives buffers of constant size their places in a frame, reusing the bytes of dead ones. A buffer
//! of any other size takes over a dead one of the same type.

use super::{Context, Pass, Run};
use crate::ir::{Alloc, Block, Fault, Func, Mode, Op, Subst, Type, Value, Values};
use crate::target::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

pub const PASS: Pass = Pass::new(
    "plan-memory",
    "Place buffers in one arena, reusing the space of those that are dead",
    Run::Func(run),
);

/// A buffer this small is left for the stack, where it can become registers.
const SMALL_BYTES: usize = 64;

/// A frame is allocated on entry, so a larger buffer in a branch gets its memory only if that runs.
const MOST_BYTES_IN_BRANCH: usize = 256 << 20;

/// Only so many gaps are tried for a buffer, which keeps the time linear.
const MOST_GAPS: usize = 64;

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    let mut viewed = FxHashSet::default();
    func.body.walk(&mut |stmt| {
        if let Op::View(base, _) = stmt.op {
            viewed.insert(base);
        }
    });
    let mut planner =
        Planner { values: &func.values, viewed, reused: Subst::default(), branches: 0, cx };
    planner.plan(&mut func.body, &mut Frame::default());
    let reused = planner.reused;
    reused.apply_to_block(&mut func.body, &mut func.values);
}

struct Planner<'a> {
    values: &'a Values,
    /// The buffers that have a view, which claims that nothing stores to them again.
    viewed: FxHashSet<Value>,
    /// The dead buffer that stands in for each that has been deleted.
    reused: Subst,
    /// How many `if`s are around the block that is being planned.
    branches: usize,
    cx: &'a mut Context,
}

/// What a buffer leaves to others when it dies.
enum Legacy {
    Bytes(Range<usize>),
    Buffer(Kind, Value),
}

/// The type and the alignment of a buffer.
type Kind = (Type, Option<usize>);

impl Planner<'_> {
    fn plan(&mut self, block: &mut Block, frame: &mut Frame) {
        let last_use = last_uses(block);
        let mut legacies: FxHashMap<usize, Vec<Legacy>> = FxHashMap::default();
        let mut spare: FxHashMap<Kind, Vec<Value>> = FxHashMap::default();
        for (position, stmt) in block.stmts.iter_mut().enumerate() {
            match &mut stmt.op {
                Op::Alloc(alloc) => {
                    let buffer = stmt.results[0];
                    alloc.offset = None;
                    if let Some(end) = last_use.get(&buffer).copied().unwrap_or(Some(position)) {
                        let legacy = match self.values[buffer].ty.static_bytes() {
                            Some(bytes) => self.place(buffer, alloc, bytes, frame),
                            None => self.reuse(buffer, alloc, &mut spare),
                        };
                        legacies.entry(end).or_default().extend(legacy);
                    }
                }
                Op::For(each) if each.mode == Mode::Threads && !frame.is_per_thread => {
                    self.plan(
                        &mut each.body,
                        &mut Frame { is_per_thread: true, ..Frame::default() },
                    );
                }
                Op::If(_, branches) => {
                    self.branches += 1;
                    branches.iter_mut().for_each(|branch| self.plan(branch, frame));
                    self.branches -= 1;
                }
                op => op.blocks_mut().iter_mut().for_each(|inner| self.plan(inner, frame)),
            }
            for legacy in legacies.remove(&position).into_iter().flatten() {
                match legacy {
                    Legacy::Bytes(bytes) => frame.release(bytes),
                    Legacy::Buffer(kind, buffer) => spare.entry(kind).or_default().push(buffer),
                }
            }
        }
        block.stmts.retain(|stmt| !stmt.results.iter().any(|&result| self.reused.binds(result)));
    }

    fn place(
        &mut self,
        buffer: Value,
        alloc: &mut Alloc,
        bytes: usize,
        frame: &mut Frame,
    ) -> Option<Legacy> {
        if bytes <= SMALL_BYTES || self.branches > 0 && bytes > MOST_BYTES_IN_BRANCH {
            return None;
        }
        let alignment = alloc.align.unwrap_or(Target::CACHE_LINE);
        let taken =
            frame.take(bytes.next_multiple_of(alignment.min(Target::CACHE_LINE)), alignment)?;
        alloc.offset = Some(taken.start);
        let name = self.values.show_operand(buffer);
        self.cx
            .passed(self.values[buffer].span, format!("placed `{name}` at offset {}", taken.start));
        Some(Legacy::Bytes(taken))
    }

    fn reuse(
        &mut self,
        buffer: Value,
        alloc: &Alloc,
        spare: &mut FxHashMap<Kind, Vec<Value>>,
    ) -> Option<Legacy> {
        let kind = (self.values.ty(buffer), alloc.align);
        let (name, span) = (self.values.show_operand(buffer), self.values[buffer].span);
        let dead = spare.get_mut(&kind).filter(|_| !alloc.zeroed).and_then(Vec::pop);
        if let Some(dead) = dead {
            self.reused.bind(buffer, dead);
            let dead = self.values.show_operand(dead);
            self.cx.passed(span, format!("`{name}` reuses `{dead}`, which is dead"));
        } else {
            self.cx.missed(span, format!("`{name}` is not in the arena: its size is not constant"));
        }
        (!self.viewed.contains(&buffer)).then(|| Legacy::Buffer(kind, dead.unwrap_or(buffer)))
    }
}

/// The bytes of one frame that live buffers hold.
#[derive(Default)]
struct Frame {
    /// The end of each free gap, by its start.
    gaps: BTreeMap<usize, usize>,
    /// All from here on is free.
    top: usize,
    is_per_thread: bool,
}

impl Frame {
    /// The lowest place with room, which is also the likeliest to be in cache.
    fn take(&mut self, bytes: usize, alignment: usize) -> Option<Range<usize>> {
        let gaps = self.gaps.iter().take(MOST_GAPS).map(|(&start, &end)| start..end);
        let gap = (gaps.chain(std::iter::once(self.top..Fault::MOST_BYTES as usize)))
            .find(|gap| gap.start.next_multiple_of(alignment) + bytes <= gap.end)?;
        let start = gap.start.next_multiple_of(alignment);
        let end = start + bytes;
        match self.gaps.remove(&gap.start) {
            Some(_) => self.gaps.extend((end < gap.end).then_some((end, gap.end))),
            None => self.top = end,
        }
        self.gaps.extend((gap.start < start).then_some((gap.start, start)));
        Some(start..end)
    }

    fn release(&mut self, Range { start, end }: Range<usize>) {
        let before = self.gaps.range(..start).next_back().filter(|gap| *gap.1 == start);
        let start = before.map_or(start, |gap| *gap.0);
        let end = self.gaps.remove(&end).unwrap_or(end);
        if end == self.top {
            self.gaps.remove(&start);
            self.top = start;
        } else {
            self.gaps.insert(start, end);
        }
    }
}

/// The last statement of a block to use each value or a view of it; `None` if it is the block's
/// own result, which is better made where the receiver wants it.
fn last_uses(block: &Block) -> FxHashMap<Value, Option<usize>> {
    let mut last: FxHashMap<_, _> = block
        .exit
        .operands
        .iter()
        .filter_map(|operand| Some((operand.as_value()?, None)))
        .collect();
    if !block.stmts.iter().any(|stmt| matches!(stmt.op, Op::Alloc(_))) {
        return last;
    }
    for (position, stmt) in block.stmts.iter().enumerate().rev() {
        stmt.uses(&mut |value| _ = last.entry(value).or_insert(Some(position)));
        if let (Op::View(base, _), Some(&of_view)) =
            (&stmt.op, stmt.results.first().and_then(|view| last.get(view)))
        {
            last.entry(*base).and_modify(|end| *end = end.zip(of_view).map(|(a, b)| a.max(b)));
        }
    }
    last
}
