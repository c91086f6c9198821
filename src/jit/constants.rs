//! Supplies a module's constants: builds inline ones, maps weights, and runs `init` functions.
#![allow(unsafe_code)]

use super::arena::Arena;
use super::{Routine, State};
use crate::codegen::{ConstantUse, Library, Plan};
use crate::data::{Array, Weights};
use crate::diag::Result;
use crate::ir::{Constant, Elem, Module, Name};
use crate::target::Target;
use rustc_hash::FxHashMap;

/// The table of constants that compiled code reads.
#[derive(Debug)]
pub struct Constants {
    addresses: Vec<usize>,
    /// Keeps the memory at those addresses.
    arrays: Vec<Array>,
}

/// Where one result of an `init` function goes.
struct Destination {
    result: usize,
    /// Its position in the table.
    constant: usize,
    bytes: usize,
}

impl Constants {
    /// Loads each constant of a plan, whose code is in `library`.
    pub fn load(module: &Module, plan: &Plan, library: &Library, state: &State) -> Result<Self> {
        let mut constants = Self { addresses: vec![0; plan.constants.len()], arrays: Vec::new() };
        let mut pending = constants.reserve_computed(&plan.constants)?;
        let mut weights = Weights::of(module);
        let funcs: FxHashMap<_, _> = module.funcs.iter().map(|func| (&func.name, func)).collect();
        for (position, ConstantUse { constant, ty, span }) in plan.constants.iter().enumerate() {
            let array = match constant {
                Constant::Inline(elements) => {
                    let shape = ty.static_shape().expect("a constant has constant sizes");
                    Array::from_fn(ty.elem, &shape, |position| elements[position])
                }
                Constant::Stored(weight) => weights.load(weight, ty),
                Constant::Computed(init, _) => {
                    if let Some(destinations) = pending.remove(init) {
                        let init = Routine::find(funcs[init], plan, library)?;
                        constants.compute(&init, &destinations, state)?;
                    }
                    continue;
                }
            };
            let array = constants.arrays.push_mut(array.map_err(|error| error.at(*span))?);
            constants.addresses[position] = array.bytes().as_ptr().expose_provenance();
        }
        Ok(constants)
    }

    /// The address of each constant, in the order of [`Plan::constants`].
    pub fn addresses(&self) -> &[usize] {
        &self.addresses
    }

    /// Places the results of all `init` functions in one array, so that they share huge pages.
    fn reserve_computed(
        &mut self,
        uses: &[ConstantUse],
    ) -> Result<FxHashMap<Name, Vec<Destination>>> {
        let mut destinations = FxHashMap::<_, Vec<_>>::default();
        let mut total: usize = 0;
        for (constant, used) in uses.iter().enumerate() {
            if let Constant::Computed(init, result) = &used.constant {
                let bytes = used.ty.static_bytes().unwrap_or(usize::MAX / 2);
                let destination = Destination { result: *result, constant, bytes };
                destinations.entry(init.clone()).or_default().push(destination);
                self.addresses[constant] = total;
                total = total.saturating_add(bytes.next_multiple_of(Target::CACHE_LINE));
            }
        }
        let all = self.arrays.push_mut(Array::allocate(Elem::U8, &[total])?);
        let start = all.bytes_mut().as_mut_ptr().expose_provenance();
        destinations.values().flatten().for_each(|it| self.addresses[it.constant] += start);
        Ok(destinations)
    }

    /// Runs an `init` function, in an arena that is freed straight after.
    fn compute(&self, init: &Routine, destinations: &[Destination], state: &State) -> Result<()> {
        let mut arena = Arena::new(init, state, &self.addresses);
        for &Destination { result, constant, bytes } in destinations {
            arena.lend(result, self.addresses[constant], bytes);
        }
        // SAFETY: it has no parameters. What is lent is reserved for it, and the constants that it
        // reads come before its own in the table, so they are loaded.
        unsafe { arena.run(init)? };
        for &Destination { result, constant, bytes } in destinations {
            let word = &arena.words[init.signature.results[result]];
            let is_scalar = init.declared.results[result].shape.is_empty();
            let from = if is_scalar {
                std::ptr::from_ref(word).expose_provenance()
            } else {
                *word as usize
            };
            if from != self.addresses[constant] {
                let to = std::ptr::with_exposed_provenance_mut::<u8>(self.addresses[constant]);
                // SAFETY: the verifier has checked that the result has the constant's type.
                unsafe { to.copy_from(std::ptr::with_exposed_provenance(from), bytes) };
            }
        }
        Ok(())
    }
}
