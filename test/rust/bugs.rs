//! What `torsh-opt` says when a pass is broken.

use torsh_opt::cli::{self, Streams};
use torsh_opt::diag::Diagnostic;
use torsh_opt::ir::{Func, Op};
use torsh_opt::passes::{Pass, Run};

const BROKEN: [Pass; 4] = [
    Pass::new("choke", "Panics", Run::Func(|func, _| choke(func))).directed(
        &["on"],
        |module, _, _| {
            module.funcs.iter().for_each(choke);
            Ok(())
        },
    ),
    Pass::new("behead", "Deletes a definition", Run::Func(|func, _| _ = func.body.stmts.remove(0))),
    Pass::new("trip", "Always panics", Run::Func(|_, _| panic!("tripped"))),
    Pass::new(
        "refuse",
        "Gives up halfway",
        Run::Module(|module, _| {
            module.funcs[0].body.stmts.remove(0);
            Err(Diagnostic::error("refused"))
        }),
    ),
];

fn choke(func: &Func) {
    assert!(!func.body.any(&mut |stmt| matches!(stmt.op, Op::Stage(_))), "a stage");
}

/// The exit status and the messages of a command line.
fn run(command: &str) -> (u8, String) {
    let input = &mut "func @main(%x: f32[N]) -> f32[N] { return exp(-%x) }".as_bytes();
    let (output, mut errors) = (&mut std::io::sink(), Vec::new());
    let mut streams = Streams { input, output, errors: &mut errors, color: false };
    let args = command.split_whitespace().map(|word| word.replace('\'', "").into()).collect();
    (cli::opt_with(args, &mut streams, &BROKEN), String::from_utf8(errors).unwrap())
}

/// Checks that `flags` give this first line, and so does the command that the report suggests.
fn assert_reproduces(flags: &str, passes: &str, problem: &str) {
    let (status, report) = run(&format!("torsh-opt {flags}"));
    let command = report.lines().last().unwrap();
    assert!(command.contains(&format!(" -passes='{passes}' ")), "{report}");
    for (status, report) in [(status, report.clone()), run(command)] {
        assert_eq!(status, 101);
        assert!(report.starts_with(&format!("internal error: the pass {problem}")), "{report}");
        let saved = report.lines().last().unwrap().split_whitespace().nth(1).unwrap();
        std::fs::remove_file(saved).unwrap();
    }
}

#[test]
fn a_panic_names_the_pass_and_saves_what_it_was_given() {
    assert_reproduces("-passes=choke,expand,choke,dce", "choke", "`choke` panicked: a stage");
    assert_reproduces("-passes=expand,choke<on=x>", "choke<on=x>", "`choke` panicked: a stage");
}

#[test]
fn an_invalid_module_is_blamed_on_the_pass_that_made_it() {
    let problem = "`behead` left an invalid module";
    for flags in
        ["cse,behead,choke", "behead,trip", "behead,trip -verify-each", "behead -check-each"]
    {
        assert_reproduces(&format!("-passes={flags}"), "behead", problem);
    }
}

#[test]
fn an_error_from_a_pass_is_no_bug() {
    let (status, message) = run("torsh-opt -passes=refuse");
    assert_eq!((status, message.trim()), (1, "error: refused"));
}
