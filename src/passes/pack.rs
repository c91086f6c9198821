//! Copies what a register tile's reduction loads into the order in which it is loaded.
//!
//! The copy has an axis for each loop that the load depends on, with the tile's side last. It
//! is made just outside the loops that reuse it; for a constant, outside all loops, from where
//! `precompute` takes it.

mod directed;

use super::tile::REUSE_TO_PACK;
use super::{Context, Pass, Run};
use crate::analysis::{ConstantPart, StoredPlanes, may_fail};
use crate::ir::*;
use crate::target::Target;
use crate::transform::{Band, Level, Rewriter, Rule, rewrite};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass = Pass::new(
    "pack",
    "Copy the operands of register tiles into the order in which they are read",
    Run::Func(run),
)
.directed(&["buffer", "loop", "func"], directed::run);

/// A reduction that moves no further than this at each step finds its next element in cache.
const MOST_STEP_BYTES: usize = 256;

fn run(func: &mut Func, cx: &mut Context) {
    super::register_tile::tile_plain_loops(func, cx);
    let constants = ConstantPart::of(func).values;
    rewrite(func, &mut Pack { cx, constants, frames: Vec::new(), depths: FxHashMap::default() });
}

struct Pack<'c> {
    cx: &'c mut Context,
    constants: FxHashSet<Value>,
    /// The statements around the current one, outermost first.
    frames: Vec<Frame>,
    /// How many statements are around each value's definition.
    depths: FxHashMap<Value, usize>,
}

/// A statement that holds the current one.
struct Frame {
    /// Its axes. Those of a reduction are `Serial`.
    levels: Vec<Level>,
    is_reduction: bool,
    /// Whether a load may run ahead of it: it is a plain loop, in which nothing has failed so far.
    is_transparent: bool,
    stored: StoredPlanes,
    /// The copies to make before it.
    copies: Vec<Stmt>,
}

impl Rule for Pack<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        self.depths.extend(stmt.results.iter().map(|&result| (result, self.frames.len())));
        if may_fail(&stmt, r.values) || stmt.may_return() {
            self.frames.iter_mut().for_each(|frame| frame.is_transparent = false);
        }
        let levels = match &stmt.op {
            Op::For(each) if each.step.is(1) => {
                self.depths.extend(each.carried.iter().map(|it| (it.param, self.frames.len() + 1)));
                vec![Level { axis: each.axis.clone(), mode: each.mode }]
            }
            Op::Reduce(_, nest) => nest
                .axes
                .iter()
                .map(|axis| Level { axis: axis.clone(), mode: Mode::Serial })
                .collect(),
            op if op.blocks().is_empty() => return Some(stmt),
            _ => vec![],
        };
        if levels.is_empty() {
            stmt.op.parts(|part| {
                if let Part::Binder(&value) = part {
                    self.depths.insert(value, self.frames.len() + 1);
                }
            });
        }
        self.frames.push(Frame {
            is_transparent: !levels.is_empty(),
            levels,
            is_reduction: matches!(stmt.op, Op::Reduce(..)),
            stored: StoredPlanes::of(&stmt, r.values),
            copies: vec![],
        });
        Some(stmt)
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        if !stmt.op.blocks().is_empty() {
            r.stmts.extend(self.frames.pop().expect("it was entered").copies);
        } else if let Op::Load(access) = &mut stmt.op
            && let Some(plan) = self.plan(access, r)
        {
            let once = if plan.is_constant { ", once" } else { "" };
            self.cx.passed(
                stmt.span,
                format!("packed `{}`{once}", r.values.show_operand(access.base)),
            );
            let copy = r.effects(|b| *access = plan.copy(b, access));
            self.frames[plan.cut].copies.extend(copy.stmts);
        }
        r.keep(stmt);
    }
}

/// A way to pack one load.
struct Plan {
    /// The frame that the copy is made before.
    cut: usize,
    /// The loops inside it that the load depends on, in order, but the side of the tile last.
    levels: Vec<Level>,
    shape: Vec<Expr>,
    /// The other loops, unless they surely run. If one is empty the load may be out of bounds.
    guards: Vec<Axis>,
    /// How many times each element is loaded, not counting the rows of one tile.
    reuse: i64,
    is_constant: bool,
}

impl Pack<'_> {
    fn plan(&self, access: &Access, r: &Rewriter) -> Option<Plan> {
        let reduction = self.frames.last().filter(|frame| frame.is_reduction)?;
        let ty = &r.values[access.base].ty;
        let offset = ty.offset(&access.indices);
        let step = offset.coefficient(reduction.levels.last()?.axis.var)?;
        // What the rows broadcast is worth a copy only if each step would take another cache line.
        let is_scattered = step
            .as_constant()
            .is_some_and(|step| step.unsigned_abs() > (MOST_STEP_BYTES / ty.elem.bytes()) as u64);
        let side_in = |mode| {
            let is_side = |level: &Level| level.mode == mode && offset.uses(level.axis.var);
            self.frames.iter().rposition(|frame| frame.levels.iter().any(is_side))
        };
        let has_lanes =
            self.frames.iter().flat_map(|it| &it.levels).any(|it| it.mode == Mode::Vector);
        let side =
            side_in(Mode::Vector).or(side_in(Mode::Jam).filter(|_| has_lanes && is_scattered))?;
        let lanes = &self.frames[side].levels[0].axis;
        let stride = offset.coefficient(lanes.var).filter(|stride| !stride.is(0))?;
        // A window that slides along the lanes would be copied once for each of its positions.
        let overlap = |index: &Expr, axes: [&Axis; 2]| {
            let [a, b] = axes.map(|axis| {
                let slope = index.coefficient(axis.var).and_then(|slope| slope.as_constant());
                slope.map(|slope| {
                    (
                        slope.saturating_abs(),
                        slope.saturating_abs().saturating_mul(r.facts.trips(axis)),
                    )
                })
            });
            axes.iter().all(|axis| index.uses(axis.var))
                && a.zip(b).is_none_or(|(a, b)| a.0 < b.1 && b.0 < a.1)
        };
        let slides = |index: &Expr| {
            reduction.levels.iter().any(|level| overlap(index, [lanes, &level.axis]))
        };
        if access.indices.iter().any(slides) || r.values.lanes_of(&offset).is_some() {
            return None;
        }
        let plans = (0..=side).rev().map_while(|cut| self.plan_at(cut, Some(lanes.var), access, r));
        let bytes = |plan: &Plan| Type::buffer(ty.elem, &plan.shape[..]).static_bytes();
        let plan = plans.reduce(|inner, outer| {
            let fits = bytes(&outer).is_some_and(|bytes| bytes <= self.cx.target.l2_bytes);
            let is_better = outer.reuse > inner.reuse && (fits || inner.reuse == 1);
            if outer.is_constant || is_better { outer } else { inner }
        })?;
        if stride.is(1) && (step == lanes.size() || step.is(0)) {
            return None;
        }
        let is_small = ty.static_bytes().is_some_and(|bytes| bytes <= self.cx.target.l1_bytes / 2);
        let is_gathered = !stride.is(1) && self.frames[side].levels[0].mode == Mode::Vector;
        let is_worth_it =
            if is_gathered { plan.reuse > 1 } else { plan.reuse >= REUSE_TO_PACK && !is_small };
        (plan.is_constant || is_worth_it).then_some(plan)
    }

    /// The plan to copy just before a frame, if that is legal. Without lanes, `side` goes last.
    fn plan_at(
        &self,
        cut: usize,
        side: Option<Value>,
        access: &Access,
        r: &Rewriter,
    ) -> Option<Plan> {
        let frames = &self.frames[cut..];
        let is_inner = |value: Value| self.depths.get(&value).is_some_and(|&depth| depth > cut);
        if !frames.iter().all(|frame| frame.is_transparent)
            || frames[0].stored.may_hold(access)
            || is_inner(access.base)
        {
            return None;
        }
        let all: Vec<&Level> = frames.iter().flat_map(|frame| &frame.levels).collect();
        let is_var = |value: Value| all.iter().any(|level| level.axis.var == value);
        let mut needs = access.indices.clone();
        let mut plan = Plan {
            cut,
            levels: vec![],
            shape: vec![],
            guards: vec![],
            reuse: 1,
            is_constant: false,
        };
        for &level in all.iter().rev() {
            let Axis { var, start, end } = &level.axis;
            if needs.iter().any(|expr| expr.uses(*var)) {
                needs.extend([start.clone(), end.clone()]);
                plan.levels.insert(0, level.clone());
                continue;
            }
            plan.reuse =
                plan.reuse.saturating_mul(if matches!(level.mode, Mode::Jam | Mode::Vector) {
                    1
                } else {
                    r.facts.trips(&level.axis)
                });
            if ![start, end]
                .iter()
                .any(|bound| bound.any_value(|value| is_var(value) || is_inner(value)))
            {
                plan.guards.extend(
                    level
                        .axis
                        .size()
                        .as_constant()
                        .is_none_or(|size| size <= 0)
                        .then(|| level.axis.clone()),
                );
            } else if !r.facts.is_entered(*var) {
                return None;
            }
        }
        if needs.iter().any(|expr| expr.any_value(is_inner)) {
            return None;
        }
        plan.levels.sort_by_key(|level| (level.mode == Mode::Vector, Some(level.axis.var) == side));
        for Level { axis, .. } in &plan.levels {
            let size = axis.size().constant_limit().map_or(axis.size(), Expr::from);
            plan.shape.push(Some(size).filter(|size| !size.any_value(is_var))?);
        }
        plan.is_constant = cut == 0
            && self.constants.contains(&access.base)
            && !needs.iter().any(|expr| expr.any_value(|value| !is_var(value)))
            && plan.guards.iter().all(|axis| axis.size().as_constant().is_none())
            && r.facts.is_in_bounds(access, r.values);
        if plan.is_constant {
            plan.guards.clear();
        }
        let (vector, outer) = plan.levels.split_last()?;
        let is_ordered = !outer
            .iter()
            .any(|l| l.axis.start.uses(vector.axis.var) || l.axis.end.uses(vector.axis.var));
        is_ordered.then_some(plan)
    }
}

impl Plan {
    /// Appends the copy, and gives the access that replaces `source`.
    fn copy(&self, b: &mut Builder, source: &Access) -> Access {
        let indices: Vec<_> = self
            .levels
            .iter()
            .map(|level| Expr::from(level.axis.var) - &level.axis.start)
            .collect();
        // A constant is returned whole from its init function, edge padding and all.
        let packed = b.alloc(b.values.elem(source.base), &self.shape[..], self.is_constant);
        b.values[packed].name =
            b.values[source.base].name.as_ref().map(|name| format!("{name}_packed").into());
        let body = b.effects(|b| {
            let element = b.load_access(source.clone());
            b.store(packed, indices.clone(), element);
        });
        let offset = b.values[source.base].ty.offset(&source.indices);
        let mut band = Band { levels: self.in_source_order(&offset), body };
        jam_across_lanes(b, &mut band, &offset, Target::square_side(b.values.elem(packed).bytes()));
        let mut loops = b.effects(|b| band.emit(b));
        Subst::default().renew_block(&mut loops, None, b.values);
        let guarded = self.guards.iter().fold(loops, |inner, axis| {
            b.effects(|b| {
                let runs = b.compare(ScalarOp::Lt, &axis.start, &axis.end);
                b.branch(runs, inner, Block::default());
            })
        });
        b.splice(guarded);
        Access { base: packed, indices, in_bounds: true, mask: None, streams: false }
    }

    /// The loops of the copy. Where the lanes are adjacent in the source, it is read in long runs.
    fn in_source_order(&self, offset: &Expr) -> Vec<Level> {
        let mut levels = self.levels.clone();
        let (vector, outer) = levels.split_last_mut().expect("the load depends on the lanes");
        outer.iter_mut().for_each(|level| level.mode = Mode::Parallel);
        if vector.mode == Mode::Jam {
            vector.mode = Mode::Vector;
        }
        let stride = |level: &Level| {
            offset.coefficient(level.axis.var).and_then(|stride| stride.as_constant())
        };
        let width = vector.axis.size().constant_limit();
        if let Some(next) =
            outer.iter().rposition(|level| stride(vector) == Some(1) && stride(level) == width)
        {
            let var = outer[next].axis.var;
            if !outer.iter().any(|level| level.axis.start.uses(var) || level.axis.end.uses(var)) {
                outer[next..].rotate_left(1);
            }
        }
        levels
    }
}

/// Where a copy's lanes cross the rows of its source, takes `side` neighbours in each row together.
fn jam_across_lanes(b: &mut Builder, band: &mut Band, offset: &Expr, side: usize) {
    let is_along = |level: &Level| offset.coefficient(level.axis.var).is_some_and(|it| it.is(1));
    let last = band.levels.len() - 1;
    let Some(along) = band.levels.iter().rposition(is_along).filter(|&at| at < last) else {
        return;
    };
    let Axis { var, .. } = band.levels[along].axis;
    let is_bound = |level: &Level| level.axis.start.uses(var) || level.axis.end.uses(var);
    let size = band.levels[along].axis.size();
    if size.constant_limit().is_some_and(|size| size >= side as i64)
        && !band.levels.iter().any(is_bound)
    {
        let tiles = band.split(b, along, side as i64, ["tile", "in"]);
        let within = std::mem::replace(&mut band.levels[along], tiles);
        band.levels.insert(last, Level { mode: Mode::Jam, ..within });
    }
}
