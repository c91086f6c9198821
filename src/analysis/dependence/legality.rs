//! Whether loops may be reordered. Each query gives a dependence in the way, or none if it is legal.
//!
//! Loops are named by their variables. `strict` is `-fp=strict`: see [`Dependence::binds`].

use super::{Dependence, Dependences, Distance, Kind, Site};
use crate::diag::Diagnostic;
use crate::ir::{Op, Stmt, Value, Values};

impl Dependences {
    /// The dependences that a loop carries. With none, its iterations are independent.
    pub fn carried_by(&self, var: Value) -> impl Iterator<Item = &Dependence> {
        self.list.iter().filter(move |each| self.is_carried_in(each, &[var]))
    }

    fn is_carried_in(&self, dependence: &Dependence, vars: &[Value]) -> bool {
        self.carrier(dependence).and_then(|it| it.var).is_some_and(|var| vars.contains(&var))
    }

    /// A dependence's distance in a loop, which may be anything if that is not around both ends.
    pub fn distance(&self, dependence: &Dependence, var: Value) -> Distance {
        let found = self.distances(dependence).find(|(each, _)| each.var == Some(var));
        found.map_or(Distance::ANY, |(_, distance)| distance)
    }

    /// The dependences that the loops of a perfect nest carry.
    pub fn carried_in<'a>(&'a self, vars: &[Value]) -> impl Iterator<Item = &'a Dependence> {
        self.list.iter().filter(move |each| self.is_carried_in(each, vars))
    }

    /// What forbids putting the loops of a perfect nest in this `order`, outermost first.
    pub fn against_order(&self, order: &[Value], strict: bool) -> Option<&Dependence> {
        self.carried_in(order).filter(|each| each.binds(strict)).find(|each| {
            runs_backward(order.iter().map(|&var| self.distance(each, var))) == Some(true)
        })
    }

    /// What forbids tiling the loops of a perfect nest, or putting them in any order.
    pub fn against_tiling(&self, vars: &[Value], strict: bool) -> Option<&Dependence> {
        let is_backward = |each, &var| self.distance(each, var).may_be_below(0);
        self.carried_in(vars)
            .find(|each| each.binds(strict) && vars.iter().any(|var| is_backward(each, var)))
    }

    /// What `var` would carry, if of the perfect nest of `vars` just `outer` were outside it.
    pub fn against_parallel(
        &self,
        var: Value,
        outer: &[Value],
        vars: &[Value],
    ) -> Option<&Dependence> {
        self.carried_in(vars).find(|each| {
            self.distance(each, var) != Distance::exactly(0)
                && outer.iter().all(|&outer| self.distance(each, outer).admits(0))
        })
    }

    /// What forbids running the iterations of the loop `root` in lockstep, as `widen` does, in
    /// groups within which its variable moves by less than `span`.
    pub fn against_jam(&self, root: &Stmt, span: i64, strict: bool) -> Option<&Dependence> {
        self.list.iter().filter(|each| each.carrier == Some(0)).find(|each| {
            let [source, sink] = [each.source, each.sink].map(|at| &self.sites[at]);
            each.binds(strict)
                && each.distances[0].may_be_below(span)
                && runs_backward(each.distances[1..].iter().copied())
                    .unwrap_or_else(|| each.is_assumed || is_overtaken(root, source, sink))
        })
    }

    /// Where the root is two loops fused, the first `count` statements of its body coming from the
    /// first: what that has reversed. Equally, what forbids cutting the root in two there.
    pub fn against_cut(&self, count: usize) -> Option<&Dependence> {
        let is_first = |site: usize| self.sites[site].path[0].stmt < count;
        self.list.iter().find(|each| !is_first(each.source) && is_first(each.sink))
    }

    /// Makes a diagnostic show the two accesses of a dependence.
    pub fn explain(&self, dependence: &Dependence, it: Diagnostic, values: &Values) -> Diagnostic {
        let [source, sink] = [dependence.source, dependence.sink].map(|at| &self.sites[at]);
        let buffer = values.show_operand(source.buffer);
        let (first, then) = match dependence.kind {
            _ if dependence.is_assumed => ("is touched", "perhaps touched again"),
            Kind::Flow => ("is stored", "then read"),
            Kind::Anti => ("is read", "then overwritten"),
            Kind::Output => ("is stored", "then overwritten"),
        };
        let distances = self
            .distances(dependence)
            .map(|(each, distance)| format!("{distance} in `{}`", each.name(values)));
        let distances: Vec<_> = distances.collect();
        let it = it
            .label(source.span, format!("an element of `{buffer}` {first} here"))
            .label(sink.span, format!("and {then} here"));
        match dependence.carrier {
            _ if dependence.is_assumed => it.note("the nest is too complex to analyse"),
            Some(_) => it.note(format!("the distance is {}", distances.join(", "))),
            None => it,
        }
    }
}

impl super::Loop {
    /// Its variable as it is written, or `while`.
    pub fn name(&self, values: &Values) -> String {
        self.var.map_or("while".into(), |var| values.show_operand(var))
    }
}

/// Whether, by distances in nested loops, the sink may come first; or nothing if it cannot come
/// first but may be in the same iteration of all.
fn runs_backward(mut distances: impl Iterator<Item = Distance>) -> Option<bool> {
    Some(distances.find(|distance| distance.least != Some(0))?.may_be_below(0))
}

/// Whether, in lockstep, a later iteration reaches `sink` before an earlier one reaches `source`.
/// Each iteration in turn runs all of a stretch of straight-line code.
fn is_overtaken(root: &Stmt, source: &Site, sink: &Site) -> bool {
    let mut parent = root;
    for (to, from) in sink.path.iter().zip(&source.path) {
        let stmts = &parent.op.blocks()[to.block].stmts;
        if to != from {
            let is_control = |stmt: &Stmt| matches!(stmt.op, Op::For(_) | Op::If(..));
            let mut between = stmts.iter().take(from.stmt + 1).skip(to.stmt);
            return to < from && (to.block != from.block || between.any(is_control));
        }
        let Some(next) = stmts.get(to.stmt) else { break };
        parent = next;
    }
    false
}
