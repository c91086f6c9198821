//! Interchange, tiling and skewing of a [`Band`] of any loops, as far as its dependences allow.
//! Bounds may depend on outer variables, as those of a triangle do.

use super::counted::{check_unordered, copy_loop, normalize};
use super::{Band, Level, Rewriter};
use crate::analysis::{Dependence, Dependences, Effects, Facts};
use crate::diag::{Diagnostic, Result};
use crate::ir::*;

/// No run gets through this many iterations, so a loop can be cut short there to bound its variable.
const ENDLESS: i64 = 1 << 56;

/// A copy of some nested loops, [normalised](normalize), with the dependences that it has.
#[derive(Clone, Debug)]
pub struct Reordering {
    /// The loops. What was computed between them is now in the body.
    pub band: Band,
    /// The dependences, before any change.
    pub dependences: Dependences,
}

impl Reordering {
    /// The loops, from `stmt` inward, that have nothing between them that cannot move inside.
    pub fn nest<'s>(stmt: &'s Stmt, values: &Values) -> Vec<&'s For> {
        let stored = Effects::of(stmt, values).writes;
        let can_sink = |stmt: &Stmt| match &stmt.op {
            Op::Load(access) => !stored.contains(&access.base),
            op => matches!(op, Op::Map(..) | Op::Dim(..)) && !ops::is_composite(stmt, values),
        };
        let as_loop = |stmt: &'s Stmt| if let Op::For(it) = &stmt.op { Some(&**it) } else { None };
        let inner = |outer: &&'s For| {
            let (last, before) = outer.body.stmts.split_last()?;
            as_loop(last).filter(|it| it.carried.is_empty() && before.iter().all(can_sink))
        };
        std::iter::successors(as_loop(stmt), inner).collect()
    }

    /// Takes apart the first `depth` loops of the [nest](Self::nest) at `stmt`.
    pub fn of(r: &mut Rewriter, stmt: &Stmt, depth: usize) -> Result<Self> {
        let Op::For(each) = &stmt.op else { unreachable!("a nest starts with a loop") };
        check_unordered(stmt, r.values)?;
        let copy = copy_loop(r, each);
        let band = take_apart(r, copy, depth)?;
        let nest = r.effects(|b| band.clone().emit(b));
        Ok(Self { dependences: Dependences::of(&nest.stmts[0], &mut r.facts, r.b.values), band })
    }

    /// Puts the levels in the `order` of their variables.
    pub fn permute(mut self, r: &Rewriter, order: &[Value], strict: bool) -> Result<Band> {
        self.check(self.dependences.against_order(order, strict), r.values)?;
        for (place, &var) in order.iter().enumerate() {
            let from = self.band.vars().iter().position(|&it| it == var).expect("it is a level");
            for outer in (place..from).rev() {
                swap(&mut self.band.levels[outer..], &r.facts).ok_or_else(irregular)?;
            }
            if self.dependences.against_parallel(var, &order[..place], order).is_some() {
                self.band.levels[place].mode = Mode::Serial;
            }
        }
        Ok(self.band)
    }

    /// Splits each level that has a size into `_tile` and `_in`, and puts the former outermost.
    pub fn tile(mut self, r: &mut Rewriter, sizes: &[Option<i64>], strict: bool) -> Result<Band> {
        let vars = self.band.vars();
        self.check(self.dependences.against_tiling(&vars, strict), r.values)?;
        let is_safe =
            |bound: &Expr| !bound.any_value(|it| vars.contains(&it)) || r.facts.cannot_wrap(bound);
        if !self.band.levels.iter().all(|it| is_safe(&it.axis.start) && is_safe(&it.axis.end)) {
            return Err(irregular());
        }
        let mut outer = Vec::new();
        for (position, size) in sizes.iter().enumerate().filter_map(|(at, it)| Some((at, (*it)?))) {
            // The tiles cover all that the level takes within one tile of the outer levels.
            let exact = self.band.levels[position].axis.clone();
            let mut around = self.band.levels[..position].iter().rev();
            let cover = around.try_fold(exact.clone(), |it, level| cover(&it, &level.axis));
            let cover = cover.ok_or_else(irregular)?;
            self.band.levels[position].axis = cover.clone();
            let mut tiles = self.band.split(r, position, size, ["tile", "in"]);
            let origin = &cover.start + Expr::from(tiles.axis.var) * size;
            let within = &mut self.band.levels[position];
            if cover.start != exact.start {
                within.axis.start = (exact.start - &origin).at_least(0);
            }
            if cover.end != exact.end {
                within.axis.end = (exact.end - &origin).at_most(size);
            }
            match tiles.mode {
                Mode::Threads => within.mode = Mode::Parallel,
                Mode::Jam | Mode::Vector => tiles.mode = Mode::Parallel,
                Mode::Serial | Mode::Parallel => {}
            }
            // Where tiles start may differ from one outer iteration to the next.
            let is_crossed = self.dependences.against_parallel(vars[position], &[], &vars);
            if is_crossed.is_some() {
                tiles.mode = Mode::Serial;
            }
            outer.push(tiles);
        }
        self.band.levels.splice(..0, outer);
        Ok(self.band)
    }

    fn check(&self, obstacle: Option<&Dependence>, values: &Values) -> Result<()> {
        let reason = Diagnostic::error("two accesses would change places");
        obstacle.map_or(Ok(()), |it| Err(self.dependences.explain(it, reason, values)))
    }

    /// Adds to each level's variable the multiples that `factors` gives of those outside it, as
    /// they are once skewed themselves. The order of iterations stays; a new variable is `_skew`.
    pub fn skew(mut self, r: &mut Rewriter, factors: &[Vec<i64>]) -> Result<Band> {
        let stub = |level: &Level| {
            Op::For(Box::new(For::new(level.axis.clone(), level.mode, Block::default())))
        };
        let mut scopes = Vec::new();
        let outcome = factors.iter().enumerate().try_for_each(|(position, multiples)| {
            let shift: Expr =
                multiples.iter().zip(self.band.vars()).map(|(&by, var)| Expr::from(var) * by).sum();
            let Axis { var, start, end } = self.band.levels[position].axis.clone();
            if !shift.is(0) {
                let name = r.values[var].name.clone().unwrap_or("i".into());
                let axis = r.axis(&format!("{name}_skew"), &start + &shift, &end + &shift);
                if !r.facts.cannot_wrap(&axis.start) || !r.facts.cannot_wrap(&axis.end) {
                    return Err(Diagnostic::error("the new bounds could overflow"));
                }
                self.band.substitute(r, var, Expr::from(axis.var) - shift);
                self.band.levels[position].axis = axis;
            } else if let Some(first) =
                start.as_constant().filter(|it| it.unsigned_abs() < ENDLESS as u64)
                && r.facts.interval(&end).greatest > (first + ENDLESS).into()
            {
                self.band.levels[position].axis.end = end.at_most(first + ENDLESS);
            }
            scopes.push(r.facts.enter(&stub(&self.band.levels[position]), 0, r.b.values));
            Ok(())
        });
        scopes.into_iter().rev().for_each(|scope| r.facts.leave(scope));
        outcome.map(|()| self.band)
    }
}

fn take_apart(r: &mut Rewriter, mut each: For, depth: usize) -> Result<Band> {
    normalize(r, &mut each)?;
    let level = Level { axis: each.axis.clone(), mode: each.mode };
    let mut body = std::mem::take(&mut each.body);
    if depth == 1 {
        return Ok(Band { levels: vec![level], body });
    }
    let Some(Stmt { op: Op::For(inner), .. }) = body.stmts.pop() else {
        unreachable!("the nest is that deep")
    };
    let scope = r.facts.enter(&Op::For(Box::new(each)), 0, r.b.values);
    body.stmts.iter().for_each(|stmt| r.facts.learn(stmt, r.b.values));
    let band = match r.facts.resolve(&inner.step, r.values).is_divisor() {
        true => take_apart(r, *inner, depth - 1),
        false => Err(Diagnostic::error("an inner loop's step may not be positive")),
    };
    r.facts.leave(scope);
    let mut band = band?;
    let is_local = |value| body.stmts.iter().any(|stmt| stmt.results.contains(&value));
    if band
        .levels
        .iter()
        .any(|it| it.axis.start.any_value(is_local) || it.axis.end.any_value(is_local))
    {
        return Err(irregular());
    }
    band.levels.insert(0, level);
    band.body.stmts.splice(..0, body.stmts);
    Ok(band)
}

fn irregular() -> Diagnostic {
    Diagnostic::error("an inner loop's bounds are not linear in the outer loops, or could overflow")
}

/// Exchanges the first two levels. The new inner one gets all the bounds that relate them.
fn swap(levels: &mut [Level], facts: &Facts) -> Option<()> {
    let (mut outer, inner) = (levels[0].axis.clone(), &levels[1].axis);
    let covering = cover(inner, &outer)?;
    let var = Expr::from(inner.var);
    let lower = operands(&inner.start, ExprFn::Max).into_iter().map(|bound| (bound, &var - bound));
    let upper =
        operands(&inner.end, ExprFn::Min).into_iter().map(|bound| (bound, bound - &var - 1));
    let related: Vec<_> = lower.chain(upper).filter(|(bound, _)| bound.uses(outer.var)).collect();
    for (bound, natural) in related {
        let (slope, rest) = natural.split_linear(&Atom::Value(outer.var))?;
        let slope = slope.as_constant()?;
        let (limit, side) = match slope {
            1.. => ((-&rest).ceil_div(slope), &mut outer.start),
            _ => (rest.floor_div(-slope) + 1, &mut outer.end),
        };
        if ![bound, &rest, &limit, &covering.start, &covering.end]
            .iter()
            .all(|it| facts.cannot_wrap(it))
        {
            return None;
        }
        *side = if slope > 0 { side.at_least(limit) } else { side.at_most(limit) };
    }
    (levels[0].axis, levels[1].axis) = (outer, covering);
    levels.swap(0, 1);
    Some(())
}

/// The operands of nested calls of `min` or of `max`; or the expression, if it is no such call.
fn operands(expr: &Expr, function: ExprFn) -> Vec<&Expr> {
    match expr.as_atom() {
        Some(Atom::Apply(called, args)) if *called == function => {
            args.iter().flat_map(|arg| operands(arg, function)).collect()
        }
        _ => vec![expr],
    }
}

/// A range that holds all that `axis` takes while `outer` runs.
fn cover(axis: &Axis, outer: &Axis) -> Option<Axis> {
    let (start, end) = (extreme(&axis.start, outer, false)?, extreme(&axis.end, outer, true)?);
    Some(Axis { var: axis.var, start, end })
}

/// A bound on an expression over the range of `axis`, if each term is monotonic.
fn extreme(expr: &Expr, axis: &Axis, greatest: bool) -> Option<Expr> {
    let term = |term: &Term| {
        let greatest = greatest == (term.coefficient > 0);
        let factor = match &term.factors[..] {
            _ if !Expr::from(term.clone()).uses(axis.var) => return Some(term.clone().into()),
            [Atom::Value(_)] if greatest => &axis.end - 1,
            [Atom::Value(_)] => axis.start.clone(),
            [Atom::Apply(ExprFn::Mod, _)] => return None,
            [Atom::Apply(function, args)] if !function.divides() || !args[1].uses(axis.var) => {
                let [a, b] = args.each_ref().map(|arg| extreme(arg, axis, greatest));
                Expr::apply(*function, a?, b?)
            }
            _ => return None,
        };
        Some(factor * term.coefficient)
    };
    Some(expr.terms().iter().map(term).sum::<Option<Expr>>()? + expr.constant_term())
}
