//! Chooses the loops whose iterations become tasks of the thread pool.

use super::loops::{find_parallel, schedule};
use super::{Context, Pass, Run};
use crate::analysis::Cost;
use crate::ir::*;
use crate::transform::{
    Band, Rewriter, Rule, divisible_size, lower_stages, reduce_in_parts, rewrite,
};

pub const PASS: Pass = Pass::new(
    "parallelize",
    "Run parallel loops and long reductions on the thread pool, where that pays",
    Run::Func(run),
)
.directed(&["loop", "loops", "func"], schedule::parallelize);

/// Less work than this is done before other cores could be told of it and fetch its data.
const FEWEST_CYCLES: f64 = 8_000.0;

/// Loops are merged until there are this many tasks for each thread, to balance by.
const TASKS_PER_THREAD: i64 = 8;

/// The least share of the time that threads may be busy, unless no inner loop does better.
const FAIR_BALANCE: f64 = 0.85;

/// A lone reduction is cut into at most this many parts, whatever the number of threads.
const MOST_PARTS: i64 = 64;

fn run(func: &mut Func, cx: &mut Context) {
    find_parallel::run(func, cx);
    lower_stages(func);
    rewrite(func, &mut Parallelize { cx });
}

struct Parallelize<'c> {
    cx: &'c mut Context,
}

impl Rule for Parallelize<'_> {
    fn enter(&mut self, r: &mut Rewriter, mut stmt: Stmt) -> Option<Stmt> {
        if !stmt.op.is_parallel_loop() && !matches!(stmt.op, Op::Reduce(..)) {
            return Some(stmt);
        }
        stmt.op.blocks_mut().iter_mut().for_each(|block| r.apply_replacements(block));
        let Cost { cycles, is_guess, .. } = Cost::of(&stmt, r.values);
        self.cx.found(stmt.span, format!("about {cycles:.0} cycles of work on one core"));
        let is_threaded =
            stmt.any(&mut |inner| matches!(&inner.op, Op::For(each) if each.mode == Mode::Threads));
        match &stmt.op {
            _ if is_threaded => {}
            _ if cycles < FEWEST_CYCLES && !is_guess => {
                self.cx.missed(stmt.span, "left on one thread: it is too little work")
            }
            Op::Reduce(..) => return self.split_reduction(r, stmt, cycles),
            Op::For(each) if each.mode == Mode::Parallel => {
                return self.thread_loops(r, stmt, cycles);
            }
            _ => {}
        }
        r.keep(stmt);
        None
    }
}

impl Parallelize<'_> {
    /// Merges the outer loops of a band into one of tasks, or gives it back if inner ones are better.
    fn thread_loops(&mut self, b: &mut Builder, stmt: Stmt, cycles: f64) -> Option<Stmt> {
        let Some(mut band) = Band::of(&stmt) else { return Some(stmt) };
        let threads = self.cx.threads as i64;
        let (mut count, mut tasks) = (0, 1i64);
        while band.levels.get(count).is_some_and(|level| level.mode == Mode::Parallel)
            && Band::is_rectangular(&band.levels[..=count])
            && tasks < threads * TASKS_PER_THREAD
        {
            // A size that only the run can tell may well be 1, as a batch often is.
            let axis = &band.levels[count].axis;
            tasks =
                tasks.saturating_mul(axis.size().constant_limit().map_or(2, |size| size.max(1)));
            count += 1;
        }
        let is_static =
            band.levels[..count].iter().all(|level| level.axis.size().as_constant().is_some());
        let balance = tasks as f64 / (tasks as u64).next_multiple_of(threads as u64) as f64;
        let has_inner_choice = count == band.levels.len()
            && band.body.any(
                &mut |inner| matches!(&inner.op, Op::For(each) if each.mode == Mode::Parallel),
            )
            && cycles / tasks as f64 >= FEWEST_CYCLES * TASKS_PER_THREAD as f64;
        if is_static && (tasks == 1 || balance < FAIR_BALANCE && has_inner_choice) {
            return Some(stmt);
        }
        self.cx.passed(stmt.span, "runs on the thread pool");
        let task = Band { levels: band.levels[count..].to_vec(), body: band.body.clone() };
        let task = b.effects(|b| task.emit(b));
        let task_cycles: f64 = task.stmts.iter().map(|stmt| Cost::of(stmt, b.values).cycles).sum();
        band.merge(b, count);
        // Where only the run can tell how much work there is, too little must make a single task.
        let group = (FEWEST_CYCLES / task_cycles.max(1.0)) as i64;
        if !is_static && group > 1 {
            let groups = band.split(b, 0, group, ["group", "in"]);
            band.levels.insert(0, groups);
        }
        band.levels[0].mode = Mode::Threads;
        band.emit(b);
        None
    }

    /// Reduces parts of the first axis as tasks, and then their results.
    fn split_reduction(&mut self, r: &mut Rewriter, stmt: Stmt, cycles: f64) -> Option<Stmt> {
        let size = divisible_size(&stmt, r.values, self.cx.strict).unwrap_or(1);
        let parts = ((cycles / FEWEST_CYCLES) as i64).min(MOST_PARTS).min(size);
        if parts < 2 {
            r.keep(stmt);
        } else {
            self.cx.passed(stmt.span, "runs on the thread pool, in parts");
            let length = (size as u64).div_ceil(1 << parts.ilog2()) as i64;
            reduce_in_parts(r, &[stmt], length, Mode::Threads);
        }
        None
    }
}
