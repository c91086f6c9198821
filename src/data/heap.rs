//! Ends a command with an error, and not a signal, when the compiler's own memory runs out.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

thread_local! {
    /// Whether the allocation under way has a caller who will report its failure.
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// Makes room in a vector for `count` more, unless there is no memory for that.
pub(crate) fn try_reserve<T>(vector: &mut Vec<T>, count: usize) -> Option<()> {
    MAY_FAIL.set(true);
    let outcome = vector.try_reserve(count);
    MAY_FAIL.set(false);
    outcome.ok()
}

/// An allocator for a command's `#[global_allocator]`. Running out of room for a tensor is still
/// an error at its statement.
pub struct Heap<A>(pub A);

// SAFETY: each method passes on its arguments, and gives back the inner allocator's answer.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Heap<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the inner allocator's conditions.
        or_exit(unsafe { self.0.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { self.0.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        or_exit(unsafe { self.0.realloc(old, layout, bytes) })
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.0.dealloc(old, layout) }
    }
}

#[inline]
fn or_exit(memory: *mut u8) -> *mut u8 {
    const MESSAGE: &str = "error: out of memory\n";
    if memory.is_null() && !MAY_FAIL.get() {
        // SAFETY: the message is that long. Neither call allocates, or unwinds.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(1);
        }
    }
    memory
}
