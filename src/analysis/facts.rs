//! What is known about integers at a point in a function: definitions, ranges and inequalities.
//!
//! A walk feeds statements in order to [`Facts::learn`] and brackets blocks with [`Facts::enter`]
//! and [`Facts::leave`]. Inequalities hold over the true integers, so one is recorded only where
//! wrapping cannot make it false. `prove.rs` draws conclusions from them.

use super::{Cost, Interval};
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// A definition with more atoms than this stays opaque, so that chains do not grow without bound.
const MOST_ATOMS: usize = 24;

/// How far into `and`, `or` and `not` a condition is read.
const CONDITION_DEPTH: usize = 8;

/// How a `bool` was computed.
#[derive(Clone, Debug)]
pub enum Condition {
    /// A comparison of two `i64`s.
    Compare(ScalarOp, Expr, Expr),
    /// Both are true, whether or not the second was evaluated.
    And(Operand, Operand),
    /// Either is true, whether or not the second was evaluated.
    Or(Operand, Operand),
    /// It is false.
    Not(Operand),
}

/// What holds for an `i64` value wherever it is visible.
#[derive(Clone, Debug)]
pub(super) struct Known {
    /// Later definitions rank higher. A value's bounds mention only values of lower rank.
    pub rank: usize,
    pub interval: Interval,
    /// Expressions that are not negative.
    pub bounds: Vec<Expr>,
    /// For a loop's variable, whether the loop runs each time that it is reached.
    pub is_entered: bool,
}

/// What is known about integers at the current point of a walk.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub(super) known: FxHashMap<Value, Known>,
    /// Expressions that are not negative here, by their atom of highest rank.
    pub(super) assumed: FxHashMap<Atom, Vec<Expr>>,
    /// The keys of `assumed`, in the order that they were added to.
    pub(super) trail: Vec<Atom>,
    /// Products of sizes that count the elements of a parameter, and so are no larger than one size.
    pub(super) counts: FxHashSet<Vec<Atom>>,
    next_rank: usize,
    definitions: Subst,
    conditions: FxHashMap<Value, Condition>,
}

/// The point to go back to on leaving a block.
pub struct Scope(usize);

impl Scope {
    /// The start of the function.
    pub(super) const FUNCTION: Scope = Scope(0);
}

impl Facts {
    /// What the signature says.
    pub fn new(func: &Func) -> Self {
        let mut facts = Self::default();
        for &size in &func.sizes {
            let least = i128::from(func.values[size].least.unwrap_or(0));
            facts.record(size, Interval::new(least, least + i128::from(Fault::MOST_BYTES)), vec![]);
        }
        for &param in func.params.iter().filter(|&&param| func.values[param].ty == Type::INDEX) {
            facts.record(param, Interval::ANY, vec![]);
        }
        for &param in &func.params {
            let is_plain = |size: &Expr| match size.as_value() {
                Some(size) => func.values[size].least.is_some_and(|least| least >= 0),
                None => size.as_constant().is_some_and(|size| size > 0),
            };
            let shape = func.values.shape(param);
            if shape.iter().all(is_plain) {
                let mut sizes: Vec<_> = shape.iter().filter_map(Expr::as_atom).cloned().collect();
                sizes.sort();
                facts.counts.insert(sizes);
            }
        }
        facts
    }

    /// What holds for each value of a function wherever it is visible.
    pub fn of_definitions(func: &Func) -> Self {
        let mut facts = Self::new(func);
        facts.learn_block(&func.body, &func.values);
        facts
    }

    /// Adds what holds for each value of a block wherever it is visible.
    pub fn learn_block(&mut self, block: &Block, values: &Values) {
        let outer = Scope(self.trail.len());
        for stmt in &block.stmts {
            self.learn_inside(stmt, values);
            self.learn(stmt, values);
        }
        self.leave(outer);
    }

    /// As [`learn_block`](Self::learn_block), for all that a statement defines inside.
    pub fn learn_inside(&mut self, stmt: &Stmt, values: &Values) {
        for (position, inner) in stmt.op.blocks().iter().enumerate() {
            let scope = self.enter(&stmt.op, position, values);
            self.learn_block(inner, values);
            self.leave(scope);
        }
    }

    /// How often to plan for an axis to run: as often as it can, or by a guess if only the run
    /// can tell. It is at least 1.
    pub fn trips(&self, axis: &Axis) -> i64 {
        let most = || self.interval(&axis.size()).greatest.max(1) as i64;
        if self.is_bounded(axis) { most() } else { Cost::GUESSED_TRIPS }
    }

    /// Whether [`trips`](Self::trips) is a bound, and not a guess.
    pub fn is_bounded(&self, axis: &Axis) -> bool {
        let limit = if axis.size().as_constant().is_some() { i64::MAX } else { i32::MAX.into() };
        self.interval(&axis.size()).greatest <= limit.into()
            && self.cannot_wrap(&axis.start)
            && self.cannot_wrap(&axis.end)
    }

    /// Replaces each value that is a sum, product, minimum or the like by its definition.
    pub fn resolve(&self, expr: &Expr, values: &Values) -> Expr {
        self.definitions.expr(expr, values)
    }

    /// The substitution that [`resolve`](Self::resolve) applies.
    pub fn definitions(&self) -> &Subst {
        &self.definitions
    }

    /// How a `bool` was computed, if that says anything about integers.
    pub fn condition(&self, operand: Operand) -> Option<&Condition> {
        self.conditions.get(&operand.as_value()?)
    }

    /// The expressions that are all non-negative exactly when a `bool` is true, if there are such.
    pub fn conjuncts(&self, operand: Operand) -> Option<Vec<Expr>> {
        let (mut pending, mut found) = (vec![operand], Vec::new());
        for _ in 0..1 << CONDITION_DEPTH {
            let Some(next) = pending.pop() else { return Some(found) };
            match self.condition(next)? {
                Condition::And(first, second) => pending.extend([*second, *first]),
                Condition::Compare(op, a, b) => found.extend(self.inequalities(*op, a, b, true)?),
                Condition::Or(..) | Condition::Not(_) => return None,
            }
        }
        None
    }

    /// Whether the loop of this variable runs at least once each time that it is reached.
    pub fn is_entered(&self, var: Value) -> bool {
        self.known.get(&var).is_some_and(|known| known.is_entered)
    }

    /// Whether the walk came to the definition of `value` after that of `other`, or cannot tell.
    pub(super) fn is_later(&self, value: Value, other: Value) -> bool {
        let rank = |value| self.known.get(&value).map(|known| known.rank);
        rank(value).is_none_or(|later| Some(later) > rank(other))
    }

    /// Adds what holds after a statement.
    pub fn learn(&mut self, stmt: &Stmt, values: &Values) {
        match (&stmt.op, &stmt.results[..]) {
            (Op::Check(check), _) if values.lanes_of(&check.a).is_none() => {
                let (a, b) = (self.resolve(&check.a, values), self.resolve(&check.b, values));
                if self.cannot_wrap(&a) && self.cannot_wrap(&b) {
                    check.fault.conditions(&a, &b).into_iter().for_each(|each| self.assume(each));
                }
            }
            (Op::If(condition, blocks), []) if blocks[0].exit.returns != blocks[1].exit.returns => {
                self.assume_condition(*condition, blocks[1].exit.returns, CONDITION_DEPTH);
            }
            (op, &[result]) if values[result].ty == Type::scalar(Elem::Bool) => {
                if let Some(condition) = self.read_condition(op, values) {
                    self.conditions.insert(result, condition);
                }
            }
            (op, results) => {
                for &result in results.iter().filter(|&&result| values[result].ty == Type::INDEX) {
                    self.learn_integer(result, op, values);
                }
            }
        }
    }

    /// Adds what holds inside one of an op's blocks.
    pub fn enter(&mut self, op: &Op, block: usize, values: &Values) -> Scope {
        let scope = Scope(self.trail.len());
        match op {
            Op::Stage(nest) | Op::Reduce(_, nest) => {
                nest.axes.iter().for_each(|axis| self.enter_axis(axis, 1, values));
            }
            Op::For(each) => {
                self.enter_axis(&each.axis, each.step.as_constant().unwrap_or(1), values);
                for carried in &each.carried {
                    self.record(carried.param, Interval::ANY, vec![]);
                }
            }
            Op::If(condition, _) => self.assume_condition(*condition, block == 0, CONDITION_DEPTH),
            _ => {}
        }
        scope
    }

    /// Asks a question of what holds inside loops over `axes`.
    pub fn within<'a, T>(
        &mut self,
        axes: impl IntoIterator<Item = &'a Axis>,
        values: &Values,
        ask: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let scope = Scope(self.trail.len());
        axes.into_iter().for_each(|axis| self.enter_axis(axis, 1, values));
        let answer = ask(self);
        self.leave(scope);
        answer
    }

    /// Forgets what held only inside a block.
    pub fn leave(&mut self, scope: Scope) {
        for atom in self.trail.split_off(scope.0) {
            self.assumed.get_mut(&atom).and_then(Vec::pop);
        }
    }

    fn enter_axis(&mut self, axis: &Axis, step: i64, values: &Values) {
        let (start, end) = (self.resolve(&axis.start, values), self.resolve(&axis.end, values));
        let (from, to) = (self.interval(&start), self.interval(&end));
        // Wrapping lowers a number that is too great and raises one that is too small, so each
        // bound can be trusted unless it may have wrapped toward the outside of the range.
        let has_lower = from.greatest <= Interval::ANY.greatest;
        let has_upper = to.least >= Interval::ANY.least;
        let interval = Interval::new(from.wrapped().least, to.wrapped().greatest - 1);
        let var = Expr::from(axis.var);
        let last = match (&end - &start).as_constant() {
            Some(size) if size > 0 && step > 1 && from.fits() && to.fits() => {
                &start + (size - 1) / step * step
            }
            _ => &end - 1,
        };
        let mut bounds = Vec::new();
        bounds.extend((has_lower && is_modest(&start)).then(|| &var - &start));
        bounds.extend((has_upper && is_modest(&end)).then(|| &last - &var));
        let is_bounded = bounds.len() == 2;
        let is_entered = self.decide(ScalarOp::Lt, &start, &end) == Some(true);
        self.record(axis.var, interval, bounds);
        self.known.entry(axis.var).and_modify(|known| known.is_entered = is_entered);
        if is_bounded && !is_entered {
            self.assume(last - start);
        }
    }

    fn learn_integer(&mut self, result: Value, op: &Op, values: &Values) {
        if let Some(definition) =
            self.definition(op, values).filter(|it| !it.has_more_atoms(MOST_ATOMS))
        {
            self.record(result, self.interval(&definition).wrapped(), vec![]);
            return self.definitions.bind_expr(result, definition);
        }
        if self.definitions.binds(result) {
            // It was learnt before a rewrite changed it.
            self.definitions.bind(result, result);
        }
        let (mut interval, mut bounds) = (Interval::ANY, Vec::new());
        match op {
            Op::Map(ScalarOp::Cast(_), args) if !values.elem(args[0]).is_float() => {
                let (least, greatest) = values.elem(args[0]).integer_range();
                interval = Interval::new(least, greatest).wrapped();
            }
            Op::Map(ScalarOp::Mod, args) => {
                let divisor = self.resolve(&args[1].to_expr(), values);
                // A divisor of 0 stops the run, so it need only be known not to be negative.
                if self.cannot_wrap(&divisor) && self.proves(&divisor) {
                    interval = Interval::new(0, self.interval(&divisor).greatest);
                    bounds.push(divisor - result - 1);
                }
            }
            _ => {}
        }
        self.record(result, interval, bounds);
    }

    /// The resolved expression that an op computes, if it is index arithmetic.
    pub fn definition(&self, op: &Op, values: &Values) -> Option<Expr> {
        let (op, args) = match op {
            Op::Dim(base, axis) => return Some(values.extent(&values.shape(*base)[*axis])),
            Op::Map(op, args) if args.iter().all(|&arg| values.ty(arg) == Type::INDEX) => {
                (*op, args)
            }
            _ => return None,
        };
        let arg = |position: usize| self.resolve(&args[position].to_expr(), values);
        match op {
            ScalarOp::Copy => Some(arg(0)),
            ScalarOp::Neg => Some(-&arg(0)),
            ScalarOp::Add => Some(arg(0) + arg(1)),
            ScalarOp::Sub => Some(arg(0) - arg(1)),
            ScalarOp::Mul => Some(arg(0) * arg(1)),
            _ => {
                let function = ExprFn::ALL.into_iter().find(|function| function.op() == op)?;
                let is_total = !function.divides() || arg(1).is_divisor();
                is_total.then(|| Expr::apply(function, arg(0), arg(1)))
            }
        }
    }

    /// What an op that gives a `bool` says about integers.
    pub fn read_condition(&self, op: &Op, values: &Values) -> Option<Condition> {
        let expr = |operand: Operand| self.resolve(&operand.to_expr(), values);
        match op {
            Op::Map(ScalarOp::And, args) => Some(Condition::And(args[0], args[1])),
            Op::Map(ScalarOp::Or, args) => Some(Condition::Or(args[0], args[1])),
            Op::Map(ScalarOp::Not, args) => Some(Condition::Not(args[0])),
            Op::Map(op, args) if op.is_comparison() => {
                let on_indices = args.iter().all(|&arg| values.ty(arg) == Type::INDEX);
                on_indices.then(|| Condition::Compare(*op, expr(args[0]), expr(args[1])))
            }
            Op::If(first, blocks)
                if blocks.iter().all(|b| !b.exit.returns && b.exit.operands.len() == 1) =>
            {
                match [0, 1].map(|side| blocks[side].exit.operands[0]) {
                    [second, no] if no == false.into() => Some(Condition::And(*first, second)),
                    [yes, second] if yes == true.into() => Some(Condition::Or(*first, second)),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn assume_condition(&mut self, operand: Operand, holds: bool, depth: usize) {
        let Some(depth) = depth.checked_sub(1) else { return };
        match (self.condition(operand).cloned(), holds) {
            (Some(Condition::Not(inner)), _) => self.assume_condition(inner, !holds, depth),
            (Some(Condition::And(a, b)), true) | (Some(Condition::Or(a, b)), false) => {
                self.assume_condition(a, holds, depth);
                self.assume_condition(b, holds, depth);
            }
            (Some(Condition::Compare(op, a, b)), _) => {
                let inequalities = self.inequalities(op, &a, &b, holds).unwrap_or_default();
                inequalities.into_iter().for_each(|each| self.assume(each));
            }
            _ => {}
        }
    }

    /// The expressions that are all non-negative exactly when a comparison gives `outcome`.
    pub(super) fn inequalities(
        &self,
        op: ScalarOp,
        a: &Expr,
        b: &Expr,
        outcome: bool,
    ) -> Option<Vec<Expr>> {
        use ScalarOp::*;
        if !self.cannot_wrap(a) || !self.cannot_wrap(b) {
            return None;
        }
        match (op, outcome) {
            (Lt, true) | (Ge, false) => Some(vec![b - a - 1]),
            (Le, true) | (Gt, false) => Some(vec![b - a]),
            (Gt, true) | (Le, false) => Some(vec![a - b - 1]),
            (Ge, true) | (Lt, false) => Some(vec![a - b]),
            (Eq, true) | (Ne, false) => Some(vec![a - b, b - a]),
            _ => None,
        }
    }

    fn assume(&mut self, natural: Expr) {
        if let Some(atom) = self.leading_atom(&natural).cloned() {
            self.assumed.entry(atom.clone()).or_default().push(natural);
            self.trail.push(atom);
        }
    }

    fn record(&mut self, value: Value, interval: Interval, bounds: Vec<Expr>) {
        self.next_rank += 1;
        self.known
            .insert(value, Known { rank: self.next_rank, interval, bounds, is_entered: false });
    }
}

/// The sum of the magnitudes of an expression's coefficients.
pub(super) fn weight(expr: &Expr) -> i128 {
    let coefficients = expr.terms().iter().map(|term| term.coefficient);
    coefficients.chain([expr.constant_term()]).map(|c| i128::from(c).abs()).sum()
}

/// Whether a few such expressions can be added without their coefficients wrapping.
pub(super) fn is_modest(expr: &Expr) -> bool {
    weight(expr) < 1 << 60
}
