//! Reductions within a statement: of its operands, indices, bounds and sizes.

use super::Choice;
use crate::ir::*;
use std::collections::BTreeSet;

/// Replaces a scalar operand by 1.
pub fn make_literal(module: &mut Module, choice: &mut Choice) {
    for Func { body, values, .. } in &mut module.funcs {
        let mut simplify = |operand: &mut Operand| {
            let ty = values.ty(*operand);
            if operand.as_value().is_some() && ty.form == Form::Scalar && choice.take() {
                *operand = Scalar::from(true).cast(ty.elem).into();
            }
        };
        body.walk_mut(&mut |stmt| {
            stmt.op.parts_mut(|part| match part {
                PartMut::Operand(operand) => simplify(operand),
                PartMut::Block(block) => block.exit.operands.iter_mut().for_each(&mut simplify),
                _ => {}
            })
        });
    }
}

/// Deletes a term of an index or a bound.
pub fn delete_terms(module: &mut Module, choice: &mut Choice) {
    for func in &mut module.funcs {
        change_exprs(&mut func.body, &mut |expr| {
            let constant = (!expr.terms().is_empty() && expr.constant_term() != 0)
                .then(|| Expr::from(expr.constant_term()));
            let terms = expr.terms().iter().cloned().map(Expr::from).chain(constant);
            expr - terms.filter(|_| choice.take()).sum::<Expr>()
        });
    }
}

/// Takes away a loop's claim, its `reverse` or its step.
pub fn simplify_loops(module: &mut Module, choice: &mut Choice) {
    for func in &mut module.funcs {
        func.body.walk_mut(&mut |stmt| {
            let Op::For(each) = &mut stmt.op else { return };
            if each.mode.is_parallel() && choice.take() {
                each.mode = Mode::Serial;
            }
            each.reverse = each.reverse && !choice.take();
            if !each.step.is(1) && choice.take() {
                each.step = 1.into();
            }
        });
    }
}

/// Halves a constant size, bound or index wherever it appears, so that those which agreed still do.
pub fn halve_constants(module: &mut Module, choice: &mut Choice) {
    let mut constants = BTreeSet::new();
    change_all_exprs(module, &mut |expr| {
        constants.extend(expr.as_constant().filter(|&constant| constant > 1));
        expr.clone()
    });
    constants.retain(|_| choice.take());
    change_all_exprs(module, &mut |expr| match expr.as_constant() {
        Some(constant) if constants.contains(&constant) => (constant / 2).into(),
        _ => expr.clone(),
    });
}

/// Changes the expressions in ops, types and signatures.
fn change_all_exprs(module: &mut Module, change: &mut impl FnMut(&Expr) -> Expr) {
    for func in &mut module.funcs {
        change_exprs(&mut func.body, change);
        let mut defined = func.params.clone();
        func.body.walk(&mut |stmt| defined.extend(&stmt.results));
        for value in defined {
            func.values[value].ty = func.values[value].ty.map_sizes(&mut *change);
        }
        let sizes = func.results.iter_mut().flat_map(|result| &mut result.shape).flatten();
        sizes.for_each(|size| *size = change(size));
    }
}

fn change_exprs(body: &mut Block, change: &mut impl FnMut(&Expr) -> Expr) {
    body.walk_mut(&mut |stmt| {
        stmt.op.parts_mut(|part| {
            if let PartMut::Expr(expr) = part {
                *expr = change(expr);
            }
        })
    });
}
