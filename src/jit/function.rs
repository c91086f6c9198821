//! A function that takes arguments of any shape, and compiles only a few times for all of them.

use super::guard::delaying_fork;
use super::variant::{Spares, Variant};
use super::{Code, Error, ErrorKind, Program, Settings};
use crate::data::{self, Arg, Array};
use crate::ir::Func;
use crate::onnx::Inputs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Every call may look at each, so more would cost small calls more than specialising saves.
const MOST_SPECIALIZATIONS: usize = 256;

/// A function to call from any number of threads at once.
///
/// Each of the first [few](Settings::specializations) shapes of arguments gets code of its own.
/// All later ones share *general* code, whose sizes are symbolic. A call that compiles holds up only
/// those that need to compile too.
pub struct Function {
    code: Code,
    signature: Func,
    settings: Settings,
    /// Filled from the front, and never emptied.
    first: Box<[OnceLock<Variant>]>,
    general: OnceLock<Result<Program, Error>>,
    spares: Spares,
    /// Only the holder of this lock compiles.
    compiling: Mutex<()>,
    compilations: AtomicUsize,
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
        let (general, spares, compiling, compilations) = Default::default();
        Ok(Self { code, signature, settings, first, general, spares, compiling, compilations })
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
                    let spare = self.exclusively(|| self.spare(args))?;
                    spare.program.run(args, results)
                }
                outcome => outcome,
            },
        };
        outcome.map_err(|error| error.about(self.code.source()))
    }

    /// Compiles now, so that a call with these arguments will not. They get code of their own if
    /// there is room for it. If not, a model is run once on them, since only that tells whether the
    /// general code serves them.
    pub fn prepare(&self, args: &[Arg]) -> Result<(), Error> {
        if self.exclusively(|| self.make_own(args))?.is_some() {
            return Ok(());
        }
        if let Choice::General(program) = self.choose(args)?
            && self.code.is_model()
        {
            let mut lent: Vec<_> = args.iter().map(Arg::shared).collect();
            if program.run(&mut lent, &mut Vec::new()).is_err_and(|it| is_size_mismatch(&it)) {
                self.exclusively(|| self.spare(args))?;
            }
        }
        Ok(())
    }

    /// Compiles the general code now. From then on, a new shape uses it and waits for no compiler.
    pub fn prepare_general(&self) -> Result<(), Error> {
        self.exclusively(|| self.compile_general().as_ref().map(drop).map_err(Clone::clone))
    }

    fn choose(&self, args: &[Arg]) -> Result<Choice<'_>, Error> {
        if let Some(own) = self.own(args) {
            return Ok(Choice::First(own));
        }
        if !self.spares.is_empty()
            && let Some(spare) = delaying_fork(|| self.spares.find(args))
        {
            return Ok(Choice::Spare(spare));
        }
        self.general().map_or_else(|| self.exclusively(|| self.make(args)), Ok)
    }

    fn own(&self, args: &[Arg]) -> Option<&Variant> {
        self.first.iter().map_while(OnceLock::get).find(|variant| variant.suits(args))
    }

    fn general(&self) -> Option<Choice<'_>> {
        self.general.get()?.as_ref().ok().map(Choice::General)
    }

    fn exclusively<T>(&self, work: impl FnOnce() -> T) -> T {
        delaying_fork(|| {
            let _turn = self.compiling.lock().unwrap_or_else(PoisonError::into_inner);
            work()
        })
    }

    fn make(&self, args: &[Arg]) -> Result<Choice<'_>, Error> {
        // Another thread may have compiled while this one waited.
        if let Some(choice) = self.own(args).map(Choice::First).or_else(|| self.general()) {
            return Ok(choice);
        }
        if let Some(own) = self.make_own(args)? {
            return Ok(Choice::First(own));
        }
        if data::bind_sizes(&self.signature, args).is_ok() {
            match self.compile_general() {
                Ok(program) => return Ok(Choice::General(program)),
                Err(error) if error.kind == ErrorKind::Bug => return Err(error.clone()),
                // Some models, and some passes with options, need to know the sizes.
                Err(_) => {}
            }
        }
        self.spare(args).map(Choice::Spare)
    }

    /// The arguments' own code, which is made if it is missing and there is room for it.
    fn make_own(&self, args: &[Arg]) -> Result<Option<&Variant>, Error> {
        match (self.own(args), self.first.iter().find(|slot| slot.get().is_none())) {
            (None, Some(free)) => self.specialize(args).map(|it| Some(free.get_or_init(|| it))),
            (own, _) => Ok(own),
        }
    }

    fn spare(&self, args: &[Arg]) -> Result<Arc<Variant>, Error> {
        self.spares.find(args).map_or_else(|| Ok(self.spares.keep(self.specialize(args)?)), Ok)
    }

    fn specialize(&self, args: &[Arg]) -> Result<Variant, Error> {
        let (program, pinned) = self.compile(Inputs::Given(args))?;
        Ok(Variant::new(program, args, &pinned))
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

/// Both the check of the arguments and the run word it so.
fn is_size_mismatch(error: &Error) -> bool {
    error.diagnostics[0].message.starts_with("size mismatch")
}
