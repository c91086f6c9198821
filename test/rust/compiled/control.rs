//! Loops, branches and early returns, and the kernels that loops are outlined into.

use super::*;

#[test]
fn loops_visit_the_right_values_even_when_their_size_overflows() {
    let twins = Twins::new(
        "func @main(%start: i64, %end: i64, %by: i64) -> (i64, i64) {
          %forward = for %i in %start..%end step %by with (%hash = 7) { yield %hash * 31 + %i }
          %backward = for %i in %start..%end step %by reverse with (%hash = 7) { yield %hash * 31 + %i }
          return %forward, %backward
        }",
    );
    let (least, most) = (i64::MIN, i64::MAX);
    #[rustfmt::skip]
    let cases = [
        [0, 10, 1], [-5, 6, 3], [0, 9, 3], [4, 4, 1], [9, 2, 2], [most, least, 1], [most - 3, most, 2],
        [least, most, 1 << 61], [least, most, most], [least, least + 2, 1], [-3, most, most],
    ];
    cases.into_iter().for_each(|args| twins.agree(&args.map(int)));
}

#[test]
fn carried_values_may_trade_places_and_leave_a_kernel() {
    let twins = Twins::new(
        "func @main(%x: f32[6], %n: i64, %out: mut f32[2, 6]) -> bool {
          %start = %x[lanes(6)] #inbounds
          %big = %start > 3.0
          %p, %q, %odd = for %i in 0..%n with (%a = %start, %b = splat(1.0, 6), %flag = false) {
            yield %b, select(%big, %a + %b, %a), !%flag
          }
          %out[0, lanes(6)] #inbounds = %p
          %out[1, lanes(6)] #inbounds = %q
          return %odd
        }",
    );
    for trips in [0, 1, 6] {
        twins.agree(&[counting(Elem::F32, &[6]), int(trips), counting(Elem::F32, &[2, 6])]);
    }
}

#[test]
fn a_return_leaves_every_loop_around_it() {
    let twins = Twins::new(
        "func @main(%x: i64[M, N], %wanted: i64) -> (i64, i64) {
          %tries = alloc() : mut i64[]
          while %tries[] < 2 {
            for %i in 0..M {
              for %j in 0..N {
                if %x[%i, %j] == %wanted + %tries[] { return %i, %j }
              }
            }
            %tries[] += 1
          }
          if %wanted < 0 {
            for %i in 0..M { return -1, %i }
            return -2, 0
          } else {
            return -3, %tries
          }
        }",
    );
    for (rows, wanted) in [(3, 7), (3, 0), (3, 99), (3, -9), (0, -9)] {
        twins.agree(&[counting(Elem::I64, &[rows, 4]), int(wanted)]);
    }
}

#[test]
fn an_if_yields_the_contents_of_a_tensor_of_any_size() {
    let twins = Twins::new(
        "func @main(%x: mut f32[N], %n: i64) -> (f32[?], f32) {
          %y = if %n < 0 { yield %x } else if %n == 0 {
            %pair = const([7.0, 8.0]) : f32[2]
            yield %pair
          } else {
            %made = alloc() : mut f32[%n]
            %made[%n - 1] = 5.0
            yield %made
          }
          %x[0] = -1.0
          %sum = for %i in 0..dim(%y, 0) with (%total = 0.0) { yield %total + %y[%i] }
          return %y, %sum
        }",
    );
    for n in [-1, 0, 3, 5000, 2, -1] {
        twins.agree(&[counting(Elem::F32, &[4]), int(n)]);
    }
}

#[test]
fn an_alloc_is_zeroed_each_time_wherever_it_lives() {
    let twins = Twins::new(
        "func @main(%n: i64) -> i64 {
          %outer = alloc(offset = 0) : mut i64[16]
          for %i in 0..%n {
            %stack = alloc() : mut i64[4]
            %large = alloc() : mut i64[1000]
            %grown = alloc() : mut i64[%i * 50 + 4]
            %framed = alloc(offset = 128) : mut i64[8]
            %beside = alloc(offset = 192) : mut i64[8]
            %at = mod(%i, 4)
            %stack[%at] += 1
            %large[%at] += 10
            %grown[%at] += 100
            %framed[%at] += 1000
            %beside[%at] += 10000
            %outer[%at] += %stack[1] + %large[1] + %grown[1] + %framed[1] + %beside[1]
          }
          return %outer[0] + %outer[1]
        }",
    );
    [9, 3].into_iter().for_each(|n| twins.agree(&[int(n)]));
}

#[test]
fn sizes_below_zero_are_empty() {
    let twins = Twins::new(
        "func @main(%x: f32[N + 2]) -> (f32[N, 3], i64, i64, f32) {
          %y = alloc() : mut f32[N, 3]
          return %y, N, dim(%y, 0), %x[floordiv(N, 3) + 1] + %x[mod(N, 3) - 2 * mod(N, 2)]
        }",
    );
    [1, 2, 4].into_iter().for_each(|extent| twins.agree(&[counting(Elem::F32, &[extent])]));
}

#[test]
fn a_function_too_long_to_optimise_still_runs() {
    let step = |n| format!("for %i in 0..N {{ %x[%i] = %x[%i] * {} + {n} }}\n", n % 3);
    let steps: String = (0..50).map(step).collect();
    let twins = Twins::new(&format!(
        "func @main(%x: mut i32[N], %h: mut f16[5]) {{
          {steps}
          %h[lanes(5)] #inbounds = max(%h[4 - lanes(5)] #inbounds, 2.0) * 0.1
          return
        }}"
    ));
    twins.agree(&[counting(Elem::I32, &[5]), counting(Elem::F16, &[5])]);
}
