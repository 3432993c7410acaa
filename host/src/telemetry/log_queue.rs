//! Carries records to the log's thread. It is bounded in bytes, and drops rather than waits.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::log_record::Record;

/// How long lines gather before a write. Meanwhile, logging wakes no thread.
const GATHER: Duration = Duration::from_millis(10);
/// An idle writer still wakes this often, to remove backups that have grown old.
const IDLE: Duration = Duration::from_secs(60);

pub(super) struct LogQueue {
    pending: Mutex<Batch>,
    changed: Condvar,
    max_bytes: usize,
}

#[derive(Default)]
pub(super) struct Batch {
    pub records: Vec<Record>,
    pub dropped: u64,
    pub is_last: bool,
    bytes: usize,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.records.is_empty() && self.dropped == 0
    }
}

impl LogQueue {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { pending: Mutex::default(), changed: Condvar::new(), max_bytes }
    }

    pub(super) fn push(&self, record: Record) {
        let mut pending = self.pending.lock();
        if pending.is_empty() {
            self.changed.notify_one();
        }
        if pending.bytes + record.size() > self.max_bytes {
            pending.dropped += 1;
        } else {
            pending.bytes += record.size();
            pending.records.push(record);
        }
    }

    pub(super) fn close(&self) {
        self.pending.lock().is_last = true;
        self.changed.notify_one();
    }

    /// Waits for records. The batch is empty after a long silence.
    pub(super) fn take(&self) -> Batch {
        let mut pending = self.pending.lock();
        self.changed.wait_while_for(
            &mut pending,
            |pending| pending.is_empty() && !pending.is_last,
            IDLE,
        );
        self.changed.wait_while_for(&mut pending, |pending| !pending.is_last, GATHER);
        std::mem::take(&mut pending)
    }
}
