//! The library as a program that embeds it sees it: `Code`, `Function` and `Arg`.

use torsh_opt::diag::Span;
use torsh_opt::ir::{self, Builder, Elem, Func, Module, ResultType, Type};
use torsh_opt::{Arg, Code, ErrorKind, Function, Settings};

const TOTAL: &str = "func @total(%x: i64[N]) -> i64 { return sum(%x) }";

fn function(text: &str, specializations: usize) -> Function {
    let settings = Settings { specializations, ..Settings::default() };
    Code::parse(text).unwrap().function(None, &settings).unwrap()
}

fn total(function: &Function, count: usize) -> i64 {
    let x: Vec<_> = (1..=count as i64).collect();
    let results = function.call(&mut [Arg::new(&x, &[count]).unwrap()]).unwrap();
    results[0].as_slice::<i64>().unwrap()[0]
}

#[test]
fn new_shapes_stop_compiling_even_when_threads_race() {
    let function = function(TOTAL, 2);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..50).for_each(|n| assert_eq!(total(&function, n), (n * (n + 1) / 2) as i64))
            });
        }
    });
    assert_eq!(function.compilations(), 3);
}

#[test]
fn no_call_compiles_once_the_general_code_is_ready() {
    let function = function(TOTAL, 4);
    function.prepare_general().unwrap();
    assert_eq!([total(&function, 3), total(&function, 4)], [6, 10]);
    assert_eq!(function.compilations(), 1);
}

#[test]
fn a_parameter_that_acts_as_a_size_picks_its_own_code() {
    let text = "func @head(%x: i64[8], %n: i64) -> i64[%n] {
      return stage (%i in 0..%n) { yield %x[%i] }
    }";
    let (function, x, mut results) = (function(text, 2), [1i64, 2, 3, 4, 5, 6, 7, 8], Vec::new());
    for n in [3, 5, 3, 8, 0, 5, 2] {
        let mut args = [Arg::new(&x, &[8]).unwrap(), Arg::scalar(n as i64)];
        function.call_into(&mut args, &mut results).unwrap();
        assert_eq!(results[0].as_slice::<i64>().unwrap(), &x[..n]);
    }
    assert_eq!(function.compilations(), 3);
}

#[test]
fn a_size_that_is_a_parameter_is_checked_in_every_call() {
    let function = function("func @main(%n: i64, %x: i64[%n]) -> i64 { return sum(%x) }", 0);
    let call = |n: i64| function.call(&mut [Arg::scalar(n), Arg::new(&[1i64, 2], &[2]).unwrap()]);
    assert!(call(2).is_ok());
    assert_eq!(call(1000).unwrap_err().kind, ErrorKind::Arguments);
}

#[test]
fn wrong_arguments_are_refused_and_compile_nothing() {
    for specializations in [0, 1] {
        let function = function(TOTAL, specializations);
        let error = function.call(&mut [Arg::new(&[1.0f32], &[1]).unwrap()]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Arguments);
        assert!(error.to_string().contains(TOTAL), "{error}");
        assert_eq!(function.compilations(), 0);
    }
    assert_eq!(
        Arg::new(&[1u8; 5], &[2, 3]).unwrap_err().message,
        "5 elements do not make `u8[2, 3]`"
    );
    let words = torsh_opt::Array::zeros(Elem::I32, &[2]).unwrap();
    assert!(Arg::from_bytes(Elem::I32, &[1], &words.bytes()[1..5]).is_err());
}

#[test]
fn a_shared_slice_is_not_written() {
    let function = function("func @main(%x: mut u8[1]) { %x[0] = 1  return }", 1);
    let error = function.call(&mut [Arg::new(&[0u8], &[1]).unwrap()]).unwrap_err();
    assert!(error.to_string().contains("`%x` is `mut`, but its argument is read-only"));
}

#[test]
fn only_valid_bools_reach_a_slice() {
    let text = "func @main(%x: bool[N], %y: mut bool[N]) { %y[:] = %x  return }";
    let (x, mut y) = ([7u8; 100], [0u8; 100]);
    let from = Arg::from_bytes(Elem::Bool, &[100], &x).unwrap();
    let to = Arg::from_bytes_mut(Elem::Bool, &[100], &mut y).unwrap();
    function(text, 1).call(&mut [from, to]).unwrap();
    assert_eq!(y, [1; 100]);
}

#[test]
fn a_built_module_compiles() {
    let (mut func, span) = (Func { name: "same".into(), ..Func::default() }, Span::default());
    let x = func.values.add(Type::INDEX, Some("x".into()), span);
    func.params.push(x);
    func.results.push(ResultType { elem: Elem::I64, shape: Vec::new() });
    let mut module = Module { funcs: vec![func], ..Module::default() };
    assert!(!ir::verify(&module).is_empty() && Code::from_module(&module).is_err());

    let func = &mut module.funcs[0];
    func.body = Builder::new(&mut func.values, span).block(|_| [x.into()]);
    func.body.exit.returns = true;
    let same = Code::from_module(&module).unwrap().function(None, &Settings::default()).unwrap();
    assert_eq!(same.call(&mut [Arg::scalar(7i64)]).unwrap()[0].to_string(), "7");
}

#[test]
fn the_deepest_nest_compiles_on_a_small_stack() {
    let depth = torsh_opt::syntax::MOST_NESTING - 2;
    let (open, close) = ("if %x > 0 { ".repeat(depth), "} ".repeat(depth));
    let text = format!("func @main(%x: i64) -> i64 {{ {open} return 1 {close} return 0 }}");
    let run = move || {
        let settings = Settings { level: 0, ..Settings::default() };
        let function = Code::parse(&text).unwrap().function(None, &settings).unwrap();
        function.call(&mut [Arg::scalar(5i64)]).unwrap()[0].to_string()
    };
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap();
    assert_eq!(thread.join().unwrap(), "1");
}
