//! Turns "these two indices are equal" into linear equalities.
//!
//! Two things stand in the way. A flat index such as `%i * K + %k` is not linear, so it is split
//! into the digits `%i` and `%k`. And indices wrap, so equal ones may differ by a multiple of 2^64.

use super::linear::{Columns, Domain, Linear, Variables};
use super::sites::{Range, Reach, Survey};
use super::system::{Stop, gcd};
use crate::analysis::Facts;
use crate::analysis::facts::weight;
use crate::ir::{Atom, Expr, Fault, Term, Values};

/// Coefficients that add up to more than this are not split or trusted to move in small steps.
const SMALL: i128 = 1 << 12;

/// The most digits that are split off one index, and the most strides tried for each.
const MOST_DIGITS: usize = 4;
const MOST_STRIDES: usize = 4;

/// One index of an access.
#[derive(Debug)]
pub struct Subscript {
    index: Expr,
    whole: Linear,
    /// Each splits the quotient of the one before. They use the same strides for all accesses.
    splits: Vec<Split>,
    /// Whether it is in bounds at every iteration, and moves by less than 2^63 from each to the
    /// next. Then it has wrapped equally often at all of them.
    is_steady: bool,
    /// Whether that number is 0, since it starts from constants and sizes.
    is_anchored: bool,
}

/// `quotient * stride + digit`, where `0 <= digit < stride`.
#[derive(Debug)]
struct Split {
    quotient: Linear,
    digit: Linear,
    /// The [depth](Variables::depth) of the stride.
    depth: usize,
}

impl Subscript {
    /// Requires this, at run 0, to be `other` at run 1, as far as that can be said. The two are
    /// in the same iteration of `shared` loops, and perhaps in all the `same_loops`.
    pub fn equate(
        &self,
        other: &Self,
        (shared, same_loops): (usize, bool),
        columns: &mut Columns,
        facts: &Facts,
    ) {
        let Some(mut rest) = columns.difference(&self.whole, &other.whole) else { return };
        let wrap_alike = || {
            self.is_anchored && other.is_anchored
                || same_loops && facts.interval(&(&self.index - &other.index)).fits()
        };
        let is_near = columns.interval(&rest).magnitude() < 1 << 64;
        if !(is_near || self.is_steady && other.is_steady && wrap_alike()) {
            return;
        }
        for (a, b) in self.splits.iter().zip(&other.splits).take_while(|(a, _)| a.depth <= shared) {
            let digits = columns.difference(&a.digit, &b.digit);
            let Some((digits, quotients)) =
                digits.zip(columns.difference(&a.quotient, &b.quotient))
            else {
                break;
            };
            columns.require_zero(digits);
            rest = quotients;
        }
        columns.require_zero(rest);
    }
}

/// Reads the indices of accesses.
pub struct Reader<'a> {
    pub survey: &'a mut Survey,
    pub facts: &'a Facts,
    pub values: &'a Values,
    pub fuel: &'a mut usize,
}

impl Reader<'_> {
    /// The subscript of one axis at each of the `sites` of one buffer, where it has one.
    pub fn axis(&mut self, sites: &[usize], axis: usize) -> Vec<Option<Subscript>> {
        let index = |reach: &Reach| reach.indices.get(axis).cloned().flatten();
        let mut rests: Vec<_> = sites.iter().map(|&at| index(&self.survey.reaches[at])).collect();
        let read = |(&site, index): (&usize, &Option<Expr>)| Some(self.read(site, index.clone()?));
        let mut subscripts: Vec<_> = sites.iter().zip(&rests).map(read).collect();
        for _ in 0..MOST_DIGITS {
            let strides = self.strides(rests.iter().flatten());
            let attempts = strides.into_iter().map(|stride| {
                let split = |(&site, rest): (&usize, &Option<Expr>)| {
                    self.split(site, rest.as_ref()?, &stride)
                };
                (sites.iter().zip(&rests).map(split).collect::<Vec<_>>(), stride)
            });
            let best = attempts.max_by_key(|(splits, _)| splits.iter().flatten().count());
            let Some((splits, stride)) = best else { break };
            let depth = self.survey.variables.depth(&stride, self.values);
            for ((rest, subscript), split) in rests.iter_mut().zip(&mut subscripts).zip(splits) {
                if let (Some(subscript), Some(parts)) = (subscript, &split) {
                    let [quotient, digit] = parts.each_ref().map(|part| self.linear(part));
                    subscript.splits.push(Split { quotient, digit, depth });
                }
                *rest = split.map(|[quotient, _]| quotient);
            }
        }
        subscripts
    }

    fn linear(&mut self, expr: &Expr) -> Linear {
        self.survey.variables.read(expr, self.facts, self.values)
    }

    fn read(&mut self, site: usize, index: Expr) -> Subscript {
        let around = self.survey.sites[site].loops.iter();
        let ranges: Vec<&Range> = around.flat_map(|&at| &self.survey.ranges[at]).collect();
        let is_counter = |atom: &Atom| {
            matches!(atom, Atom::Lanes(_))
                || ranges.iter().any(|range| *atom == Atom::Value(range.axis.var))
        };
        let is_outer = |expr: &Expr| self.survey.variables.depth(expr, self.values) == 0;
        let is_size = |expr: &Expr| {
            self.facts.interval(expr).magnitude() <= SMALL * i128::from(Fault::MOST_BYTES)
        };
        // A loop that runs up to a number could not finish if that were far beyond any size.
        let is_stride = |atom: &Atom| {
            let stride = Expr::from(atom.clone());
            let counts_to = |range: &&Range| (&range.axis.end - &stride).as_constant().is_some();
            is_outer(&stride) && (is_size(&stride) || ranges.iter().any(counts_to))
        };
        // Whether each term is a counter times strides, is small, or has a counter-free excuse.
        let all_terms = |expr: &Expr, excuse: &dyn Fn(&Expr) -> bool| {
            expr.terms().iter().all(|term| {
                let others = term.factors.iter().filter(|atom| !is_counter(atom));
                let is_step = others.clone().count() + 1 >= term.factors.len()
                    && others.clone().all(is_stride)
                    && i128::from(term.coefficient).abs() <= SMALL;
                is_step || is_size(&term.clone().into()) || excuse(&term.clone().into())
            })
        };
        let starts = || ranges.iter().map(|range| &range.axis.start).chain([&index]);
        let is_steady = self.survey.reaches[site].is_unconditional
            && ranges.iter().all(|range| {
                range.step.as_constant().is_some_and(|step| i128::from(step) <= SMALL)
            })
            && starts().all(|expr| all_terms(expr, &is_outer));
        let is_anchored = starts()
            .all(|expr| is_size(&expr.constant_term().into()) && all_terms(expr, &|_| false));
        Subscript { whole: self.linear(&index), index, splits: Vec::new(), is_steady, is_anchored }
    }

    /// The simplest things that loop variables are multiplied by, apart from constants; each also
    /// without its constant factor, which tiling or unrolling may have put there.
    fn strides<'e>(&self, indices: impl Iterator<Item = &'e Expr>) -> Vec<Expr> {
        let variables: &Variables = &self.survey.variables;
        let depth = |atom: &&Atom| variables.depth(&(*atom).clone().into(), self.values);
        let mut strides = Vec::new();
        for index in indices.filter(|index| weight(index) <= SMALL) {
            for term in index.terms().iter().filter(|term| term.factors.len() > 1) {
                let inner = term.factors.iter().max_by_key(depth).filter(|atom| depth(atom) > 0);
                let Some((stride, _)) = inner.and_then(|atom| index.split_linear(atom)) else {
                    continue;
                };
                let stride = stride * term.coefficient.signum();
                let coefficients = stride.terms().iter().map(|term| term.coefficient);
                let common = coefficients.chain([stride.constant_term()]).map(i64::unsigned_abs);
                strides.extend(stride.exact_div(&(common.fold(0, gcd) as i64).into()));
                strides.push(stride);
            }
        }
        let degree = |stride: &Expr| leading(stride).map(|term| term.factors.len());
        let least = strides.iter().map(degree).min();
        strides.retain(|stride| Some(degree(stride)) == least);
        strides.sort();
        strides.dedup();
        strides.truncate(MOST_STRIDES);
        strides
    }

    /// The quotient and digit of `index` by `stride`, if the digit is in range at a site.
    fn split(&mut self, site: usize, index: &Expr, stride: &Expr) -> Option<[Expr; 2]> {
        let lead = Expr::from(leading(stride)?.clone());
        let (mut quotient, mut digit) = (Expr::default(), index.clone());
        for _ in 0..MOST_DIGITS {
            if weight(&digit) > SMALL * SMALL {
                return None;
            }
            let terms = digit.terms().iter().map(|term| Expr::from(term.clone()));
            let more: Expr = terms.filter_map(|term| term.exact_div(&lead)).sum();
            digit = digit - &more * stride;
            quotient = quotient + more;
        }
        // A digit that counts down, `N - 1 - %j`, has lost its `N` to the quotient.
        [0, 1].map(|borrow| [&quotient - borrow, &digit + stride * borrow]).into_iter().find(
            |[_, digit]| self.is_never(site, -digit - 1) && self.is_never(site, digit - stride),
        )
    }

    /// Whether an expression is negative wherever a site runs.
    fn is_never(&mut self, site: usize, natural: Expr) -> bool {
        let contrary = Domain { zeros: Vec::new(), naturals: vec![self.linear(&natural)] };
        let mut columns = Columns::new(&self.survey.variables, 0);
        columns.require(&self.survey.reaches[site].domain, 0);
        columns.require(&contrary, 0);
        columns.solve(Vec::new()).and_then(|it| it.check(self.fuel)) == Err(Stop::Infeasible)
    }
}

/// A term of the highest degree.
fn leading(expr: &Expr) -> Option<&Term> {
    expr.terms().iter().max_by_key(|term| term.factors.len())
}
