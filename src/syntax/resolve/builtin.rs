//! The ops that are written as calls, but are neither elementwise nor named: memory, vectors, checks.

use super::call::{attrs, flag};
use super::operands::{Hint, Input};
use super::types::Declared;
use super::{Resolved, Resolver, fail};
use crate::diag::{Diagnostic, Span};
use crate::ir::ops::check_count;
use crate::ir::*;
use crate::syntax::ast::{Call, Node, Pair};

/// One of those ops.
#[derive(Clone, Copy)]
pub enum Builtin {
    Const,
    Alloc,
    View,
    Dim,
    Bitcast,
    Lanes,
    Splat,
    Horizontal(Combiner),
    /// A check, and how many operands it takes.
    Check(Fault, usize),
    Prefetch,
}

impl Builtin {
    const WORDS: [(&str, Builtin); 8] = [
        ("const", Self::Const),
        ("alloc", Self::Alloc),
        ("view", Self::View),
        ("dim", Self::Dim),
        ("bitcast", Self::Bitcast),
        ("lanes", Self::Lanes),
        ("splat", Self::Splat),
        ("prefetch", Self::Prefetch),
    ];

    /// Each of them with its name, in two parts.
    fn all() -> impl Iterator<Item = (&'static str, &'static str, Builtin)> {
        let words = Self::WORDS.map(|(name, builtin)| ("", name, builtin));
        let checks =
            Fault::CHECKS.map(|(fault, name, arity)| ("", name, Self::Check(fault, arity)));
        let horizontal =
            |combiner: Combiner| ("horizontal_", combiner.name(), Self::Horizontal(combiner));
        words.into_iter().chain(checks).chain(Combiner::ALL.map(horizontal))
    }

    /// The name of each.
    pub fn names() -> impl Iterator<Item = String> {
        Self::all().map(|(prefix, rest, _)| format!("{prefix}{rest}"))
    }

    /// The one with this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all()
            .find(|(prefix, rest, _)| name.strip_prefix(prefix) == Some(rest))
            .map(|found| found.2)
    }
}

impl<'a> Resolver<'a, '_> {
    pub(super) fn builtin(
        &mut self,
        builtin: Builtin,
        call: &Call<'a>,
        span: Span,
        hint: Hint,
        declared: Option<&Declared>,
    ) -> Resolved<Operands> {
        let needed = |example| declared.ok_or_else(|| needs_type(call, example, span));
        let op = match builtin {
            Builtin::Const => return self.constant(call, span, hint, declared),
            Builtin::Alloc => return self.alloc(call, span, needed("mut f32[N]")?),
            Builtin::View => {
                let [base] = operands(call, span)?;
                let shape = needed("f32[M, N]")?.exact("a view")?.shape().into();
                Op::View(self.computed(base, "`view` takes a tensor or a buffer")?, shape)
            }
            Builtin::Dim => {
                let (base, axis) = self.axis_of(call, span)?;
                Op::Dim(base, axis)
            }
            Builtin::Bitcast => {
                let ([bits], op) = (operands(call, span)?, ScalarOp::Bitcast(needed("i32")?.elem));
                return Ok([self.map(op, [Input::Written(bits)], span, None)?].into());
            }
            Builtin::Lanes => {
                let [count] = operands(call, span)?;
                return Ok([Operand::Lanes(self.lane_count(count)?)].into());
            }
            Builtin::Splat => {
                let [scalar, count] = operands(call, span)?;
                Op::Splat(self.operand(scalar, hint)?, self.lane_count(count)?)
            }
            Builtin::Horizontal(combiner) => {
                let [vector] = operands(call, span)?;
                Op::Horizontal(combiner, self.operand(vector, hint)?)
            }
            Builtin::Prefetch => {
                let [base, offset] = operands(call, span)?;
                Op::Prefetch(
                    self.computed(base, "`prefetch` takes a tensor or a buffer")?,
                    self.index(offset)?,
                )
            }
            Builtin::Check(fault, 1) => {
                let [a] = operands(call, span)?;
                Op::Check(Check { fault, a: self.index(a)?, b: 0.into() })
            }
            Builtin::Check(fault, _) => {
                let [a, b] = operands(call, span)?;
                Op::Check(Check { fault, a: self.index(a)?, b: self.index(b)? })
            }
        };
        self.emit(op, span)
    }

    fn alloc(&mut self, call: &Call<'a>, span: Span, declared: &Declared) -> Resolved<Operands> {
        check_count("alloc", call.operands.len(), 0, Some(0)).map_err(|error| error.at(span))?;
        let [zeroed, align, offset] = attrs(call, ["zeroed", "align", "offset"])?;
        let zeroed = zeroed.map_or(Ok(true), flag)?;
        let align = align.map(|align| self.natural(align)).transpose()?;
        let offset = offset.map(|offset| self.natural(offset)).transpose()?;
        let ty = declared.exact("a buffer")?;
        self.emit_declared(
            Op::Alloc(Alloc { shape: ty.shape().into(), zeroed, offset, align }),
            Some(&ty),
            span,
        )
    }

    /// The tensor and the axis of `dim(%x, axis)`. A negative axis counts from the last.
    pub(super) fn axis_of(&mut self, call: &Call<'a>, span: Span) -> Resolved<(Value, usize)> {
        let [base, axis] = operands(call, span)?;
        let base = self.computed(base, "`dim` takes a tensor or a buffer")?;
        let (axis, rank) =
            (self.known_integer(axis, "an axis")?, self.b.values[base].ty.rank() as i64);
        if !(-rank..rank).contains(&axis) {
            return Err(self
                .misfit(&format!("`dim` asks for axis {axis}"), base.into(), span)
                .into());
        }
        Ok((base, axis.rem_euclid(rank) as usize))
    }

    /// The value of an attribute that counts something.
    pub(super) fn natural(&mut self, pair: &Pair<'a>) -> Resolved<usize> {
        let subject = format!("the attribute `{}`", pair.name.text);
        let number = self.known_integer(pair.value, &subject)?;
        usize::try_from(number)
            .or_else(|_| fail(pair.value.span, format!("{subject} cannot be negative")))
    }

    fn lane_count(&mut self, node: &'a Node<'a>) -> Resolved<u16> {
        // LLVM takes quadratic time to split a vector into registers.
        const MOST_LANES: u16 = 1024;
        match u16::try_from(self.known_integer(node, "a number of lanes")?) {
            Ok(lanes @ 1..=MOST_LANES) => Ok(lanes),
            _ => fail(node.span, format!("a vector has from 1 to {MOST_LANES} lanes")),
        }
    }
}

/// The error for an op that takes its type from its binding, and has none.
pub fn needs_type(call: &Call, example: &str, span: Span) -> Diagnostic {
    let name = call.name.text;
    Diagnostic::error(format!("this `{name}` needs a type"))
        .at(span)
        .note(format!("help: bind it with one, as in `%x = {name}(…) : {example}`"))
}

/// The operands of a call that has exactly `N`, and no attributes.
fn operands<'a, const N: usize>(call: &Call<'a>, span: Span) -> Resolved<[&'a Node<'a>; N]> {
    attrs(call, [])?;
    check_count(call.name.text, call.operands.len(), N, Some(N)).map_err(|error| error.at(span))?;
    Ok(std::array::from_fn(|position| call.operands[position]))
}
