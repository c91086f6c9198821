//! The rules that ops share: how many operands they take, and of which element types.

use super::{Named, sizes};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Builder, Domain, Elem, Form, Operand, ScalarOp, Type, Values};

/// The type of an elementwise op on scalars, vectors or tensors. It emits the checks of sizes.
pub(super) fn map_type(b: &mut Builder, op: ScalarOp, args: &[Operand]) -> Result<Type> {
    let elem = map_elem(b.values, op, args)?;
    if args.iter().all(|&arg| b.values.ty(arg).form == Form::Scalar) {
        return Ok(Type::scalar(elem));
    }
    let Some(lanes) = args.iter().find_map(|&arg| b.values.ty(arg).lanes()) else {
        return Ok(Type::tensor(elem, sizes::broadcast_operands(b, args)?));
    };
    let mut types = args.iter().map(|&arg| b.values.ty(arg));
    match types.find(|ty| ty.in_memory() || ty.lanes().is_some_and(|other| other != lanes)) {
        None => Ok(Type::register(elem, Some(lanes))),
        Some(other) => Err(Diagnostic::error(format!(
            "`{}` cannot combine a vector of {lanes} lanes with `{}`",
            op.name(),
            b.values.show_type(&other)
        ))),
    }
}

fn map_elem(values: &Values, op: ScalarOp, args: &[Operand]) -> Result<Elem> {
    check_count(op.name(), args.len(), op.arity(), Some(op.arity()))?;
    let data = &args[usize::from(op == ScalarOp::Select)..];
    let elem = values.elem(data[0]);
    if op == ScalarOp::Select && values.elem(args[0]) != Elem::Bool {
        let found = values.elem(args[0]);
        return Err(Diagnostic::error(format!("`select` needs a `bool` condition, not `{found}`"))
            .note("help: compare it, as in `%x != 0`"));
    }
    data.iter().try_for_each(|&arg| check_same_elem(op.name(), elem, values.elem(arg)))?;
    check_domain(op.name(), op.domain(), elem).map_err(|error| match op {
        ScalarOp::Div if elem.is_integer() => error.note("help: `floordiv` divides integers"),
        _ => error,
    })?;
    match op {
        ScalarOp::Bitcast(to) if to.bytes() != elem.bytes() || to == Elem::Bool => {
            Err(Diagnostic::error(format!("cannot bitcast `{elem}` to `{to}`"))
                .note("both types must be numbers of the same size"))
        }
        _ => Ok(op.result_elem(elem)),
    }
}

/// Checks a named op against what its [`OpDef`](super::OpDef) declares.
pub(super) fn check_named(values: &Values, op: &Named) -> Result<()> {
    let (def, name) = (op.def, op.def.name);
    let least = def.operands.iter().filter(|operand| !operand.ends_with('?')).count();
    let is_variadic = def.operands.iter().any(|operand| operand.ends_with('*'));
    check_count(name, op.args.len(), least, (!is_variadic).then_some(def.operands.len()))
        .map_err(|error| error.note(format!("it is `{name}(%{})`", def.operands.join(", %"))))?;
    let elem = values.elem(op.args[0]);
    check_domain(name, def.domain, elem)?;
    for (position, &arg) in op.args.iter().enumerate() {
        if values.ty(arg).lanes().is_some() {
            return Err(Diagnostic::error(format!("`{name}` does not apply to vectors")));
        }
        if def.shares_elem(position) {
            check_same_elem(name, elem, values.elem(arg))?;
        }
    }
    for (key, attr) in &op.attrs {
        let (_, kind) = def.attr(key)?;
        if attr.kind() != kind {
            return Err(op.bad(key, kind.describe()));
        }
    }
    Ok(())
}

/// Refuses a use of `name` with too few operands, or too many.
pub(crate) fn check_count(
    name: &str,
    found: usize,
    least: usize,
    most: Option<usize>,
) -> Result<()> {
    let expected = match most {
        _ if (least..=most.unwrap_or(usize::MAX)).contains(&found) => return Ok(()),
        Some(1) => "1 operand".into(),
        Some(most) if most == least => format!("{least} operands"),
        Some(most) => format!("{least} to {most} operands"),
        None => format!("{least} or more operands"),
    };
    Err(Diagnostic::error(format!("`{name}` takes {expected}, not {found}")))
}

fn check_domain(name: &str, domain: Domain, elem: Elem) -> Result<()> {
    if domain.contains(elem) {
        return Ok(());
    }
    let cast = if domain == Domain::Float { Elem::F32 } else { Elem::I64 };
    Err(Diagnostic::error(format!("`{name}` applies to {}, not `{elem}`", domain.describe()))
        .note(format!("help: cast the operand, as in `{cast}(…)`")))
}

/// Refuses operands of `name` whose element types differ.
pub(super) fn check_same_elem(name: &str, first: Elem, other: Elem) -> Result<()> {
    if first == other {
        return Ok(());
    }
    let wider = std::cmp::max_by_key(other, first, |elem| (elem.is_float(), elem.bytes()));
    Err(Diagnostic::error(format!(
        "type mismatch: `{name}` needs one element type, but has `{first}` and `{other}`"
    ))
    .note(format!("help: no conversion is implicit; cast one operand, as in `{wider}(…)`")))
}

/// The rank of the operand at `position`, which must be `least` or more.
pub(super) fn rank_at_least(
    values: &Values,
    op: &Named,
    position: usize,
    least: usize,
) -> Result<usize> {
    match values.shape(op.args[position]).len() {
        rank if rank >= least => Ok(rank),
        rank => Err(bad_operand(op, position, format!("have rank {least} or more, not {rank}"))),
    }
}

/// Refuses the operand at `position` unless it has this rank.
pub(super) fn expect_rank(values: &Values, op: &Named, position: usize, rank: usize) -> Result<()> {
    match values.shape(op.args[position]).len() {
        found if found == rank => Ok(()),
        found => Err(bad_operand(op, position, format!("have rank {rank}, not {found}"))),
    }
}

/// The operand at `position`, which must hold integers.
pub(super) fn integers(values: &Values, op: &Named, position: usize) -> Result<Operand> {
    match values.elem(op.args[position]) {
        elem if elem.is_integer() => Ok(op.args[position]),
        elem => Err(bad_operand(op, position, format!("hold integers, not `{elem}`"))),
    }
}

/// The error for an operand that does not do what it `must`.
pub(super) fn bad_operand(op: &Named, position: usize, must: String) -> Diagnostic {
    let names = op.def.operands;
    let name = names[position.min(names.len() - 1)].trim_end_matches(['?', '*']);
    Diagnostic::error(format!("`%{name}` of `{}` must {must}", op.def.name))
}
