//! Common subexpression elimination: a statement that repeats a visible one is replaced by it.

use super::{Context, Pass, Run};
use crate::analysis::Effects;
use crate::ir::*;
use crate::transform::{Rewriter, Rule, rewrite};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub const PASS: Pass = Pass::new(
    "cse",
    "Reuse the results of earlier statements that compute the same",
    Run::Func(|func, _: &mut Context| rewrite(func, &mut Cse::default())),
);

/// An op with no blocks, in a form that can be hashed.
#[derive(PartialEq, Eq, Hash)]
enum Computation {
    Map(ScalarOp, Operands),
    Named(&'static str, Operands, String),
    Const(Constant, Type),
    View(Value, Shape),
    Load(Value, Vec<Expr>, Option<Value>),
    LoadSlice(Slice),
    Check(Check),
    Splat(Operand, u16),
    Horizontal(Combiner, Operand),
}

/// A computation, and the version of each buffer that it read.
type Key = (Computation, SmallVec<[usize; 2]>);

#[derive(Default)]
struct Cse {
    /// The results of each computation, and the block that they are visible in.
    available: FxHashMap<Key, (Operands, usize)>,
    /// For each block entered so far, whether the walk is still inside it.
    is_open: Vec<bool>,
    /// The blocks that the walk is inside, innermost last.
    open: Vec<usize>,
    /// Grows each time that a buffer may be stored to.
    versions: FxHashMap<Value, usize>,
}

impl Rule for Cse {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        // A loop's stores come before its loads too, from the second iteration on.
        if matches!(stmt.op, Op::For(_) | Op::While(_)) {
            self.invalidate(&stmt, r.values);
        }
        Some(stmt)
    }

    fn open_block(&mut self) {
        self.open.push(self.is_open.len());
        self.is_open.push(true);
    }

    fn close_block(&mut self) {
        self.is_open[self.open.pop().expect("blocks nest")] = false;
    }

    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        let Some(key) = self.key(&stmt, r.values) else {
            if stmt.op.blocks().is_empty() {
                self.invalidate(&stmt, r.values);
            }
            return r.keep(stmt);
        };
        if let Some((earlier, _)) = self.available.get(&key).filter(|found| self.is_open[found.1]) {
            return r.replace(&stmt.results, earlier);
        }
        let results = stmt.results.iter().map(|&result| result.into()).collect();
        self.available.insert(key, (results, self.open[self.open.len() - 1]));
        r.keep(stmt);
    }
}

impl Cse {
    fn invalidate(&mut self, stmt: &Stmt, values: &Values) {
        for buffer in Effects::of(stmt, values).writes {
            *self.versions.entry(buffer).or_default() += 1;
        }
    }

    fn key(&self, stmt: &Stmt, values: &Values) -> Option<Key> {
        let computation = match &stmt.op {
            Op::Map(op, args) => Computation::Map(*op, args.clone()),
            Op::Named(named) => {
                Computation::Named(named.def.name, named.args.clone(), format!("{:?}", named.attrs))
            }
            Op::Const(constant) => Computation::Const(constant.clone(), values.ty(stmt.result())),
            Op::View(base, shape) => Computation::View(*base, shape.clone()),
            Op::Load(access) => Computation::Load(access.base, access.indices.clone(), access.mask),
            Op::LoadSlice(slice) => Computation::LoadSlice(slice.clone()),
            Op::Check(check) => Computation::Check(check.clone()),
            Op::Splat(arg, lanes) => Computation::Splat(*arg, *lanes),
            Op::Horizontal(combiner, arg) => Computation::Horizontal(*combiner, *arg),
            _ => return None,
        };
        let mut versions = SmallVec::new();
        stmt.op.direct_uses(|value| {
            if values[value].ty.is_buffer() {
                versions.push(self.versions.get(&value).copied().unwrap_or(0));
            }
        });
        Some((computation, versions))
    }
}
