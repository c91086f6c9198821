//! Stores tensors in other arrangements, and takes each access to its element's new place.

use super::stages::lower_stage;
use super::{Rewriter, Rule, check_indices, rewrite};
use crate::analysis::layout::{Arrangement, Transposition};
use crate::ir::*;
use rustc_hash::FxHashMap;

/// What becomes of a tensor or a buffer. Its [`Traffic`](crate::analysis::layout::Traffic) says
/// which of these are legal.
#[derive(Clone, Debug)]
pub enum Move {
    /// It is made in this arrangement. A stage becomes loops over a buffer.
    Rearrange(Arrangement),
    /// It is copied to this arrangement as soon as it is made, and its loads go to the copy. The
    /// arrangement has no padding, and its blocks divide their axes.
    Copy(Arrangement),
    /// Its loads go to the tensor that it is a transposition of.
    Bypass(Transposition),
}

/// Makes the `moves`. An index that was checked still is, against the old extents.
pub fn rearrange(func: &mut Func, moves: &FxHashMap<Value, Move>) {
    if moves.is_empty() {
        return;
    }
    let mut mover = Mover { moves, places: FxHashMap::default() };
    let mut b = Builder::new(&mut func.values, func.span);
    func.params.iter().for_each(|&param| mover.follow_definition(&mut b, param));
    let copies = b.stmts;
    rewrite(func, &mut mover);
    func.body.stmts.splice(..0, copies);
}

struct Mover<'m> {
    moves: &'m FxHashMap<Value, Move>,
    /// The memory that now holds each value that has moved, and how.
    places: FxHashMap<Value, (Value, &'m Arrangement)>,
}

impl Rule for Mover<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let is_rearranged = |result| matches!(self.moves.get(result), Some(Move::Rearrange(_)));
        match stmt.op {
            Op::Stage(stage) if stmt.results.iter().any(is_rearranged) => {
                let loops = r.effects(|b| lower_stage(b, &stmt.results, stage));
                r.visit_all(loops, self);
                None
            }
            _ => Some(stmt),
        }
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        let results = stmt.results.clone();
        match &mut stmt.op {
            Op::Alloc(alloc) => {
                if let Some(Move::Rearrange(arrangement)) = self.moves.get(&results[0]) {
                    let old = r.values[results[0]].clone();
                    alloc.shape = arrangement.shape(&alloc.shape).into();
                    let ty = Type::buffer(old.ty.elem, alloc.shape.clone());
                    stmt.results[0] = r.values.add(ty, old.name, old.span);
                    self.places.insert(results[0], (stmt.results[0], arrangement));
                }
            }
            Op::Store(access, _)
                if matches!(self.moves.get(&access.base), Some(Move::Bypass(_))) => {}
            Op::Load(access) | Op::Store(access, _) => self.redirect(r, access),
            _ => {}
        }
        r.keep(stmt);
        results.into_iter().for_each(|result| self.follow_definition(r, result));
    }
}

impl Mover<'_> {
    fn follow_definition(&mut self, b: &mut Builder, value: Value) {
        self.places.extend(match self.moves.get(&value) {
            Some(Move::Copy(arrangement)) => {
                Some((value, (copy(b, value, arrangement), arrangement)))
            }
            Some(Move::Bypass(of)) => Some((value, (of.source, &of.arrangement))),
            _ => None,
        });
    }

    fn redirect(&self, r: &mut Rewriter, access: &mut Access) {
        // The source of one transposition may be another.
        while let Some(&(base, arrangement)) = self.places.get(&access.base) {
            check_indices(r, access);
            let mut indices = arrangement.indices(&access.indices);
            if arrangement.is_blocked() {
                let simplify = |index| r.facts.simplify(&r.facts.resolve(index, r.values));
                indices = indices.iter().map(simplify).collect();
            }
            *access = Access { base, indices, in_bounds: true, mask: access.mask, streams: false };
        }
    }
}

/// Appends a copy of a tensor, which is written in the order of its own memory.
fn copy(b: &mut Builder, tensor: Value, arrangement: &Arrangement) -> Value {
    let ValueData { ty, name, span, .. } = b.values[tensor].clone();
    b.span = span;
    let buffer = b.alloc(ty.elem, arrangement.shape(ty.shape()), false);
    b.values[buffer].name = name.map(|name| format!("{name}_packed").into());
    let mut axes = Vec::new();
    let mut indices = vec![Expr::default(); ty.rank()];
    for (digit, size) in arrangement.0.iter().zip(arrangement.shape(ty.shape())) {
        let axis = axes.push_mut(b.axis(&format!("copy{}", axes.len()), 0, size));
        indices[digit.axis] = &indices[digit.axis] + Expr::from(axis.var) * digit.unit;
    }
    b.loops(&axes, Mode::Parallel, |b| {
        let element = b.load(tensor, indices);
        b.store(buffer, axes.iter().map(|axis| axis.var.into()).collect(), element);
    });
    buffer
}
