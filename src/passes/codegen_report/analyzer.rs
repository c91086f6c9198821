//! Counts what is in the machine code of a module.

use crate::analysis::Cost;
use crate::codegen::Kind;
use crate::codegen::listing::{self, Action, Instruction, Listing, Role};
use crate::diag::{Result, Source};
use crate::ir::{Module, Name};
use crate::passes::{Context, Pipeline};
use crate::target::Target;
use std::collections::{BTreeMap, BTreeSet};

/// In the time of one arithmetic instruction, a core gets about this many bytes from beyond its own
/// caches: 8 a cycle, at two instructions a cycle.
const BYTES_PER_INSTRUCTION: f64 = 4.0;

/// Compiles a module as for running it, and counts the instructions of each kernel and source line.
///
/// ```
/// use torsh_opt::{CodeGenerationAnalyzer, codegen, diag::Source, syntax};
///
/// let source = Source::new("pick.tir", "func @pick(%x: f32[N], %i: i64) -> f32 { return %x[%i] }");
/// let module = syntax::parse(&source).unwrap();
/// let analyzer = CodeGenerationAnalyzer::new(codegen::target_for(None, None)?);
/// let kernels = analyzer.analyze(&module, &source)?;
/// assert_eq!(kernels[0].counts.bounds_checks, 1);
/// # Ok::<(), torsh_opt::diag::Diagnostic>(())
/// ```
#[derive(Clone, Debug)]
pub struct CodeGenerationAnalyzer {
    target: Target,
}

/// The code of one outermost loop, of one `#threads` loop, or of what is left of a function.
#[derive(Clone, Debug)]
pub struct KernelCode {
    /// Its symbol in the assembly.
    pub symbol: Name,
    /// The line of the function, or of each loop that shares this code.
    pub sites: Vec<usize>,
    /// All of it, with the padding and the instructions that belong to no line.
    pub counts: CodeCounts,
    /// The part of each line that has any, in order. Shared code has the lines of its first loop.
    pub lines: Vec<LineCode>,
}

/// The part of a kernel that comes from one source line.
#[derive(Clone, Debug)]
pub struct LineCode {
    /// The line, counted from 1.
    pub line: usize,
    /// Its instructions.
    pub counts: CodeCounts,
}

/// Counts of instructions in the code, however often each of them runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CodeCounts {
    /// The size of the code.
    pub bytes: usize,
    /// All instructions.
    pub instructions: usize,
    /// Those that compute on data, and not on addresses, sizes or loop variables.
    pub arithmetic: usize,
    /// Those of them that work on vectors.
    pub vector_arithmetic: usize,
    /// The width of the widest of those.
    pub vector_bits: Option<usize>,
    /// Fused multiply-adds.
    pub fmas: usize,
    /// The loads and stores of vectors whose lanes are not neighbours in memory: one for a gather or
    /// scatter instruction, or one for each lane where the code has none.
    pub gathers: usize,
    /// Spills and reloads in innermost loops.
    pub spills: usize,
    /// The calls of each function of the module or of the C library.
    pub calls: BTreeMap<String, usize>,
    /// The branches that check an index.
    pub bounds_checks: usize,
    /// Those that check a size, a step, a divisor or an allocation.
    pub other_checks: usize,
    /// What limits the innermost loops that it is in, if there are any.
    pub bound: Option<Bound>,
}

/// What limits the speed of a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// It has at least as many loads and stores as arithmetic instructions; or its kernel's data
    /// exceed the second-level cache, with more than 4 bytes of them for each instruction run.
    Memory,
    /// Neither is so, or it calls a function.
    Compute,
}

impl Bound {
    /// Its word in reports.
    pub fn name(self) -> &'static str {
        match self {
            Bound::Memory => "memory",
            Bound::Compute => "compute",
        }
    }
}

impl CodeGenerationAnalyzer {
    /// An analyser of code for `target`, which need not be this machine.
    pub fn new(target: Target) -> Self {
        Self { target }
    }

    /// The kernels of a valid module that was parsed from `source`, each after those that it calls.
    /// What is not yet lowered is lowered in a copy, as at `-O0`: optimising is for the caller.
    pub fn analyze(&self, module: &Module, source: &Source) -> Result<Vec<KernelCode>> {
        let mut lowered = module.clone();
        Pipeline::level(0).run(&mut lowered, &mut Context::new(self.target.clone(), false))?;
        let listings = listing::list(&lowered, &self.target)?;
        Ok(listings.iter().map(|listing| self.kernel(listing, source)).collect())
    }

    fn kernel(&self, listing: &Listing, source: &Source) -> KernelCode {
        let mut by_line: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut by_loop: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for instruction in &listing.instructions {
            if let Some(span) = instruction.origin.span {
                by_line.entry(source.position(span).0).or_default().push(instruction);
            }
            if let Some(number) = instruction.inner_loop {
                by_loop.entry(number).or_default().push(instruction);
            }
        }
        let loops: BTreeMap<_, _> =
            by_loop.into_iter().map(|(at, all)| (at, Load::of(&all))).collect();
        let mut whole =
            CodeCounts { bytes: listing.bytes, ..CodeCounts::of(&listing.instructions) };
        let streams = self.streams(listing, &whole);
        whole.bound = Load::bound(loops.values(), streams);

        let line = |(line, instructions): (usize, Vec<&Instruction>)| {
            let numbers: BTreeSet<_> = instructions.iter().filter_map(|it| it.inner_loop).collect();
            let bound = Load::bound(numbers.iter().map(|number| &loops[number]), streams);
            LineCode { line, counts: CodeCounts { bound, ..CodeCounts::of(instructions) } }
        };
        let sites: BTreeSet<_> =
            listing.sites.iter().map(|&span| source.position(span).0).collect();
        KernelCode {
            symbol: listing.func.name.clone(),
            sites: sites.into_iter().collect(),
            counts: whole,
            lines: by_line.into_iter().map(line).collect(),
        }
    }

    /// Whether a kernel waits for data from beyond the core's own caches.
    fn streams(&self, listing: &Listing, counts: &CodeCounts) -> bool {
        let func = &listing.func;
        let Some(nest) = func.body.stmts.first().filter(|_| listing.kind != Kind::Function) else {
            return false;
        };
        let cost = Cost::of(nest, &func.values);
        let floats = func.params.iter().map(|&it| func.values.elem(it)).filter(|it| it.is_float());
        let Some(elem_bytes) = floats.map(|elem| elem.computed_in().bytes()).max() else {
            return false;
        };
        let lanes = counts.vector_bits.map_or(1, |bits| bits / 8 / elem_bytes) as f64;
        let flops_each = lanes * (1.0 + counts.fmas as f64 / counts.arithmetic.max(1) as f64);
        cost.bytes > self.target.l2_bytes as f64
            && cost.bytes > BYTES_PER_INSTRUCTION * cost.flops / flops_each
    }
}

impl CodeCounts {
    /// The share of the arithmetic that works on vectors, from 0 to 1, if there is any.
    pub fn vector_share(&self) -> Option<f64> {
        (self.arithmetic > 0).then(|| self.vector_arithmetic as f64 / self.arithmetic as f64)
    }

    fn of<'i>(instructions: impl IntoIterator<Item = &'i Instruction>) -> Self {
        let mut counts = Self::default();
        for it in instructions {
            let Instruction { decoded, origin, .. } = it;
            counts.bytes += it.bytes;
            counts.instructions += 1;
            counts.spills += usize::from(it.is_spill && it.inner_loop.is_some());
            counts.gathers +=
                usize::from(origin.role == Role::Gather && decoded.touches_memory && !it.is_spill);
            match (&decoded.action, origin.role) {
                (Action::Fma, _) | (Action::Arithmetic, Role::Arithmetic) => {
                    counts.arithmetic += 1;
                    counts.fmas += usize::from(decoded.action == Action::Fma);
                    counts.vector_arithmetic += usize::from(decoded.vector_bits.is_some());
                    counts.vector_bits = counts.vector_bits.max(decoded.vector_bits);
                }
                (Action::Branch, Role::BoundsCheck) => counts.bounds_checks += 1,
                (Action::Branch, Role::OtherCheck) => counts.other_checks += 1,
                (Action::Call(callee), _) => *counts.calls.entry(callee.clone()).or_default() += 1,
                _ => {}
            }
        }
        counts
    }
}

/// What an innermost loop asks of a core.
struct Load {
    accesses: usize,
    arithmetic: usize,
    has_call: bool,
}

impl Load {
    fn of(instructions: &[&Instruction]) -> Self {
        let counts = CodeCounts::of(instructions.iter().copied());
        let accesses = instructions.iter().filter(|it| it.decoded.touches_memory).count();
        // `memset` and `memcpy` only move memory.
        let has_call = counts.calls.keys().any(|callee| !callee.starts_with("mem"));
        Self { accesses, arithmetic: counts.arithmetic, has_call }
    }

    /// The bound of the loop with the most arithmetic, which is a kernel's main one.
    fn bound<'l>(loops: impl Iterator<Item = &'l Load>, streams: bool) -> Option<Bound> {
        let main = loops.max_by_key(|it| (it.has_call, it.arithmetic))?;
        let waits = !main.has_call && (streams || main.accesses >= main.arithmetic);
        Some(if waits { Bound::Memory } else { Bound::Compute })
    }
}
