//! Generic traversal. [`Op::parts`] is the only code that knows where each op keeps what.

use super::{Access, Block, Expr, Op, Operand, Stmt, Subscript, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::sync::Arc;

macro_rules! parts {
    ($(#[$doc:meta])* $Part:ident, $parts:ident, $sizes:expr, $exprs:ident, $($mut:tt)?) => {
        $(#[$doc])*
        pub enum $Part<'a> {
            /// An operand that it reads.
            Operand(&'a $($mut)? Operand),
            /// A value that it uses, where no literal could stand: memory or a mask.
            Value(&'a $($mut)? Value),
            /// A size, bound or index.
            Expr(&'a $($mut)? Expr),
            /// A value that it defines for its own blocks and later bounds.
            Binder(&'a $($mut)? Value),
            /// A block.
            Block(&'a $($mut)? Block),
        }

        impl Op {
            /// Visits each of its direct parts. A binder comes before all that can see it.
            pub fn $parts<'a>(&'a $($mut)? self, mut visit: impl FnMut($Part<'a>)) {
                use $Part as P;
                macro_rules! each {
                    ($kind:path, $items:expr) => { for item in $items { visit($kind(item)) } };
                }
                macro_rules! access {
                    ($access:expr) => {{
                        let Access { base, indices, mask, in_bounds: _, streams: _ } = $access;
                        visit(P::Value(base));
                        each!(P::Expr, indices);
                        mask.into_iter().for_each(|mask| visit(P::Value(mask)));
                    }};
                }
                macro_rules! slice {
                    ($slice:expr) => {{
                        visit(P::Value(&$($mut)? $slice.base));
                        for subscript in &$($mut)? $slice.subscripts {
                            match subscript {
                                Subscript::At(index) => visit(P::Expr(index)),
                                Subscript::Range(start, end) => each!(P::Expr, [start, end]),
                            }
                        }
                    }};
                }
                match self {
                    Op::Map(_, args) => each!(P::Operand, args),
                    Op::Named(named) => {
                        each!(P::Operand, &$($mut)? named.args);
                        for (_, attr) in &$($mut)? named.attrs {
                            each!(P::Expr, attr.$exprs());
                        }
                    }
                    Op::Const(_) => {}
                    Op::Alloc(alloc) => each!(P::Expr, $sizes(&$($mut)? alloc.shape)),
                    Op::View(base, shape) => {
                        visit(P::Value(base));
                        each!(P::Expr, $sizes(shape));
                    }
                    Op::Dim(base, _) => visit(P::Value(base)),
                    Op::Load(access) => access!(access),
                    Op::Store(access, value) => {
                        visit(P::Operand(value));
                        access!(access);
                    }
                    Op::LoadSlice(slice) => slice!(slice),
                    Op::StoreSlice(slice, value) => {
                        visit(P::Operand(value));
                        slice!(slice);
                    }
                    Op::Check(check) => each!(P::Expr, [&$($mut)? check.a, &$($mut)? check.b]),
                    Op::Prefetch(base, offset) => {
                        visit(P::Value(base));
                        visit(P::Expr(offset));
                    }
                    Op::Splat(arg, _) | Op::Horizontal(_, arg) => visit(P::Operand(arg)),
                    Op::Stage(nest) | Op::Reduce(_, nest) => {
                        for axis in &$($mut)? nest.axes {
                            each!(P::Expr, [&$($mut)? axis.start, &$($mut)? axis.end]);
                            visit(P::Binder(&$($mut)? axis.var));
                        }
                        visit(P::Block(&$($mut)? nest.body));
                    }
                    Op::For(each) => {
                        let super::For { axis, step, carried, body, .. } = &$($mut)? **each;
                        each!(P::Expr, [&$($mut)? axis.start, &$($mut)? axis.end, step]);
                        let (inits, params): (SmallVec<_, 4>, SmallVec<_, 4>) = carried
                            .into_iter()
                            .map(|super::Carried { init, param }| (init, param))
                            .unzip();
                        each!(P::Operand, inits);
                        visit(P::Binder(&$($mut)? axis.var));
                        each!(P::Binder, params);
                        visit(P::Block(body));
                    }
                    Op::While(blocks) => each!(P::Block, &$($mut)? **blocks),
                    Op::If(condition, blocks) => {
                        visit(P::Operand(condition));
                        each!(P::Block, &$($mut)? **blocks);
                    }
                    Op::Call(call) => each!(P::Operand, &$($mut)? call.args),
                }
            }
        }
    };
}

parts! {
    /// A direct part of an op.
    Part, parts, <[Expr]>::iter, exprs,
}
parts! {
    /// A direct part of an op, to change.
    PartMut, parts_mut, Arc::make_mut, exprs_mut, mut
}

impl Op {
    /// Its blocks.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Op::Stage(nest) | Op::Reduce(_, nest) => std::slice::from_ref(&nest.body),
            Op::For(each) => std::slice::from_ref(&each.body),
            Op::While(blocks) | Op::If(_, blocks) => &**blocks,
            _ => &[],
        }
    }

    /// Its blocks, to change.
    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match self {
            Op::Stage(nest) | Op::Reduce(_, nest) => std::slice::from_mut(&mut nest.body),
            Op::For(each) => std::slice::from_mut(&mut each.body),
            Op::While(blocks) | Op::If(_, blocks) => &mut **blocks,
            _ => &mut [],
        }
    }

    /// Whether it is a loop that claims that its iterations are independent.
    pub fn is_parallel_loop(&self) -> bool {
        matches!(self, Op::For(each) if each.mode.is_parallel())
    }

    /// The access of a load or a store.
    pub fn access(&self) -> Option<&Access> {
        if let Op::Load(access) | Op::Store(access, _) = self { Some(access) } else { None }
    }

    /// The access of a load or a store, to change.
    pub fn access_mut(&mut self) -> Option<&mut Access> {
        if let Op::Load(access) | Op::Store(access, _) = self { Some(access) } else { None }
    }

    /// Visits each use of a value by the op itself, leaving out its blocks.
    pub fn direct_uses(&self, mut visit: impl FnMut(Value)) {
        self.parts(|part| match part {
            Part::Operand(Operand::Value(value)) | Part::Value(value) => visit(*value),
            Part::Expr(expr) => {
                expr.any_value(|value| {
                    visit(value);
                    false
                });
            }
            Part::Operand(_) | Part::Binder(_) | Part::Block(_) => {}
        });
    }
}

impl Stmt {
    /// Its only result.
    pub fn result(&self) -> Value {
        debug_assert_eq!(self.results.len(), 1);
        self.results[0]
    }

    /// Visits it and every statement in it, each before its own contents.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        self.op.blocks().iter().for_each(|block| block.walk(visit));
    }

    /// Whether `test` holds for it or any statement in it.
    pub fn any(&self, test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        test(self) || self.op.blocks().iter().any(|block| block.any(test))
    }

    /// Visits each use of a value, at any depth.
    pub fn uses(&self, visit: &mut impl FnMut(Value)) {
        self.op.direct_uses(&mut *visit);
        self.op.blocks().iter().for_each(|block| block.uses(visit));
    }

    /// Visits each value that it defines, at any depth.
    pub fn definitions(&self, visit: &mut impl FnMut(Value)) {
        self.walk(&mut |stmt| {
            stmt.results.iter().copied().for_each(&mut *visit);
            stmt.op.parts(|part| {
                if let Part::Binder(value) = part {
                    visit(*value);
                }
            });
        });
    }

    /// The values from outside it that it uses, in order of first use.
    pub fn free_values(&self) -> Vec<Value> {
        let mut seen = FxHashSet::default();
        self.definitions(&mut |value| _ = seen.insert(value));
        let mut free = Vec::new();
        self.uses(&mut |value| free.extend(seen.insert(value).then_some(value)));
        free
    }

    /// Whether a `return` is in it.
    pub fn may_return(&self) -> bool {
        self.any(&mut |stmt| stmt.op.blocks().iter().any(|block| block.exit.returns))
    }
}

impl Block {
    /// Visits every statement in it, each before its own contents.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        self.stmts.iter().for_each(|stmt| stmt.walk(visit));
    }

    /// Visits every statement in it, each before its own contents, to change it.
    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Stmt)) {
        for stmt in &mut self.stmts {
            visit(stmt);
            stmt.op.blocks_mut().iter_mut().for_each(|block| block.walk_mut(visit));
        }
    }

    /// Whether `test` holds for any statement in it.
    pub fn any(&self, test: &mut impl FnMut(&Stmt) -> bool) -> bool {
        self.stmts.iter().any(|stmt| stmt.any(test))
    }

    /// Visits each use of a value, at any depth.
    pub fn uses(&self, visit: &mut impl FnMut(Value)) {
        self.stmts.iter().for_each(|stmt| stmt.uses(visit));
        self.exit.operands.iter().filter_map(|operand| operand.as_value()).for_each(visit);
    }

    /// Whether every path through it ends in a `return`. A loop may not run, so it does not count.
    pub fn always_returns(&self) -> bool {
        let returns = |stmt: &Stmt| match &stmt.op {
            Op::If(_, branches) => branches.iter().all(Block::always_returns),
            _ => false,
        };
        self.exit.returns || self.exit.operands.is_empty() && self.stmts.iter().any(returns)
    }

    /// How deeply blocks nest inside it.
    pub fn depth(&self) -> usize {
        let inner = self.stmts.iter().flat_map(|stmt| stmt.op.blocks());
        inner.map(|inner| 1 + inner.depth()).max().unwrap_or(0)
    }

    /// How many statements are in it, at any depth.
    pub fn size(&self) -> usize {
        let mut count = 0;
        self.walk(&mut |_| count += 1);
        count
    }
}
