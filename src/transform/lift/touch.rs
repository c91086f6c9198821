//! Decides whether a rewrite may load an element and store it back where the program might not.

use crate::analysis::Facts;
use crate::ir::*;
use crate::transform::{Band, Rewriter};
use rustc_hash::FxHashSet;

/// The claims that an extra access could make false, at the current point of a rewrite.
pub struct Touches {
    /// The buffers whose elements must be stored before they are read.
    unzeroed: FxHashSet<Value>,
    /// How many loops around this point claim to be parallel.
    claimed: usize,
}

impl Touches {
    pub fn new(func: &Func) -> Self {
        let mut unzeroed = FxHashSet::default();
        func.body.walk(&mut |stmt| {
            if matches!(stmt.op, Op::Alloc(Alloc { zeroed: false, .. })) {
                unzeroed.insert(stmt.result());
            }
        });
        Self { unzeroed, claimed: 0 }
    }

    /// Notes a statement before its blocks.
    pub fn enter(&mut self, stmt: &Stmt) {
        self.claimed += usize::from(stmt.op.is_parallel_loop());
    }

    /// Notes a statement after its blocks.
    pub fn leave(&mut self, stmt: &Stmt) {
        self.claimed -= usize::from(stmt.op.is_parallel_loop());
    }

    /// Whether any element of a buffer may be read here: none is unstored, or another iteration's.
    pub fn may_read_all(&self, buffer: Value) -> bool {
        self.claimed == 0 && !self.unzeroed.contains(&buffer)
    }

    /// Whether each iteration of a band here may touch `place`.
    pub fn is_harmless(&self, r: &mut Rewriter, band: &Band, place: &Access) -> bool {
        let axes = band.levels.iter().map(|level| &level.axis);
        let is_there = |facts: &mut Facts| facts.is_in_bounds(place, r.b.values);
        r.stmts.last().is_some_and(|last| stores_same(last, band, place, r.values))
            || self.may_read_all(place.base) && r.facts.within(axes, r.b.values, is_there)
    }
}

/// Whether a statement stores to just the elements that `place` reaches as `band` runs.
fn stores_same(stmt: &Stmt, band: &Band, place: &Access, values: &Values) -> bool {
    let earlier = Band::of(stmt);
    let (levels, last) = match &earlier {
        Some(earlier) => (&earlier.levels[..], earlier.body.stmts.last()),
        None => (&[][..], Some(stmt)),
    };
    let Some(Stmt { op: Op::Store(access, _), .. }) = last else { return false };
    let mut subst = Subst::default();
    levels.iter().zip(band.vars()).for_each(|(level, var)| subst.bind(level.axis.var, var));
    let is_same = |earlier: &Expr, later: &Expr| subst.expr(earlier, values) == *later;
    (access.base, levels.len()) == (place.base, band.levels.len())
        && access.indices.iter().zip(&place.indices).all(|(a, b)| is_same(a, b))
        && levels.iter().zip(&band.levels).all(|(a, b)| {
            is_same(&a.axis.start, &b.axis.start) && is_same(&a.axis.end, &b.axis.end)
        })
}
