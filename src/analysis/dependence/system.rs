//! Linear constraints over the integers: equalities are solved exactly, which is the GCD test, and
//! inequalities by Fourier–Motzkin elimination, rounding each new one to the integers.

use super::Distance;

/// A constant, and then a coefficient for each variable.
pub type Row = Vec<i64>;

/// One elimination may leave at most this many inequalities.
const MOST_ROWS: usize = 256;

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// No integers satisfy the constraints.
    Infeasible,
    /// A number overflowed, or the fuel ran out.
    TooHard,
}

/// Constraints, and linear forms to ask about. All rows have one length.
#[derive(Clone, Debug, Default)]
pub struct System {
    /// Rows that are 0.
    pub zeros: Vec<Row>,
    /// Rows that are not negative.
    pub naturals: Vec<Row>,
    /// Rows that follow each change of variables, and constrain nothing.
    pub forms: Vec<Row>,
}

impl System {
    /// Removes the equalities, each with one variable.
    pub fn solve_equalities(&mut self) -> Result<(), Stop> {
        let mut pending = std::mem::take(&mut self.zeros);
        while let Some(row) = pending.pop() {
            match self.digits(&row) {
                Some(digits) => pending.extend(digits),
                None => self.zeros.push(row),
            }
        }
        self.zeros.reverse();
        while let Some(mut row) = self.zeros.pop() {
            let value = match self.isolate(&mut row)? {
                None if row[0] == 0 => continue,
                Some(column) if row[0].checked_rem(row[column]) == Some(0) => {
                    (column, row[0] / row[column])
                }
                _ => return Err(Stop::Infeasible),
            };
            for other in self.rows() {
                subtract_column(other, 0, value)?;
                other[value.0] = 0;
            }
        }
        self.naturals = tightened(std::mem::take(&mut self.naturals))?;
        Ok(())
    }

    /// Splits an equality such as `15 * a + 5 * b + c = 0` in two, where the terms that are no
    /// multiples of some coefficient can add up to only one multiple. Elimination would miss that.
    fn digits(&self, row: &Row) -> Option<[Row; 2]> {
        let bound = |column: usize, sign: i64| {
            let is_own =
                |it: &&Row| (1..it.len()).all(|at| it[at] == if at == column { sign } else { 0 });
            self.naturals.iter().filter(is_own).map(|it| i128::from(it[0])).min()
        };
        row[1..].iter().filter(|it| it.unsigned_abs() > 1).find_map(|&base| {
            let mut low: Row = row.iter().map(|&it| if it % base == 0 { 0 } else { it }).collect();
            let (mut least, mut greatest) = (0i128, 0i128);
            for (column, &by) in low.iter().enumerate().skip(1).filter(|it| *it.1 != 0) {
                let ends = [-bound(column, 1)?, bound(column, -1)?].map(|end| end * i128::from(by));
                least = least.checked_add(ends[0].min(ends[1]))?;
                greatest = greatest.checked_add(ends[0].max(ends[1]))?;
            }
            // The low terms must be the one number in their range that the others can cancel.
            let base = i128::from(base).abs();
            let total = least.checked_add((-i128::from(row[0]) - least % base).rem_euclid(base))?;
            (least < greatest && greatest.checked_sub(total)? < base).then_some(())?;
            low[0] = i64::try_from(total).ok()?.checked_neg()?;
            let high = row.iter().zip(&low).map(|(all, low)| all.checked_sub(*low));
            Some([high.collect::<Option<_>>()?, low])
        })
    }

    /// Bounds on a form. There must be no equalities left.
    pub fn range(&self, form: &Row, fuel: &mut usize) -> Result<Distance, Stop> {
        if form[1..].iter().all(|&coefficient| coefficient == 0) {
            return Ok(Distance::exactly(form[0]));
        }
        let mut system = Self { naturals: self.naturals.clone(), ..Self::default() };
        let mut form = form.clone();
        let column = system.isolate(&mut form)?.expect("the form has a variable");
        let mut range = Distance::ANY;
        for row in project(tightened(system.naturals)?, column, fuel)? {
            // Rounding has left `x + c >= 0` or `c - x >= 0`.
            let is_lower = (row[column] > 0) == (form[column] > 0);
            let limit = (row[0].checked_mul(-row[column]))
                .and_then(|x| x.checked_mul(form[column])?.checked_add(form[0]));
            *(if is_lower { &mut range.least } else { &mut range.greatest }) = limit;
        }
        match range.least.zip(range.greatest) {
            Some((least, greatest)) if least > greatest => Err(Stop::Infeasible),
            _ => Ok(range),
        }
    }

    /// Succeeds if there may be a solution. There must be no equalities left.
    pub fn check(&self, fuel: &mut usize) -> Result<(), Stop> {
        project(tightened(self.naturals.clone())?, 0, fuel).map(drop)
    }

    /// Every row.
    pub fn rows(&mut self) -> impl Iterator<Item = &mut Row> {
        self.zeros.iter_mut().chain(&mut self.naturals).chain(&mut self.forms)
    }

    /// Changes variables by Euclid's algorithm until `row` has at most one, and gives its column.
    fn isolate(&mut self, row: &mut Row) -> Result<Option<usize>, Stop> {
        loop {
            let used = (1..row.len()).filter(|&column| row[column] != 0);
            let Some(pivot) = used.clone().min_by_key(|&column| row[column].unsigned_abs()) else {
                return Ok(None);
            };
            let others: Vec<_> = used.filter(|&column| column != pivot).collect();
            if others.is_empty() {
                return Ok(Some(pivot));
            }
            for column in others {
                let times = row[column].checked_div(row[pivot]).ok_or(Stop::TooHard)?;
                for each in self.rows().chain([&mut *row]) {
                    subtract_column(each, column, (pivot, times))?;
                }
            }
        }
    }
}

fn subtract_column(row: &mut Row, column: usize, (from, times): (usize, i64)) -> Result<(), Stop> {
    if row[from] == 0 {
        return Ok(());
    }
    let part = row[from].checked_mul(times);
    row[column] = part.and_then(|part| row[column].checked_sub(part)).ok_or(Stop::TooHard)?;
    Ok(())
}

/// Eliminates every variable but that of the column `kept`. The rows have been [tightened](tighten).
fn project(mut rows: Vec<Row>, kept: usize, fuel: &mut usize) -> Result<Vec<Row>, Stop> {
    loop {
        *fuel = fuel.saturating_sub(rows.len());
        if *fuel == 0 {
            return Err(Stop::TooHard);
        }
        let signs = Signs::of(&rows);
        let used = || (1..signs.len()).filter(|&it| it != kept && signs[it].counts != [0; 2]);
        // A variable that is bounded on one side only can always satisfy its rows.
        let loose: Vec<_> = used().filter(|&column| signs[column].counts.contains(&0)).collect();
        if !loose.is_empty() {
            rows.retain(|row| loose.iter().all(|&column| row[column] == 0));
            continue;
        }
        let Some(column) = used().min_by_key(|&it| signs[it].price()) else { return Ok(rows) };
        if signs[column].price().1 > MOST_ROWS {
            return Err(Stop::TooHard);
        }
        let bounds: Vec<_> = rows.extract_if(.., |row| row[column] != 0).collect();
        for lower in bounds.iter().filter(|row| row[column] > 0) {
            for upper in bounds.iter().filter(|row| row[column] < 0) {
                let (up, down) = (lower[column], upper[column]);
                let cancel =
                    |(&a, &b): (&i64, &i64)| b.checked_mul(up)?.checked_sub(a.checked_mul(down)?);
                let row: Option<Row> = lower.iter().zip(upper).map(cancel).collect();
                tighten(&mut rows, row.ok_or(Stop::TooHard)?)?;
            }
        }
    }
}

/// How many rows bound a variable from above and from below, and whether any does so steeply.
#[derive(Clone, Copy, Default)]
struct Signs {
    counts: [usize; 2],
    is_steep: [bool; 2],
}

impl Signs {
    /// Those of each column.
    fn of(rows: &[Row]) -> Vec<Self> {
        let mut all = vec![Self::default(); rows.first().map_or(0, Row::len)];
        for row in rows {
            for (signs, &coefficient) in all.iter_mut().zip(row).filter(|it| *it.1 != 0) {
                let side = usize::from(coefficient > 0);
                signs.counts[side] += 1;
                signs.is_steep[side] |= coefficient.unsigned_abs() > 1;
            }
        }
        all
    }

    /// Whether eliminating the variable may admit false solutions, and how many rows it makes.
    fn price(self) -> (bool, usize) {
        (self.is_steep == [true; 2], self.counts[0] * self.counts[1])
    }
}

/// Adds an inequality, rounded to the integers. Of those that are parallel the strongest stays.
fn tighten(rows: &mut Vec<Row>, mut row: Row) -> Result<(), Stop> {
    match i64::try_from(row[1..].iter().fold(0, |all, each| gcd(each.unsigned_abs(), all))) {
        Ok(0) => return if row[0] < 0 { Err(Stop::Infeasible) } else { Ok(()) },
        Ok(1) => {}
        Ok(divisor) => row.iter_mut().for_each(|each| *each = each.div_euclid(divisor)),
        Err(_) => return Err(Stop::TooHard),
    }
    match rows.iter_mut().find(|other| other[1..] == row[1..]) {
        Some(other) => other[0] = other[0].min(row[0]),
        None => rows.push(row),
    }
    Ok(())
}

fn tightened(rows: impl IntoIterator<Item = Row>) -> Result<Vec<Row>, Stop> {
    let mut kept = Vec::new();
    rows.into_iter().try_for_each(|row| tighten(&mut kept, row))?;
    Ok(kept)
}

/// The greatest common divisor, of which 0 is the identity.
pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
