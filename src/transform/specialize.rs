//! Fixes a function's sizes.

use super::{Rewriter, rewrite};
use crate::ir::{
    Atom, Builder, Expr, Fault, Func, Op, Part, Scalar, Stmt, Subst, Type, Value, Values, ops,
    verify,
};
use rustc_hash::FxHashSet;

/// Replaces sizes of `func` by constants, in its signature too. An `i64` parameter among them is
/// still passed, and ignored.
pub fn specialize(func: &mut Func, sizes: &[(Value, i64)]) {
    let fixed: Vec<_> = sizes.iter().map(|&(size, value)| (size, value.into())).collect();
    let mut params = func.params.clone();
    for param in params.iter_mut().filter(|param| sizes.iter().any(|size| size.0 == **param)) {
        Subst::default().renew_value(param, None, &mut func.values);
    }
    fix_parameters(func, &fixed);
    func.params = params;
}

/// Replaces sizes and scalar parameters of `func` by constants, and takes them from its signature.
pub fn fix_parameters(func: &mut Func, fixed: &[(Value, Scalar)]) {
    let mut subst = Subst::default();
    fixed.iter().for_each(|&(name, value)| subst.bind(name, value));
    pin(func, |value| subst.binds(value));
    func.sizes.retain(|&size| !subst.binds(size));
    func.params.retain(|&param| !subst.binds(param));
    for &param in &func.params {
        func.values[param].ty = subst.ty(&func.values[param].ty, &func.values);
    }
    for size in func.results.iter_mut().flat_map(|result| &mut result.shape).flatten() {
        *size = subst.expr(size, &func.values);
    }
    subst.apply_to_block(&mut func.body, &mut func.values);
    rebind_sizes(func);
    let is_open = |stmt: &Stmt| {
        let has_own_size = |&it: &Value| func.values.shape(it).iter().any(|size| size.uses(it));
        matches!(stmt.op, Op::If(..)) && stmt.results.iter().any(has_own_size)
    };
    if func.body.any(&mut { is_open }) {
        pin_local_size_checks(func);
        rewrite(func, &mut |r: &mut Rewriter, mut stmt: Stmt| {
            settle_sizes(r, &mut stmt);
            r.keep(stmt)
        });
    }
}

/// An axis `N + M` binds `N` once `M` is a constant, perhaps to less than it could be before. The
/// body may rely on the old limit, so that becomes a check.
fn rebind_sizes(func: &mut Func) {
    for binding in func.size_bindings() {
        let (size, least) = (binding.size, binding.offset.wrapping_neg());
        if let Some(old) = func.values[size].least.filter(|&old| old > least) {
            func.values[size].least = Some(least);
            let mut b = Builder::new(&mut func.values, func.span);
            b.check(Fault::SizeMismatch, Expr::from(size).at_least(old), size.into());
            func.body.stmts.splice(..0, b.stmts);
        }
    }
}

/// Expands each composite op that checks sizes at run time, so that sizes can be substituted.
///
/// Left as it is, `f32[N] + f32[M]` would start to broadcast when `N` became 1, and would stop
/// being valid when the two became 3 and 5, though it might never run. An op with a size in
/// an attribute is expanded too: `shape = [N, -1]` would lose its meaning when `N` became 0.
pub fn pin_size_checks(func: &mut Func) {
    pin(func, |_| true);
}

/// As [`pin_size_checks`], for a rewrite that leaves the signature's sizes as they are. It says
/// whether it changed anything.
pub fn pin_local_size_checks(func: &mut Func) -> bool {
    let fixed: FxHashSet<Value> = func.sizes.iter().chain(&func.params).copied().collect();
    pin(func, |value| !fixed.contains(&value)) > 0
}

fn pin(func: &mut Func, may_change: impl Fn(Value) -> bool) -> usize {
    let mut scratch = None;
    ops::expand(func, |stmt, values| {
        let mut is_affected = false;
        stmt.op.parts(|part| {
            is_affected |= matches!(part, Part::Expr(expr) if expr.any_value(&may_change))
        });
        // Such a size may take another form, once a part of it is known.
        is_affected |= stmt.results.iter().flat_map(|&result| values.shape(result)).any(|size| {
            size.atoms().any(|atom| matches!(atom, Atom::Apply(..)))
                && size.any_value(&may_change)
                && size.any_value(|value| !may_change(value))
        });
        if is_affected && matches!(stmt.op, Op::Named(_)) {
            return true;
        }
        stmt.op.direct_uses(|value| {
            is_affected |= values.shape(value).iter().any(|size| size.any_value(&may_change))
        });
        is_affected && checks_sizes(stmt, scratch.get_or_insert_with(|| values.clone()))
    })
}

/// Whether a composite statement checks sizes at run time.
pub fn checks_sizes(stmt: &Stmt, values: &mut Values) -> bool {
    let count = values.count();
    let mut b = Builder::new(values, stmt.span);
    // No value of its subscripts makes a slice invalid, or changes what it means.
    let is_slice = matches!(stmt.op, Op::LoadSlice(_) | Op::StoreSlice(..));
    let mut matters = |inner: &Stmt| matches!(&inner.op, Op::Check(check) if !is_slice || check.fault != Fault::OutOfBounds);
    let checks = ops::define(&mut b, &stmt.op).is_ok()
        && b.stmts.iter().any(|defined| defined.any(&mut matters));
    values.truncate(count);
    checks
}

/// Gives the results of an `if` the sizes on which its branches have come to agree.
pub fn settle_sizes(r: &mut Rewriter, stmt: &mut Stmt) {
    let Op::If(condition, blocks) = &stmt.op else { return };
    let types = verify::branch(*condition, blocks, r.values).unwrap_or_default();
    for (result, ty) in stmt.results.iter_mut().zip(types) {
        let open =
            |ty: &Type| ty.shape().iter().filter(|it| it.any_value(|v| v == *result)).count();
        if open(&verify::with_own_sizes(ty.clone(), *result)) < open(&r.values[*result].ty) {
            let settled = r.value(Type::INDEX, None);
            r.values[settled].ty = verify::with_own_sizes(ty, settled);
            r.replace(&[std::mem::replace(result, settled)], &[settled.into()]);
        }
    }
}
