//! Lets a stage be computed directly in the buffer that it is copied to, though others read it too.

use super::Band;
use crate::analysis::Effects;
use crate::ir::*;

/// Loops that copy all of a tensor into part of a buffer.
pub struct Destination {
    tensor: Value,
    axes: Vec<Axis>,
    place: Access,
}

impl Destination {
    /// Reads `stmt` as such a copy of `tensor`.
    pub fn of(stmt: &Stmt, tensor: Value, values: &Values) -> Option<Self> {
        let band = Band::of(stmt)?;
        let [Stmt { op: Op::Load(from), results, .. }, Stmt { op: Op::Store(place, stored), .. }] =
            &band.body.stmts[..]
        else {
            return None;
        };
        let axes: Vec<_> = band.levels.into_iter().map(|level| level.axis).collect();
        let in_order = axes.len() == from.indices.len()
            && axes
                .iter()
                .zip(&from.indices)
                .all(|(axis, index)| *index == Expr::from(axis.var) - &axis.start);
        let is_copy = from.base == tensor && *stored == results[0].into() && place.in_bounds;
        let is_direct = !place
            .indices
            .iter()
            .any(|index| index.uses(results[0]) || values.lanes_of(index).is_some());
        (is_copy
            && is_direct
            && in_order
            && Axis::sweep(&axes, &from.indices, values.shape(tensor)))
        .then(|| Self { tensor, axes, place: place.clone() })
    }

    /// Makes the statements after the copy, up to the last that uses the tensor, load from the
    /// buffer instead. It does so only if that replaces every use, and says whether it did.
    pub fn redirect(&self, later: &mut [Stmt], values: &Values) -> bool {
        let is_load = |stmt: &Stmt| matches!(&stmt.op, Op::Load(it) if it.base == self.tensor && it.in_bounds);
        let (mut uses, mut loads) = (0, 0);
        for stmt in &*later {
            if Effects::of(stmt, values).writes.contains(&self.place.base) {
                return false;
            }
            stmt.uses(&mut |value| uses += usize::from(value == self.tensor));
            stmt.walk(&mut |inner| loads += usize::from(is_load(inner)));
        }
        if uses != loads {
            return false;
        }
        let mut redirect = |stmt: &mut Stmt| {
            let (true, Op::Load(access)) = (is_load(stmt), &mut stmt.op) else { return };
            let mut subst = Subst::default();
            self.axes
                .iter()
                .zip(&access.indices)
                .for_each(|(axis, index)| subst.bind_expr(axis.var, &axis.start + index));
            access.indices =
                self.place.indices.iter().map(|index| subst.expr(index, values)).collect();
            access.base = self.place.base;
        };
        for stmt in later {
            redirect(stmt);
            stmt.op.blocks_mut().iter_mut().for_each(|block| block.walk_mut(&mut redirect));
        }
        true
    }
}
