//! Moves work that depends only on constants into a function that runs once, at load.

use super::{Context, Pass, Run};
use crate::analysis::ConstantPart;
use crate::diag::Result;
use crate::ir::*;
use crate::transform::resolve_scopes;
use rustc_hash::FxHashSet;

pub const PASS: Pass =
    Pass::new("precompute", "Move work on constants alone into an init function", Run::Module(run));

fn run(module: &mut Module, cx: &mut Context) -> Result<()> {
    resolve_scopes(module)?;
    let mut names = module.names();
    // A function without parameters may be an init function, and gains nothing from another.
    for position in 0..module.funcs.len() {
        if module.funcs[position].params.is_empty() {
            continue;
        }
        let name = names.claim(format!("{}_init", module.funcs[position].name));
        let init = outline(&mut module.funcs[position], name, cx);
        module.funcs.extend(init);
    }
    Ok(())
}

/// Takes the constant part out of `func`, and gives it as a function called `name`.
fn outline(func: &mut Func, name: Name, cx: &mut Context) -> Option<Func> {
    let part = ConstantPart::of(func);
    let stmts = || func.body.stmts.iter().zip(&part.stmts);
    let mut needed = FxHashSet::default();
    needed.extend(
        stmts().filter(|(_, is_constant)| !**is_constant).flat_map(|(stmt, _)| stmt.free_values()),
    );
    needed.extend(func.body.exit.operands.iter().filter_map(|operand| operand.as_value()));

    // What is free to repeat stays where it is: constants, views of them, and scalar arithmetic.
    let mut is_moved = FxHashSet::default();
    for (stmt, _) in stmts().filter(|(_, is_constant)| **is_constant) {
        let is_free =
            matches!(
                stmt.op,
                Op::Const(_) | Op::View(..) | Op::Map(..) | Op::Load(_) | Op::Splat(..)
            ) || stmt.results.iter().any(|&result| func.values[result].ty.lanes().is_some());
        if !is_free {
            is_moved.extend(stmt.results.iter().copied());
        }
    }
    let stays = |stmt: &Stmt| stmt.results.first().is_some_and(|result| !is_moved.contains(result));
    for (stmt, _) in stmts().rev().filter(|(stmt, is_constant)| **is_constant && stays(stmt)) {
        if stmt.results.iter().any(|result| needed.contains(result)) {
            needed.extend(stmt.free_values());
        }
    }
    let mut results: Vec<Value> = needed.intersection(&is_moved).copied().collect();
    results.sort();
    if results.is_empty() {
        return None;
    }

    let mut init = Func {
        name: name.clone(),
        span: func.span,
        values: func.values.clone(),
        ..Func::default()
    };
    let mut b = Builder::new(&mut func.values, func.span);
    for (stmt, is_constant) in std::mem::take(&mut func.body.stmts).into_iter().zip(part.stmts) {
        if is_constant {
            init.body.stmts.push(stmt.clone());
        }
        if !is_constant || stays(&stmt) && stmt.results.iter().any(|result| needed.contains(result))
        {
            b.stmts.push(stmt);
            continue;
        }
        for (position, &result) in
            stmt.results.iter().filter_map(|r| Some((results.binary_search(r).ok()?, r)))
        {
            cx.passed(stmt.span, format!("moved to `@{name}`, which runs once"));
            b.span = stmt.span;
            let ty = b.values.ty(result);
            b.values[result].ty = Type::tensor(ty.elem, ty.shape());
            b.define(&[result], Op::Const(Constant::Computed(name.clone(), position)));
            init.results.resize(results.len(), ResultType { elem: ty.elem, shape: vec![] });
            init.results[position] =
                ResultType { elem: ty.elem, shape: ty.shape().iter().cloned().map(Some).collect() };
        }
    }
    func.body.stmts = b.stmts;
    // Returning a buffer reads all of it, even padding that nothing stores to, and keeps it alive
    // past its place in a plan.
    for stmt in &mut init.body.stmts {
        if let Op::Alloc(alloc) = &mut stmt.op
            && results.binary_search(&stmt.results[0]).is_ok()
        {
            (alloc.zeroed, alloc.offset) = (true, None);
        }
    }
    init.body.exit = Exit {
        returns: true,
        operands: results.into_iter().map(Operand::from).collect(),
        span: func.span,
    };
    super::dce::run(&mut init, cx);
    Some(init)
}
