//! Policy: one pass a file, the registry that names them, and the `-O` pipelines.
//!
//! Every pass takes any valid module and leaves a valid one that computes the same.

mod algebra;
mod align;
mod bounds;
mod carry;
mod codegen_report;
mod collapse;
mod contract;
mod cse;
mod dce;
mod dse;
mod edges;
mod factor;
mod flatten;
mod flow_report;
mod fold;
mod forward;
mod fuse;
mod fuse_tiles;
mod inline;
mod interleave;
mod invariant_sums;
mod layout_report;
mod licm;
mod lift;
mod loops;
mod lower;
mod math;
mod options;
mod orient;
mod pack;
mod pad;
mod parallelize;
mod permute;
mod pipeline;
mod plan_memory;
mod precompute;
mod prefetch;
mod reciprocal;
mod register_tile;
mod samples;
mod share;
mod siblings;
mod specialize;
pub mod stages;
mod stream;
mod table;
mod tile;
mod tile_model;
mod time_tile;
mod triangles;
mod vectorize;
mod wavefront;
mod winograd;

pub use codegen_report::{Bound, CodeCounts, CodeGenerationAnalyzer, KernelCode, LineCode};
pub use loops::{LoopChange, LoopOptimization, LoopOptimizer};
pub use options::Options;
pub use pipeline::{Instrument, Pipeline};

use crate::diag::{Diagnostic, Result, Severity, Source, Span};
use crate::ir::{Func, Module, Name};
use crate::target::Target;

/// A named rewrite of a module.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// Its name in `-passes=`.
    pub name: &'static str,
    /// What it does, in a line.
    pub description: &'static str,
    /// What it does with no options: it acts wherever that is legal and pays.
    pub run: Run,
    /// The keys of its options.
    pub options: &'static [&'static str],
    /// What it does when it is given some.
    pub directed: Option<Directed>,
}

/// A rewrite as options direct it. Where that is illegal, it is an error.
pub type Directed = fn(&mut Module, &mut Context, &Options) -> Result<()>;

impl Pass {
    /// A pass that has no options.
    pub const fn new(name: &'static str, description: &'static str, run: Run) -> Self {
        Self { name, description, run, options: &[], directed: None }
    }

    /// Gives it options, and what it does with them.
    pub const fn directed(self, options: &'static [&'static str], directed: Directed) -> Self {
        Self { options, directed: Some(directed), ..self }
    }

    /// The pass of a `registry` that has this name.
    pub fn find(registry: &[Pass], name: &str) -> Result<Self> {
        registry.iter().copied().find(|pass| pass.name == name).ok_or_else(|| {
            Diagnostic::error(format!("unknown pass `{name}`"))
                .suggest(name, registry.iter().map(|pass| pass.name))
        })
    }

    /// Whether it only reports, and leaves the module as it is.
    pub fn is_report(&self) -> bool {
        self.name.starts_with("print<") || self.name == flow_report::DOT.name
    }
}

/// What a pass works on.
#[derive(Clone, Copy, Debug)]
pub enum Run {
    /// Each function by itself.
    Func(fn(&mut Func, &mut Context)),
    /// The whole module.
    Module(fn(&mut Module, &mut Context) -> Result<()>),
    /// Other passes, as `-passes=` lists them.
    Passes(&'static str),
}

const DATAFLOW: Pass = Pass::new(
    "dataflow",
    "Run the dataflow passes, in an order in which each helps the next",
    Run::Passes("inline,specialize,fold,cse,forward,fold,algebra,cse,licm,forward,cse,dse"),
);

const LAYOUT: Pass = Pass::new(
    "layout",
    "Give each tensor a buffer, and lay the buffers out to suit their readers",
    Run::Passes("expand,bounds,pack,permute,bufferize,precompute,pad,align,plan-memory"),
);

/// Every pass.
pub fn all() -> &'static [Pass] {
    const ALL: &[Pass] = &[
        DATAFLOW,
        inline::PASS,
        specialize::PASS,
        fold::PASS,
        algebra::PASS,
        cse::PASS,
        dce::PASS,
        dse::PASS,
        forward::PASS,
        licm::PASS,
        flow_report::PRINT,
        flow_report::DOT,
        lift::PASS,
        lift::STAGES,
        lift::NORMALIZE,
        lift::NORMALIZE_FOR_SPEED,
        lift::FORM,
        lift::FORM_FLAT,
        lift::NAME,
        stages::PRINT,
        lower::EXPAND,
        bounds::PASS,
        samples::PASS,
        flatten::PASS,
        fuse::PASS,
        invariant_sums::PASS,
        factor::PASS,
        reciprocal::PASS,
        contract::PASS,
        precompute::PASS,
        lower::BUFFERIZE,
        triangles::PASS,
        time_tile::PASS,
        winograd::PASS,
        share::PASS,
        interleave::PASS,
        fuse_tiles::PASS,
        siblings::PASS,
        wavefront::PASS,
        carry::PASS,
        edges::PASS,
        collapse::PASS,
        loops::FAMILY,
        loops::restructure::PASS,
        loops::unroll::PASS,
        loops::unroll_jam::PASS,
        loops::peel::PASS,
        loops::unswitch::PASS,
        loops::interchange::PASS,
        loops::skew::PASS,
        loops::fission::PASS,
        loops::fuse_loops::PASS,
        loops::find_parallel::PASS,
        loops::report::PRINT,
        register_tile::PASS,
        tile::PASS,
        pack::PASS,
        stream::PASS,
        prefetch::PASS,
        parallelize::PASS,
        math::PASS,
        vectorize::PASS,
        lower::LOWER,
        LAYOUT,
        align::PASS,
        orient::PASS,
        pad::PASS,
        permute::PASS,
        plan_memory::PASS,
        layout_report::PRINT,
        codegen_report::PRINT,
    ];
    ALL
}

/// What a remark reports, as in LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemarkKind {
    /// Something that a pass did.
    Passed,
    /// Something that it left, and why.
    Missed,
    /// Something that it found.
    Analysis,
}

/// What passes are told, and what they report.
#[derive(Clone, Debug)]
pub struct Context {
    /// The CPU to tune for.
    pub target: Target,
    /// Whether floating-point results must have the interpreter's bits.
    pub strict: bool,
    /// How many threads to balance work over. It never changes a result.
    pub threads: usize,
    /// The only function that will be called from outside, if that is known.
    pub entry: Option<Name>,
    /// The module's text, from which reports take line numbers.
    pub source: Option<Source>,
    /// The remarks so far, each with the name of its pass.
    pub remarks: Vec<(RemarkKind, &'static str, Diagnostic)>,
    /// What the `print<…>` passes have reported so far.
    pub reports: Vec<Report>,
    /// The passes that have been started, to run again if one turns out to have a bug.
    pub(crate) started: Vec<(Pass, Options)>,
    pass: &'static str,
}

/// An analysis, for a person and for a program.
#[derive(Clone, Debug)]
pub struct Report {
    /// As it reads in a terminal.
    pub text: String,
    /// The same facts as JSON.
    pub json: serde_json::Value,
}

impl Context {
    /// A context for as many threads as this process may use.
    pub fn new(target: Target, strict: bool) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            target,
            strict,
            threads,
            entry: None,
            source: None,
            remarks: Vec::new(),
            reports: Vec::new(),
            started: Vec::new(),
            pass: "",
        }
    }

    /// Runs a pass as if the caches had the share of their size that its option `cache` gives.
    fn with_scaled_caches(&mut self, options: &Options, run: impl FnOnce(&mut Self)) -> Result<()> {
        let share: f64 = options.get("cache")?.unwrap_or(1.0);
        if !(1.0 / 64.0..=64.0).contains(&share) || options.pairs().count() > 1 {
            return Err(options.error("cache", "must be from 1/64 to 64, and stand alone"));
        }
        let real = self.target.clone();
        for bytes in [&mut self.target.l1_bytes, &mut self.target.l2_bytes] {
            *bytes = (*bytes as f64 * share).ceil() as usize;
        }
        run(self);
        self.target = real;
        Ok(())
    }

    /// Records what the running pass did.
    pub fn passed(&mut self, span: Span, message: impl Into<String>) {
        self.remarks.push((RemarkKind::Passed, self.pass, Diagnostic::remark(span, message)));
    }

    /// Records what the running pass found out.
    pub fn found(&mut self, span: Span, message: impl Into<String>) {
        self.remarks.push((RemarkKind::Analysis, self.pass, Diagnostic::remark(span, message)));
    }

    /// Records what the running pass left, and why.
    pub fn missed(&mut self, span: Span, message: impl Into<String>) {
        self.missed_with(Diagnostic::remark(span, message));
    }

    /// As [`missed`](Self::missed), with labels or notes.
    pub fn missed_with(&mut self, remark: Diagnostic) {
        let remark = Diagnostic { severity: Severity::Remark, ..remark };
        self.remarks.push((RemarkKind::Missed, self.pass, remark));
    }
}
