//! The stacks that guests are called on, one for each instance.
//!
//! Linux allows a process 65,530 mappings by default, and one that runs out cannot even allocate.
//! So an instance takes as few as it can, and none starts near the limit.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::LazyLock;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::{StackCreator, StackMemory};

/// Linux aligns a guest's memory to a huge page. A stack of any other size would leave a gap beside
/// it, and their guards would be two mappings.
const PAGE: usize = 2 << 20;
/// Four for its memory, with the guards around it, and two for its stack.
const MAPPINGS_PER_INSTANCE: usize = 6;
/// For threads, code and the allocator, and for instances that take more.
const SPARE_MAPPINGS: usize = 4000;

static PLACES: LazyLock<Semaphore> = LazyLock::new(|| {
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let limit = limit.and_then(|text| text.trim().parse().ok()).unwrap_or(u32::MAX as usize);
    Semaphore::new(limit.saturating_sub(SPARE_MAPPINGS).max(limit / 2) / MAPPINGS_PER_INSTANCE)
});

#[derive(Debug)]
pub struct TooManyInstances;

impl std::fmt::Display for TooManyInstances {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("`vm.max_map_count` allows no more plugin instances")
    }
}

impl std::error::Error for TooManyInstances {}

pub struct Stacks;

struct Stack {
    guard: Range<usize>,
    usable: Range<usize>,
    _place: SemaphorePermit<'static>,
}

// SAFETY: each stack is a fresh, page-aligned mapping of zeros, above a page that cannot be touched.
unsafe impl StackCreator for Stacks {
    fn new_stack(&self, size: usize, _: bool) -> wasmtime::Result<Box<dyn StackMemory>> {
        let place = PLACES.try_acquire().map_err(|_| TooManyInstances)?;
        let size = size.next_multiple_of(PAGE);
        // With the flags of a guest's memory, the guard page and the guard below it are one mapping.
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        let mapping =
            unsafe { mmap_anonymous(null_mut(), PAGE + size, ProtFlags::empty(), flags) }?;
        let start = mapping.expose_provenance();
        let (guard, usable) = (start..start + PAGE, start + PAGE..start + PAGE + size);
        let stack = Stack { guard, usable, _place: place };
        let access = MprotectFlags::READ | MprotectFlags::WRITE;
        unsafe { mprotect(mapping.byte_add(PAGE), size, access) }?;
        Ok(Box::new(stack))
    }
}

// SAFETY: the ranges are those of a mapping that nothing else uses, until the drop.
unsafe impl StackMemory for Stack {
    fn top(&self) -> *mut u8 {
        self.usable.end as *mut u8
    }

    fn range(&self) -> Range<usize> {
        self.usable.clone()
    }

    fn guard_range(&self) -> Range<*mut u8> {
        self.guard.start as *mut u8..self.guard.end as *mut u8
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: wasmtime drops a stack only when no call is on it.
        _ = unsafe { munmap(self.guard.start as *mut c_void, self.usable.end - self.guard.start) };
    }
}
