//! Tries the loop passes on each nest, and keeps what makes its estimated time shorter.

use super::estimate::cycles;
use super::find_parallel::FindParallel;
use super::schedule::{TILE_SIZE, emit_tiled};
use super::sweep::*;
use super::{fission, interchange, peel, unroll_jam, unswitch};
use crate::ir::*;
use crate::passes::{Context, Pass, Run, fold};
use crate::transform::{Reordering, Rewriter, Rule, pin_local_size_checks, rewrite};

pub const PASS: Pass = Pass::new(
    "restructure",
    "Unswitch, peel, split, interchange, tile and jam each nest, as far as a cost model says it pays",
    Run::Func(run),
);

/// What is tried, in order. The passes of one move are kept or dropped together.
const MOVES: &[&[(&str, Step)]] = &[
    &[("unswitch", unswitch::STEP)],
    &[("peel", peel::STEP)],
    &[("interchange", interchange::STEP)],
    &[("fission", fission::STEP), ("interchange", interchange::STEP)],
    &[("tile", Step { verb: "tile", idle: "", is_top_down: false, run: tile_innermost })],
    &[("unroll-jam", unroll_jam::STEP)],
];

/// A move must leave at most this share of the time, to be worth its code and the model's error.
const WORTHWHILE: f64 = 0.9;

/// Each move copies the nest, so one with more statements is only searched for smaller ones.
const LARGEST_NEST: usize = 1024;

fn run(func: &mut Func, cx: &mut Context) {
    if func.body.any(&mut |stmt| matches!(stmt.op, Op::For(_))) {
        pin_local_size_checks(func);
        forget_offsets(func);
        rewrite(func, &mut Restructure { cx });
    }
}

struct Restructure<'c> {
    cx: &'c mut Context,
}

impl Rule for Restructure<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        if !matches!(&stmt.op, Op::For(each) if each.body.size() <= LARGEST_NEST) {
            return Some(stmt);
        }
        r.apply_replacements(&mut stmt.op.blocks_mut()[0]);
        let results = stmt.results.clone();
        let mut best = r.block(|b| {
            b.stmts.push(stmt);
            results.iter().map(|&result| result.into())
        });
        // The copy has results of its own, so that those of the loop can be replaced.
        Subst::default().renew_block(&mut best, None, r.values);
        let mut least = self.time(r, &best);
        for passes in MOVES {
            let (remarks, own_name) = (self.cx.remarks.len(), self.cx.pass);
            let moved = self.make_move(r, &best, passes);
            self.cx.pass = own_name;
            let Some(moved) = moved else { continue };
            match self.time(r, &moved) {
                time if time < least * WORTHWHILE => (best, least) = (moved, time),
                _ => {
                    self.cx.remarks.truncate(remarks);
                    let names: Vec<_> = passes.iter().map(|pass| pass.0).collect();
                    self.cx.missed(best.exit.span, format!("`{}` would not pay", names.join(",")));
                }
            }
        }
        let yields = r.splice(best);
        r.replace(&results, &yields);
        None
    }
}

impl Restructure<'_> {
    /// What some passes make of a block, unless they leave it as it is.
    fn make_move(
        &mut self,
        r: &mut Rewriter,
        block: &Block,
        passes: &[(&'static str, Step)],
    ) -> Option<Block> {
        let request = Request { strict: self.cx.strict, ..Request::default() };
        let (mut moved, mut changes) = (None, 0);
        for &(name, step) in passes {
            self.cx.pass = name;
            let mut sweep = Sweep::new(step, &request, self.cx);
            moved = Some(on_copy(r, moved.as_ref().unwrap_or(block), &mut sweep));
            changes += sweep.changes;
        }
        moved.filter(|_| changes > 0)
    }

    /// The time that a block would take, once folded and with its parallel loops found.
    fn time(&mut self, r: &mut Rewriter, block: &Block) -> f64 {
        let remarks = self.cx.remarks.len();
        let folded = on_copy(r, block, &mut fold::rule(self.cx));
        let marked = on_copy(r, &folded, &mut FindParallel::new(self.cx));
        self.cx.remarks.truncate(remarks);
        cycles(&marked, &r.facts, r.values, &self.cx.target)
    }
}

/// What a rule makes of a copy of a block that could stand here.
fn on_copy(r: &mut Rewriter, block: &Block, rule: &mut impl Rule) -> Block {
    let mut copy = block.clone();
    Subst::default().renew_block(&mut copy, None, r.values);
    // What the copy's checks teach must not outlast it.
    let scope = r.facts.enter(&Op::While(Default::default()), 0, r.b.values);
    r.rebuild(&mut copy, rule);
    r.facts.leave(scope);
    copy
}

/// Tiles two innermost loops, for when each is the one along which some access is contiguous.
fn tile_innermost(r: &mut Rewriter, stmt: &Stmt, _: &For, request: &Request) -> Outcome {
    if !matches!(Reordering::nest(stmt, r.values)[..], [_, inner] if is_innermost(inner)) {
        return Ok(None);
    }
    let band = Reordering::of(r, stmt, 2)?.tile(r, &[Some(TILE_SIZE); 2], request.strict)?;
    Ok(Some(emit_tiled(r, band)))
}
