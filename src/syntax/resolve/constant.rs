//! `const(…)`: elements written in place, stored in a file, or computed by a function.

use super::builtin::needs_type;
use super::call::{attrs, weight_name};
use super::operands::Hint;
use super::types::Declared;
use super::{Resolved, Resolver, fail};
use crate::diag::{Diagnostic, Span};
use crate::ir::{Constant, Elem, Expr, Op, Operand, Operands, Scalar, Shape, Type};
use crate::syntax::ast::{Call, Kind, Node};

impl<'a> Resolver<'a, '_> {
    pub(super) fn constant(
        &mut self,
        call: &Call<'a>,
        span: Span,
        hint: Hint,
        declared: Option<&Declared>,
    ) -> Resolved<Operands> {
        let constant = match (call.operands, attrs(call, ["file", "name", "init", "result"])?) {
            ([elements], [None, None, None, None]) => {
                return self.inline(elements, span, hint, declared);
            }
            ([], [file, name @ Some(_), None, None]) => Constant::Stored(weight_name(file, name)?),
            ([], [None, None, Some(init), result]) => {
                let Kind::Func(name) = init.value.kind else {
                    return fail(
                        init.value.span,
                        "the attribute `init` must be a function, such as `@f`",
                    );
                };
                let init = self.callee(name, init.value.span)?.name.clone();
                Constant::Computed(init, result.map_or(Ok(0), |result| self.natural(result))?)
            }
            _ => {
                return Err(Diagnostic::error("this is none of the forms of `const`")
                    .at(span)
                    .note(r#"they are `const([1, 2])`, `const(file = "…", name = "…")` and `const(init = @f)`"#)
                    .into());
            }
        };
        let ty = declared
            .ok_or_else(|| needs_type(call, "f32[10, 784]", span))?
            .exact("this constant")?;
        self.emit_declared(Op::Const(constant), Some(&ty), span)
    }

    fn inline(
        &mut self,
        written: &'a Node<'a>,
        span: Span,
        hint: Hint,
        declared: Option<&Declared>,
    ) -> Resolved<Operands> {
        let firsts = std::iter::successors(Some(written), |node| items(node)?.first().copied());
        let extents: Vec<_> = firsts.map_while(|node| Some(items(node)?.len())).collect();
        let mut leaves = Vec::new();
        self.flatten(written, &extents, &mut leaves)?;
        let is_bool = leaves.first().is_some_and(|leaf| matches!(leaf.kind, Kind::Bool(_)));
        let elem = hint.unwrap_or(if is_bool { Elem::Bool } else { written.typing.fallback() });
        let elements =
            leaves.iter().map(|leaf| self.element(leaf, elem)).collect::<Resolved<_>>()?;
        let ty = match declared {
            // Lists cannot show the axes after an empty one.
            Some(declared) if leaves.is_empty() => declared.exact("this constant")?,
            _ => {
                Type::tensor(elem, extents.iter().map(|&n| Expr::from(n as i64)).collect::<Shape>())
            }
        };
        self.emit_declared(Op::Const(Constant::Inline(elements)), Some(&ty), span)
    }

    /// Collects the elements of nested lists, which must have these `extents` throughout.
    fn flatten(
        &mut self,
        node: &'a Node<'a>,
        extents: &[usize],
        leaves: &mut Vec<&'a Node<'a>>,
    ) -> Resolved<()> {
        match (items(node), extents) {
            (None, []) => leaves.push(node),
            (Some(items), [extent, inner @ ..]) if items.len() == *extent => {
                let flatten_all = |this: &mut Self| {
                    items.iter().try_for_each(|item| this.flatten(item, inner, leaves))
                };
                self.nested(node.span, flatten_all)?
            }
            (_, []) => {
                return fail(node.span, "this constant is ragged: expected one element here");
            }
            (_, [extent, ..]) => {
                return fail(
                    node.span,
                    format!("this constant is ragged: expected a list of {extent} here"),
                );
            }
        }
        Ok(())
    }

    fn element(&mut self, node: &'a Node<'a>, elem: Elem) -> Resolved<Scalar> {
        match self.reference(node, Some(elem))? {
            Operand::Literal(literal) if literal.elem() == elem => Ok(literal),
            _ => fail(
                node.span,
                format!("each element of this constant must be a literal of `{elem}`"),
            ),
        }
    }
}

fn items<'a>(node: &Node<'a>) -> Option<&'a [&'a Node<'a>]> {
    if let Kind::List(items) = node.kind { Some(items) } else { None }
}
