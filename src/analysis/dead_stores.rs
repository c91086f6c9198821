//! Stores that nothing reads, and buffers whose first zeros nothing reads.

use super::history::History;
use super::visit::{Scopes, Visitor, visit};
use super::{Facts, Needed, Region, StmtId, Touch};
use crate::ir::*;
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

/// The writes to buffers that make no difference, apart from the checks that they make.
#[derive(Clone, Debug, Default)]
pub struct DeadStores {
    /// The stores that are overwritten before any read, or that no read follows.
    pub stores: EntitySet<StmtId>,
    /// The zeroed buffers in which each element is stored before it is read.
    pub zeros: EntitySet<Value>,
}

impl DeadStores {
    /// Finds those of `func`.
    pub fn of(func: &Func) -> Self {
        let mut finder = Finder {
            values: &func.values,
            needed: Needed::apart_from_checks(func),
            history: History::default(),
            scopes: Scopes::default(),
            blocks: Vec::new(),
            closed: Frame::default(),
            returns: 0,
            dead: Self::default(),
        };
        visit(func, &mut finder);
        finder.dead
    }
}

enum Event {
    Read,
    /// A store, its block, and how many `return`s came before it.
    Store(StmtId, usize, usize),
}

#[derive(Default)]
struct Frame {
    allocs: Vec<Value>,
    /// For each buffer that may not need its zeros, a region that this block has stored all of.
    filled: FxHashMap<Value, Region>,
}

struct Finder<'f> {
    values: &'f Values,
    needed: Needed,
    history: History<Event>,
    scopes: Scopes,
    /// The open blocks, innermost last, and the one that was closed last.
    blocks: Vec<Frame>,
    closed: Frame,
    returns: usize,
    dead: DeadStores,
}

impl Visitor<'_> for Finder<'_> {
    fn open_block(&mut self) {
        self.scopes.open();
        self.blocks.push(Frame::default());
    }

    fn close_block(&mut self, exit: &Exit, facts: &Facts) {
        Region::read_by(&exit.operands, facts, self.values).for_each(|all| self.read(all, facts));
        self.closed = self.blocks.pop().expect("blocks nest");
        for buffer in std::mem::take(&mut self.closed.allocs) {
            self.overwrite(&Region::whole(buffer, facts, self.values), facts);
        }
        self.returns += usize::from(exit.returns);
        self.scopes.close();
    }

    fn leave(&mut self, id: StmtId, stmt: &Stmt, facts: &Facts) {
        let is_store = matches!(stmt.op, Op::Store(..) | Op::StoreSlice(..));
        if !self.needed.stmt(id) {
            self.dead.stores.extend(is_store.then_some(id));
            return;
        }
        match &stmt.op {
            Op::Alloc(alloc) => {
                self.innermost().allocs.push(stmt.result());
                self.dead.zeros.extend(alloc.zeroed.then(|| stmt.result()));
            }
            Op::For(each) if each.step.is(1) => {
                for region in std::mem::take(&mut self.closed.filled).into_values() {
                    sweep(region, &each.axis, facts, self.values)
                        .into_iter()
                        .for_each(|all| self.fill(all, facts));
                }
            }
            op => Region::touched(op, facts, self.values, |touch, region| match touch {
                Touch::Read => self.read(region, facts),
                Touch::Write if is_store => {
                    self.overwrite(&region, facts);
                    self.fill(region.clone(), facts);
                    self.history
                        .push(region, Event::Store(id, self.scopes.current(), self.returns));
                }
                Touch::Write => {}
            }),
        }
    }
}

impl Finder<'_> {
    fn innermost(&mut self) -> &mut Frame {
        self.blocks.last_mut().expect("the walk is in a block")
    }

    fn read(&mut self, region: Region, facts: &Facts) {
        let mut filled = self.blocks.iter().filter_map(|frame| frame.filled.get(&region.base));
        if !filled.any(|filled| filled.covers(&region, facts, self.values)) {
            self.dead.zeros.remove(region.base);
        }
        self.history.push(region, Event::Read);
    }

    /// Only stores of the same block die, since in a loop an earlier read also comes after them.
    fn overwrite(&mut self, region: &Region, facts: &Facts) {
        let here = (self.scopes.current(), self.returns);
        let groups = self.history.overlaps(region, facts);
        for (earlier, event) in groups.flat_map(|group| group.iter().rev()) {
            match *event {
                Event::Read => return,
                Event::Store(id, scope, returns) => {
                    if (scope, returns) == here && region.covers(earlier, facts, self.values) {
                        self.dead.stores.insert(id);
                    }
                    // The history hides earlier reads of this same region behind that store.
                    if earlier == region {
                        return;
                    }
                }
            }
        }
    }

    fn fill(&mut self, mut region: Region, facts: &Facts) {
        if !region.is_exact || !self.dead.zeros.contains(region.base) {
            return;
        }
        let values = self.values;
        let filled = &mut self.innermost().filled;
        if let Some(before) = filled.get(&region.base) {
            let differs = |axis: &usize| before.ranges[*axis] != region.ranges[*axis];
            match (0..region.ranges.len()).filter(differs).collect::<Vec<_>>()[..] {
                [axis] if before.ranges[axis].1 == region.ranges[axis].0 => {
                    region.ranges[axis].0 = before.ranges[axis].0.clone()
                }
                _ if !region.covers(before, facts, values) => return,
                _ => {}
            }
        }
        filled.insert(region.base, region);
    }
}

/// All that a loop stores, if each iteration stores the `region` next to that of the one before.
fn sweep(mut region: Region, axis: &Axis, facts: &Facts, values: &Values) -> Option<Region> {
    let moves = |range: &&mut (Expr, Expr)| range.0.uses(axis.var) || range.1.uses(axis.var);
    let mut moving = region.ranges.iter_mut().filter(moves);
    let (Some(range), None) = (moving.next(), moving.next()) else { return None };
    let length = &range.1 - &range.0;
    if range.0.coefficient(axis.var)? != length || !facts.proves(&length) {
        return None;
    }
    let at = |bound| range.0.replace(axis.var, &facts.resolve(bound, values));
    *range = (at(&axis.start), at(&axis.end));
    let is_outer = |bound: &Expr| !bound.any_value(|value| facts.is_later(value, axis.var));
    region.ranges.iter().all(|(start, end)| is_outer(start) && is_outer(end)).then_some(region)
}
