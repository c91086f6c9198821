//! Sizes, bounds and indices: polynomials over `i64` values, in a normal form.
//!
//! Arithmetic wraps, as the language's does, so every rule here holds even on overflow. Rules that
//! need ranges are in `analysis::Facts`.

use super::Value;
use smallvec::SmallVec;
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

/// A product is not expanded if that would repeat more atoms than this, as it can grow exponentially.
const MOST_REPEATED_ATOMS: usize = 128;

/// A sum of [`Term`]s and a constant. Equal polynomials compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr {
    /// Sorted by their factors, which differ; no coefficient is 0.
    terms: Vec<Term>,
    constant: i64,
}

/// A product of atoms and a coefficient.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    /// Sorted, and never empty.
    pub factors: SmallVec<Atom, 1>,
    /// Never 0.
    pub coefficient: i64,
}

/// A variable of a polynomial.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    /// An `i64` scalar; or, in the indices of a vector access, a vector of them.
    Value(Value),
    /// The extent of one axis of a tensor, where only the run can tell it: `dim(%x, 0)`.
    Dim(Value, usize),
    /// The vector `0, 1, …` of this many lanes, in the indices of a vector access: `lanes(8)`.
    Lanes(u16),
    /// A function that is no polynomial.
    Apply(ExprFn, Arc<[Expr; 2]>),
}

/// The functions of [`Atom::Apply`]. A divisor is always [plainly positive](Expr::is_divisor).
/// `Mul` is only ever a product that is too large to expand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum ExprFn { FloorDiv, Mod, Min, Max, Mul }

impl ExprFn {
    /// Every function.
    pub const ALL: [ExprFn; 5] = [Self::FloorDiv, Self::Mod, Self::Min, Self::Max, Self::Mul];

    /// The op that computes it, whose name it shares.
    pub fn op(self) -> super::ScalarOp {
        use super::ScalarOp::*;
        [FloorDiv, Mod, Min, Max, Mul][self as usize]
    }

    /// Whether its second operand is a divisor.
    pub fn divides(self) -> bool {
        matches!(self, Self::FloorDiv | Self::Mod)
    }

    fn eval(self, a: i64, b: i64) -> i64 {
        match self {
            Self::FloorDiv => a.div_euclid(b),
            Self::Mod => a.rem_euclid(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Mul => a.wrapping_mul(b),
        }
    }
}

impl Expr {
    /// The terms, apart from the constant.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The constant term.
    pub fn constant_term(&self) -> i64 {
        self.constant
    }

    /// Its value, if it has no variables.
    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// A constant that it plainly never exceeds, as a tile's size `min(…, c)` never exceeds `c`.
    pub fn constant_limit(&self) -> Option<i64> {
        let Some((Atom::Apply(function, args), offset)) = self.as_offset_atom() else {
            return self.as_constant();
        };
        let limit = match function {
            ExprFn::Min => args.iter().filter_map(Expr::constant_limit).min()?,
            ExprFn::FloorDiv => args[0].constant_limit()?.div_euclid(args[1].as_constant()?),
            ExprFn::Mod | ExprFn::Max | ExprFn::Mul => return None,
        };
        // Taking something away could wrap a very negative value around to a large one.
        limit.checked_add(offset).filter(|_| offset >= 0)
    }

    /// Whether it is exactly this constant.
    pub fn is(&self, constant: i64) -> bool {
        self.as_constant() == Some(constant)
    }

    /// The atom `a` and the constant `c`, if it has the form `a + c`.
    pub fn as_offset_atom(&self) -> Option<(&Atom, i64)> {
        match &self.terms[..] {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 => {
                Some((&factors[0], self.constant))
            }
            _ => None,
        }
    }

    /// The atom that it consists of.
    pub fn as_atom(&self) -> Option<&Atom> {
        self.as_offset_atom().and_then(|(atom, offset)| (offset == 0).then_some(atom))
    }

    /// The value that it consists of.
    pub fn as_value(&self) -> Option<Value> {
        match self.as_atom()? {
            Atom::Value(value) => Some(*value),
            _ => None,
        }
    }

    /// Whether it is positive on its face: a positive constant, or a `max` with one.
    pub fn is_divisor(&self) -> bool {
        match self.as_atom() {
            Some(Atom::Apply(ExprFn::Max, args)) => args.iter().any(Expr::is_divisor),
            _ => self.as_constant().is_some_and(|constant| constant > 0),
        }
    }

    /// `function(a, b)`. A divisor that is not plainly positive counts as at least 1.
    pub fn apply(function: ExprFn, a: Expr, b: Expr) -> Expr {
        let b = if function.divides() && !b.is_divisor() { b.at_least(1) } else { b };
        if let (Some(a), Some(b)) = (a.as_constant(), b.as_constant()) {
            return function.eval(a, b).into();
        }
        let args = match function {
            ExprFn::Mul => return a * b,
            ExprFn::FloorDiv if b.is(1) => return a,
            ExprFn::Mod if b.is(1) => return 0.into(),
            ExprFn::Min | ExprFn::Max if a == b => return a,
            ExprFn::Min | ExprFn::Max if a < b => [b, a],
            _ => [a, b],
        };
        Atom::Apply(function, Arc::new(args)).into()
    }

    /// The quotient by a positive `divisor`, rounded down.
    pub fn floor_div(&self, divisor: impl Into<Expr>) -> Expr {
        Self::apply(ExprFn::FloorDiv, self.clone(), divisor.into())
    }

    /// The quotient by a positive `divisor`, rounded up.
    pub fn ceil_div(&self, divisor: impl Into<Expr>) -> Expr {
        let divisor = divisor.into();
        (self + &divisor - 1).floor_div(divisor)
    }

    /// The remainder of [`floor_div`](Self::floor_div).
    pub fn modulo(&self, divisor: impl Into<Expr>) -> Expr {
        Self::apply(ExprFn::Mod, self.clone(), divisor.into())
    }

    /// `min(self, limit)`.
    pub fn at_most(&self, limit: impl Into<Expr>) -> Expr {
        Self::apply(ExprFn::Min, self.clone(), limit.into())
    }

    /// `max(self, limit)`.
    pub fn at_least(&self, limit: impl Into<Expr>) -> Expr {
        Self::apply(ExprFn::Max, self.clone(), limit.into())
    }

    /// The `q` with `q * divisor == self`, if `divisor` is one term that divides each of these.
    pub fn exact_div(&self, divisor: &Expr) -> Option<Expr> {
        let (factors, by): (&[Atom], _) = match &divisor.terms[..] {
            [] => (&[], divisor.constant),
            [term] if divisor.constant == 0 => (&term.factors, term.coefficient),
            _ => return None,
        };
        let divide = |(mut left, coefficient): (SmallVec<Atom, 1>, i64)| {
            for factor in factors {
                left.remove(left.iter().position(|atom| atom == factor)?);
            }
            (coefficient.checked_rem(by)? == 0).then(|| (left, coefficient / by))
        };
        self.monomials().map(divide).collect::<Option<Vec<_>>>().map(Self::from_monomials)
    }

    /// The same number, with `a` for each `floordiv(a, b) * b + mod(a, b)` in it.
    pub fn with_digits_joined(mut self) -> Expr {
        let joined = |whole: &Expr, term: &Term| {
            let at =
                term.factors.iter().position(|it| matches!(it, Atom::Apply(ExprFn::Mod, _)))?;
            let (remainder @ Atom::Apply(_, args), mut scale) = (&term.factors[at], term.clone())
            else {
                return None;
            };
            scale.factors.remove(at);
            let digits = args[0].floor_div(&args[1]) * &args[1] + Expr::from(remainder.clone());
            let scale = scale
                .factors
                .into_iter()
                .fold(Expr::from(scale.coefficient), |all, it| all * Expr::from(it));
            let rest = whole - digits * &scale;
            (rest.terms.len() + 2 == whole.terms.len()).then(|| rest + scale * &args[0])
        };
        while let Some(shorter) = self.terms.iter().find_map(|term| joined(&self, term)) {
            self = shorter;
        }
        self
    }

    /// `(c, r)` with `self == c * atom + r`, if neither of those mentions `atom`.
    pub fn split_linear(&self, atom: &Atom) -> Option<(Expr, Expr)> {
        let (mut with, mut rest) = (Vec::new(), Expr::from(self.constant));
        for term in &self.terms {
            let mut term = term.clone();
            match term.factors.iter().position(|factor| factor == atom) {
                Some(at) => {
                    term.factors.remove(at);
                    with.push((term.factors, term.coefficient));
                }
                None => rest.terms.push(term),
            }
        }
        let coefficient = Self::from_monomials(with);
        let mentions = |expr: &Expr| expr.any_atom(&mut |other| other == atom);
        (!mentions(&coefficient) && !mentions(&rest)).then_some((coefficient, rest))
    }

    /// How much it grows when `value` grows by 1, if that does not depend on `value`.
    pub fn coefficient(&self, value: Value) -> Option<Expr> {
        self.split_linear(&Atom::Value(value)).map(|(coefficient, _)| coefficient)
    }

    /// The factors of its terms, without looking inside functions.
    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms.iter().flat_map(|term| &term.factors)
    }

    /// Whether `test` holds for any atom, at any depth.
    pub fn any_atom(&self, test: &mut impl FnMut(&Atom) -> bool) -> bool {
        self.atoms().any(|atom| match atom {
            _ if test(atom) => true,
            Atom::Apply(_, args) => args.iter().any(|arg| arg.any_atom(test)),
            _ => false,
        })
    }

    /// How many atoms it has, at any depth. It stops counting at `limit`.
    pub fn atoms_up_to(&self, limit: usize) -> usize {
        let mut count = 0;
        self.any_atom(&mut |_| {
            count += 1;
            count >= limit
        });
        count
    }

    /// Whether it has more than `count` atoms, at any depth.
    pub fn has_more_atoms(&self, count: usize) -> bool {
        self.atoms_up_to(count + 1) > count
    }

    /// Whether `test` holds for any value that it mentions.
    pub fn any_value(&self, mut test: impl FnMut(Value) -> bool) -> bool {
        self.any_atom(&mut |atom| matches!(atom, Atom::Value(v) | Atom::Dim(v, _) if test(*v)))
    }

    /// Whether it mentions `value`.
    pub fn uses(&self, value: Value) -> bool {
        self.any_value(|other| other == value)
    }

    /// Replaces each atom for which `replace` gives something, looking inside the others.
    pub fn map_atoms(&self, replace: &mut impl FnMut(&Atom) -> Option<Expr>) -> Expr {
        let mut map = |atom: &Atom| {
            replace(atom).unwrap_or_else(|| match atom {
                Atom::Apply(function, args) => {
                    Self::apply(*function, args[0].map_atoms(replace), args[1].map_atoms(replace))
                }
                _ => atom.clone().into(),
            })
        };
        let mut monomials = vec![(SmallVec::new(), self.constant)];
        for term in &self.terms {
            let Expr { terms, constant } = term.factors.iter().map(&mut map).product();
            let parts = terms.into_iter().map(|part| (part.factors, part.coefficient));
            let parts = parts.chain([(SmallVec::new(), constant)]);
            monomials.extend(parts.map(|(atoms, c)| (atoms, c.wrapping_mul(term.coefficient))));
        }
        Self::from_monomials(monomials)
    }

    /// Replaces one value.
    pub fn replace(&self, value: Value, with: &Expr) -> Expr {
        self.map_atoms(&mut |atom| (*atom == Atom::Value(value)).then(|| with.clone()))
    }

    /// Its value, given that of each atom that is not an [`Atom::Apply`].
    pub fn eval(&self, leaf: &impl Fn(&Atom) -> i64) -> i64 {
        let value = |atom: &Atom| match atom {
            Atom::Apply(function, args) => function.eval(args[0].eval(leaf), args[1].eval(leaf)),
            _ => leaf(atom),
        };
        self.terms.iter().fold(self.constant, |sum, term| {
            sum.wrapping_add(
                term.factors.iter().map(value).fold(term.coefficient, i64::wrapping_mul),
            )
        })
    }

    /// The terms and the constant alike, as factors and a coefficient.
    fn monomials(&self) -> impl Iterator<Item = (SmallVec<Atom, 1>, i64)> {
        let constant = (self.constant != 0).then(|| (SmallVec::new(), self.constant));
        self.terms.iter().map(|term| (term.factors.clone(), term.coefficient)).chain(constant)
    }

    fn from_monomials(mut monomials: Vec<(SmallVec<Atom, 1>, i64)>) -> Expr {
        monomials.sort_unstable();
        let mut sum = Expr::default();
        for (factors, coefficient) in monomials {
            match sum.terms.last_mut() {
                _ if factors.is_empty() => sum.constant = sum.constant.wrapping_add(coefficient),
                Some(last) if last.factors == factors => {
                    last.coefficient = last.coefficient.wrapping_add(coefficient)
                }
                _ => sum.terms.push(Term { factors, coefficient }),
            }
        }
        sum.terms.retain(|term| term.coefficient != 0);
        sum
    }

    fn plus(&self, other: &Expr) -> Expr {
        if other.terms.is_empty() {
            let constant = self.constant.wrapping_add(other.constant);
            return Expr { terms: self.terms.clone(), constant };
        }
        if self.terms.is_empty() {
            return other.plus(self);
        }
        Self::from_monomials(self.monomials().chain(other.monomials()).collect())
    }

    fn scaled(&self, by: i64) -> Expr {
        let scale = |term: &Term| Term {
            factors: term.factors.clone(),
            coefficient: term.coefficient.wrapping_mul(by),
        };
        let mut terms: Vec<_> = self.terms.iter().map(scale).collect();
        terms.retain(|term| term.coefficient != 0);
        Expr { terms, constant: self.constant.wrapping_mul(by) }
    }

    fn minus(&self, other: &Expr) -> Expr {
        self.plus(&-other)
    }

    fn times(&self, other: &Expr) -> Expr {
        match (self.as_constant(), other.as_constant()) {
            (_, Some(by)) => return self.scaled(by),
            (Some(by), _) => return other.scaled(by),
            _ => {}
        }
        let repeated =
            |factor: &Expr, by: &Expr| match by.terms.len() + usize::from(by.constant != 0) {
                0 | 1 => 0,
                summands => (summands - 1) * factor.atoms_up_to(MOST_REPEATED_ATOMS + 1),
            };
        if repeated(self, other) + repeated(other, self) > MOST_REPEATED_ATOMS {
            let args = [self.max(other).clone(), self.min(other).clone()];
            return Atom::Apply(ExprFn::Mul, Arc::new(args)).into();
        }
        let products = self.monomials().flat_map(|(left, a)| {
            other.monomials().map(move |(mut factors, b)| {
                factors.extend(left.iter().cloned());
                factors.sort();
                (factors, a.wrapping_mul(b))
            })
        });
        Self::from_monomials(products.collect())
    }
}

impl From<i64> for Expr {
    fn from(constant: i64) -> Self {
        Self { terms: Vec::new(), constant }
    }
}

impl From<Atom> for Expr {
    fn from(atom: Atom) -> Self {
        Term { factors: [atom].into(), coefficient: 1 }.into()
    }
}

impl From<Term> for Expr {
    fn from(term: Term) -> Self {
        Self { terms: vec![term], constant: 0 }
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        Atom::Value(value).into()
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! arithmetic {
    ($($operator:ident $name:ident $method:ident;)*) => {$(
        impl<T: Into<Expr>> $operator<T> for &Expr {
            type Output = Expr;
            fn $name(self, other: T) -> Expr {
                self.$method(&other.into())
            }
        }

        impl<T: Into<Expr>> $operator<T> for Expr {
            type Output = Expr;
            fn $name(self, other: T) -> Expr {
                self.$method(&other.into())
            }
        }
    )*};
}

arithmetic! { Add add plus; Sub sub minus; Mul mul times; }

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self * -1
    }
}

impl<T: Into<Expr>> std::iter::Sum<T> for Expr {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Expr {
        terms.fold(0.into(), |sum: Expr, term| sum + term)
    }
}

impl<T: Into<Expr>> std::iter::Product<T> for Expr {
    fn product<I: Iterator<Item = T>>(factors: I) -> Expr {
        factors.map(Into::into).reduce(|product, factor| product * factor).unwrap_or(1.into())
    }
}
