//! Gives buffers of constant size their places in a frame, reusing the bytes of dead ones.

use super::{Context, Pass, Run};
use crate::ir::{Block, Func, Mode, Op, Value, Values};
use crate::target::Target;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

pub const PASS: Pass = Pass::new(
    "plan-memory",
    "Place buffers in one arena, reusing the space of those that are dead",
    Run::Func(run),
);

/// A buffer this small is left for the stack, where it can become registers.
const SMALL_BYTES: usize = 64;

fn run(func: &mut Func, _: &mut Context) {
    Frame::default().plan(&mut func.body, &func.values);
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
    fn plan(&mut self, block: &mut Block, values: &Values) {
        let last_use = last_uses(block);
        let mut releases: FxHashMap<usize, Vec<(usize, usize)>> = FxHashMap::default();
        for (position, stmt) in block.stmts.iter_mut().enumerate() {
            match &mut stmt.op {
                Op::Alloc(alloc) => {
                    let buffer = stmt.results[0];
                    let bytes =
                        values[buffer].ty.static_bytes().filter(|&bytes| bytes > SMALL_BYTES);
                    let end = last_use.get(&buffer).copied().unwrap_or(Some(position));
                    alloc.offset = bytes.zip(end).map(|(bytes, end)| {
                        let bytes = bytes.next_multiple_of(Target::CACHE_LINE);
                        let offset = self.take(bytes);
                        releases.entry(end).or_default().push((offset, offset + bytes));
                        offset
                    });
                }
                Op::For(each) if each.mode == Mode::Threads && !self.is_per_thread => {
                    Frame { is_per_thread: true, ..Frame::default() }.plan(&mut each.body, values);
                }
                op => op.blocks_mut().iter_mut().for_each(|inner| self.plan(inner, values)),
            }
            releases
                .remove(&position)
                .into_iter()
                .flatten()
                .for_each(|(start, end)| self.release(start, end));
        }
    }

    /// The lowest place with room, which is also the likeliest to be in cache.
    fn take(&mut self, bytes: usize) -> usize {
        let Some((&start, &end)) = self.gaps.iter().find(|(start, end)| *end - *start >= bytes)
        else {
            self.top += bytes;
            return self.top - bytes;
        };
        self.gaps.remove(&start);
        self.gaps.extend((start + bytes < end).then_some((start + bytes, end)));
        start
    }

    fn release(&mut self, start: usize, end: usize) {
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
