//! Policy: one pass a file, the registry that names them, and the `-O` pipelines.
//!
//! Every pass takes any valid module and leaves a valid one that computes the same.

mod bounds;
mod contract;
mod cse;
mod dce;
mod fold;
mod fuse;
mod inline;
mod lower;
mod pack;
mod parallelize;
mod pipeline;
mod plan_memory;
mod precompute;
mod register_tile;
mod tile;
mod tile_model;
mod vectorize;

pub use pipeline::{Instrument, Pipeline};

use crate::diag::{Diagnostic, Result, Span};
use crate::ir::{Func, Module, Name};
use crate::target::Target;

/// A named rewrite of a module.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// Its name in `-passes=`.
    pub name: &'static str,
    /// What it does, in a line.
    pub description: &'static str,
    /// The rewrite.
    pub run: Run,
}

/// What a pass works on.
#[derive(Clone, Copy, Debug)]
pub enum Run {
    /// Each function by itself.
    Func(fn(&mut Func, &mut Context)),
    /// The whole module.
    Module(fn(&mut Module, &mut Context) -> Result<()>),
}

/// Every pass.
pub fn all() -> &'static [Pass] {
    &[
        inline::PASS,
        fold::PASS,
        cse::PASS,
        dce::PASS,
        lower::EXPAND,
        bounds::PASS,
        fuse::PASS,
        contract::PASS,
        precompute::PASS,
        lower::BUFFERIZE,
        register_tile::PASS,
        tile::PASS,
        pack::PASS,
        parallelize::PASS,
        vectorize::PASS,
        lower::LOWER,
        plan_memory::PASS,
    ]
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
    /// The remarks so far, each with the name of its pass.
    pub remarks: Vec<(RemarkKind, &'static str, Diagnostic)>,
    pass: &'static str,
}

impl Context {
    /// A context for as many threads as this process may use.
    pub fn new(target: Target, strict: bool) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self { target, strict, threads, entry: None, remarks: Vec::new(), pass: "" }
    }

    /// Records what the running pass did.
    pub fn passed(&mut self, span: Span, message: impl Into<String>) {
        self.remarks.push((RemarkKind::Passed, self.pass, Diagnostic::remark(span, message)));
    }

    /// Records what the running pass left, and why.
    pub fn missed(&mut self, span: Span, message: impl Into<String>) {
        self.remarks.push((RemarkKind::Missed, self.pass, Diagnostic::remark(span, message)));
    }
}
