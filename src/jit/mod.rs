//! Opens programs, compiles them for this machine, and calls them.
//!
//! [`Code`] is a program as it was read, and a [`Function`] of it is all that most callers need.
//! That makes an [`Instance`] for each shape that it compiles for, and a [`Program`] of each.

mod arena;
mod argument;
mod cache;
mod caller;
mod code;
mod constants;
pub(crate) mod crash;
mod error;
mod function;
pub(crate) mod guard;
mod image;
mod inits;
mod instance;
mod link;
mod pages;
mod settings;
mod variant;

pub use cache::Cache;
pub use code::{Bundle, Code};
pub use error::{Error, ErrorKind};
pub use function::Function;
pub use guard::delaying_fork;
pub use instance::Instance;
pub use settings::Settings;

use crate::codegen::abi::{Counter, Signature};
use crate::codegen::runtime::MOST_THREADS;
use crate::codegen::{Library, Timed};
use crate::data::{Array, Weights};
use crate::diag::{Result, Span};
use crate::ir::{Func, Module, Name};
use crate::target::Target;
use argument::Argument;
use caller::Callers;
use constants::Constants;
use image::{Export, Image};
use std::sync::atomic::Ordering::Relaxed;

/// How to compile and run.
#[derive(Clone, Debug)]
pub struct Options {
    /// The CPU to compile for, whose code this machine must be able to run.
    pub target: Target,
    /// How many threads a call may use. By default it is the cores that the process may use.
    pub threads: Option<usize>,
    /// Whether to time each kernel.
    pub profile: bool,
}

/// The time that one statement of a function's body has taken.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelTime {
    /// The function.
    pub func: Name,
    /// The statement's position in its body.
    pub index: usize,
    /// The statement's source.
    pub span: Span,
    /// How often it ran.
    pub calls: u64,
    /// For how long in all.
    pub seconds: f64,
}

/// A function that is ready to call, from any number of threads at once.
#[derive(Debug)]
pub struct Program {
    entry: Routine,
    state: State,
    constants: Constants,
    timed: Vec<Timed>,
    callers: Callers,
    was_cached: bool,
    /// Keeps the code mapped.
    _library: Library,
}

/// One compiled function.
#[derive(Debug)]
struct Routine {
    /// Its declaration, without a body.
    declared: Func,
    signature: Signature,
    address: usize,
}

/// What every call of a module's functions needs, besides its constants.
#[derive(Debug)]
struct State {
    threads: usize,
    slots: usize,
    counters: Vec<Counter>,
}

impl Program {
    /// Compiles `entry` and all that it needs, loads the weights, and runs the `init` functions.
    ///
    /// The module must be verified and lowered. Like any compiled code, the result trusts the
    /// claims in it, such as `#inbounds`; the interpreter is what tests them.
    pub fn new(module: &Module, entry: &str, options: &Options) -> Result<Program> {
        let entry = module.entry(Some(entry))?;
        let image = Image::compile(module, &entry.name, options)?;
        Self::load(image, entry.declaration(), Weights::of(module), options)
    }

    /// Loads the code that was compiled for the function `declared`, and its constants.
    fn load(image: Image, declared: Func, weights: Weights, options: &Options) -> Result<Program> {
        let library = link::load(&image.objects)?;
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let mut state = State {
            threads: options.threads.unwrap_or_else(cores).clamp(1, MOST_THREADS),
            slots: image.slots,
            counters: image.timed.iter().map(|_| Counter::default()).collect(),
        };
        let constants = Constants::load(&image, weights, &library, &state)?;
        state.counters.fill_with(Counter::default);
        let entry = Routine::find(&image.entry, declared, &library)?;
        let (timed, callers) = (image.timed, Callers::default());
        Ok(Program {
            entry,
            state,
            constants,
            timed,
            callers,
            was_cached: false,
            _library: library,
        })
    }

    /// Whether its code came from the [`Cache`], so that neither the passes nor LLVM ran.
    pub fn was_cached(&self) -> bool {
        self.was_cached
    }

    /// Runs it. A scalar is an array of rank 0, and `mut` arguments are updated in place.
    pub fn call(&self, args: &mut [Array]) -> Result<Vec<Array>> {
        let mut results = Vec::new();
        self.call_into(args, &mut results)?;
        Ok(results)
    }

    /// As [`call`](Self::call), but it reuses the arrays in `results` where they fit. So a call with
    /// the shapes of the one before allocates nothing. After an error, `results` holds anything.
    pub fn call_into(&self, args: &mut [Array], results: &mut Vec<Array>) -> Result<()> {
        self.run(args, results).map_err(Error::into_first)
    }

    fn run(&self, args: &mut [impl Argument], results: &mut Vec<Array>) -> Result<(), Error> {
        self.callers.take(self).call(&self.entry, args, results)
    }

    /// The time of each kernel that has run, in all calls so far. It is empty unless
    /// [`Options::profile`] was set.
    pub fn profile(&self) -> Vec<KernelTime> {
        let time = |(Timed { func, index, span }, counter): (Timed, &Counter)| {
            let seconds = counter.nanoseconds.load(Relaxed) as f64 * 1e-9;
            KernelTime { func, index, span, calls: counter.calls.load(Relaxed), seconds }
        };
        let times = self.timed.iter().cloned().zip(&self.state.counters).map(time);
        times.filter(|time| time.calls > 0).collect()
    }
}

impl Routine {
    fn find(export: &Export, declared: Func, library: &Library) -> Result<Routine> {
        let address = library.address(&export.symbol)?;
        Ok(Routine { declared, signature: export.signature.clone(), address })
    }
}
