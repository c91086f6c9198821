//! Reaching definitions of buffers: a graph of each buffer's versions, searched back from a read.

use super::Definition;
use super::outline::Outline;
use crate::analysis::visit::{Visitor, visit};
use crate::analysis::{Effects, Facts, Region, StmtId, Touch};
use crate::ir::{Exit, Expr, Func, Op, Stmt, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

enum Version {
    First(Definition),
    Stored {
        by: StmtId,
        region: Region,
        before: usize,
    },
    Merged(Vec<usize>),
    /// The start of an iteration, which follows the loop's `entry` or the end of another.
    Looped {
        by: StmtId,
        entry: usize,
        back: Option<usize>,
    },
}

pub(super) struct Versions<'f> {
    values: &'f Values,
    versions: Vec<Version>,
    /// What each point reads of each buffer, and in which version.
    reads: FxHashMap<(u32, Value), (Region, usize)>,
    facts: Facts,
    current: FxHashMap<Value, usize>,
    /// For each statement that the walk is in, the buffers that it stores to.
    open: Vec<(&'f Stmt, Vec<Flow>)>,
    points: u32,
}

/// A buffer's version at the start of a statement's blocks, and at the end of each that goes on.
struct Flow {
    buffer: Value,
    start: usize,
    ends: Vec<Option<usize>>,
}

impl<'f> Versions<'f> {
    pub fn of(func: &'f Func) -> Self {
        let mut found = Self {
            values: &func.values,
            versions: vec![Version::First(Definition::Argument)],
            reads: FxHashMap::default(),
            facts: Facts::default(),
            current: func.params.iter().map(|&param| (param, 0)).collect(),
            open: Vec::new(),
            points: 0,
        };
        found.facts = visit(func, &mut found);
        found
    }

    /// What may have last written something that a point reads of a buffer, in order; or nothing,
    /// if that takes more than so many `steps` to find.
    pub fn reaching(
        &self,
        outline: &Outline,
        point: u32,
        buffer: Value,
        mut steps: usize,
    ) -> Option<Vec<Definition>> {
        let Some((read, version)) = self.reads.get(&(point, buffer)) else { return Some(vec![]) };
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        // Each path has the outermost loop whose back edge it has crossed.
        let mut pending = vec![(*version, None::<StmtId>)];
        while let Some(path @ (version, crossed)) = pending.pop() {
            steps = steps.checked_sub(1)?;
            match &self.versions[version] {
                _ if !seen.insert(path) => {}
                Version::First(definition) => found.push(*definition),
                Version::Merged(ends) => pending.extend(ends.iter().map(|&end| (end, crossed))),
                Version::Looped { by, entry, back } => {
                    pending.push((*entry, crossed));
                    let outermost = crossed.map_or(*by, |other| other.min(*by));
                    pending.extend(back.map(|back| (back, Some(outermost))));
                }
                Version::Stored { by, region, before } => {
                    let read = self.in_any_iteration(read, crossed, outline);
                    found.extend(
                        (!region.is_disjoint(&read, &self.facts)).then_some(Definition::Stmt(*by)),
                    );
                    if !region.covers(&read, &self.facts, self.values) {
                        pending.push((*before, crossed));
                    }
                }
            }
        }
        found.sort_unstable();
        found.dedup();
        Some(found)
    }

    /// An index that a loop defines means another number in another iteration, and so tells nothing.
    fn in_any_iteration(&self, read: &Region, of: Option<StmtId>, outline: &Outline) -> Region {
        let is_inside = |value| {
            outline.definitions[value].zip(of).is_some_and(|(it, of)| it.0 >= Definition::Stmt(of))
        };
        let varies =
            |(start, end): &(Expr, Expr)| start.any_value(is_inside) || end.any_value(is_inside);
        let mut region = Region::whole(read.base, &self.facts, self.values);
        for (all, range) in region.ranges.iter_mut().zip(&read.ranges).filter(|it| !varies(it.1)) {
            *all = range.clone();
        }
        region
    }

    fn set(&mut self, buffer: Value, version: Version) -> usize {
        self.current.insert(buffer, self.versions.len());
        self.versions.push(version);
        self.versions.len() - 1
    }

    fn read(&mut self, region: Region) {
        let version = self.current[&region.base];
        self.reads.insert((self.points, region.base), (region, version));
    }
}

impl<'f> Visitor<'f> for Versions<'f> {
    fn enter(&mut self, id: StmtId, stmt: &'f Stmt, facts: &Facts) {
        Region::touched(&stmt.op, facts, self.values, |touch, region| match touch {
            Touch::Read => self.read(region),
            Touch::Write => {
                let buffer = region.base;
                self.set(buffer, Version::Stored { by: id, region, before: self.current[&buffer] });
            }
        });
        self.points += 1;
        let mut flows = Vec::new();
        match stmt.op {
            Op::Alloc(_) => _ = self.set(stmt.result(), Version::First(Definition::Stmt(id))),
            Op::For(_) | Op::While(_) | Op::If(..) => {
                for buffer in Effects::of(stmt, self.values).writes {
                    let entry = self.current[&buffer];
                    let start = match stmt.op {
                        Op::If(..) => entry,
                        _ => self.set(buffer, Version::Looped { by: id, entry, back: None }),
                    };
                    flows.push(Flow { buffer, start, ends: Vec::new() });
                }
            }
            _ => {}
        }
        self.open.push((stmt, flows));
    }

    fn close_block(&mut self, exit: &Exit, facts: &Facts) {
        Region::read_by(&exit.operands, facts, self.values).for_each(|all| self.read(all));
        self.points += 1;
        let Some((stmt, flows)) = self.open.last_mut() else { return };
        for flow in flows {
            flow.ends.push((!exit.returns).then(|| self.current[&flow.buffer]));
            if matches!(stmt.op, Op::If(..)) {
                self.current.insert(flow.buffer, flow.start);
            }
        }
    }

    fn leave(&mut self, _: StmtId, stmt: &'f Stmt, facts: &Facts) {
        for Flow { buffer, start, mut ends } in self.open.pop().expect("statements nest").1 {
            if let (Op::For(_) | Op::While(_), Version::Looped { back, .. }) =
                (&stmt.op, &mut self.versions[start])
            {
                *back = ends[ends.len() - 1];
                // A `while` ends after its condition, and a `for` after its body unless it is empty.
                ends.truncate(1);
                if matches!(&stmt.op, Op::For(each) if !facts.is_entered(each.axis.var)) {
                    ends.push(Some(start));
                }
            }
            self.set(buffer, Version::Merged(ends.into_iter().flatten().collect()));
        }
    }
}
