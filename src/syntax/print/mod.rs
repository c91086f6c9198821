//! Writes the IR as text, one op a line. Reading that text and printing it again changes nothing.
//!
//! This file lays out functions and blocks; `line` writes the ops that have none.

mod line;
mod names;

use crate::ir::show::{Spelling, put, write_list, write_name};
use crate::ir::*;
use names::Names;

/// The text of a module.
pub fn print(module: &Module) -> String {
    let mut out = String::new();
    for (position, func) in module.funcs.iter().enumerate() {
        out.push_str(if position == 0 { "" } else { "\n" });
        Printer::new(func).func(&mut out);
    }
    out
}

/// The text of one function.
pub fn print_func(func: &Func) -> String {
    let mut out = String::new();
    Printer::new(func).func(&mut out);
    out
}

struct Printer<'f> {
    func: &'f Func,
    names: Names<'f>,
    depth: usize,
}

/// What tells a reader the types of the literals that a block yields.
#[derive(Clone, Copy)]
enum Yields<'f> {
    /// Nothing does.
    Untyped,
    /// The values that a loop carries.
    Typed,
    /// The other branch, where it yields a value.
    Like(&'f Block),
}

impl<'f> Printer<'f> {
    fn new(func: &'f Func) -> Self {
        Self { func, names: Names::new(func), depth: 0 }
    }

    fn func(&mut self, out: &mut String) {
        let (func, names) = (self.func, &self.names);
        out.push_str("func ");
        write_name(out, "@", &func.name);
        write_list(out, "(", &func.params, ")", |out, &param| {
            names.write_value(out, param);
            out.push_str(": ");
            names.write_type(out, &func.values[param].ty, None);
        });
        write_types(out, " -> ", &func.results, |out, result| names.write_result(out, result));
        self.block(out, &func.body, Yields::Untyped);
        out.push('\n');
    }

    /// Writes ` { … }`. Its names stay declared, for the statement around it to free.
    fn block(&mut self, out: &mut String, block: &'f Block, yields: Yields) {
        out.push_str(" {");
        self.depth += 1;
        block.stmts.iter().for_each(|stmt| self.stmt(out, stmt));
        let Exit { returns, operands, .. } = &block.exit;
        if *returns || !operands.is_empty() {
            self.new_line(out);
            out.push_str(if *returns { "return" } else { "yield" });
            let is_typed = |position: usize| match yields {
                _ if *returns => true,
                Yields::Untyped => false,
                Yields::Typed => true,
                Yields::Like(Block { exit, .. }) => {
                    !exit.returns
                        && exit.operands.get(position).is_some_and(|x| x.as_literal().is_none())
                }
            };
            let open = if operands.is_empty() { "" } else { " " };
            write_list(out, open, operands.iter().enumerate(), "", |out, (position, &operand)| {
                self.operand(out, operand, is_typed(position))
            });
        }
        self.depth -= 1;
        self.new_line(out);
        out.push('}');
    }

    /// A block whose names end with it.
    fn closed_block(&mut self, out: &mut String, block: &'f Block, yields: Yields) {
        let mark = self.names.mark();
        self.block(out, block, yields);
        self.names.leave(mark);
    }

    fn new_line(&self, out: &mut String) {
        out.push('\n');
        (0..self.depth).for_each(|_| out.push_str("  "));
    }

    fn stmt(&mut self, out: &mut String, stmt: &'f Stmt) {
        self.new_line(out);
        let (results, mark) = (&stmt.results, self.names.mark());
        if !results.is_empty() {
            results.iter().for_each(|&result| self.names.declare(result));
            write_list(out, "", results, " = ", |out, &result| self.names.write_value(out, result));
        }
        if stmt.op.blocks().is_empty() {
            self.line(out, stmt);
            return write_types(out, " : ", results, |out, &result| {
                self.names.write_type(out, &self.func.values[result].ty, Some(result))
            });
        }
        // The results are not visible inside, so their names are free there.
        self.names.leave(mark);
        self.compound(out, &stmt.op);
        self.names.leave(mark);
        results.iter().for_each(|&result| self.names.declare(result));
    }

    /// An op that has blocks.
    fn compound(&mut self, out: &mut String, op: &'f Op) {
        match op {
            Op::Stage(nest) => {
                self.axes(out, "stage", &nest.axes);
                match only_stmt(&nest.body) {
                    Some(Stmt { op: reduce @ Op::Reduce(..), .. }) => {
                        out.push(' ');
                        self.compound(out, reduce);
                    }
                    _ => self.block(out, &nest.body, Yields::Untyped),
                }
            }
            Op::Reduce(combiner, nest) => {
                out.push_str("reduce ");
                self.axes(out, combiner.name(), &nest.axes);
                self.block(out, &nest.body, Yields::Untyped);
            }
            Op::For(each) => self.for_loop(out, each),
            Op::While(blocks) => {
                let [condition, body] = &**blocks;
                out.push_str("while");
                match (&condition.stmts[..], &condition.exit) {
                    ([], Exit { returns: false, operands, .. }) => {
                        write_list(out, " ", operands, "", |out, &truth| {
                            self.operand(out, truth, false)
                        })
                    }
                    _ => self.closed_block(out, condition, Yields::Untyped),
                }
                self.block(out, body, Yields::Untyped);
            }
            Op::If(condition, branches) => self.branch(out, *condition, branches),
            _ => unreachable!("only these ops have blocks"),
        }
    }

    fn branch(&mut self, out: &mut String, condition: Operand, [then, otherwise]: &'f [Block; 2]) {
        out.push_str("if ");
        self.operand(out, condition, false);
        self.closed_block(out, then, Yields::Like(otherwise));
        let is_unnamed = |&result: &Value| self.func.values[result].name.is_none();
        match (only_stmt(otherwise), &otherwise.exit) {
            (Some(Stmt { op: chained @ Op::If(..), results, .. }), _)
                if results.iter().all(is_unnamed) =>
            {
                out.push_str(" else ");
                self.compound(out, chained);
            }
            (_, exit)
                if otherwise.stmts.is_empty() && !exit.returns && exit.operands.is_empty() => {}
            _ => {
                out.push_str(" else");
                self.block(out, otherwise, Yields::Like(then));
            }
        }
    }

    fn for_loop(&mut self, out: &mut String, each: &'f For) {
        out.push_str("for ");
        self.axis(out, &each.axis);
        match each.step.as_constant() {
            Some(1) => {}
            // The parser refuses the plain literal, but this step is an error only if it is reached.
            Some(step @ ..=0) => put!(out, " step i64({step})"),
            _ => {
                out.push_str(" step ");
                self.names.write_expr(out, &each.step);
            }
        }
        out.push_str(if each.reverse { " reverse" } else { "" });
        if let Some((_, claim)) = Mode::CLAIMS.iter().find(|claim| claim.0 == each.mode) {
            put!(out, " #{claim}");
        }
        if !each.carried.is_empty() {
            write_list(out, " with (", &each.carried, ")", |out, &Carried { param, init }| {
                self.names.declare(param);
                self.names.write_value(out, param);
                out.push_str(" = ");
                self.operand(out, init, false);
            });
        }
        self.block(out, &each.body, Yields::Typed);
    }

    fn axes(&mut self, out: &mut String, word: &str, axes: &[Axis]) {
        out.push_str(word);
        write_list(out, " (", axes, ")", |out, axis| self.axis(out, axis));
    }

    fn axis(&mut self, out: &mut String, axis: &Axis) {
        self.names.declare(axis.var);
        self.names.write_value(out, axis.var);
        out.push_str(" in ");
        self.range(out, &axis.start, &axis.end);
    }
}

/// The statement of a block that has only one, and yields just its results.
fn only_stmt(block: &Block) -> Option<&Stmt> {
    let [stmt] = &block.stmts[..] else { return None };
    let results = stmt.results.iter().map(|&result| Operand::from(result));
    (!block.exit.returns && results.eq(block.exit.operands.iter().copied())).then_some(stmt)
}

/// Writes nothing for no types, and else `lead` and the types, in parentheses if there are several.
fn write_types<T>(out: &mut String, lead: &str, types: &[T], write: impl FnMut(&mut String, &T)) {
    if !types.is_empty() {
        out.push_str(lead);
        let (open, close) = if types.len() == 1 { ("", "") } else { ("(", ")") };
        write_list(out, open, types, close, write);
    }
}
