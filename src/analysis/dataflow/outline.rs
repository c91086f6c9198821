//! Where each value is defined and used, and from that where it is live.
//!
//! A point is a statement or the end of a block. They are numbered in order, so that all in one
//! statement or block is a range, and liveness is a search in a value's uses, not a set at each point.

use crate::analysis::StmtId;
use crate::diag::Span;
use crate::ir::{Block, Func, Op, Part, Stmt, Value};
use cranelift_entity::{PrimaryMap, SecondaryMap};

/// Where a value, or something that a buffer holds, comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Definition {
    /// The caller: it is a parameter or a size.
    Argument,
    /// A statement that gives it, binds it for its blocks, or stores it.
    Stmt(StmtId),
}

/// A place that mentions a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    /// The statement; for a `yield` or a `return`, the one whose block it ends, if any.
    pub stmt: Option<StmtId>,
    /// Whether it is a `yield` or a `return`.
    pub is_exit: bool,
    /// Where it was written.
    pub span: Span,
    pub(super) point: u32,
}

pub(super) struct Site<'f> {
    pub stmt: &'f Stmt,
    pub block: usize,
    pub point: u32,
    /// The last point in it.
    pub last: u32,
}

pub(super) struct Body {
    pub owner: Option<StmtId>,
    pub stmts: Vec<StmtId>,
    pub exit: u32,
    returns: bool,
}

#[derive(Default)]
pub(super) struct Outline<'f> {
    pub sites: PrimaryMap<StmtId, Site<'f>>,
    pub blocks: Vec<Body>,
    /// Each value's definition, the block that it is visible in, and from which point on.
    pub definitions: SecondaryMap<Value, Option<(Definition, usize, u32)>>,
    pub uses: SecondaryMap<Value, Vec<Use>>,
    points: u32,
}

impl<'f> Outline<'f> {
    pub fn of(func: &'f Func) -> Self {
        let mut outline = Self::default();
        for &value in func.sizes.iter().chain(&func.params) {
            outline.definitions[value] = Some((Definition::Argument, 0, 0));
        }
        outline.block(&func.body, None);
        outline
    }

    fn block(&mut self, block: &'f Block, owner: Option<StmtId>) {
        let index = self.blocks.len();
        self.blocks.push(Body { owner, stmts: vec![], exit: 0, returns: block.always_returns() });
        for stmt in &block.stmts {
            let point = self.points;
            let id = self.sites.push(Site { stmt, block: index, point, last: point });
            self.blocks[index].stmts.push(id);
            let place = Use { stmt: Some(id), is_exit: false, span: stmt.span, point };
            stmt.op.direct_uses(|value| self.add_use(value, place));
            self.points += 1;
            stmt.op.parts(|part| match part {
                Part::Binder(value) => {
                    self.definitions[*value] =
                        Some((Definition::Stmt(id), self.blocks.len(), point + 1))
                }
                Part::Block(inner) => self.block(inner, Some(id)),
                _ => {}
            });
            self.sites[id].last = self.points - 1;
            for &result in &stmt.results {
                self.definitions[result] = Some((Definition::Stmt(id), index, self.points));
            }
        }
        let place = Use { stmt: owner, is_exit: true, span: block.exit.span, point: self.points };
        block
            .exit
            .operands
            .iter()
            .filter_map(|x| x.as_value())
            .for_each(|x| self.add_use(x, place));
        self.blocks[index].exit = self.points;
        self.points += 1;
    }

    fn add_use(&mut self, value: Value, place: Use) {
        if self.uses[value].last() != Some(&place) {
            self.uses[value].push(place);
        }
    }

    /// Whether some path from just before a statement reaches a use of a value.
    pub fn is_live(&self, value: Value, before: StmtId) -> bool {
        let Some((_, home, first)) = self.definitions[value] else { return false };
        let uses = &self.uses[value];
        let is_used = |from: u32, to: u32| {
            uses.get(uses.partition_point(|it| it.point < from)).is_some_and(|it| it.point <= to)
        };
        let Site { mut block, point: mut from, .. } = self.sites[before];
        if !(first..=self.blocks[home].exit).contains(&from) {
            return false;
        }
        while !is_used(from, self.blocks[block].exit) {
            let body = &self.blocks[block];
            let Some(owner) = body.owner.filter(|_| block != home && !body.returns) else {
                return false;
            };
            let site = &self.sites[owner];
            if !matches!(site.stmt.op, Op::If(..)) && is_used(site.point + 1, site.last) {
                break;
            }
            (block, from) = (site.block, site.last + 1);
        }
        true
    }
}
