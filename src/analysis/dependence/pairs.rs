//! Tests each pair of accesses to a buffer, once for each loop that could carry a dependence.

use super::linear::{Columns, Linear};
use super::sites::Survey;
use super::subscripts::{Reader, Subscript};
use super::system::{Stop, System};
use super::{Dependence, Distance, Kind, Site};
use crate::analysis::Facts;
use crate::ir::Values;
use rustc_hash::FxHashMap;

/// How many rows all the eliminations for one nest may go through: some tens of milliseconds.
const FUEL: usize = 300_000;

/// A buffer with more pairs of accesses than this is not analysed, which keeps time linear.
const MOST_PAIRS: usize = 4096;

/// Nor are two accesses with more loops around them than this.
const DEEPEST: usize = 16;

/// The dependences among the sites of a survey.
pub fn find(survey: &mut Survey, facts: &Facts, values: &Values) -> Vec<Dependence> {
    let mut order: Vec<_> = (0..survey.sites.len()).collect();
    order.sort_by_key(|&site| survey.sites[site].buffer);
    let groups = order.chunk_by(|&a, &b| survey.sites[a].buffer == survey.sites[b].buffer);
    let (mut found, mut fuel) = (Vec::new(), FUEL);
    for sites in groups.collect::<Vec<_>>() {
        let stores = sites.iter().filter(|&&site| survey.sites[site].is_store).count();
        let is_too_many = stores * sites.len() > MOST_PAIRS;
        let rank = values.shape(survey.sites[sites[0]].buffer).len();
        let mut reader = Reader { survey, facts, values, fuel: &mut fuel };
        let axes =
            (0..rank).filter(|_| !is_too_many).map(|axis| reader.axis(sites, axis)).collect();
        let is_alike = |a: usize, b: usize| {
            survey.sites[a].loops == survey.sites[b].loops && survey.reaches[a] == survey.reaches[b]
        };
        let first_alike =
            |&site: &usize| sites.iter().position(|&it| is_too_many || is_alike(it, site));
        let classes = sites.iter().filter_map(first_alike).collect();
        let (answers, found) = (FxHashMap::default(), &mut found);
        let mut buffer = Buffer { survey, facts, values, sites, axes, classes, answers, found };
        for first in 0..sites.len() {
            if is_too_many {
                // Linking each access to the next both ways keeps all of them in order.
                (first..sites.len())
                    .take(2)
                    .for_each(|second| buffer.pair([first, second], &mut 0));
                continue;
            }
            for second in first..sites.len() {
                if [first, second].iter().any(|&at| survey.sites[sites[at]].is_store) {
                    buffer.pair([first, second], &mut fuel);
                }
            }
        }
    }
    found.sort_by_key(|each| (each.source, each.sink));
    found
}

/// The accesses to one buffer.
struct Buffer<'a> {
    survey: &'a Survey,
    facts: &'a Facts,
    values: &'a Values,
    sites: &'a [usize],
    /// For each axis, the subscript at each site.
    axes: Vec<Vec<Option<Subscript>>>,
    /// For each site, the first that touches the same elements in the same iterations.
    classes: Vec<usize>,
    /// The distances found from one class to another, with so many loops shared.
    answers: FxHashMap<([usize; 2], usize), Result<Vec<Distance>, Stop>>,
    found: &'a mut Vec<Dependence>,
}

impl Buffer<'_> {
    /// Tests two sites, of which the first is not later in the text.
    fn pair(&mut self, pair: [usize; 2], fuel: &mut usize) {
        let [first, second] = pair.map(|at| self.sites[at]);
        let [a, b] = [first, second].map(|site| &self.survey.sites[site]);
        let common = &a.loops[..a.loops.iter().zip(&b.loops).take_while(|(a, b)| a == b).count()];
        // Each iteration of a loop around its allocation has a buffer of its own.
        let outermost = self.survey.variables.depths.get(&a.buffer).copied().unwrap_or(0);
        for shared in outermost..=common.len() {
            let carrier = common.get(shared).copied();
            let directions = match carrier {
                Some(at) if self.survey.loops[at].is_claimed_parallel => 0,
                Some(_) if first != second => 2,
                None if a.path == b.path => 0,
                None if *fuel > 0 && self.are_alternatives(a, b, common) => 0,
                _ => 1,
            };
            for ends in [pair, [pair[1], pair[0]]].into_iter().take(directions) {
                let [source, sink] = ends.map(|at| self.sites[at]);
                let (inner, is_assumed) = match self.answer(ends, common, shared, fuel) {
                    Ok(inner) => (inner, false),
                    Err(Stop::Infeasible) => continue,
                    Err(Stop::TooHard) => (unknown(common.len() - shared), true),
                };
                let [from, to] = [source, sink].map(|site| &self.survey.sites[site]);
                self.found.push(Dependence {
                    kind: Kind::between(from, to),
                    source,
                    sink,
                    carrier: carrier.map(|_| shared),
                    distances: [vec![Distance::exactly(0); shared], inner].concat(),
                    is_assumed,
                    is_reduction: !is_assumed && a.update.is_some() && a.update == b.update,
                    is_float: self.values.elem(a.buffer).is_float(),
                });
            }
        }
    }

    /// The distances from one site to another in the `common` loops after the `shared` ones.
    fn answer(
        &mut self,
        ends: [usize; 2],
        common: &[usize],
        shared: usize,
        fuel: &mut usize,
    ) -> Result<Vec<Distance>, Stop> {
        let key = (ends.map(|at| self.classes[at]), shared);
        if *fuel == 0 || common.len() > DEEPEST {
            return Err(Stop::TooHard);
        }
        if !self.answers.contains_key(&key) {
            let system = self.system(ends, common, shared);
            let answer = system.and_then(|it| self.measure(it, &common[shared..], fuel));
            self.answers.insert(key, answer);
        }
        self.answers[&key].clone()
    }

    /// Whether two sites are in different branches of one `if`.
    fn are_alternatives(&self, a: &Site, b: &Site, common: &[usize]) -> bool {
        let may_be_while = common.last().is_some_and(|&at| self.survey.loops[at].var.is_none());
        let parting = a.path.iter().zip(&b.path).find(|(a, b)| a != b);
        !may_be_while && parting.is_some_and(|(a, b)| a.block != b.block)
    }

    /// When two sites touch one element, in the same iteration of the `shared` outer loops. Its
    /// forms are the distances in the other `common` ones.
    fn system(&self, pair: [usize; 2], common: &[usize], shared: usize) -> Result<System, Stop> {
        let mut columns = Columns::new(&self.survey.variables, shared);
        for (run, at) in pair.into_iter().enumerate() {
            columns.require(&self.survey.reaches[self.sites[at]].domain, run);
        }
        let [a, b] = pair.map(|at| &self.survey.sites[self.sites[at]].loops);
        for axis in &self.axes {
            if let [Some(first), Some(second)] = pair.map(|at| &axis[at]) {
                first.equate(second, (shared, a == b), &mut columns, self.facts);
            }
        }
        let uncounted = Linear::default();
        let distance = |&at: &usize| {
            let time = self.survey.ranges[at].as_ref().map_or(&uncounted, |range| &range.time);
            columns.difference(time, time).ok_or(Stop::TooHard)
        };
        let forms = common[shared..].iter().map(distance).collect::<Result<_, _>>()?;
        columns.solve(forms)
    }

    /// The distances in `loops` when the first of them carries the dependence.
    fn measure(
        &self,
        mut system: System,
        loops: &[usize],
        fuel: &mut usize,
    ) -> Result<Vec<Distance>, Stop> {
        *fuel = fuel.saturating_sub(system.naturals.len());
        let is_counted = |at: usize| self.survey.ranges[at].is_some();
        if loops.first().is_some_and(|&carrier| is_counted(carrier)) {
            let mut is_later = system.forms[0].clone();
            is_later[0] = is_later[0].checked_sub(1).ok_or(Stop::TooHard)?;
            system.naturals.push(is_later);
        }
        // Finding the range of a form that is not constant makes this check too.
        if system.forms.iter().all(|form| form[1..].iter().all(|&it| it == 0)) {
            system.check(fuel)?;
        }
        let mut distances = unknown(loops.len());
        for ((distance, form), &at) in distances.iter_mut().zip(&system.forms).zip(loops) {
            if is_counted(at) {
                let range = system.range(form, fuel)?;
                *distance = Distance { least: range.least.max(distance.least), ..range };
            }
        }
        Ok(distances)
    }
}

/// The distances in `count` loops if all that is known is that the first is the carrier.
fn unknown(count: usize) -> Vec<Distance> {
    (0..count).map(|at| Distance { least: (at == 0).then_some(1), greatest: None }).collect()
}
