//! Runs neighbouring loops that each stream the same large tensor one block of its rows at a time,
//! so that it comes from memory once.
//!
//! A band takes part through the level that picks the tensor's row. If instead its reduction runs
//! over the rows, it gathers partial results block by block, and the rest of its body comes after.

use super::{Context, Pass, Run};
use crate::analysis::{Cost, Dependences, Effects, Facts};
use crate::ir::*;
use crate::transform::{Band, Level, lower_stages};

pub const PASS: Pass = Pass::new(
    "share-streams",
    "Interleave loops that stream the same large tensor, a block of rows at a time",
    Run::Func(run),
);

/// A block is this many times the second-level cache: enough to share among threads, and little
/// enough for the next level. A tensor of fewer blocks than `FEWEST_BLOCKS` stays cached anyway.
const CACHES_PER_BLOCK: usize = 4;
const FEWEST_BLOCKS: usize = 8;

/// Loops that compute for longer than this on each byte are not waiting for memory.
const MOST_CYCLES_PER_BYTE: f64 = 0.25;

/// Partial sums are added in order, so their number bounds the error.
const MOST_BLOCKS: usize = 1024;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    if !cx.strict && !func.has_planned_memory() {
        let mut facts = Facts::of_definitions(func);
        share_in(&mut func.body, &mut Builder::new(&mut func.values, func.span), &mut facts, cx);
    }
}

fn share_in(block: &mut Block, b: &mut Builder, facts: &mut Facts, cx: &mut Context) {
    let mut stmts = std::mem::take(&mut block.stmts).into_iter().peekable();
    while let Some(mut stmt) = stmts.next() {
        if !stmt.op.is_parallel_loop() {
            stmt.op.blocks_mut().iter_mut().for_each(|inner| share_in(inner, b, facts, cx));
            block.stmts.push(stmt);
            continue;
        }
        // An allocation of constant size can as well come first.
        while let Some(alloc) =
            stmts.next_if(|it| matches!(&it.op, Op::Alloc(_) if it.free_values().is_empty()))
        {
            block.stmts.push(alloc);
        }
        b.span = stmt.span;
        match stmts.peek().and_then(|next| share(b, [&stmt, next], facts, cx)) {
            Some(shared) => {
                stmts.next();
                block.stmts.extend(shared.stmts);
            }
            None => block.stmts.push(stmt),
        }
    }
}

/// The statements that replace two bands, if they should be interleaved and can be.
fn share(b: &mut Builder, pair: [&Stmt; 2], facts: &mut Facts, cx: &mut Context) -> Option<Block> {
    let block_bytes = cx.target.l2_bytes * CACHES_PER_BLOCK;
    let second = pair[1].op.is_parallel_loop().then(|| pair[1].free_values())?;
    let (tensor, bytes) =
        pair[0].free_values().into_iter().filter(|it| second.contains(it)).find_map(|it| {
            let ty = &b.values[it].ty;
            Some((
                it,
                ty.static_bytes()
                    .filter(|&bytes| ty.rank() > 1 && bytes >= block_bytes * FEWEST_BLOCKS)?,
            ))
        })?;
    let is_streaming = |stmt: &Stmt| {
        Cost::of(stmt, b.values).cycles <= bytes as f64 * MOST_CYCLES_PER_BYTE
            && !Effects::of(stmt, b.values).may_fail
    };
    pair.into_iter().all(is_streaming).then_some(())?;
    let count = b.values.shape(tensor)[0].as_constant()?;
    let size = (count as usize).div_ceil((bytes / block_bytes).min(MOST_BLOCKS)).next_multiple_of(8)
        as i64;
    let whole = b.axis("row", 0, count);
    let (blocks, rows) = b.split_axis(&whole, size, ["block", "in"]);
    let first = Expr::from(blocks.var) * size;
    let [Some(early), Some(late)] = pair.map(|stmt| Member::of(b, stmt, tensor, &rows, &first))
    else {
        return None;
    };

    // The first band's conclusion moves behind the second band's loops.
    let effects =
        |stmts: &[Stmt]| stmts.iter().map(|it| Effects::of(it, b.values)).collect::<Vec<_>>();
    let conflict = |a: &Effects, c: &Effects| {
        !a.writes.is_disjoint(&c.reads) || !a.writes.is_disjoint(&c.writes)
    };
    let crossed = effects(&late.body.stmts);
    if effects(&early.after.stmts)
        .iter()
        .any(|a| crossed.iter().any(|c| conflict(a, c) || conflict(c, a)))
    {
        return None;
    }
    let count = early.body.stmts.len();
    let body = Block { stmts: [early.body.stmts, late.body.stmts].concat(), ..Block::default() };
    let fused = b.effects(|b| b.effect(Op::For(Box::new(For::new(blocks, Mode::Serial, body)))));
    if Dependences::of(&fused.stmts[0], facts, b.values).against_cut(count).is_some() {
        return None;
    }
    cx.passed(
        pair[1].span,
        format!(
            "shares each {size} rows of `{}` with the loop before",
            b.values.show_operand(tensor)
        ),
    );
    Some(b.effects(|b| {
        [early.before, late.before, fused, early.after, late.after]
            .into_iter()
            .for_each(|it| _ = b.splice(it))
    }))
}

/// A band, as its work on one block of rows and what must come before and after all blocks.
#[derive(Default)]
struct Member {
    before: Block,
    body: Block,
    after: Block,
}

impl Member {
    /// Restricts a band to the `rows` of `tensor` from `first` on.
    fn of(b: &mut Builder, stmt: &Stmt, tensor: Value, rows: &Axis, first: &Expr) -> Option<Self> {
        let mut band = Band::of(stmt).filter(|band| Band::is_rectangular(&band.levels))?;
        let mut var = None;
        band.body.walk(&mut |it| {
            var = var.or(it
                .op
                .access()
                .filter(|it| it.base == tensor)
                .and_then(|it| it.indices[0].as_value()))
        });
        let (var, count) = (var?, b.values.shape(tensor)[0].clone());
        let sweeps_rows = |axis: &Axis| axis.var == var && axis.start.is(0) && axis.end == count;
        let within = Axis { var: b.value(Type::INDEX, b.values[var].name.clone()), ..rows.clone() };
        let row = first + within.var;
        if let Some(level) = band.levels.iter_mut().find(|level| sweeps_rows(&level.axis)) {
            level.axis = within;
            b.substitute([], &mut band.body, var, row);
            return Some(Self { body: b.effects(|b| band.emit(b)), ..Self::default() });
        }

        let Stmt { op: Op::Reduce(combiner, nest), results, .. } = band.body.stmts.first()? else {
            return None;
        };
        let (combiner, mut nest, &[total]) = (*combiner, nest.clone(), &results[..]) else {
            return None;
        };
        let ty = b.values.ty(total);
        let shape: Vec<_> = band.levels.iter().map(|level| level.axis.size()).collect();
        let is_small =
            Type::buffer(ty.elem, &shape[..]).static_bytes() < b.values[tensor].ty.static_bytes();
        let is_plain = ty == Type::scalar(ty.elem.computed_in())
            && shape.iter().all(|it| it.as_constant().is_some());
        let effects = Effects::of(&band.body.stmts[0], b.values);
        (sweeps_rows(&nest.axes[0]) && is_small && is_plain && effects.writes.is_empty())
            .then_some(())?;
        nest.axes[0] = within;
        b.substitute(&mut nest.axes, &mut nest.body, var, row);
        let indices: Vec<_> = band
            .levels
            .iter()
            .map(|level| Expr::from(level.axis.var) - &level.axis.start)
            .collect();
        let mut before = b.block(|b| [b.alloc(ty.elem, shape, false).into()]);
        let partial = before.exit.operands.pop()?.as_value()?;
        let identity = combiner.identity(ty.elem).into();
        before
            .stmts
            .extend(around(b, &band.levels, |b| b.store(partial, indices.clone(), identity)).stmts);
        let body = around(b, &band.levels, |b| {
            let sums =
                [b.emit(Op::Reduce(combiner, nest), ty).into(), b.load(partial, indices.clone())];
            let sum = b.map(combiner.op(), &sums);
            b.store(partial, indices.clone(), sum);
        });
        band.body.stmts[0].op = Op::Load(Access {
            base: partial,
            indices,
            in_bounds: true,
            mask: None,
            streams: false,
        });
        Some(Self { before, body, after: b.effects(|b| band.emit(b)) })
    }
}

/// New loops like `levels`, around what `body` builds in terms of the old ones' variables.
fn around(b: &mut Builder, levels: &[Level], body: impl FnOnce(&mut Builder)) -> Block {
    let band = Band { levels: levels.to_vec(), body: b.effects(body) };
    let mut loops = b.effects(|b| band.emit(b));
    Subst::default().renew_block(&mut loops, None, b.values);
    loops
}
