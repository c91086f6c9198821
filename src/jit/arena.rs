//! The memory of one running call: a context and slots for each thread, and the entry's words.
#![allow(unsafe_code)]

use super::{Routine, State};
use crate::codegen::abi::{Context, Entry, Failure, Slot};
use crate::diag::Result;
use std::mem::MaybeUninit;

/// What a call works in. Its slots keep their memory, so the next call finds them large enough.
#[derive(Debug)]
pub struct Arena {
    /// Each thread's context and then its slots, in pieces the size of a context.
    threads: Vec<MaybeUninit<Context>>,
    /// How many such pieces each thread has.
    pieces: usize,
    /// The arguments and results.
    pub words: Vec<u64>,
    /// The slot of each result.
    pub results: Vec<Slot>,
}

// SAFETY: its pointers lead to its own memory, and to tables that are read-only or atomic.
unsafe impl Send for Arena {}

impl Arena {
    /// An arena for calls of `function`, whose module has its constants at these addresses.
    pub fn new(function: &Routine, state: &State, constants: &[usize]) -> Arena {
        let pieces = 1 + (state.slots * size_of::<Slot>()).div_ceil(size_of::<Context>());
        let context = Context {
            failure: Failure::default(),
            threads: state.threads,
            stride: pieces * size_of::<Context>(),
            constants: constants.as_ptr(),
            counters: state.counters.as_ptr(),
        };
        let mut threads = vec![MaybeUninit::zeroed(); pieces * state.threads];
        threads.iter_mut().step_by(pieces).for_each(|first| _ = first.write(context));
        let words = vec![0; function.signature.words];
        let results = vec![Slot::default(); function.signature.results.len()];
        Arena { threads, pieces, words, results }
    }

    /// Has the next call put a result at `address`, if it needs no more than `capacity` bytes.
    pub fn lend(&mut self, result: usize, address: usize, capacity: usize) {
        self.results[result] = Slot { data: address, capacity, ..self.results[result] };
    }

    /// Runs the function that the arena was made for.
    ///
    /// # Safety
    /// The words must hold arguments that suit it. Their memory, all that is lent, its code, and
    /// the tables that the arena was made with must be live, and nothing else may use what it writes.
    pub unsafe fn run(&mut self, function: &Routine) -> Result<()> {
        for (slot, &word) in self.results.iter_mut().zip(&function.signature.results) {
            self.words[word] = std::ptr::from_mut(slot).expose_provenance() as u64;
        }
        let context = self.threads.as_mut_ptr().cast::<Context>();
        // SAFETY: every function has this type, and the caller has promised the rest.
        unsafe {
            let entry = std::mem::transmute::<usize, Entry>(function.address);
            match entry(context, self.words.as_mut_ptr()) {
                0 => Ok(()),
                status => Err((*context).failure.report(status, function.declared.span)),
            }
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: what follows a context is slots and zeros, and any bytes are a slot.
        let slots = self
            .threads
            .chunks(self.pieces)
            .flat_map(|thread| unsafe { thread[1..].align_to::<Slot>().1 });
        for slot in slots.chain(&self.results) {
            // SAFETY: it is 0 or what the runtime allocated, and only this slot has it.
            unsafe { libc::free(std::ptr::with_exposed_provenance_mut(slot.owned)) }
        }
    }
}
