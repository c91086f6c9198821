//! Turns `#vector` and `#jam` loops into straight-line code, and reductions into loops that carry
//! accumulators. Inner loops go first, so a register tile is vectorised and then jammed.

mod directed;

use super::loops::find_parallel;
use super::tile_model::{interleave, lanes_for, reduction_lanes};
use super::{Context, Pass, Run};
use crate::analysis::{Facts, Variance};
use crate::ir::*;
use crate::transform::{
    Accumulation, Replica, Rewriter, Rule, accumulate, rewrite, vector_obstacle, widen,
};

pub const PASS: Pass = Pass::new(
    "vectorize",
    "Turn register tiles and reductions into explicit vector code",
    Run::Func(run),
)
.directed(&["loop", "loops", "factor", "func"], directed::run);

/// A marked loop makes at most this many copies of its body at a time, and none past this size.
const MOST_COPIES: i64 = 32;
const MOST_STATEMENTS: usize = 50_000;

/// A reduction with more statements than this keeps a core busy without interleaving.
const LIGHT_BODY: usize = 12;

fn run(func: &mut Func, cx: &mut Context) {
    find_parallel::run(func, cx);
    super::register_tile::run(func, cx);
    rewrite(func, &mut Vectorize { cx, marked: Vec::new() });
}

struct Vectorize<'c> {
    cx: &'c mut Context,
    /// The marked loops around the current statement, outermost first.
    marked: Vec<Marked>,
}

struct Marked {
    /// The lanes of a `#vector` loop that can have them.
    lanes: Option<u16>,
    /// How many iterations run together.
    width: i64,
}

impl Marked {
    fn step(&self) -> i64 {
        self.lanes.unwrap_or(1).into()
    }
}

fn is_marked(each: &For) -> bool {
    matches!(each.mode, Mode::Jam | Mode::Vector) && each.step.is(1)
}

impl Rule for Vectorize<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        if let Op::For(each) = &stmt.op
            && is_marked(each)
        {
            let lanes = (each.mode == Mode::Vector).then(|| self.lanes(each, r.values)).flatten();
            let step = i64::from(lanes.unwrap_or(1));
            let limit = each
                .axis
                .size()
                .constant_limit()
                .filter(|limit| (1..=MOST_COPIES * step).contains(limit));
            self.marked.push(Marked { lanes, width: limit.unwrap_or(step) });
        }
        Some(stmt)
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        match &mut stmt.op {
            Op::Reduce(combiner, nest) => {
                let how = self.accumulation(nest, &r.facts, r.values);
                if let Accumulation::Fast { lanes: Some(lanes), .. } = how {
                    self.cx.passed(
                        stmt.span,
                        format!("vectorised this reduction, {lanes} lanes wide"),
                    );
                }
                let results = accumulate(r, *combiner, nest, how);
                return r.replace(&stmt.results, &results);
            }
            Op::For(each) if is_marked(each) => {
                let marked = self.marked.pop().expect("it was entered");
                let copies = (marked.width as usize).div_ceil(marked.step() as usize);
                let is_possible = marked.lanes.is_some() || each.mode == Mode::Jam;
                if is_possible && each.body.size() * copies <= MOST_STATEMENTS {
                    if let Some(lanes) = marked.lanes {
                        self.cx
                            .passed(stmt.span, format!("vectorised this loop, {lanes} lanes wide"));
                    }
                    return unroll(r, &each.axis, &each.body, &marked);
                }
                each.mode = Mode::Parallel;
            }
            _ => {}
        }
        r.keep(stmt);
    }
}

impl Vectorize<'_> {
    fn lanes(&mut self, each: &For, values: &Values) -> Option<u16> {
        let variance = Variance::of(&[each.axis.var], &each.body);
        if let Some(obstacle) = vector_obstacle(each.axis.var, &each.body, &variance, values) {
            self.cx.missed(obstacle.span, format!("not vectorised: {}", obstacle.reason));
            return None;
        }
        Some(lanes_for(each.axis.var, &each.body, &variance, values, &self.cx.target))
    }

    fn accumulation(&self, nest: &Nest, facts: &Facts, values: &Values) -> Accumulation {
        if self.cx.strict
            && nest.body.exit.operands.iter().any(|&term| values.elem(term).is_float())
        {
            return Accumulation::Exact;
        }
        let has_lanes = self.marked.iter().any(|marked| marked.lanes.is_some());
        let lanes = reduction_lanes(nest, values, &self.cx.target).filter(|_| !has_lanes);
        let copies = self
            .marked
            .iter()
            .map(|marked| (marked.width as usize).div_ceil(marked.step() as usize));
        let copies = copies.product::<usize>()
            * nest.body.exit.operands.len()
            * nest.body.size().div_ceil(LIGHT_BODY).max(1);
        let steps =
            nest.axes.last().map_or(1, |axis| facts.trips(axis)) / i64::from(lanes.unwrap_or(1));
        Accumulation::Fast {
            lanes,
            interleave: interleave(copies, steps),
            fuse_products: self.cx.target.has_fma,
        }
    }
}

/// Appends the iterations of `axis` in lockstep: whole groups of the marked width, and the edge.
fn unroll(b: &mut Builder, axis: &Axis, body: &Block, marked: &Marked) {
    let (size, width) = (axis.size(), marked.width);
    if size.constant_limit().is_some_and(|limit| limit <= 0) {
        return;
    }
    if size.constant_limit() != Some(width) {
        let (groups, within) = b.split_axis(axis, width, ["tile", "in"]);
        let start = &axis.start + Expr::from(groups.var) * width;
        let group = Axis { var: axis.var, end: &start + within.end, start };
        let width = group.size().constant_limit().unwrap_or(width);
        return b.loops(&[groups], Mode::Parallel, |b| {
            unroll(b, &group, body, &Marked { width, ..*marked })
        });
    }
    let together = |b: &mut Builder, count: i64| {
        let replica = |at: i64| {
            let lanes = marked
                .lanes
                .map(|_| marked.step().min(count - at) as u16)
                .filter(|&lanes| lanes > 1);
            Replica { first: &axis.start + at, lanes, mask: None }
        };
        widen(
            b,
            axis.var,
            body,
            &(0..count).step_by(marked.step() as usize).map(replica).collect::<Vec<_>>(),
        );
    };
    let left = match size.as_atom() {
        Some(Atom::Apply(ExprFn::Min, limits))
            if let Some(at) = limits.iter().position(|limit| limit.is(width)) =>
        {
            &limits[1 - at]
        }
        _ if size.is(width) => return together(b, width),
        _ => return one_at_a_time(b, axis, body, marked),
    };
    let whole = b.effects(|b| together(b, width));
    // When tiles are counted off a constant size, what is left for the last is a constant too.
    let is_constant = left.terms().iter().all(|term| term.coefficient % width == 0);
    let edge = b.effects(|b| {
        if !is_constant {
            return one_at_a_time(b, axis, body, marked);
        }
        let count = left.constant_term().rem_euclid(width);
        let is_edge = b.compare(ScalarOp::Gt, left, &0.into());
        let edge = b.effects(|b| together(b, count));
        b.branch(is_edge, edge, Block::default());
    });
    let is_whole = b.compare(ScalarOp::Ge, left, &width.into());
    b.branch(is_whole, whole, edge);
}

/// Appends a loop over the iterations of `axis`, one or one masked vector at a time.
fn one_at_a_time(b: &mut Builder, axis: &Axis, body: &Block, marked: &Marked) {
    let (steps, within) = b.split_axis(axis, marked.step(), ["edge", "in"]);
    let first = &axis.start + Expr::from(steps.var) * marked.step();
    b.loops(&[steps], Mode::Parallel, |b| {
        let mask = marked.lanes.and_then(|lanes| {
            b.compare(ScalarOp::Lt, &Atom::Lanes(lanes).into(), &within.end).as_value()
        });
        widen(b, axis.var, body, &[Replica { first, lanes: marked.lanes, mask }]);
    });
}
