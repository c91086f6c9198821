//! Turns `#vector` and `#jam` loops into straight-line code, and reductions into loops that carry
//! accumulators. Inner loops go first, so a register tile is vectorised and then jammed.

mod directed;

use super::loops::find_parallel;
use super::tile_model::{interleave, lanes_for, reduction_lanes};
use super::{Context, Pass, Run};
use crate::analysis::{Facts, Variance};
use crate::ir::*;
use crate::transform::{
    self, Accumulation, BRAIDED_VECTORS, Replica, Rewriter, Rule, accumulate, is_long_chain,
    narrow_search, rewrite, vector_obstacle, widen, with_spare_iterations,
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

/// Long chains of ops are braided in a reduction that then still takes this many steps.
const BRAIDS_PER_RUN: i64 = 4;

/// Masked loads are slower than others, so this many independent sums keep up with them.
const EDGE_ACCUMULATORS: usize = 4;

/// Without registers for masks, a masked store takes as long as this many scalar statements.
const SCALAR_TAIL: usize = 96;

/// A long recurrence of so few statements would spend much of its time on counting.
const TIGHT_BODY: usize = 8;
const RECURRENCE_COPIES: i64 = 4;
const LONG_RECURRENCE: i64 = 64;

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
    /// How many do at an edge of unknown length, where one vector alone would wait on its sums.
    edge_width: i64,
    /// Whether what is left after the last whole vector is quicker one by one than under a mask.
    has_scalar_tail: bool,
}

impl Marked {
    fn step(&self) -> i64 {
        self.lanes.unwrap_or(1).into()
    }

    fn copies(&self) -> usize {
        (self.width as usize).div_ceil(self.step() as usize)
    }
}

fn is_marked(each: &For) -> bool {
    matches!(each.mode, Mode::Jam | Mode::Vector) && each.step.is(1)
}

/// Whether a long loop carries integers, whose ops are too quick to hide its own.
fn is_tight_recurrence(each: &For, r: &Rewriter) -> bool {
    let is_integer = |it: &Carried| {
        let ty = &r.values[it.param].ty;
        ty.form == Form::Scalar && ty.elem.is_integer()
    };
    !each.carried.is_empty()
        && each.carried.iter().all(is_integer)
        && each.body.size() <= TIGHT_BODY
        && each.body.stmts.iter().all(|it| it.op.blocks().is_empty())
        && each.axis.size().as_constant().is_some_and(|size| size >= LONG_RECURRENCE)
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
            let width = limit.unwrap_or(step);
            let edge_width = (step * EDGE_ACCUMULATORS.div_ceil(self.copies()) as i64)
                .min(width.max(step) / step * step);
            let has_scalar_tail = !self.cx.target.has_mask_registers()
                && each.body.size() * step as usize <= SCALAR_TAIL;
            self.marked.push(Marked { lanes, width, edge_width, has_scalar_tail });
        }
        Some(stmt)
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        match &mut stmt.op {
            Op::Reduce(combiner, nest) => {
                let mut how = self.accumulation(nest, &r.facts, r.values);
                if let Accumulation::Fast { lanes: Some(lanes), interleave, .. } = &mut how
                    && narrow_search(&mut r.b, &r.facts, *combiner, nest, *lanes)
                {
                    self.cx.passed(stmt.span, "stops at the first block that has the position");
                    (*lanes, *interleave) = (self.cx.target.lanes(Elem::I32.bytes()) as u16, 1);
                }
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
                let is_possible = marked.lanes.is_some() || each.mode == Mode::Jam;
                if is_possible && each.body.size() * marked.copies() <= MOST_STATEMENTS {
                    if let Some(lanes) = marked.lanes {
                        self.cx
                            .passed(stmt.span, format!("vectorised this loop, {lanes} lanes wide"));
                    }
                    return unroll(r, &each.axis, &each.body, &marked);
                }
                each.mode = Mode::Parallel;
            }
            Op::For(each)
                if self.marked.is_empty()
                    && is_tight_recurrence(each, r)
                    && let Ok(results) = transform::unroll(r, each, RECURRENCE_COPIES) =>
            {
                self.cx.passed(stmt.span, "unrolled this recurrence, which has no lanes");
                return r.replace(&stmt.results, &results);
            }
            _ => {}
        }
        r.keep(stmt);
    }
}

impl Vectorize<'_> {
    /// How many copies the marked loops make of the current statement.
    fn copies(&self) -> usize {
        self.marked.iter().map(Marked::copies).fold(1, usize::saturating_mul)
    }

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
        let results = self.copies().min(MOST_STATEMENTS) * nest.body.exit.operands.len();
        let copies = results * nest.body.size().div_ceil(LIGHT_BODY).max(1);
        let steps =
            nest.axes.last().map_or(1, |axis| facts.trips(axis)) / i64::from(lanes.unwrap_or(1));
        let is_braided = lanes.is_some()
            && is_long_chain(&nest.body.stmts)
            && steps >= BRAIDS_PER_RUN * BRAIDED_VECTORS as i64
            && 2 * results * BRAIDED_VECTORS <= self.cx.target.vector_registers;
        Accumulation::Fast {
            lanes,
            interleave: interleave(copies, steps).max(if is_braided { BRAIDED_VECTORS } else { 1 }),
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
        _ => return ragged(b, axis, body, marked),
    };
    let whole = b.effects(|b| together(b, width));
    // When tiles are counted off a constant size, what is left for the last is a constant too.
    let is_constant = left.terms().iter().all(|term| term.coefficient % width == 0);
    let edge = b.effects(|b| {
        if !is_constant {
            return ragged(b, axis, body, marked);
        }
        let count = left.constant_term().rem_euclid(width);
        let is_edge = b.compare(ScalarOp::Gt, left, &0.into());
        let edge = b.effects(|b| together(b, count));
        b.branch(is_edge, edge, Block::default());
    });
    let is_whole = b.compare(ScalarOp::Ge, left, &width.into());
    b.branch(is_whole, whole, edge);
}

/// Appends groups of `count` iterations in lockstep, of which the last may run past the end.
fn spare_groups(b: &mut Builder, axis: &Axis, body: &Block, count: i64) {
    let (groups, _) = b.split_axis(axis, count, ["edge", "in"]);
    let first = &axis.start + Expr::from(groups.var) * count;
    let replica = |at: i64| Replica { first: &first + at, lanes: None, mask: None };
    let replicas: Vec<_> = (0..count).map(replica).collect();
    b.loops(&[groups], Mode::Parallel, |b| _ = widen(b, axis.var, body, &replicas));
}

/// Appends the iterations of `axis`, whose number only the run can tell.
fn ragged(b: &mut Builder, axis: &Axis, body: &Block, marked: &Marked) {
    let (size, step) = (axis.size(), marked.step());
    let each = |b: &mut Builder, start: &Expr, count: Expr, lanes: Option<u16>| {
        let steps = b.axis("edge", 0, count);
        let first = start + Expr::from(steps.var) * i64::from(lanes.unwrap_or(1));
        b.loops(&[steps], Mode::Parallel, |b| {
            widen(b, axis.var, body, &[Replica { first, lanes, mask: None }]);
        });
    };
    let Some(lanes) = marked.lanes else {
        return match with_spare_iterations(b, axis, body).filter(|_| marked.width > 2) {
            Some(body) => spare_groups(b, axis, &body, (marked.width * 2 + 1) / 3),
            None => each(b, &axis.start, size, None),
        };
    };
    let masked = |b: &mut Builder, first: Expr, count: Expr, width: i64| {
        let replica = |at: i64| {
            let mask =
                b.compare(ScalarOp::Lt, &Atom::Lanes(lanes).into(), &(&count - at)).as_value();
            Replica { first: &first + at, lanes: marked.lanes, mask }
        };
        let replicas: Vec<_> = (0..width).step_by(step as usize).map(replica).collect();
        widen(b, axis.var, body, &replicas);
    };
    let has_loop = body.any(&mut |stmt| matches!(stmt.op, Op::For(_)));
    if has_loop || marked.width <= step {
        let (groups, within) = b.split_axis(axis, marked.edge_width, ["edge", "in"]);
        let first = &axis.start + Expr::from(groups.var) * marked.edge_width;
        return b
            .loops(&[groups], Mode::Parallel, |b| masked(b, first, within.end, marked.edge_width));
    }
    each(b, &axis.start, size.floor_div(step), Some(lanes));
    let left = size.at_least(0).modulo(step);
    if marked.has_scalar_tail {
        return each(b, &(&axis.end - &left), left, None);
    }
    let has_tail = b.compare(ScalarOp::Gt, &left, &0.into());
    let tail = b.effects(|b| masked(b, &axis.end - &left, left, step));
    b.branch(has_tail, tail, Block::default());
}
