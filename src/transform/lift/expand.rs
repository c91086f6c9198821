//! Removes dependences that come only from reusing memory, by using more of it.

use super::slice::has_loop;
use super::{Lifter, analyze};
use crate::analysis::dependence::{Dependence, Dependences, Kind};
use crate::analysis::{Cost, Effects, Facts};
use crate::ir::*;
use crate::transform::{Band, Rewriter};

/// A temporary of known size is not expanded past this many bytes.
const MOST_BYTES: usize = 64 << 20;

/// A buffer is copied to free a loop only if the loop takes this many cycles for each byte.
const CYCLES_PER_COPIED_BYTE: f64 = 1.0;

impl Lifter {
    /// Whether a temporary may have a copy for each iteration of `axis`.
    pub(super) fn may_expand(&self, ty: &Type, axis: &Axis, facts: &Facts) -> bool {
        let expanded = Type::buffer(ty.elem, [&[room_for(axis, facts)], ty.shape()].concat());
        // A bound that is not a size may be far beyond any memory.
        match expanded.static_shape() {
            Some(_) => expanded.static_bytes().is_some_and(|bytes| bytes <= MOST_BYTES),
            None => {
                let is_size = |value: Value| self.sizes.contains(&value);
                let is_modest = |size: &Expr| {
                    !size.any_value(|value| !is_size(value))
                        && size.terms().iter().all(|it| it.factors.len() == 1)
                };
                expanded.rank() <= self.most_rank && expanded.shape().iter().all(is_modest)
            }
        }
    }

    /// Whether the `alloc` at a position in a loop's body can become one for all iterations.
    pub(super) fn may_expand_alloc(&self, each: &For, position: usize, r: &Rewriter) -> bool {
        let buffer = each.body.stmts[position].result();
        self.may_expand(&r.values[buffer].ty, &each.axis, &r.facts)
            && is_only_accessed(&each.body, buffer)
    }

    /// Gives each iteration its own copy of the outer buffers that it overwrites before reading.
    /// The block that comes with the loop leaves the last copy in each.
    pub(super) fn privatize(&mut self, r: &mut Rewriter, mut each: For) -> (For, Block) {
        let mut epilogue = Block::default();
        let is_filled_first = |buffer: Value| {
            let first = each.body.stmts.iter().find(|stmt| stmt.free_values().contains(&buffer));
            first.is_some_and(|first| fills(first, buffer, r.values))
        };
        let mut buffers: Vec<_> =
            each.body.stmts.iter().flat_map(|stmt| Effects::of(stmt, r.values).writes).collect();
        buffers.sort();
        buffers.dedup();
        buffers.retain(|&buffer| {
            !each.body.stmts.iter().any(|stmt| stmt.results.contains(&buffer))
                && each.step.is(1)
                && !each.reverse
                && is_filled_first(buffer)
                && is_only_accessed(&each.body, buffer)
                && self.may_expand(&r.values[buffer].ty, &each.axis, &r.facts)
        });
        if buffers.is_empty() {
            return (each, epilogue);
        }
        // It pays only if nothing else keeps the iterations in order.
        let dependences = analyze(r, &each);
        if dependences.carried_by(each.axis.var).any(|it| {
            it.binds(self.strict) && !buffers.contains(&dependences.sites[it.source].buffer)
        }) {
            return (each, epilogue);
        }
        for buffer in buffers {
            let copies = expand(r, &mut each, buffer, false);
            let last = each.axis.size() - 1;
            let copy_back = r.effects(|b| {
                let axes = b.axes("ijlmnopq", b.values.ty(buffer).shape());
                let indices: Vec<Expr> = axes.iter().map(|axis| axis.var.into()).collect();
                b.loops(&axes, Mode::Parallel, |b| {
                    let element = b.load(copies, [&[last], &indices[..]].concat());
                    b.store(buffer, indices, element);
                });
            });
            let guarded =
                r.effects(|b| match b.compare(ScalarOp::Lt, &each.axis.start, &each.axis.end) {
                    runs if runs == true.into() => _ = b.splice(copy_back),
                    runs => _ = b.branch(runs, copy_back, Block::default()),
                });
            epilogue.stmts.extend(guarded.stmts);
        }
        (each, epilogue)
    }
}

/// The size of an axis with room for each iteration. Where the count moves with an outer loop, a
/// constant bound on it lets that loop expand the buffer too.
pub fn room_for(axis: &Axis, facts: &Facts) -> Expr {
    let most = facts.interval(&axis.size()).greatest;
    if most <= MOST_BYTES as i128 { (most.max(0) as i64).into() } else { axis.size() }
}

/// Whether a statement stores every element of a buffer, and reads none.
fn fills(stmt: &Stmt, buffer: Value, values: &Values) -> bool {
    let band = Band::of(stmt).unwrap_or_else(|| Band {
        levels: vec![],
        body: Block { stmts: vec![stmt.clone()], ..Block::default() },
    });
    let Some(Stmt { op: Op::Store(access, _), .. }) = band.body.stmts.last() else { return false };
    let axes: Vec<_> = band.levels.iter().map(|level| level.axis.clone()).collect();
    access.base == buffer
        && Axis::sweep(&axes, &access.indices, values.shape(buffer))
        && !Effects::of(stmt, values).reads.contains(&buffer)
}

/// Whether a block uses a buffer in loads and stores of single elements, and in nothing else.
pub fn is_only_accessed(block: &Block, buffer: Value) -> bool {
    let (mut uses, mut accesses) = (0, 0);
    block.uses(&mut |value| uses += usize::from(value == buffer));
    block.walk(&mut |stmt| {
        accesses += usize::from(stmt.op.access().is_some_and(|it| it.base == buffer))
    });
    uses == accesses
}

/// Appends one buffer for all iterations in place of the `alloc` at a position in the body.
pub fn expand_alloc(b: &mut Rewriter, each: &mut For, position: usize) {
    let Stmt { op: Op::Alloc(alloc), results, span } = &each.body.stmts[position] else {
        unreachable!("it is an alloc")
    };
    b.span = *span;
    let (buffer, zeroed) = (results[0], alloc.zeroed);
    expand(b, each, buffer, zeroed);
}

/// Appends a buffer with a copy of `buffer` for each iteration, and makes the body use that.
fn expand(b: &mut Rewriter, each: &mut For, buffer: Value, zeroed: bool) -> Value {
    let ty = b.values.ty(buffer);
    let shape = [&[room_for(&each.axis, &b.facts)], ty.shape()].concat();
    let copies = b.alloc(ty.elem, shape, zeroed);
    b.values[copies].name = b.values[buffer].name.clone();
    let iteration = Expr::from(each.axis.var) - &each.axis.start;
    each.body.walk_mut(&mut |stmt| {
        if let Some(access) = stmt.op.access_mut().filter(|access| access.base == buffer) {
            access.base = copies;
            access.indices.insert(0, iteration.clone());
        }
    });
    copies
}

/// Where a long loop is in order only because it overwrites what earlier iterations read, appends
/// a copy of that buffer, and gives the loop with those reads moved to the copy.
pub fn read_old_contents(r: &mut Rewriter, each: &For, dependences: &Dependences) -> Option<For> {
    let carried: Vec<_> = dependences.carried_by(each.axis.var).collect();
    let buffer = dependences.sites[carried.first()?.source].buffer;
    let sees_store =
        |site: usize| dependences.list.iter().any(|it| it.kind == Kind::Flow && it.sink == site);
    let is_removable = |it: &&Dependence| {
        it.kind == Kind::Anti
            && !it.is_assumed
            && dependences.sites[it.source].buffer == buffer
            && !sees_store(it.source)
    };
    let stmt =
        Stmt { results: Default::default(), op: Op::For(Box::new(each.clone())), span: r.span };
    let ty = r.values.ty(buffer);
    let is_worth_it = match ty.static_bytes() {
        Some(bytes) => Cost::of(&stmt, r.values).cycles >= bytes as f64 * CYCLES_PER_COPIED_BYTE,
        None => loop_depth(&stmt) > ty.rank(),
    };
    if !carried.iter().all(is_removable)
        || !is_worth_it
        || ty.rank() == 0
        || !is_only_accessed(&each.body, buffer)
    {
        return None;
    }
    let old =
        r.emit(Op::Map(ScalarOp::Copy, [buffer.into()].into()), Type::tensor(ty.elem, ty.shape()));
    r.values[old].name = r.values[buffer].name.clone();
    let mut each = each.clone();
    for dependence in carried {
        let (last, outer) =
            dependences.sites[dependence.source].path.split_last().expect("a site is in the root");
        let mut blocks = std::slice::from_mut(&mut each.body);
        for step in outer {
            blocks = blocks[step.block].stmts[step.stmt].op.blocks_mut();
        }
        blocks[last.block].stmts[last.stmt]
            .op
            .access_mut()
            .expect("the buffer is only accessed")
            .base = old;
    }
    Some(each)
}

fn loop_depth(stmt: &Stmt) -> usize {
    let inner = stmt.op.blocks().iter().flat_map(|block| &block.stmts).map(loop_depth).max();
    inner.unwrap_or(0) + usize::from(has_loop(stmt) && !matches!(stmt.op, Op::If(..)))
}
