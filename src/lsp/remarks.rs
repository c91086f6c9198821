//! What `-O3` makes of a module, as remarks on the loops and tensor ops that the user wrote.

use crate::diag::{Diagnostic, Span};
use crate::ir::{Block, Module, Op, Stmt};
use crate::passes::{Context, Instrument, Pass, Pipeline, RemarkKind};
use crate::target::Target;
use crate::{Fit, Lifting};
use rustc_hash::{FxHashMap, FxHashSet};

/// The passes that have something to say on nearly every line, and nothing on how a loop will run.
const UNHEARD: &[&str] = &[
    "algebra",
    "bufferize",
    "contract",
    "cse",
    "dce",
    "dse",
    "expand",
    "fold",
    "forward",
    "inline",
    "lower",
    "math",
    "plan-memory",
    "precompute",
];

/// The pass that makes a nest a stage. Naming that stage says more than it does.
const LIFTS: &str = "form-stages";

/// Editors slow down with more than these in a file.
const MOST_REMARKS: usize = 1000;

pub struct Remark {
    pub kind: RemarkKind,
    pub pass: &'static str,
    pub diagnostic: Diagnostic,
}

/// The remarks on a valid module, in the order of its text, unless they stop being wanted.
pub fn find(
    mut module: Module,
    target: &Target,
    is_wanted: &dyn Fn() -> bool,
) -> Option<Vec<Remark>> {
    let mut cx = Context::new(target.clone(), false);
    let (mut nests, mut names) = (Nests::default(), FxHashMap::<_, Vec<_>>::default());
    for func in module.funcs.iter().take_while(|_| is_wanted()) {
        nests.add(&func.body, None);
        for stage in Lifting::of(func, &cx).stages {
            let name = stage.op.name.filter(|it| it.name != "map");
            names.entry(stage.span).or_default().extend(name.map(|it| lifted_to(it.name, it.fit)));
        }
    }
    let outcome = Pipeline::level(3).run_with(&mut module, &mut cx, &mut While(is_wanted));
    if !is_wanted() {
        return None;
    }
    if let Err(error) = outcome {
        cx.missed_with(error);
    }

    let mut remarks = Vec::new();
    for (kind, pass, diagnostic) in cx.remarks {
        let named = diagnostic.span.and_then(|span| names.get(&span)).filter(|_| pass == LIFTS);
        let messages = named.filter(|it| !it.is_empty()).cloned();
        if kind != RemarkKind::Analysis && !UNHEARD.contains(&pass) {
            remarks.extend(messages.unwrap_or(vec![diagnostic.message.clone()]).into_iter().map(
                |message| Remark {
                    kind,
                    pass,
                    diagnostic: nests.gather(Diagnostic { message, ..diagnostic.clone() }),
                },
            ));
        }
    }
    // Copies of one statement each say the same.
    let mut said = FxHashSet::default();
    remarks.retain(|it| said.insert((it.diagnostic.span, it.diagnostic.message.clone())));
    remarks.sort_by_key(|it| it.diagnostic.span);
    remarks.truncate(MOST_REMARKS);
    Some(remarks)
}

fn lifted_to(name: &str, fit: Fit) -> String {
    match fit {
        Fit::Exact => format!("lifted to `{name}`"),
        Fit::Close => format!("lifted to a stage with the formula of `{name}`"),
        Fit::Partial => format!("lifted to a stage around `{name}`"),
    }
}

/// Skips the remaining passes once a condition fails.
struct While<'a>(&'a dyn Fn() -> bool);

impl Instrument for While<'_> {
    fn before(&mut self, _: &Pass, _: &Module) -> bool {
        self.0()
    }
}

/// For each statement in a loop, the header of the first loop of the perfect nest around it.
///
/// A pass places a remark at whichever statement its loops were last built from, which after
/// lifting and fusion is often one in the body.
#[derive(Default)]
struct Nests(FxHashMap<Span, Span>);

impl Nests {
    fn add(&mut self, block: &Block, nest: Option<Span>) {
        for stmt in &block.stmts {
            let inner = match nest {
                Some(nest) if !is_loop(stmt) => {
                    self.0.insert(stmt.span, nest);
                    Some(nest)
                }
                Some(nest) if block.stmts.len() == 1 => Some(nest),
                _ => is_loop(stmt).then_some(stmt.span),
            };
            stmt.op.blocks().iter().for_each(|block| self.add(block, inner));
        }
    }

    /// Moves a remark on a statement to its nest. A label keeps the place of a reason.
    fn gather(&self, remark: Diagnostic) -> Diagnostic {
        match remark.span.and_then(|span| Some((span, *self.0.get(&span)?))) {
            Some((span, nest)) => Diagnostic { span: Some(nest), ..remark }.label(span, "here"),
            None => remark,
        }
    }
}

fn is_loop(stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::For(_) | Op::While(_) | Op::Stage(_) | Op::Reduce(..))
}

#[test]
fn the_passes_that_are_named_here_exist() {
    for name in UNHEARD.iter().chain([&LIFTS]) {
        Pass::find(crate::passes::all(), name).unwrap();
    }
}
