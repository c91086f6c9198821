//! Raises plain loops to stages, so that they are scheduled like any tensor op.

use super::{Context, Pass, Run};
use crate::diag::Diagnostic;
use crate::ir::{Func, Values};
use crate::transform::{Goal, Outcome, Refusal, form_stages, name_stages, normalize_loops};

/// The passes before `normalize-loops`, those after it, or all of them.
macro_rules! steps {
    (before) => {
        "fold,cse,forward,fold,cse"
    };
    (after $form:literal) => {
        concat!("forward,fold,cse,", $form, ",forward,cse,dse")
    };
    ($normalize:literal, $form:literal) => {
        concat!(steps!(before), ",", $normalize, ",", steps!(after $form))
    };
}

/// What `lift` runs before it normalises loops, and then before it names stages.
pub const PREPARE: &str = steps!(before);
pub const FINISH: &str = steps!(after "form-flat-stages");

pub const PASS: Pass = Pass::new(
    "lift",
    "Turn loop nests into stages, whatever their spelling, and stages into named ops",
    Run::Passes(concat!(steps!("normalize-loops", "form-flat-stages"), ",name-stages")),
);

pub const STAGES: Pass = Pass::new(
    "lift-stages",
    "The part of `lift` that scheduling needs: no names, and no views for flat indices",
    Run::Passes(steps!("normalize-for-speed", "form-stages")),
);

pub const NORMALIZE: Pass = Pass::new(
    "normalize-loops",
    "Cut loops apart, and make each parallel or a reduction where dependences allow",
    Run::Func(|func, cx| normalize(func, cx, Goal::Stages)),
);

pub const NORMALIZE_FOR_SPEED: Pass = Pass::new(
    "normalize-for-speed",
    "As `normalize-loops`, but sums that share dear work stay in one reduction",
    Run::Func(|func, cx| normalize(func, cx, Goal::Speed)),
);

pub const FORM: Pass = Pass::new(
    "form-stages",
    "Write parallel loops that fill a box of a buffer as a stage",
    Run::Func(|func, cx| form(func, cx, false)),
);

pub const FORM_FLAT: Pass = Pass::new(
    "form-flat-stages",
    "As `form-stages`, and store a view of the stage where one index runs over several axes",
    Run::Func(|func, cx| form(func, cx, true)),
);

pub const NAME: Pass = Pass::new(
    "name-stages",
    "Replace stages by the named ops that mean exactly the same",
    Run::Func(name),
);

fn name(func: &mut Func, cx: &mut Context) {
    for (span, name, is_replaced) in name_stages(func, cx.strict) {
        match is_replaced {
            true => cx.passed(span, format!("this is `{name}`")),
            false => cx.missed(span, format!("this stays a stage: it is not exactly `{name}`")),
        }
    }
}

fn form(func: &mut Func, cx: &mut Context, unflatten: bool) {
    form_stages(func, unflatten).into_iter().for_each(|span| cx.passed(span, "lifted to a stage"))
}

fn normalize(func: &mut Func, cx: &mut Context, goal: Goal) {
    for (span, outcome) in normalize_loops(func, cx.strict, goal) {
        match outcome {
            Outcome::Parallel => cx.passed(span, "this loop is parallel"),
            Outcome::Reduction => cx.passed(span, "this loop is a reduction"),
            Outcome::Ordered => cx.passed(span, "this loop is a reduction in the order written"),
            Outcome::Refused(refusal) => cx.missed_with(explain(&refusal, &func.values).at(span)),
        }
    }
}

fn explain(refusal: &Refusal, values: &Values) -> Diagnostic {
    let remark = Diagnostic::error(format!("not lifted: {}", refusal.describe(values)));
    let Refusal::Dependence { kind, source, sink, .. } = *refusal else { return remark };
    let (later, earlier) = kind.verbs();
    remark
        .label(source, format!("one iteration {earlier} here"))
        .label(sink, format!("what a later one {later} here"))
}
