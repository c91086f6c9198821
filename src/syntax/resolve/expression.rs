//! Expressions: literals, names and operators, and the dispatch to everything else.

use super::operands::{Hint, Input};
use super::{Resolved, Resolver, fail};
use crate::diag::{Diagnostic, Span};
use crate::ir::verify::counted;
use crate::ir::*;
use crate::syntax::ast::{Kind, Node, Number, Typing};
use smallvec::SmallVec;

/// One operator of a chain such as `a * b + c - d`, with its right operand.
pub struct Link<'a> {
    pub op: ScalarOp,
    pub right: &'a Node<'a>,
    pub span: Span,
}

/// The leftmost operand of a chain of operators, and the links from there, so that a chain of any
/// length takes a loop and no recursion. The links all have one typing.
pub fn unchain<'a>(node: &'a Node<'a>) -> (&'a Node<'a>, SmallVec<Link<'a>, 4>) {
    let (mut first, mut links) = (node, SmallVec::new());
    while let Kind::Infix(op, left, right) = first.kind
        && (first.typing == Typing::Fixed) == (node.typing == Typing::Fixed)
    {
        links.push(Link { op, right, span: first.span });
        first = left;
    }
    links.reverse();
    (first, links)
}

/// The value of a literal at `span`, which must fit `elem`.
pub fn fit(number: Number, elem: Elem, span: Span) -> Resolved<Scalar> {
    number.fit(elem).ok_or_else(|| {
        let (least, greatest) = if elem.is_integer() { elem.integer_range() } else { (0, 0) };
        let note = match elem {
            Elem::Bool => "a `bool` is `true` or `false`".into(),
            _ if elem.is_float() => format!("it is beyond the range of `{elem}`"),
            _ => {
                format!("`{elem}` holds the integers from {least} to {greatest}, written as digits")
            }
        };
        let error = Diagnostic::error(format!("the literal `{number}` does not fit `{elem}`"));
        error.at(span).note(note).into()
    })
}

impl<'a> Resolver<'a, '_> {
    /// The values of an expression, of which a call or a block may have any number.
    pub(super) fn values(&mut self, node: &'a Node<'a>, hints: &[Hint]) -> Resolved<Operands> {
        let (span, hint) = (node.span, hints.first().copied().flatten());
        self.nested(span, |this| match node.kind {
            Kind::Op(call) => this.op(call, span, hint, None),
            Kind::Call(call) => this.call(call, span),
            Kind::If(condition, then, otherwise) => {
                this.branch(condition, then, otherwise, span, hints)
            }
            Kind::For(each) => this.for_loop(each, span, hints),
            Kind::Stage(axes, body) => this.stage(axes, body, span, hints),
            Kind::Reduce(combiner, axes, body) => this.reduce(*combiner, axes, body, span, hints),
            _ => this.simple(node, hint).map(|operand| [operand].into()),
        })
    }

    /// The one value of an expression. A buffer stays a buffer.
    pub(super) fn reference(&mut self, node: &'a Node<'a>, hint: Hint) -> Resolved<Operand> {
        match self.values(node, &[hint])?[..] {
            [operand] => Ok(operand),
            ref all => {
                let gives = counted(all.len(), "value");
                fail(node.span, format!("one value is needed here, but this gives {gives}"))
            }
        }
    }

    /// The one value of an expression, to be read.
    pub(super) fn operand(&mut self, node: &'a Node<'a>, hint: Hint) -> Resolved<Operand> {
        let operand = self.reference(node, hint)?;
        self.read(operand, node.span)
    }

    /// Loads a buffer of rank 0, and leaves anything else as it is.
    pub(super) fn read(&mut self, operand: Operand, span: Span) -> Resolved<Operand> {
        let is_cell = |ty: &Type| ty.is_buffer() && ty.rank() == 0;
        match operand {
            Operand::Value(base) if is_cell(&self.b.values[base].ty) => {
                let access = Access {
                    base,
                    indices: Vec::new(),
                    in_bounds: false,
                    mask: None,
                    streams: false,
                };
                self.emit_one(Op::Load(access), span)
            }
            _ => Ok(operand),
        }
    }

    /// An expression that is no call and has no block.
    fn simple(&mut self, node: &'a Node<'a>, hint: Hint) -> Resolved<Operand> {
        let span = node.span;
        match node.kind {
            Kind::Number(number) => {
                Ok(fit(number, hint.unwrap_or(node.typing.fallback()), span)?.into())
            }
            Kind::Bool(truth) => Ok(truth.into()),
            Kind::Value(name) => Ok(self.value(name, span)?.into()),
            Kind::Size(name) => Ok(self.size(name, span)?.into()),
            Kind::Quoted(name) => self.size(name, span).map(Operand::from).map_err(|_| {
                let error = Diagnostic::error(format!("unknown size `\"{name}\"`")).at(span);
                error.note("help: text goes in an attribute, as in `name = \"…\"`").into()
            }),
            Kind::Prefix(ScalarOp::Not, operand) => {
                let truth = self.truth(operand, "!")?;
                self.map(ScalarOp::Not, [Input::Done(truth)], span, None)
            }
            Kind::Prefix(op, operand) => self.map(op, [Input::Written(operand)], span, hint),
            Kind::Infix(..) => self.chain(node, hint),
            Kind::Load(place) => self.load(place),
            Kind::Func(name) => {
                fail(span, format!("a function is not a value; call it: `@{name}(…)`"))
            }
            _ => fail(span, "a list is not a value; make it a tensor with `const([…])`"),
        }
    }

    /// Applies an elementwise op.
    pub(super) fn map(
        &mut self,
        op: ScalarOp,
        inputs: impl IntoIterator<Item = Input<'a>>,
        span: Span,
        hint: Hint,
    ) -> Resolved<Operand> {
        let hint = hint.filter(|_| !op.is_comparison());
        let shares = |position| position > 0 || op != ScalarOp::Select;
        let slots = self.begin_all(inputs, shares, hint)?;
        let operands = self.finish_all(&slots, shares, hint)?;
        self.emit_one(Op::Map(op, operands), span)
    }

    fn chain(&mut self, node: &'a Node<'a>, hint: Hint) -> Resolved<Operand> {
        let (first, links) = unchain(node);
        let hint = match node.typing {
            Typing::Fixed => hint.filter(|_| !links.iter().any(|link| link.op.is_comparison())),
            literals => hint.or(Some(literals.fallback())),
        };
        let start = self.link(Input::Written(first), &links[0], hint)?;
        links[1..].iter().try_fold(start, |left, link| self.link(Input::Done(left), link, hint))
    }

    /// Applies one operator of a chain to what is on its `left`.
    pub(super) fn link(
        &mut self,
        left: Input<'a>,
        link: &Link<'a>,
        hint: Hint,
    ) -> Resolved<Operand> {
        match link.op {
            ScalarOp::And | ScalarOp::Or => self.logical(left, link),
            op => self.map(op, [left, Input::Written(link.right)], link.span, hint),
        }
    }

    /// `&&` or `||`. Between scalars it is an `if`, which evaluates the right side only if it must.
    fn logical(
        &mut self,
        left: Input<'a>,
        &Link { op, right, span }: &Link<'a>,
    ) -> Resolved<Operand> {
        let symbol = if op == ScalarOp::And { "&&" } else { "||" };
        let left = match left {
            Input::Written(node) => self.truth(node, symbol)?,
            Input::Done(operand) | Input::Reference(operand) => {
                self.check_truth(operand, symbol, span)?
            }
        };
        let first = self.begin(Input::Done(left), None)?;
        let right = self.truth(right, symbol)?;
        if [left, right].iter().any(|&operand| self.b.values.ty(operand).form != Form::Scalar) {
            let slots = [first, self.begin(Input::Done(right), None)?];
            let operands = self.finish(&slots, |_| None)?;
            return self.emit_one(Op::Map(op, operands), span);
        }
        let yielding = |stmts, operand| Block {
            stmts,
            exit: Exit { returns: false, operands: [operand].into(), span },
        };
        let evaluated = yielding(self.b.stmts.split_off(first.place), right);
        let decided = yielding(Vec::new(), (op == ScalarOp::Or).into());
        let branches =
            if op == ScalarOp::And { [evaluated, decided] } else { [decided, evaluated] };
        self.emit_one(Op::If(left, Box::new(branches)), span)
    }

    /// An operand of the logical operator `symbol`.
    fn truth(&mut self, node: &'a Node<'a>, symbol: &str) -> Resolved<Operand> {
        let operand = self.operand(node, None)?;
        self.check_truth(operand, symbol, node.span)
    }

    fn check_truth(&self, operand: Operand, symbol: &str, span: Span) -> Resolved<Operand> {
        if self.b.values.elem(operand) != Elem::Bool {
            let error = self.misfit(&format!("`{symbol}` applies to `bool`"), operand, span);
            return Err(error.note("help: compare it, as in `%x != 0`").into());
        }
        Ok(operand)
    }
}
