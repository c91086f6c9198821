//! The calling convention: what compiled code, the runtime and callers from outside agree on.
//!
//! `docs/runtime.md` describes it. The `.ll` files of the runtime repeat these layouts.

use crate::diag::{Diagnostic, Span};
use crate::ir::{Fault, Type};
use std::sync::atomic::AtomicU64;

/// A compiled function. Its arguments and results are in `words`, as its [`Signature`] lays out.
pub type Entry = unsafe extern "C" fn(context: *mut Context, words: *mut u64) -> Status;

/// How a call ended: 0, or the code of a [`Fault`].
pub type Status = u32;

/// The faults, in the order of their codes, which start at 1.
pub const FAULTS: [Fault; 7] = [
    Fault::OutOfBounds,
    Fault::SizeMismatch,
    Fault::BadStep,
    Fault::Empty,
    Fault::DivisionByZero,
    Fault::SizeOverflow,
    Fault::OutOfMemory,
];

/// The status that reports `fault`.
pub fn status_of(fault: Fault) -> Status {
    FAULTS.iter().position(|&known| known == fault).expect("every fault has a code") as Status + 1
}

/// What a thread records when it fails.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Failure {
    /// The [site](Self::site_of) of the statement, or 0 if no one statement is to blame.
    pub site: u64,
    /// The fault's two integers.
    pub values: [i64; 2],
}

impl Failure {
    /// A span as one word. Code carries its spans, so it needs no table of them.
    pub fn site_of(span: Span) -> u64 {
        u64::from(span.start) << 32 | u64::from(span.end)
    }

    /// The error of a call that returned `status`. One with no site is placed at `function`.
    pub fn report(self, status: Status, function: Span) -> Diagnostic {
        let span = match self.site {
            0 => function,
            site => Span { start: (site >> 32) as u32, end: site as u32 },
        };
        FAULTS[status as usize - 1].report(self.values[0], self.values[1], span)
    }
}

/// The state of one thread in one call. That thread's [`Slot`]s follow it in memory.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// Why the call failed, if it did.
    pub failure: Failure,
    /// How many threads the call may use. Each has a context.
    pub threads: usize,
    /// The distance in bytes from this context to the next thread's.
    pub stride: usize,
    /// The address of each of the module's constants.
    pub constants: *const usize,
    /// The counter of each timed statement.
    pub counters: *const Counter,
}

/// Memory that grows on demand, and is kept from one call to the next. It starts as zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    /// The address of the memory. A caller may lend its own here.
    pub data: usize,
    /// How many bytes are there.
    pub capacity: usize,
    /// The address of what the runtime allocated for it, or 0. The slot's owner must `free` it.
    pub owned: usize,
}

/// The time that one statement has taken.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Counter {
    /// How often it ran.
    pub calls: AtomicU64,
    /// For how long in all.
    pub nanoseconds: AtomicU64,
}

/// The size of a word in bytes.
pub const WORD: usize = size_of::<u64>();

/// Where each parameter and result starts among the words of a call.
///
/// A scalar or vector lies there as it would in memory. A tensor is its address and then its
/// extents. On entry, a tensor result has the address of a [`Slot`] in place of its own.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Signature {
    /// The first word of each parameter.
    pub params: Vec<usize>,
    /// The first word of each result.
    pub results: Vec<usize>,
    /// How many words there are.
    pub words: usize,
}

impl Signature {
    /// Lays out values of these types, one after another.
    pub fn new(params: &[Type], results: &[Type]) -> Self {
        let mut words = 0;
        let mut place = |ty: &Type| {
            let start = words;
            words += match ty.lanes() {
                Some(lanes) => (register_width(lanes) * ty.elem.bytes()).div_ceil(WORD),
                None => 1 + ty.rank(),
            };
            start
        };
        let params = params.iter().map(&mut place).collect();
        let results = results.iter().map(&mut place).collect();
        Self { params, results, words }
    }
}

/// How many lanes hold a vector in compiled code. LLVM would take any but a power of two apart
/// into scalars at the edge of each basic block.
pub fn register_width(lanes: u16) -> usize {
    usize::from(lanes).next_power_of_two()
}
