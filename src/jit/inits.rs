//! Cuts large `init` functions into pieces, so that loading needs only a few weights at a time.
//!
//! As one function, the packing of a model holds every weight in its old form and its new.

use crate::analysis::Effects;
use crate::ir::{Block, Constant, Exit, Func, Module, Op, Operand, Stmt, Subst, Value};
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

/// A piece gives at least this much. Less would save little beside LLVM's own memory.
const LEAST_PIECE_BYTES: usize = 2 << 20;

/// Each piece is one more function for LLVM to compile.
const MOST_PIECES: usize = 32;

/// Makes each computed constant of a lowered module the result of a piece, where its function can
/// be cut. The whole functions stay, for any that call them.
pub fn split(module: &mut Module) {
    let mut sizes = FxHashMap::<_, FxHashMap<usize, usize>>::default();
    for func in &module.funcs {
        func.body.walk(&mut |stmt| {
            if let Op::Const(Constant::Computed(init, result)) = &stmt.op {
                let bytes = func.values[stmt.result()].ty.static_bytes().unwrap_or(0);
                sizes.entry(init.clone()).or_default().insert(*result, bytes);
            }
        });
    }
    let (mut names, mut pieces, mut moved) = (module.names(), Vec::new(), FxHashMap::default());
    for init in &module.funcs {
        let Some((sizes, groups)) =
            sizes.get(&init.name).and_then(|it| Some((it, Groups::of(init)?)))
        else {
            continue;
        };
        let batches = groups.batches(sizes);
        for (number, results) in batches.iter().enumerate().filter(|_| batches.len() > 1) {
            let name = names.claim(format!("{}_{number}", init.name));
            for (new, &old) in results.iter().enumerate() {
                let computed = Constant::Computed;
                moved.insert(computed(init.name.clone(), old), computed(name.clone(), new));
            }
            pieces.push(Func { name, ..groups.piece(results) });
        }
    }
    module.funcs.extend(pieces);
    for func in &mut module.funcs {
        func.body.walk_mut(&mut |stmt| {
            if let Op::Const(constant @ Constant::Computed(..)) = &mut stmt.op
                && let Some(new) = moved.get(constant)
            {
                *constant = new.clone();
            }
        });
    }
}

/// The top-level statements of a function, in groups that have nothing to do with each other.
struct Groups<'f> {
    func: &'f Func,
    /// What each statement uses.
    free: Vec<Vec<Value>>,
    /// The statement that defines each value, unless it is one that any piece may repeat: a
    /// constant, or what is free to work out from constants.
    owners: FxHashMap<Value, usize>,
    joined: UnionFind<usize>,
}

impl<'f> Groups<'f> {
    /// It gives none if a statement may fail or return, since those after it may rely on that.
    fn of(func: &'f Func) -> Option<Self> {
        let stmts = &func.body.stmts;
        let free: Vec<_> = stmts.iter().map(Stmt::free_values).collect();
        let (mut owners, mut joined) = (FxHashMap::default(), UnionFind::new(stmts.len()));
        for (position, stmt) in stmts.iter().enumerate() {
            let effects = Effects::of(stmt, &func.values);
            if effects.may_fail || effects.may_return {
                return None;
            }
            let mut is_repeatable = matches!(
                stmt.op,
                Op::Const(_) | Op::View(..) | Op::Map(..) | Op::Load(_) | Op::Splat(..)
            );
            for &owner in free[position].iter().filter_map(|value| owners.get(value)) {
                joined.union(owner, position);
                is_repeatable = false;
            }
            owners.extend(stmt.results.iter().filter(|_| !is_repeatable).map(|&it| (it, position)));
        }
        Some(Self { func, free, owners, joined })
    }

    /// The group that makes a result, unless any piece can.
    fn of_result(&self, result: usize) -> Option<usize> {
        let value = self.func.body.exit.operands[result].as_value()?;
        Some(self.joined.find(*self.owners.get(&value)?))
    }

    /// Deals the results that have `sizes` into batches, keeping those of a group together.
    fn batches(&self, sizes: &FxHashMap<usize, usize>) -> Vec<Vec<usize>> {
        let total = sizes.values().copied().fold(0, usize::saturating_add);
        let enough = LEAST_PIECE_BYTES.max(total / MOST_PIECES);
        let mut firsts = FxHashMap::default();
        let mut results: Vec<_> = (0..self.func.results.len())
            .filter(|result| sizes.contains_key(result))
            .map(|result| (*firsts.entry(self.of_result(result)).or_insert(result), result))
            .collect();
        results.sort_unstable();
        let (mut batches, mut filled) = (Vec::<Vec<_>>::new(), enough);
        for group in results.chunk_by(|a, b| a.0 == b.0) {
            let bytes = group.iter().map(|it| sizes[&it.1]).fold(0, usize::saturating_add);
            if filled >= enough || bytes >= enough {
                batches.push(Vec::new());
                filled = 0;
            }
            filled = filled.saturating_add(bytes);
            batches.last_mut().expect("one was begun").extend(group.iter().map(|it| it.1));
        }
        batches
    }

    /// A function that gives just these results. It has no name yet.
    fn piece(&self, results: &[usize]) -> Func {
        let Func { body, values, span, .. } = self.func;
        let groups: FxHashSet<_> = results.iter().filter_map(|&it| self.of_result(it)).collect();
        let operands = results.iter().map(|&result| body.exit.operands[result]).collect();
        let exit = Exit { operands, ..body.exit.clone() };
        let mut needed: FxHashSet<_> =
            exit.operands.iter().copied().filter_map(Operand::as_value).collect();
        let mut stmts = Vec::new();
        for (position, stmt) in body.stmts.iter().enumerate().rev() {
            if groups.contains(&self.joined.find(position))
                || stmt.results.iter().any(|result| needed.contains(result))
            {
                needed.extend(&self.free[position]);
                stmts.push(stmt.clone());
            }
        }
        stmts.reverse();
        let results = results.iter().map(|&result| self.func.results[result].clone()).collect();
        let mut piece =
            Func { span: *span, results, body: Block { stmts, exit }, ..Func::default() };
        Subst::default().renew_block(&mut piece.body, Some(values), &mut piece.values);
        piece
    }
}
