//! Counts of flops and bytes, as polynomials over a function's sizes.

use crate::analysis::Cost;
use crate::ir::{Atom, Expr, ExprFn, Term, Value, Values};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::{Add, AddAssign, Mul};

/// Past either limit an amount becomes its estimate, so that each takes constant time.
const MOST_TERMS: usize = 32;
const MOST_DEGREE: usize = 12;

type Factors = SmallVec<Atom, 2>;

/// A count, such as `2 * M * N * K`. It takes the sizes to be such that no range runs backward.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amount {
    terms: BTreeMap<Factors, f64>,
    is_rough: bool,
}

impl Amount {
    /// Its value, if it mentions no size.
    pub fn as_constant(&self) -> Option<f64> {
        self.terms.keys().all(Factors::is_empty).then(|| self.estimate())
    }

    /// Its value if each size that only the run can tell is [`Cost::GUESSED_TRIPS`].
    pub fn estimate(&self) -> f64 {
        let guess = |atom: &Atom| Expr::from(atom.clone()).eval(&|_| Cost::GUESSED_TRIPS) as f64;
        let terms =
            self.terms.iter().map(|(atoms, by)| by * atoms.iter().map(guess).product::<f64>());
        terms.fold(0.0, f64::add)
    }

    /// Whether it rests on a guess: which branch runs, how often a `while` does, or the like.
    pub fn is_rough(&self) -> bool {
        self.is_rough
    }

    /// Its text, highest powers first, after a `~` if it is rough.
    pub fn show(&self, values: &Values) -> String {
        let mut terms: Vec<_> = self.terms.iter().collect();
        terms.sort_by_key(|(atoms, _)| std::cmp::Reverse(atoms.len()));
        let mut text = String::from(if self.is_rough { "~" } else { "" });
        for (position, &(atoms, &by)) in terms.iter().enumerate() {
            text += [["", "-"], [" + ", " - "]][usize::from(position > 0)][usize::from(by < 0.0)];
            let number = format!("{}", (by.abs() * 1000.0).round() / 1000.0);
            let powers = atoms.chunk_by(Atom::eq).map(|same| {
                let name = values.show_expr(&same[0].clone().into());
                if same.len() > 1 { format!("{name}^{}", same.len()) } else { name }
            });
            let number = (number != "1" || atoms.is_empty()).then_some(number);
            text += &number.into_iter().chain(powers).collect::<Vec<_>>().join("*");
        }
        if terms.is_empty() { text + "0" } else { text }
    }

    /// The number of elements on an axis of this size.
    pub(super) fn extent(size: &Expr) -> Self {
        size.as_constant().map_or_else(|| size.into(), |size| (size.max(0) as f64).into())
    }

    pub(super) fn uses(&self, value: Value) -> bool {
        self.terms.keys().flatten().any(|atom| Expr::from(atom.clone()).uses(value))
    }

    pub(super) fn rough(self) -> Self {
        Self { is_rough: !self.terms.is_empty(), ..self }
    }

    pub(super) fn max(self, other: Self) -> Self {
        if other.estimate() > self.estimate() { other } else { self }
    }

    pub(super) fn min(self, other: Self) -> Self {
        if other.estimate() < self.estimate() { other } else { self }
    }

    /// Replaces each atom for which `replace` gives something.
    pub(super) fn map_atoms(&self, replace: impl Fn(&Atom) -> Option<Amount>) -> Self {
        let mut sum = Self { is_rough: self.is_rough, ..Self::default() };
        for (atoms, &by) in &self.terms {
            let factors = atoms.iter().map(|atom| replace(atom).unwrap_or_else(|| atom.into()));
            sum += &factors.fold(Self::from(by), |product, factor| &product * &factor);
        }
        sum
    }

    /// Replaces by a guess each atom that mentions a value which `is_hidden`.
    pub(super) fn hide(&self, is_hidden: impl Fn(Value) -> bool) -> Self {
        self.map_atoms(|atom| {
            let guess = || Self::from(Self::from(atom).estimate()).rough();
            Expr::from(atom.clone()).any_value(&is_hidden).then(guess)
        })
    }

    /// The sum over `var = start + step * t`, for `t` in `0..trips`.
    pub(super) fn sum_over(&self, var: Value, start: &Expr, step: &Expr, trips: &Expr) -> Self {
        let (t, trips) = (Atom::Value(var), Self::extent(trips));
        let shifted = self.map_atoms(|atom| {
            let expr = Expr::from(atom.clone());
            match atom {
                _ if *atom == t => Some((&(expr * step + start)).into()),
                _ => expr.uses(var).then(|| Self::from(&expr.replace(var, start)).rough()),
            }
        });
        let mut sum = Self { is_rough: shifted.is_rough, ..Self::default() };
        for (atoms, &by) in &shifted.terms {
            let others: Factors = atoms.iter().filter(|&atom| *atom != t).cloned().collect();
            sum += &(&power_sum(atoms.len() - others.len(), &trips) * &Self::term(others, by));
        }
        sum
    }

    fn term(atoms: Factors, by: f64) -> Self {
        Self { terms: (by != 0.0).then_some((atoms, by)).into_iter().collect(), is_rough: false }
    }
}

/// The sum of `t^power` for `t` in `0..count`. Those of `(t + 1)^(p + 1) - t^(p + 1)` telescope.
fn power_sum(power: usize, count: &Amount) -> Amount {
    let (mut sums, mut top) = (vec![count.clone()], count.clone());
    for p in 1..=power {
        top = &top * count;
        let (mut rest, mut binomial) = (top.clone(), 1.0);
        for (k, lower) in sums.iter().enumerate() {
            rest += &(lower * &Amount::from(-binomial));
            binomial *= (p + 1 - k) as f64 / (k + 1) as f64;
        }
        sums.push(&rest * &Amount::from(1.0 / (p + 1) as f64));
    }
    sums.swap_remove(power)
}

impl From<f64> for Amount {
    fn from(constant: f64) -> Self {
        Self::term(Factors::new(), constant)
    }
}

impl From<&Atom> for Amount {
    fn from(atom: &Atom) -> Self {
        match atom {
            Atom::Apply(ExprFn::Max, args) if args[1].is(0) => (&args[0]).into(),
            _ => Self::term([atom.clone()].into_iter().collect(), 1.0),
        }
    }
}

impl From<&Expr> for Amount {
    fn from(expr: &Expr) -> Self {
        let mut sum = Self::from(expr.constant_term() as f64);
        for Term { factors, coefficient } in expr.terms() {
            let by = Self::from(*coefficient as f64);
            sum += &factors.iter().fold(by, |product, atom| &product * &atom.into());
        }
        sum
    }
}

impl AddAssign<&Amount> for Amount {
    fn add_assign(&mut self, other: &Amount) {
        self.is_rough |= other.is_rough;
        for (atoms, by) in &other.terms {
            let sum = self.terms.remove(atoms).unwrap_or(0.0) + by;
            // Terms that should cancel leave a residue, since a third is no float.
            if sum.abs() > by.abs() * 1e-12 {
                self.terms.insert(atoms.clone(), sum);
            }
        }
        if self.terms.len() > MOST_TERMS || other.terms.keys().any(|it| it.len() > MOST_DEGREE) {
            *self = Self::from(self.estimate()).rough();
        }
    }
}

impl Mul for &Amount {
    type Output = Amount;
    fn mul(self, other: &Amount) -> Amount {
        let mut product = Amount::default();
        for ((left, a), (right, b)) in
            self.terms.iter().flat_map(|x| other.terms.iter().map(move |y| (x, y)))
        {
            let mut atoms: Factors = left.iter().chain(right).cloned().collect();
            atoms.sort();
            product += &Amount::term(atoms, a * b);
        }
        if self.is_rough || other.is_rough { product.rough() } else { product }
    }
}

impl<'a> std::iter::Sum<&'a Amount> for Amount {
    fn sum<I: Iterator<Item = &'a Amount>>(amounts: I) -> Amount {
        let mut sum = Amount::default();
        amounts.for_each(|amount| sum += amount);
        sum
    }
}
