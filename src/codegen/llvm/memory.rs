//! Addresses, loads and stores. Memory is aligned to its element and no further, and a vector access
//! touches nothing outside the range from its lowest lane to its highest.

use super::register::vector_type;
use super::{Builder, Raw, Reg, built};
use crate::codegen::abi::register_width;
use crate::ir::{Elem, Scalar, ScalarOp};
use crate::target::Target;
use inkwell::AtomicOrdering;
use inkwell::attributes::AttributeLoc;
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicValue, InstructionOpcode, InstructionValue};

/// Where the lanes of a vector access are, in elements from its address.
#[derive(Clone, Copy)]
pub enum Spread<'c> {
    /// Each is so far past the one before.
    Stride(Reg<'c>),
    /// Each is at its own lane of this vector.
    Offsets(Reg<'c>),
}

impl Spread<'_> {
    /// Whether the lanes are neighbours in memory, in either direction.
    pub fn is_contiguous(self) -> bool {
        matches!(self.constant_stride(), Some(1 | -1))
    }

    pub(super) fn constant_stride(self) -> Option<i64> {
        let Spread::Stride(stride) = self else { return None };
        Some(stride.literal?.to_int() as i64)
    }
}

/// The type that has the same bytes in a register as `elem` has in memory.
fn stored(elem: Elem) -> Elem {
    if elem == Elem::Bool { Elem::U8 } else { elem }
}

fn align(access: Option<InstructionValue>, bytes: usize) {
    access.and_then(|it| it.set_alignment(bytes as u32).ok()).expect("it is a memory access");
}

impl<'c> Builder<'c> {
    /// The address so many elements past `base`. With a vector of offsets, it is a vector too.
    /// `in_bounds` promises that both addresses are in the same allocation.
    #[allow(unsafe_code)]
    pub fn advance(&self, base: Raw<'c>, elem: Elem, offset: Reg<'c>, in_bounds: bool) -> Raw<'c> {
        use inkwell::llvm_sys::core::{LLVMBuildGEP2, LLVMBuildInBoundsGEP2};
        use inkwell::{types::AsTypeRef, values::AsValueRef};
        let build = if in_bounds { LLVMBuildInBoundsGEP2 } else { LLVMBuildGEP2 };
        let ty = self.register_type(stored(elem), None).as_type_ref();
        let (base, mut offset) = (base.as_value_ref(), offset.raw.as_value_ref());
        // SAFETY: one integer index, or one vector of them, suits an address of any element type.
        // inkwell's wrapper takes no vector.
        unsafe { Raw::new(build(self.inner.as_mut_ptr(), ty, base, &mut offset, 1, c"".as_ptr())) }
    }

    /// The address so many bytes into the allocation at `base`.
    pub fn field(&self, base: Raw<'c>, bytes: usize) -> Raw<'c> {
        self.advance(base, Elem::U8, self.literal(bytes as i64), true)
    }

    /// The last multiple of `alignment`, a power of two, that is not past `address`.
    pub fn round_down(&self, address: Raw<'c>, alignment: usize) -> Raw<'c> {
        let args = [address, self.literal(-(alignment as i64)).raw];
        let call = self.call_intrinsic("llvm.ptrmask", &args.map(|arg| arg.get_type()), &args);
        call.try_as_basic_value().unwrap_basic()
    }

    /// Room on the stack, aligned to a cache line, that lasts until the function returns.
    pub fn stack(&self, bytes: usize) -> Raw<'c> {
        let entry = self.current_block().get_parent().and_then(|it| it.get_first_basic_block());
        let entry = entry.expect("a function is being built");
        let at_entry = self.context.create_builder();
        match entry.get_first_instruction() {
            Some(first) => at_entry.position_before(&first),
            None => at_entry.position_at_end(entry),
        }
        let room =
            built(at_entry.build_alloca(self.context.i8_type().array_type(bytes as u32), ""));
        align(room.as_instruction(), Target::CACHE_LINE);
        room.into()
    }

    /// Sets `bytes` bytes to zero.
    pub fn clear(&self, address: Raw<'c>, bytes: Reg<'c>) {
        let (address, zero) = (address.into_pointer_value(), self.context.i8_type().const_zero());
        built(self.inner.build_memset(address, 1, zero, bytes.raw.into_int_value()));
    }

    /// Copies between ranges that do not overlap.
    pub fn copy(&self, to: Raw<'c>, from: Raw<'c>, bytes: Reg<'c>) {
        let [to, from] = [to, from].map(Raw::into_pointer_value);
        built(self.inner.build_memcpy(to, 1, from, 1, bytes.raw.into_int_value()));
    }

    /// Starts to bring the line at an address, which need not be valid, into the second-level cache.
    pub fn prefetch(&self, address: Raw<'c>) {
        let [to_read, locality, as_data] = [0, 2, 1].map(|flag| self.int32(flag));
        self.call_intrinsic(
            "llvm.prefetch",
            &[address.get_type()],
            &[address, to_read, locality, as_data],
        );
    }

    /// Adds to a counter that other threads add to.
    pub fn count(&self, address: Raw<'c>, amount: Reg<'c>) {
        let (address, amount) = (address.into_pointer_value(), amount.raw.into_int_value());
        let add = inkwell::AtomicRMWBinOp::Add;
        built(self.inner.build_atomicrmw(add, address, amount, AtomicOrdering::Monotonic));
    }

    pub(super) fn load_raw(
        &self,
        address: Raw<'c>,
        ty: BasicTypeEnum<'c>,
        alignment: usize,
    ) -> Raw<'c> {
        let loaded = built(self.inner.build_load(ty, address.into_pointer_value(), ""));
        align(loaded.as_instruction_value(), alignment);
        loaded
    }

    pub(super) fn store_raw(&self, address: Raw<'c>, value: Raw<'c>, alignment: usize) {
        align(Some(built(self.inner.build_store(address.into_pointer_value(), value))), alignment);
    }

    /// Loads an address.
    pub fn load_pointer(&self, address: Raw<'c>) -> Raw<'c> {
        self.load_raw(address, self.pointer_type(), size_of::<usize>())
    }

    /// Stores an address.
    pub fn store_pointer(&self, address: Raw<'c>, pointer: Raw<'c>) {
        self.store_raw(address, pointer, size_of::<usize>());
    }

    /// Loads a scalar, or a whole register with its padding.
    pub fn load(&self, address: Raw<'c>, elem: Elem, lanes: Option<u16>) -> Reg<'c> {
        let raw = self.load_raw(address, self.register_type(stored(elem), lanes), elem.bytes());
        self.cast(Reg::new(raw, stored(elem), lanes), elem)
    }

    /// Stores a scalar, or a whole register with its padding.
    pub fn store(&self, address: Raw<'c>, value: Reg<'c>) {
        self.store_raw(address, self.cast(value, stored(value.elem)).raw, value.elem.bytes());
    }

    /// Loads a vector. A lane that the mask leaves out is 0.
    pub fn load_lanes(
        &self,
        address: Raw<'c>,
        spread: Spread<'c>,
        elem: Elem,
        lanes: u16,
        mask: Option<Reg<'c>>,
    ) -> Reg<'c> {
        if elem != stored(elem) {
            return self.cast(self.load_lanes(address, spread, stored(elem), lanes, mask), elem);
        }
        match (spread.constant_stride(), mask) {
            (Some(1), None) => self.load_contiguous(address, elem, lanes),
            (Some(1), Some(mask)) => self.masked_load("llvm.masked.load", address, elem, mask),
            (Some(-1), _) => {
                let (lowest, forward) = self.turn_around(address, elem, lanes);
                let mask = mask.map(|mask| self.reverse(mask));
                self.reverse(self.load_lanes(lowest, forward, elem, lanes, mask))
            }
            (Some(stride), None)
                if Target::INTERLEAVED_STRIDES.contains(&stride.saturating_abs()) =>
            {
                self.load_shuffled(address, stride, elem, lanes)
            }
            (_, None) if !self.prefers_gather(spread, elem) => {
                let load =
                    |lane| self.load(self.lane_address(address, spread, elem, lane), elem, None);
                self.assemble(elem, lanes, (0..lanes.into()).map(|lane| load(lane).raw))
            }
            _ => {
                let addresses = self.lane_addresses(address, spread, elem, lanes);
                let mask = mask.unwrap_or_else(|| self.real_lanes(lanes));
                self.masked_load("llvm.masked.gather", addresses, elem, mask)
            }
        }
    }

    /// Stores a vector. Of lanes that have the same address, the last wins.
    pub fn store_lanes(
        &self,
        address: Raw<'c>,
        spread: Spread<'c>,
        value: Reg<'c>,
        mask: Option<Reg<'c>>,
    ) {
        let value = self.cast(value, stored(value.elem));
        let (elem, lanes) = (value.elem, value.lanes.expect("it is a vector"));
        match (spread.constant_stride(), mask) {
            (Some(1), None) => self.store_contiguous(address, value, lanes),
            (Some(1), Some(mask)) => self.masked_store("llvm.masked.store", address, value, mask),
            (Some(-1), _) => {
                let (lowest, forward) = self.turn_around(address, elem, lanes);
                let mask = mask.map(|mask| self.reverse(mask));
                self.store_lanes(lowest, forward, self.reverse(value), mask);
            }
            (_, None) => (0..lanes.into()).for_each(|lane| {
                self.store(self.lane_address(address, spread, elem, lane), self.lane(value, lane));
            }),
            (_, Some(mask)) => {
                let addresses = self.lane_addresses(address, spread, elem, lanes);
                self.masked_store("llvm.masked.scatter", addresses, value, mask);
            }
        }
    }

    /// Stores a vector around the caches, if the CPU can: it must be a whole, aligned register.
    pub fn stream_lanes(&self, address: Raw<'c>, spread: Spread<'c>, value: Reg<'c>) {
        let bytes = usize::from(value.lanes.expect("it is a vector")) * value.elem.bytes();
        let is_whole = bytes == self.target.vector_bytes && spread.constant_stride() == Some(1);
        if !is_whole || value.elem == Elem::Bool || !self.has("sse2") {
            return self.store_lanes(address, spread, value, None);
        }
        let pointer = address.into_pointer_value();
        let number = built(self.inner.build_ptr_to_int(pointer, self.context.i64_type(), ""));
        let excess = self.with_number(
            ScalarOp::And,
            Reg::new(number.into(), Elem::U64, None),
            bytes as i128 - 1,
        );
        let [cached, streamed, after] =
            ["cached", "streamed", "stored"].map(|name| self.new_block(name));
        self.branch_rarely(self.with_number(ScalarOp::Ne, excess, 0), cached, streamed);
        self.enter(cached);
        self.store(address, value);
        self.jump(after);
        self.enter(streamed);
        let store = built(self.inner.build_store(pointer, value.raw));
        align(Some(store), bytes);
        let flag = self.context.metadata_node(&[self.int32(1).into()]);
        store.set_metadata(flag, self.context.get_kind_id("nontemporal")).expect("it is a node");
        self.jump(after);
        self.enter(after);
    }

    /// Orders the [streamed](Self::stream_lanes) stores before those that tell other threads of them.
    pub fn finish_streams(&self) {
        if self.has("sse2") {
            self.call_intrinsic("llvm.x86.sse.sfence", &[], &[]);
        }
    }

    /// An access of stride -1 as one of stride 1.
    fn turn_around(&self, address: Raw<'c>, elem: Elem, lanes: u16) -> (Raw<'c>, Spread<'c>) {
        let lowest = self.advance(address, elem, self.literal(1 - i64::from(lanes)), false);
        (lowest, Spread::Stride(self.literal(1)))
    }

    pub(super) fn lane_address(
        &self,
        base: Raw<'c>,
        spread: Spread<'c>,
        elem: Elem,
        lane: usize,
    ) -> Raw<'c> {
        let offset = match spread {
            Spread::Stride(stride) => self.with_number(ScalarOp::Mul, stride, lane as i128),
            Spread::Offsets(offsets) => self.lane(offsets, lane),
        };
        self.advance(base, elem, offset, false)
    }

    fn lane_addresses(&self, base: Raw<'c>, spread: Spread<'c>, elem: Elem, lanes: u16) -> Raw<'c> {
        let offsets = match spread {
            Spread::Stride(stride) => self.map(ScalarOp::Mul, &[stride, self.lane_numbers(lanes)]),
            Spread::Offsets(offsets) => offsets,
        };
        self.advance(base, elem, offsets, false)
    }

    /// A gather saves taking the indices out of their vector, but AMD's is slower than doing so.
    fn prefers_gather(&self, spread: Spread<'c>, elem: Elem) -> bool {
        let is_fast = self.has("avx2") && !self.target.cpu.starts_with("znver");
        is_fast && elem.bytes() >= 4 && matches!(spread, Spread::Offsets(_))
    }

    fn load_contiguous(&self, address: Raw<'c>, elem: Elem, lanes: u16) -> Reg<'c> {
        if lanes.is_power_of_two() {
            return self.load(address, elem, Some(lanes));
        }
        if self.has(if elem.bytes() >= 4 { "avx" } else { "avx512bw" }) {
            return self.masked_load("llvm.masked.load", address, elem, self.real_lanes(lanes));
        }
        let count = usize::from(lanes);
        let ty = vector_type(self.register_type(elem, None), count);
        let exact = self.load_raw(address, ty, elem.bytes());
        let positions = (0..register_width(lanes)).map(|lane| lane.min(count));
        Reg::new(self.shuffle(exact, ty.const_zero(), positions), elem, Some(lanes))
    }

    /// Before AVX-512 a masked store is very slow on AMD, so LLVM is left to store in pieces.
    fn store_contiguous(&self, address: Raw<'c>, value: Reg<'c>, lanes: u16) {
        if lanes.is_power_of_two() {
            self.store(address, self.hide_select(value));
        } else if self.has("avx512bw") {
            self.masked_store("llvm.masked.store", address, value, self.real_lanes(lanes));
        } else {
            let exact = self.shuffle(value.raw, value.raw, 0..lanes.into());
            self.store_raw(address, exact, value.elem.bytes());
        }
    }

    /// LLVM makes a masked store of a `select` that may keep what was there, as `relu` in place
    /// does. A fence, which costs no instruction, stops it from seeing that.
    fn hide_select(&self, value: Reg<'c>) -> Reg<'c> {
        let opcode = value.raw.as_instruction_value().map(|it| it.get_opcode());
        let would_be_slow = self.has("avx") && !self.has("avx512bw") && value.elem.bytes() >= 4;
        if opcode != Some(InstructionOpcode::Select) || !would_be_slow {
            return value;
        }
        let floats =
            self.bitcast(value, if value.elem.bytes() == 4 { Elem::F32 } else { Elem::F64 });
        floats.with(self.intrinsic("llvm.arithmetic.fence", &[floats.raw]))
    }

    /// Covers the range with vectors, of which the last overlaps the one before, and picks the lanes.
    fn load_shuffled(&self, address: Raw<'c>, stride: i64, elem: Elem, lanes: u16) -> Reg<'c> {
        let (count, width) = (i64::from(lanes), register_width(lanes));
        let last = (count - 1) * stride;
        let (lowest, end) = (last.min(0), last.max(0) + 1);
        let mut result = self.splat(self.literal(Scalar::zero(elem)), Some(lanes));
        for start in (lowest..end).step_by(lanes.into()).map(|start| start.min(end - count)) {
            let from = self.advance(address, elem, self.literal(start), true);
            let piece = self.load_contiguous(from, elem, lanes);
            let positions = (0..width).map(|lane| match lane as i64 * stride - start {
                at if (0..count).contains(&at) => width + at as usize,
                _ => lane,
            });
            result = result.with(self.shuffle(result.raw, piece.raw, positions));
        }
        result
    }

    fn masked_load(&self, intrinsic: &str, from: Raw<'c>, elem: Elem, mask: Reg<'c>) -> Reg<'c> {
        let ty = self.register_type(elem, mask.lanes);
        let args = [from, self.pad(mask, false.into()).raw, ty.const_zero()];
        let call = self.call_intrinsic(intrinsic, &[ty, from.get_type()], &args);
        call.add_attribute(AttributeLoc::Param(0), self.attribute("align", elem.bytes() as u64));
        Reg::new(call.try_as_basic_value().unwrap_basic(), elem, mask.lanes)
    }

    fn masked_store(&self, intrinsic: &str, to: Raw<'c>, value: Reg<'c>, mask: Reg<'c>) {
        let args = [value.raw, to, self.pad(mask, false.into()).raw];
        let call = self.call_intrinsic(intrinsic, &[value.raw.get_type(), to.get_type()], &args);
        let alignment = self.attribute("align", value.elem.bytes() as u64);
        call.add_attribute(AttributeLoc::Param(1), alignment);
    }
}
