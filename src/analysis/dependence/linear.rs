//! Reads polynomials as linear: each product of atoms is one variable.

use super::system::{Row, Stop, System};
use crate::analysis::{Facts, Interval};
use crate::ir::{Atom, Expr, Term, Value, Values};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A constant, and the coefficients of some [`Variables`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linear {
    pub terms: SmallVec<(usize, i64), 3>,
    pub constant: i64,
}

/// What holds where an access runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Domain {
    pub zeros: Vec<Linear>,
    pub naturals: Vec<Linear>,
}

/// The products of atoms in a nest's indices and bounds.
#[derive(Debug, Default)]
pub struct Variables {
    /// For each value that the nest defines, how many of its loops are around the definition.
    pub depths: FxHashMap<Value, usize>,
    numbers: FxHashMap<SmallVec<Atom, 1>, usize>,
    /// The [depth](Self::depth) and range of each variable.
    known: Vec<(usize, Interval)>,
}

impl Variables {
    /// How many outer loops must be in the same iteration for an expression to have the same
    /// value. None suffice for a vector, whose lanes differ.
    pub fn depth(&self, expr: &Expr, values: &Values) -> usize {
        let mut depth = if values.lanes_of(expr).is_some() { usize::MAX } else { 0 };
        expr.any_value(|value| {
            depth = depth.max(self.depths.get(&value).copied().unwrap_or(0));
            false
        });
        depth
    }

    /// Reads a resolved expression.
    pub fn read(&mut self, expr: &Expr, facts: &Facts, values: &Values) -> Linear {
        let term = |term: &Term| {
            let number = self.numbers.get(&term.factors).copied().unwrap_or_else(|| {
                let product = Expr::from(Term { factors: term.factors.clone(), coefficient: 1 });
                self.known.push((self.depth(&product, values), facts.interval(&product)));
                self.numbers.insert(term.factors.clone(), self.known.len() - 1);
                self.known.len() - 1
            });
            (number, term.coefficient)
        };
        Linear { terms: expr.terms().iter().map(term).collect(), constant: expr.constant_term() }
    }
}

/// Lays out a [`System`] over two runs of accesses, numbered 0 and 1, in the same iteration of
/// the `shared` outer loops. A variable that those decide has one column, and any other has two.
pub struct Columns<'v> {
    variables: &'v Variables,
    shared: usize,
    keys: Vec<(usize, usize)>,
    system: System,
}

impl<'v> Columns<'v> {
    /// A system that has no constraints.
    pub fn new(variables: &'v Variables, shared: usize) -> Self {
        Self { variables, shared, keys: Vec::new(), system: System::default() }
    }

    /// A form at one run.
    pub fn row(&mut self, linear: &Linear, run: usize) -> Row {
        let mut row = vec![0; self.keys.len() + 1];
        row[0] = linear.constant;
        for &(variable, coefficient) in &linear.terms {
            let key = (variable, run * usize::from(self.variables.known[variable].0 > self.shared));
            let column = 1 + self.keys.iter().position(|&each| each == key).unwrap_or_else(|| {
                self.keys.push(key);
                self.keys.len() - 1
            });
            row.resize(row.len().max(column + 1), 0);
            row[column] = coefficient;
        }
        row
    }

    /// A form at run 1 less a form at run 0, unless that overflows.
    pub fn difference(&mut self, first: &Linear, second: &Linear) -> Option<Row> {
        let (first, second) = (self.row(first, 0), self.row(second, 1));
        let at = |row: &Row, column: usize| row.get(column).copied().unwrap_or(0);
        (0..=self.keys.len())
            .map(|column| at(&second, column).checked_sub(at(&first, column)))
            .collect()
    }

    /// Bounds on a row that follow from the ranges of its variables alone.
    pub fn interval(&self, row: &Row) -> Interval {
        row[1..].iter().zip(&self.keys).fold(row[0].into(), |sum, (&coefficient, key)| {
            sum + self.variables.known[key.0].1 * coefficient.into()
        })
    }

    /// Requires a row to be 0.
    pub fn require_zero(&mut self, row: Row) {
        self.system.zeros.push(row);
    }

    /// Requires a run to be in a domain.
    pub fn require(&mut self, domain: &Domain, run: usize) {
        for zero in &domain.zeros {
            let row = self.row(zero, run);
            self.system.zeros.push(row);
        }
        for natural in &domain.naturals {
            let row = self.row(natural, run);
            self.system.naturals.push(row);
        }
    }

    /// The system, with its equalities solved, and `forms` over the variables that are left.
    pub fn solve(mut self, forms: Vec<Row>) -> Result<System, Stop> {
        self.system.forms = forms;
        self.system.rows().for_each(|row| row.resize(self.keys.len() + 1, 0));
        self.system.solve_equalities()?;
        Ok(self.system)
    }
}
