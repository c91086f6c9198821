//! The rules of the ops that make, read and write memory.

use super::rules::{Rules, counted, misfit, origin};
use crate::diag::{Diagnostic, Result};
use crate::ir::*;

impl Rules<'_> {
    /// Checks that a constant can have the type `declared`.
    pub(super) fn constant(
        &self,
        constant: &Constant,
        declared: &Type,
        values: &Values,
    ) -> Result<Type> {
        let mismatch = |problem: &str| {
            let declared = values.show_type(declared);
            Err(Diagnostic::error(format!("a constant cannot be `{declared}`: {problem}")))
        };
        if declared.is_buffer() || declared.lanes().is_some() {
            return mismatch("it is a tensor or a scalar");
        }
        let Some(extents) = declared.static_shape() else {
            return mismatch("its sizes must be numbers");
        };
        let Some(bytes) = declared.static_bytes() else {
            return mismatch("a tensor may hold at most 2^48 bytes");
        };
        match constant {
            Constant::Stored(_) => {}
            Constant::Inline(elements) => {
                let is_alien = |element: &Scalar| element.elem() != declared.elem;
                if elements.len() * declared.elem.bytes() != bytes || elements.iter().any(is_alien)
                {
                    return mismatch("its elements differ in number or in type");
                }
            }
            Constant::Computed(name, position) => {
                let init = self.func(name)?;
                if !init.params.is_empty() {
                    let message =
                        format!("`@{name}` computes a constant, so it can have no parameters");
                    return Err(Diagnostic::error(message).label(init.span, "it is defined here"));
                }
                let Some(result) = init.results.get(*position) else {
                    let has = counted(init.results.len(), "result");
                    let message = format!("`@{name}` has {has}, so it has no result {position}");
                    return Err(Diagnostic::error(message).label(init.span, "it is defined here"));
                };
                let extent =
                    |size: &Option<Expr>| Some(size.as_ref()?.as_constant()?.max(0) as usize);
                let same_shape = result.shape.iter().map(extent).eq(extents.into_iter().map(Some));
                if result.elem != declared.elem || !same_shape {
                    let gives = init.values.show_result(result);
                    return mismatch(&format!("`@{name}` gives `{gives}`"));
                }
            }
        }
        Ok(declared.clone())
    }
}

pub(super) fn alloc(alloc: &Alloc, elem: Elem) -> Result<Type> {
    let ty = Type::buffer(elem, alloc.shape.clone());
    let step = alloc.align.unwrap_or(1).max(elem.bytes());
    match alloc.offset {
        _ if !alloc.align.is_none_or(Alloc::is_alignment) => {
            Err(Diagnostic::error(format!("the `align` must be {}", Alloc::ALIGNMENTS)))
        }
        Some(_) if ty.static_bytes().is_none() => {
            Err(Diagnostic::error("a buffer with an `offset` must have a constant size"))
        }
        Some(offset) if offset % step != 0 || offset > Fault::MOST_BYTES as usize => {
            Err(Diagnostic::error(format!("the `offset` must be a multiple of {step}, up to 2^48")))
        }
        _ => Ok(ty),
    }
}

pub(super) fn view(base: Value, shape: &Shape, values: &Values) -> Result<Type> {
    let from = &values[base].ty;
    if !from.in_memory() {
        return Err(misfit("`view` takes a tensor or a buffer", base, values));
    }
    if shape.is_empty() {
        return Err(Diagnostic::error("a view must have an axis"));
    }
    let ty = Type::tensor(from.elem, shape.clone());
    if from.static_bytes().zip(ty.static_bytes()).is_some_and(|(from, to)| from != to) {
        let rule = format!("a view as `{}` needs as many elements", values.show_type(&ty));
        return Err(misfit(&rule, base, values));
    }
    Ok(ty)
}

/// Checks an access, and gives the type of what it loads or stores.
pub(super) fn accessed(access: &Access, values: &Values) -> Result<Type> {
    check_indices(access.base, access.indices.len(), values)?;
    let lanes = access.indices.iter().find_map(|index| values.lanes_of(index));
    if lanes.is_some() && !access.in_bounds {
        return Err(Diagnostic::error("a vector access must claim `#inbounds`")
            .note("help: to check its indices, put a `check_index` before it"));
    }
    match (access.mask, lanes) {
        (Some(_), None) => Err(Diagnostic::error("only a vector access can have a `#mask`")),
        (Some(mask), Some(count)) if values[mask].ty != Type::register(Elem::Bool, lanes) => {
            Err(misfit(&format!("the mask must be `boolx{count}`"), mask, values))
        }
        _ => Ok(Type::register(values.elem(access.base), lanes)),
    }
}

pub(super) fn store(access: &Access, stored: Operand, values: &Values) -> Result<()> {
    let (place, ty) = (accessed(access, values)?, values.ty(stored));
    check_stored(access.base, stored, values)?;
    if ty != place && ty.form != Form::Scalar {
        let error =
            misfit(&format!("this place holds `{}`", values.show_type(&place)), stored, values);
        let help = "help: to store a tensor, index with `:` or `A..B`";
        return Err(if ty.in_memory() { error.note(help) } else { error });
    }
    Ok(())
}

/// Checks that `base` can be stored to, and holds elements like those `stored`.
pub(super) fn check_stored(base: Value, stored: Operand, values: &Values) -> Result<()> {
    if !values[base].ty.is_buffer() {
        return Err(misfit("only a `mut` buffer can be stored to", base, values));
    }
    let (holds, found) = (values.elem(base), values.elem(stored));
    if holds != found {
        let error = Diagnostic::error(format!("cannot store `{found}` in a buffer of `{holds}`"));
        let error = origin(origin(error, base, values), stored, values);
        return Err(error.note(format!("help: no conversion is implicit; cast with `{holds}(…)`")));
    }
    Ok(())
}

pub(super) fn check_slice(slice: &Slice, values: &Values) -> Result<()> {
    check_indices(slice.base, slice.subscripts.len(), values)?;
    match slice.subscripts.iter().any(|subscript| matches!(subscript, Subscript::Range(..))) {
        true => Ok(()),
        false => Err(Diagnostic::error("a slice must have a range")),
    }
}

fn check_indices(base: Value, count: usize, values: &Values) -> Result<()> {
    let ty = &values[base].ty;
    if !ty.in_memory() {
        return Err(misfit("only a tensor or a buffer can be indexed", base, values));
    }
    if count != ty.rank() {
        let (shown, given) = (values.show_type(ty), counted(count, "index"));
        let message = format!("`{shown}` has {}, but is given {given}", counted(ty.rank(), "axis"));
        let error = origin(Diagnostic::error(message), base, values);
        return Err(if count < ty.rank() {
            error.note("help: `:` takes a whole axis")
        } else {
            error
        });
    }
    Ok(())
}
