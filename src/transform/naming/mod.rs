//! Naming: finds the op that a stage is, by comparing it with the ops' own definitions.
//!
//! A stage is read as a formula (`read`), once for each set of its producers that could be parts of
//! one op with it. In a loose normal form (`loosen`) that formula picks some candidates (`outline`),
//! whose definitions are built and read in the same way (`pattern`), and unified with it (`unify`).
//! That gives the name. The op takes the stage's place only if it means exactly the same (`found`).

mod found;
mod loosen;
mod outline;
mod pattern;
mod read;
mod term;
mod unify;

use super::{Kernel, Order, remove_dead_code};
use crate::analysis::Effects;
use crate::diag::Span;
use crate::ir::ops::Attr;
use crate::ir::*;
use found::Found;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;
use term::{Node, Term};

/// How many sets of producers are tried for one stage, so that naming takes linear time.
const MOST_CUTS: usize = 40;

/// How many of the ops that fit a stage are compared with it exactly.
const MOST_REWRITES: usize = 8;

/// How closely a stage is the op that it is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// The op gives the same results, but for the order of reductions.
    Exact,
    /// It has the op's formula. It may differ in rounding, on NaN, in the sign of a zero, or in
    /// covering only some of the operands or the result.
    Close,
    /// It does more to the op's result, as `c + alpha * matmul(a, b)` does, or gives half of it.
    Partial,
}

/// The op that a kernel is.
pub struct Naming {
    /// What it is called.
    pub name: &'static str,
    /// Its operands, in the op's order.
    pub operands: Vec<Operand>,
    /// Its attributes, apart from those that only the run can tell.
    pub attrs: Vec<(&'static str, Attr)>,
    /// The positions of the producers that are parts of it.
    pub parts: Vec<usize>,
    /// How closely the kernel is that op.
    pub fit: Fit,
}

/// Names the kernels of one block.
pub struct Namer<'b> {
    stmts: &'b [Stmt],
    strict: bool,
    /// The position of the statement that gives each value.
    positions: FxHashMap<Value, usize>,
    /// The positions of the statements that use each value, apart from scalar arithmetic.
    users: FxHashMap<Value, Vec<usize>>,
    /// For each statement, the first later one that stores to a buffer which it reads.
    horizons: Vec<usize>,
}

impl<'b> Namer<'b> {
    /// `strict` is `-fp=strict`.
    pub fn new(block: &'b Block, values: &Values, strict: bool) -> Self {
        let stmts = &block.stmts[..];
        let (mut positions, mut users) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        let (mut horizons, mut next_store) = (vec![0; stmts.len()], FxHashMap::default());
        for value in block.exit.operands.iter().filter_map(|operand| operand.as_value()) {
            users.entry(value).or_default().push(stmts.len());
        }
        for (position, stmt) in stmts.iter().enumerate().rev() {
            let Effects { reads, writes, .. } = Effects::of(stmt, values);
            let stores = reads.iter().filter_map(|buffer| next_store.get(buffer).copied());
            horizons[position] = stores.min().unwrap_or(usize::MAX);
            next_store.extend(writes.iter().map(|&buffer| (buffer, position)));
            if writes.is_empty() {
                positions.extend(stmt.results.iter().map(|&result| (result, position)));
            }
            if !is_arithmetic(stmt, values) {
                stmt.free_values()
                    .into_iter()
                    .for_each(|it| users.entry(it).or_default().push(position));
            }
        }
        Self { stmts, strict, positions, users, horizons }
    }

    /// The largest op that the kernel at `position` is, with any of its producers.
    pub fn name(&self, position: usize, kernel: &Kernel, b: &mut Builder) -> Option<Naming> {
        let all = self.search(position, kernel, b.values);
        let size = |found: &Found| (found.rank.0, found.rank.1);
        let best = all.first()?;
        let rivals = all.iter().take(MOST_REWRITES).filter(|it| size(it) == size(best));
        let exact = rivals
            .filter(|it| it.spelling.op == best.spelling.op)
            .find(|it| it.rewrite(b, kernel.out, self.strict).is_some());
        let fit = match (exact, best.is_whole) {
            (Some(_), _) => Fit::Exact,
            (None, true) => Fit::Close,
            (None, false) => Fit::Partial,
        };
        let best = exact.unwrap_or(best);
        Some(Naming {
            name: best.spelling.name,
            operands: best.operands(),
            attrs: best.attrs(),
            parts: best.parts.clone(),
            fit,
        })
    }

    /// The ops that fit, best first.
    fn search(&self, position: usize, kernel: &Kernel, values: &mut Values) -> Vec<Found> {
        // The body may apply a named op to a scalar.
        let mut kernel = kernel.clone();
        ops::expand_block(&mut kernel.body, values, &mut |_, _| true);
        let (kernel, values) = (&kernel, &*values);
        let (mut all, mut cuts) = (Vec::new(), vec![Vec::<usize>::new()]);
        for _ in 0..MOST_CUTS {
            let Some(cut) = cuts.pop() else { break };
            let beyond = RefCell::new(Vec::new());
            let through = |value: Value| {
                let at = *self.positions.get(&value).filter(|&&at| self.horizons[at] > position)?;
                let stmt = &self.stmts[at];
                let is_part = matches!(stmt.op, Op::Stage(_) | Op::Reduce(..));
                if is_part && !cut.contains(&at) {
                    beyond.borrow_mut().push(at);
                    return None;
                }
                (is_part
                    || is_arithmetic(stmt, values)
                    || matches!(stmt.op, Op::View(..) | Op::Load(_)))
                .then_some(stmt)
            };
            let Some(reading) = read::read(kernel, &[], &through, values) else { continue };
            all.extend(fitting(Rc::new(reading), &cut, kernel, values));
            // Taking producers last first comes to each set once.
            let mut beyond = beyond.take();
            beyond.retain(|at| cut.last().is_none_or(|last| at < last));
            beyond.sort_unstable();
            beyond.dedup();
            cuts.extend(beyond.into_iter().map(|at| [&cut[..], &[at]].concat()));
        }
        all.sort_by_key(|found| Reverse(found.rank));
        all
    }

    /// Whether nothing else needs the parts of an op, so that it would repeat no work.
    fn owns(&self, position: usize, parts: &[usize]) -> bool {
        let results = parts.iter().flat_map(|&part| &self.stmts[part].results);
        let mut users = results.filter_map(|result| self.users.get(result)).flatten();
        users.all(|user| *user == position || parts.contains(user))
    }
}

fn is_arithmetic(stmt: &Stmt, values: &Values) -> bool {
    matches!(stmt.op, Op::Map(..)) && !ops::is_composite(stmt, values)
}

/// The ops that fit one reading of a kernel. Only its own formula is searched for an op within it.
fn fitting(
    reading: Rc<read::Reading>,
    parts: &[usize],
    kernel: &Kernel,
    values: &Values,
) -> Vec<Found> {
    let stage = reading.formula.loosened();
    let reduces = |term: &&Term| term.all().any(|it| matches!(it.node, Node::Reduce(..)));
    let (mut all, mut terms) = (Vec::new(), vec![&stage.term]);
    while let Some(term) = terms.pop() {
        if parts.is_empty() && matches!(term.node, Node::Map(_) | Node::Reciprocal) {
            terms.extend(term.args.iter().filter(reduces));
        }
        let size = (term.weight, std::ptr::eq(term, &stage.term));
        for row @ (candidate, pattern) in &pattern::patterns(term, &stage, parts.is_empty()) {
            let in_order = candidate.spelling.shapes.is_empty();
            // A scan is not a reduction that is mapped over its steps.
            if matches!(kernel.order, Order::Scan(_))
                && (in_order || pattern.formula.axes.is_empty())
            {
                continue;
            }
            let bindings = unify::unify(&pattern.formula, term, &stage, in_order, values);
            all.extend(
                bindings.into_iter().filter_map(|it| Found::new(row, it, &reading, parts, size)),
            );
        }
    }
    all
}

/// Replaces each stage and reduction of `func` by the largest named op that means exactly the
/// same. For each that has a name, it gives the place, the name and whether it was replaced.
pub fn name_stages(func: &mut Func, strict: bool) -> Vec<(Span, &'static str, bool)> {
    let mut named = Vec::new();
    if !func.has_planned_memory() {
        name_block(&mut func.body, &mut func.values, strict, &mut named);
        remove_dead_code(func);
    }
    named.reverse();
    named
}

fn name_block(
    block: &mut Block,
    values: &mut Values,
    strict: bool,
    named: &mut Vec<(Span, &'static str, bool)>,
) {
    let namer = Namer::new(block, values, strict);
    let (mut rewrites, mut is_part) = (FxHashMap::default(), vec![false; block.stmts.len()]);
    for (position, stmt) in block.stmts.iter().enumerate().rev() {
        if is_part[position]
            || !matches!(stmt.op, Op::Stage(_) | Op::Reduce(..))
            || stmt.results.len() > 1
        {
            continue;
        }
        let Some(kernel) = Kernel::starting(&block.stmts[position..], values).pop() else {
            continue;
        };
        let all = namer.search(position, &kernel, values);
        let b = &mut Builder::new(values, stmt.span);
        let mut usable =
            all.iter().filter(|it| namer.owns(position, &it.parts)).take(MOST_REWRITES);
        match usable.find_map(|found| Some((found, found.rewrite(b, kernel.out, strict)?))) {
            Some((found, mut rewrite)) => {
                found.parts.iter().for_each(|&part| is_part[part] = true);
                named.push((stmt.span, found.spelling.name, true));
                rewrite.stmts.last_mut().expect("it has the op").results[0] = kernel.out;
                rewrites.insert(kernel.out, rewrite.stmts);
            }
            None => named.extend(all.first().map(|found| (stmt.span, found.spelling.name, false))),
        }
    }
    for mut stmt in std::mem::take(&mut block.stmts) {
        if let Some(rewrite) = stmt.results.first().and_then(|result| rewrites.remove(result)) {
            block.stmts.extend(rewrite);
            continue;
        }
        // The body of a stage is part of that stage.
        if !matches!(stmt.op, Op::Stage(_) | Op::Reduce(..)) {
            stmt.op
                .blocks_mut()
                .iter_mut()
                .for_each(|inner| name_block(inner, values, strict, named));
        }
        block.stmts.push(stmt);
    }
}
