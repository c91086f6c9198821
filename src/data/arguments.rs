//! Checks the arrays of a call from outside against the function's signature.

use super::{Arg, Array, npy};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Atom, Func, SizeBinding, Value};

/// Checks that `args` suit the parameters of `func`, and gives the value of each of its sizes.
pub fn bind_arguments(func: &Func, args: &[Array]) -> Result<Vec<i64>> {
    bind_sizes(func, &args.iter().map(Arg::from).collect::<Vec<_>>())
}

/// As [`bind_arguments`], for elements that are borrowed.
pub fn bind_sizes(func: &Func, args: &[Arg]) -> Result<Vec<i64>> {
    if args.len() != func.params.len() {
        let (name, wanted, given) = (&func.name, func.params.len(), args.len());
        let plural = if wanted == 1 { "" } else { "s" };
        let message = format!("`@{name}` takes {wanted} argument{plural}, but was given {given}");
        return Err(Diagnostic::error(message).at(func.span));
    }
    for (&param, arg) in func.params.iter().zip(args) {
        check_elem_and_rank(func, param, arg)?;
    }

    let bindings = func.size_bindings();
    let size = |by: &SizeBinding| args[by.param].shape()[by.axis] as i64 - by.offset;
    let argument = |value: Value| {
        &args[func.params.iter().position(|&param| param == value).expect("a parameter")]
    };
    let leaf = |atom: &Atom| match *atom {
        Atom::Value(value) => (bindings.iter().find(|binding| binding.size == value))
            .map_or_else(|| argument(value).only().to_int() as i64, size),
        Atom::Dim(value, axis) => argument(value).shape()[axis] as i64,
        Atom::Lanes(_) | Atom::Apply(..) => unreachable!("not a leaf of a signature"),
    };
    for (&param, arg) in func.params.iter().zip(args) {
        for (axis, declared) in func.values.shape(param).iter().enumerate() {
            let wanted = declared.eval(&leaf).max(0);
            if wanted == arg.shape()[axis] as i64 {
                continue;
            }
            let error = mismatch("size mismatch", func, param, arg)
                .label(func.values[param].span, format!("axis {axis} must have size {wanted}"));
            let involved = bindings.iter().filter(|binding| declared.uses(binding.size));
            return Err(involved.fold(error, |error, binding| {
                let from = func.values.show_operand(func.params[binding.param]);
                let (name, given) = (func.values.show_operand(binding.size), &args[binding.param]);
                let (size, given) = (size(binding), given.show_type());
                error.note(format!("`{name}` is {size}, since `{from}` was given `{given}`"))
            }));
        }
    }
    Ok(bindings.iter().map(size).collect())
}

/// The error for a `mut` parameter whose argument cannot be written.
pub fn read_only(func: &Func, param: Value) -> Diagnostic {
    let name = func.values.show_operand(param);
    Diagnostic::error(format!("`{name}` is `mut`, but its argument is read-only"))
        .at(func.values[param].span)
}

fn check_elem_and_rank(func: &Func, param: Value, arg: &Arg) -> Result<()> {
    let ty = &func.values[param].ty;
    if ty.elem != arg.elem() {
        let (from, to) = (npy::numpy_name(arg.elem()), npy::numpy_name(ty.elem));
        let help = format!("help: convert the {from} array with `.astype(numpy.{to})`");
        return Err(mismatch("type mismatch", func, param, arg).note(help));
    }
    if ty.rank() != arg.shape().len() {
        return Err(mismatch("rank mismatch", func, param, arg));
    }
    Ok(())
}

fn mismatch(kind: &str, func: &Func, param: Value, arg: &Arg) -> Diagnostic {
    let (name, declared) = (func.values.show_operand(param), &func.values[param]);
    let (wanted, given) = (func.values.show_type(&declared.ty), arg.show_type());
    Diagnostic::error(format!("{kind}: `{name}` is `{wanted}`, but was given `{given}`"))
        .at(declared.span)
}
