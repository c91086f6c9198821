//! Finds memory for tensors, in the homes that the plan gave them.

use super::{Datum, Translator};
use crate::codegen::abi::{Context, Slot};
use crate::codegen::llvm::{Raw, Reg};
use crate::codegen::plan::Home;
use crate::codegen::runtime;
use crate::codegen::sizes::Sizes;
use crate::ir::ScalarOp::{Add, Gt, Not};
use crate::ir::{Alloc, Constant, Elem, Fault, Type, Value};
use crate::target::Target;
use std::mem::offset_of;

impl<'c> Translator<'_, 'c> {
    pub(super) fn constant(&self, constant: &Constant, ty: &Type) -> Datum<'c> {
        let b = self.b;
        if let (Constant::Inline(elements), false) = (constant, ty.in_memory()) {
            return Datum::Register(b.literal(elements[0]));
        }
        let table = b.load_pointer(b.field(self.context, offset_of!(Context, constants)));
        let address = b.load_pointer(self.word(table, self.plan.constant_position(constant, ty)));
        match ty.in_memory() {
            true => Datum::Memory(address),
            false => Datum::Register(b.load(address, ty.elem, None)),
        }
    }

    pub(super) fn alloc(&self, alloc: &Alloc, result: Value, alignment: usize) -> Raw<'c> {
        let ty = &self.values[result].ty;
        let bytes = self.bytes(ty);
        if bytes.literal.is_none() {
            self.fail_if(self.overflows(ty, bytes), Fault::SizeOverflow, &[]);
        }
        let address = self.aligned_room(self.unit.homes[&result], bytes, alignment);
        if alloc.zeroed {
            self.b.clear(address, bytes);
        }
        address
    }

    /// Copies a tensor to `home` unless it was made there, and gives its address there.
    pub(super) fn move_to(&self, home: Home, tensor: Value) -> Raw<'c> {
        let from = self.address(tensor);
        if self.unit.homes.get(&tensor) == Some(&home) {
            return from;
        }
        let bytes = self.bytes(&self.values[tensor].ty);
        let to = self.room(home, bytes);
        self.b.copy(to, from, bytes);
        to
    }

    /// As [`room`](Self::room), at a multiple of `alignment`. In a frame, the offset sees to that.
    pub(super) fn aligned_room(&self, home: Home, bytes: Reg<'c>, alignment: usize) -> Raw<'c> {
        let slack = alignment - Target::CACHE_LINE;
        if slack == 0 || matches!(home, Home::Frame(_)) {
            return self.room(home, bytes);
        }
        let room = self.room(home, self.b.map(Add, &[bytes, self.byte_count(slack)]));
        self.b.round_down(self.b.field(room, slack), alignment)
    }

    /// The address of `bytes` bytes at `home`, whose old contents may be lost.
    fn room(&self, home: Home, bytes: Reg<'c>) -> Raw<'c> {
        let b = self.b;
        match home {
            Home::Stack => b.stack(bytes.literal.expect("its size is fixed").bits() as usize),
            Home::Frame(offset) => b.field(self.frame.expect("the plan gave it a frame"), offset),
            Home::Slot(_) | Home::Result(_) => {
                let slot = self.slot(home);
                let capacity = b.load(b.field(slot, offset_of!(Slot, capacity)), Elem::U64, None);
                let (grow, fits) = (b.new_block("grow"), b.new_block("fits"));
                b.branch_rarely(b.map(Gt, &[bytes, capacity]), grow, fits);
                b.enter(grow);
                let flag = b.register_type(Elem::Bool, None);
                let grew =
                    Reg::new(b.call(runtime::GROW, flag, &[slot, bytes.raw]), Elem::Bool, None);
                self.fail_if(b.map(Not, &[grew]), Fault::OutOfMemory, &[bytes]);
                b.jump(fits);
                b.enter(fits);
                b.load_pointer(b.field(slot, offset_of!(Slot, data)))
            }
        }
    }

    /// The address of the [`Slot`] that `home` names.
    pub(super) fn slot(&self, home: Home) -> Raw<'c> {
        match home {
            Home::Slot(slot) => {
                self.b.field(self.context, size_of::<Context>() + slot * size_of::<Slot>())
            }
            Home::Result(position) => {
                self.b.load_pointer(self.word(self.words, self.unit.signature.results[position]))
            }
            Home::Stack | Home::Frame(_) => unreachable!("only an alloc has such a home"),
        }
    }
}
