//! Indices, bounds and sizes. Their `i64` arithmetic folds into an [`Expr`]; any other part is
//! evaluated as ordinary statements, whose result is an atom.

use super::expression::{fit, unchain};
use super::operands::Input;
use super::{Resolved, Resolver, Within, fail};
use crate::diag::{Diagnostic, Span};
use crate::ir::*;
use crate::syntax::ast::{Call, Kind, Node, Typing};

/// An expression with more atoms than this is not folded further, since each step copies it.
const MOST_ATOMS: usize = 512;

/// Part of an index.
enum Part<'a> {
    Folded(Expr),
    /// Not an `i64`.
    Other(Operand),
    /// Literals, which take the type of what they meet.
    Waiting(&'a Node<'a>),
}

impl<'a> Resolver<'a, '_> {
    /// An integer of any type, as an expression.
    pub(super) fn index(&mut self, node: &'a Node<'a>) -> Resolved<Expr> {
        let operand = match self.fold(node)? {
            Part::Folded(expr) => return Ok(expr),
            Part::Other(operand) => operand,
            Part::Waiting(_) => unreachable!("only an operand waits"),
        };
        let ty = self.b.values.ty(operand);
        if !ty.elem.is_integer() || ty.in_memory() {
            let error = self.misfit("an index or a size must be an integer", operand, node.span);
            let help = if ty.in_memory() {
                "`gather` indexes by a tensor"
            } else {
                "cast it with `i64(…)`"
            };
            return Err(error.note(format!("help: {help}")).into());
        }
        self.require_body(node.span)?;
        self.b.span = node.span;
        Ok(self.b.cast(operand, Elem::I64).to_expr())
    }

    /// An integer that is known now: a count of lanes, an axis or an offset.
    pub(super) fn known_integer(&mut self, node: &'a Node<'a>, subject: &str) -> Resolved<i64> {
        match self.index(node)?.as_constant() {
            Some(constant) => Ok(constant),
            None => fail(node.span, format!("{subject} must be a constant")),
        }
    }

    fn fold(&mut self, node: &'a Node<'a>) -> Resolved<Part<'a>> {
        let function =
            |call: &Call| ExprFn::ALL.into_iter().find(|f| f.op().name() == call.name.text);
        let span = node.span;
        match node.kind {
            Kind::Number(number) => {
                Ok(Part::Folded(Operand::from(fit(number, Elem::I64, span)?).to_expr()))
            }
            Kind::Prefix(ScalarOp::Neg, operand) => {
                self.nested(span, |this| match this.fold(operand)? {
                    Part::Folded(expr) => Ok(Part::Folded(-&expr)),
                    other => this.compute(ScalarOp::Neg, [other], span),
                })
            }
            Kind::Infix(..) => self.nested(span, |this| this.fold_chain(node)),
            Kind::Op(call @ &Call { operands: &[a, b], attrs: [], .. })
                if let Some(function) = function(call) =>
            {
                self.nested(span, |this| {
                    let (a, b) = (this.fold_operand(a)?, this.fold_operand(b)?);
                    this.combine(function.op(), a, b, span)
                })
            }
            Kind::Op(call) if call.name.text == "dim" => self.nested(span, |this| {
                let (base, axis) = this.axis_of(call, span)?;
                Ok(Part::Folded(this.b.values.extent(&this.b.values.shape(base)[axis])))
            }),
            Kind::Value(_) | Kind::Size(_) | Kind::Quoted(_) => {
                let operand = self.reference(node, None)?;
                if self.b.values.ty(operand).is_buffer() {
                    self.require_body(span)?;
                }
                self.read(operand, span).map(|operand| self.atom(operand))
            }
            _ => self.evaluate(node),
        }
    }

    fn fold_chain(&mut self, node: &'a Node<'a>) -> Resolved<Part<'a>> {
        let (first, links) = unchain(node);
        if links.iter().any(|link| matches!(link.op, ScalarOp::And | ScalarOp::Or)) {
            return self.evaluate(node);
        }
        links.iter().try_fold(self.fold_operand(first)?, |left, link| {
            let right = self.fold_operand(link.right)?;
            self.combine(link.op, left, right, link.span)
        })
    }

    fn fold_operand(&mut self, node: &'a Node<'a>) -> Resolved<Part<'a>> {
        if node.typing == Typing::Fixed { self.fold(node) } else { Ok(Part::Waiting(node)) }
    }

    fn combine(
        &mut self,
        op: ScalarOp,
        a: Part<'a>,
        b: Part<'a>,
        span: Span,
    ) -> Resolved<Part<'a>> {
        if matches!(a, Part::Other(_)) || matches!(b, Part::Other(_)) {
            return self.compute(op, [a, b], span);
        }
        let mut settle =
            |part| if let Part::Waiting(node) = part { self.fold(node) } else { Ok(part) };
        let (a, b) = (settle(a)?, settle(b)?);
        if let (Part::Folded(a), Part::Folded(b)) = (&a, &b)
            && let Some(folded) = self.folded(op, a, b)
        {
            return Ok(Part::Folded(folded));
        }
        self.compute(op, [a, b], span)
    }

    /// `op(a, b)` as one expression, if that means the same and is not too large.
    fn folded(&self, op: ScalarOp, a: &Expr, b: &Expr) -> Option<Expr> {
        // No statement can check a divisor in a signature, so there it counts as at least 1.
        let in_signature = !matches!(self.within, Within::Body(_));
        let divides = b.is_divisor() || in_signature && b.as_constant().is_none();
        let folded = match op {
            ScalarOp::Add => a + b,
            ScalarOp::Sub => a - b,
            _ => {
                let applies =
                    |function: &ExprFn| function.op() == op && (divides || !function.divides());
                Expr::apply(ExprFn::ALL.into_iter().find(applies)?, a.clone(), b.clone())
            }
        };
        (!folded.has_more_atoms(MOST_ATOMS)).then_some(folded)
    }

    /// Applies an op that does not fold, as a statement.
    fn compute<const N: usize>(
        &mut self,
        op: ScalarOp,
        parts: [Part<'a>; N],
        span: Span,
    ) -> Resolved<Part<'a>> {
        self.require_body(span)?;
        self.b.span = span;
        let inputs = parts.map(|part| match part {
            Part::Folded(expr) => Input::Done(self.b.index(&expr)),
            Part::Other(operand) => Input::Done(operand),
            Part::Waiting(node) => Input::Written(node),
        });
        self.map(op, inputs, span, None).map(|operand| self.atom(operand))
    }

    fn evaluate(&mut self, node: &'a Node<'a>) -> Resolved<Part<'a>> {
        self.require_body(node.span)?;
        self.operand(node, None).map(|operand| self.atom(operand))
    }

    fn atom(&self, operand: Operand) -> Part<'a> {
        match self.b.values.ty(operand) {
            ty if ty.elem == Elem::I64 && !ty.in_memory() => Part::Folded(operand.to_expr()),
            _ => Part::Other(operand),
        }
    }

    /// Refuses what takes statements to compute, where none can go.
    fn require_body(&self, span: Span) -> Resolved<()> {
        match self.within {
            Within::Body(_) => Ok(()),
            _ => Err(Diagnostic::error("a size in a signature cannot be computed like this")
                .at(span)
                .note("its operands may be integers, sizes and `i64` parameters")
.note("its ops may be `+ - *`, `min`, `max`, and `floordiv` and `mod` by a positive divisor")
                .into()),
        }
    }
}
