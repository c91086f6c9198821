//! The rules at a function's boundary: its signature, its returns, and calls to it.

use super::rules::{Rules, check_rank, check_size, contents, counted, may_match, origin, own_size};
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::*;

/// The error for a second function with this `name`.
pub(crate) fn redefinition(name: &str, span: Span, first: Span) -> Diagnostic {
    let error = Diagnostic::error(format!("`@{name}` is defined twice"));
    error.at(span).label(first, "it is first defined here")
}

/// Checks a function's sizes, parameters and result types.
pub(crate) fn check_signature(func: &Func) -> Result<()> {
    let values = &func.values;
    for &param in &func.params {
        let ValueData { ty, span, .. } = &values[param];
        check_rank(ty.rank()).map_err(|error| error.at(*span))?;
        if ty.lanes().is_some() {
            return Err(Diagnostic::error("a parameter cannot be a vector").at(*span));
        }
    }
    let bindings = func.size_bindings();
    for (position, &size) in func.sizes.iter().enumerate() {
        let ValueData { ty, name, span, least } = &values[size];
        let name = name.as_deref().unwrap_or("_");
        let Some(binding) = bindings.get(position).filter(|binding| binding.size == size) else {
            return Err(Diagnostic::error(format!("nothing gives the size `{name}` its value"))
                .at(*span)
                .note(format!(
                    "an axis of a parameter must be `{name}`, `{name} + c` or `{name} - c`"
                )));
        };
        if *ty != Type::INDEX || least.is_none_or(|least| least > binding.offset.wrapping_neg()) {
            let message =
                format!("the size `{name}` must be an `i64` with the least value of its axis");
            return Err(Diagnostic::error(message).at(*span));
        }
    }
    let check_result = |result: &ResultType| {
        check_rank(result.shape.len())?;
        result.shape.iter().flatten().try_for_each(|size| check_size(size, values))
    };
    func.results.iter().try_for_each(check_result).map_err(|error| error.at(func.span))
}

/// Checks that a function's body returns on every path.
pub(crate) fn check_body_exit(func: &Func) -> Result<()> {
    let exit = &func.body.exit;
    let error = match exit.operands[..] {
        _ if func.body.always_returns() => return Ok(()),
        [] => Diagnostic::error(format!("`@{}` can reach its end without a `return`", func.name)),
        _ => Diagnostic::error("a function ends with `return`, not `yield`"),
    };
    Err(error.at(exit.span))
}

/// Checks a `return` from `func`, of which only the signature matters.
pub(crate) fn check_return(func: &Func, exit: &Exit, values: &Values) -> Result<()> {
    let mismatch = |declared: String, found: String| {
        Diagnostic::error(format!(
            "`@{}` must return {declared}, but this gives {found}",
            func.name
        ))
        .at(exit.span)
        .label(func.span, format!("it is declared to return {declared}"))
    };
    if exit.operands.len() != func.results.len() {
        return Err(mismatch(
            counted(func.results.len(), "value"),
            exit.operands.len().to_string(),
        ));
    }
    for (&operand, result) in exit.operands.iter().zip(&func.results) {
        let ty = contents(values.ty(operand));
        let differs = |(size, declared): (&Expr, &Option<Expr>)| {
            declared
                .as_ref()
                .is_some_and(|declared| values.same_extent(size, declared) == Some(false))
        };
        if (ty.elem, ty.lanes(), ty.rank()) != (result.elem, None, result.shape.len())
            || ty.shape().iter().zip(&result.shape).any(differs)
        {
            let declared = format!("`{}`", values.show_result(result));
            let error = mismatch(declared, format!("`{}`", values.show_type(&ty)));
            return Err(origin(error, operand, values));
        }
    }
    Ok(())
}

impl Rules<'_> {
    pub(super) fn call(&self, call: &Call, values: &Values) -> Result<Vec<Type>> {
        let callee = self.func(&call.callee)?;
        if call.args.len() != callee.params.len() {
            let (takes, given) = (counted(callee.params.len(), "argument"), call.args.len());
            let message = format!("`@{}` takes {takes}, but is given {given}", callee.name);
            return Err(Diagnostic::error(message).label(callee.span, "it is defined here"));
        }
        let pairs = || callee.params.iter().copied().zip(call.args.iter().copied());
        let passed = |param: Value, arg: Operand| match values.ty(arg) {
            ty if callee.values[param].ty.is_buffer() => ty,
            ty => contents(ty),
        };
        let outline = |ty: &Type| (ty.elem, ty.lanes(), ty.is_buffer(), ty.rank());
        for (param, arg) in pairs() {
            if outline(&passed(param, arg)) != outline(&callee.values[param].ty) {
                let declared = callee.values.show_type(&callee.values[param].ty);
                return Err(wrong_argument(callee, param, &declared, arg, values));
            }
        }
        let subst = callee.bind(&call.args, values);
        for (param, arg) in pairs() {
            let needed = subst.ty(&callee.values[param].ty, values);
            if !may_match(&passed(param, arg), &needed, values) {
                let error = wrong_argument(callee, param, &values.show_type(&needed), arg, values);
                let axes = needed.shape().iter().zip(values.shape(arg));
                let mut declared = callee.values.shape(param).iter().zip(axes);
                let differing =
                    declared.find(|(_, (a, b))| values.same_extent(a, b) == Some(false));
                let (size, _) = differing.expect("only a size can differ by now");
                return Err(explain_size(error, callee, size, &call.args, values));
            }
            if needed.is_buffer() && call.args.iter().filter(|&&other| other == arg).count() > 1 {
                let (buffer, param) = (values.show_operand(arg), callee.values.show_operand(param));
                let message = format!("`{buffer}`, passed as `mut`, overlaps another argument");
                return Err(Diagnostic::error(message)
                    .note(format!("`@{}` may store to it as `{param}`", callee.name))
                    .note(format!("help: to pass its contents, write `copy({buffer})`")));
            }
        }
        let result_type = |result: &ResultType| {
            let size = |(axis, size): (usize, &Option<Expr>)| match size {
                Some(size) => subst.expr(size, values),
                None => own_size(axis),
            };
            Type::tensor(result.elem, result.shape.iter().enumerate().map(size).collect::<Shape>())
        };
        Ok(callee.results.iter().map(result_type).collect())
    }
}

fn wrong_argument(
    callee: &Func,
    param: Value,
    needed: &str,
    arg: Operand,
    values: &Values,
) -> Diagnostic {
    let (name, found) = (callee.values.show_operand(param), values.show_type(&values.ty(arg)));
    let message =
        format!("`@{}` needs `{needed}` for `{name}`, but is given `{found}`", callee.name);
    origin(origin(Diagnostic::error(message), param, &callee.values), arg, values)
}

/// Says which arguments gave their values to the sizes in a parameter's `axis`.
fn explain_size(
    error: Diagnostic,
    callee: &Func,
    axis: &Expr,
    args: &[Operand],
    values: &Values,
) -> Diagnostic {
    let bindings = callee.size_bindings().into_iter().filter(|binding| axis.uses(binding.size));
    bindings.fold(error, |error, SizeBinding { size, param, axis, .. }| {
        let [size, name] = [size, callee.params[param]].map(|x| callee.values.show_operand(x));
        let given = values.show_type(&values.ty(args[param]));
        error.note(format!("`{size}` comes from axis {axis} of `{name}`, which is given `{given}`"))
    })
}
