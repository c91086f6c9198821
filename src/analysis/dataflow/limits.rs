//! What limits a function whatever the schedule: its longest chain of work, and its live memory.

use super::work::bytes_of;
use super::{Amount, DataFlow};
use crate::analysis::{Effects, StmtId};
use crate::ir::{Op, Value};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The chain of top-level statements, each waiting for the one before, that has the most flops.
#[derive(Clone, Debug, Default)]
pub struct CriticalPath {
    /// The statements, first to last.
    pub stmts: Vec<StmtId>,
    /// Their flops.
    pub flops: Amount,
}

/// The moment at which a function's own tensors and buffers take the most memory.
#[derive(Clone, Debug, Default)]
pub struct PeakMemory {
    /// The statement that is running then.
    pub stmt: Option<StmtId>,
    /// What is live. Parameters, constants and views take no memory of their own.
    pub values: Vec<Value>,
    /// Their size.
    pub bytes: Amount,
}

/// The flops and the length of a chain, and its last statement.
type Chain = (f64, usize, Option<StmtId>);

fn longer(a: Chain, b: Chain) -> Chain {
    if b > a { b } else { a }
}

impl DataFlow<'_> {
    /// The critical path, through values and buffers. A loop counts as one step.
    pub fn critical_path(&self) -> CriticalPath {
        // The longest chain to each value's definition or last store, and to any use of a buffer.
        let (mut ready, mut idle) = (FxHashMap::<Value, Chain>::default(), FxHashMap::default());
        let (mut before, mut longest) = (SecondaryMap::new(), Chain::default());
        for &id in &self.outline.blocks[0].stmts {
            let (stmt, effects) = (self.stmt(id), Effects::of(self.stmt(id), &self.func.values));
            let operands = stmt.free_values().into_iter().filter_map(|value| ready.get(&value));
            let readers = effects.writes.iter().filter_map(|buffer| idle.get(buffer));
            let (flops, length, last) =
                operands.chain(readers).copied().fold(Chain::default(), longer);
            let chain = (flops + self.work(id).flops.estimate(), length + 1, Some(id));
            before[id] = last;
            ready.extend(stmt.results.iter().chain(&effects.writes).map(|&value| (value, chain)));
            for buffer in effects.reads {
                idle.entry(buffer).and_modify(|it| *it = longer(*it, chain)).or_insert(chain);
            }
            longest = longer(longest, chain);
        }
        let mut stmts: Vec<_> = std::iter::successors(longest.2, |&id| before[id]).collect();
        stmts.reverse();
        CriticalPath { flops: stmts.iter().map(|&id| &self.work(id).flops).sum(), stmts }
    }

    /// The peak of live memory in the order written, at [estimated](Amount::estimate) sizes.
    pub fn peak_memory(&self) -> PeakMemory {
        let mut last_use = SecondaryMap::<Value, u32>::new();
        let mut lives = Vec::new();
        for (id, site) in self.outline.sites.iter().rev() {
            for &value in site.stmt.results.iter().filter(|&&x| self.func.values[x].ty.in_memory())
            {
                let own = self.uses(value).last().map_or(site.last, |last| last.point);
                let last = own.max(last_use[value]);
                match (self.viewed(id), &site.stmt.op) {
                    (Some(base), _) => last_use[base] = last.max(last_use[base]),
                    (None, Op::Const(_)) => {}
                    // A branch's result is what the branch made, so it takes over at the end.
                    (None, Op::If(..)) => {
                        lives.push((site.last + 1, self.held_until(site.block, last), id, value))
                    }
                    (None, _) => {
                        lives.push((site.point, self.held_until(site.block, last), id, value))
                    }
                }
            }
        }
        lives.sort_unstable();
        let size = |value: Value| bytes_of(&self.func.values[value].ty);
        let (mut held, mut bytes, mut peak) = (BinaryHeap::new(), 0.0, (0.0, 0, None));
        for &(from, until, id, value) in &lives {
            while let Some(&Reverse((_, dead))) =
                held.peek().filter(|it: &&Reverse<(u32, Value)>| it.0.0 < from)
            {
                bytes -= size(dead).estimate();
                held.pop();
            }
            held.push(Reverse((until, value)));
            bytes += size(value).estimate();
            if bytes > peak.0 {
                peak = (bytes, from, Some(id));
            }
        }
        let live =
            lives.iter().filter(|life| life.0 == peak.1 || (life.0..=life.1).contains(&peak.1));
        let values: Vec<_> = live.map(|life| life.3).collect();
        let sizes: Vec<_> = values.iter().map(|&value| size(value)).collect();
        PeakMemory { stmt: peak.2, bytes: sizes.iter().sum(), values }
    }

    /// The operand whose memory a statement's result is.
    fn viewed(&self, id: StmtId) -> Option<Value> {
        match &self.stmt(id).op {
            Op::View(base, _) => Some(*base),
            Op::Named(named) if self.work(id).bytes == Amount::default() => {
                named.args[0].as_value()
            }
            _ => None,
        }
    }

    /// A use inside a loop holds a value of `block` until that loop ends.
    fn held_until(&self, block: usize, last_use: u32) -> u32 {
        let (sites, stmts) = (&self.outline.sites, &self.outline.blocks[block].stmts);
        let around = stmts.get(stmts.partition_point(|&id| sites[id].last < last_use));
        around.map_or(last_use, |&id| sites[id].last)
    }
}
