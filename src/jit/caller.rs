//! Calls compiled code on arrays: checks and passes the arguments, and collects the results.
#![allow(unsafe_code)]

use super::arena::Arena;
use super::{Function, Program};
use crate::data::{self, Array};
use crate::diag::Result;
use crate::ir::{Atom, Elem, Expr, Func, Scalar};
use smallvec::SmallVec;
use std::sync::{Mutex, MutexGuard, OnceLock};

type Extents = SmallVec<[usize; 4]>;

/// As many callers as there have been calls at once. Taking one never waits for a lock, so neither
/// a slow thread nor one that a fork left behind can hold up a call.
#[derive(Debug, Default)]
pub struct Callers(OnceLock<Box<(Mutex<Caller>, Callers)>>);

impl Callers {
    /// The first caller that is free, which is new if none was.
    pub fn take(&self, program: &Program) -> MutexGuard<'_, Caller> {
        let mut rest = self;
        loop {
            let (caller, others) = &**rest.0.get_or_init(|| {
                let arena =
                    Arena::new(&program.entry, &program.state, program.constants.addresses());
                Box::new((Mutex::new(Caller { arena, checked: None }), Callers::default()))
            });
            match caller.try_lock() {
                Ok(caller) => return caller,
                Err(_) => rest = others,
            }
        }
    }
}

/// An arena, and what it remembers of its last call.
#[derive(Debug)]
pub struct Caller {
    arena: Arena,
    /// The types of the last arguments that suited the signature.
    checked: Option<Vec<(Elem, Extents)>>,
}

impl Caller {
    /// Calls the entry of the program that it was taken from.
    pub fn call(
        &mut self,
        entry: &Function,
        args: &mut [Array],
        results: &mut Vec<Array>,
    ) -> Result<()> {
        let func = &entry.declared;
        if !self.has_checked(args) || results.len() != func.results.len() {
            let sizes = data::bind_arguments(func, args)?;
            self.checked = Some(args.iter().map(|arg| (arg.elem(), arg.shape().into())).collect());
            prepare_results(func, &sizes, args, results);
        }
        self.pass(entry, args)?;
        for (position, result) in results.iter_mut().enumerate() {
            result.unshare().map_err(|error| error.at(func.span))?;
            let bytes = result.bytes_mut();
            self.arena.lend(position, bytes.as_mut_ptr().expose_provenance(), bytes.len());
        }
        // SAFETY: the arguments suit the signature. They and the results are borrowed for the call,
        // and `bytes_mut` has made each that is written the only user of its memory. The program,
        // which has the code and the tables, is borrowed while this caller is taken.
        unsafe { self.arena.run(entry)? };
        for (position, result) in results.iter_mut().enumerate() {
            self.collect(entry, position, result).map_err(|error| error.at(func.span))?;
        }
        Ok(())
    }

    fn has_checked(&self, args: &[Array]) -> bool {
        let is_same = |((elem, shape), arg): (&(Elem, Extents), &Array)| {
            *elem == arg.elem() && shape.iter().eq(arg.shape())
        };
        (self.checked.as_ref())
            .is_some_and(|types| types.len() == args.len() && types.iter().zip(args).all(is_same))
    }

    fn pass(&mut self, entry: &Function, args: &mut [Array]) -> Result<()> {
        let func = &entry.declared;
        for ((arg, &param), &first) in
            args.iter_mut().zip(&func.params).zip(&entry.signature.params)
        {
            let ty = &func.values[param].ty;
            let words = &mut self.arena.words[first..];
            words[0] = match (ty.in_memory(), ty.is_buffer()) {
                (false, _) => arg.get(0).bits(),
                (true, false) => arg.bytes().as_ptr().expose_provenance() as u64,
                (true, true) => {
                    arg.unshare().map_err(|error| error.at(func.values[param].span))?;
                    arg.bytes_mut().as_mut_ptr().expose_provenance() as u64
                }
            };
            words[1..].iter_mut().zip(arg.shape()).for_each(|(word, &it)| *word = it as u64);
        }
        Ok(())
    }

    /// Makes `result` what the call gave at `position`. Usually the call has written it in place.
    fn collect(&self, entry: &Function, position: usize, result: &mut Array) -> Result<()> {
        let declared = &entry.declared.results[position];
        let words = &self.arena.words[entry.signature.results[position]..];
        let (first, extents) = (words[0], &words[1..=declared.shape.len()]);
        let extents = || extents.iter().map(|&extent| extent as usize);
        let fits = result.elem() == declared.elem && extents().eq(result.shape().iter().copied());
        if declared.shape.is_empty() {
            let scalar = Scalar::from_bits(declared.elem, first);
            if fits { result.set(0, scalar) } else { *result = Array::scalar(scalar) }
        } else if !fits || first as usize != result.bytes().as_ptr().addr() {
            let mut copy = Array::allocate(declared.elem, &extents().collect::<Extents>())?;
            let (to, from) = (copy.bytes_mut(), std::ptr::with_exposed_provenance(first as usize));
            // SAFETY: the call left that many bytes there, in `result` or in the arena's slot.
            unsafe { std::ptr::copy_nonoverlapping(from, to.as_mut_ptr(), to.len()) };
            *result = copy;
        }
        Ok(())
    }
}

/// Gives each result an array, of the right shape where the signature tells it. That only saves a
/// copy: the call finds memory of its own for a result that does not fit, or reports that it cannot.
fn prepare_results(func: &Func, sizes: &[i64], args: &[Array], results: &mut Vec<Array>) {
    let leaf = |atom: &Atom| {
        let (Atom::Value(value) | Atom::Dim(value, _)) = atom else { return 0 };
        let param = func.params.iter().position(|param| param == value).map(|at| &args[at]);
        match (atom, param) {
            (Atom::Dim(_, axis), Some(arg)) => arg.shape()[*axis] as i64,
            (_, Some(arg)) => arg.get(0).bits().cast_signed(),
            (_, None) => func.sizes.iter().position(|size| size == value).map_or(0, |at| sizes[at]),
        }
    };
    let extent = |size: &Option<Expr>| Some(size.as_ref()?.eval(&leaf).max(0) as usize);
    results.resize_with(func.results.len(), || Array::scalar(false.into()));
    for (result, declared) in results.iter_mut().zip(&func.results) {
        if let Some(shape) = declared.shape.iter().map(extent).collect::<Option<Extents>>()
            && (result.elem(), result.shape()) != (declared.elem, &shape)
            && let Ok(array) = Array::zeros(declared.elem, &shape)
        {
            *result = array;
        }
    }
}
