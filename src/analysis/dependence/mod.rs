//! The dependence analysis: which accesses of a loop nest may touch the same element, and how many
//! iterations apart. What cannot be proved independent is dependent.
//!
//! It covers buffers only. Values that a loop carries, and `return`s, are plain to see in the IR.

mod legality;
mod linear;
mod pairs;
mod sites;
mod subscripts;
mod system;
mod updates;

use super::Facts;
use crate::diag::Span;
use crate::ir::{Combiner, Stmt, Value, Values};

/// The dependences among the accesses in one statement, the *root*, during one run of it.
#[derive(Clone, Debug, Default)]
pub struct Dependences {
    /// Its loops, itself included, in the order written.
    pub loops: Vec<Loop>,
    /// Its accesses to the buffers that it stores to, in the order written.
    pub sites: Vec<Site>,
    /// One for each ordered pair of sites and each carrier that they may have.
    pub list: Vec<Dependence>,
}

impl Dependences {
    /// Analyses `root`, where `facts` hold. They also learn the values that it defines inside.
    pub fn of(root: &Stmt, facts: &mut Facts, values: &Values) -> Self {
        let mut survey = sites::Survey::of(root, facts, values);
        let list = pairs::find(&mut survey, facts, values);
        Self { loops: survey.loops, sites: survey.sites, list }
    }

    /// The loops around both ends of a dependence, outermost first, with its distance in each.
    pub fn distances<'a>(
        &'a self,
        dependence: &'a Dependence,
    ) -> impl Iterator<Item = (&'a Loop, Distance)> {
        let loops = self.sites[dependence.source].loops.iter().map(|&at| &self.loops[at]);
        loops.zip(dependence.distances.iter().copied())
    }

    /// The loop that carries a dependence.
    pub fn carrier(&self, dependence: &Dependence) -> Option<&Loop> {
        Some(&self.loops[self.sites[dependence.source].loops[dependence.carrier?]])
    }
}

/// A `for`, a `while`, or an axis of a stage or reduction.
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    /// Its variable. A `while` has none.
    pub var: Option<Value>,
    /// Where it was written.
    pub span: Span,
    /// How many of the root's loops are around it.
    pub depth: usize,
    /// Whether it claims to carry no dependence, which is believed.
    pub is_claimed_parallel: bool,
}

/// Where a statement is in the one around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// Which of that one's blocks it is in.
    pub block: usize,
    /// Its place in the block. The block's `yield` or `return` comes after its last statement.
    pub stmt: usize,
}

/// A read or a store of a buffer: of an element, a slice, or all of it.
#[derive(Clone, Debug)]
pub struct Site {
    /// The buffer.
    pub buffer: Value,
    /// Where it was written.
    pub span: Span,
    /// Whether it stores. A call has a site that reads and one that stores.
    pub is_store: bool,
    /// The way to it from the root: `path[0]` is a statement directly in the root.
    pub path: Vec<Position>,
    /// The [loops](Dependences::loops) around it, outermost first.
    pub loops: Vec<usize>,
    /// If it is the load or the store of an update such as `%c[%i] += %x`, how that combines.
    pub update: Option<Combiner>,
}

/// Two accesses that may touch one element, and so must stay in order.
#[derive(Clone, Debug)]
pub struct Dependence {
    /// Which of them store.
    pub kind: Kind,
    /// The [site](Dependences::sites) that runs first.
    pub source: usize,
    /// The site that runs later.
    pub sink: usize,
    /// The depth of the outermost loop in which they are in different iterations, if there is one.
    pub carrier: Option<usize>,
    /// One for each loop around both, outermost first.
    pub distances: Vec<Distance>,
    /// Whether the analysis gave up. In a buffer that has very many accesses, such dependences
    /// link each one only to itself and its neighbours in the text, even if both only read.
    pub is_assumed: bool,
    /// Whether both are updates with one combiner, so that their order affects only rounding.
    pub is_reduction: bool,
    /// Whether the elements are floats.
    pub is_float: bool,
}

impl Dependence {
    /// Whether a rewrite that keeps updates whole must respect it. `strict` is `-fp=strict`.
    pub fn binds(&self, strict: bool) -> bool {
        !self.is_reduction || strict && self.is_float
    }

    /// The same two accesses in the other order.
    pub fn reversed(&self) -> Self {
        let negate = |it: &Distance| Distance {
            least: it.greatest.and_then(i64::checked_neg),
            greatest: it.least.and_then(i64::checked_neg),
        };
        let kind = [Kind::Anti, Kind::Flow, Kind::Output][self.kind as usize];
        let distances = self.distances.iter().map(negate).collect();
        Self { kind, source: self.sink, sink: self.source, distances, ..*self }
    }
}

/// Which ends of a dependence store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A read after a store.
    Flow,
    /// A store after a read.
    Anti,
    /// A store after a store.
    Output,
}

impl Kind {
    fn between(source: &Site, sink: &Site) -> Self {
        match (source.is_store, sink.is_store) {
            (true, false) => Kind::Flow,
            (true, true) => Kind::Output,
            (false, _) => Kind::Anti,
        }
    }

    /// What the later access does, and what the earlier one did.
    pub fn verbs(self) -> (&'static str, &'static str) {
        [("reads", "wrote"), ("overwrites", "read"), ("overwrites", "wrote")][self as usize]
    }

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["flow", "anti", "output"][self as usize]
    }
}

/// Bounds on how far a loop's variable moves from the source to the sink, in the direction that
/// the loop runs: one iteration later is `step`, in a `reverse` loop too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Distance {
    pub least: Option<i64>,
    pub greatest: Option<i64>,
}

impl Distance {
    /// No bounds.
    pub const ANY: Self = Self { least: None, greatest: None };

    /// One distance.
    pub fn exactly(distance: i64) -> Self {
        Self { least: Some(distance), greatest: Some(distance) }
    }

    /// Whether it may be below `limit`.
    pub fn may_be_below(self, limit: i64) -> bool {
        self.least.is_none_or(|least| least < limit)
    }

    /// Whether it may be `distance`.
    pub fn admits(self, distance: i64) -> bool {
        self.least <= Some(distance) && self.greatest.is_none_or(|most| most >= distance)
    }

    /// The source's iteration compared with the sink's: `<`, `<=`, `=`, `>=`, `>` or `*`.
    pub fn direction(self) -> &'static str {
        let may_be_later = self.greatest.is_none_or(|greatest| greatest > 0);
        match (may_be_later, self.admits(0), self.may_be_below(0)) {
            (true, false, false) => "<",
            (true, true, false) => "<=",
            (false, _, false) => "=",
            (false, true, true) => ">=",
            (false, false, true) => ">",
            (true, _, true) => "*",
        }
    }
}

impl std::fmt::Display for Distance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.least, self.greatest) {
            (Some(least), Some(greatest)) if least == greatest => write!(f, "{least}"),
            (Some(least), Some(greatest)) => write!(f, "{least} to {greatest}"),
            (Some(least), None) => write!(f, ">= {least}"),
            (None, Some(greatest)) => write!(f, "<= {greatest}"),
            (None, None) => f.write_str("any"),
        }
    }
}
