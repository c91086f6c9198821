//! Completes the names of weights, by copying each function for each scope that it is called in.

use crate::diag::{Diagnostic, Result};
use crate::ir::{Constant, Func, FuncNames, Module, Name, Op, WeightName};
use rustc_hash::{FxHashMap, FxHashSet};

/// The limits on the copies, which nested calls can double at each level.
const MOST_COPIES: usize = 50_000;
const MOST_COPIED_STATEMENTS: usize = 1_000_000;

/// Removes `file` and `prefix` from every call. A function that only such calls used goes away,
/// since the names in it were never whole.
pub fn resolve_scopes(module: &mut Module) -> Result<()> {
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
        return Ok(());
    }
    let order = module.callees_first()?;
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
    let mut copier = Copier {
        funcs: module.funcs.iter().map(|func| (&*func.name, func)).collect(),
        names: module.names(),
        has_weights,
        copies: FxHashMap::default(),
        copied: (0, 0),
        done: Vec::new(),
    };
    for func in &module.funcs {
        if !called.contains(&func.name) || !copier.has_weights.contains(&func.name) {
            copier.instance(&func.name, WeightName::default())?;
        }
    }
    module.funcs = copier.done;
    Ok(())
}

struct Copier<'m> {
    funcs: FxHashMap<&'m str, &'m Func>,
    names: FuncNames,
    has_weights: FxHashSet<Name>,
    copies: FxHashMap<(Name, WeightName), Name>,
    /// How many functions have been copied for a scope, and how many statements.
    copied: (usize, usize),
    done: Vec<Func>,
}

impl Copier<'_> {
    /// The name of the copy of a function whose weights are named within `scope`.
    fn instance(&mut self, name: &Name, scope: WeightName) -> Result<Name> {
        let scope = if self.has_weights.contains(name) { scope } else { WeightName::default() };
        let key = (name.clone(), scope.clone());
        if let Some(copy) = self.copies.get(&key) {
            return Ok(copy.clone());
        }
        let mut func = self.funcs[&**name].clone();
        if scope != WeightName::default() {
            self.count_copy(&func)?;
            func.name = self.names.claim(format!("{name}_{}", self.copies.len()));
        }
        self.copies.insert(key.clone(), func.name.clone());
        let mut outcome = Ok(());
        func.body.walk_mut(&mut |stmt| {
            let (callee, inner) = match &mut stmt.op {
                _ if outcome.is_err() => return,
                Op::Const(Constant::Stored(weight)) => return *weight = weight.within(&scope),
                Op::Const(Constant::Computed(init, _)) => (init, WeightName::default()),
                Op::Call(call) => {
                    let inner = std::mem::take(&mut call.scope).within(&scope);
                    (&mut call.callee, inner)
                }
                _ => return,
            };
            let copy = self.instance(callee, inner).map_err(|error| error.at(stmt.span));
            outcome = copy.map(|copy| *callee = copy);
        });
        self.done.push(func);
        outcome.map(|()| self.copies[&key].clone())
    }

    fn count_copy(&mut self, func: &Func) -> Result<()> {
        self.copied = (self.copied.0 + 1, self.copied.1 + func.body.size());
        if self.copied.0 <= MOST_COPIES && self.copied.1 <= MOST_COPIED_STATEMENTS {
            return Ok(());
        }
        Err(Diagnostic::error("the calls that lead here give weights too many different names")
            .note("a function is compiled once for each `prefix` that it is reached with")
            .note(format!(
                "the limit is {MOST_COPIES} copies, of {MOST_COPIED_STATEMENTS} statements in all"
            )))
    }
}
