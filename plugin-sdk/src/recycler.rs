//! Handing a freed block straight to the next value of its size. Translating makes and drops
//! thousands of small ones, and in a guest this costs a tenth of what the C library's `malloc`
//! does. The host compiles this file too.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::ptr::null_mut;

/// Sizes are rounded up to this, which is also the alignment of every kept block.
pub const STEP: usize = 16;
/// Bounds what a burst of one size keeps from the others.
pub const MAX_KEPT_BYTES: usize = 512 << 10;

/// Keeps freed blocks of the smallest `SIZES` sizes, in front of another allocator.
pub struct Recycler<A, const SIZES: usize> {
    source: A,
    /// Each free block starts with the address of the next.
    free: [Cell<*mut u8>; SIZES],
    /// How many more bytes may be kept.
    room: Cell<usize>,
}

// SAFETY: a component has one thread.
#[cfg(target_arch = "wasm32")]
unsafe impl<A, const SIZES: usize> Sync for Recycler<A, SIZES> {}

impl<A: GlobalAlloc, const SIZES: usize> Recycler<A, SIZES> {
    pub const fn new(source: A, room: usize) -> Self {
        Self { source, free: [const { Cell::new(null_mut()) }; SIZES], room: Cell::new(room) }
    }

    /// Gives back all that it keeps.
    pub fn reset(&self, room: usize) {
        for (steps, list) in self.free.iter().enumerate() {
            let layout = Layout::from_size_align(steps * STEP, STEP).expect("it is small");
            while !list.get().is_null() {
                // SAFETY: the list has a block, which came from the source with this layout.
                unsafe { self.source.dealloc(pop(list), layout) };
            }
        }
        self.room.set(room);
    }

    /// The list for `layout`, and the layout of its blocks.
    #[inline(always)]
    fn list(&self, layout: Layout) -> Option<(&Cell<*mut u8>, Layout)> {
        let steps = layout.size().div_ceil(STEP);
        let list = self.free.get(steps).filter(|_| layout.align() <= STEP)?;
        Some((list, Layout::from_size_align(steps * STEP, STEP).ok()?))
    }
}

/// The list must not be empty.
#[inline(always)]
unsafe fn pop(list: &Cell<*mut u8>) -> *mut u8 {
    list.replace(unsafe { list.get().cast::<*mut u8>().read() })
}

// SAFETY: every block comes from the source, and goes back to it with the layout that it came with.
// A block in a list is in no other use, and is large and aligned enough for an address.
unsafe impl<A: GlobalAlloc, const SIZES: usize> GlobalAlloc for Recycler<A, SIZES> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.list(layout) {
            None => unsafe { self.source.alloc(layout) },
            Some((list, layout)) if list.get().is_null() => unsafe { self.source.alloc(layout) },
            Some((list, layout)) => {
                self.room.update(|room| room + layout.size());
                unsafe { pop(list) }
            }
        }
    }

    /// Fresh pages are zero already, so this is left to the source.
    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { self.source.alloc_zeroed(self.list(layout).map_or(layout, |(_, kept)| kept)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.list(layout) {
            Some((list, layout)) if layout.size() <= self.room.get() => {
                self.room.update(|room| room - layout.size());
                unsafe { block.cast::<*mut u8>().write(list.replace(block)) }
            }
            Some((_, layout)) => unsafe { self.source.dealloc(block, layout) },
            None => unsafe { self.source.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        let new = unsafe { Layout::from_size_align_unchecked(size, old.align()) };
        match (self.list(old), self.list(new)) {
            (None, None) => unsafe { self.source.realloc(block, old, size) },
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
    use std::alloc::System;

    use super::*;

    /// Knows how many bytes it has given out.
    struct Counting<'a>(&'a Cell<usize>);

    unsafe impl GlobalAlloc for Counting<'_> {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            self.0.update(|bytes| bytes + layout.size());
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            self.0.update(|bytes| bytes - layout.size());
            unsafe { System.dealloc(block, layout) }
        }
    }

    #[test]
    fn blocks_keep_their_bytes_as_they_are_reused_and_resized_and_all_go_back() {
        let (given_out, layout) = (Cell::new(0), |size| Layout::array::<u8>(size).unwrap());
        let recycler = Recycler::<_, 32>::new(Counting(&given_out), MAX_KEPT_BYTES);
        let mut held = Vec::new();
        for round in 0..20_000_usize {
            let (size, resized, mark) = (1 + round * 7 % 600, 1 + round * 13 % 600, round as u8);
            unsafe {
                let zeroed = recycler.alloc_zeroed(layout(size));
                assert!(std::slice::from_raw_parts(zeroed, size).iter().all(|byte| *byte == 0));
                recycler.dealloc(zeroed, layout(size));
                let block = recycler.alloc(layout(size));
                block.write_bytes(mark, size);
                held.push((recycler.realloc(block, layout(size), resized), size, resized, mark));
                for (block, size, resized, mark) in held.extract_if(.., |_| round % 5000 == 4999) {
                    let kept = std::slice::from_raw_parts(block, size.min(resized));
                    assert!(kept.iter().all(|byte| *byte == mark));
                    recycler.dealloc(block, layout(resized));
                }
            }
        }
        assert!((1..=MAX_KEPT_BYTES).contains(&given_out.get()));
        recycler.reset(0);
        unsafe { recycler.dealloc(recycler.alloc(layout(1)), layout(1)) };
        assert_eq!(given_out.get(), 0);
    }
}
