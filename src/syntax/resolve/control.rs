//! The constructs that hold blocks: `if`, loops, stages and reductions.

use super::block::OpenBlock;
use super::operands::Hint;
use super::{Failure, Resolved, Resolver};
use crate::diag::{Diagnostic, Span};
use crate::ir::verify::{Rules, check_rank};
use crate::ir::*;
use crate::syntax::ast::{self, Kind, Node, Word};
use smallvec::SmallVec;

/// An axis, and the statements that compute its bounds.
type PreparedAxis = (Axis, Vec<Stmt>);

impl<'a> Resolver<'a, '_> {
    /// `if`. What one branch yields gives the literals of the other their type.
    pub(super) fn branch(
        &mut self,
        condition: &'a Node<'a>,
        then: &'a ast::Block<'a>,
        otherwise: Option<&'a ast::Block<'a>>,
        span: Span,
        hints: &[Hint],
    ) -> Resolved<Operands> {
        let condition = self.operand(condition, None);
        let condition = self.report(condition);
        let then = self.open_block(then, hints);
        let then = self.report(then);
        let known = |position| self.elem_of(then.as_ref()?.yields().get(position)?);
        let count = then.as_ref().map_or(0, |then| then.yields().len()).max(hints.len());
        let hints: SmallVec<Hint, 8> = (0..count)
            .map(|position| known(position).or(*hints.get(position).unwrap_or(&None)))
            .collect();
        let otherwise =
            otherwise.map(|otherwise| self.open_block(otherwise, &hints)).transpose()?;
        let (condition, then) = condition.zip(then).ok_or(Failure::Reported)?;
        self.join(condition, then, otherwise, span, &hints)
    }

    /// Closes the blocks of an `if`, now that both are known.
    fn join(
        &mut self,
        condition: Operand,
        then: OpenBlock<'a>,
        otherwise: Option<OpenBlock<'a>>,
        span: Span,
        hints: &[Hint],
    ) -> Resolved<Operands> {
        let yields = [then.yields(), otherwise.as_ref().map_or(&[], OpenBlock::yields)];
        let common = |position| {
            let slots = yields.iter().filter_map(move |slots| slots.get(position));
            self.common_elem(slots, hints.get(position).copied().flatten())
        };
        let hints: Vec<_> = (0..yields[0].len().max(yields[1].len())).map(common).collect();
        let then = self.close_block(then, &hints);
        let then = self.report(then);
        let otherwise =
            otherwise.map_or(Ok(Block::default()), |open| self.close_block(open, &hints))?;
        self.emit(Op::If(condition, Box::new([then.ok_or(Failure::Reported)?, otherwise])), span)
    }

    pub(super) fn while_loop(
        &mut self,
        condition: &'a ast::Block<'a>,
        body: &'a ast::Block<'a>,
        whole: Span,
    ) -> Resolved<()> {
        let span = Span::new(whole.start as usize, whole.start as usize + "while".len());
        self.nested(span, |this| {
            let condition = this.block(condition, &[]);
            let condition = this.report(condition);
            let body = this.block(body, &[])?;
            this.emit(Op::While(Box::new([condition.ok_or(Failure::Reported)?, body])), span)
                .map(drop)
        })
    }

    pub(super) fn for_loop(
        &mut self,
        each: &ast::For<'a>,
        span: Span,
        hints: &[Hint],
    ) -> Resolved<Operands> {
        let mark = self.scope.mark();
        let header = self.for_header(each, hints);
        let carried = header.iter().flat_map(|header| &header.carried);
        let hints: Vec<_> =
            carried.map(|carried| Some(self.b.values.elem(carried.param))).collect();
        let body = self.block(each.body, &hints);
        self.scope.leave(mark, self.b.values);
        let (body, mut header) = (body?, header.ok_or(Failure::Reported)?);
        header.body = body;
        self.emit(Op::For(header), span)
    }

    /// A loop with no body, unless there is an error. Either way its names are declared.
    fn for_header(&mut self, each: &ast::For<'a>, hints: &[Hint]) -> Option<Box<For>> {
        let bounds = self.bounds(each.axis);
        let step = each.step.map_or(Ok(1.into()), |step| self.step(step));
        let (bounds, step) = (self.report(bounds), self.report(step));
        let init = |(position, pair): (usize, &ast::Pair<'a>)| {
            let init = self.operand(pair.value, hints.get(position).copied().flatten());
            self.report(init)
        };
        let inits: Vec<_> = each.carried.iter().enumerate().map(init).collect();
        let var = self.declare_new(each.axis.var, Type::INDEX);
        let carry = |(pair, init): (&ast::Pair<'a>, Option<Operand>)| {
            let param = init.map(|init| self.b.value(self.b.values.ty(init), None));
            self.declare(pair.name, param);
            Some(Carried { param: param?, init: init? })
        };
        let carried: Vec<_> = each.carried.iter().zip(inits).map(carry).collect();
        let ((start, end), carried) = (bounds?, carried.into_iter().collect::<Option<_>>()?);
        let plain = For::new(Axis { var, start, end }, each.mode, Block::default());
        Some(Box::new(For { step: step?, reverse: each.reverse, carried, ..plain }))
    }

    /// Only a literal is refused. A step that a pass has folded to 0 must still parse, and fail when run.
    fn step(&mut self, node: &'a Node<'a>) -> Resolved<Expr> {
        let step = self.index(node)?;
        match (node.kind, step.as_constant()) {
            (Kind::Number(_), Some(step @ ..=0)) => {
                let error = Fault::BadStep.report(step, 0, node.span);
                Err(error.note("help: `reverse` visits a range last first").into())
            }
            _ => Ok(step),
        }
    }

    fn bounds(&mut self, axis: &ast::Axis<'a>) -> Resolved<(Expr, Expr)> {
        Ok((self.index(axis.start)?, self.index(axis.end)?))
    }

    pub(super) fn stage(
        &mut self,
        axes: &[&ast::Axis<'a>],
        body: &'a ast::Block<'a>,
        span: Span,
        hints: &[Hint],
    ) -> Resolved<Operands> {
        let (prepared, body) = self.nest(axes, body, span, hints)?;
        let mut axes = Vec::new();
        for (axis, stmts) in prepared {
            if let Some(earlier) = first_used(&axes, &stmts) {
                return Err(Rules::dependent_axis(axis.var, earlier, self.b.values).into());
            }
            self.b.stmts.extend(stmts);
            axes.push(axis);
        }
        match axes.is_empty() {
            true => self.only_point(body, "stage"),
            false => self.emit(Op::Stage(Nest { axes, body }), span),
        }
    }

    pub(super) fn reduce(
        &mut self,
        name: Word,
        axes: &[&ast::Axis<'a>],
        body: &'a ast::Block<'a>,
        span: Span,
        hints: &[Hint],
    ) -> Resolved<Operands> {
        let combiner = combiner(name)?;
        let (prepared, body) = self.nest(axes, body, span, hints)?;
        match prepared.is_empty() {
            true => self.only_point(body, "reduction"),
            false => self.reduce_over(combiner, prepared, body, span),
        }
    }

    /// A bound that takes statements to compute from an earlier axis starts an inner reduction.
    fn reduce_over(
        &mut self,
        combiner: Combiner,
        prepared: Vec<PreparedAxis>,
        mut body: Block,
        span: Span,
    ) -> Resolved<Operands> {
        let (mut axes, mut rest) = (Vec::new(), prepared.into_iter().peekable());
        while let Some((axis, stmts)) =
            rest.next_if(|(_, stmts)| first_used(&axes, stmts).is_none())
        {
            self.b.stmts.extend(stmts);
            axes.push(axis);
        }
        if rest.peek().is_some() {
            let start = self.b.stmts.len();
            let operands = self.reduce_over(combiner, rest.collect(), body, span)?;
            let stmts = self.b.stmts.split_off(start);
            body = Block { stmts, exit: Exit { returns: false, operands, span } };
        }
        self.emit(Op::Reduce(combiner, Nest { axes, body }), span)
    }

    /// Resolves some axes, each of which sees those before it, and a body that sees them all.
    fn nest(
        &mut self,
        axes: &[&ast::Axis<'a>],
        body: &'a ast::Block<'a>,
        span: Span,
        hints: &[Hint],
    ) -> Resolved<(Vec<PreparedAxis>, Block)> {
        check_rank(axes.len()).map_err(|error| error.at(span))?;
        let mark = self.scope.mark();
        let prepared: Vec<_> = axes.iter().map(|axis| self.prepare(axis)).collect();
        let body = self.block(body, hints);
        self.scope.leave(mark, self.b.values);
        let body = body?;
        Ok((prepared.into_iter().collect::<Option<_>>().ok_or(Failure::Reported)?, body))
    }

    /// An axis, unless there is an error. Either way its variable is declared.
    fn prepare(&mut self, axis: &ast::Axis<'a>) -> Option<PreparedAxis> {
        let before = self.b.stmts.len();
        let bounds = self.bounds(axis);
        let stmts = self.b.stmts.split_off(before);
        let var = self.declare_new(axis.var, Type::INDEX);
        let (start, end) = self.report(bounds)?;
        Some((Axis { var, start, end }, stmts))
    }

    /// With no axes, a stage or a reduction is its body.
    fn only_point(&mut self, body: Block, noun: &str) -> Resolved<Operands> {
        self.rules.pure_body(&body, noun, self.b.values)?;
        Ok(self.b.splice(body))
    }
}

/// The first variable of these `axes` that some statements use.
fn first_used(axes: &[Axis], stmts: &[Stmt]) -> Option<Value> {
    let mut used = stmts.iter().flat_map(Stmt::free_values);
    used.find(|&value| axes.iter().any(|axis| axis.var == value))
}

fn combiner(name: Word) -> Resolved<Combiner> {
    let names = Combiner::ALL.map(Combiner::name);
    match names.iter().position(|known| *known == name.text) {
        Some(position) => Ok(Combiner::ALL[position]),
        None => Err(Diagnostic::error(format!("unknown combiner `{}`", name.text))
            .at(name.span)
            .suggest(name.text, names)
            .note(format!("the combiners are `{}`", names.join(" ")))
            .into()),
    }
}
