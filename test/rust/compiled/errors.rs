//! Each run-time error has the interpreter's words and place.

use super::*;

#[test]
fn each_axis_of_an_access_is_checked() {
    let twins = Twins::new(
        "func @main(%x: mut f32[M, N], %i: i64, %j: i64) {
          %x[%j, %i] = %x[%i, %j]
          return
        }",
    );
    for [i, j] in [[2, 0], [0, 3], [-1, 0], [1, -1], [0, 2], [i64::MIN, i64::MAX]] {
        twins.fail(&[counting(Elem::F32, &[2, 3]), int(i), int(j)], "out of bounds");
    }
    twins.agree(&[counting(Elem::F32, &[2, 3]), int(1), int(0)]);
}

#[test]
fn checks_fail_as_they_say() {
    let twins = Twins::new(
        "func @main(%a: i64, %b: i64, %c: i64, %d: i64, %e: i64) {
          check_index(2 * lanes(3), %a)
          check_size(%b, 4)
          check_step(%c)
          check_nonempty(%d)
          for %i in 0..0 step %e {}
          return
        }",
    );
    twins.agree(&[5, 4, 1, 1, 1].map(int));
    twins.fail(&[2, 4, 1, 1, 1].map(int), "index 2 is out of bounds");
    twins.fail(&[-1, 4, 1, 1, 1].map(int), "index 0 is out of bounds");
    twins.fail(&[5, 3, 1, 1, 1].map(int), "size mismatch");
    twins.fail(&[5, 4, 0, 1, 1].map(int), "step");
    twins.fail(&[5, 4, 1, 0, 1].map(int), "at least one");
    twins.fail(&[5, 4, 1, 1, -2].map(int), "step");
}

#[test]
fn only_a_real_lane_divides_by_zero() {
    let twins = Twins::new(
        "func @main(%x: mut u32[3], %d: i8) -> i8 {
          for %i in 0..1 { %x[lanes(3)] #inbounds = floordiv(9, %x[lanes(3)] #inbounds) }
          return mod(7, %d)
        }",
    );
    twins.agree(&[array(Elem::U32, "[1, 2, 3]"), array(Elem::I8, "2")]);
    twins.fail(&[array(Elem::U32, "[1, 2, 0]"), array(Elem::I8, "2")], "division by zero");
    twins.fail(&[array(Elem::U32, "[1, 2, 3]"), array(Elem::I8, "0")], "division by zero");
}

#[test]
fn sizes_are_checked_at_calls_and_returns() {
    let twins = Twins::new(
        "func @resize(%a: f32[N + 1], %b: f32[N], %n: i64) -> f32[N] {
          %y = alloc() : mut f32[%n]
          return %y
        }
        func @main(%a: f32[A], %b: f32[B], %n: i64) -> f32[?] {
          return @resize(%a, %b, %n)
        }",
    );
    let args = |a, b, n| [counting(Elem::F32, &[a]), counting(Elem::F32, &[b]), int(n)];
    twins.agree(&args(3, 2, 2));
    twins.agree(&args(0, 0, -5));
    twins.fail(&args(3, 3, 2), "3 is not 2");
    twins.fail(&args(3, 2, 7), "7 is not 2");
}

#[test]
fn a_size_that_is_too_large_is_an_error() {
    let twins = Twins::new(
        "func @main(%m: i64, %n: i64) -> f32[%m, %n] {
          %y = alloc() : mut f32[%m, %n]
          return %y
        }",
    );
    twins.fail(&[1 << 31, 1 << 31].map(int), "overflow");
    twins.fail(&[1 << 49, 0].map(int), "overflow");
    twins.fail(&[1 << 23, 1 << 23].map(int), "out of memory");
    twins.agree(&[1 << 48, 0].map(int));
    twins.agree(&[2, 3].map(int));
}

#[test]
fn copies_of_a_loop_fail_each_at_its_own_line() {
    let twins = Twins::new(
        "func @main(%a: mut f32[A], %b: mut f32[B], %n: i64) {
          for %i in 0..%n { %a[%i] = 1.0 }
          for %i in 0..%n { %b[%i] = 1.0 }
          return
        }",
    );
    for (a, b) in [(2, 5), (5, 2)] {
        twins.fail(&[counting(Elem::F32, &[a]), counting(Elem::F32, &[b]), int(4)], "index 2");
    }
}
