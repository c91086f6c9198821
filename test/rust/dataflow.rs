//! `DataFlowAnalyzer`, and the two reports that show what it finds.

use torsh_opt::analysis::{DataFlow, DataFlowAnalyzer, Definition, StmtId};
use torsh_opt::codegen::target_for;
use torsh_opt::diag::Source;
use torsh_opt::ir::{Module, Op, Value};
use torsh_opt::passes::{Context, Pipeline, Report};
use torsh_opt::syntax;

fn parse(text: &str) -> Module {
    syntax::parse(&Source::new("test.tir", text)).unwrap()
}

fn report(pass: &str, text: &str) -> Report {
    let mut cx = Context::new(target_for(None, None).unwrap(), false);
    cx.source = Some(Source::new("test.tir", text));
    Pipeline::parse(pass).unwrap().run(&mut parse(text), &mut cx).unwrap();
    cx.reports.remove(0)
}

fn value(flow: &DataFlow, name: &str) -> Value {
    flow.values().find(|&x| flow.func().values[x].name.as_deref() == Some(name)).unwrap()
}

/// The statement that defines the value with this name.
fn at(flow: &DataFlow, name: &str) -> StmtId {
    flow.defining(value(flow, name)).unwrap()
}

fn names(flow: &DataFlow, values: impl IntoIterator<Item = Value>) -> String {
    let mut names: Vec<_> =
        values.into_iter().map(|x| flow.func().values.show_operand(x)).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn liveness_follows_branches_back_edges_and_returns() {
    let module = parse(
        "func @f(%a: f32, %b: f32, %c: bool, %late: f32) -> f32 {
           for %i in 0..4 {
             %early = exp(%a)
             %after_last_use = neg(1.0)
             if %c {
               %leaving = neg(%early)
               return %leaving
             } else {
               %staying = neg(%b)
             }
           }
           %outside = neg(%late)
           return %outside
         }",
    );
    let flow = &DataFlowAnalyzer::analyze(&module)[0];
    let live = |name| names(flow, flow.live_variables(at(flow, name)));
    assert_eq!(live("early"), "%a %b %c %late");
    assert_eq!(live("after_last_use"), "%a %b %c %early %late");
    assert_eq!(live("leaving"), "%early");
    assert_eq!(live("staying"), "%a %b %c %late");
    assert_eq!(live("outside"), "%late");
}

#[test]
fn stores_reach_reads_through_branches_and_iterations() {
    let text = "func @f(%x: mut i64[8], %c: bool) {
                  %untouched = %x[0]
                  %x[0] = 1
                  %x[1] = 2
                  %one = %x[0]
                  if %c { %x[0] = 3 }
                  %either = %x[0]
                  if %c { %x[0] = 4 } else { %x[0] = 5 }
                  %both = %x[0]
                  %x[:] = 6
                  for %i in 0..7 {
                    %previous = %x[%i]
                    %x[%i + 1] = 7
                  }
                  %unaffected = %x[0]
                  return
                }";
    let module = parse(text);
    let flow = &DataFlowAnalyzer::analyze(&module)[0];
    let buffer = value(flow, "x");
    let stored = |definition| match definition {
        Definition::Argument => "_".into(),
        Definition::Stmt(id) => match flow.stmt(id).op {
            Op::Store(_, stored) | Op::StoreSlice(_, stored) => {
                flow.func().values.show_operand(stored)
            }
            _ => unreachable!(),
        },
    };
    let reaching = |name| -> String {
        let read = flow.uses(buffer).iter().find(|it| it.stmt == Some(at(flow, name))).unwrap();
        flow.reaching_definitions(buffer, read).into_iter().map(stored).collect()
    };
    let reads = ["untouched", "one", "either", "both", "previous", "unaffected"];
    assert_eq!(reads.map(reaching), ["_", "1", "13", "45", "67", "6"]);
}

#[test]
fn stores_and_scopes_end_availability() {
    let module = parse(
        "func @f(%x: mut f32[2], %c: bool) {
           %first = %x[0]
           %second = %x[1]
           if %c {
             %inner = exp(%first)
             %x[1] = %inner
           }
           %after_branch = neg(%first)
           for %i in 0..2 {
             %in_loop = neg(%second)
             %x[%i] = %in_loop
           }
           return
         }",
    );
    let flow = &DataFlowAnalyzer::analyze(&module)[0];
    let available = |name| {
        let stmts = flow.available_expressions(at(flow, name));
        names(flow, stmts.into_iter().map(|id| flow.stmt(id).result()))
    };
    assert_eq!(available("inner"), "%first %second");
    assert_eq!(available("after_branch"), "%first");
    assert_eq!(available("in_loop"), "%after_branch");
}

#[test]
fn work_is_exact_for_triangles_steps_calls_and_named_ops() {
    let module = parse(
        "func @tetrahedron(%a: mut f64[N, N]) {
           for %i in 0..N { for %j in 0..%i { for %k in 0..%j { %a[%i, %j] += 1.0 } } }
           return
         }
         func @caller(%a: mut f64[10, 10]) {
           for %t in 2..7 step 3 { @tetrahedron(%a) }
           return
         }
         func @lookup(%table: f32[1000, 8], %ids: i64[3]) -> f32[24] {
           return reshape(gather(%table, %ids, axis = 0), shape = [24])
         }",
    );
    let total = |flow: &DataFlow| {
        let work = flow.total_work();
        [&work.flops, &work.bytes].map(|amount| amount.show(&flow.func().values))
    };
    let flows = DataFlowAnalyzer::analyze(&module);
    assert_eq!(total(&flows[0])[0], "0.167*N^3 - 0.5*N^2 + 0.333*N");
    assert_eq!(total(&flows[1])[0], "240");
    assert_eq!(total(&flows[2]), ["0", "216"]);
}

#[test]
fn peak_memory_counts_one_branch_and_what_views_keep() {
    let module = parse(
        "func @f(%x: f32[100], %c: bool) -> f32 {
           %kept = exp(%x)
           %view = reshape(%kept, shape = [10, 10])
           %s = if %c {
             %small = %x[0..10]
             yield sum(%small)
           } else {
             %large = %x[0..50]
             yield sum(%large)
           }
           return %s + sum(%view)
         }",
    );
    let flow = &DataFlowAnalyzer::analyze(&module)[0];
    let peak = flow.peak_memory();
    assert_eq!(peak.bytes.as_constant(), Some(600.0));
    assert_eq!(names(flow, peak.values), "%kept %large");
}

const WASTEFUL: &str =
    "func @main(%x: f32[B, 64], %w: f32[64, 32], %out: mut f32[1]) -> f32[B, 32] {
  %h = matmul(%x, %w)
  %again = matmul(%x, %w)
  %unused = exp(%h)
  %out[0] = 0.0
  for %i in 0..B { %out[0] += %h[%i, 0] }
  return relu(%h) + %again
}";

#[test]
fn the_report_reads_as_text_and_as_json() {
    let Report { text, json } = report("print<dataflow>", WASTEFUL);
    insta::assert_snapshot!("dataflow_text", text);
    insta::assert_snapshot!("dataflow_json", serde_json::to_string_pretty(&json).unwrap());
}

#[test]
fn the_graph_keeps_names_as_text() {
    let text = r#"func @f(%"a\"]; x -> y [\\N &lt;b>": f32[4], %b: mut f32[4]) -> f32 {
                    for %i in 0..4 { %b[%i] = %"a\"]; x -> y [\\N &lt;b>"[%i] }
                    return sum(%b)
                  }"#;
    insta::assert_snapshot!("dataflow_dot", report("dot", text).text);
}
