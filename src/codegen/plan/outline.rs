//! Moves loops out into units of their own, and finds those that are the same.
//!
//! An outermost loop becomes a call of a [`Kind::Kernel`]. A `#threads` loop, at any depth, keeps
//! its bounds, and its body becomes one call of a [`Kind::Task`] that holds the whole loop.

use super::{Kind, Plan, alignment, fixed_bytes, is_loop};
use crate::diag::Span;
use crate::ir::{
    Alloc, Block, Call, Exit, Fault, Func, Mode, Name, Op, Operand, ScalarOp, Stmt, Subst, Type,
    Value, Values,
};
use rustc_hash::FxHashSet;

impl Plan {
    /// Outlines the loops of a block of the function `owner`. A loop that returns stays.
    pub(super) fn outline(
        &mut self,
        block: &mut Block,
        values: &Values,
        owner: &Name,
        in_kernel: bool,
    ) {
        for stmt in &mut block.stmts {
            if matches!(&stmt.op, Op::For(each) if each.mode == Mode::Threads) {
                let op = self.extract(stmt, values, owner, Kind::Task);
                // No error names this call, and so its span must not tell kernels apart.
                let call = Stmt { results: Default::default(), op, span: Span::default() };
                stmt.op.blocks_mut()[0] = Block { stmts: vec![call], exit: Exit::default() };
            } else if is_loop(&stmt.op) && !in_kernel && !stmt.may_return() {
                stmt.op = self.extract(stmt, values, owner, Kind::Kernel);
            } else {
                for inner in stmt.op.blocks_mut() {
                    self.outline(inner, values, owner, in_kernel);
                }
            }
        }
    }

    /// Makes a unit of a loop, unless one like it exists, and gives the call of that unit.
    fn extract(&mut self, stmt: &Stmt, values: &Values, owner: &Name, kind: Kind) -> Op {
        let captured = captures(stmt, values);
        let mut func = Func { name: owner.clone(), params: captured.clone(), ..Func::default() };
        let mut renewed = Subst::default();
        for param in &mut func.params {
            renewed.renew_value(param, Some(values), &mut func.values);
        }
        let mut copy = stmt.clone();
        renewed.renew(&mut copy, Some(values), &mut func.values);
        let results: Vec<_> = copy.results.iter().map(|&result| func.values.ty(result)).collect();
        let operands = copy.results.iter().map(|&result| result.into()).collect();
        let exit = Exit { returns: true, operands, span: Span::default() };
        func.body = Block { stmts: vec![copy], exit };
        rebase_frame(&mut func);
        for inner in func.body.stmts[0].op.blocks_mut() {
            self.outline(inner, &func.values, owner, true);
        }

        let fingerprint = fingerprint(&func);
        let callee = self.kernels.get(&fingerprint).cloned().unwrap_or_else(|| {
            let symbol = self.add_unit(func, kind, &results).func.name.clone();
            self.kernels.insert(fingerprint, symbol.clone());
            symbol
        });
        let args = captured.into_iter().map(Operand::from).collect();
        Op::Call(Box::new(Call { callee, args, scope: Default::default() }))
    }
}

/// The values from outside that a statement needs, each after those that its type mentions.
fn captures(stmt: &Stmt, values: &Values) -> Vec<Value> {
    fn add(value: Value, values: &Values, seen: &mut FxHashSet<Value>, found: &mut Vec<Value>) {
        if seen.insert(value) {
            mentions(&values[value].ty, &mut |size| add(size, values, seen, found));
            found.push(value);
        }
    }
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    stmt.definitions(&mut |value| _ = seen.insert(value));
    let mut need = |value| add(value, values, &mut seen, &mut found);
    stmt.uses(&mut need);
    stmt.definitions(&mut |value| mentions(&values[value].ty, &mut need));
    found
}

fn mentions(ty: &Type, visit: &mut dyn FnMut(Value)) {
    for size in ty.shape() {
        size.any_value(|value| {
            visit(value);
            false
        });
    }
}

/// Moves a kernel's buffers from their places in the function's frame to the start of its own.
fn rebase_frame(kernel: &mut Func) {
    let (mut lowest, mut strictest) = (usize::MAX, 1);
    kernel.body.walk(&mut |stmt| {
        if let Op::Alloc(Alloc { offset: Some(offset), .. }) = stmt.op {
            (lowest, strictest) = (lowest.min(offset), strictest.max(alignment(&stmt.op)));
        }
    });
    kernel.body.walk_mut(&mut |stmt| {
        if let Op::Alloc(Alloc { offset: Some(offset), .. }) = &mut stmt.op {
            *offset -= lowest - lowest % strictest;
        }
    });
}

/// A kernel's body, less the spans that no error can name.
fn anonymous_body(kernel: &Func) -> Block {
    let mut body = kernel.body.clone();
    body.walk_mut(&mut |stmt| {
        if !may_fail(stmt, &kernel.values) {
            stmt.span = Span::default();
        }
        let gives_tensors = stmt.results.iter().any(|&result| kernel.values[result].ty.in_memory());
        for block in stmt.op.blocks_mut().iter_mut().filter(|_| !gives_tensors) {
            block.exit.span = Span::default();
        }
    });
    body
}

/// Whether an error can be reported at the statement itself.
fn may_fail(stmt: &Stmt, values: &Values) -> bool {
    match &stmt.op {
        Op::Check(_) | Op::Call(_) => true,
        Op::Load(access) | Op::Store(access, _) => !access.in_bounds,
        Op::Alloc(alloc) => {
            alloc.offset.is_none() || fixed_bytes(&values[stmt.result()].ty).is_none()
        }
        Op::Map(ScalarOp::Mod | ScalarOp::FloorDiv, args) => {
            args[1].as_literal().is_none_or(|divisor| !divisor.is_true())
        }
        Op::For(each) => each.step.as_constant().is_none_or(|step| !Fault::BadStep.passes(step, 0)),
        _ => false,
    }
}

/// Text that two kernels share only if they are the same. Their values are numbered in
/// order of appearance, and their names play no part.
pub(super) fn fingerprint(kernel: &Func) -> String {
    let mut types: Vec<_> = kernel.params.iter().map(|&param| &kernel.values[param].ty).collect();
    kernel.body.stmts[0].definitions(&mut |value| types.push(&kernel.values[value].ty));
    format!("{types:?}{:?}", anonymous_body(kernel))
}
