//! `-check` accepts what rounding explains, and nothing else.

use torsh_opt::data::parse_literal;
use torsh_opt::diag::{Diagnostic, Source, Span};
use torsh_opt::ir::{Elem, Fault};
use torsh_opt::{interp, syntax};

/// What `check` says of compiled code that gave this `outcome` for the `body` on `%x: f32[N]`.
fn verdict(body: &str, x: &str, outcome: Result<(&str, Elem), Diagnostic>) -> String {
    let text = format!("func @main(%x: f32[N]) -> {body}");
    let module = syntax::parse(&Source::new("test.tir", &text)).unwrap();
    let args = [parse_literal(x, Elem::F32).unwrap()];
    let outputs =
        outcome.map(|(text, elem)| vec![("0".into(), parse_literal(text, elem).unwrap())]);
    match interp::check(&module, &module.funcs[0], &args, outputs.as_deref()) {
        Ok(()) => "same".into(),
        Err(error) => error.message,
    }
}

fn accepts(body: &str, x: &str, result: &str, elem: Elem) -> bool {
    let verdict = verdict(body, x, Ok((result, elem)));
    assert!(verdict == "same" || verdict.starts_with("check failed"), "{verdict}");
    verdict == "same"
}

#[test]
fn floats_are_relative_to_the_largest() {
    let double = |result| accepts("f32[N] { return %x * 2.0 }", "[500, 0]", result, Elem::F32);
    assert!(double("[1000.001, 0.001]"));
    assert!(!double("[1000.1, 0]"));
    assert!(!double("[1000, 0.1]"));
    assert!(!double("[1000]"));
}

#[test]
fn nans_and_infinities_stay_in_place() {
    let negate = |result| accepts("f32[N] { return -%x }", "[nan, inf, 1]", result, Elem::F32);
    assert!(negate("[nan, -inf, -1]"));
    for wrong in ["[0, -inf, -1]", "[nan, inf, -1]", "[nan, -inf, nan]", "[nan, -inf, 5]"] {
        assert!(!negate(wrong), "{wrong}");
    }
}

#[test]
fn cancellation_is_explained() {
    let sum = |result| accepts("f32 { return sum(%x) }", "[1e4, 0.01, -1e4]", result, Elem::F32);
    assert!(sum("0.009765625"));
    assert!(!sum("0.1"));
}

#[test]
fn only_a_near_tie_may_tip() {
    let argmax = |x| accepts("i64 { return argmax(%x * 3.0, axis = 0) }", x, "0", Elem::I64);
    assert!(argmax("[1, 1.0000001]"));
    assert!(!argmax("[1, 1.001]"));
}

#[test]
fn large_integers_are_exact() {
    let shifted = |result| accepts("i64 { return shl(N, 60) }", "[0]", result, Elem::I64);
    assert!(shifted("1152921504606846976"));
    assert!(!shifted("1152921504606846977"));
}

#[test]
fn a_difference_is_located() {
    assert_eq!(
        verdict("f32[N] { return %x }", "[1, 2]", Ok(("[1, 3]", Elem::F32))),
        "check failed: output `0` at [1] is 3.0 when compiled, but 2.0 when interpreted"
    );
}

#[test]
fn an_error_on_either_side_is_the_verdict() {
    let second = "f32 { return %x[1] }";
    let stopped = Fault::DivisionByZero.report(0, 0, Span::default());
    assert!(verdict(second, "[1]", Ok(("0", Elem::F32))).contains("out of bounds"));
    assert!(verdict(second, "[1, 2]", Err(stopped)).contains("division by zero"));
}
