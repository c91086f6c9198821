//! Code that is specialised for some arguments, and the bounded store of what is not kept for good.

use super::Program;
use super::argument::have_types;
use crate::data::Arg;
use crate::ir::Elem;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Each has its own packed weights.
const MOST_SPARES: usize = 8;

/// Code for arguments of certain types, some of which must have certain values too.
pub struct Variant {
    types: Vec<(Elem, Vec<usize>)>,
    pinned: Vec<(usize, Vec<u8>)>,
    pub program: Program,
}

impl Variant {
    /// A program that was compiled for `args`, and relies on the values of those that are `pinned`.
    pub fn new(program: Program, args: &[Arg], pinned: &[usize]) -> Self {
        let types = args.iter().map(|arg| (arg.elem(), arg.shape().into())).collect();
        let pinned = pinned.iter().map(|&at| (at, args[at].bytes().into())).collect();
        Self { types, pinned, program }
    }

    pub fn suits(&self, args: &[Arg]) -> bool {
        have_types(args, &self.types)
            && self.pinned.iter().all(|(at, bytes)| args[*at].bytes() == bytes)
    }
}

/// The most recently used variants for arguments that general code cannot serve. Its lock is held
/// only for a search, during which the caller must delay any `fork`.
#[derive(Default)]
pub struct Spares {
    /// The latest first.
    variants: Mutex<VecDeque<Arc<Variant>>>,
    has_any: AtomicBool,
}

impl Spares {
    /// It takes no lock.
    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Relaxed)
    }

    pub fn find(&self, args: &[Arg]) -> Option<Arc<Variant>> {
        let mut variants = self.lock();
        let position = variants.iter().position(|variant| variant.suits(args))?;
        variants.make_contiguous()[..=position].rotate_right(1);
        variants.front().cloned()
    }

    /// Adds one, in place of the least recently used if there is no room.
    pub fn keep(&self, variant: Variant) -> Arc<Variant> {
        let (variant, mut variants) = (Arc::new(variant), self.lock());
        variants.push_front(variant.clone());
        variants.truncate(MOST_SPARES);
        self.has_any.store(true, Relaxed);
        variant
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<Variant>>> {
        self.variants.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
