//! The family `loop`, and the same as a library type that tells what it did.

use super::sweep::axes;
use crate::codegen::target_for;
use crate::diag::{Result, Span};
use crate::ir::{Module, Name};
use crate::passes::{Context, Pass, Pipeline, RemarkKind, Run};
use crate::target::Target;
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

pub const FAMILY: Pass = Pass::new(
    "loop",
    "Run the loop passes, choosing for each nest those that a cost model says pay",
    Run::Passes(
        "restructure,fold,bounds,find-parallel,fuse-loops,cse,forward,register-tile,tile,\
         parallelize,vectorize,fold,licm,unroll,fold,cse,dce",
    ),
);

/// The passes of the family that only tidy up after the others.
const TIDYING: [&str; 6] = ["fold", "bounds", "cse", "forward", "licm", "dce"];

/// Runs the `loop` family of passes.
///
/// ```
/// use torsh_opt::{diag::Source, passes::LoopOptimizer, syntax};
///
/// let text = "func @clear(%x: mut f32[N, N]) {
///   for %j in 0..N { for %i in 0..N { %x[%i, %j] = 0.0 } }
///   return
/// }";
/// let mut module = syntax::parse(&Source::new("clear.tir", text)).unwrap();
/// let done = LoopOptimizer::new().optimize_loops(&mut module)?;
/// assert_eq!((done.changes[0].pass, &*done.changes[0].name), ("interchange", "j"));
/// # Ok::<(), torsh_opt::diag::Diagnostic>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LoopOptimizer {
    /// The CPU to tune for, if not this one.
    pub target: Option<Target>,
    /// Whether floating-point results must keep the interpreter's bits.
    pub strict: bool,
}

/// What [`LoopOptimizer::optimize_loops`] did.
#[derive(Clone, Debug)]
pub struct LoopOptimization {
    /// The changes, in the order made.
    pub changes: Vec<LoopChange>,
    /// How long it took.
    pub time: Duration,
}

/// One thing that was done to one loop.
#[derive(Clone, Debug)]
pub struct LoopChange {
    /// The function.
    pub func: Name,
    /// The variable of the loop, as it was written. Loops made from it count as that loop.
    pub name: Name,
    /// Where it was written.
    pub span: Span,
    /// The pass that did it, such as `interchange`.
    pub pass: &'static str,
    /// What was done, in words.
    pub description: String,
}

impl LoopOptimizer {
    /// An optimiser for this CPU, which may reorder floating-point sums.
    pub fn new() -> Self {
        Self::default()
    }

    /// Optimises the loops of a valid module.
    pub fn optimize_loops(&self, module: &mut Module) -> Result<LoopOptimization> {
        let start = Instant::now();
        let mut loops = FxHashMap::default();
        for func in &module.funcs {
            func.body.walk(&mut |stmt| {
                if let Some(axis) = axes(&stmt.op).first() {
                    let name = func.values[axis.var].name.clone().unwrap_or_default();
                    loops.entry(stmt.span).or_insert((func.name.clone(), name));
                }
            });
        }
        let target = self.target.clone().map_or_else(|| target_for(None, None), Ok)?;
        let mut cx = Context::new(target, self.strict);
        Pipeline::parse(FAMILY.name)?.run(module, &mut cx)?;
        let done = cx
            .remarks
            .into_iter()
            .filter(|it| it.0 == RemarkKind::Passed && !TIDYING.contains(&it.1));
        let changes = done.filter_map(|(_, pass, remark)| {
            let span = remark.span?;
            let (func, name) = loops.get(&span)?.clone();
            Some(LoopChange { func, name, span, pass, description: remark.message })
        });
        Ok(LoopOptimization { changes: changes.collect(), time: start.elapsed() })
    }
}
