//! Raises plain loops to stages, so that they are scheduled like any tensor op.

use super::{Context, Pass, Run};
use crate::analysis::dependence::Kind;
use crate::diag::Diagnostic;
use crate::ir::{Func, Values};
use crate::transform::{Outcome, Refusal, form_stages, normalize_loops};

pub const PASS: Pass = Pass::new(
    "lift",
    "Turn loop nests into stages, whatever their spelling",
    Run::Passes(
        "fold,cse,forward,fold,cse,normalize-loops,forward,fold,cse,form-stages,forward,dse",
    ),
);

pub const NORMALIZE: Pass = Pass::new(
    "normalize-loops",
    "Cut loops apart, and make each parallel or a reduction where dependences allow",
    Run::Func(normalize),
);

pub const FORM: Pass = Pass::new(
    "form-stages",
    "Write parallel loops that fill a box of a buffer as a stage",
    Run::Func(|func, cx| {
        form_stages(func).into_iter().for_each(|span| cx.passed(span, "lifted to a stage"))
    }),
);

fn normalize(func: &mut Func, cx: &mut Context) {
    for (span, outcome) in normalize_loops(func, cx.strict) {
        match outcome {
            Outcome::Parallel => cx.passed(span, "this loop is parallel"),
            Outcome::Reduction => cx.passed(span, "this loop is a reduction"),
            Outcome::Refused(refusal) => cx.missed_with(explain(&refusal, &func.values).at(span)),
        }
    }
}

fn explain(refusal: &Refusal, values: &Values) -> Diagnostic {
    let because = |reason: &str| Diagnostic::error(format!("not lifted: {reason}"));
    match *refusal {
        Refusal::Dependence { kind, buffer, source, sink } => {
            let (earlier, later) = match kind {
                Kind::Flow => ("stored", "reads"),
                Kind::Anti => ("read", "overwrites"),
                Kind::Output => ("stored", "overwrites"),
            };
            let buffer = values.show_operand(buffer);
            because(&format!(
                "it {later} elements of `{buffer}` that an earlier iteration {earlier}"
            ))
            .label(source, format!("one iteration {earlier} here"))
            .label(sink, format!("what a later one {later} here"))
        }
        Refusal::Recurrence(value) => {
            because(&format!("`{}` must be computed in order", values.show_operand(value)))
        }
        Refusal::Returns => because("it may return"),
        Refusal::UnknownStep => because("its trip count is not a plain expression"),
        Refusal::Scheduled => because("it is scheduled already"),
        Refusal::TooLarge => because("it is too large to analyse"),
    }
}
