//! The rule of each op: what it asks of its parts, and the types of its results.

use super::{control, memory};
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::ops::{self, Named};
use crate::ir::*;
use cranelift_entity::packed_option::ReservedValue;
use rustc_hash::FxHashMap;

/// The limit on a tensor's rank, which is also NumPy's.
pub const MOST_AXES: usize = 64;

/// The rules of the ops, in a module with certain functions.
pub(crate) struct Rules<'m> {
    funcs: FxHashMap<&'m str, &'m Func>,
}

impl<'m> Rules<'m> {
    /// The rules for calling `funcs`, of which only the signatures matter.
    pub fn new(funcs: &'m [Func]) -> Self {
        Self { funcs: funcs.iter().map(|func| (&*func.name, func)).collect() }
    }

    /// The function with this name.
    pub fn func(&self, name: &str) -> Result<&'m Func> {
        self.funcs.get(name).copied().ok_or_else(|| {
            let known = self.funcs.keys().map(|known| format!("@{known}"));
            Diagnostic::error(format!("unknown function `@{name}`"))
                .suggest(&format!("@{name}"), known)
        })
    }

    /// Checks an op whose blocks have been checked, and gives the types of its results, each to be
    /// completed by [`with_own_sizes`]. A constant or an `alloc` has the type `declared` for it.
    pub fn result_types(
        &self,
        op: &Op,
        declared: Option<&Type>,
        values: &mut Values,
        span: Span,
    ) -> Result<Vec<Type>> {
        let types = check_exprs(op, values).and_then(|()| self.apply(op, declared, values, span));
        let types = types.map_err(|error| error.at(span))?;
        types.iter().try_for_each(|ty| check_rank(ty.rank()).map_err(|error| error.at(span)))?;
        Ok(types)
    }

    fn apply(
        &self,
        op: &Op,
        declared: Option<&Type>,
        values: &mut Values,
        span: Span,
    ) -> Result<Vec<Type>> {
        let declared = || declared.ok_or_else(|| Diagnostic::error("this op must have a result"));
        match op {
            Op::Map(..) => ops::infer(op, values, span),
            Op::Named(named) => ops::infer(op, values, span)
                .and_then(|types| check_attr_order(named).map(|()| forget_long_sizes(types))),
            Op::LoadSlice(slice) => {
                memory::check_slice(slice, values).and_then(|()| ops::infer(op, values, span))
            }
            Op::StoreSlice(slice, stored) => {
                memory::check_slice(slice, values)?;
                memory::check_stored(slice.base, *stored, values)?;
                ops::infer(op, values, span)
            }
            Op::Const(constant) => Ok(vec![self.constant(constant, declared()?, values)?]),
            Op::Alloc(alloc) => Ok(vec![memory::alloc(alloc, declared()?.elem)?]),
            Op::View(base, shape) => Ok(vec![memory::view(*base, shape, values)?]),
            Op::Dim(base, axis) => check_axis(*base, *axis, values).map(|()| vec![Type::INDEX]),
            Op::Load(access) => Ok(vec![memory::accessed(access, values)?]),
            Op::Store(access, stored) => memory::store(access, *stored, values).map(|()| vec![]),
            Op::Check(check) => check_fault(check.fault).map(|()| vec![]),
            Op::Prefetch(base, _) if values[*base].ty.in_memory() => Ok(vec![]),
            Op::Prefetch(base, _) => {
                Err(misfit("`prefetch` takes a tensor or a buffer", *base, values))
            }
            Op::Splat(arg, lanes) => Ok(vec![splat(*arg, *lanes, values)?]),
            Op::Horizontal(combiner, arg) => Ok(vec![horizontal(*combiner, *arg, values)?]),
            Op::Stage(nest) => self.stage(nest, values),
            Op::Reduce(combiner, nest) => self.reduce(*combiner, nest, values),
            Op::For(each) => control::for_loop(each, values),
            Op::While(blocks) => control::while_loop(blocks, values).map(|()| vec![]),
            Op::If(condition, branches) => control::branch(*condition, branches, values),
            Op::Call(call) => self.call(call, values).map(forget_long_sizes),
        }
    }
}

/// Stands, in a result's type, for the extent of an axis that only that result can tell.
pub(super) fn own_size(axis: usize) -> Expr {
    Atom::Dim(Value::reserved_value(), axis).into()
}

fn forget_long_sizes(mut types: Vec<Type>) -> Vec<Type> {
    let is_long = |size: &Expr| size.has_more_atoms(Type::MOST_SIZE_ATOMS);
    for ty in types.iter_mut().filter(|ty| ty.shape().iter().any(is_long)) {
        let size = |(axis, size)| if is_long(size) { own_size(axis) } else { Expr::clone(size) };
        *ty = Type::tensor(ty.elem, ty.shape().iter().enumerate().map(size).collect::<Shape>());
    }
    types
}

/// Completes a type from [`Rules::result_types`], now that its `result` exists.
pub(crate) fn with_own_sizes(ty: Type, result: Value) -> Type {
    let own_axis = |size: &Expr| match size.as_atom() {
        Some(&Atom::Dim(value, axis)) if value.is_reserved_value() => Some(axis),
        _ => None,
    };
    if ty.shape().iter().all(|size| own_axis(size).is_none()) {
        return ty;
    }
    ty.map_sizes(|size| own_axis(size).map_or(size.clone(), |axis| Atom::Dim(result, axis).into()))
}

/// The type that a value of type `ty` has when it is read: a buffer gives its contents.
pub(super) fn contents(ty: Type) -> Type {
    match ty.form {
        Form::Buffer(shape) => Type::tensor(ty.elem, shape),
        _ => ty,
    }
}

/// Whether two types are the same, but for sizes that the run may find equal.
pub(super) fn may_match(a: &Type, b: &Type, values: &Values) -> bool {
    let outline = |ty: &Type| (ty.elem, ty.lanes(), ty.is_buffer(), ty.rank());
    let mut axes = a.shape().iter().zip(b.shape());
    outline(a) == outline(b) && axes.all(|(a, b)| values.same_extent(a, b) != Some(false))
}

/// `1 operand`, `2 operands`, `2 axes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "axis") => format!("{count} axes"),
        (_, "index") => format!("{count} indices"),
        _ => format!("{count} {noun}s"),
    }
}

/// Shows, under the place that an operand came from, the type that it has.
pub(super) fn origin(
    error: Diagnostic,
    operand: impl Into<Operand>,
    values: &Values,
) -> Diagnostic {
    let Operand::Value(value) = operand.into() else { return error };
    let subject = match values[value].name {
        Some(_) => format!("`{}`", values.show_operand(value)),
        None => "this".into(),
    };
    error.label(
        values[value].span,
        format!("{subject} is `{}`", values.show_type(&values[value].ty)),
    )
}

/// The error for an operand that breaks a `rule`: "…, but this is `f32[3]`".
pub(crate) fn misfit(rule: &str, operand: impl Into<Operand>, values: &Values) -> Diagnostic {
    let operand = operand.into();
    let found = values.show_type(&values.ty(operand));
    origin(Diagnostic::error(format!("{rule}, but this is `{found}`")), operand, values)
}

fn check_attr_order(named: &Named) -> Result<()> {
    let mut declared = named.def.attrs.iter();
    match named.attrs.iter().find(|(name, _)| !declared.any(|(next, _)| next == name)) {
        Some((name, _)) => {
            Err(Diagnostic::error(format!("the attribute `{name}` is out of order")))
        }
        None => Ok(()),
    }
}

fn check_fault(fault: Fault) -> Result<()> {
    match Fault::CHECKS.iter().any(|check| check.0 == fault) {
        true => Ok(()),
        false => Err(Diagnostic::error(format!("no check raises {fault:?}"))),
    }
}

fn splat(arg: Operand, lanes: u16, values: &Values) -> Result<Type> {
    match values.ty(arg) {
        Type { elem, form: Form::Scalar } => Ok(Type::register(elem, Some(lanes))),
        _ => Err(misfit("`splat` takes a scalar", arg, values)),
    }
}

fn horizontal(combiner: Combiner, arg: Operand, values: &Values) -> Result<Type> {
    let (ty, op) = (values.ty(arg), combiner.op());
    if ty.lanes().is_none() || !op.domain().contains(ty.elem) {
        let rule =
            format!("`horizontal_{}` takes a vector of {}", op.name(), op.domain().describe());
        return Err(misfit(&rule, arg, values));
    }
    Ok(Type::scalar(ty.elem))
}

fn check_axis(base: Value, axis: usize, values: &Values) -> Result<()> {
    match axis < values[base].ty.rank() {
        true => Ok(()),
        false => Err(misfit(&format!("`dim` asks for axis {axis}"), base, values)),
    }
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    match rank <= MOST_AXES {
        true => Ok(()),
        false => {
            Err(Diagnostic::error(format!("this has {rank} axes, but the limit is {MOST_AXES}")))
        }
    }
}

/// Checks that a type is well formed.
pub(super) fn check_type(ty: &Type, values: &Values) -> Result<()> {
    if matches!(ty.form, Form::Tensor(_)) && ty.rank() == 0 || ty.lanes() == Some(0) {
        return Err(Diagnostic::error("a tensor needs an axis, and a vector a lane"));
    }
    ty.shape().iter().try_for_each(|size| check_size(size, values))
}

/// Checks the expressions of an op. Only the indices of an access or its check may have lanes.
fn check_exprs(op: &Op, values: &Values) -> Result<()> {
    let mut outcome = Ok(());
    // The first atom with lanes sets the count for the others.
    let mut lanes = None;
    op.parts(|part| match (part, op) {
        _ if outcome.is_err() => {}
        (Part::Expr(index), Op::Load(_) | Op::Store(..)) => {
            lanes = lanes.or_else(|| values.lanes_of(index));
            outcome = check_expr(index, lanes, values)
        }
        (Part::Expr(index), Op::Check(Check { fault: Fault::OutOfBounds, a, .. }))
            if index == a =>
        {
            outcome = check_expr(index, values.lanes_of(index), values)
        }
        (Part::Expr(size), _) => outcome = check_size(size, values),
        _ => {}
    });
    outcome
}

/// Checks an expression that must be a scalar.
pub(crate) fn check_size(size: &Expr, values: &Values) -> Result<()> {
    check_expr(size, None, values)
}

/// Checks that each atom is an `i64`: a scalar, or a vector of these `lanes`.
fn check_expr(expr: &Expr, lanes: Option<u16>, values: &Values) -> Result<()> {
    let check_operand = |operand: Operand| match (values.ty(operand), lanes) {
        (ty, _) if ty == Type::INDEX || ty == Type::register(Elem::I64, lanes) => Ok(()),
        (_, None) => Err(misfit("a size, a bound or a slice needs `i64` scalars", operand, values)),
        (_, Some(lanes)) => Err(misfit(&format!("this access has {lanes} lanes"), operand, values)),
    };
    expr.atoms().try_for_each(|atom| match atom {
        Atom::Value(value) => check_operand((*value).into()),
        Atom::Lanes(lanes) => check_operand(Operand::Lanes(*lanes)),
        Atom::Dim(base, axis) => check_axis(*base, *axis, values),
        Atom::Apply(function, args) if function.divides() && !args[1].is_divisor() => {
            let divisor = values.show_expr(&args[1]);
            Err(Diagnostic::error(format!("the divisor `{divisor}` is not plainly positive")))
        }
        Atom::Apply(_, args) => args.iter().try_for_each(|arg| check_expr(arg, lanes, values)),
    })
}
