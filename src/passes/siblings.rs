//! Sweeps a tensor once for all the reductions of it: a large one a cached part at a time, and a row
//! in one loop with several accumulators.

use super::{Context, Pass, Run};
use crate::analysis::{Cost, Effects, is_plain_term};
use crate::ir::*;
use crate::transform::{divisible_size, reduce_in_parts};
use rustc_hash::FxHashSet;

pub const PASS: Pass = Pass::new(
    "fuse-reductions",
    "Take the reductions of one large tensor, or of one row, in a single sweep",
    Run::Func(run),
);

/// How far siblings are looked for, which keeps the time linear.
const MOST_STATEMENTS: usize = 32;

/// Reductions share a loop until its body has this many statements.
const MOST_TERM_STATEMENTS: usize = 48;

fn run(func: &mut Func, cx: &mut Context) {
    if func.has_planned_memory() {
        return;
    }
    let remarks = cx.remarks.len();
    fuse_block(&mut func.body, false, &mut Builder::new(&mut func.values, func.span), cx);
    if cx.remarks.len() > remarks {
        // Siblings load the same elements, which must be counted and packed only once.
        super::cse::run(func, cx);
    }
}

/// Outside any parallel loop, reductions stay apart, so that threads can share each.
fn fuse_block(block: &mut Block, is_in_parallel: bool, b: &mut Builder, cx: &mut Context) {
    let mut rest: Vec<_> = std::mem::take(&mut block.stmts).into_iter().rev().collect();
    while let Some(mut stmt) = rest.pop() {
        let is_inside = is_in_parallel || stmt.op.is_parallel_loop();
        stmt.op.blocks_mut().iter_mut().for_each(|inner| fuse_block(inner, is_inside, b, cx));
        b.span = stmt.span;
        if let Some((siblings, length)) = large_siblings(&stmt, &rest, b.values, cx) {
            cx.passed(stmt.span, format!("{} reductions share one sweep", siblings.len() + 1));
            let all: Vec<_> =
                [stmt].into_iter().chain(siblings.into_iter().map(|at| rest.remove(at))).collect();
            block
                .stmts
                .extend(b.effects(|b| reduce_in_parts(b, &all, length, Mode::Parallel)).stmts);
            continue;
        }
        while is_in_parallel && let Some(position) = row_sibling(&stmt, &rest, b.values) {
            cx.passed(rest[position].span, "shares the loop of an earlier reduction");
            absorb(&mut stmt, rest.remove(position), b.values);
        }
        block.stmts.push(stmt);
    }
}

/// The statements that can move up to the `first`, with their positions among the `later` ones,
/// which are in reverse.
fn ready<'s>(first: &Stmt, later: &'s [Stmt], values: &Values) -> Vec<(usize, &'s Stmt)> {
    let mut changed: FxHashSet<_> = first.results.iter().copied().collect();
    let mut found = Vec::new();
    for (position, stmt) in later.iter().enumerate().rev().take(MOST_STATEMENTS) {
        let effects = Effects::of(stmt, values);
        // The claims of what follows may rest on a check.
        if effects.may_fail || effects.may_return {
            break;
        }
        let is_ready = !stmt.free_values().iter().any(|it| changed.contains(it));
        found.extend(is_ready.then_some((position, stmt)));
        changed.extend(stmt.results.iter().chain(&effects.writes));
    }
    found
}

/// The positions of the other reductions of a large tensor, and the length of a part.
fn large_siblings(
    first: &Stmt,
    later: &[Stmt],
    values: &Values,
    cx: &Context,
) -> Option<(Vec<usize>, i64)> {
    let size_of = |stmt: &Stmt| divisible_size(stmt, values, cx.strict);
    let size = size_of(first).filter(|_| !Effects::of(first, values).may_fail)?;
    let sized =
        first.free_values().into_iter().filter_map(|it| Some((values[it].ty.static_bytes()?, it)));
    let (whole, largest) = sized.max()?;
    let bytes = whole.min(Cost::of(first, values).bytes as usize);
    (bytes > cx.target.l2_bytes).then_some(())?;
    let is_sibling =
        |stmt: &Stmt| size_of(stmt) == Some(size) && stmt.free_values().contains(&largest);
    let siblings = ready(first, later, values).into_iter().filter(|it| is_sibling(it.1));
    let siblings: Vec<_> = siblings.map(|(position, _)| position).collect();
    let parts = (bytes / cx.target.l1_bytes).max(1) as i64;
    (!siblings.is_empty()).then(|| (siblings, (size / parts).max(1)))
}

/// A reduction of straight-line terms along one axis.
struct Sweep<'s> {
    combiner: Combiner,
    ty: &'s Type,
    bounds: [&'s Expr; 2],
    /// The outer indices that it depends on.
    indices: FxHashSet<Value>,
    /// The tensors that it goes through.
    swept: FxHashSet<Value>,
    size: usize,
}

impl<'s> Sweep<'s> {
    fn of(stmt: &'s Stmt, values: &'s Values) -> Option<Self> {
        let Op::Reduce(combiner, Nest { axes, body }) = &stmt.op else { return None };
        let [axis] = &axes[..] else { return None };
        body.stmts.iter().all(|it| is_plain_term(it, values)).then_some(())?;
        let indices = stmt.free_values().into_iter().filter(|&it| values[it].ty == Type::INDEX);
        let accesses = body.stmts.iter().filter_map(|it| it.op.access());
        let swept = accesses.filter(|it| it.indices.iter().any(|index| index.uses(axis.var)));
        let ty = &values[*stmt.results.first()?].ty;
        Some(Self {
            combiner: *combiner,
            ty,
            bounds: [&axis.start, &axis.end],
            indices: indices.collect(),
            swept: swept.map(|access| access.base).collect(),
            size: body.stmts.len(),
        })
    }

    /// Whether one loop for both would load no more than one of them does. With other indices, a
    /// register tile would share less.
    fn is_sibling(&self, other: &Self) -> bool {
        (self.combiner, self.ty, self.bounds, &self.indices)
            == (other.combiner, other.ty, other.bounds, &other.indices)
            && !self.swept.is_disjoint(&other.swept)
            && (self.swept.is_subset(&other.swept) || self.swept.is_superset(&other.swept))
            && self.size + other.size <= MOST_TERM_STATEMENTS
    }
}

fn row_sibling(first: &Stmt, later: &[Stmt], values: &Values) -> Option<usize> {
    let own = Sweep::of(first, values)?;
    let is_sibling = |stmt| Sweep::of(stmt, values).is_some_and(|other| own.is_sibling(&other));
    ready(first, later, values).into_iter().find(|it| is_sibling(it.1)).map(|it| it.0)
}

/// Gives a reduction the terms and the results of its sibling too.
fn absorb(first: &mut Stmt, sibling: Stmt, values: &mut Values) {
    let (Op::Reduce(_, own), Op::Reduce(_, mut other)) = (&mut first.op, sibling.op) else {
        unreachable!("these are reductions")
    };
    let mut subst = Subst::default();
    subst.bind(other.axes[0].var, own.axes[0].var);
    subst.apply_to_block(&mut other.body, values);
    own.body.stmts.extend(other.body.stmts);
    own.body.exit.operands.extend(other.body.exit.operands);
    first.results.extend(sibling.results);
}
