//! Keeps a module valid once sizes that only the run could compare have become constants that differ.
//!
//! Such a call, `return` or view is an error in text, though it might never run. It becomes the
//! check that it would fail, and zeros that are never used stand for its values.

use super::{Rewriter, Rule, contents, rewrite};
use crate::ir::*;
use rustc_hash::FxHashMap;

/// Replaces each call, `return` and view in a module whose sizes can never agree.
pub fn defer_mismatches(module: &mut Module) {
    for (position, mut func) in find(module) {
        rewrite(&mut func, &mut Mismatches::new(&by_name(module), &module.funcs[position]));
        module.funcs[position] = func;
    }
}

/// A copy of each function that has one, and its position.
fn find(module: &Module) -> Vec<(usize, Func)> {
    let funcs = by_name(module);
    let has_one = |func: &Func| {
        let (finder, values) = (Mismatches::new(&funcs, func), &func.values);
        let ends_in_one = |block: &Block| finder.in_exit(&block.exit, values).is_some();
        ends_in_one(&func.body)
            || func.body.any(&mut |stmt| {
                finder.in_op(&stmt.op, values).is_some() || stmt.op.blocks().iter().any(ends_in_one)
            })
    };
    let found = module.funcs.iter().enumerate().filter(|(_, func)| has_one(func));
    found.map(|(position, func)| (position, func.clone())).collect()
}

fn by_name(module: &Module) -> FxHashMap<&str, &Func> {
    module.funcs.iter().map(|func| (&*func.name, func)).collect()
}

struct Mismatches<'m> {
    funcs: &'m FxHashMap<&'m str, &'m Func>,
    results: &'m [ResultType],
}

impl<'m> Mismatches<'m> {
    fn new(funcs: &'m FxHashMap<&str, &Func>, func: &'m Func) -> Self {
        Self { funcs, results: &func.results }
    }

    fn in_op(&self, op: &Op, values: &Values) -> Option<[Expr; 2]> {
        match op {
            Op::View(base, shape) => {
                let from = &values[*base].ty;
                let count = |ty: &Type| Some((ty.static_bytes()? / ty.elem.bytes()) as i64);
                differ(
                    &count(from)?.into(),
                    &count(&Type::tensor(from.elem, shape.clone()))?.into(),
                    values,
                )
            }
            Op::Call(call) => {
                let callee = self.funcs.get(&*call.callee)?;
                let bound = callee.bind(&call.args, values);
                callee.params.iter().zip(&call.args).find_map(|(&param, &arg)| {
                    let mut axes = values.shape(arg).iter().zip(callee.values.shape(param));
                    axes.find_map(|(size, declared)| {
                        differ(size, &bound.expr(declared, values), values)
                    })
                })
            }
            _ => None,
        }
    }

    fn in_exit(&self, exit: &Exit, values: &Values) -> Option<[Expr; 2]> {
        let returned = exit.operands.iter().zip(self.results).filter(|_| exit.returns);
        let mut axes = returned.flat_map(|(&x, result)| values.shape(x).iter().zip(&result.shape));
        axes.find_map(|(size, declared)| differ(size, declared.as_ref()?, values))
    }
}

impl Rule for Mismatches<'_> {
    fn exit(&mut self, r: &mut Rewriter, exit: &mut Exit) {
        let Some([a, b]) = self.in_exit(exit, r.values) else { return };
        r.span = exit.span;
        r.check(Fault::SizeMismatch, a, b);
        let stand_in = |result: &ResultType| {
            let sizes = result.shape.iter().map(|size| size.clone().unwrap_or_default());
            zeros(r, result.elem, &sizes.collect::<Vec<_>>())
        };
        exit.operands = self.results.iter().map(stand_in).collect();
    }

    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        let Some([a, b]) = self.in_op(&stmt.op, r.values) else { return r.keep(stmt) };
        r.check(Fault::SizeMismatch, a, b);
        for &result in &stmt.results {
            // A `?` gets a size that never folds, or what follows could mismatch in turn.
            let ty = r.values.ty(result);
            let sizes = ty.shape().iter().map(|size| match size.uses(result) {
                true => r.map(ScalarOp::FloorDiv, &[0i64.into(); 2]).to_expr(),
                false => size.clone(),
            });
            let shape: Vec<_> = sizes.collect();
            let stand_in = zeros(r, ty.elem, &shape);
            r.replace(&[result], &[stand_in]);
        }
    }
}

fn differ(a: &Expr, b: &Expr, values: &Values) -> Option<[Expr; 2]> {
    (values.same_extent(a, b) == Some(false)).then(|| [a, b].map(|size| values.extent(size)))
}

fn zeros(b: &mut Builder, elem: Elem, shape: &[Expr]) -> Operand {
    let buffer = b.alloc(elem, shape, true);
    contents(b, buffer.into(), true)
}
