//! Completes the names of weights, by copying each function for each scope that it is called in.

use crate::ir::{Constant, Func, Module, Name, Op, WeightName};
use rustc_hash::{FxHashMap, FxHashSet};

/// Removes `file` and `prefix` from every call. A function that only such calls used goes away,
/// since the names in it were never whole.
pub fn resolve_scopes(module: &mut Module) {
    let mut scoped = FxHashSet::default();
    for func in &module.funcs {
        func.body.walk(&mut |stmt| match &stmt.op {
            Op::Call(call) if call.scope != WeightName::default() => {
                _ = scoped.insert(call.callee.clone())
            }
            _ => {}
        });
    }
    if scoped.is_empty() {
        return;
    }
    let order = module.callees_first().expect("a verified module has no recursion");
    let mut has_weights = FxHashSet::default();
    for func in order.iter().map(|&position| &module.funcs[position]) {
        if func.body.any(&mut |stmt| match &stmt.op {
            Op::Const(Constant::Stored(_)) => true,
            Op::Call(call) => has_weights.contains(&call.callee),
            _ => false,
        }) {
            has_weights.insert(func.name.clone());
        }
    }
    let called: FxHashSet<Name> =
        module.funcs.iter().flat_map(Func::references).map(|r| r.0).collect();
    let mut copier = Copier { module, has_weights, copies: FxHashMap::default(), done: Vec::new() };
    for func in &module.funcs {
        if !called.contains(&func.name) || !copier.has_weights.contains(&func.name) {
            copier.instance(&func.name, WeightName::default());
        }
    }
    module.funcs = copier.done;
}

struct Copier<'m> {
    module: &'m Module,
    has_weights: FxHashSet<Name>,
    copies: FxHashMap<(Name, WeightName), Name>,
    done: Vec<Func>,
}

impl Copier<'_> {
    /// The name of the copy of a function whose weights are named within `scope`.
    fn instance(&mut self, name: &Name, scope: WeightName) -> Name {
        let scope = if self.has_weights.contains(name) { scope } else { WeightName::default() };
        let key = (name.clone(), scope.clone());
        if let Some(copy) = self.copies.get(&key) {
            return copy.clone();
        }
        let mut func = self.module.func(name).expect("callees exist").clone();
        if scope != WeightName::default() {
            func.name = self.module.unused_name(&format!("{name}_{}", self.copies.len()));
        }
        self.copies.insert(key.clone(), func.name.clone());
        func.body.walk_mut(&mut |stmt| match &mut stmt.op {
            Op::Const(Constant::Stored(weight)) => *weight = weight.within(&scope),
            Op::Const(Constant::Computed(init, _)) => {
                *init = self.instance(init, WeightName::default())
            }
            Op::Call(call) => {
                let inner = std::mem::take(&mut call.scope).within(&scope);
                call.callee = self.instance(&call.callee, inner);
            }
            _ => {}
        });
        self.done.push(func);
        self.copies[&key].clone()
    }
}
