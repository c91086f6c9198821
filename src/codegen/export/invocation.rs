//! Prepares a call for the runtime: the words of a unit, and a record of each piece of the caller's
//! memory. From those records `call.ll` checks the arguments and delivers the results.

use crate::codegen::abi::{Slot, WORD};
use crate::codegen::llvm::Reg;
use crate::codegen::llvm::{Builder, Raw};
use crate::ir::Elem;
use std::mem::offset_of;

/// What a call does with a piece of the caller's memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is a tensor argument.
    Read,
    /// It is a `mut` argument.
    Updated,
    /// It is lent for a tensor result.
    Filled,
    /// It gets a copy of words: a scalar result, or extents.
    Copied,
    /// It gets the address of a result that the call allocates, which is then the caller's to free.
    Handed,
}

/// A piece of the caller's memory.
pub struct Piece<'c> {
    /// What the call does with it.
    pub role: Role,
    /// Its address.
    pub data: Raw<'c>,
    /// Its size.
    pub bytes: Raw<'c>,
    /// What its address must be a multiple of.
    pub alignment: usize,
    /// The word that it goes with.
    pub word: usize,
    /// The C string that messages call it by.
    pub name: Raw<'c>,
}

/// A [`Piece`] at run time: `%Buffer` in `call.ll`.
#[repr(C)]
struct Buffer {
    /// Where the code puts a tensor result.
    slot: Slot,
    data: usize,
    bytes: usize,
    name: usize,
    /// The address of the word.
    word: usize,
    alignment: u32,
    role: u32,
}

/// The stack memory of the calls that one function makes.
pub struct Invocation<'b, 'c> {
    b: &'b Builder<'c>,
    words: Raw<'c>,
    buffers: Raw<'c>,
}

impl<'b, 'c> Invocation<'b, 'c> {
    /// Room for calls of up to so many words and pieces.
    pub fn new(b: &'b Builder<'c>, words: usize, pieces: usize) -> Self {
        Self { b, words: b.stack(words * WORD), buffers: b.stack(pieces * size_of::<Buffer>()) }
    }

    /// Sets a word.
    pub fn pass(&self, word: usize, value: Reg<'c>) {
        self.b.store(self.b.field(self.words, word * WORD), value);
    }

    /// Records the pieces and sets their words. It gives what the runtime takes: the address of the
    /// words, of the first record, and of the end of the last.
    pub fn describe(&self, mut pieces: Vec<Piece<'c>>) -> [Raw<'c>; 3] {
        let b = self.b;
        let buffer = |position| b.field(self.buffers, position * size_of::<Buffer>());
        pieces.sort_by_key(|piece| piece.role);
        for (position, piece) in pieces.iter().enumerate() {
            let (buffer, word) = (buffer(position), b.field(self.words, piece.word * WORD));
            let set = |offset, value| b.store_pointer(b.field(buffer, offset), value);
            let set_narrow = |offset, value| {
                b.store(b.field(buffer, offset), Reg::new(b.int32(value), Elem::U32, None))
            };
            let (lent, capacity) = match piece.role {
                Role::Filled => (piece.data, piece.bytes),
                _ => (b.null(), b.word(0)),
            };
            set(offset_of!(Buffer, slot.data), lent);
            set(offset_of!(Buffer, slot.capacity), capacity);
            set(offset_of!(Buffer, slot.owned), b.null());
            set(offset_of!(Buffer, data), piece.data);
            set(offset_of!(Buffer, bytes), piece.bytes);
            set(offset_of!(Buffer, name), piece.name);
            set(offset_of!(Buffer, word), word);
            set_narrow(offset_of!(Buffer, alignment), piece.alignment as u64);
            set_narrow(offset_of!(Buffer, role), piece.role as u64);
            match piece.role {
                Role::Read | Role::Updated => b.store_pointer(word, piece.data),
                Role::Filled | Role::Handed => b.store_pointer(word, buffer),
                Role::Copied => {}
            }
        }
        [self.words, buffer(0), buffer(pieces.len())]
    }
}
