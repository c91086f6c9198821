//! Calls, from inside and from outside: where results go, constants, and the profile.

use super::*;

#[test]
fn results_do_not_overwrite_each_other() {
    let twins = Twins::new(
        "func @main(%x: f32[N], %way: i64) -> (f32[N], f32[N], f32[1, N]) {
          %a = alloc() : mut f32[N]
          %b = alloc() : mut f32[N]
          for %i in 0..N { %a[%i] = %x[%i] * 2.0  %b[%i] = %x[%i] * 3.0 }
          %row = view(%a) : f32[1, N]
          if %way == 0 { return %b, %a, %row }
          if %way == 1 {
            %c = alloc() : mut f32[N]
            for %i in 0..N { %c[%i] = %a[%i] + %b[%i] }
            %own = view(%c) : f32[1, N]
            return %c, %c, %own
          }
          if %way == 2 { return %x, %x, %row }
          return %a, %b, %row
        }",
    );
    (0..4).for_each(|way| twins.agree(&[counting(Elem::F32, &[5]), int(way)]));
}

#[test]
fn each_call_site_keeps_its_own_results() {
    let twins = Twins::new(
        "func @above(%x: i64[N], %limit: i64, %seen: mut i64[]) -> (i64[?], i64) {
          %count = for %i in 0..N with (%so_far = 0) { yield %so_far + i64(%x[%i] > %limit) }
          %y = alloc() : mut i64[%count]
          %next = alloc(offset = 0) : mut i64[]
          for %i in 0..N {
            if %x[%i] > %limit { %y[%next[]] = %x[%i]  %next[] += 1 }
          }
          %seen[] += N
          return %y, %next
        }
        func @main(%x: i64[N], %limit: i64) -> (i64[?], i64[?], i64) {
          %seen = alloc(offset = 0) : mut i64[]
          %first, %count = @above(%x, %limit, %seen)
          %second, %fewer = @above(%first, %limit + 2, %seen)
          for %i in 0..3 {
            %again, %many = @above(%x, %i, %seen)
            %seen[] += %many * dim(%again, 0) * dim(%second, 0)
          }
          return %second, %first, %seen[] + %count + %fewer
        }",
    );
    [2, 0, 9, 5]
        .into_iter()
        .for_each(|limit| twins.agree(&[counting(Elem::I64, &[7]), int(limit)]));
}

#[test]
fn init_functions_may_build_on_each_other() {
    Twins::new(
        "func @squares() -> (f32[3], f32[3], f32[2], i8) {
          %base = const([1.0, 2.0, 3.0]) : f32[3]
          %y = alloc() : mut f32[3]
          for %i in 0..3 #threads { %y[%i] = %base[%i] * %base[%i] }
          %unused = alloc() : mut f32[2]
          return %y, %base, %unused, -3
        }
        func @sums() -> f32[3] {
          %squares = const(init = @squares, result = 0) : f32[3]
          %base = const(init = @squares, result = 1) : f32[3]
          %y = alloc() : mut f32[3]
          for %i in 0..3 { %y[%i] = %squares[%i] + %base[%i] }
          return %y
        }
        func @main() -> (f32[3], f32[3], i8) {
          %sums = const(init = @sums, result = 0) : f32[3]
          %squares = const(init = @squares, result = 0) : f32[3]
          %small = const(init = @squares, result = 3) : i8
          return %sums, %squares, %small
        }",
    )
    .agree(&[]);
}

const DOUBLE: &str = "
    func @main(%x: f32[N], %n: i64) -> (f32[N], f32[?]) {
      %y = alloc(zeroed = false) : mut f32[N]
      for %i in 0..N { %y[%i] = 2.0 * %x[%i] }
      %z = alloc() : mut f32[%n]
      for %i in 0..%n { %z[%i] = f32(%n) }
      return %y, %z
    }";

#[test]
fn a_warm_call_reuses_its_results_but_not_a_clone_of_them() {
    let program = Twins::new(DOUBLE).program;
    let mut results = vec![int(1)];
    let addresses = |results: &[Array]| [0, 1].map(|at| results[at].bytes().as_ptr());
    program.call_into(&mut [counting(Elem::F32, &[3]), int(2)], &mut results).unwrap();
    let first = addresses(&results);
    program.call_into(&mut [counting(Elem::F32, &[3]), int(2)], &mut results).unwrap();
    assert_eq!(addresses(&results), first);

    let mut args = [results[0].clone(), int(1)];
    program.call_into(&mut args, &mut results).unwrap();
    assert_eq!(args[0].bytes(), array(Elem::F32, "[2, 4, 6]").bytes());
    assert_eq!(results[0].bytes(), array(Elem::F32, "[4, 8, 12]").bytes());
    assert_eq!(results[1].bytes(), array(Elem::F32, "[1]").bytes());
}

#[test]
fn arguments_are_checked_after_a_good_call_too() {
    let twins = Twins::new(DOUBLE);
    twins.agree(&[counting(Elem::F32, &[3]), int(2)]);
    for x in [counting(Elem::I32, &[3]), counting(Elem::F32, &[3, 1])] {
        twins.fail(&[x, int(2)], "%x");
    }
    twins.fail(&[counting(Elem::F32, &[3])], "argument");
}

#[test]
fn the_profile_counts_each_statement_that_does_work() {
    let options = Options { target: host(), threads: None, profile: true };
    let program = Program::new(&parse(DOUBLE), "main", &options).unwrap();
    for _ in 0..3 {
        program.call(&mut [counting(Elem::F32, &[999]), int(999)]).unwrap();
    }
    let profile = program.profile();
    let counts: Vec<_> = profile.iter().map(|time| (time.index, time.calls)).collect();
    assert_eq!(counts, [(1, 3), (2, 3), (3, 3)]);
    assert!(profile[0].seconds > 0.0);
}

#[test]
fn what_cannot_run_here_is_refused() {
    let refusal = |text, target| {
        let options = Options { target, threads: None, profile: false };
        Program::new(&parse(text), "main", &options).unwrap_err().message
    };
    let future = Target { features: host().features + ",+teleport", ..host() };
    assert!(refusal(DOUBLE, future).contains("cannot run"));
    assert!(refusal("func @main(%x: f32[2]) -> f32[2] { return -%x }", host()).contains("lowered"));
}
