//! Recommendations: which passes have something to do, by the analyses that those passes use.

use super::{Amount, DataFlow};
use crate::analysis::visit::{Visitor, visit};
use crate::analysis::*;
use crate::ir::*;

/// A pass that is worth running.
#[derive(Clone, Debug)]
pub struct Recommendation {
    /// Its name in `-passes=`.
    pub pass: &'static str,
    /// What it would do, as a phrase.
    pub reason: String,
    /// The statements that it would act on, in order.
    pub stmts: Vec<StmtId>,
}

impl DataFlow<'_> {
    /// The passes that would improve the function, in an order to run them in.
    pub fn recommendations(&self) -> Vec<Recommendation> {
        let values = &self.func.values;
        let mut found = Openings {
            flow: self,
            contents: Contents::default(),
            forwardable: vec![],
            invariant: vec![],
        };
        visit(self.func, &mut found);
        let promotable = Cells::of(self.func).promotable().collect::<Vec<_>>();
        found.forwardable.extend(promotable.iter().filter_map(|&buffer| self.defining(buffer)));
        let (dead, repeats) = (DeadStores::of(self.func), self.common_subexpressions());
        let select = |test: &dyn Fn(StmtId, &Stmt) -> bool| -> Vec<_> {
            self.stmts().filter(|&(id, stmt)| test(id, stmt)).map(|(id, _)| id).collect()
        };
        let is_literal = |arg: &Operand| arg.as_literal().is_some();
        let calls = select(&|_, stmt| matches!(stmt.op, Op::Call(_)));
        let constant =
            select(&|_, stmt| matches!(&stmt.op, Op::Map(_, args) if args.iter().all(is_literal)));
        let unread = select(&|id, stmt| {
            dead.stores.contains(id) || stmt.results.iter().any(|&x| dead.zeros.contains(x))
        });
        let saved_flops: Amount = repeats.iter().map(|it| &it.saved.flops).sum();
        let saved_bytes: Amount = repeats.iter().map(|it| &it.saved.bytes).sum();
        let savings = format!(
            "reuse earlier results, saving {} flops and {} bytes",
            saved_flops.show(values),
            saved_bytes.show(values)
        );
        let all = [
            ("inline", "replace calls by their callees", calls),
            ("fold", "evaluate ops on constants", constant),
            ("cse", &savings, repeats.iter().map(|it| it.stmt).collect()),
            ("forward", "use stored values in place of memory", found.forwardable),
            ("licm", "move invariant work out of loops", found.invariant),
            ("dse", "drop writes that nothing reads", unread),
            ("dce", "delete dead code", self.dead_code()),
            (
                "expand,fuse",
                "compute tensors inside their only users",
                select(&|id, _| self.is_fusible(id)),
            ),
        ];
        let recommend = |(pass, reason, mut stmts): (_, &str, Vec<_>)| {
            stmts.sort_unstable();
            stmts.dedup();
            (!stmts.is_empty()).then(|| Recommendation { pass, reason: reason.into(), stmts })
        };
        all.into_iter().filter_map(recommend).collect()
    }

    /// Whether a statement makes a tensor only for one elementwise op to read.
    fn is_fusible(&self, id: StmtId) -> bool {
        let stmt = self.stmt(id);
        let is_map = |user: StmtId| matches!(self.stmt(user).op, Op::Map(..));
        matches!(stmt.op, Op::Map(..) | Op::Named(_) | Op::Stage(_))
            && self.needed.stmt(id)
            && matches!(stmt.results[..], [result] if self.func.values[result].ty.in_memory()
                && matches!(self.uses(result), [only] if only.stmt.is_some_and(is_map)))
    }
}

struct Openings<'a, 'f> {
    flow: &'a DataFlow<'f>,
    contents: Contents,
    forwardable: Vec<StmtId>,
    /// The loops that something can leave.
    invariant: Vec<StmtId>,
}

impl Visitor<'_> for Openings<'_, '_> {
    fn enter(&mut self, id: StmtId, stmt: &Stmt, facts: &Facts) {
        let values = &self.flow.func.values;
        Region::touched(&stmt.op, facts, values, |touch, region| {
            let is_read = touch == Touch::Read && !matches!(stmt.op, Op::Call(_));
            if is_read && self.contents.source(&region, facts, values).is_some() {
                self.forwardable.push(id);
            }
        });
        self.contents.enter(stmt, facts, values);
    }

    fn open_block(&mut self) {
        self.contents.open_block();
    }

    fn close_block(&mut self, _: &Exit, _: &Facts) {
        self.contents.close_block();
    }

    fn leave(&mut self, id: StmtId, stmt: &Stmt, facts: &Facts) {
        let values = &self.flow.func.values;
        self.contents.leave(stmt, facts, values);
        let moves = |plan: Hoisting| {
            !plan.elements.is_empty() || plan.places.iter().any(|&place| place != Place::Inside)
        };
        self.invariant.extend(Hoisting::plan(stmt, facts, values).is_some_and(moves).then_some(id));
    }
}
