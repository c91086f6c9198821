//! The forms of `tile`, `register-tile` and `parallelize` that are told which loops.

use super::find_parallel::check_independent;
use super::sweep::*;
use crate::diag::{Diagnostic, Result};
use crate::ir::*;
use crate::passes::{Context, Options};
use crate::transform::{Band, Reordering, Rewriter};

/// Unless told otherwise, a few square tiles of any type fit in the first-level cache.
pub const TILE_SIZE: i64 = 32;

/// Unless told otherwise, a register tile has so many rows, each of [`TILE_SIZE`] lanes.
const ROWS: i64 = 4;

const NOT_NESTED: &str = "they are not nested";

/// Splits each loop `%i` into `%i_tile` and `%i_in`, with all of the former outside.
pub fn tile(module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
    let step = Step { verb: "tile", idle: NOT_NESTED, is_top_down: false, run: tile_step };
    step.as_requested(&Request::parse_named(options, cx)?, module, cx, options)
}

/// As [`tile`], with the innermost `%i_in` marked `#vector` and the others `#jam`.
pub fn register_tile(module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
    let verb = "make a register tile at";
    let step = Step { verb, idle: NOT_NESTED, is_top_down: false, run: register_tile_step };
    step.as_requested(&Request::parse_named(options, cx)?, module, cx, options)
}

/// Marks each loop `#threads`.
pub fn parallelize(module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
    let run = |r: &mut Rewriter, stmt: &Stmt, each: &For, _: &Request| {
        check_independent(r, stmt, each.axis.var)?;
        r.effect(Op::For(Box::new(For { mode: Mode::Threads, ..each.clone() })));
        Ok(Some("runs on the thread pool".into()))
    };
    let step =
        Step { verb: "parallelize", idle: "there is nothing to do", is_top_down: false, run };
    step.as_requested(&Request::parse_named(options, cx)?, module, cx, options)
}

fn tile_step(r: &mut Rewriter, stmt: &Stmt, _: &For, request: &Request) -> Outcome {
    let sizes = sizes(stmt, request, r.values, |_| TILE_SIZE)?;
    if sizes.is_empty() {
        return Ok(None);
    }
    let band = Reordering::of(r, stmt, sizes.len())?.tile(r, &sizes, request.strict)?;
    Ok(Some(emit_tiled(r, band)))
}

fn register_tile_step(r: &mut Rewriter, stmt: &Stmt, _: &For, request: &Request) -> Outcome {
    let sizes = sizes(stmt, request, r.values, |is_last| if is_last { TILE_SIZE } else { ROWS })?;
    if sizes.is_empty() {
        return Ok(None);
    }
    if sizes.contains(&None) {
        let reason = Diagnostic::error("another loop lies between its loops");
        return Err(reason.note("help: `interchange` can move it"));
    }
    let mut nest = Reordering::of(r, stmt, sizes.len())?;
    for level in &mut nest.band.levels {
        super::find_parallel::verdict(&nest.dependences, level.axis.var, r.values)?;
        level.mode = Mode::Jam;
    }
    nest.band.levels[sizes.len() - 1].mode = Mode::Vector;
    let band = nest.tile(r, &sizes, request.strict)?;
    Ok(Some(emit_tiled(r, band)))
}

/// The size for each loop of the nest that is named. `default` is told if that is the innermost.
fn sizes(
    stmt: &Stmt,
    request: &Request,
    values: &Values,
    default: impl Fn(bool) -> i64,
) -> Result<Vec<Option<i64>>> {
    let levels = request.levels(stmt, values)?;
    let size = |(at, name): (usize, &Option<usize>)| {
        let given = request.sizes.get((*name)?).or(request.sizes.first());
        Some(given.copied().unwrap_or_else(|| default(at + 1 == levels.len())))
    };
    Ok(levels.iter().enumerate().map(size).collect())
}

/// Appends a band that has been tiled, and says what it now is.
pub fn emit_tiled(b: &mut Builder, band: Band) -> String {
    let message = format!("tiled into {}", show_loops(&band.vars(), b.values));
    band.emit(b);
    message
}
