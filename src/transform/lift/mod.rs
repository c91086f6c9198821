//! Lifting: normalises loop nests into stages, whatever their spelling.
//!
//! Loops are taken innermost first. Each is cut into as many loops as its dependences allow, and
//! each of those then becomes parallel, becomes a reduction inside the parallel loops that it holds,
//! or stays as it is. What comes out is nests of parallel loops around one store: general stages.

mod branches;
mod chain;
mod crossing;
mod distribute;
mod expand;
mod kernel;
mod ordered;
mod reduce;
mod slice;
mod to_stage;
mod totals;
mod touch;

pub use kernel::{Kernel, Order, Scan};
pub use to_stage::form_stages;

use super::{Rewriter, Rule, pin_local_size_checks, remove_dead_code, rewrite};
use crate::analysis::dependence::{Dependences, Distance, Kind};
use crate::diag::Span;
use crate::ir::*;
use touch::Touches;

/// A loop with more statements than this is left alone: the analysis takes quadratic time.
const MOST_STATEMENTS: usize = 2000;

/// Why a loop did not lift.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// One iteration depends on another through memory.
    Dependence {
        /// Which of the two accesses store.
        kind: Kind,
        /// The buffer.
        buffer: Value,
        /// The indices of the later access, if it is to one element.
        indices: Option<Vec<Expr>>,
        /// Whether the two are always one iteration apart.
        is_adjacent: bool,
        /// The access that runs first.
        source: Span,
        /// The access that runs later.
        sink: Span,
    },
    /// It carries a value that is not a reduction, or whose order `-fp=strict` fixes.
    Recurrence(Value),
    /// It may return.
    Returns,
    /// Its step is not a constant, or its trip count could overflow.
    UnknownStep,
    /// It is scheduled already, with vectors, threads or a memory plan.
    Scheduled,
    /// It is too large to analyse.
    TooLarge,
}

impl Refusal {
    /// The reason in words.
    pub fn describe(&self, values: &Values) -> String {
        match self {
            Refusal::Dependence { kind, buffer, indices, is_adjacent, .. } => {
                let is_nameless = |index: &Expr| index.any_value(|it| values[it].name.is_none());
                let indices = indices.as_ref().filter(|all| !all.iter().any(is_nameless));
                let indices = indices.map_or("[…]".into(), |all| values.show_shape(all));
                let (later, earlier) = kind.verbs();
                let when = if *is_adjacent { "the previous" } else { "an earlier" };
                let buffer = values.show_operand(*buffer);
                format!("`{buffer}{indices}` {later} what {when} iteration {earlier}")
            }
            Refusal::Recurrence(value) => {
                format!("`{}` must be computed in order", values.show_operand(*value))
            }
            Refusal::Returns => "it may return".into(),
            Refusal::UnknownStep => "its trip count is not a plain expression".into(),
            Refusal::Scheduled => "it is scheduled already".into(),
            Refusal::TooLarge => "it is too large to analyse".into(),
        }
    }
}

/// What became of one loop, or of one of the loops that it was cut into.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// It is an axis of a stage.
    Parallel,
    /// It is an axis of a reduction.
    Reduction,
    /// It stores nothing, and combines values in the order written: it can be the body of a stage.
    Ordered,
    /// It is still a loop.
    Refused(Refusal),
}

/// What loops are normalised for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// A stage for each store, which can then be named and reported.
    Stages,
    /// Fast code: sums that share dear work stay together.
    Speed,
}

/// Turns each loop of `func` that it can into `#parallel` loops and reductions, and tells what
/// became of each. `strict` is `-fp=strict`.
pub fn normalize_loops(func: &mut Func, strict: bool, goal: Goal) -> Vec<(Span, Outcome)> {
    pin_local_size_checks(func);
    let ranks = func.params.iter().map(|&param| func.values[param].ty.rank());
    let mut lifter = Lifter {
        strict,
        goal,
        is_planned: func.has_planned_memory(),
        most_rank: ranks.max().unwrap_or(0).max(2),
        sizes: func.sizes.clone(),
        touches: Touches::new(func),
        outcomes: Vec::new(),
    };
    rewrite(func, &mut lifter);
    remove_dead_code(func);
    lifter.outcomes
}

struct Lifter {
    strict: bool,
    goal: Goal,
    is_planned: bool,
    sizes: Vec<Value>,
    /// The greatest rank that a temporary of unknown size may be expanded to.
    most_rank: usize,
    touches: Touches,
    outcomes: Vec<(Span, Outcome)>,
}

impl Rule for Lifter {
    fn enter(&mut self, _: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        self.touches.enter(&stmt);
        Some(stmt)
    }

    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        self.touches.leave(&stmt);
        let each = match stmt.op {
            Op::If(..) => return branches::simplify(r, stmt),
            Op::For(ref each) => each,
            _ => return r.keep(stmt),
        };
        if let Some(refusal) = self.obstacle(&stmt, each, r) {
            self.outcomes.push((stmt.span, Outcome::Refused(refusal)));
            return r.keep(stmt);
        }
        let Op::For(each) = stmt.op else { unreachable!("it is a loop") };
        self.lift_carried(r, *each, &stmt.results);
    }
}

impl Lifter {
    fn obstacle(&self, stmt: &Stmt, each: &For, r: &Rewriter) -> Option<Refusal> {
        let values = &*r.values;
        let can_count =
            |step| step == 1 || step > 1 && r.facts.cannot_wrap(&(each.axis.size() + step));
        let is_scheduled = |inner: &Stmt| match &inner.op {
            Op::For(each) => !matches!(each.mode, Mode::Serial | Mode::Parallel),
            Op::Load(access) | Op::Store(access, _) => {
                access.indices.iter().any(|i| values.lanes_of(i).is_some())
            }
            _ => inner.results.iter().any(|&result| values[result].ty.lanes().is_some()),
        };
        match () {
            _ if each.body.size() > MOST_STATEMENTS => Some(Refusal::TooLarge),
            _ if stmt.may_return() => Some(Refusal::Returns),
            _ if !each.step.as_constant().is_some_and(can_count) => Some(Refusal::UnknownStep),
            _ if self.is_planned || stmt.any(&mut { is_scheduled }) => Some(Refusal::Scheduled),
            _ => None,
        }
    }

    /// Lifts a loop that carries no values.
    fn lift(&mut self, r: &mut Rewriter, each: For) {
        let span = r.span;
        if self.goal == Goal::Speed && self.reduce_together(r, &each) {
            return;
        }
        let (each, epilogue) = self.privatize(r, each);
        for mut piece in self.distribute(r, each) {
            r.span = span;
            if let Some(guard) = branches::unswitch(r, &mut piece) {
                let first = r.stmts.len();
                self.lift(r, piece);
                let guarded = Block { stmts: r.stmts.split_off(first), ..Block::default() };
                r.span = span;
                r.branch(guard, guarded, Block::default());
            } else if let Some(outcome) = self.lift_piece(r, piece) {
                self.outcomes.push((span, outcome));
            }
        }
        r.splice(epilogue);
    }

    /// Lifts an innermost loop whole, if it only updates a few elements with terms that share dear
    /// work. Cut apart, it would store that work for all its iterations.
    fn reduce_together(&mut self, r: &mut Rewriter, each: &For) -> bool {
        let stmts = &each.body.stmts;
        if stmts.iter().any(slice::has_loop) || !distribute::shares_dear_value(stmts, r.values) {
            return false;
        }
        let dependences = analyze(r, each);
        let only_updates = dependences.carried_by(each.axis.var).all(|it| !it.binds(self.strict));
        only_updates && self.carry_state(r, each, &dependences)
    }

    /// Lifts a loop that cannot be cut further, and gives the outcome unless that is noted already.
    fn lift_piece(&mut self, r: &mut Rewriter, mut each: For) -> Option<Outcome> {
        let dependences = analyze(r, &each);
        // The clearest reason is a read that no store of the same iteration may have served.
        let is_served = |sink: usize| {
            (dependences.list.iter())
                .any(|it| it.kind == Kind::Flow && it.carrier.is_none() && it.sink == sink)
        };
        let carried = dependences.carried_by(each.axis.var);
        let Some(first) = carried.min_by_key(|it| (it.kind != Kind::Flow, is_served(it.sink)))
        else {
            count_by_one(r, &mut each);
            slice::sink_into_band(&mut each.body, &dependences, r.values);
            r.loops(&[each.axis], Mode::Parallel, |b| _ = b.splice(each.body));
            return Some(Outcome::Parallel);
        };
        if self.reduce_in_memory(r, &each, &dependences) {
            return Some(Outcome::Reduction);
        }
        if self.touches.may_read_all(dependences.sites[first.source].buffer)
            && let Some(reading_copy) = expand::read_old_contents(r, &each, &dependences)
        {
            return self.lift_piece(r, reading_copy);
        }
        if let Some(parts) = crossing::split_at_crossing(r, &each, &dependences) {
            let outcomes = parts.map(|part| self.lift_piece(r, part));
            return outcomes
                .into_iter()
                .flatten()
                .find(|it| *it != Outcome::Parallel)
                .or(Some(Outcome::Parallel));
        }
        if self.carry_state(r, &each, &dependences) {
            return None;
        }
        let [source, sink] = [first.source, first.sink].map(|site| &dependences.sites[site]);
        let is_adjacent =
            each.step.as_constant().map(Distance::exactly) == Some(first.distances[0]);
        let mut indices = None;
        each.body.walk(&mut |stmt| {
            if stmt.span == sink.span && stmt.results.is_empty() == sink.is_store {
                indices = stmt.op.access().map(|access| access.indices.clone()).or(indices.take());
            }
        });
        r.effect(Op::For(Box::new(each)));
        let (kind, buffer) = (first.kind, source.buffer);
        let (source, sink) = (source.span, sink.span);
        Some(Outcome::Refused(Refusal::Dependence {
            kind,
            buffer,
            indices,
            is_adjacent,
            source,
            sink,
        }))
    }
}

fn analyze(r: &mut Rewriter, each: &For) -> Dependences {
    let stmt =
        Stmt { results: Default::default(), op: Op::For(Box::new(each.clone())), span: r.span };
    Dependences::of(&stmt, &mut r.facts, r.b.values)
}

/// Makes a loop whose order does not matter run forward by 1.
fn count_by_one(r: &mut Rewriter, each: &mut For) {
    if !each.step.is(1) {
        let axis = Axis { start: 0.into(), end: each.trip_count(), ..each.axis };
        let var = r.b.value(Type::INDEX, r.b.values[axis.var].name.clone());
        r.substitute([], &mut each.body, axis.var, &each.axis.start + &each.step * var);
        (each.axis, each.step) = (Axis { var, ..axis }, 1.into());
    }
    each.reverse = false;
}
