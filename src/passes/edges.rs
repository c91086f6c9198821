//! Cuts the edges off a loop whose indices are clamped, mirrored or wrapped around, so that between
//! them it reads whole vectors.

use super::{Context, Pass, Run};
use crate::analysis::Facts;
use crate::ir::*;
use crate::transform::{Band, Rewriter, lower_stages, rewrite};

pub const PASS: Pass = Pass::new(
    "split-edges",
    "Give clamped, mirrored and periodic indices a plain loop between their edges",
    Run::Func(run),
);

/// A body with more statements than this is not worth its copies.
const MOST_STATEMENTS: usize = 400;
/// Nor is a shorter interior.
const LEAST_INTERIOR: i64 = 16;
/// Each index may lengthen a symbolic bound of the interior, until it has this many atoms.
const MOST_ATOMS: usize = 64;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    if func.has_planned_memory() {
        return;
    }
    rewrite(
        func,
        &mut Band::each_innermost(|r, band| {
            let mut levels = (0..band.levels.len()).rev();
            let Some((level, interior)) = levels.find_map(|at| Some((at, interior(r, &band, at)?)))
            else {
                return band.emit(r);
            };
            cx.passed(r.span, "cut off the edges, between which the indices are plain");
            let (whole, inner) = (&band.levels[level].axis, &interior.levels[level].axis);
            let edges = [(&whole.start, &inner.start), (&inner.end, &whole.end)];
            for (start, end) in edges.into_iter().filter(|(start, end)| start != end) {
                let mut edge = band.clone();
                edge.levels[level].axis =
                    Axis { var: whole.var, start: start.clone(), end: end.clone() };
                let mut loops = r.effects(|b| edge.emit(b));
                Subst::default().renew_block(&mut loops, None, r.values);
                r.splice(loops);
            }
            interior.emit(r);
        }),
    );
}

/// The part of a band in which the indices are linear in a level that runs along rows of memory.
fn interior(r: &mut Rewriter, band: &Band, level: usize) -> Option<Band> {
    let whole = &band.levels[level].axis;
    let is_bent = |stmt: &Stmt| {
        let last = stmt.op.access().and_then(|access| access.indices.last());
        last.is_some_and(|index| index.coefficient(whole.var).is_none())
    };
    let is_possible = Band::is_rectangular(&band.levels) && band.body.size() <= MOST_STATEMENTS;
    (is_possible && band.body.any(&mut { is_bent })).then_some(())?;
    let (axes, values) = (band.levels.iter().map(|level| &level.axis), &*r.b.values);
    r.facts.within(axes, values, |facts| facts.learn_block(&band.body, values));
    let mut local = band.vars();
    band.body.stmts.iter().for_each(|stmt| stmt.definitions(&mut |value| local.push(value)));
    let (facts, mut inside) = (&r.facts, band.clone());
    let mut cutter = Cutter { facts, values, local, loops: Vec::new(), range: whole.clone() };
    cutter.block(&mut inside.body);
    let start = facts.simplify(&cutter.range.start.at_most(&whole.end));
    let range =
        Axis { var: whole.var, end: facts.simplify(&cutter.range.end.at_least(&start)), start };
    let least = LEAST_INTERIOR.max(whole.size().as_constant().unwrap_or(0) / 2);
    let is_long = facts.interval(&range.size()).greatest >= least.into();
    let is_exact = facts.cannot_wrap(&whole.start) && facts.cannot_wrap(&whole.end);
    inside.levels[level].axis = range;
    (is_long && is_exact && !inside.body.any(&mut { is_bent })).then_some(inside)
}

struct Cutter<'a> {
    facts: &'a Facts,
    values: &'a Values,
    /// The values that the band defines, which no bound of the range may mention.
    local: Vec<Value>,
    /// The loops in the band's body that are around the current statement.
    loops: Vec<Axis>,
    /// Where all that has been assumed so far holds.
    range: Axis,
}

impl Cutter<'_> {
    fn block(&mut self, block: &mut Block) {
        for stmt in &mut block.stmts {
            let depth = self.loops.len();
            match &stmt.op {
                Op::For(each) => self.loops.push(each.axis.clone()),
                Op::Reduce(_, nest) => self.loops.extend_from_slice(&nest.axes),
                _ => {}
            }
            for index in stmt.op.access_mut().into_iter().flat_map(|access| &mut access.indices) {
                *index = self.straighten(index);
            }
            stmt.op.blocks_mut().iter_mut().for_each(|inner| self.block(inner));
            self.loops.truncate(depth);
        }
    }

    /// What an index comes to between the edges.
    fn straighten(&mut self, index: &Expr) -> Expr {
        index.map_atoms(&mut |atom| {
            let Atom::Apply(function, args) = atom else { return None };
            let [a, b] = args.each_ref().map(|arg| self.straighten(arg));
            Some(self.decide(*function, &a, &b).unwrap_or_else(|| Expr::apply(*function, a, b)))
        })
    }

    /// The operand that moves fastest, once the range is cut to where the function gives it.
    fn decide(&mut self, function: ExprFn, a: &Expr, b: &Expr) -> Option<Expr> {
        let speed = |expr: &Expr| {
            let slope = expr.coefficient(self.range.var)?.as_constant()?;
            self.facts.cannot_wrap(expr).then_some((slope.unsigned_abs(), slope))
        };
        let (moving, other) = if speed(a)? > speed(b)? { (a, b) } else { (b, a) };
        match function {
            ExprFn::Min => self.assume(other - moving)?,
            ExprFn::Max => self.assume(moving - other)?,
            ExprFn::Mod if moving == a => self.assume(a.clone()).and(self.assume(b - a - 1))?,
            _ => return None,
        }
        Some(moving.clone())
    }

    /// Cuts the range to where an expression is not negative, in any iteration of the inner loops.
    fn assume(&mut self, mut natural: Expr) -> Option<()> {
        if [&self.range.start, &self.range.end].iter().any(|it| it.has_more_atoms(MOST_ATOMS)) {
            return None;
        }
        let is_exact = |expr: &Expr| self.facts.cannot_wrap(expr).then_some(());
        for Axis { var, start, end } in self.loops.iter().rev() {
            let worst = match natural.coefficient(*var)?.as_constant()? {
                0 => continue,
                1.. => start.clone(),
                _ => end - 1,
            };
            is_exact(&natural).and(is_exact(start)).and(is_exact(end))?;
            natural = natural.replace(*var, &worst);
        }
        let (slope, rest) = natural.split_linear(&Atom::Value(self.range.var))?;
        is_exact(&natural).and(is_exact(&rest)).and(is_exact(&(-&rest + 1)))?;
        let is_local = rest.any_value(|value| self.local.contains(&value));
        (!is_local && self.values.lanes_of(&rest).is_none()).then_some(())?;
        match slope.as_constant()? {
            0 => return None,
            slope @ 1.. => self.range.start = self.range.start.at_least(-&rest.floor_div(slope)),
            slope => {
                self.range.end = self.range.end.at_most(rest.floor_div(slope.checked_neg()?) + 1)
            }
        }
        Some(())
    }
}
