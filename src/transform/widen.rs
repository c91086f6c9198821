//! Runs several independent iterations of a body in lockstep. This one mechanism is both
//! unroll-and-jam, where each iteration gets its own statements, and vectorisation, where each
//! gets a lane. What does not depend on the iteration is computed once.

use crate::analysis::{Variance, may_fail, op_cycles};
use crate::diag::Span;
use crate::ir::*;

/// A branch that costs more than this is skipped when no lane takes it.
const CHEAP_BRANCH_CYCLES: f64 = 12.0;

/// A core cannot see past a chain of this many ops to the next vector's, so those of several
/// vectors are emitted in turn.
pub const LONG_CHAIN: usize = 20;
/// How many vectors that is. More would run out of registers.
pub const BRAIDED_VECTORS: usize = 4;

/// Whether these statements have the ops of a [long chain](LONG_CHAIN).
pub fn is_long_chain(stmts: &[Stmt]) -> bool {
    stmts.iter().filter(|stmt| matches!(stmt.op, Op::Map(..))).count() >= LONG_CHAIN
}

/// One copy of a body: a single iteration, or consecutive ones in the lanes of vectors.
#[derive(Clone, Debug)]
pub struct Replica {
    /// The loop variable's value, in the first lane if there are several.
    pub first: Expr,
    /// The number of lanes.
    pub lanes: Option<u16>,
    /// The lanes that are real iterations. At least one of the first replica's is.
    pub mask: Option<Value>,
}

/// Why a body cannot be vectorised.
#[derive(Clone, Copy, Debug)]
pub struct Obstacle {
    /// The statement in the way.
    pub span: Span,
    /// What is wrong with it, as a clause.
    pub reason: &'static str,
}

/// What keeps the iterations of `var` from being lanes, if anything. `variance` follows `var`.
pub fn vector_obstacle(
    var: Value,
    body: &Block,
    variance: &Variance,
    values: &Values,
) -> Option<Obstacle> {
    let bit = variance.of_value(var);
    let varies = |expr: &Expr| variance.of_expr(expr) & bit != 0;
    let reason = |stmt: &Stmt| match &stmt.op {
        _ if has_vectors(stmt, values) => Some("it has vectors already"),
        Op::For(each) if each.mode == Mode::Vector => Some("a loop in it is to have the lanes"),
        Op::Store(access, _) if !access.indices.iter().any(varies) => {
            Some("every lane would store to one place")
        }
        Op::Check(check)
            if varies(&check.b) || varies(&check.a) && check.fault != Fault::OutOfBounds =>
        {
            Some("a size differs from lane to lane")
        }
        Op::For(_) | Op::Reduce(..) if variance.of_control(&stmt.op) & bit != 0 => {
            Some("an inner loop's bounds differ from lane to lane")
        }
        _ if stmt.results.iter().any(|&result| values[result].ty.in_memory()) => {
            Some("it makes a tensor")
        }
        _ if ops::is_composite(stmt, values) => Some("it has an op on whole tensors"),
        Op::Call(_) => Some("it calls a function"),
        Op::While(_) => Some("it has a `while` loop"),
        _ => None,
    };
    let mut found = None;
    body.any(&mut |stmt| {
        found = reason(stmt).map(|reason| Obstacle { span: stmt.span, reason });
        found.is_some()
    });
    found
}

/// Whether a statement makes a vector, or has one in an index or a check.
fn has_vectors(stmt: &Stmt, values: &Values) -> bool {
    let mut found = stmt.results.iter().any(|&result| values[result].ty.lanes().is_some());
    stmt.op
        .parts(|part| found |= matches!(part, Part::Expr(expr) if values.lanes_of(expr).is_some()));
    found
}

/// Appends `body` for the iterations of `var` in `replicas`, and gives what each replica yields.
///
/// The iterations must be independent. With lanes there must be no [obstacle](vector_obstacle),
/// and no free reduction left. Straight-line code is emitted a replica at a time, which keeps few
/// registers live, unless it is [long](LONG_CHAIN); loops and branches that are the same for all are shared.
pub fn widen(b: &mut Builder, var: Value, body: &Block, replicas: &[Replica]) -> Vec<Operands> {
    widen_dependent(b, var, &[], body, replicas)
}

/// As [`widen`], without lanes, for iterations that depend on each other through the buffers in
/// `changing`, in ways that lockstep respects. Each replica accesses those for itself.
pub(super) fn widen_dependent(
    b: &mut Builder,
    var: Value,
    changing: &[Value],
    body: &Block,
    replicas: &[Replica],
) -> Vec<Operands> {
    if replicas.is_empty() {
        return Vec::new();
    }
    let variance = Variance::of(&[&[var], changing].concat(), body);
    let start = |replica: &Replica| {
        let mut subst = Subst::default();
        let lanes = replica.lanes.map_or(0.into(), |lanes| Expr::from(Atom::Lanes(lanes)));
        b.bind_index(&mut subst, var, &replica.first + lanes);
        Thread { subst, lanes: replica.lanes, mask: replica.mask }
    };
    let mut threads: Vec<_> = replicas.iter().map(start).collect();
    Widener { variance }.block(b, body, &mut threads)
}

/// A replica on its way through the body.
struct Thread {
    subst: Subst,
    lanes: Option<u16>,
    mask: Option<Value>,
}

impl Thread {
    /// This replica's form of an operand, as wide as the replica.
    fn widened(&self, b: &mut Builder, operand: Operand) -> Operand {
        let operand = self.subst.operand(operand);
        self.lanes.map_or(operand, |lanes| b.splat(operand, lanes))
    }

    /// Makes this replica's form of a value that varies.
    fn define(&mut self, b: &mut Builder, value: Value) -> Value {
        let mut new = value;
        self.subst.renew_value(&mut new, None, b.values);
        if let Some(lanes) = self.lanes {
            b.values[new].ty.form = Form::Vector(lanes);
        }
        new
    }
}

struct Widener {
    variance: Variance,
}

impl Widener {
    fn block(&self, b: &mut Builder, block: &Block, threads: &mut [Thread]) -> Vec<Operands> {
        for run in block.stmts.split_inclusive(|stmt| self.is_shared_control(stmt)) {
            let control = run.last().filter(|stmt| self.is_shared_control(stmt));
            let straight = &run[..run.len() - usize::from(control.is_some())];
            let is_chain = threads[0].lanes.is_some() && is_long_chain(straight);
            let braid = if is_chain { BRAIDED_VECTORS } else { 1 };
            for first in (0..threads.len()).step_by(braid) {
                let braided = first..threads.len().min(first + braid);
                for stmt in straight {
                    b.span = stmt.span;
                    match self.variance.of_stmt(stmt) {
                        0 if first == 0 => self.once(b, stmt, threads),
                        0 => {}
                        _ => {
                            threads[braided.clone()].iter_mut().for_each(|it| self.own(b, stmt, it))
                        }
                    }
                }
            }
            control.into_iter().for_each(|stmt| self.shared(b, stmt, threads));
        }
        let yields =
            |thread: &Thread| block.exit.operands.iter().map(|&x| thread.widened(b, x)).collect();
        threads.iter().map(yields).collect()
    }

    /// Whether it is a loop or branch that all iterations go through alike, with different data.
    fn is_shared_control(&self, stmt: &Stmt) -> bool {
        matches!(stmt.op, Op::For(_) | Op::If(..))
            && self.variance.of_control(&stmt.op) == 0
            && self.variance.of_stmt(stmt) != 0
    }

    fn once(&self, b: &mut Builder, stmt: &Stmt, threads: &mut [Thread]) {
        let mut copy = stmt.clone();
        threads[0].subst.renew(&mut copy, None, b.values);
        for (&old, &new) in stmt.results.iter().zip(&copy.results) {
            threads.iter_mut().for_each(|thread| thread.subst.bind(old, new));
        }
        b.stmts.push(copy);
    }

    fn shared(&self, b: &mut Builder, stmt: &Stmt, threads: &mut [Thread]) {
        b.span = stmt.span;
        let op = match &stmt.op {
            Op::For(each) => {
                let expr = |expr: &Expr| threads[0].subst.expr(expr, b.values);
                let (start, end, step) =
                    (expr(&each.axis.start), expr(&each.axis.end), expr(&each.step));
                let var = b.value(Type::INDEX, b.values[each.axis.var].name.clone());
                let mut carried = Vec::new();
                for thread in threads.iter_mut() {
                    thread.subst.bind(each.axis.var, var);
                    for old in &each.carried {
                        let init = thread.widened(b, old.init);
                        carried.push(Carried { init, param: thread.define(b, old.param) });
                    }
                }
                let body = self.nested(b, &each.body, threads);
                let axis = Axis { var, start, end };
                Op::For(Box::new(For {
                    axis,
                    step,
                    carried,
                    body,
                    reverse: each.reverse,
                    mode: each.mode,
                }))
            }
            Op::If(condition, blocks) => {
                let condition = threads[0].subst.operand(*condition);
                Op::If(
                    condition,
                    Box::new([0, 1].map(|side| self.nested(b, &blocks[side], threads))),
                )
            }
            _ => unreachable!("only loops and branches are shared"),
        };
        let mut results = Vec::new();
        for thread in threads {
            results.extend(stmt.results.iter().map(|&result| thread.define(b, result)));
        }
        b.define(&results, op);
    }

    fn nested(&self, b: &mut Builder, block: &Block, threads: &mut [Thread]) -> Block {
        b.block(|b| self.block(b, block, threads).into_iter().flatten())
    }

    /// Appends one replica's form of a statement that varies.
    fn own(&self, b: &mut Builder, stmt: &Stmt, thread: &mut Thread) {
        let mut copy = stmt.clone();
        if thread.lanes.is_none() {
            thread.subst.renew(&mut copy, None, b.values);
            // The replicas' buffers are live together, so they cannot all have one place.
            let mut unplace = |stmt: &mut Stmt| {
                if let Op::Alloc(alloc) = &mut stmt.op {
                    alloc.offset = None;
                }
            };
            unplace(&mut copy);
            copy.op.blocks_mut().iter_mut().for_each(|block| block.walk_mut(&mut unplace));
            return b.stmts.push(copy);
        }
        // A hint for each lane would cost more than it saves, so only the first lane's is kept.
        if let Op::Prefetch(base, offset) = &stmt.op {
            let first_lane = &mut |atom: &Atom| matches!(atom, Atom::Lanes(_)).then(|| 0.into());
            let offset = thread.subst.expr(offset, b.values).map_atoms(first_lane);
            if let (Some(base), None) =
                (thread.subst.operand(*base).as_value(), b.values.lanes_of(&offset))
            {
                b.effect(Op::Prefetch(base, offset));
            }
            return;
        }
        if let Op::If(condition, blocks) = &stmt.op {
            return self.divergent(b, &stmt.results, *condition, blocks, thread);
        }
        let fails = may_fail(stmt, b.values);
        thread.subst.apply_shallow(&mut copy, b.values);
        match &mut copy.op {
            Op::Load(access) | Op::Store(access, _) => {
                if !std::mem::replace(&mut access.in_bounds, true) {
                    for (index, size) in access.indices.iter().zip(b.values.ty(access.base).shape())
                    {
                        let index = active_index(b, index, thread.mask);
                        b.check(Fault::OutOfBounds, index, size.clone());
                    }
                }
                if access.indices.iter().any(|index| b.values.lanes_of(index).is_some()) {
                    access.mask = thread.mask;
                }
            }
            Op::Check(check) => check.a = active_index(b, &check.a, thread.mask),
            Op::Map(_, args) if fails && let Some(mask) = thread.mask => {
                let one = Scalar::from_int(b.values.elem(args[1]), 1);
                args[1] = b.map(ScalarOp::Select, &[mask.into(), args[1], one.into()]);
            }
            _ => {}
        }
        copy.results.iter_mut().for_each(|result| *result = thread.define(b, *result));
        b.stmts.push(copy);
    }

    /// Runs both branches of an `if` under masks, and blends what they yield.
    fn divergent(
        &self,
        b: &mut Builder,
        results: &[Value],
        condition: Operand,
        blocks: &[Block; 2],
        thread: &mut Thread,
    ) {
        let outer = thread.mask;
        let taken = thread.widened(b, condition);
        let skipped = b.map(ScalarOp::Not, &[taken]);
        let [then, otherwise] =
            [(taken, &blocks[0]), (skipped, &blocks[1])].map(|(lanes, block)| {
                let mask =
                    outer.map_or(lanes, |outer| b.map(ScalarOp::And, &[outer.into(), lanes]));
                thread.mask = mask.as_value();
                let active = self.nested(b, block, std::slice::from_mut(thread));
                if self.is_harmless(block, b.values) {
                    return b.splice(active);
                }
                let any = b.emit(Op::Horizontal(Combiner::Or, mask), Type::scalar(Elem::Bool));
                let idle = b.block(|b| {
                    let zero = |&result: &Value| {
                        thread.widened(b, Scalar::zero(b.values.elem(result)).into())
                    };
                    results.iter().map(zero).collect::<Operands>()
                });
                b.branch(any.into(), active, idle)
            });
        thread.mask = outer;
        for ((&result, then), otherwise) in results.iter().zip(then).zip(otherwise) {
            thread.subst.bind(result, b.map(ScalarOp::Select, &[taken, then, otherwise]));
        }
    }

    /// Whether a branch is cheap, and safe to run with every lane masked off.
    fn is_harmless(&self, block: &Block, values: &Values) -> bool {
        let cycles = |stmt: &Stmt| match &stmt.op {
            _ if may_fail(stmt, values) => None,
            Op::Map(op, args) => Some(op_cycles(*op, values.elem(args[0]))),
            Op::Load(_) | Op::Store(..) if self.variance.of_stmt(stmt) != 0 => Some(1.0),
            _ => None,
        };
        block
            .stmts
            .iter()
            .map(cycles)
            .sum::<Option<f64>>()
            .is_some_and(|sum| sum <= CHEAP_BRANCH_CYCLES)
    }
}

/// An index to check, with 0 in the lanes that are masked off. If 0 fails, so does every index.
fn active_index(b: &mut Builder, index: &Expr, mask: Option<Value>) -> Expr {
    let Some(mask) = mask else { return index.clone() };
    let index = b.index(index);
    b.map(ScalarOp::Select, &[mask.into(), index, 0.into()]).to_expr()
}
