//! What the scheduler knows about a CPU. AVX-512, AVX2 and NEON differ only in these numbers.

/// A CPU to generate code for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// LLVM's target triple.
    pub triple: String,
    /// LLVM's name for the CPU.
    pub cpu: String,
    /// LLVM's feature string, such as `+avx2,+fma`.
    pub features: String,
    /// The size of one vector register.
    pub vector_bytes: usize,
    /// How many vector registers there are.
    pub vector_registers: usize,
    /// Whether a fused multiply-add is one instruction.
    pub has_fma: bool,
    /// The size of one core's first-level data cache.
    pub l1_bytes: usize,
    /// The size of one core's second-level cache.
    pub l2_bytes: usize,
}

impl Target {
    /// Whether a masked access costs no more than a plain one, as with AVX-512.
    pub fn has_mask_registers(&self) -> bool {
        self.vector_bytes >= 64
    }

    /// Whether a vector of these elements is a cache line long, so that every load of one out of
    /// alignment counts twice, and one instruction cuts it from two others instead.
    pub fn shuffles_lines(&self, element_bytes: usize) -> bool {
        self.vector_bytes >= Self::CACHE_LINE && element_bytes >= 4
    }

    /// The size of a cache line, and so the alignment of every allocation.
    pub const CACHE_LINE: usize = 64;

    /// The strides at which vectors are loaded or stored whole, with what lies between, and shuffled.
    pub const INTERLEAVED_STRIDES: std::ops::RangeInclusive<i64> = 2..=4;

    /// How many strided vectors of these elements are transposed together. Every CPU shuffles
    /// fastest within 16 bytes.
    pub fn square_side(element_bytes: usize) -> usize {
        (16 / element_bytes).min(8)
    }

    /// How many elements of `element_bytes` fill a vector register.
    pub fn lanes(&self, element_bytes: usize) -> usize {
        self.vector_bytes / element_bytes
    }
}
