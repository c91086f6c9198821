//! Supplies a program's constants: builds inline ones, maps weights, and runs `init` functions.
//!
//! What only `init` functions read is in memory from the first of them that does to the last.
#![allow(unsafe_code)]

use super::arena::Arena;
use super::image::{Image, Init, Origin, TableEntry};
use super::pages::{self, FilePages};
use super::{Routine, State};
use crate::codegen::Library;
use crate::data::{Array, Weights};
use crate::diag::Result;
use crate::ir::{Elem, Func, Name, Scalar, WeightName};
use crate::target::Target;
use bytes::Bytes;

/// A weight that is not aligned is copied so much at a time, and its pages released in between.
const COPY_BYTES: usize = 4 << 20;

/// With fewer bytes of weights, the system calls that save memory would cost more than they gain.
const LEAST_THRIFTY_BYTES: usize = 4 << 20;

/// The table of constants that compiled code reads.
#[derive(Debug)]
pub struct Constants {
    /// It is 0 for one that is not in memory.
    addresses: Vec<usize>,
    /// Keeps the memory of each, apart from those in `computed`.
    arrays: Vec<Option<Array>>,
    /// The results of `init` functions that the entry reads, together so as to share huge pages.
    computed: Option<Array>,
}

struct Loader<'a> {
    image: &'a Image,
    table: Constants,
    /// The bytes of each constant that is stored.
    stored: &'a [Option<Bytes>],
    pages: FilePages<'a>,
}

impl Constants {
    /// Loads the constants of an image, whose code is in `library`.
    pub fn load(
        image: &Image,
        mut weights: Weights,
        library: &Library,
        state: &State,
    ) -> Result<Self> {
        let find = |entry: &TableEntry| {
            let Origin::Stored { file, name } = &entry.origin else { return Ok(None) };
            let weight = WeightName { file: file.as_ref().map(Name::from), name: name.into() };
            let bytes = weights.bytes(&weight, entry.elem, &entry.shape);
            bytes.map(Some).map_err(|error| error.at(entry.span))
        };
        let stored = image.constants.iter().map(find).collect::<Result<Vec<_>>>()?;
        let mut pages = FilePages::default();
        if stored.iter().flatten().map(Bytes::len).sum::<usize>() >= LEAST_THRIFTY_BYTES {
            pages = FilePages::under(stored.iter().flatten().map(|bytes| &bytes[..]));
            pages::release_free_heap();
        }
        let count = stored.len();
        let table = Self { addresses: vec![0; count], arrays: vec![None; count], computed: None };
        Loader { image, table, stored: &stored, pages }.load(library, state)
    }

    /// The address of each constant that the entry reads, at its position in the table.
    pub fn addresses(&self) -> &[usize] {
        &self.addresses
    }
}

impl Loader<'_> {
    fn load(mut self, library: &Library, state: &State) -> Result<Constants> {
        let Image { inits, kept, constants, .. } = self.image;
        let touched = |init: &Init| -> Vec<_> {
            init.reads.iter().copied().chain(init.results.iter().map(|it| it.1)).collect()
        };
        let mut last_uses = vec![None; constants.len()];
        for (number, init) in inits.iter().enumerate() {
            touched(init).into_iter().for_each(|position| last_uses[position] = Some(number));
        }
        kept.iter().for_each(|&position| last_uses[position] = None);

        self.reserve_computed(|position| last_uses[position].is_none())?;
        for (number, init) in inits.iter().enumerate() {
            touched(init).into_iter().try_for_each(|position| self.supply(position))?;
            self.run(init, library, state)?;
            for position in touched(init).into_iter().filter(|&it| last_uses[it] == Some(number)) {
                (self.table.addresses[position], self.table.arrays[position]) = (0, None);
            }
            self.pages.release();
        }
        kept.iter().try_for_each(|&position| self.supply(position))?;
        Ok(self.table)
    }

    /// Places the results that are kept, in the order that they are made.
    fn reserve_computed(&mut self, is_kept: impl Fn(usize) -> bool) -> Result<()> {
        let results = self.image.inits.iter().flat_map(|init| &init.results);
        let (mut offsets, mut total) = (Vec::new(), 0_usize);
        for &(_, position) in results.filter(|it| is_kept(it.1)) {
            offsets.push((position, total));
            total = total.saturating_add(self.bytes(position).next_multiple_of(Target::CACHE_LINE));
        }
        let all = self.table.computed.insert(Array::allocate(Elem::U8, &[total])?);
        let start = all.bytes_mut().as_mut_ptr().expose_provenance();
        offsets.into_iter().for_each(|(at, offset)| self.table.addresses[at] = start + offset);
        Ok(())
    }

    /// Gives a constant memory, unless it has some, and its elements too unless it is computed.
    fn supply(&mut self, position: usize) -> Result<()> {
        if self.table.addresses[position] != 0 {
            return Ok(());
        }
        let TableEntry { elem, shape, origin, span } = &self.image.constants[position];
        let array = match (origin, &self.stored[position]) {
            (_, Some(bytes)) => self.aligned(*elem, shape, bytes),
            (Origin::Inline(bits), _) => {
                Array::from_fn(*elem, shape, |at| Scalar::from_bits(*elem, bits[at]))
            }
            _ => Array::allocate(*elem, shape),
        };
        let array = self.table.arrays[position].insert(array.map_err(|error| error.at(*span))?);
        self.table.addresses[position] = match origin {
            Origin::Computed => array.bytes_mut().as_mut_ptr().expose_provenance(),
            _ => array.bytes().as_ptr().expose_provenance(),
        };
        Ok(())
    }

    /// As [`Array::mapped`], but a copy does not leave the file's pages in memory beside it.
    fn aligned(&self, elem: Elem, shape: &[usize], bytes: &Bytes) -> Result<Array> {
        if bytes.as_ptr().addr().is_multiple_of(elem.bytes()) {
            return Array::mapped(elem, shape, bytes.clone());
        }
        let mut copy = Array::allocate(elem, shape)?;
        for (to, from) in copy.bytes_mut().chunks_mut(COPY_BYTES).zip(bytes.chunks(COPY_BYTES)) {
            to.copy_from_slice(from);
            self.pages.release_around(from);
        }
        Ok(copy)
    }

    /// Runs an `init` function, in an arena that is freed straight after.
    fn run(&self, init: &Init, library: &Library, state: &State) -> Result<()> {
        let addresses = &self.table.addresses;
        let routine =
            Routine::find(&init.export, Func { span: init.span, ..Func::default() }, library)?;
        let mut arena = Arena::new(&routine, state, addresses);
        for &(result, position) in &init.results {
            arena.lend(result, addresses[position], self.bytes(position));
        }
        // SAFETY: it has no parameters. What is lent is reserved for it. The constants that it reads
        // have been supplied, and those that are computed are the results of earlier functions.
        unsafe { arena.run(&routine)? };
        for &(result, position) in &init.results {
            let word = &arena.words[routine.signature.results[result]];
            let from = match self.image.constants[position].shape.is_empty() {
                true => std::ptr::from_ref(word).expose_provenance(),
                false => *word as usize,
            };
            if from != addresses[position] {
                let to = std::ptr::with_exposed_provenance_mut::<u8>(addresses[position]);
                // SAFETY: the verifier has checked that the result has the constant's type.
                unsafe {
                    to.copy_from(std::ptr::with_exposed_provenance(from), self.bytes(position))
                };
            }
        }
        Ok(())
    }

    /// The size of a constant. For one that is too large to exist, it is too large to allocate.
    fn bytes(&self, position: usize) -> usize {
        let TableEntry { elem, shape, .. } = &self.image.constants[position];
        Array::size_in_bytes(*elem, shape).unwrap_or(usize::MAX / 2)
    }
}
