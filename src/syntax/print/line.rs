//! Writes the ops that fit on one line, and their operands.

use super::Printer;
use crate::ir::ops::{Attr, Named};
use crate::ir::show::{Spelling, put, write_list, write_literal, write_name, write_quoted};
use crate::ir::*;

impl Printer<'_> {
    /// Writes the op of a statement that has no block.
    pub(super) fn line(&self, out: &mut String, stmt: &Stmt) {
        let names = &self.names;
        match &stmt.op {
            Op::Map(op, args) => self.map(out, *op, args),
            Op::Named(named) => self.named(out, named),
            Op::Const(constant) => {
                write_constant(out, constant, &self.func.values[stmt.result()].ty)
            }
            Op::Alloc(alloc) => {
                let zeroed = (!alloc.zeroed).then(|| "zeroed = false".to_owned());
                let align = alloc.align.map(|bytes| format!("align = {bytes}"));
                let offset = alloc.offset.map(|at| format!("offset = {at}"));
                let attrs = [zeroed, align, offset].into_iter().flatten();
                write_list(out, "alloc(", attrs, ")", |out, attr| out.push_str(&attr));
            }
            Op::View(base, _) => {
                write_list(out, "view(", [*base], ")", |out, x| names.write_value(out, x))
            }
            Op::Dim(base, axis) => names.write_expr(out, &Atom::Dim(*base, *axis).into()),
            Op::Load(access) => self.access(out, access),
            Op::Store(access, stored) => {
                self.access(out, access);
                out.push_str(" = ");
                self.operand(out, *stored, true);
            }
            Op::LoadSlice(slice) => self.slice(out, slice),
            Op::StoreSlice(slice, stored) => {
                self.slice(out, slice);
                out.push_str(" = ");
                self.operand(out, *stored, true);
            }
            Op::Prefetch(base, offset) => {
                let args = [Expr::from(*base), offset.clone()];
                write_list(out, "prefetch(", &args, ")", |out, arg| names.write_expr(out, arg));
            }
            Op::Check(Check { fault, a, b }) => {
                let check = Fault::CHECKS.into_iter().find(|check| check.0 == *fault);
                let (_, name, arity) = check.expect("a check raises one of these faults");
                out.push_str(name);
                write_list(out, "(", &[a, b][..arity], ")", |out, arg| names.write_expr(out, arg));
            }
            Op::Splat(scalar, lanes) => {
                out.push_str("splat(");
                self.operand(out, *scalar, true);
                put!(out, ", {lanes})");
            }
            Op::Horizontal(combiner, vector) => {
                put!(out, "horizontal_{}(", combiner.name());
                self.operand(out, *vector, false);
                out.push(')');
            }
            Op::Call(call) => self.call(out, call),
            _ => unreachable!("the other ops have blocks"),
        }
    }

    /// Writes an operand. Unless its context `is_typed`, a literal that is no `i64` or `f32` says
    /// what it is: `f64(0.1)`.
    pub(super) fn operand(&self, out: &mut String, operand: Operand, is_typed: bool) {
        match operand.as_literal() {
            Some(literal)
                if !is_typed && !matches!(literal.elem(), Elem::I64 | Elem::F32 | Elem::Bool) =>
            {
                write_typed(out, literal)
            }
            _ => self.names.write_operand(out, operand),
        }
    }

    fn map(&self, out: &mut String, op: ScalarOp, args: &[Operand]) {
        if let (ScalarOp::Copy, [Operand::Literal(literal)]) = (op, args) {
            return write_literal(out, *literal);
        }
        out.push_str(op.name());
        let is_typed = match (op, args) {
            // Written plainly, a literal that fits would read as one of the type that it is cast to.
            (ScalarOp::Cast(to), [Operand::Literal(literal)])
                if literal.elem() != Elem::Bool
                    && (to.is_float() || literal.elem().is_integer()) =>
            {
                return write_list(out, "(", [*literal], ")", write_typed);
            }
            (ScalarOp::Cast(_) | ScalarOp::Bitcast(_), _) => false,
            // The binding's type is that of the operands, except in a comparison.
            _ => !op.is_comparison() || args.iter().any(|arg| arg.as_literal().is_none()),
        };
        write_list(out, "(", args, ")", |out, &arg| self.operand(out, arg, is_typed));
    }

    fn named(&self, out: &mut String, Named { def, args, attrs }: &Named) {
        let numbered = || args.iter().copied().enumerate();
        let has_value =
            numbered().any(|(position, x)| def.shares_elem(position) && x.as_literal().is_none());
        out.push_str(def.name);
        write_list(out, "(", numbered(), "", |out, (position, arg)| {
            self.operand(out, arg, has_value && def.shares_elem(position))
        });
        for (name, attr) in attrs {
            write_key(out, name);
            match attr {
                Attr::Int(expr) => self.names.write_expr(out, expr),
                Attr::Ints(exprs) => {
                    write_list(out, "[", exprs, "]", |out, x| self.names.write_expr(out, x))
                }
                Attr::Float(number) => write_literal(out, Scalar::from_float(Elem::F64, *number)),
                Attr::Bool(truth) => put!(out, "{truth}"),
                Attr::Text(text) => write_quoted(out, text),
            }
        }
        out.push(')');
    }

    fn call(&self, out: &mut String, Call { callee, args, scope }: &Call) {
        write_name(out, "@", callee);
        write_list(out, "(", args, "", |out, &arg| self.operand(out, arg, true));
        write_text(out, "file", scope.file.as_deref());
        write_text(out, "prefix", Some(&*scope.name).filter(|prefix| !prefix.is_empty()));
        out.push(')');
    }

    fn access(&self, out: &mut String, access: &Access) {
        let names = &self.names;
        names.write_value(out, access.base);
        write_list(out, "[", &access.indices, "]", |out, index| names.write_expr(out, index));
        out.push_str(if access.in_bounds { " #inbounds" } else { "" });
        if let Some(mask) = access.mask {
            write_list(out, " #mask(", [mask], ")", |out, mask| names.write_value(out, mask));
        }
        out.push_str(if access.streams { " #stream" } else { "" });
    }

    fn slice(&self, out: &mut String, slice: &Slice) {
        let shape = self.func.values.shape(slice.base);
        self.names.write_value(out, slice.base);
        write_list(out, "[", slice.subscripts.iter().enumerate(), "]", |out, (axis, subscript)| {
            match subscript {
                Subscript::At(index) => self.names.write_expr(out, index),
                Subscript::Range(start, end) if start.is(0) && shape.get(axis) == Some(end) => {
                    out.push(':')
                }
                Subscript::Range(start, end) => self.range(out, start, end),
            }
        });
    }

    pub(super) fn range(&self, out: &mut String, start: &Expr, end: &Expr) {
        self.names.write_expr(out, start);
        out.push_str("..");
        self.names.write_expr(out, end);
    }
}

fn write_typed(out: &mut String, literal: Scalar) {
    out.push_str(literal.elem().name());
    write_list(out, "(", [literal], ")", write_literal);
}

/// Starts an attribute, after a comma unless it is the first thing in its call.
fn write_key(out: &mut String, key: &str) {
    let comma = if out.ends_with('(') { "" } else { ", " };
    put!(out, "{comma}{key} = ");
}

/// Writes an attribute, if it has any `text`.
fn write_text(out: &mut String, key: &str, text: Option<&str>) {
    if let Some(text) = text {
        write_key(out, key);
        write_quoted(out, text);
    }
}

fn write_constant(out: &mut String, constant: &Constant, ty: &Type) {
    out.push_str("const(");
    match constant {
        Constant::Inline(elements) => {
            write_elements(out, elements, &ty.static_shape().unwrap_or_default())
        }
        Constant::Stored(WeightName { file, name }) => {
            write_text(out, "file", file.as_deref());
            write_text(out, "name", Some(name));
        }
        Constant::Computed(init, result) => {
            write_key(out, "init");
            write_name(out, "@", init);
            put!(out, ", result = {result}");
        }
    }
    out.push(')');
}

/// Writes nested lists with these `extents`. With no elements that is `[]`, whatever the extents.
fn write_elements(out: &mut String, elements: &[Scalar], extents: &[usize]) {
    match (elements, extents) {
        ([], _) => out.push_str("[]"),
        ([first, ..], []) => write_literal(out, *first),
        (_, [extent, inner @ ..]) => {
            let rows = elements.chunks(elements.len().div_ceil((*extent).max(1)));
            write_list(out, "[", rows, "]", |out, row| write_elements(out, row, inner));
        }
    }
}
