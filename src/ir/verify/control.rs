//! The rules of the ops that hold blocks: stages, reductions, loops and branches.

use super::rules::{Rules, check_rank, contents, counted, misfit, origin, own_size};
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::*;
use rustc_hash::FxHashSet;

impl Rules<'_> {
    pub(super) fn stage(&self, nest: &Nest, values: &Values) -> Result<Vec<Type>> {
        for (position, axis) in nest.axes.iter().enumerate() {
            let is_used = |other: &&Axis| axis.start.uses(other.var) || axis.end.uses(other.var);
            if let Some(other) = nest.axes[..position].iter().find(is_used) {
                return Err(Self::dependent_axis(axis.var, other.var, values));
            }
        }
        let shape: Shape = nest.axes.iter().map(Axis::size).collect();
        let elems = self.nest(nest, "stage", values)?;
        Ok(elems.into_iter().map(|elem| Type::tensor(elem, shape.clone())).collect())
    }

    /// The error for an axis of a stage whose bounds depend on an `earlier` axis.
    pub(crate) fn dependent_axis(var: Value, earlier: Value, values: &Values) -> Diagnostic {
        let (name, other) = (values.show_operand(var), values.show_operand(earlier));
        Diagnostic::error(format!("the bounds of `{name}` depend on `{other}`, of the same stage"))
            .at(values[var].span)
            .note("a stage is rectangular; only the bounds of a `reduce` may depend on its axes")
    }

    pub(super) fn reduce(
        &self,
        combiner: Combiner,
        nest: &Nest,
        values: &Values,
    ) -> Result<Vec<Type>> {
        let (elems, op) = (self.nest(nest, "reduction", values)?, combiner.op());
        let exit = &nest.body.exit;
        if let Some(&term) = exit.operands.iter().find(|&&x| !op.domain().contains(values.elem(x)))
        {
            let rule = format!("`reduce {}` combines {}", op.name(), op.domain().describe());
            return Err(misfit(&rule, term, values).at(exit.span));
        }
        Ok(elems.into_iter().map(Type::scalar).collect())
    }

    fn nest(&self, nest: &Nest, noun: &str, values: &Values) -> Result<Vec<Elem>> {
        if nest.axes.is_empty() {
            return Err(Diagnostic::error(format!("a {noun} must have an axis")));
        }
        check_rank(nest.axes.len())?;
        nest.axes.iter().try_for_each(|axis| check_variable(axis, values))?;
        self.pure_body(&nest.body, noun, values)
    }

    /// Checks the body of a stage or a reduction, and gives the type of each scalar that it yields.
    pub(crate) fn pure_body(&self, body: &Block, noun: &str, values: &Values) -> Result<Vec<Elem>> {
        if let Some(span) = first_return(body) {
            let error = Diagnostic::error(format!("cannot `return` from inside a {noun}"));
            return Err(error.at(span).note("help: `yield` gives its element"));
        }
        let mut own = FxHashSet::<Value>::default();
        let mut foreign = None;
        body.walk(&mut |stmt| match stmt.op {
            Op::Alloc(_) => own.extend(&stmt.results),
            _ => self.stored_buffers(&stmt.op, |buffer| {
                foreign = foreign.or((!own.contains(&buffer)).then_some((buffer, stmt.span)))
            }),
        });
        if let Some((buffer, span)) = foreign {
            let name = values.show_operand(buffer);
            let message = format!("a {noun} cannot store to `{name}`, a buffer from outside it");
            return Err(origin(Diagnostic::error(message).at(span), buffer, values));
        }
        let exit = &body.exit;
        if exit.operands.is_empty() {
            return Err(Diagnostic::error(format!("a {noun} must `yield` a value")).at(exit.span));
        }
        let elem = |&operand: &Operand| match contents(values.ty(operand)) {
            Type { elem, form: Form::Scalar } => Ok(elem),
            _ => Err(misfit(&format!("a {noun} yields scalars"), operand, values).at(exit.span)),
        };
        exit.operands.iter().map(elem).collect()
    }

    /// Visits each buffer that an op may store to, leaving out its blocks.
    pub(crate) fn stored_buffers(&self, op: &Op, mut visit: impl FnMut(Value)) {
        match op {
            Op::Store(Access { base, .. }, _) | Op::StoreSlice(Slice { base, .. }, _) => {
                visit(*base)
            }
            Op::Call(call) => {
                let Ok(callee) = self.func(&call.callee) else { return };
                let pairs = callee.params.iter().zip(&call.args);
                let by_reference = pairs.filter(|(param, _)| callee.values[**param].ty.is_buffer());
                by_reference.filter_map(|(_, arg)| arg.as_value()).for_each(visit)
            }
            _ => {}
        }
    }
}

pub(super) fn for_loop(each: &For, values: &Values) -> Result<Vec<Type>> {
    check_variable(&each.axis, values)?;
    if let Some((_, claim)) = Mode::CLAIMS.iter().find(|claim| claim.0 == each.mode) {
        if let Some(span) = first_return(&each.body) {
            return Err(
                Diagnostic::error(format!("cannot `return` from a `#{claim}` loop")).at(span)
            );
        }
        if !each.carried.is_empty() {
            return Err(Diagnostic::error(format!("a `#{claim}` loop cannot carry values")));
        }
    }
    let carried_type = |&Carried { param, init }: &Carried| match values.ty(init) {
        ty if ty.in_memory() => Err(misfit("a loop carries scalars and vectors", init, values)
            .note("help: keep a tensor in a buffer from `alloc`")),
        ty if ty != values[param].ty => {
            let rule = format!("the loop carries `{}`", values.show_type(&values[param].ty));
            Err(misfit(&rule, init, values))
        }
        ty => Ok(ty),
    };
    let types = each.carried.iter().map(carried_type).collect::<Result<Vec<_>>>()?;
    check_yield(&each.body, &types, "this loop's body", values)?;
    Ok(types)
}

pub(super) fn while_loop([condition, body]: &[Block; 2], values: &Values) -> Result<()> {
    check_yield(condition, &[Type::scalar(Elem::Bool)], "the condition of `while`", values)?;
    check_yield(body, &[], "this loop's body", values)
}

/// The types that an `if` gives.
pub(crate) fn branch(
    condition: Operand,
    branches: &[Block; 2],
    values: &Values,
) -> Result<Vec<Type>> {
    let ty = values.ty(condition);
    if ty != Type::scalar(Elem::Bool) {
        let error = misfit("the condition of `if` must be `bool`", condition, values);
        let is_elementwise = ty.elem == Elem::Bool;
        return Err(if is_elementwise {
            error.note("help: `select` chooses by element")
        } else {
            error
        });
    }
    let mut yielding = branches.iter().filter(|branch| !branch.always_returns());
    let Some(first) = yielding.next() else { return Ok(Vec::new()) };
    let last = yielding.next().unwrap_or(first);
    let (ours, theirs) = (&first.exit.operands, &last.exit.operands);
    if ours.len() != theirs.len() {
        let (ours, theirs) = (counted(ours.len(), "value"), counted(theirs.len(), "value"));
        let message = format!("one branch of this `if` yields {ours}, and the other {theirs}");
        return Err(
            Diagnostic::error(message).label(first.exit.span, format!("this yields {ours}"))
        );
    }
    let has_axes = ours.iter().any(|&operand| !values.shape(operand).is_empty());
    let stmts = branches.iter().filter(|_| has_axes).flat_map(|branch| &branch.stmts);
    let inner: FxHashSet<_> = stmts.flat_map(|stmt| &stmt.results).collect();
    let join = |(&a, &b): (&Operand, &Operand)| {
        let (ours, theirs) = (contents(values.ty(a)), contents(values.ty(b)));
        if (ours.elem, ours.lanes(), ours.rank()) != (theirs.elem, theirs.lanes(), theirs.rank()) {
            let (ours, theirs) = (values.show_type(&ours), values.show_type(&theirs));
            let message =
                format!("one branch of this `if` yields `{ours}`, and the other `{theirs}`");
            return Err(Diagnostic::error(message)
                .label(first.exit.span, format!("this yields `{ours}`"))
                .label(last.exit.span, format!("this yields `{theirs}`")));
        }
        let mut others = theirs.shape().iter().enumerate();
        Ok(ours.map_sizes(|size| {
            let (axis, other) = others.next().expect("the ranks are equal");
            let is_known = values.same_extent(size, other) == Some(true)
                && !size.any_value(|value| inner.contains(&value));
            if is_known { size.clone() } else { own_size(axis) }
        }))
    };
    ours.iter().zip(theirs).map(join).collect()
}

fn first_return(block: &Block) -> Option<Span> {
    let mut inner = block.stmts.iter().flat_map(|stmt| stmt.op.blocks());
    inner.find_map(first_return).or(block.exit.returns.then_some(block.exit.span))
}

fn check_variable(axis: &Axis, values: &Values) -> Result<()> {
    match values[axis.var].ty == Type::INDEX {
        true => Ok(()),
        false => Err(misfit("the variable of an axis must be `i64`", axis.var, values)),
    }
}

/// Checks that a block, which messages call `subject`, returns or yields scalars and vectors of
/// these `types`.
fn check_yield(block: &Block, types: &[Type], subject: &str, values: &Values) -> Result<()> {
    let exit = &block.exit;
    if block.always_returns() {
        return Ok(());
    }
    if exit.operands.len() != types.len() {
        let (expected, found) = (counted(types.len(), "value"), exit.operands.len());
        let message = format!("{subject} must yield {expected}, but yields {found}");
        return Err(Diagnostic::error(message).at(exit.span));
    }
    match exit.operands.iter().zip(types).find(|(x, ty)| contents(values.ty(**x)) != **ty) {
        Some((&operand, ty)) => {
            let rule = format!("{subject} must yield `{}`", values.show_type(ty));
            Err(misfit(&rule, operand, values).at(exit.span))
        }
        None => Ok(()),
    }
}
