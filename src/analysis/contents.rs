//! What buffers hold at the current point of a walk: for each region, the last store to it.

use super::history::History;
use super::visit::Scopes;
use super::{Effects, Facts, Region, Touch};
use crate::ir::*;

/// The stores that a walk has passed. It is told of each statement before and after its blocks,
/// and of each block.
#[derive(Default)]
pub struct Contents {
    history: History<Write>,
    scopes: Scopes,
    clock: usize,
}

struct Write {
    time: usize,
    scope: usize,
    kind: WriteKind,
}

enum WriteKind {
    Known(Stored),
    Unknown,
    /// The stores of a loop's earlier iterations. After the loop its own entries stand for them.
    Earlier,
}

/// What a store put in a region.
#[derive(Clone, Debug)]
pub struct Stored {
    /// A scalar for each element, a vector with a lane for each, or a tensor that broadcasts.
    pub value: Operand,
    /// For a slice, which axes of the buffer are axes of the slice.
    pub is_range: Vec<bool>,
}

impl Contents {
    /// Notes a statement before its blocks.
    pub fn enter(&mut self, stmt: &Stmt, facts: &Facts, values: &Values) {
        if matches!(stmt.op, Op::For(_) | Op::While(_)) {
            self.scopes.open();
            for buffer in Effects::of(stmt, values).writes {
                self.push(Region::whole(buffer, facts, values).inexact(), WriteKind::Earlier);
            }
        }
    }

    /// Notes the start of a block.
    pub fn open_block(&mut self) {
        self.scopes.open();
    }

    /// Notes the end of a block.
    pub fn close_block(&mut self) {
        self.scopes.close();
    }

    /// Notes a statement after its blocks.
    pub fn leave(&mut self, stmt: &Stmt, facts: &Facts, values: &Values) {
        let stored = match &stmt.op {
            Op::For(_) | Op::While(_) => return self.scopes.close(),
            Op::Alloc(alloc) => {
                let value = Scalar::zero(values.elem(stmt.result())).into();
                let zeros = alloc.zeroed.then_some(Stored { value, is_range: vec![] });
                let kind = zeros.map_or(WriteKind::Unknown, WriteKind::Known);
                return self.push(Region::whole(stmt.result(), facts, values), kind);
            }
            Op::Store(_, value) => Some(Stored { value: *value, is_range: vec![] }),
            Op::StoreSlice(slice, value) => (!values.ty(*value).is_buffer()).then(|| {
                let ranges = slice.subscripts.iter().map(|s| matches!(s, Subscript::Range(..)));
                Stored { value: *value, is_range: ranges.collect() }
            }),
            Op::Call(_) => None,
            _ => return,
        };
        Region::touched(&stmt.op, facts, values, |touch, region| {
            if touch == Touch::Write {
                self.push(region, stored.clone().map_or(WriteKind::Unknown, WriteKind::Known));
            }
        });
    }

    /// The one store that all of `region` was last given its elements by, if its operand is visible.
    pub fn source(
        &self,
        region: &Region,
        facts: &Facts,
        values: &Values,
    ) -> Option<(&Region, &Stored)> {
        let (written, write) = self.latest(region, facts)?.last()?;
        let WriteKind::Known(stored) = &write.kind else { return None };
        (self.scopes.is_open(write.scope) && written.covers(region, facts, values))
            .then_some((written, stored))
    }

    /// The present moment.
    pub fn now(&self) -> usize {
        self.clock
    }

    /// Whether anything in `region` may have been stored to since an earlier [moment](Self::now).
    pub fn has_changed(&self, region: &Region, since: usize, facts: &Facts) -> bool {
        since < self.clock
            && (self.latest(region, facts))
                .is_some_and(|group| group.last().is_none_or(|(_, write)| write.time > since))
    }

    fn latest(&self, region: &Region, facts: &Facts) -> Option<&[(Region, Write)]> {
        self.history.overlaps(region, facts).find(|group| {
            !matches!(group, [(_, Write { kind: WriteKind::Earlier, scope, .. })]
                if !self.scopes.is_open(*scope))
        })
    }

    fn push(&mut self, region: Region, kind: WriteKind) {
        self.clock += 1;
        self.history.push(region, Write { time: self.clock, scope: self.scopes.current(), kind });
    }
}
