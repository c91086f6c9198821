//! Replaces composite statements by their definitions.

use super::{define, is_composite};
use crate::ir::{Block, Builder, Func, Op, Operand, ScalarOp, Stmt, Subst, Type, Value, Values};
use rustc_hash::FxHashMap;

/// Replaces the composite statements that `select` picks, at any depth, and says how many.
///
/// Each definition ends by defining the statement's own results, so no other statement changes
/// unless it mentions a `?` of theirs.
/// A statement that its op refuses stays as it is, for the verifier to report.
pub fn expand(func: &mut Func, mut select: impl FnMut(&Stmt, &Values) -> bool) -> usize {
    expand_block(&mut func.body, &mut func.values, &mut select)
}

/// As [`expand`], for one block.
pub fn expand_block(
    block: &mut Block,
    values: &mut Values,
    select: &mut impl FnMut(&Stmt, &Values) -> bool,
) -> usize {
    let mut sized = Vec::new();
    let count = replace_selected(block, values, select, &mut sized);
    if !sized.is_empty() {
        // Replacing a value by itself spells out each `dim` of it.
        let mut subst = Subst::default();
        sized.into_iter().for_each(|result| subst.bind(result, result));
        subst.apply_to_block(block, values);
    }
    count
}

fn replace_selected(
    block: &mut Block,
    values: &mut Values,
    select: &mut impl FnMut(&Stmt, &Values) -> bool,
    sized: &mut Vec<Value>,
) -> usize {
    let mut count = 0;
    let mut stage_vars: FxHashMap<Operand, Vec<Value>> = FxHashMap::default();
    for mut stmt in std::mem::take(&mut block.stmts) {
        if let Op::Stage(nest) = &stmt.op {
            let vars: Vec<_> = nest.axes.iter().map(|axis| axis.var).collect();
            stage_vars.extend(stmt.results.iter().map(|&result| (result.into(), vars.clone())));
        }
        let is_selected = is_composite(&stmt, values) && select(&stmt, values);
        if let Some(stmts) = is_selected.then(|| definition(&stmt, values, sized)).flatten() {
            if let Op::StoreSlice(_, stored) = &stmt.op
                && let Some(vars) = stage_vars.get(stored)
            {
                name_loops(&stmts, vars, values);
            }
            block.stmts.extend(stmts);
            count += 1;
            continue;
        }
        for inner in stmt.op.blocks_mut() {
            count += replace_selected(inner, values, select, sized);
        }
        block.stmts.push(stmt);
    }
    count
}

/// Names the loops that store a stage after its axes, since fusion will put its body in them.
fn name_loops(stmts: &[Stmt], like: &[Value], values: &mut Values) {
    let mut vars = Vec::new();
    for stmt in stmts {
        stmt.walk(&mut |inner| {
            if let Op::For(each) = &inner.op {
                vars.push(each.axis.var);
            }
        });
    }
    for (&var, &model) in vars.iter().rev().zip(like.iter().rev()) {
        values[var].name = values[model].name.clone();
    }
}

/// Statements that define the results of `stmt`, and mean the same. A result with a `?` takes the
/// type that they give it, and joins `sized`.
fn definition(stmt: &Stmt, values: &mut Values, sized: &mut Vec<Value>) -> Option<Vec<Stmt>> {
    let mut b = Builder::new(values, stmt.span);
    let built = define(&mut b, &stmt.op).ok()?;
    let mut renamed = Subst::default();
    for (&result, mut operand) in stmt.results.iter().zip(built) {
        if b.values.shape(result).iter().any(|size| size.uses(result)) {
            operand = b.shorten_sizes(operand);
            b.values[result].ty = Type::tensor(b.values.elem(operand), b.values.shape(operand));
            sized.push(result);
        }
        match operand.as_value().filter(|&value| b.values[value].ty == b.values[result].ty) {
            Some(value) if rename(&mut b.stmts, value, result) => renamed.bind(value, result),
            _ => b.define(&[result], forward(operand, result, b.values)),
        }
    }
    let mut stmts = b.stmts;
    stmts.iter_mut().for_each(|stmt| renamed.apply(stmt, values));
    Some(stmts)
}

/// Makes the statement that defines `old` define `new`, and says whether there was one.
fn rename(stmts: &mut [Stmt], old: Value, new: Value) -> bool {
    let mut results = stmts.iter_mut().rev().flat_map(|stmt| &mut stmt.results);
    results.find(|result| **result == old).map(|result| *result = new).is_some()
}

/// An op that gives `operand` the type of `result`, whose sizes a pass may have spelt another way.
fn forward(operand: Operand, result: Value, values: &Values) -> Op {
    match (operand, values.shape(result)) {
        (Operand::Value(tensor), shape @ [_, ..]) => Op::View(tensor, shape.into()),
        _ => Op::Map(ScalarOp::Copy, [operand].into()),
    }
}
