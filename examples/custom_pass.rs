//! A whole `torsh-opt`, with one more pass: `cargo run --example custom_pass -- -passes=double`.

use torsh_opt::cli::{self, Streams};
use torsh_opt::ir::{Func, Op, Scalar, ScalarOp};
use torsh_opt::passes::{Context, Pass, Run};

const DOUBLE: Pass = Pass::new("double", "Turn `x + x` into `x * 2`", Run::Func(double));

fn double(func: &mut Func, cx: &mut Context) {
    func.body.walk_mut(&mut |stmt| {
        if let Op::Map(op @ ScalarOp::Add, args) = &mut stmt.op
            && args[0] == args[1]
        {
            *op = ScalarOp::Mul;
            args[1] = Scalar::from_int(func.values.elem(args[0]), 2).into();
            cx.passed(stmt.span, "turned a sum into a product");
        }
    });
}

fn command(args: Vec<std::ffi::OsString>, streams: &mut Streams) -> u8 {
    cli::opt_with(args, streams, &[DOUBLE])
}

fn main() -> std::process::ExitCode {
    cli::main(command)
}

#[test]
fn the_pass_runs_among_the_built_in_ones() {
    let text = "func @main(%x: f32[N]) -> f32[N] { return exp(%x) + exp(%x) }";
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let input = &mut text.as_bytes();
    let mut streams = Streams { input, output: &mut output, errors: &mut errors, color: false };
    let args = ["custom_pass", "-passes=cse,double", "-check-each", "-pass-remarks=double"];
    assert_eq!(command(args.map(Into::into).into(), &mut streams), 0);
    assert!(String::from_utf8(output).unwrap().contains("mul(%0, 2.0)"));
    assert!(String::from_utf8(errors).unwrap().contains("remark: turned a sum into a product"));
}
