//! Proofs from [`Facts`], by eliminating the latest-defined atom against one of its bounds.

use super::facts::{is_modest, weight};
use super::{Facts, Interval};
use crate::ir::{Access, Atom, Check, Expr, ExprFn, Fault, ScalarOp, Values};

/// How many goals one proof may try. Real ones take a few for each loop around them.
const FUEL: u32 = 200;

/// A larger expression is judged by its interval alone, as each step of a proof copies it.
const MOST_ATOMS: usize = 64;

/// How many of the latest assumptions about an atom a proof tries.
const RECENT_ASSUMPTIONS: usize = 6;

impl Facts {
    /// Constant bounds on the true value of an expression, before any wrapping.
    pub fn interval(&self, expr: &Expr) -> Interval {
        expr.terms().iter().fold(expr.constant_term().into(), |sum: Interval, term| {
            let factors = term.factors.iter().map(|atom| self.atom_interval(atom));
            let product = match term.factors.len() > 1 && self.counts.contains(&term.factors[..]) {
                true => Interval::new(0, Fault::MOST_BYTES.into()) * term.coefficient.into(),
                false => factors.fold(term.coefficient.into(), |all: Interval, next| all * next),
            };
            sum + product
        })
    }

    /// Whether an expression's value is its true value, and it is safe to reason with.
    pub fn cannot_wrap(&self, expr: &Expr) -> bool {
        is_modest(expr) && self.interval(expr).fits()
    }

    /// Whether the true value of a [resolved](Self::resolve) expression is never negative.
    pub fn proves(&self, natural: &Expr) -> bool {
        self.search(natural, &mut { FUEL })
    }

    /// Whether a check always passes.
    pub fn passes(&self, check: &Check, values: &Values) -> bool {
        let (a, b) = (self.resolve(&check.a, values), self.resolve(&check.b, values));
        check.fault == Fault::SizeMismatch && a == b
            || is_modest(&a)
                && self.cannot_wrap(&b)
                && (check.fault == Fault::OutOfBounds || self.cannot_wrap(&a))
                && check.fault.conditions(&a, &b).iter().all(|natural| self.proves(natural))
    }

    /// Whether an access is in bounds, whatever it claims.
    pub fn is_in_bounds(&self, access: &Access, values: &Values) -> bool {
        access.indices.iter().zip(values.shape(access.base)).all(|(index, size)| {
            self.passes(
                &Check { fault: Fault::OutOfBounds, a: index.clone(), b: size.clone() },
                values,
            )
        })
    }

    /// The outcome of comparing two resolved expressions, if it is always the same.
    pub fn decide(&self, op: ScalarOp, a: &Expr, b: &Expr) -> Option<bool> {
        let always = |op, outcome| {
            self.inequalities(op, a, b, outcome)
                .is_some_and(|all| all.iter().all(|e| self.proves(e)))
        };
        let differ = || always(ScalarOp::Lt, true) || always(ScalarOp::Gt, true);
        [true, false].into_iter().find(|&outcome| match (op, outcome) {
            (ScalarOp::Eq, false) | (ScalarOp::Ne, true) => differ(),
            _ => always(op, outcome),
        })
    }

    /// A resolved expression without the `min`, `max`, `floordiv` and `mod` that ranges decide.
    pub fn simplify(&self, expr: &Expr) -> Expr {
        if !expr.atoms().any(|atom| matches!(atom, Atom::Apply(..)))
            || expr.has_more_atoms(MOST_ATOMS)
        {
            return expr.clone();
        }
        expr.map_atoms(&mut |atom| {
            let Atom::Apply(function, args) = atom else { return None };
            let (a, b) = (self.simplify(&args[0]), self.simplify(&args[1]));
            Some(
                self.simplify_call(*function, &a, &b)
                    .unwrap_or_else(|| Expr::apply(*function, a, b)),
            )
        })
    }

    fn simplify_call(&self, function: ExprFn, a: &Expr, b: &Expr) -> Option<Expr> {
        let at_most = |a: &Expr, b: &Expr| {
            self.interval(a).wrapped().greatest <= self.interval(b).wrapped().least
                || self.cannot_wrap(a) && self.cannot_wrap(b) && self.proves(&(b - a))
        };
        if function == ExprFn::Mul {
            return None;
        }
        if !function.divides() {
            let (less, more) = [(a, b), (b, a)].into_iter().find(|(x, y)| at_most(x, y))?;
            return Some(if function == ExprFn::Min { less } else { more }.clone());
        }
        // With `a = b * quotient + rest`, only the rest is left to divide.
        let terms = a.terms().iter().map(|term| Expr::from(term.clone()));
        let quotient: Expr = terms.filter_map(|term| term.exact_div(b)).sum();
        let rest = a - &quotient * b;
        if !self.cannot_wrap(a) || !self.cannot_wrap(&rest) {
            return None;
        }
        let is_remainder = self.proves(&rest) && at_most(&rest, &(b - 1));
        Some(match function {
            ExprFn::Mod if is_remainder => rest,
            ExprFn::Mod => rest.modulo(b),
            _ if is_remainder => quotient,
            _ => quotient + rest.floor_div(b),
        })
    }

    fn atom_interval(&self, atom: &Atom) -> Interval {
        let (function, args) = match atom {
            Atom::Value(value) => {
                return self.known.get(value).map_or(Interval::ANY, |k| k.interval);
            }
            Atom::Dim(..) => return Interval::new(0, Fault::MOST_BYTES.into()),
            Atom::Lanes(lanes) => return Interval::new(0, i128::from(*lanes) - 1),
            Atom::Apply(function, args) => (function, args),
        };
        let (a, b) = (self.interval(&args[0]).wrapped(), self.interval(&args[1]).wrapped());
        match function {
            ExprFn::Min => Interval::new(a.least.min(b.least), a.greatest.min(b.greatest)),
            ExprFn::Max => Interval::new(a.least.max(b.least), a.greatest.max(b.greatest)),
            ExprFn::Mul => (a * b).wrapped(),
            ExprFn::Mod => Interval::new(0, b.greatest - 1),
            ExprFn::FloorDiv => {
                let quotients = |x: i128| [b.least, b.greatest].map(|by| x.div_euclid(by.max(1)));
                let ([p, q], [r, s]) = (quotients(a.least), quotients(a.greatest));
                Interval::new(p.min(q), r.max(s))
            }
        }
    }

    /// The atom to eliminate first: the latest defined, and a function before its arguments.
    pub(super) fn leading_atom<'e>(&self, expr: &'e Expr) -> Option<&'e Atom> {
        expr.atoms().max_by_key(|atom| self.rank(atom))
    }

    fn rank(&self, atom: &Atom) -> (usize, usize) {
        match atom {
            Atom::Value(value) => (self.known.get(value).map_or(0, |known| known.rank), 0),
            Atom::Dim(..) => (0, 0),
            Atom::Lanes(_) => (usize::MAX, 0),
            Atom::Apply(_, args) => {
                let inner = args.iter().flat_map(Expr::atoms).map(|atom| self.rank(atom)).max();
                inner.map_or((0, 0), |(rank, depth)| (rank, depth + 1))
            }
        }
    }

    fn search(&self, goal: &Expr, fuel: &mut u32) -> bool {
        let interval = self.interval(goal);
        if interval.least >= 0
            || interval.greatest < 0
            || *fuel == 0
            || goal.has_more_atoms(MOST_ATOMS)
        {
            return interval.least >= 0;
        }
        *fuel -= 1;
        let Some(atom) = self.leading_atom(goal) else { return false };
        let Some((slope, _)) = goal.split_linear(atom) else { return false };
        let Some(sign) = [1, -1].into_iter().find(|&sign| self.search(&(&slope * sign), fuel))
        else {
            return false;
        };
        // With `goal = slope * atom + …` and a fact `k * atom + … >= 0` whose `k` has the same
        // sign, `|k| * goal - |slope| * fact` has no such atom, and is at most `|k| * goal`.
        let follows = |fact: &Expr, fuel: &mut u32| {
            let k =
                fact.split_linear(atom).and_then(|(k, _)| k.as_constant()).map_or(0, |k| k * sign);
            let is_exact = weight(goal).saturating_mul(weight(fact)) < 1 << 61;
            k > 0 && is_exact && self.search(&(goal * k - &slope * sign * fact + (k - 1)), fuel)
        };
        self.bounds(atom).iter().any(|fact| follows(fact, fuel)) || self.by_cases(goal, atom, fuel)
    }

    /// A `min` or `max` is one of its arguments, so a goal that holds for each holds for it.
    fn by_cases(&self, goal: &Expr, atom: &Atom, fuel: &mut u32) -> bool {
        let Atom::Apply(ExprFn::Min | ExprFn::Max, args) = atom else { return false };
        args.iter().all(|arg| {
            self.cannot_wrap(arg)
                && weight(goal).saturating_mul(weight(arg)) < 1 << 61
                && self
                    .search(&goal.map_atoms(&mut |each| (each == atom).then(|| arg.clone())), fuel)
        })
    }

    /// Expressions that mention `atom` and are not negative.
    pub(super) fn bounds(&self, atom: &Atom) -> Vec<Expr> {
        let it = Expr::from(atom.clone());
        let mut bounds = match atom {
            Atom::Value(value) => {
                self.known.get(value).map_or(vec![], |known| known.bounds.clone())
            }
            Atom::Apply(function, args) => {
                let exact = args.iter().filter(|arg| self.cannot_wrap(arg));
                match (function, args[1].as_constant()) {
                    (ExprFn::Min, _) => exact.map(|arg| arg - &it).collect(),
                    (ExprFn::Max, _) => exact.map(|arg| &it - arg).collect(),
                    (ExprFn::Mul, _) => vec![],
                    _ if exact.count() < 2 => vec![],
                    (ExprFn::Mod, _) => vec![&args[1] - &it - 1],
                    (_, Some(by)) => vec![&args[0] - &it * by, &it * by + (by - 1) - &args[0]],
                    (_, None) => vec![],
                }
            }
            Atom::Dim(..) | Atom::Lanes(_) => vec![],
        };
        let assumed = self.assumed.get(atom).into_iter().flatten();
        bounds.extend(assumed.rev().take(RECENT_ASSUMPTIONS).cloned());
        let Interval { least, greatest } = self.atom_interval(atom);
        let modest = |limit: i128| i32::try_from(limit).ok().map(i64::from);
        bounds.extend(modest(least).map(|least| &it - least));
        bounds.extend(modest(greatest).map(|greatest| -&it + greatest));
        bounds
    }
}
