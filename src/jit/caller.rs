//! Calls compiled code on arrays or slices: checks and passes the arguments, and collects the results.
#![allow(unsafe_code)]

use super::arena::Arena;
use super::argument::{Argument, have_types};
use super::{Error, ErrorKind, Program, Routine};
use crate::data::{self, Arg, Array};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Atom, Elem, Expr, Func, Scalar};
use once_cell::race::OnceBox;
use smallvec::SmallVec;
use std::sync::{Mutex, MutexGuard};

type Extents = SmallVec<usize, 4>;

/// As many callers as there have been calls at once. Taking one never waits for a lock, so neither
/// a slow thread nor one that a fork left behind can hold up a call.
#[derive(Debug, Default)]
pub struct Callers(OnceBox<(Mutex<Caller>, Callers)>);

impl Callers {
    /// The first caller that is free, which is new if none was.
    pub fn take(&self, program: &Program) -> MutexGuard<'_, Caller> {
        let mut rest = self;
        loop {
            let (caller, others) = rest.0.get_or_init(|| {
                let arena =
                    Arena::new(&program.entry, &program.state, program.constants.addresses());
                let has_size_parameters = has_size_parameters(&program.entry.declared);
                let caller =
                    Caller { arena, has_size_parameters, checked: None, result_shapes: Vec::new() };
                Box::new((Mutex::new(caller), Callers::default()))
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
    has_size_parameters: bool,
    /// The types of the last arguments that suited the signature.
    checked: Option<Vec<(Elem, Extents)>>,
    /// The shape of each result for those, where the signature tells it.
    result_shapes: Vec<Option<Extents>>,
}

impl Caller {
    /// Calls the entry of the program that it was taken from.
    pub fn call(
        &mut self,
        entry: &Routine,
        args: &mut [impl Argument],
        results: &mut Vec<Array>,
    ) -> Result<(), Error> {
        let func = &entry.declared;
        let refused = |error| Error::new(ErrorKind::Arguments, error);
        let failed = |error: Diagnostic| Error::new(ErrorKind::Run, error.at(func.span));
        // Where a parameter is another's size, their types alone do not tell that they agree.
        let is_known = self.checked.as_ref().is_some_and(|types| have_types(args, types));
        if !is_known || self.has_size_parameters {
            self.check(func, args).map_err(refused)?;
        }
        self.pass(entry, args).map_err(refused)?;
        if results.len() != func.results.len() {
            results.resize_with(func.results.len(), || Array::scalar(false.into()));
        }
        for (position, result) in results.iter_mut().enumerate() {
            // This only saves a copy: the call finds memory of its own for a result that does not
            // fit, or reports that it cannot.
            let elem = func.results[position].elem;
            if let Some(shape) = &self.result_shapes[position]
                && (result.elem() != elem || !result.shape().iter().eq(shape))
            {
                result.refit(elem, shape).ok();
            }
            result.unshare().map_err(failed)?;
            let bytes = result.bytes_mut();
            self.arena.lend(position, bytes.as_mut_ptr().expose_provenance(), bytes.len());
        }
        // SAFETY: the arguments suit the signature. They and the results are borrowed for the call,
        // and each that is written is the only user of its memory. The program, which has the code
        // and the tables, is borrowed while this caller is taken.
        unsafe { self.arena.run(entry).map_err(failed)? };
        for (position, result) in results.iter_mut().enumerate() {
            self.collect(entry, position, result).map_err(failed)?;
        }
        Ok(())
    }

    #[cold]
    fn check(&mut self, func: &Func, args: &[impl Argument]) -> Result<()> {
        let args: Vec<_> = args.iter().map(Argument::view).collect();
        let sizes = data::bind_sizes(func, &args)?;
        let types = args.iter().map(|arg| (arg.elem(), arg.shape().into())).collect();
        self.checked = Some(types);
        self.result_shapes = result_shapes(func, &sizes, &args);
        Ok(())
    }

    fn pass(&mut self, entry: &Routine, args: &mut [impl Argument]) -> Result<()> {
        let func = &entry.declared;
        for ((arg, &param), &first) in
            args.iter_mut().zip(&func.params).zip(&entry.signature.params)
        {
            let ty = &func.values[param].ty;
            let words = &mut self.arena.words[first..];
            words[0] = match (ty.in_memory(), ty.is_buffer()) {
                (false, _) => arg.only().bits(),
                (true, false) => arg.start().expose_provenance() as u64,
                (true, true) => arg.start_mut(func, param)?.expose_provenance() as u64,
            };
            words[1..].iter_mut().zip(arg.shape()).for_each(|(word, &it)| *word = it as u64);
        }
        Ok(())
    }

    /// Makes `result` what the call gave at `position`. Usually the call has written it in place.
    fn collect(&self, entry: &Routine, position: usize, result: &mut Array) -> Result<()> {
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

/// Whether the value of a parameter is in the shape of a parameter or a result.
fn has_size_parameters(func: &Func) -> bool {
    let of_params = func.params.iter().flat_map(|&param| func.values.shape(param));
    let of_results = func.results.iter().flat_map(|result| result.shape.iter().flatten());
    let is_scalar_param = |value| func.values[value].ty.rank() == 0 && !func.sizes.contains(&value);
    of_params.chain(of_results).any(|size| size.any_value(is_scalar_param))
}

fn result_shapes(func: &Func, sizes: &[i64], args: &[Arg]) -> Vec<Option<Extents>> {
    let leaf = |atom: &Atom| {
        let (Atom::Value(value) | Atom::Dim(value, _)) = atom else { return 0 };
        let param = func.params.iter().position(|param| param == value).map(|at| &args[at]);
        match (atom, param) {
            (Atom::Dim(_, axis), Some(arg)) => arg.shape()[*axis] as i64,
            (_, Some(arg)) => arg.only().bits().cast_signed(),
            (_, None) => func.sizes.iter().position(|size| size == value).map_or(0, |at| sizes[at]),
        }
    };
    let extent = |size: &Option<Expr>| Some(size.as_ref()?.eval(&leaf).max(0) as usize);
    func.results.iter().map(|declared| declared.shape.iter().map(extent).collect()).collect()
}
