//! `torsh-opt` with passes that are wrong on purpose, and its JSON.

use serde_json::{Value, json};
use torsh_opt::cli::{self, Streams};
use torsh_opt::ir::{Func, Op, ScalarOp};
use torsh_opt::passes::{Context, Pass, Run};

/// The status, the standard output and the standard error of `torsh-opt` with its `own` passes.
fn opt_with(own: &[Pass], flags: &str, text: &str) -> (u8, String, String) {
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let input = &mut text.as_bytes();
    let mut streams = Streams { input, output: &mut output, errors: &mut errors, color: false };
    let args = ["torsh-opt"].into_iter().chain(flags.split(' ')).map(Into::into).collect();
    let status = cli::opt_with(args, &mut streams, own);
    (status, String::from_utf8(output).unwrap(), String::from_utf8(errors).unwrap())
}

/// The standard output of a `torsh-opt` that succeeds.
pub fn opt(flags: &str, text: &str) -> String {
    let (status, output, errors) = opt_with(&[], flags, text);
    assert_eq!(status, 0, "{errors}{output}");
    output
}

fn edit(func: &mut Func, mut edit: impl FnMut(&mut Op)) {
    func.body.walk_mut(&mut |stmt| edit(&mut stmt.op));
}

fn subtract(func: &mut Func, _: &mut Context) {
    edit(func, |op| {
        if let Op::Map(op @ ScalarOp::Add, _) = op {
            *op = ScalarOp::Sub;
        }
    });
}

/// Wrong only for sizes that 4 does not divide.
fn drop_remainders(func: &mut Func, _: &mut Context) {
    edit(func, |op| {
        if let Op::For(each) = op {
            each.axis.end = each.axis.end.floor_div(4) * 4;
        }
    });
}

fn overrun(func: &mut Func, _: &mut Context) {
    edit(func, |op| {
        if let Op::For(each) = op {
            each.axis.end = &each.axis.end + 1;
        }
    });
}

const WRONG: [Pass; 3] = [
    Pass::new("subtract", "", Run::Func(subtract)),
    Pass::new("drop-remainders", "", Run::Func(drop_remainders)),
    Pass::new("overrun", "", Run::Func(overrun)),
];

const TWO_FUNCTIONS: &str = "
func @main(%x: f32) -> f32 { return exp(%x * %x) }
func @other(%x: f32[N], %y: mut f32[N]) {
  for %i in 0..N { %y[%i] += %x[%i] }
  return
}";

#[test]
fn check_each_names_the_first_pass_that_changes_any_function() {
    for (pass, cause) in [
        ("subtract", "output `y` at [0]"),
        ("drop-remainders", "output `y`"),
        ("overrun", "out of bounds"),
    ] {
        let flags = format!("-passes=fold,{pass},cse,subtract -check-each");
        let (status, output, errors) = opt_with(&WRONG, &flags, TWO_FUNCTIONS);
        assert_eq!((status, output.as_str()), (1, ""));
        assert!(errors.contains(&format!("`{pass}` changes the result of `@other`")), "{errors}");
        assert!(errors.contains(cause) && errors.contains("with N = "), "{errors}");
    }
}

#[test]
fn a_pass_cannot_take_the_name_of_another() {
    let (status, _, errors) = opt_with(&[Pass { name: "cse", ..WRONG[0] }], "-S", "");
    assert!(status == 1 && errors.contains("two passes are called `cse`"), "{errors}");
}

#[test]
fn json_holds_everything() {
    let text = "func @main(%x: f32) -> f32 {\n  %y = exp(%x)\n  return %x\n}";
    let flags = "-json -passes=print<dataflow>,dce -pass-remarks=dce -stats -time-passes";
    let object: Value = serde_json::from_str(&opt(flags, text)).unwrap();
    assert_eq!(object["module"], opt("-passes=dce", text));
    assert_eq!(object["reports"][0]["report"], "dataflow");
    let remark = ["pass", "kind", "line"].map(|key| &object["remarks"][0][key]);
    assert_eq!(json!(remark), json!(["dce", "passed", 2]));
    assert_eq!(object["statistics"][0]["removed"], 1);
    assert_eq!(object["timings"][0]["runs"], 1);
    assert_eq!(object["diagnostics"], json!([]));
}

#[test]
fn json_holds_errors_with_and_without_a_place() {
    for (flags, line) in [("-json", json!(1)), ("-json -passes=nothing", Value::Null)] {
        let (status, output, errors) = opt_with(&[], flags, "func @f() -> f32 { return %x }");
        let error = &serde_json::from_str::<Value>(&output).unwrap()["diagnostics"][0];
        assert_eq!((status, errors.as_str()), (1, ""));
        assert_eq!((&error["severity"], &error["line"]), (&json!("error"), &line));
    }
}
