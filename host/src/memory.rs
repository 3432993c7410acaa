//! The allocator, and giving back what it no longer needs.

#[path = "../sdk/src/recycler.rs"]
mod recycler;

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

use self::recycler::{MAX_KEPT_BYTES, Recycler, STEP};

/// Up to the size of a connection's buffers.
const SIZES: usize = 8192 / STEP + 1;

thread_local! {
    /// Mimalloc goes through all the blocks of a page before it uses one again. The one freed last
    /// is still in the processor's cache.
    static RECYCLER: Recycler<MiMalloc, SIZES> = const { Recycler::new(MiMalloc, 0) };
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: all recyclers round sizes alike and have one allocator behind them, so any takes the
// blocks of any other. They have no destructor, so they can be used until their thread is gone.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        RECYCLER.with(|recycler| unsafe { recycler.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        RECYCLER.with(|recycler| unsafe { recycler.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        RECYCLER.with(|recycler| unsafe { recycler.dealloc(block, layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        RECYCLER.with(|recycler| unsafe { recycler.realloc(block, old, size) })
    }
}

/// Has this thread keep the blocks that it frees from now on, in place of those that it has. Only
/// for a thread that lasts: what it has when it ends is lost.
pub fn recycle_afresh() {
    RECYCLER.with(|recycler| recycler.reset(MAX_KEPT_BYTES));
}

/// Returns to the system what this thread has freed. The allocator does so only as it is used, so
/// an idle gateway would keep the memory of its start, or of its last burst.
pub fn release_unused() {
    // SAFETY: it may be called at any time, on any thread.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
