//! `#threads` loops, and calls from several threads at once.

use super::*;

/// Each row has scratch of every kind, a call, and a loop of its own that is marked `#threads`.
const ROWS: &str = "
    func @total(%row: i64[N]) -> i64 {
      %copy = alloc(offset = 0) : mut i64[32]
      for %j in 0..N #threads { %copy[%j] = %row[%j] }
      return for %j in 0..32 with (%sum = 0) { yield %sum + %copy[%j] }
    }
    func @main(%x: i64[M, N], %picks: i64[M]) -> i64[M] {
      %y = alloc() : mut i64[M]
      for %i in 0..M #threads {
        %framed = alloc(offset = 0) : mut i64[32]
        %grown = alloc() : mut i64[N]
        for %j in 0..N #threads {
          %inner = alloc(offset = 0) : mut i64[1]
          %inner[0] += %x[%i, %j]
          %framed[%j] += %inner[0]
          %grown[%j] += %inner[0] * %i
        }
        %y[%i] += @total(%grown) + %framed[%picks[%i]]
      }
      return %y
    }";

/// Arguments for [`ROWS`], in which the rows that `fails` picks are out of bounds.
fn rows(count: usize, fails: impl Fn(usize) -> bool) -> [Array; 2] {
    let pick = |row: usize| (if fails(row) { 100 + row } else { row % 8 } as i64).into();
    [counting(Elem::I64, &[count, 8]), Array::from_fn(Elem::I64, &[count], pick).unwrap()]
}

#[test]
fn each_iteration_runs_once_on_any_number_of_threads() {
    for threads in [1, 2, 7] {
        let twins = Twins::on(ROWS, host(), threads);
        [0, 1, 2, 5, 203].into_iter().for_each(|count| twins.agree(&rows(count, |_| false)));
    }
}

#[test]
fn tasks_follow_the_bounds_and_step() {
    let twins = Twins::new(
        "func @main(%y: mut i64[40], %start: i64, %by: i64) {
          for %t in 0..3 {
            for %i in %start + %t..37 step %by reverse #threads { %y[%i] += %i * %t }
          }
          return
        }",
    );
    for (start, by) in [(0, 1), (3, 4), (50, 2)] {
        twins.agree(&[counting(Elem::I64, &[40]), int(start), int(by)]);
    }
    twins.fail(&[counting(Elem::I64, &[40]), int(0), int(0)], "step");
}

#[test]
fn the_lowest_failure_is_reported() {
    let twins = Twins::on(ROWS, host(), 4);
    for first in [0, 49, 50, 120, 199] {
        twins.fail(&rows(200, |row| row >= first), &format!("index {}", 100 + first));
    }
    twins.agree(&rows(200, |_| false));
}

#[test]
fn calls_from_several_threads_keep_apart() {
    let twins = Twins::new(ROWS);
    let cases = [rows(40, |_| false), rows(9, |_| false), rows(40, |row| row % 13 == 12)];
    let cases = cases.map(|args| (twins.compare(&args), args));
    std::thread::scope(|scope| {
        for thread in 0..6 {
            let (cases, program) = (&cases, &twins.program);
            scope.spawn(move || {
                for (wanted, args) in cases.iter().cycle().skip(thread).take(600) {
                    assert_eq!(outcome(args, |args| program.call(args)), *wanted);
                }
            });
        }
    });
}

#[test]
#[allow(unsafe_code)]
fn the_child_of_a_fork_starts_workers_of_its_own() {
    let (twins, args) = (Twins::on(ROWS, host(), 3), rows(40, |_| false));
    let wanted = twins.compare(&args);
    let mut status = -1;
    // SAFETY: the child takes no lock but the allocator's, which a fork leaves usable, and it ends
    // without running destructors.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let is_right = outcome(&args, |args| twins.program.call(args)) == wanted;
            let threads = std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count);
            libc::_exit(if is_right && threads == 3 { 0 } else { 1 });
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
}
