//! The reports of the dataflow analyser: `print<dataflow>`, and the graph that `dot` draws.

mod dot;
mod json;
mod text;

use super::{Context, Pass, Report, Run};
use crate::analysis::*;
use crate::diag::{Result, Source, Span};
use crate::ir::{Access, Fault, Module, Op, Slice, Value};

pub const PRINT: Pass = Pass::new(
    "print<dataflow>",
    "Report each op's work, the flow of values, and the passes that would help",
    Run::Module(print),
);

pub const DOT: Pass =
    Pass::new("dot", "Draw the dataflow graph for Graphviz", Run::Module(dot::draw));

/// How far a report searches for the stores that reach one read, so that it takes linear time.
const MOST_STEPS: usize = 64;

fn print(module: &mut Module, cx: &mut Context) -> Result<()> {
    let flows = DataFlowAnalyzer::analyze(module);
    let views = || flows.iter().map(|flow| View { flow, source: cx.source.as_ref() });
    let (texts, functions): (Vec<_>, Vec<_>) = (views().map(|view| {
        let findings = Findings::of(view.flow);
        (text::function(&view, &findings), json::function(&view, &findings))
    }))
    .unzip();
    let json = serde_json::json!({ "report": "dataflow", "functions": functions });
    cx.reports.push(Report { text: texts.join("\n"), json });
    Ok(())
}

/// The results that take a walk to find, and that both forms of the report show.
struct Findings {
    repeats: Vec<CommonSubexpression>,
    dead: Vec<StmtId>,
    path: CriticalPath,
    peak: PeakMemory,
    advice: Vec<Recommendation>,
    reads: Vec<Read>,
}

impl Findings {
    fn of(flow: &DataFlow) -> Self {
        Self {
            repeats: flow.common_subexpressions(),
            dead: flow.dead_code(),
            path: flow.critical_path(),
            peak: flow.peak_memory(),
            advice: flow.recommendations(),
            reads: reads(flow),
        }
    }
}

/// A read of a buffer, and the writes that reach it unless they are too far to find.
struct Read {
    buffer: Value,
    at: Use,
    reaching: Option<Vec<Definition>>,
}

fn reads(flow: &DataFlow) -> Vec<Read> {
    let buffers = flow.values().filter(|&value| flow.func().values[value].ty.is_buffer());
    let all = buffers.flat_map(|buffer| {
        let read = move |at: &Use| Read {
            buffer,
            at: *at,
            reaching: flow.reaching_within(buffer, at, MOST_STEPS),
        };
        flow.uses(buffer).iter().map(read)
    });
    all.filter(|read| !read.reaching.as_ref().is_some_and(Vec::is_empty)).collect()
}

/// Names the parts of one function. Statements go by their numbers, as in `#3`.
struct View<'a> {
    flow: &'a DataFlow<'a>,
    source: Option<&'a Source>,
}

impl View<'_> {
    /// Whether to show the sets that hold before each op, which are quadratic in all.
    fn is_short(&self) -> bool {
        const MOST_OPS: usize = 500;
        self.flow.stmts().nth(MOST_OPS).is_none()
    }

    fn line(&self, span: Span) -> Option<usize> {
        self.source.map(|source| source.position(span).0)
    }

    /// A value's name, or else the number of the statement that gives it.
    fn value(&self, value: Value) -> String {
        let values = &self.flow.func().values;
        match (&values[value].name, self.flow.defining(value)) {
            (None, Some(id)) => number(id),
            _ => values.show_operand(value),
        }
    }

    fn names(&self, values: impl IntoIterator<Item = Value>) -> Vec<String> {
        values.into_iter().map(|value| self.value(value)).collect()
    }

    /// What a statement is, in a word or two.
    fn op(&self, id: StmtId) -> String {
        match &self.flow.stmt(id).op {
            Op::Map(op, _) => op.name().into(),
            Op::Named(named) => named.def.name.into(),
            Op::Const(_) => "const".into(),
            Op::Alloc(_) => "alloc".into(),
            Op::View(..) => "view".into(),
            Op::Dim(..) => "dim".into(),
            Op::Load(Access { base, .. }) | Op::LoadSlice(Slice { base, .. }) => {
                format!("load {}", self.value(*base))
            }
            Op::Store(Access { base, .. }, _) | Op::StoreSlice(Slice { base, .. }, _) => {
                format!("store {}", self.value(*base))
            }
            Op::Prefetch(..) => "prefetch".into(),
            Op::Check(check) => Fault::CHECKS
                .iter()
                .find(|row| row.0 == check.fault)
                .map_or("check", |row| row.1)
                .into(),
            Op::Splat(..) => "splat".into(),
            Op::Horizontal(by, _) => format!("horizontal_{}", by.op().name()),
            Op::Stage(_) => "stage".into(),
            Op::Reduce(by, _) => format!("reduce {}", by.op().name()),
            Op::For(each) => format!("for {}", self.value(each.axis.var)),
            Op::While(_) => "while".into(),
            Op::If(..) => "if".into(),
            Op::Call(call) => format!("@{}", call.callee),
        }
    }

    /// A statement with the names of its results, as in `%y = matmul`.
    fn label(&self, id: StmtId) -> String {
        let values = &self.flow.func().values;
        let named = self.flow.stmt(id).results.iter().filter(|&&x| values[x].name.is_some());
        match self.names(named.copied()).join(", ").as_str() {
            "" => self.op(id),
            results => format!("{results} = {}", self.op(id)),
        }
    }
}

fn number(id: StmtId) -> String {
    format!("#{}", id.as_u32())
}

fn place(at: &Use) -> String {
    match at.stmt {
        None => "return".into(),
        Some(id) if at.is_exit => format!("end of {}", number(id)),
        Some(id) => number(id),
    }
}

fn origin(definition: &Definition) -> String {
    match definition {
        Definition::Argument => "argument".into(),
        Definition::Stmt(id) => number(*id),
    }
}
