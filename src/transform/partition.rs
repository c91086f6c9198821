//! Cuts a stage that only chooses between sources by position, as padding and concatenation do,
//! into one nest of loops for each box in which the choice is the same.

use super::stages::{allocate_results, fill};
use crate::analysis::{Effects, Facts};
use crate::ir::*;

/// A stage with more statements than this is not worth its copies.
const MOST_STATEMENTS: usize = 400;

/// A stage's points, as boxes that need no branch.
pub struct Partition {
    axes: Vec<Axis>,
    /// Of two boxes that one branch parts, that in which it is taken comes last.
    boxes: Vec<Nest>,
}

impl Partition {
    /// Cuts a stage, if it has such a choice. `facts` must know the values in it.
    pub fn of(stmt: &Stmt, facts: &Facts, values: &Values) -> Option<Self> {
        let Op::Stage(stage) = &stmt.op else { return None };
        let ends_in_choice = matches!(stage.body.stmts.last()?.op, Op::If(..));
        if !ends_in_choice
            || stage.body.size() > MOST_STATEMENTS
            || Effects::of(stmt, values).may_fail
        {
            return None;
        }
        let mut inner = Vec::new();
        stmt.definitions(&mut |value| inner.push(value));
        let mut boxes = Vec::new();
        Cutter { facts, values, inner }.cut(stage.clone(), &mut boxes);
        (boxes.len() > 1).then(|| Self { axes: stage.axes.clone(), boxes })
    }

    /// Appends the loops, and makes the stage's `results` the buffers that they fill.
    pub fn emit(self, b: &mut Builder, results: &[Value]) {
        allocate_results(b, results);
        for part in self.boxes {
            let mut loops = b.effects(|b| fill(b, results, &self.axes, part));
            Subst::default().renew_block(&mut loops, None, b.values);
            b.splice(loops);
        }
    }
}

struct Cutter<'a> {
    facts: &'a Facts,
    values: &'a Values,
    /// The values that the stage defines.
    inner: Vec<Value>,
}

/// A condition that holds on one side of a position of an axis.
struct Side {
    axis: usize,
    /// The first position of the upper side.
    position: Expr,
    is_upper: bool,
}

impl Cutter<'_> {
    fn cut(&self, mut nest: Nest, boxes: &mut Vec<Nest>) {
        let Some((sides, [then, otherwise])) = self.choice(&nest) else { return boxes.push(nest) };
        for Side { axis, position, is_upper } in sides {
            let mut outside = Nest { axes: nest.axes.clone(), body: otherwise.clone() };
            let (inside, other) = (&mut nest.axes[axis], &mut outside.axes[axis]);
            let position =
                self.facts.simplify(&position.at_least(&inside.start).at_most(&inside.end));
            match is_upper {
                true => (inside.start, other.end) = (position.clone(), position),
                false => (inside.end, other.start) = (position.clone(), position),
            }
            self.cut(outside, boxes);
        }
        self.cut(Nest { axes: nest.axes, body: then }, boxes);
    }

    /// The sides on all of which the body's branch is taken, and the body with each outcome.
    fn choice(&self, Nest { axes, body }: &Nest) -> Option<(Vec<Side>, [Block; 2])> {
        let (last, before) = body.stmts.split_last()?;
        let Op::If(condition, branches) = &last.op else { return None };
        let is_arithmetic = |stmt: &Stmt| {
            matches!(stmt.op, Op::Map(..)) && self.values[stmt.result()].ty.form == Form::Scalar
        };
        let yields_it =
            last.results.iter().map(|&it| Operand::from(it)).eq(body.exit.operands.iter().copied());
        (yields_it && before.iter().all(is_arithmetic)).then_some(())?;
        let side = |natural: &Expr| {
            let axis = axes.iter().position(|axis| natural.uses(axis.var))?;
            let (slope, rest) = natural.split_linear(&Atom::Value(axes[axis].var))?;
            let (position, is_upper) = match slope.as_constant()? {
                1 => (-&rest, true),
                -1 => (rest + 1, false),
                _ => return None,
            };
            let is_outer = !position.any_value(|value| self.inner.contains(&value));
            (is_outer && self.facts.cannot_wrap(&position)).then_some(Side {
                axis,
                position,
                is_upper,
            })
        };
        let sides = self.facts.conjuncts(*condition)?.iter().map(side).collect::<Option<_>>()?;
        let outcome = |branch: &Block| Block {
            stmts: [before, &branch.stmts].concat(),
            exit: branch.exit.clone(),
        };
        Some((sides, branches.each_ref().map(outcome)))
    }
}
