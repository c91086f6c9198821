//! `CodeGenerationAnalyzer` and `print<codegen>`, for named CPUs.

use crate::opt::opt;
use torsh_opt::codegen::{self, Output};
use torsh_opt::diag::Source;
use torsh_opt::passes::{Bound, CodeCounts, KernelCode};
use torsh_opt::target::Target;
use torsh_opt::{CodeGenerationAnalyzer, syntax};

/// Written in the lowered form, so that no change to a pass changes its code.
const MODULE: &str = "\
func @main(%x: f32[64], %ids: i64[64], %y: mut f32[64]) {
  for %i in 0..8 {
    %v = %x[%i * 8 + lanes(8)] #inbounds
    %y[%i * 8 + lanes(8)] #inbounds = fma(%v, %v, %v)
  }
  for %i in 0..64 {
    %picked = %x[%ids[%i] #inbounds]
    %y[%i] #inbounds = sin(%picked)
  }
  for %i in 0..8 #threads {
    %column = %x[lanes(8) * 8 + %i] #inbounds
    %y[%i * 8 + lanes(8)] #inbounds = %column
  }
  return
}";

const HASWELL: &str =
    "-mcpu=haswell -mtriple=x86_64-linux-gnu -disable-output -passes=print<codegen>";

fn haswell() -> Target {
    codegen::target_for(Some("haswell"), Some("x86_64-linux-gnu")).unwrap()
}

fn analyze(text: &str, target: Target) -> Vec<KernelCode> {
    let source = Source::new("test.tir", text);
    CodeGenerationAnalyzer::new(target).analyze(&syntax::parse(&source).unwrap(), &source).unwrap()
}

fn at_line(kernels: &[KernelCode], line: usize) -> &CodeCounts {
    &kernels.iter().flat_map(|kernel| &kernel.lines).find(|it| it.line == line).unwrap().counts
}

#[test]
fn report() {
    insta::assert_snapshot!(opt(HASWELL, MODULE));
}

#[test]
fn report_as_json() {
    let module = "func @f(%x: f32[N], %i: i64) -> f32 { return exp(%x[%i]) + 1.0 }";
    insta::assert_snapshot!(opt(&format!("{HASWELL} -json"), module));
}

#[test]
fn each_line_has_its_own_counts_on_both_architectures() {
    let arm = codegen::target_for(Some("generic"), Some("aarch64-linux-gnu")).unwrap();
    for (target, bits, fmas) in [(haswell(), 256, 1), (arm, 128, 2)] {
        let kernels = analyze(MODULE, target);
        let product = at_line(&kernels, 4);
        assert_eq!((product.vector_bits, product.fmas), (Some(bits), fmas));
        assert_eq!((product.vector_share(), product.bound), (Some(1.0), Some(Bound::Memory)));
        assert_eq!([7, 8].map(|line| at_line(&kernels, line).bounds_checks), [1, 0]);
        assert_eq!(at_line(&kernels, 8).calls["sin"], 1);
        assert_eq!([3, 11].map(|line| at_line(&kernels, line).gathers > 0), [false, true]);
    }
}

#[test]
fn the_code_is_that_which_is_emitted_without_line_tables() {
    let module = syntax::parse(&Source::new("", MODULE)).unwrap();
    let text =
        String::from_utf8(codegen::emit(&module, &haswell(), Output::Assembly).unwrap()).unwrap();
    let is_instruction = |line: &&str| line.starts_with('\t') && !line.starts_with("\t.");
    let counted: usize = analyze(MODULE, haswell()).iter().map(|it| it.counts.instructions).sum();
    assert_eq!(counted, text.lines().filter(is_instruction).count());
    assert!(!text.contains(".loc"));
}

/// A loop that takes each vector of a buffer through so many `steps`.
fn polynomial(length: usize, steps: usize) -> String {
    let body = (0..steps).fold("%v".to_owned(), |inner, _| format!("fma({inner}, %v, %v)"));
    format!(
        "func @f(%x: mut f32[{length}]) {{
          for %i in 0..{length} step 8 {{
            %v = %x[%i + lanes(8)] #inbounds
            %x[%i + lanes(8)] #inbounds = {body}
          }}
          return
        }}"
    )
}

#[test]
fn the_bound_follows_the_arithmetic_and_the_size_of_the_data() {
    let bound = |length, steps| analyze(&polynomial(length, steps), haswell())[0].counts.bound;
    assert_eq!(bound(1 << 10, 4), Some(Bound::Compute));
    assert_eq!(bound(1 << 24, 4), Some(Bound::Memory));
    assert_eq!(bound(1 << 24, 16), Some(Bound::Compute));
}

#[test]
fn too_many_vectors_spill() {
    let spills = |lanes: usize| {
        let text = format!(
            "func @f(%x: f32[N, {lanes}], %y: mut f32[{lanes}]) {{
              %sum = for %i in 0..N with (%acc = splat(0.0, {lanes})) {{
                yield %acc + %x[%i, lanes({lanes})] #inbounds
              }}
              %y[lanes({lanes})] #inbounds = %sum
              return
            }}"
        );
        analyze(&text, haswell())[0].counts.spills
    };
    assert_eq!([64, 256].map(|lanes| spills(lanes) > 0), [false, true]);
}

#[test]
fn tensor_ops_are_lowered_and_equal_loops_share_a_kernel() {
    let text = "func @f(%x: f32[99]) -> f32[99] {\n %a = -%x\n %b = -%a\n %c = -%b\n return %c }";
    let kernels = analyze(text, haswell());
    assert!(kernels.iter().any(|kernel| kernel.sites.ends_with(&[3, 4])), "{kernels:#?}");
}
