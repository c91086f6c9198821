//! What the compiler needs of the thread that it runs on: a large stack, and no `fork` meanwhile.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::{Once, PoisonError, RwLock, RwLockWriteGuard};

/// Every walk over the IR recurses on its nesting. Pages of stack that go unused cost nothing.
const STACK_BYTES: usize = 512 << 20;

/// Each compilation reads it, and a `fork` writes it.
static FORK: RwLock<()> = RwLock::new(());

thread_local! {
    static HAS_LARGE_STACK: Cell<bool> = const { Cell::new(false) };
    /// Held from just before a `fork` until just after it, in both processes.
    static FORKING: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

/// Runs `work` on a stack that is enough for any valid module.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if HAS_LARGE_STACK.get() {
        return work();
    }
    let mut work = Some(work);
    let mut run = || work.take().expect("it runs once")();
    let joined = std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
                HAS_LARGE_STACK.set(true);
                run()
            });
        thread.map(|thread| thread.join())
    });
    match joined {
        Ok(outcome) => outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        // Under a tight limit on memory, the stack that we have may still be enough.
        Err(_) => run(),
    }
}

/// Runs `work`, and makes a `fork` on another thread wait for it. The child would otherwise find
/// our locks and LLVM's held by a thread that it does not have. Calls of this must not nest.
pub fn delaying_fork<T>(work: impl FnOnce() -> T) -> T {
    extern "C" fn before() {
        FORKING.set(Some(FORK.write().unwrap_or_else(PoisonError::into_inner)));
    }
    extern "C" fn after() {
        FORKING.take();
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handlers only take and release a lock.
    WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) });
    let _no_fork = FORK.read().unwrap_or_else(PoisonError::into_inner);
    work()
}
