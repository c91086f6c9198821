//! Where a statement stores, when that is one plane of a buffer, as in one step of a time loop.

use super::Effects;
use crate::ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// For each buffer that a statement stores to, the index that all those stores have on each axis,
/// if it is fixed while the statement runs.
#[derive(Clone, Debug, Default)]
pub struct StoredPlanes(FxHashMap<Value, Vec<Option<Expr>>>);

impl StoredPlanes {
    /// Those of `stmt`.
    pub fn of(stmt: &Stmt, values: &Values) -> Self {
        let mut inner = FxHashSet::default();
        stmt.definitions(&mut |value| _ = inner.insert(value));
        let is_fixed = |index: &Expr| {
            values.lanes_of(index).is_none() && !index.any_value(|it| inner.contains(&it))
        };
        let mut planes = FxHashMap::<Value, Vec<Option<Expr>>>::default();
        stmt.walk(&mut |each| match &each.op {
            Op::Store(Access { base, indices, .. }, _) => {
                let fixed = || indices.iter().map(|it| is_fixed(it).then(|| it.clone())).collect();
                for (plane, index) in
                    planes.entry(*base).or_insert_with(fixed).iter_mut().zip(indices)
                {
                    plane.take_if(|plane| plane != index);
                }
            }
            Op::StoreSlice(..) | Op::Call(_) => {
                planes.extend(Effects::of(each, values).writes.into_iter().map(|it| (it, vec![])))
            }
            _ => {}
        });
        Self(planes)
    }

    /// Whether the statement may store to the element that an access in it goes to.
    pub fn may_hold(&self, access: &Access) -> bool {
        let is_apart = |(plane, index): (&Option<Expr>, &Expr)| {
            plane.as_ref().and_then(|plane| (plane - index).as_constant()).is_some_and(|it| it != 0)
        };
        self.0
            .get(&access.base)
            .is_some_and(|planes| !planes.iter().zip(&access.indices).any(is_apart))
    }
}
