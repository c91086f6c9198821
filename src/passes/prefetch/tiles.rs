//! In a tile of rows, light loops read the inputs and store the results, and wait for memory. So
//! the heaviest loop fetches the rows that they will touch next.

use super::{fetch, has_prefetch};
use crate::analysis::Cost;
use crate::ir::*;
use crate::passes::Context;
use crate::transform::{Band, Rewriter, rewrite};
use std::collections::BTreeMap;

/// The share of the second-level cache that one tensor's rows may take.
const ROWS_SHARE: usize = 8;

pub fn run(func: &mut Func, cx: &mut Context) {
    rewrite(func, &mut |r: &mut Rewriter, mut stmt: Stmt| {
        if let Op::For(each) = &mut stmt.op
            && each.mode == Mode::Parallel
            && each.body.stmts.iter().filter(|it| it.op.is_parallel_loop()).nth(1).is_some()
            && !has_prefetch(&each.body)
        {
            overlap(r, cx, each);
        }
        r.keep(stmt);
    });
}

fn overlap(r: &mut Rewriter, cx: &mut Context, tiles: &mut For) -> Option<()> {
    let stmts = &mut tiles.body.stmts;
    let costs: Vec<_> = stmts.iter().map(|stmt| Cost::of(stmt, r.values)).collect();
    let heaviest = (0..stmts.len()).max_by(|&a, &b| costs[a].cycles.total_cmp(&costs[b].cycles))?;
    let mut band = Band::of(&stmts[heaviest])?;
    let outer = band.levels.iter().position(|level| level.mode != Mode::Parallel)?;
    let is_straight = band.body.stmts.iter().all(|stmt| stmt.op.blocks().is_empty());
    (outer > 0 && is_straight && Band::is_rectangular(&band.levels[..outer])).then_some(())?;

    let mut wanted = BTreeMap::new();
    for (position, stmt) in stmts.iter().enumerate() {
        stmt.walk(&mut |inner| {
            let Some(Access { base, indices, streams: false, .. }) = inner.op.access() else {
                return;
            };
            let (ty, cache) = (&r.values[*base].ty, cx.target.l2_bytes);
            let stride =
                ty.offset(indices).coefficient(tiles.axis.var).and_then(|it| it.as_constant());
            let Some((stride, total)) = stride.zip(ty.static_bytes()) else { return };
            let bytes = stride as f64 * ty.elem.bytes() as f64;
            let is_dealt_out = total > cache
                && (1.0..=(cache / ROWS_SHARE) as f64).contains(&bytes)
                && bytes * r.facts.trips(&tiles.axis) as f64 >= total as f64
                && bytes <= costs[position].bytes;
            let tile = Expr::from(tiles.axis.var) + i64::from(position < heaviest);
            wanted
                .entry(*base)
                .or_insert((is_dealt_out && position != heaviest).then_some((tile, stride)));
        });
    }
    let is_outer = |base: &Value| {
        !stmts.iter().any(|stmt| {
            let mut found = false;
            stmt.definitions(&mut |value| found |= value == *base);
            found
        })
    };
    wanted.retain(|base, rows| rows.is_some() && is_outer(base));
    (!wanted.is_empty()).then_some(())?;

    let (mut step, mut steps) = (Expr::from(0), 1i64);
    for axis in band.levels[..outer].iter().map(|level| &level.axis) {
        let trips = r.facts.trips(axis);
        (step, steps) = (step * trips + axis.var - &axis.start, steps.checked_mul(trips)?);
    }
    r.span = stmts[heaviest].span;
    let inner = Band { levels: band.levels.split_off(outer), body: std::mem::take(&mut band.body) };
    band.body = r.effects(|b| inner.emit(b));
    for (base, (tile, stride)) in wanted.into_iter().filter_map(|(base, rows)| Some((base, rows?)))
    {
        let count = (stride - 1) / steps + 1;
        fetch(r, cx, &mut band.body, base, &(tile * stride + &step * count), count);
    }
    stmts.splice(heaviest..=heaviest, r.effects(|b| band.emit(b)).stmts);
    Some(())
}
