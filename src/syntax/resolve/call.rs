//! The call syntax: elementwise and named ops, calls of functions, and attributes.

use super::builtin::Builtin;
use super::expression::fit;
use super::operands::{Hint, Input, Slots};
use super::types::Declared;
use super::{Failure, Resolved, Resolver, fail};
use crate::diag::{Diagnostic, Span};
use crate::ir::ops::{self, Attr, AttrKind, Named, OpDef};
use crate::ir::{self, Elem, Func, Name, Op, Operand, Operands, ScalarOp, WeightName};
use crate::syntax::ast::{Call, Kind, Node, Pair, Typing};

impl<'a> Resolver<'a, '_> {
    /// `name(…)`, and the type that its binding `declared`, if it has one.
    pub(super) fn op(
        &mut self,
        call: &Call<'a>,
        span: Span,
        hint: Hint,
        declared: Option<&Declared>,
    ) -> Resolved<Operands> {
        let name = call.name.text;
        if let Some(op) = ScalarOp::from_name(name) {
            attrs(call, [])?;
            return Ok([self.elementwise(op, call.operands, span, hint)?].into());
        }
        match (ops::lookup(name), Builtin::from_name(name)) {
            (Some(def), _) => self.named(def, call, span, hint),
            (_, Some(builtin)) => self.builtin(builtin, call, span, hint, declared),
            _ => Err(self.unknown_op(call).into()),
        }
    }

    fn unknown_op(&self, call: &Call) -> Diagnostic {
        let name = call.name.text;
        let error = Diagnostic::error(format!("unknown op `{name}`")).at(call.name.span);
        if self.rules.func(name).is_ok() {
            return error.note(format!("help: a function has an `@`: write `@{name}`"));
        }
        let elementwise = ScalarOp::TABLE.iter().map(|(op, _)| op.name());
        let tabled =
            elementwise.chain(Elem::ALL.map(Elem::name)).chain(ops::all().map(|def| def.name));
        error.suggest(name, tabled.map(String::from).chain(Builtin::names()))
    }

    fn elementwise(
        &mut self,
        op: ScalarOp,
        operands: &[&'a Node<'a>],
        span: Span,
        hint: Hint,
    ) -> Resolved<Operand> {
        let hint = match (op, operands) {
            (ScalarOp::Cast(to), [Node { kind: Kind::Number(number), .. }])
                if let Some(literal) = number.fit(to) =>
            {
                return Ok(literal.into());
            }
            // Rounding to `f32` on the way would defeat the cast.
            (ScalarOp::Cast(Elem::F64), [Node { typing: Typing::Floats, .. }]) => Some(Elem::F64),
            (ScalarOp::Cast(_), _) => None,
            _ => hint,
        };
        self.map(op, operands.iter().copied().map(Input::Written), span, hint)
    }

    fn named(
        &mut self,
        def: &'static OpDef,
        call: &Call<'a>,
        span: Span,
        hint: Hint,
    ) -> Resolved<Operands> {
        let shares = |position| def.shares_elem(position);
        let slots =
            self.begin_all(call.operands.iter().copied().map(Input::Written), shares, None)?;
        let mut attrs = Vec::new();
        for (position, pair) in call.attrs.iter().enumerate() {
            let (name, kind) =
                def.attr(pair.name.text).map_err(|error| error.at(pair.name.span))?;
            check_unique(pair, &call.attrs[..position])?;
            attrs.push((name, self.attr(pair, kind)?));
        }
        attrs.sort_by_key(|(name, _)| def.attrs.iter().position(|declared| declared.0 == *name));
        // An integer result, such as that of `argmax`, says nothing about the operands.
        let args = self.finish_all(&slots, shares, hint.filter(|elem| elem.is_float()))?;
        self.emit(Op::Named(Box::new(Named { def, args, attrs })), span)
    }

    fn attr(&mut self, pair: &Pair<'a>, kind: AttrKind) -> Resolved<Attr> {
        let value = pair.value;
        let is_integer = !matches!(value.kind, Kind::List(_) | Kind::Bool(_) | Kind::Func(_));
        Ok(match (kind, value.kind) {
            (AttrKind::Int, _) if is_integer => Attr::Int(self.index(value)?),
            (AttrKind::Ints, _) if is_integer => Attr::Ints(vec![self.index(value)?]),
            (AttrKind::Ints, Kind::List(items)) => {
                Attr::Ints(items.iter().map(|item| self.index(item)).collect::<Resolved<_>>()?)
            }
            (AttrKind::Float, Kind::Number(number)) => {
                Attr::Float(fit(number, Elem::F64, value.span)?.to_float())
            }
            (AttrKind::Bool, _) => Attr::Bool(flag(pair)?),
            (AttrKind::Text, _) => Attr::Text(text(pair)?),
            _ => return wrong_kind(pair, kind),
        })
    }

    /// `@name(…)`.
    pub(super) fn call(&mut self, call: &Call<'a>, span: Span) -> Resolved<Operands> {
        let callee = self.callee(call.name.text, call.name.span)?;
        let [file, prefix] = attrs(call, ["file", "prefix"])?;
        let scope = weight_name(file, prefix)?;
        let param = |position: usize| Some(&callee.values[*callee.params.get(position)?].ty);
        let hint = |position| param(position).map(|ty| ty.elem);
        let mut slots = Slots::new();
        for (position, &node) in call.operands.iter().enumerate() {
            let input = match param(position) {
                Some(ty) if ty.is_buffer() => {
                    Input::Reference(self.reference(node, hint(position))?)
                }
                _ => Input::Written(node),
            };
            slots.push(self.begin(input, hint(position))?);
        }
        let args = self.finish(&slots, hint)?;
        self.emit(Op::Call(Box::new(ir::Call { callee: callee.name.clone(), args, scope })), span)
    }
}

impl<'f> Resolver<'_, 'f> {
    /// The signature of the function `@name`.
    pub(super) fn callee(&self, name: &str, span: Span) -> Resolved<&'f Func> {
        if self.context.broken_funcs.contains(name) {
            return Err(Failure::Reported);
        }
        Ok(self.rules.func(name).map_err(|error| error.at(span))?)
    }
}

/// The attributes with these `names`, which are all that the call may have.
pub fn attrs<'a, const N: usize>(
    call: &Call<'a>,
    names: [&str; N],
) -> Resolved<[Option<&'a Pair<'a>>; N]> {
    let mut found = [None; N];
    for (position, pair) in call.attrs.iter().enumerate() {
        let Some(known) = names.iter().position(|name| *name == pair.name.text) else {
            let error = ops::unknown_attr(call.name.text, pair.name.text, names.into_iter());
            return Err(error.at(pair.name.span).into());
        };
        check_unique(pair, &call.attrs[..position])?;
        found[known] = Some(pair);
    }
    Ok(found)
}

fn check_unique(pair: &Pair, earlier: &[Pair]) -> Resolved<()> {
    let Some(first) = earlier.iter().find(|other| other.name.text == pair.name.text) else {
        return Ok(());
    };
    let error = Diagnostic::error(format!("the attribute `{}` is given twice", pair.name.text));
    Err(error.at(pair.name.span).label(first.name.span, "it is first given here").into())
}

/// The value of an attribute that is `true` or `false`.
pub fn flag(pair: &Pair) -> Resolved<bool> {
    match pair.value.kind {
        Kind::Bool(truth) => Ok(truth),
        _ => wrong_kind(pair, AttrKind::Bool),
    }
}

fn text(pair: &Pair) -> Resolved<Name> {
    match pair.value.kind {
        Kind::Quoted(text) => Ok(text.into()),
        _ => wrong_kind(pair, AttrKind::Text),
    }
}

/// What the attributes for a weight's `file`, and for its `name` or the start of it, say.
pub fn weight_name(file: Option<&Pair>, name: Option<&Pair>) -> Resolved<WeightName> {
    let (file, name) = (file.map(text).transpose()?, name.map(text).transpose()?);
    Ok(WeightName { file, name: name.unwrap_or_default() })
}

fn wrong_kind<T>(pair: &Pair, kind: AttrKind) -> Resolved<T> {
    fail(pair.value.span, format!("the attribute `{}` must be {}", pair.name.text, kind.describe()))
}
