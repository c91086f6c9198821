//! Reductions that replace a statement: by nothing, by an operand, or by one of its blocks.

use super::Choice;
use crate::ir::*;
use rustc_hash::FxHashSet;

/// Deletes a statement. Ones and new buffers stand in for those of its results that are used.
pub fn delete(module: &mut Module, choice: &mut Choice) {
    for func in &mut module.funcs {
        let mut used = FxHashSet::default();
        func.body.uses(&mut |value| _ = used.insert(value));
        replace_each(func, &mut |b, stmt, subst| {
            let is_taken = choice.take();
            for &result in stmt.results.iter().filter(|&result| is_taken && used.contains(result)) {
                subst.bind(result, stand_in(b, result));
            }
            is_taken.then(Exit::default)
        });
    }
}

fn stand_in(b: &mut Builder, value: Value) -> Operand {
    let ty =
        b.values.ty(value).map_sizes(|size| if size.uses(value) { 1.into() } else { size.clone() });
    let one = Scalar::from(true).cast(ty.elem).into();
    match ty.form {
        Form::Scalar => one,
        Form::Vector(lanes) => b.splat(one, lanes),
        Form::Tensor(shape) | Form::Buffer(shape) => b.alloc(ty.elem, shape, true).into(),
    }
}

/// Replaces a statement by a value of the same type that it uses, which shortens a chain.
pub fn bypass(module: &mut Module, choice: &mut Choice) {
    for func in &mut module.funcs {
        replace_each(func, &mut |b, stmt, _| {
            let [result] = stmt.results[..] else { return None };
            let mut used = stmt.free_values().into_iter();
            let like =
                used.find(|&value| b.values[value].ty == b.values[result].ty && choice.take())?;
            Some(Exit { operands: [like.into()].into_iter().collect(), ..Exit::default() })
        });
    }
}

/// Replaces a loop or a reduction by its first iteration, and an `if` by one of its branches.
pub fn unwrap<const BLOCK: usize>(module: &mut Module, choice: &mut Choice) {
    for func in &mut module.funcs {
        replace_each(func, &mut |b, stmt, subst| {
            let has_block = !matches!(stmt.op, Op::Stage(_));
            let mut block =
                stmt.op.blocks().get(BLOCK).filter(|_| has_block && choice.take())?.clone();
            let (axes, carried) = match &stmt.op {
                Op::Reduce(_, nest) => (&nest.axes[..], &[][..]),
                Op::For(each) => (std::slice::from_ref(&each.axis), &each.carried[..]),
                _ => (&[][..], &[][..]),
            };
            for axis in axes {
                b.bind_index(subst, axis.var, subst.expr(&axis.start, b.values));
            }
            carried.iter().for_each(|carried| subst.bind(carried.param, carried.init));
            subst.apply_to_block(&mut block, b.values);
            b.stmts.append(&mut block.stmts);
            Some(block.exit)
        });
    }
}

/// Deletes a result of a loop, a branch, a stage or a reduction, and what is yielded for it.
pub fn delete_results(module: &mut Module, choice: &mut Choice) {
    for func in &mut module.funcs {
        let mut subst = Subst::default();
        func.body.walk_mut(&mut |stmt| {
            let count = if stmt.op.blocks().is_empty() { 0 } else { stmt.results.len() };
            for position in (0..count).rev().filter(|_| choice.take()) {
                stmt.results.remove(position);
                if let Op::For(each) = &mut stmt.op {
                    let Carried { param, init } = each.carried.remove(position);
                    subst.bind(param, init);
                }
                let exits = stmt.op.blocks_mut().iter_mut().map(|block| &mut block.exit);
                for exit in exits.filter(|exit| !exit.returns && position < exit.operands.len()) {
                    exit.operands.remove(position);
                }
            }
        });
        subst.apply_to_block(&mut func.body, &mut func.values);
    }
}

/// Offers each statement to `replace`, outermost first. If that gives an exit, the statement goes,
/// and the exit either yields its results or ends the block with a `return`.
fn replace_each(
    func: &mut Func,
    replace: &mut impl FnMut(&mut Builder, &Stmt, &mut Subst) -> Option<Exit>,
) {
    let mut b = Builder::new(&mut func.values, func.span);
    replace_in(&mut b, &mut func.body, &mut Subst::default(), replace);
}

fn replace_in(
    b: &mut Builder,
    block: &mut Block,
    subst: &mut Subst,
    replace: &mut impl FnMut(&mut Builder, &Stmt, &mut Subst) -> Option<Exit>,
) {
    let outer = std::mem::take(&mut b.stmts);
    for mut stmt in std::mem::take(&mut block.stmts) {
        subst.apply_shallow(&mut stmt, b.values);
        match replace(b, &stmt, subst) {
            Some(exit) if exit.returns => {
                block.exit = exit;
                break;
            }
            Some(exit) => {
                for (&result, operand) in stmt.results.iter().zip(exit.operands) {
                    subst.bind(result, subst.operand(operand));
                }
            }
            None => {
                stmt.op.blocks_mut().iter_mut().for_each(|it| replace_in(b, it, subst, replace));
                b.stmts.push(stmt);
            }
        }
    }
    subst.apply_to_exit(block);
    block.stmts = std::mem::replace(&mut b.stmts, outer);
}
