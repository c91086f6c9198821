//! The dataflow analyses in one place, for reports and for other crates. The passes use the same
//! [`Repeat`], [`Needed`], [`DeadStores`](super::DeadStores) and [`Contents`](super::Contents).

mod advice;
mod amount;
mod limits;
mod outline;
mod reaching;
mod work;

pub use advice::Recommendation;
pub use amount::Amount;
pub use limits::{CriticalPath, PeakMemory};
pub use outline::{Definition, Use};
pub use work::Work;

use super::available::available_before;
use super::{Needed, Repeat, StmtId};
use crate::ir::{Func, Module, Stmt, Value};
use cranelift_entity::PrimaryMap;
use outline::Outline;
use reaching::Versions;
use rustc_hash::FxHashMap;

/// Analyses how values flow through a module, across branches, loops and stores to buffers.
///
/// ```
/// use torsh_opt::{analysis::DataFlowAnalyzer, diag::Source, syntax};
///
/// let text = "func @f(%a: f32[M, K], %b: f32[K, N]) -> f32[M, N] {
///               return matmul(%a, %b) + matmul(%a, %b)
///             }";
/// let module = syntax::parse(&Source::new("f.tir", text)).unwrap();
/// let flow = &DataFlowAnalyzer::analyze(&module)[0];
/// let repeat = &flow.common_subexpressions()[0];
/// assert_eq!(repeat.saved.flops.show(&flow.func().values), "2*M*K*N");
/// assert_eq!(flow.recommendations()[0].pass, "cse");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct DataFlowAnalyzer;

impl DataFlowAnalyzer {
    /// Analyses each function of a valid module, in near-linear time. The results are in its order.
    pub fn analyze(module: &Module) -> Vec<DataFlow<'_>> {
        let (mut flows, mut callees) = (Vec::new(), FxHashMap::default());
        for position in module.callees_first().expect("a valid module has no recursion") {
            let func = &module.funcs[position];
            let (total, work) = work::measure(func, &callees);
            callees.insert(&*func.name, (func, total.flops.clone()));
            let (outline, versions) = (Outline::of(func), Versions::of(func));
            let needed = Needed::of(func);
            flows.push((position, DataFlow { func, outline, versions, needed, work, total }));
        }
        flows.sort_by_key(|flow| flow.0);
        flows.into_iter().map(|flow| flow.1).collect()
    }
}

/// What [`DataFlowAnalyzer::analyze`] found in one function.
///
/// A set for each statement would take quadratic space, so sets are worked out on request: a method
/// that gives a `Vec` takes time near-linear in the function, and the others next to none.
pub struct DataFlow<'f> {
    func: &'f Func,
    outline: Outline<'f>,
    versions: Versions<'f>,
    needed: Needed,
    work: PrimaryMap<StmtId, Work>,
    total: Work,
}

/// A statement that repeats an available one.
#[derive(Clone, Debug)]
pub struct CommonSubexpression {
    /// The repeat.
    pub stmt: StmtId,
    /// The statement whose results it could use.
    pub original: StmtId,
    /// What that would save in one call of the function.
    pub saved: Work,
}

impl<'f> DataFlow<'f> {
    /// The function.
    pub fn func(&self) -> &'f Func {
        self.func
    }

    /// Every statement in order, each before those in it.
    pub fn stmts(&self) -> impl Iterator<Item = (StmtId, &'f Stmt)> {
        self.outline.sites.iter().map(|(id, site)| (id, site.stmt))
    }

    /// One statement.
    pub fn stmt(&self, id: StmtId) -> &'f Stmt {
        self.outline.sites[id].stmt
    }

    /// The statement in one of whose blocks this one is.
    pub fn parent(&self, id: StmtId) -> Option<StmtId> {
        self.outline.blocks[self.outline.sites[id].block].owner
    }

    /// Where a value is defined, unless a pass has deleted it.
    pub fn definition(&self, value: Value) -> Option<Definition> {
        self.outline.definitions[value].map(|(definition, ..)| definition)
    }

    /// The statement that defines a value, if one does.
    pub fn defining(&self, value: Value) -> Option<StmtId> {
        if let Definition::Stmt(id) = self.definition(value)? { Some(id) } else { None }
    }

    /// Every value that is defined, with the oldest first.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.outline.definitions.iter().filter_map(|(value, known)| known.map(|_| value))
    }

    /// The places that mention a value, in order. A store mentions its buffer.
    pub fn uses(&self, value: Value) -> &[Use] {
        &self.outline.uses[value]
    }

    /// Whether a value is live just before a statement: some path from there reaches a use of it,
    /// or it is a `mut` parameter, which the caller reads.
    pub fn is_live(&self, value: Value, before: StmtId) -> bool {
        self.func.values[value].ty.is_buffer()
            && self.definition(value) == Some(Definition::Argument)
            || self.outline.is_live(value, before)
    }

    /// The values that are [live](Self::is_live) just before a statement.
    pub fn live_variables(&self, before: StmtId) -> Vec<Value> {
        self.values().filter(|&value| self.is_live(value, before)).collect()
    }

    /// What may have given a value to one of its [uses](Self::uses), in order. For a buffer these are
    /// the last writes to the elements that the use reads; for any other value, its one definition.
    pub fn reaching_definitions(&self, value: Value, at: &Use) -> Vec<Definition> {
        self.reaching_within(value, at, usize::MAX).expect("no search is that long")
    }

    /// As [`reaching_definitions`](Self::reaching_definitions), unless the search has to look at
    /// more than so many `steps` of stores, branches and loops.
    pub fn reaching_within(&self, value: Value, at: &Use, steps: usize) -> Option<Vec<Definition>> {
        match self.func.values[value].ty.is_buffer() {
            true => self.versions.reaching(&self.outline, at.point, value, steps),
            false => Some(self.definition(value).into_iter().collect()),
        }
    }

    /// The statements that have run on every path to this one, whose results are visible here, and
    /// whose buffers cannot have changed since. Of equal ones, only the first is listed.
    pub fn available_expressions(&self, before: StmtId) -> Vec<StmtId> {
        available_before(self.func, before)
    }

    /// The statements that `cse` would replace.
    pub fn common_subexpressions(&self) -> Vec<CommonSubexpression> {
        let describe = |Repeat { id, original_id, .. }| CommonSubexpression {
            stmt: id,
            original: original_id,
            saved: self.work(id).clone(),
        };
        Repeat::all(self.func).into_iter().map(describe).collect()
    }

    /// The statements that `dce` would delete, leaving out those inside another.
    pub fn dead_code(&self) -> Vec<StmtId> {
        let is_reached = |id| self.parent(id).is_none_or(|parent| self.needed.stmt(parent));
        self.outline.sites.keys().filter(|&id| !self.needed.stmt(id) && is_reached(id)).collect()
    }

    /// The work of a statement and all in it, over all its runs in one call of the function.
    pub fn work(&self, id: StmtId) -> &Work {
        &self.work[id]
    }

    /// The work of one call.
    pub fn total_work(&self) -> &Work {
        &self.total
    }
}
