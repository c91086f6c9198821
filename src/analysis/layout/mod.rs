//! How tensors lie in memory: their sizes and strides, and how well those suit their accesses.

mod arrangement;
mod sweep;
mod traffic;
mod transposition;

pub use arrangement::{Arrangement, Digit};
pub use traffic::{Freedom, Traffic};
pub use transposition::Transposition;

use crate::diag::{Diagnostic, Result};
use crate::ir::Elem;
use crate::target::Target;

/// Lays out dense, row-major tensors in memory that is handed out in multiples of an alignment.
///
/// ```
/// use torsh_opt::MemoryLayoutOptimizer;
///
/// let optimizer = MemoryLayoutOptimizer::default();
/// assert_eq!(optimizer.align_size(100)?, 128);
/// let layout = optimizer.optimize_layout(&[10, 20])?;
/// assert_eq!((layout.original_size, layout.aligned_size, layout.padding), (800, 832, 32));
/// assert_eq!(layout.strides, [20, 1]);
/// # Ok::<(), torsh_opt::diag::Diagnostic>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryLayoutOptimizer {
    alignment: usize,
}

/// The memory that one tensor takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptimizedLayout {
    /// The bytes of its elements.
    pub original_size: usize,
    /// Those, rounded up to the alignment.
    pub aligned_size: usize,
    /// The bytes that rounding adds.
    pub padding: usize,
    /// For each axis, the distance between neighbours along it, in elements.
    pub strides: Vec<usize>,
}

impl Default for MemoryLayoutOptimizer {
    /// Aligns to a cache line of 64 bytes.
    fn default() -> Self {
        Self { alignment: Target::CACHE_LINE }
    }
}

impl MemoryLayoutOptimizer {
    /// Aligns to so many bytes. It is an error if that is not a power of two.
    pub fn new(alignment: usize) -> Result<Self> {
        let message = || format!("an alignment must be a power of two, and {alignment} is not");
        alignment
            .is_power_of_two()
            .then_some(Self { alignment })
            .ok_or_else(|| Diagnostic::error(message()))
    }

    /// The alignment, in bytes.
    pub fn alignment(&self) -> usize {
        self.alignment
    }

    /// Rounds a size up to a multiple of the alignment. It is an error if that overflows.
    pub fn align_size(&self, size: usize) -> Result<usize> {
        size.checked_next_multiple_of(self.alignment).ok_or_else(|| {
            Diagnostic::error(format!(
                "size overflow: cannot align {size} bytes to {}",
                self.alignment
            ))
        })
    }

    /// Whether an address, an offset or a size is a multiple of the alignment.
    pub fn is_aligned(&self, address: usize) -> bool {
        address.is_multiple_of(self.alignment)
    }

    /// The layout of an `f32` tensor. It is an error if a size or a stride overflows.
    pub fn optimize_layout(&self, shape: &[usize]) -> Result<OptimizedLayout> {
        self.optimize_layout_for(Elem::F32, shape)
    }

    /// As [`optimize_layout`](Self::optimize_layout), for any element type.
    pub fn optimize_layout_for(&self, elem: Elem, shape: &[usize]) -> Result<OptimizedLayout> {
        let overflow =
            || Diagnostic::error(format!("size overflow: `{elem}{shape:?}` is too large"));
        let (mut strides, mut count) = (vec![0; shape.len()], 1_usize);
        for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
            *stride = count;
            count = count.checked_mul(extent).ok_or_else(overflow)?;
        }
        let original_size = count.checked_mul(elem.bytes()).ok_or_else(overflow)?;
        let aligned_size = self.align_size(original_size)?;
        Ok(OptimizedLayout {
            original_size,
            aligned_size,
            padding: aligned_size - original_size,
            strides,
        })
    }
}
