//! What lifting finds in a function, as data: its stages, how they are linked, and what is left.

mod formula;
mod report;
mod spec;
mod survey;

pub(super) use report::PRINT;

use super::{Context, Pipeline, lift};
use crate::analysis::dependence::Position;
use crate::diag::Span;
use crate::ir::ops::Attr;
use crate::ir::{Block, Combiner, Expr, Func, Module, Value};
use crate::transform::{Fit, Goal, Refusal, normalize_loops};

/// The stages of a function, and the statements that are not stages.
///
/// Names are the user's, without the `%`. A value that has none is `_`, and then the number of
/// its stage if it has one. Where a stage's result is read in place of the buffer that it fills,
/// it has that buffer's name, and is indexed from its own first element.
///
/// ```
/// use torsh_opt::{Context, Lifting, codegen, diag::Source, syntax};
///
/// let text = "func @f(%a: f32[M, K], %b: f32[K, N], %c: mut f32[M, N], %s: mut f32[N]) {
///     for %k in 0..K { for %i in 0..M { for %j in 0..N { %c[%i, %j] += %b[%k, %j] * %a[%i, %k] } } }
///     for %j in 1..N { %s[%j] = sqrt(%s[%j - 1]) }
/// }";
/// let module = syntax::parse(&Source::new("f.tir", text)).unwrap();
/// let context = Context::new(codegen::target_for(None, None).unwrap(), false);
/// let lifting = Lifting::of(&module.funcs[0], &context);
///
/// let stage = &lifting.stages[0];
/// assert_eq!(stage.op.name.as_ref().unwrap().name, "matmul");
/// assert_eq!((stage.stmt_index, stage.out.as_str()), (0, "c"));
/// assert_eq!(stage.ins, ["a", "b", "c"]);
///
/// let left = &lifting.unlifted[0];
/// assert_eq!(left.stmt_index, 1);
/// assert_eq!(left.message, "`%s[%j - 1]` reads what the previous iteration wrote");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Lifting {
    /// The stages, in the order that they run. Other fields refer to them by position.
    pub stages: Vec<RecognizedStage>,
    /// Which stages read the results of which, within one iteration of the loops around them.
    pub links: Vec<Link>,
    /// What the loops that did not lift pass from one iteration to another.
    pub carried: Vec<CarriedState>,
    /// Each loop, branch and call that is left, at any depth, and each other top-level statement
    /// that gave no stage.
    pub unlifted: Vec<Unlifted>,
    /// The function as stages, before any is replaced by a named op. Each [`Value`] here is its.
    pub func: Func,
}

/// One stage: written as one, written as an op on tensors, or lifted from loops.
#[derive(Clone, Debug)]
pub struct RecognizedStage {
    /// What it computes.
    pub op: TensorOpSpec,
    /// The position in the function's body, as given, of the statement that it is or is in.
    pub stmt_index: usize,
    /// The value that it defines, or the buffer that it stores to.
    pub out: String,
    /// What it reads, in the order of [`TensorOpSpec::ins`].
    pub ins: Vec<String>,
    /// The way down to it from that statement. It is empty unless the stage is nested.
    pub path: Vec<Position>,
    /// Where it was written; for a nest, its outermost loop.
    pub span: Span,
}

/// What a stage computes.
#[derive(Clone, Debug)]
pub struct TensorOpSpec {
    /// The axes of the result, and then those that it reduces. A bound may mention an earlier axis.
    pub axes: Vec<AxisSpec>,
    /// Where in the result each element goes.
    pub out: Vec<Expr>,
    /// Each different element or scalar that it reads. The operands of its name come first.
    pub ins: Vec<InputSpec>,
    /// How its first reduction or its scan combines terms. A loop in the body may have its own way.
    pub combiner: Option<Combiner>,
    /// Yields one element, or one term of a scan. For an op written on tensors, it is that op.
    pub body: Block,
    /// The largest op that it is, with any of its producers. Those producers have no name.
    pub name: Option<OpName>,
}

/// One axis of a stage.
#[derive(Clone, Debug)]
pub struct AxisSpec {
    /// The name of its variable.
    pub name: String,
    /// The variable.
    pub var: Value,
    /// Its first value.
    pub start: Expr,
    /// The first value that it does not take.
    pub end: Expr,
    /// How its steps relate.
    pub kind: AxisKind,
}

/// How the steps along an axis relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AxisKind {
    /// Each gives elements of its own.
    Parallel,
    /// They are combined, in any order.
    Reduction,
    /// They are combined in the order written, as those of an argmin are.
    Ordered,
    /// Each gives the combination of the terms so far.
    Scan,
    /// Data decides where each stores, so that some may meet.
    Scatter,
}

/// Something that a stage reads.
#[derive(Clone, Debug, PartialEq)]
pub struct InputSpec {
    /// The tensor, buffer or scalar.
    pub value: Value,
    /// Its index forms: one for each of its axes.
    pub indices: Vec<Expr>,
}

/// The op that a stage is.
#[derive(Clone, Debug)]
pub struct OpName {
    /// The name of an op; or `matvec` or `dot` for those uses of `matmul`, or `map` for any other
    /// elementwise formula.
    pub name: &'static str,
    /// Its operands, in the op's order. The stage may read them only through its parts.
    pub operands: Vec<String>,
    /// Its attributes, apart from those that only the run can tell.
    pub attrs: Vec<(&'static str, Attr)>,
    /// The earlier stages that are parts of it.
    pub parts: Vec<usize>,
    /// How closely the stage is that op.
    pub fit: Fit,
}

/// One stage may read what an earlier one gave. Of those that store to parts of one buffer, the
/// last 64 are linked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    /// The earlier stage.
    pub producer: usize,
    /// The later stage.
    pub consumer: usize,
    /// The name under which the later one reads it.
    pub name: String,
}

/// A buffer or scalar that one iteration of a loop leaves for a later one.
#[derive(Clone, Debug)]
pub struct CarriedState {
    /// Its name.
    pub name: String,
    /// The loop, as a position in [`Lifting::unlifted`].
    pub across: usize,
    /// The stages in the loop that store to it.
    pub writers: Vec<usize>,
    /// The stages in the loop that read it.
    pub readers: Vec<usize>,
}

/// A statement that is not a stage, though it may hold some.
#[derive(Clone, Debug)]
pub struct Unlifted {
    /// The position in the function's body, as given, of the statement that it is or is in.
    pub stmt_index: usize,
    /// The way down to it from that statement.
    pub path: Vec<Position>,
    /// Where it was written.
    pub span: Span,
    /// Why it did not lift.
    pub reason: Reason,
    /// The reason in words.
    pub message: String,
}

/// Why a statement is not a stage.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// It is a `for` loop that must run as written.
    Refused(Refusal),
    /// It is a parallel loop, but around more than one store.
    Imperfect,
    /// It is a `while` loop.
    While,
    /// It is an `if` that is in no stage.
    Branch,
    /// It is a call. `inline` removes those.
    Call,
    /// It only provides memory: an `alloc`, a `const` or a `view`.
    Storage,
    /// It works on single elements, or checks something.
    Scalar,
    /// Its work went into other stages, as an initial value does, or nothing needs it.
    Merged,
}

impl Lifting {
    /// Lifts a copy of a valid function, under the floating-point mode of `cx`.
    pub fn of(func: &Func, cx: &Context) -> Self {
        let mut module = Module { funcs: vec![func.clone()], ..Module::default() };
        let origins = survey::Origins::mark(&mut module.funcs[0]);
        let cx = &mut Context::new(cx.target.clone(), cx.strict);
        let mut run = |passes: &str, module: &mut Module| {
            let outcome = Pipeline::parse(passes).and_then(|passes| passes.run(module, cx));
            outcome.expect("the passes of lifting are registered, and refuse nothing");
            cx.strict
        };
        let strict = run(lift::PREPARE, &mut module);
        let outcomes = normalize_loops(&mut module.funcs[0], strict, Goal::Stages);
        run(lift::FINISH, &mut module);
        survey::survey(module.funcs.remove(0), &origins, outcomes, strict)
    }
}
