//! Reductions of functions as a whole: which there are, what they take and what they return.

use super::Choice;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Deletes a function that nothing refers to.
pub fn delete_functions(module: &mut Module, choice: &mut Choice) {
    let referred = referred_to(module);
    module.funcs.retain(|func| referred.contains(&func.name) || !choice.take());
}

/// Deletes a result of a function, from each `return` and each call.
pub fn delete_results(module: &mut Module, choice: &mut Choice) {
    let mut deleted = FxHashMap::default();
    for func in &mut module.funcs {
        let positions: Vec<_> = (0..func.results.len()).rev().filter(|_| choice.take()).collect();
        let shorten = |exit: &mut Exit| {
            positions.iter().filter(|_| exit.returns).for_each(|&at| _ = exit.operands.remove(at))
        };
        shorten(&mut func.body.exit);
        func.body.walk_mut(&mut |stmt| {
            stmt.op.blocks_mut().iter_mut().for_each(|block| shorten(&mut block.exit))
        });
        positions.iter().for_each(|&at| _ = func.results.remove(at));
        deleted.insert(func.name.clone(), positions);
    }
    for func in &mut module.funcs {
        func.body.walk_mut(&mut |stmt| {
            let Op::Call(call) = &stmt.op else { return };
            deleted[&call.callee].iter().for_each(|&at| _ = stmt.results.remove(at));
        });
    }
}

/// Deletes a parameter that the body does not use, and its argument in each call.
pub fn delete_parameters(module: &mut Module, choice: &mut Choice) {
    let mut deleted = FxHashMap::default();
    for func in &mut module.funcs {
        let mut used = FxHashSet::default();
        func.body.uses(&mut |value| _ = used.insert(value));
        let is_deleted = |&at: &usize| !used.contains(&func.params[at]) && choice.take();
        let positions: Vec<_> = (0..func.params.len()).rev().filter(is_deleted).collect();
        positions.iter().for_each(|&at| _ = func.params.remove(at));
        func.sizes = func.size_bindings().iter().map(|binding| binding.size).collect();
        deleted.insert(func.name.clone(), positions);
    }
    for func in &mut module.funcs {
        func.body.walk_mut(&mut |stmt| {
            let Op::Call(call) = &mut stmt.op else { return };
            deleted[&call.callee].iter().for_each(|&at| _ = call.args.remove(at));
        });
    }
}

/// Deletes the last statement of an entry, and returns what it used. A wrong value then still shows.
pub fn return_operands(module: &mut Module, choice: &mut Choice) {
    for func in entries(module) {
        let Some(last) = func.body.stmts.pop_if(|last| !last.results.is_empty() && choice.take())
        else {
            continue;
        };
        let is_kept = |value: &Value| !last.results.contains(value);
        let returned = func.body.exit.operands.iter().filter_map(|operand| operand.as_value());
        let is_computed =
            |value: &Value| !func.params.contains(value) && !func.sizes.contains(value);
        let used = last.free_values().into_iter().filter(is_computed);
        let values: Vec<_> = returned.filter(is_kept).chain(used).collect();
        let result_type = |&value: &Value| {
            let ty = &func.values[value].ty;
            ResultType { elem: ty.elem, shape: vec![None; ty.rank()] }
        };
        func.results = values.iter().map(result_type).collect();
        func.body.exit.operands = values.into_iter().map(Operand::from).collect();
    }
}

/// Deletes a statement of an entry, whose results become parameters. Random inputs keep a wrong
/// result alive where zeros would hide it.
pub fn take_as_parameters(module: &mut Module, choice: &mut Choice) {
    for Func { body, params, .. } in entries(module) {
        let is_taken = |stmt: &mut Stmt| !stmt.results.is_empty() && choice.take();
        params.extend(body.stmts.extract_if(.., is_taken).flat_map(|stmt| stmt.results));
    }
}

/// The functions that nothing refers to, whose signatures are free to change.
fn entries(module: &mut Module) -> impl Iterator<Item = &mut Func> {
    let referred = referred_to(module);
    module.funcs.iter_mut().filter(move |func| !referred.contains(&func.name))
}

fn referred_to(module: &Module) -> FxHashSet<Name> {
    module.funcs.iter().flat_map(Func::references).map(|(name, _)| name).collect()
}
