//! The guests' allocator. Translating makes and drops thousands of small values, and handing a
//! freed block straight to the next one costs a tenth of what the C library's `malloc` does.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// Sizes are rounded up to this, which is also the alignment of every kept block.
const STEP: usize = 16;
const SIZES: usize = 32;
/// Bounds what a burst of one size keeps from the others.
const MAX_KEPT_BYTES: usize = 512 << 10;

/// Keeps small freed blocks by size, in front of the system's allocator.
pub struct Recycler {
    /// Each free block starts with the address of the next.
    free: [Cell<*mut u8>; SIZES],
    kept_bytes: Cell<usize>,
}

// SAFETY: a component has one thread.
unsafe impl Sync for Recycler {}

impl Recycler {
    pub const fn empty() -> Self {
        Self { free: [const { Cell::new(null_mut()) }; SIZES], kept_bytes: Cell::new(0) }
    }

    /// The list for `layout`, and the layout of its blocks.
    #[inline(always)]
    fn list(&self, layout: Layout) -> Option<(&Cell<*mut u8>, Layout)> {
        let steps = layout.size().div_ceil(STEP);
        let list = self.free.get(steps).filter(|_| layout.align() <= STEP)?;
        Some((list, Layout::from_size_align(steps * STEP, STEP).ok()?))
    }
}

// SAFETY: every block comes from `System`, and goes back to it with the layout that it came with.
// A block in a list is in no other use, and is large and aligned enough for an address.
unsafe impl GlobalAlloc for Recycler {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.list(layout) {
            None => unsafe { System.alloc(layout) },
            Some((list, layout)) if list.get().is_null() => unsafe { System.alloc(layout) },
            Some((list, layout)) => {
                self.kept_bytes.update(|bytes| bytes - layout.size());
                list.replace(unsafe { list.get().cast::<*mut u8>().read() })
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.list(layout) {
            Some((list, layout)) if self.kept_bytes.get() < MAX_KEPT_BYTES => {
                self.kept_bytes.update(|bytes| bytes + layout.size());
                unsafe { block.cast::<*mut u8>().write(list.replace(block)) }
            }
            Some((_, layout)) => unsafe { System.dealloc(block, layout) },
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let new = unsafe { Layout::from_size_align_unchecked(size, old.align()) };
        match (self.list(old), self.list(new)) {
            (None, None) => unsafe { System.realloc(block, old, size) },
            (Some((_, old)), Some((_, new))) if old == new => block,
            _ => unsafe {
                let moved = self.alloc(new);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, old.size().min(size));
                    self.dealloc(block, old);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_bytes_as_they_are_reused_and_resized() {
        let (recycler, layout) = (Recycler::empty(), |size| Layout::array::<u8>(size).unwrap());
        let mut held = Vec::new();
        for round in 0..20_000_usize {
            let (size, resized, mark) = (1 + round * 7 % 600, 1 + round * 13 % 600, round as u8);
            unsafe {
                let block = recycler.alloc(layout(size));
                block.write_bytes(mark, size);
                held.push((recycler.realloc(block, layout(size), resized), size, resized, mark));
                for (block, size, resized, mark) in held.extract_if(.., |_| round % 5000 == 4999) {
                    let kept = std::slice::from_raw_parts(block, size.min(resized));
                    assert!(kept.iter().all(|byte| *byte == mark));
                    recycler.dealloc(block, layout(resized));
                }
            }
            assert!(recycler.kept_bytes.get() < MAX_KEPT_BYTES + STEP * SIZES);
        }
    }
}
