//! Cuts triangular contractions into rectangles, which register tiles can cover, and thin fringes.
//!
//! One loop of a band, whose variable is in other bounds, is taken in blocks. For one block such a
//! bound sweeps a short range; between those ranges lies a core that all of the block's rows share.

use super::{Context, Pass, Run};
use crate::ir::*;
use crate::transform::{Band, Level, Rewriter, Rule, lower_stages, rewrite};

pub const PASS: Pass = Pass::new(
    "block-triangles",
    "Cut triangular contractions into rectangular cores and thin fringes",
    Run::Func(run),
);

/// Longer blocks share their packed operands among more rows, and shorter ones have less fringe.
/// This is a multiple of the usual heights of a register tile.
const BLOCK: i64 = 72;

/// Bounds beyond this are left alone, so that no arithmetic on them wraps.
const LARGEST_BOUND: i128 = 1 << 40;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    rewrite(func, &mut Triangles { cx });
}

struct Triangles<'c> {
    cx: &'c mut Context,
}

/// What depends on the rows: the range of another level, or that of the reduction in the body.
#[derive(Clone, Copy)]
enum Sloped {
    Level(usize),
    Reduction,
}

impl Rule for Triangles<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        let Some(mut band) = Band::of(&stmt) else { return Some(stmt) };
        let Some((rows, sloped)) = self.find(r, &band) else { return Some(stmt) };
        self.cx
            .passed(stmt.span, format!("cut into rectangles of {BLOCK} rows, and their fringes"));
        let longest =
            r.facts.within(band.levels.iter().map(|level| &level.axis), r.b.values, |facts| {
                facts.interval(&axis_of(&mut band.clone(), sloped).size()).greatest.max(0) as i64
            });
        let blocks = band.split(r, rows, BLOCK, ["block", "row"]);
        let body = r.effects(|b| {
            let row = band.levels[rows].axis.clone();
            let [before, core, after] = cut(axis_of(&mut band, sloped), &row, longest);
            let fringes: Vec<_> = [before, after].into_iter().flatten().collect();
            let core = core.expect("there is always a core");
            match sloped {
                Sloped::Level(_) => fringes
                    .into_iter()
                    .chain([core])
                    .for_each(|part| emit_part(b, &band, sloped, part)),
                Sloped::Reduction => emit_in_two(b, band, core, fringes),
            }
        });
        Band { levels: vec![blocks], body }.emit(r);
        None
    }
}

impl Triangles<'_> {
    /// The level whose variable is in one other range, and that range.
    fn find(&self, r: &mut Rewriter, band: &Band) -> Option<(usize, Sloped)> {
        let is_simple = |stmt: &&Stmt| matches!(stmt.op, Op::Map(..) | Op::Load(_));
        let first = band.body.stmts.iter().find(|stmt| !is_simple(stmt))?;
        let Stmt { op: Op::Reduce(_, nest), results, .. } = first else { return None };
        let vars = band.vars();
        let ranges =
            band.levels.iter().enumerate().map(|(at, level)| (Sloped::Level(at), &level.axis));
        let mentions = |axis: &Axis, var: Value| axis.start.uses(var) || axis.end.uses(var);
        let sloped: Vec<_> = (ranges.chain([(Sloped::Reduction, &nest.axes[0])]))
            .filter(|(_, axis)| vars.iter().any(|&var| mentions(axis, var)))
            .collect();
        let [(sloped, axis)] = sloped[..] else { return None };
        let [rows] = (0..vars.len()).filter(|&at| mentions(axis, vars[at])).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is_tame =
            r.facts.within(band.levels.iter().map(|level| &level.axis), r.b.values, |facts| {
                [&axis.start, &axis.end].iter().all(|bound| {
                    bound
                        .coefficient(vars[rows])
                        .is_some_and(|slope| slope.as_constant().is_some_and(|it| it.abs() <= 2))
                        && facts.interval(bound).magnitude() < LARGEST_BOUND
                })
            });
        let can_gather = matches!(results[..], [total] if {
            let elem = r.values.elem(total);
            elem == elem.computed_in() && !(self.cx.strict && elem.is_float()) && r.values[total].ty.lanes().is_none()
        });
        let is_bounded = |level: &Level| level.axis.size().constant_limit().is_some();
        (is_tame
            && vars.len() > 1
            && band.levels.iter().all(|level| level.mode == Mode::Parallel)
            && band.levels[rows].axis.size().as_constant()? >= 2 * BLOCK
            && (matches!(sloped, Sloped::Level(_))
                || can_gather && band.levels.iter().all(is_bounded)))
        .then_some((rows, sloped))
    }
}

fn axis_of(band: &mut Band, sloped: Sloped) -> &mut Axis {
    match (sloped, &mut band.body.stmts[..]) {
        (Sloped::Level(at), _) => &mut band.levels[at].axis,
        (Sloped::Reduction, stmts) => {
            let nests = stmts.iter_mut().filter_map(|it| {
                if let Op::Reduce(_, nest) = &mut it.op { Some(nest) } else { None }
            });
            &mut nests.into_iter().next().expect("the body has a reduction").axes[0]
        }
    }
}

/// The parts of a range that depends on `row`: before the core, the core, and after it.
fn cut(axis: &Axis, row: &Axis, longest: i64) -> [Option<Axis>; 3] {
    let extreme = |bound: &Expr, greatest: bool| {
        let rises = bound.coefficient(row.var).and_then(|slope| slope.as_constant()) > Some(0);
        bound.replace(row.var, &if rises == greatest { &row.end - 1 } else { row.start.clone() })
    };
    let (start, end) = (extreme(&axis.start, true), extreme(&axis.end, false));
    let part = |start: Expr, end: Expr| Axis { var: axis.var, start, end };
    let has_before = axis.start.uses(row.var);
    [
        has_before.then(|| part(axis.start.clone(), start.at_most(&axis.end))),
        // The limit changes nothing, but tells later passes how long the core can be.
        Some(part(start.clone(), &start + (&end - &start).at_most(longest))),
        axis.end.uses(row.var).then(|| part(end.at_least(&start), axis.end.clone())),
    ]
}

/// Appends a copy of the band, with `part` for its sloped range.
fn emit_part(b: &mut Builder, band: &Band, sloped: Sloped, part: Axis) {
    let mut band = band.clone();
    *axis_of(&mut band, sloped) = part;
    let loops = b.effects(|b| band.emit(b));
    b.splice_copy(&loops, &mut Subst::default());
}

/// Appends a band that reduces the fringes into a buffer, and one that adds the core and goes on.
fn emit_in_two(b: &mut Builder, mut band: Band, core: Axis, fringes: Vec<Axis>) {
    let position = band
        .body
        .stmts
        .iter()
        .position(|it| matches!(it.op, Op::Reduce(..)))
        .expect("it was found");
    let Stmt { op: Op::Reduce(combiner, nest), results, .. } = band.body.stmts[position].clone()
    else {
        unreachable!()
    };
    let (total, ty) = (results[0], b.values.ty(results[0]));
    let limit = |level: &Level| {
        Expr::from(level.axis.size().constant_limit().expect("the levels are bounded"))
    };
    let partial = b.alloc(ty.elem, band.levels.iter().map(limit).collect::<Shape>(), false);
    let indices: Vec<_> =
        band.levels.iter().map(|level| Expr::from(level.axis.var) - &level.axis.start).collect();
    let reduce = |b: &mut Builder, part: Axis| {
        let nest = Nest { axes: [&[part], &nest.axes[1..]].concat(), body: nest.body.clone() };
        let reduction = b.block(|b| [b.emit(Op::Reduce(combiner, nest), ty.clone()).into()]);
        b.splice_copy(&reduction, &mut Subst::default())[0]
    };
    let body = b.effects(|b| {
        b.stmts.extend_from_slice(&band.body.stmts[..position]);
        let sums: Vec<_> = fringes.into_iter().map(|part| reduce(b, part)).collect();
        let sum = sums
            .into_iter()
            .reduce(|x, y| b.map(combiner.op(), &[x, y]))
            .expect("a sloped range has a fringe");
        b.store(partial, indices.clone(), sum);
    });
    let loops = b.effects(|b| Band { levels: band.levels.clone(), body }.emit(b));
    b.splice_copy(&loops, &mut Subst::default());
    let whole = b.effects(|b| {
        let parts = [reduce(b, core), b.load(partial, indices)];
        b.define(&[total], Op::Map(combiner.op(), parts.into()));
    });
    band.body.stmts.splice(position..=position, whole.stmts);
    band.emit(b);
}
