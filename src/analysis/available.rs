//! Available expressions, by value numbering: which statements repeat an earlier one whose results
//! are still visible and whose buffers have not changed since.

use super::visit::{Scopes, Visitor, visit};
use super::{Contents, Effects, Facts, Region, StmtId};
use crate::ir::ops::Attr;
use crate::ir::*;
use cranelift_entity::SecondaryMap;
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::mem::{Discriminant, discriminant};

/// A statement that computes what an earlier one did.
#[derive(Clone, Copy, Debug)]
pub struct Repeat<'f> {
    /// The statement.
    pub id: StmtId,
    /// The earlier one.
    pub original_id: StmtId,
    /// The earlier one itself.
    pub original: &'f Stmt,
}

impl<'f> Repeat<'f> {
    /// Those of `func` in order, leaving out any inside another.
    pub fn all(func: &'f Func) -> Vec<Self> {
        Numbering::run(func, None).repeats
    }
}

/// The statements whose results a repeat of them, just before the statement `at`, could use.
pub(super) fn available_before(func: &Func, at: StmtId) -> Vec<StmtId> {
    let mut available = Numbering::run(func, Some(at)).snapshot;
    available.sort_unstable();
    available
}

struct Computed<'f> {
    id: StmtId,
    stmt: &'f Stmt,
    /// That of its [`Token`]s.
    hash: u64,
    scope: usize,
    time: usize,
}

struct Numbering<'f> {
    values: &'f Values,
    /// The statements that were no repeats, and the position of the latest with each hash. The
    /// table is kept that small to stay in cache.
    computed: Vec<Computed<'f>>,
    latest: HashTable<u32>,
    /// Room for the tokens of one statement, to save allocating it for each.
    spare: Vec<Token<'f>>,
    /// The earlier value that each result of a repeat equals.
    leaders: SecondaryMap<Value, Option<Value>>,
    contents: Contents,
    scopes: Scopes,
    repeats: Vec<Repeat<'f>>,
    snapshot_at: Option<StmtId>,
    snapshot: Vec<StmtId>,
}

impl<'f> Visitor<'f> for Numbering<'f> {
    fn enter(&mut self, id: StmtId, stmt: &'f Stmt, facts: &Facts) {
        if self.snapshot_at == Some(id) {
            let latest = self.latest.iter().map(|&at| &self.computed[at as usize]);
            let available = latest.filter(|it| self.is_available(it, facts));
            self.snapshot = available.map(|it| it.id).collect();
        }
        self.contents.enter(stmt, facts, self.values);
    }

    fn open_block(&mut self) {
        self.scopes.open();
        self.contents.open_block();
    }

    fn close_block(&mut self, _: &Exit, _: &Facts) {
        self.scopes.close();
        self.contents.close_block();
    }

    fn leave(&mut self, id: StmtId, stmt: &'f Stmt, facts: &Facts) {
        self.contents.leave(stmt, facts, self.values);
        if !self.is_expression(stmt) {
            return;
        }
        let mut tokens = std::mem::take(&mut self.spare);
        tokens = self.tokens(stmt, facts, tokens);
        let hash = FxBuildHasher.hash_one(&tokens);
        let namesake = self.latest.find(hash, |&at| self.computed[at as usize].hash == hash);
        let found = namesake.map(|&at| &self.computed[at as usize]).filter(|earlier| {
            self.is_available(earlier, facts)
                && self.tokens(earlier.stmt, facts, Vec::with_capacity(tokens.len())) == tokens
        });
        let found = found.map(|earlier| (earlier.id, earlier.stmt));
        self.spare = tokens;
        let Some((original_id, original)) = found else {
            let (scope, time) = (self.scopes.current(), self.contents.now());
            return self.record(Computed { id, stmt, hash, scope, time });
        };
        for (&result, &leader) in stmt.results.iter().zip(&original.results) {
            self.leaders[result] = Some(leader);
        }
        self.repeats.truncate(self.repeats.partition_point(|repeat| repeat.id < id));
        self.repeats.push(Repeat { id, original_id, original });
    }
}

impl<'f> Numbering<'f> {
    fn run(func: &'f Func, snapshot_at: Option<StmtId>) -> Self {
        let mut numbering = Self {
            values: &func.values,
            computed: Vec::with_capacity(func.body.stmts.len()),
            latest: HashTable::with_capacity(func.body.stmts.len()),
            spare: Vec::new(),
            leaders: SecondaryMap::new(),
            contents: Contents::default(),
            scopes: Scopes::default(),
            repeats: Vec::new(),
            snapshot_at,
            snapshot: Vec::new(),
        };
        visit(func, &mut numbering);
        numbering
    }

    fn record(&mut self, new: Computed<'f>) {
        let hash_of = |&at: &u32| self.computed[at as usize].hash;
        let entry = self.latest.entry(new.hash, |at| hash_of(at) == new.hash, hash_of);
        entry.insert(self.computed.len() as u32);
        self.computed.push(new);
    }

    /// Whether a second run of a statement would do nothing but give the same results.
    fn is_expression(&self, stmt: &Stmt) -> bool {
        match &stmt.op {
            Op::Alloc(_) | Op::Store(..) | Op::StoreSlice(..) => false,
            op if op.blocks().is_empty() && !matches!(op, Op::Call(_)) => true,
            _ => {
                let effects = Effects::of(stmt, self.values);
                effects.writes.is_empty() && !effects.may_return
            }
        }
    }

    fn is_available(&self, computed: &Computed, facts: &Facts) -> bool {
        let Computed { stmt, scope, time, .. } = *computed;
        let mut is_available = self.scopes.is_open(scope);
        let mut read = |region: Region| {
            is_available = is_available && !self.contents.has_changed(&region, time, facts)
        };
        if stmt.op.blocks().is_empty() {
            Region::touched(&stmt.op, facts, self.values, |_, region| read(region));
        } else {
            let buffers = Effects::of(stmt, self.values).reads.into_iter();
            buffers.for_each(|buffer| read(Region::whole(buffer, facts, self.values)));
        }
        is_available
    }

    /// Spells a statement, in place of what `tokens` holds.
    fn tokens(&self, stmt: &'f Stmt, facts: &Facts, mut tokens: Vec<Token<'f>>) -> Vec<Token<'f>> {
        tokens.clear();
        let mut speller = Speller { numbering: self, facts, own: FxHashMap::default(), tokens };
        speller.stmt(stmt);
        speller.tokens
    }
}

/// Statements are spelt with the same tokens if they differ only in names, and in claims on accesses.
#[derive(PartialEq, Eq, Hash)]
enum Token<'f> {
    Op(Discriminant<Op>),
    ScalarOp(ScalarOp),
    Operand(Operand),
    Expr(Expr),
    Number(u64),
    Text(&'f str),
    Constant(&'f Constant),
    Scope(&'f WeightName),
    End,
}

struct Speller<'a, 'f> {
    numbering: &'a Numbering<'f>,
    facts: &'a Facts,
    /// The values that the statement defines, numbered from past the function's last.
    own: FxHashMap<Value, Value>,
    tokens: Vec<Token<'f>>,
}

impl<'f> Speller<'_, 'f> {
    fn stmt(&mut self, stmt: &'f Stmt) {
        let values = self.numbering.values;
        self.head(&stmt.op);
        let first = self.tokens.len();
        stmt.op.parts(|part| match part {
            Part::Operand(operand) => self.operand(*operand),
            Part::Value(value) => self.operand((*value).into()),
            Part::Expr(expr) => self.expr(&self.facts.resolve(expr, values), &[]),
            Part::Binder(value) => self.define(*value),
            Part::Block(block) => self.block(block),
        });
        if matches!(stmt.op, Op::Map(op, _) if op.is_commutative()) {
            self.tokens[first..].sort_by_key(|token| match token {
                Token::Operand(operand) => operand.as_value(),
                _ => None,
            });
        }
        for &result in &stmt.results {
            self.tokens.push(Token::Number(values.elem(result) as u64));
            values.shape(result).iter().for_each(|size| self.expr(size, &stmt.results));
        }
    }

    /// Spells what is not among an op's parts.
    fn head(&mut self, op: &'f Op) {
        use Token::{Number, Text};
        let tokens = &mut self.tokens;
        tokens.push(Token::Op(discriminant(op)));
        match op {
            Op::Map(op, _) => tokens.push(Token::ScalarOp(*op)),
            Op::Horizontal(by, _) | Op::Reduce(by, _) => tokens.push(Token::ScalarOp(by.op())),
            Op::Const(constant) => tokens.push(Token::Constant(constant)),
            Op::Alloc(alloc) => tokens.push(Number(alloc.zeroed.into())),
            Op::Dim(_, axis) => tokens.push(Number(*axis as u64)),
            Op::Splat(_, lanes) => tokens.push(Number((*lanes).into())),
            Op::Check(check) => tokens.push(Number(check.fault as u64)),
            Op::For(each) => tokens.push(Number(each.reverse.into())),
            Op::Call(call) => tokens.extend([Text(&call.callee), Token::Scope(&call.scope)]),
            Op::LoadSlice(slice) | Op::StoreSlice(slice, _) => tokens.extend(
                slice.subscripts.iter().map(|it| Number(matches!(it, Subscript::At(_)).into())),
            ),
            Op::Named(named) => {
                tokens.push(Text(named.def.name));
                tokens.extend(named.attrs.iter().flat_map(|(key, attr)| match attr {
                    Attr::Int(_) | Attr::Ints(_) => [Text(key), Number(attr.exprs().len() as u64)],
                    Attr::Float(number) => [Text(key), Number(number.to_bits())],
                    Attr::Bool(flag) => [Text(key), Number((*flag).into())],
                    Attr::Text(text) => [Text(key), Text(text)],
                }));
            }
            Op::View(..)
            | Op::Prefetch(..)
            | Op::Load(_)
            | Op::Store(..)
            | Op::Stage(_)
            | Op::While(_)
            | Op::If(..) => {}
        }
    }

    fn block(&mut self, block: &'f Block) {
        for stmt in &block.stmts {
            self.stmt(stmt);
            stmt.results.iter().for_each(|&result| self.define(result));
        }
        self.tokens.push(Token::End);
        block.exit.operands.iter().for_each(|&operand| self.operand(operand));
        self.tokens.push(Token::End);
    }

    fn define(&mut self, value: Value) {
        let number = Value::from_u32((self.numbering.values.count() + self.own.len()) as u32);
        self.own.insert(value, number);
        self.tokens.push(Token::Operand(number.into()));
    }

    fn number(&self, value: Value) -> Value {
        let leader = self.numbering.leaders[value].unwrap_or(value);
        self.own.get(&leader).copied().unwrap_or(leader)
    }

    fn operand(&mut self, operand: Operand) {
        let numbered = operand.as_value().map_or(operand, |value| self.number(value).into());
        self.tokens.push(Token::Operand(numbered));
    }

    /// A size that is one of the `results`' own tells nothing.
    fn expr(&mut self, expr: &Expr, results: &[Value]) {
        if expr.any_value(|value| results.contains(&value)) {
            return self.tokens.push(Token::End);
        }
        let numbered = match expr.any_value(|value| self.number(value) != value) {
            false => expr.clone(),
            true => expr.map_atoms(&mut |atom| match *atom {
                Atom::Value(value) => Some(self.number(value).into()),
                Atom::Dim(value, axis) => Some(Atom::Dim(self.number(value), axis).into()),
                Atom::Lanes(_) | Atom::Apply(..) => None,
            }),
        };
        self.tokens.push(Token::Expr(numbered));
    }
}
