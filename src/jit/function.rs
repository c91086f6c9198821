//! A function that takes arguments of any shape, and compiles only a few times for all of them.

use super::argument::have_types;
use super::guard::delaying_fork;
use super::{Code, Error, ErrorKind, Program, Settings};
use crate::data::{self, Arg, Array};
use crate::ir::{Elem, Func};
use crate::onnx::Inputs;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Every call may look at each, so more would cost small calls more than specialising saves.
const MOST_SPECIALIZATIONS: usize = 256;
/// How many recent variants are kept for arguments that the general code cannot serve.
const MOST_SPARES: usize = 8;

/// A function to call from any number of threads at once.
///
/// Each of the first [few](Settings::specializations) shapes of arguments gets code of its own.
/// All later ones share *general* code, whose sizes are symbolic. A call that finds its code takes
/// no lock, so one that compiles holds up only those that need to compile too.
pub struct Function {
    code: Code,
    signature: Func,
    settings: Settings,
    /// Filled from the front, and never emptied.
    first: Box<[OnceLock<Variant>]>,
    general: OnceLock<Result<Program, Error>>,
    /// The latest first. Only the holder of this lock compiles.
    spares: Mutex<VecDeque<Arc<Variant>>>,
    compilations: AtomicUsize,
}

/// Code for arguments of certain types, some of which must have certain values too.
struct Variant {
    types: Vec<(Elem, Vec<usize>)>,
    pinned: Vec<(usize, Vec<u8>)>,
    program: Program,
}

/// The code for a call.
enum Choice<'f> {
    First(&'f Variant),
    General(&'f Program),
    Spare(Arc<Variant>),
}

impl Function {
    pub(super) fn new(code: Code, signature: Func, settings: Settings) -> Result<Self, Error> {
        settings.target().and(settings.pipeline())?;
        let count = settings.specializations.min(MOST_SPECIALIZATIONS);
        let first = std::iter::repeat_with(OnceLock::new).take(count).collect();
        let (general, spares, compilations) = Default::default();
        Ok(Self { code, signature, settings, first, general, spares, compilations })
    }

    /// Its declaration, as [`Code::signature`] gives it.
    pub fn signature(&self) -> &Func {
        &self.signature
    }

    /// How many times it has been compiled so far.
    pub fn compilations(&self) -> usize {
        self.compilations.load(Relaxed)
    }

    /// Runs it, after compiling it if need be. `mut` arguments are updated in place.
    pub fn call(&self, args: &mut [Arg]) -> Result<Vec<Array>, Error> {
        let mut results = Vec::new();
        self.call_into(args, &mut results)?;
        Ok(results)
    }

    /// As [`call`](Self::call), but it reuses the arrays in `results` where they fit. So a call with
    /// the shapes of the one before allocates nothing. After an error, `results` holds anything.
    pub fn call_into(&self, args: &mut [Arg], results: &mut Vec<Array>) -> Result<(), Error> {
        let outcome = match self.choose(args)? {
            Choice::First(variant) => variant.program.run(args, results),
            Choice::Spare(variant) => variant.program.run(args, results),
            Choice::General(program) => match program.run(args, results) {
                // In ONNX a size that turns out to be 1 broadcasts, but in general code it does not.
                // A model changes no argument, so it may run again.
                Err(error) if self.code.is_model() && is_size_mismatch(&error) => {
                    let spare = self.exclusively(|spares| self.spare(spares, args))?;
                    spare.program.run(args, results)
                }
                outcome => outcome,
            },
        };
        outcome.map_err(|error| error.about(self.code.source()))
    }

    /// Compiles now what a call with these arguments would.
    pub fn prepare(&self, args: &[Arg]) -> Result<(), Error> {
        self.choose(args).map(drop)
    }

    /// Compiles the general code now. From then on, a new shape uses it and waits for no compiler.
    pub fn prepare_general(&self) -> Result<(), Error> {
        self.exclusively(|_| self.compile_general().as_ref().map(drop).map_err(Clone::clone))
    }

    fn choose(&self, args: &[Arg]) -> Result<Choice<'_>, Error> {
        self.find(args).map_or_else(|| self.exclusively(|spares| self.make(spares, args)), Ok)
    }

    fn find(&self, args: &[Arg]) -> Option<Choice<'_>> {
        let own = self.first.iter().map_while(OnceLock::get).find(|variant| variant.suits(args));
        own.map(Choice::First).or_else(|| self.general.get()?.as_ref().ok().map(Choice::General))
    }

    fn exclusively<T>(&self, work: impl FnOnce(&mut VecDeque<Arc<Variant>>) -> T) -> T {
        delaying_fork(|| work(&mut self.spares.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    fn make(&self, spares: &mut VecDeque<Arc<Variant>>, args: &[Arg]) -> Result<Choice<'_>, Error> {
        // Another thread may have compiled while this one waited.
        if let Some(choice) = self.find(args) {
            return Ok(choice);
        }
        if let Some(free) = self.first.iter().find(|slot| slot.get().is_none()) {
            let variant = self.specialize(args)?;
            return Ok(Choice::First(free.get_or_init(|| variant)));
        }
        if data::bind_sizes(&self.signature, args).is_ok() {
            match self.compile_general() {
                Ok(program) => return Ok(Choice::General(program)),
                Err(error) if error.kind == ErrorKind::Bug => return Err(error.clone()),
                // Some models, and some passes with options, need to know the sizes.
                Err(_) => {}
            }
        }
        self.spare(spares, args).map(Choice::Spare)
    }

    fn spare(
        &self,
        spares: &mut VecDeque<Arc<Variant>>,
        args: &[Arg],
    ) -> Result<Arc<Variant>, Error> {
        let kept = spares.iter().position(|variant| variant.suits(args));
        let variant = match kept.and_then(|position| spares.remove(position)) {
            Some(variant) => variant,
            None => Arc::new(self.specialize(args)?),
        };
        spares.push_front(variant.clone());
        spares.truncate(MOST_SPARES);
        Ok(variant)
    }

    fn specialize(&self, args: &[Arg]) -> Result<Variant, Error> {
        let (program, pinned) = self.compile(Inputs::Given(args))?;
        let types = args.iter().map(|arg| (arg.elem(), arg.shape().into())).collect();
        let pinned = pinned.into_iter().map(|at| (at, args[at].bytes().into())).collect();
        Ok(Variant { types, pinned, program })
    }

    fn compile_general(&self) -> &Result<Program, Error> {
        self.general.get_or_init(|| self.compile(Inputs::Any(&[])).map(|(program, _)| program))
    }

    fn compile(&self, inputs: Inputs) -> Result<(Program, Vec<usize>), Error> {
        let instance = self.code.instance(Some(&self.signature.name), inputs)?;
        let program = instance.program(&self.settings, &mut ())?;
        self.compilations.fetch_add(1, Relaxed);
        Ok((program, instance.pinned))
    }
}

impl Variant {
    fn suits(&self, args: &[Arg]) -> bool {
        have_types(args, &self.types)
            && self.pinned.iter().all(|(at, bytes)| args[*at].bytes() == bytes)
    }
}

/// Both the check of the arguments and the run word it so.
fn is_size_mismatch(error: &Error) -> bool {
    error.diagnostics[0].message.starts_with("size mismatch")
}
