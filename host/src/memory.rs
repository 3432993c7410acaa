//! The allocator, and giving back what it no longer needs.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Returns to the system what this thread has freed. The allocator does so only as it is used, so
/// an idle gateway would keep the memory of its start, or of its last burst.
pub fn release_unused() {
    // SAFETY: it may be called at any time, on any thread.
    unsafe { libmimalloc_sys::mi_collect(true) }
}
