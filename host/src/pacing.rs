//! Letting chunks gather on a worker that is flooded with them.
//!
//! A small chunk costs far more in system calls and wake-ups than in work on its bytes. So a worker
//! that passes on thousands a second pauses before it looks at its sockets again, as a network card
//! spaces its interrupts. Any other worker never does.

use std::cell::RefCell;
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_micros(500);
/// Chunks that come closer together than this, on average, are a flood: a pause gathers two.
const FLOOD_GAP: Duration = Duration::from_micros(250);
/// The average is over at least this long, so that a few chunks at once are no flood.
const WINDOW: Duration = Duration::from_millis(10);
/// A larger chunk is worth its system calls.
const SMALL_BYTES: usize = 4096;

struct Flow {
    window_began: Instant,
    chunks_in_window: u32,
    /// In the last window.
    was_flooded: bool,
    /// There has been one since the worker last waited.
    has_new_chunk: bool,
}

thread_local!(static FLOW: RefCell<Flow> = RefCell::new(Flow::new(Instant::now())));

/// For each piece from the middle of a stream.
pub fn note_chunk(bytes: usize) {
    FLOW.with_borrow_mut(|flow| flow.note(bytes));
}

/// For a worker that has nothing left to do.
pub fn before_waiting() {
    if FLOW.with_borrow_mut(|flow| flow.calls_for_pause(Instant::now)) {
        std::thread::sleep(PAUSE);
    }
}

impl Flow {
    fn new(now: Instant) -> Self {
        Self { window_began: now, chunks_in_window: 0, was_flooded: false, has_new_chunk: false }
    }

    fn note(&mut self, bytes: usize) {
        if bytes < SMALL_BYTES {
            self.chunks_in_window = self.chunks_in_window.saturating_add(1);
            self.has_new_chunk = true;
        }
    }

    fn calls_for_pause(&mut self, now: impl FnOnce() -> Instant) -> bool {
        if !std::mem::take(&mut self.has_new_chunk) {
            return false;
        }
        let now = now();
        let window = now - self.window_began;
        if window >= WINDOW {
            let was_flooded = window < FLOOD_GAP * self.chunks_in_window;
            *self = Self { was_flooded, ..Self::new(now) };
        }
        self.was_flooded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 rounds, `gap` µs apart and with so many chunks each, end in a pause.
    fn pauses(flow: &mut Flow, gap: u64, chunks: usize, bytes: usize) -> usize {
        let mut now = flow.window_began;
        let mut round = || {
            now += Duration::from_micros(gap);
            (0..chunks).for_each(|_| flow.note(bytes));
            flow.calls_for_pause(|| now)
        };
        (0..1000).filter(|_| round()).count()
    }

    #[test]
    fn only_a_flood_of_small_chunks_is_made_to_gather() {
        let new = || Flow::new(Instant::now());
        assert_eq!(pauses(&mut new(), 100, 1, 200), 901);
        assert_eq!(pauses(&mut new(), 300, 1, 200), 0);
        assert_eq!(pauses(&mut new(), 10_000, 30, 200), 0);
        assert_eq!(pauses(&mut new(), 100, 1, SMALL_BYTES), 0);
    }

    #[test]
    fn pauses_end_with_the_flood() {
        for (gap, chunks) in [(100, 0), (20_000, 1)] {
            let mut flow = Flow::new(Instant::now());
            assert!(pauses(&mut flow, 100, 1, 200) > 0);
            assert_eq!(pauses(&mut flow, gap, chunks, 200), 0);
        }
    }
}
