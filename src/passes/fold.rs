//! Computes what is known at compile time: ops on literals, index arithmetic, comparisons that
//! ranges decide, and the branches and loops that those settle.

use super::{Context, Pass, Run};
use crate::analysis::Condition;
use crate::ir::*;
use crate::transform::{Rewriter, Rule, pin_local_size_checks, rewrite};
use rustc_hash::FxHashMap;

pub const PASS: Pass = Pass::new(
    "fold",
    "Evaluate constants and index arithmetic, and the branches and loops that they decide",
    Run::Func(run),
);

fn run(func: &mut Func, _: &mut Context) {
    pin_local_size_checks(func);
    rewrite(func, &mut Fold::default());
}

#[derive(Default)]
struct Fold {
    /// The ops that define inline constants and views, to look through.
    sources: FxHashMap<Value, Op>,
}

impl Rule for Fold {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        simplify_exprs(r, &mut stmt);
        if let Some(value) = self.value(r, &stmt) {
            r.replace(&stmt.results, &[value]);
            return None;
        }
        let yields_registers = stmt.results.iter().all(|&result| !r.values[result].ty.in_memory());
        let only = match &mut stmt.op {
            Op::Check(check) if r.facts.passes(check, r.b.values) => return None,
            Op::If(Operand::Literal(condition), blocks) if yields_registers => {
                Some(&mut blocks[usize::from(!condition.is_true())])
                    .filter(|block| !block.exit.returns)
            }
            Op::For(each) if each.step.is_divisor() => {
                let (inits, params): (Operands, Vec<_>) =
                    each.carried.iter().map(|c| (c.init, c.param)).unzip();
                let Axis { var, start, end } = &each.axis;
                if r.facts.decide(ScalarOp::Lt, start, end) == Some(false) {
                    r.replace(&stmt.results, &inits);
                    return None;
                }
                let runs_once = each.trip_count().is(1)
                    && r.facts.cannot_wrap(start)
                    && r.facts.cannot_wrap(end);
                (runs_once && !each.body.exit.returns).then(|| {
                    r.replace_index(*var, start.clone());
                    r.replace(&params, &inits);
                    &mut each.body
                })
            }
            _ => None,
        };
        if let Some(block) = only {
            let yields = r.visit_all(std::mem::take(block), self).exit.operands;
            r.replace(&stmt.results, &yields);
            return None;
        }
        match &mut stmt.op {
            Op::View(base, _) if let Some(Op::View(origin, _)) = self.sources.get(base) => {
                *base = *origin
            }
            _ => {}
        }
        if matches!(stmt.op, Op::Const(Constant::Inline(_)) | Op::View(..)) {
            self.sources.insert(stmt.result(), stmt.op.clone());
        }
        Some(stmt)
    }
}

impl Fold {
    /// An operand that is equal to a statement's only result.
    fn value(&self, r: &mut Rewriter, stmt: &Stmt) -> Option<Operand> {
        let &[result] = &stmt.results[..] else { return None };
        let ty = r.values.ty(result);
        if let Some(expr) =
            r.facts.definition(&stmt.op, r.values).map(|expr| r.facts.simplify(&expr))
        {
            return expr.as_constant().map(Operand::from).or(expr.as_value().map(Operand::from));
        }
        if let Some(Condition::Compare(op, a, b)) = r.facts.read_condition(&stmt.op, r.values) {
            return r.facts.decide(op, &a, &b).map(Operand::from);
        }
        let same =
            match &stmt.op {
                Op::Map(op, args) => match (op, &args[..]) {
                    (ScalarOp::Copy, &[arg]) => arg,
                    (ScalarOp::Cast(to), &[arg]) if *to == r.values.elem(arg) => arg,
                    (ScalarOp::Select, &[Operand::Literal(condition), a, b]) => {
                        if condition.is_true() { a } else { b }
                    }
                    _ => op
                        .eval(&args.iter().map(|arg| arg.as_literal()).collect::<Option<Vec<_>>>()?)
                        .ok()?
                        .into(),
                },
                Op::View(base, _) => (*base).into(),
                Op::Const(Constant::Inline(elements)) if ty.rank() == 0 => elements[0].into(),
                Op::Load(access) => self.element(access, r.values)?.into(),
                _ => return None,
            };
        (r.values.ty(same) == ty).then_some(same)
    }

    fn element(&self, access: &Access, values: &Values) -> Option<Scalar> {
        let Op::Const(Constant::Inline(elements)) = self.sources.get(&access.base)? else {
            return None;
        };
        let ty = &values[access.base].ty;
        let is_inside = |(index, size): (&Expr, &Expr)| {
            index
                .as_constant()
                .zip(size.as_constant())
                .is_some_and(|(i, n)| Fault::OutOfBounds.passes(i, n))
        };
        let offset = access
            .indices
            .iter()
            .zip(ty.shape())
            .all(is_inside)
            .then(|| ty.offset(&access.indices))?;
        Some(elements[offset.as_constant()? as usize])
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
