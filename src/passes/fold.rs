//! Computes what is known at compile time: ops on literals and on small constant tensors, index
//! arithmetic, comparisons that ranges decide, and the branches and loops that those settle.

use super::{Context, Pass, Run};
use crate::analysis::{Condition, constant_offset};
use crate::interp;
use crate::ir::*;
use crate::transform::*;
use rustc_hash::FxHashMap;

pub const PASS: Pass = Pass::new(
    "fold",
    "Evaluate constants and index arithmetic, and the branches and loops that they decide",
    Run::Func(run),
);

/// The most elements in an operand or a result of a tensor op that is folded, and the largest
/// number in its attributes. The text stays readable, and the interpreter's work small.
const MOST_ELEMENTS: usize = 64;

pub(super) fn run(func: &mut Func, cx: &mut Context) {
    pin_local_size_checks(func);
    let is_planned = func.has_planned_memory();
    rewrite(func, &mut Fold { sources: FxHashMap::default(), is_planned, cx });
}

/// The rule, for code whose memory is not planned.
pub(super) fn rule(cx: &mut Context) -> impl Rule {
    Fold { sources: FxHashMap::default(), is_planned: false, cx }
}

struct Fold<'c> {
    /// The ops that define inline constants and views, to look through.
    sources: FxHashMap<Value, Op>,
    is_planned: bool,
    cx: &'c mut Context,
}

impl Rule for Fold<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        simplify_exprs(r, &mut stmt);
        drop_unit_axes(r, &mut stmt);
        if let Some(constant) = self.evaluate(&stmt, r.values) {
            self.cx.passed(stmt.span, "folded an op on constant tensors");
            stmt.op = Op::Const(constant);
        }
        let (results, message) = if let Some(value) = self.value(r, &stmt) {
            ([value].into_iter().collect(), "folded to a value that is known")
        } else if let Some(results) = self.settle(r, &mut stmt) {
            (results, "removed a check, branch or loop whose outcome is known")
        } else {
            return Some(stmt);
        };
        self.cx.passed(stmt.span, message);
        r.replace(&stmt.results, &results);
        None
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        bypass_unchanged(r, &mut stmt);
        settle_sizes(r, &mut stmt);
        if let Op::View(base, _) = &mut stmt.op
            && let Some(Op::View(origin, _)) = self.sources.get(base)
        {
            *base = *origin;
        }
        if matches!(stmt.op, Op::Const(Constant::Inline(_)) | Op::View(..)) {
            self.sources.insert(stmt.result(), stmt.op.clone());
        }
        r.keep(stmt);
    }
}

impl Fold<'_> {
    /// An operand that is equal to a statement's only result.
    fn value(&self, r: &mut Rewriter, stmt: &Stmt) -> Option<Operand> {
        let &[result] = &stmt.results[..] else { return None };
        let ty = r.values.ty(result);
        if let Some(expr) = r.facts.definition(&stmt.op, r.values) {
            let expr = r.facts.simplify(&expr);
            return expr.as_constant().map(Operand::from).or(expr.as_value().map(Operand::from));
        }
        if let Some(Condition::Compare(op, a, b)) = r.facts.read_condition(&stmt.op, r.values) {
            return r.facts.decide(op, &a, &b).map(Operand::from);
        }
        let same = match &stmt.op {
            Op::Map(op, args) => fold_map(*op, args, r.values)?,
            Op::View(base, _) => (*base).into(),
            Op::Const(Constant::Inline(elements)) if ty.rank() == 0 => elements[0].into(),
            Op::Load(access) => {
                self.elements(access.base)?[constant_offset(access, r.values)?].into()
            }
            _ => return None,
        };
        let is_copy = matches!(stmt.op, Op::Map(..)) && ty.in_memory();
        let may_replace = !is_copy || !self.is_planned && !checks_sizes(stmt, r.values);
        (r.values.ty(same) == ty && may_replace).then_some(same)
    }

    /// Appends what is left of a check that passes, or of a block that runs once or never, and
    /// gives its results.
    fn settle(&mut self, r: &mut Rewriter, stmt: &mut Stmt) -> Option<Operands> {
        let has_results = !stmt.results.is_empty();
        let can_splice =
            |block: &Block| !(block.exit.returns || has_results && block.always_returns());
        let block = match &mut stmt.op {
            Op::Check(check) => return r.facts.passes(check, r.b.values).then(Operands::new),
            Op::If(Operand::Literal(condition), blocks) => {
                let has_tensors = stmt.results.iter().any(|&x| r.values[x].ty.in_memory());
                let taken = &mut blocks[usize::from(!condition.is_true())];
                (can_splice(taken) && !(has_tensors && self.is_planned)).then_some(taken)?
            }
            Op::For(each) if each.step.is_divisor() => {
                let (inits, params): (Operands, Vec<_>) =
                    each.carried.iter().map(|carried| (carried.init, carried.param)).unzip();
                let Axis { var, start, end } = &each.axis;
                if r.facts.decide(ScalarOp::Lt, start, end) == Some(false) {
                    return Some(inits);
                }
                let cannot_wrap = r.facts.cannot_wrap(start) && r.facts.cannot_wrap(end);
                if !(each.trip_count().is(1) && cannot_wrap && can_splice(&each.body)) {
                    return None;
                }
                r.replace_index(*var, start.clone());
                r.replace(&params, &inits);
                &mut each.body
            }
            _ => return None,
        };
        let yields = r.visit_all(std::mem::take(block), self).exit.operands;
        Some(yields.into_iter().map(|operand| contents(r, operand, false)).collect())
    }

    fn elements(&self, value: Value) -> Option<&[Scalar]> {
        match self.sources.get(&value)? {
            Op::Const(Constant::Inline(elements)) => Some(elements),
            _ => None,
        }
    }

    /// The result of an op on small constant tensors, from the interpreter, unless it fails.
    fn evaluate(&self, stmt: &Stmt, values: &Values) -> Option<Constant> {
        let &[result] = &stmt.results[..] else { return None };
        let is_small = |value: Value| {
            let ty = &values[value].ty;
            ty.static_bytes()
                .is_some_and(|bytes| (1..=MOST_ELEMENTS).contains(&(bytes / ty.elem.bytes())))
        };
        let (mut has_tensor, mut is_known) = (false, true);
        stmt.op.parts(|part| match part {
            Part::Operand(Operand::Value(value)) | Part::Value(value) => {
                has_tensor = true;
                is_known &= self.elements(*value).is_some() && is_small(*value);
            }
            Part::Expr(expr) => {
                is_known &= expr.as_constant().is_some_and(|x| x <= MOST_ELEMENTS as i64)
            }
            _ => {}
        });
        if !(has_tensor && is_known && ops::is_composite(stmt, values) && is_small(result)) {
            return None;
        }
        let mut func = Func::default();
        let constant = |value: Value| Stmt {
            results: [value].into(),
            op: self.sources[&value].clone(),
            span: stmt.span,
        };
        func.body.stmts =
            stmt.free_values().into_iter().map(constant).chain([stmt.clone()]).collect();
        func.body.exit = Exit {
            returns: true,
            operands: [result.into()].into_iter().collect(),
            span: stmt.span,
        };
        Subst::default().renew_block(&mut func.body, Some(values), &mut func.values);
        let shape = values.shape(result).iter().cloned().map(Some).collect();
        func.results.push(ResultType { elem: values.elem(result), shape });
        let module = Module { funcs: vec![func], ..Module::default() };
        Some(Constant::Inline(interp::call(&module, "", &mut []).ok()?[0].iter().collect()))
    }
}

fn fold_map(op: ScalarOp, args: &[Operand], values: &Values) -> Option<Operand> {
    Some(match (op, args) {
        (ScalarOp::Copy, &[arg]) => arg,
        (ScalarOp::Cast(to), &[arg]) if to == values.elem(arg) => arg,
        (ScalarOp::Select, &[Operand::Literal(condition), a, b]) => {
            if condition.is_true() {
                a
            } else {
                b
            }
        }
        _ => {
            let literals: Option<Vec<_>> = args.iter().map(|arg| arg.as_literal()).collect();
            op.eval(&literals?).ok()?.into()
        }
    })
}

/// Takes the axes of one position from a reduction that has others.
fn drop_unit_axes(r: &mut Rewriter, stmt: &mut Stmt) {
    let Op::Reduce(_, Nest { axes, body }) = &mut stmt.op else { return };
    while axes.len() > 1
        && let Some(at) = axes.iter().position(|axis| axis.start.is(0) && axis.end.is(1))
    {
        let var = axes.remove(at).var;
        r.substitute(&mut *axes, body, var, 0.into());
    }
}

/// Writes a statement's expressions over loop variables and sizes. What is known only here may
/// simplify an index or a loop's bound, but not a size, which must match the types around it.
fn simplify_exprs(r: &mut Rewriter, stmt: &mut Stmt) {
    r.facts.definitions().apply_shallow(stmt, r.b.values);
    if matches!(stmt.op, Op::Load(_) | Op::Store(..) | Op::Check(_) | Op::For(_) | Op::Reduce(..)) {
        stmt.op.parts_mut(|part| {
            if let PartMut::Expr(expr) = part {
                // An access is a vector because its indices mention one, so none may drop out.
                if r.values.lanes_of(expr).is_none() {
                    *expr = r.facts.simplify(expr);
                }
            }
        });
    }
}
