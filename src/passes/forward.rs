//! Takes memory out of the way of values: promotes small local buffers, then forwards stores.

use super::{Context, Pass, Run};
use crate::analysis::Cells;
use crate::diag::Span;
use crate::ir::{Exit, Func, Op, Operand, PartMut, Stmt};
use crate::transform::*;

pub const PASS: Pass = Pass::new(
    "forward",
    "Replace reads of buffers by the values stored there, and small buffers by plain values",
    Run::Func(run),
);

fn run(func: &mut Func, cx: &mut Context) {
    pin_local_size_checks(func);
    let cells = Cells::of(func);
    promote_buffers(func, &cells);
    for &buffer in &cells.buffers {
        let (name, data) = (func.values.show_operand(buffer), &func.values[buffer]);
        match cells.obstacles.get(&buffer) {
            None => cx.passed(data.span, format!("replaced `{name}` by plain values")),
            Some(reason) => cx.missed(data.span, format!("`{name}` stays in memory: {reason}")),
        }
    }
    rewrite(func, &mut Forward { forwarder: Forwarder::new(func), cx });
    remove_dead_code(func);
}

struct Forward<'c> {
    forwarder: Forwarder,
    cx: &'c mut Context,
}

impl Rule for Forward<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        let found = match &mut stmt.op {
            Op::Load(access) if r.values[access.base].ty.is_buffer() => {
                self.forwarder.element(r, access)
            }
            Op::LoadSlice(slice) => self.forwarder.slice(r, slice, &r.values.ty(stmt.results[0])),
            Op::View(base, _) if !r.values.shape(*base).is_empty() => {
                let mut operand = Operand::from(*base);
                self.read(r, &mut operand, stmt.span);
                *base = operand.as_value().expect("a tensor is no literal");
                None
            }
            // A call may take a buffer by reference.
            Op::Call(_) => None,
            op => {
                op.parts_mut(|part| {
                    if let PartMut::Operand(operand) = part {
                        self.read(r, operand, stmt.span);
                    }
                });
                None
            }
        };
        if let Some(value) = found {
            self.cx.passed(stmt.span, FORWARDED);
            r.replace(&stmt.results, &[value]);
            return None;
        }
        self.forwarder.contents.enter(&stmt, &r.facts, r.values);
        Some(stmt)
    }

    fn open_block(&mut self) {
        self.forwarder.contents.open_block();
    }

    fn exit(&mut self, r: &mut Rewriter, exit: &mut Exit) {
        r.span = exit.span;
        exit.operands.iter_mut().for_each(|operand| self.read(r, operand, exit.span));
    }

    fn close_block(&mut self) {
        self.forwarder.contents.close_block();
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        self.forwarder.contents.leave(&stmt, &r.facts, r.values);
        bypass_unchanged(r, &mut stmt);
        r.keep(stmt);
    }
}

const FORWARDED: &str = "replaced a read by what was stored";

impl Forward<'_> {
    fn read(&mut self, r: &mut Rewriter, operand: &mut Operand, span: Span) {
        if let Some(contents) = self.forwarder.whole(r, *operand) {
            self.cx.passed(span, FORWARDED);
            *operand = contents;
        }
    }
}
