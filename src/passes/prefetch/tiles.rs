//! In a tile, light loops read the inputs and store the results, and wait for memory. So the
//! heaviest loop fetches what they will touch next.

use super::region::Region;
use super::{MOST_LINES, fetch, has_prefetch};
use crate::analysis::{Cost, Facts};
use crate::ir::*;
use crate::passes::Context;
use crate::target::Target;
use crate::transform::{Rewriter, rewrite};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// The share of the second-level cache that a tile of one tensor may take.
const TILE_SHARE: usize = 8;

/// A loop that waits for memory itself must be this many times the heaviest of the others.
const WAITING_HANDICAP: f64 = 2.0;

/// Hints advance by a multiple of one part in so many of an element.
const PARTS: i64 = 16;

pub fn run(func: &mut Func, cx: &mut Context) {
    rewrite(func, &mut |r: &mut Rewriter, mut stmt: Stmt| {
        if let Op::For(each) = &mut stmt.op
            && matches!(each.mode, Mode::Parallel | Mode::Serial)
            && !each.reverse
            && each.body.stmts.iter().any(|it| it.op.is_parallel_loop())
            && each.body.stmts.iter().filter(|it| axes_of(it).is_some()).nth(1).is_some()
            && !has_prefetch(&each.body)
        {
            overlap(r, cx, each);
        }
        r.keep(stmt);
    });
}

/// The axes of a loop or a sum that may hold hints.
fn axes_of(stmt: &Stmt) -> Option<&[Axis]> {
    match &stmt.op {
        Op::For(each) if each.mode.is_parallel() && each.step.is(1) => {
            Some(std::slice::from_ref(&each.axis))
        }
        Op::Reduce(Combiner::Add | Combiner::AddOnto, nest) => Some(&nest.axes),
        _ => None,
    }
}

fn overlap(r: &mut Rewriter, cx: &mut Context, tiles: &mut For) -> Option<()> {
    let wanted = first_touches(r, &cx.target, tiles);
    let weight = |(position, stmt): (usize, &Stmt)| {
        let waits = wanted.values().any(|touch| touch.0 == position);
        Cost::of(stmt, r.values).cycles / if waits { WAITING_HANDICAP } else { 1.0 }
    };
    (!wanted.is_empty()).then_some(())?;
    let weights: Vec<_> = tiles.body.stmts.iter().enumerate().map(weight).collect();
    let heaviest = (0..weights.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b]))?;
    let steps_for = |(base, (_, region)): (&Value, &(usize, Region))| {
        let lines = region.elements() / (Target::CACHE_LINE / r.values.elem(*base).bytes()) as i64;
        if region.is_contiguous() { lines / MOST_LINES as i64 } else { lines }
    };
    let enough = wanted.iter().map(steps_for).max()?;
    let host = &mut tiles.body.stmts[heaviest];
    r.span = host.span;
    let site = Site::within(host, enough, &r.facts)?;
    for (base, (position, region)) in wanted {
        let tile = &tiles.step * i64::from(position <= heaviest) + tiles.axis.var;
        let parts = ((region.elements() * PARTS + site.steps / 2) / site.steps).max(1);
        let first = region.origin.replace(tiles.axis.var, &tile)
            + region.distance((&site.step * parts).floor_div(PARTS));
        let lanes = if site.has_lanes { cx.target.lanes(r.values.elem(base).bytes()) } else { 1 };
        fetch(r, cx, site.body, base, &first, (parts * lanes as i64 / PARTS).max(1));
    }
    Some(())
}

/// For each large tensor of which each tile has its own part: the position of the first statement
/// that touches it, and what that touches.
fn first_touches(r: &Rewriter, target: &Target, tiles: &For) -> BTreeMap<Value, (usize, Region)> {
    let (mut found, mut local) = (BTreeMap::new(), FxHashSet::default());
    local.extend(tiles.carried.iter().map(|carried| carried.param));
    for (position, stmt) in tiles.body.stmts.iter().enumerate() {
        stmt.definitions(&mut |value| _ = local.insert(value));
        each_access(stmt, &mut Vec::new(), &mut |access, axes| {
            let (ty, cache) = (&r.values[access.base].ty, target.l2_bytes);
            let is_large = ty.static_bytes().is_some_and(|bytes| bytes > cache);
            let is_dealt_out = |region: &Region| {
                (Target::CACHE_LINE * MOST_LINES..=cache / TILE_SHARE)
                    .contains(&(region.elements() as usize).saturating_mul(ty.elem.bytes()))
                    && region.origin.uses(tiles.axis.var)
                    && !region.origin.any_value(|value| local.contains(&value))
            };
            if is_large && !access.streams && !local.contains(&access.base) {
                let region = || Region::of(access, axes, &r.facts, r.values).filter(is_dealt_out);
                found.entry(access.base).or_insert_with(|| Some((position, region()?)));
            }
        });
    }
    found.into_iter().filter_map(|(base, touch)| Some((base, touch?))).collect()
}

/// Visits each access in a statement, with the axes of the loops and reductions around it.
fn each_access<'s>(
    stmt: &'s Stmt,
    axes: &mut Vec<&'s Axis>,
    visit: &mut impl FnMut(&Access, &[&Axis]),
) {
    let depth = axes.len();
    match &stmt.op {
        Op::Load(access) | Op::Store(access, _) => visit(access, axes),
        Op::For(each) => axes.push(&each.axis),
        Op::Reduce(_, nest) => axes.extend(&nest.axes),
        _ => {}
    }
    stmt.op
        .blocks()
        .iter()
        .flat_map(|block| &block.stmts)
        .for_each(|inner| each_access(inner, axes, visit));
    axes.truncate(depth);
}

/// A body in a nest of loops, for hints to stand in.
struct Site<'s> {
    body: &'s mut Block,
    /// How often it has run so far, and how often it runs in all.
    step: Expr,
    steps: i64,
    /// Whether those runs become lanes, of which only the first keeps its hints.
    has_lanes: bool,
}

impl<'s> Site<'s> {
    /// The outermost body that runs `enough` times, or else the innermost.
    fn within(mut stmt: &'s mut Stmt, enough: i64, facts: &Facts) -> Option<Self> {
        let (mut step, mut steps) = (Expr::from(0), 1i64);
        loop {
            for axis in axes_of(stmt)? {
                let trips = facts.trips(axis).max(1);
                (step, steps) = (step * trips + axis.var - &axis.start, steps.checked_mul(trips)?);
            }
            let has_lanes = match &stmt.op {
                Op::For(each) => each.mode == Mode::Vector,
                _ => true,
            };
            let body = &mut stmt.op.blocks_mut()[0];
            match body.stmts.iter().position(|inner| axes_of(inner).is_some()) {
                Some(inner) if steps < enough && !has_lanes => stmt = &mut body.stmts[inner],
                _ => return Some(Self { body, step, steps, has_lanes }),
            }
        }
    }
}
