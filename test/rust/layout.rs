//! `MemoryLayoutOptimizer` and `print<layout>`.

use crate::opt::opt;
use torsh_opt::ir::Elem;
use torsh_opt::{MemoryLayoutOptimizer, OptimizedLayout};

fn parts(layout: OptimizedLayout) -> (usize, usize, usize, Vec<usize>) {
    (layout.original_size, layout.aligned_size, layout.padding, layout.strides)
}

#[test]
fn sizes_round_up_to_the_alignment() {
    let optimizer = MemoryLayoutOptimizer::default();
    assert_eq!([100, 64, 0].map(|size| optimizer.align_size(size).unwrap()), [128, 64, 0]);
    assert_eq!([0, 32, 128].map(|address| optimizer.is_aligned(address)), [true, false, true]);
    assert_eq!(MemoryLayoutOptimizer::new(1).unwrap().align_size(usize::MAX), Ok(usize::MAX));
}

#[test]
fn any_shape_and_element_type_has_a_layout() {
    let optimizer = MemoryLayoutOptimizer::new(32).unwrap();
    assert_eq!(parts(optimizer.optimize_layout(&[]).unwrap()), (4, 32, 28, vec![]));
    assert_eq!(parts(optimizer.optimize_layout(&[0, 5]).unwrap()), (0, 0, 0, vec![5, 1]));
    let halves = optimizer.optimize_layout_for(Elem::F16, &[2, 3, 5]).unwrap();
    assert_eq!(parts(halves), (60, 64, 4, vec![15, 5, 1]));
}

#[test]
fn bad_alignments_and_overflows_are_errors() {
    assert!([0, 3, 96].into_iter().all(|bytes| MemoryLayoutOptimizer::new(bytes).is_err()));
    let optimizer = MemoryLayoutOptimizer::default();
    assert!(optimizer.align_size(usize::MAX).is_err());
    // The count, the bytes and the rounding overflow in turn.
    for shape in [[1 << 40, 1 << 40], [1 << 31, 1 << 31], [1, usize::MAX / 4]] {
        assert!(optimizer.optimize_layout(&shape).unwrap_err().message.contains("overflow"));
    }
}

const MODULE: &str = "\
func @main(%x: f32[10, 20], %rows: f64[N, 3], %n: i64) -> f32[10, 20] {
  %first = alloc() : mut f32[10, 20]
  %second = alloc(align = 256) : mut u8[3, 5, 7]
  %first[0, 0] = 1.0
  for %i in 0..N #threads {
    %scratch = alloc() : mut f64[100]
  }
  %third = alloc() : mut i16[100]
  %y = exp(%x)
  return %y
}";

#[test]
fn report() {
    insta::assert_snapshot!(opt(
        "-passes=print<layout>,layout,print<layout> -disable-output",
        MODULE
    ));
}

#[test]
fn report_as_json() {
    let module = "func @f(%x: f32[N, 3]) {\n %t = alloc() : mut f32[10, 20]\n return\n}";
    insta::assert_snapshot!(opt("-passes=print<layout> -disable-output -json", module));
}
