//! A model's capacity, counted in Redis.

use std::sync::Arc;

use serde::Serialize;

use super::{Cluster, Lease, SLOT, key};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ask {
    /// Takes a slot if one is free, for a request that can go elsewhere.
    Take,
    /// Takes a slot for a queued request. If none is free, the gateway keeps its turn by asking
    /// again.
    Queue,
    /// Asks whether a slot is free, and takes none.
    Look,
}

/// One request's share of a model's capacity across the cluster, given back on drop.
pub struct SharedSlot {
    cluster: Arc<Cluster>,
    /// The slot's lease, which is removed once it is known that Redis does not hold it.
    lease: Option<Lease>,
}

#[derive(Serialize)]
struct Job<'a> {
    run: &'a str,
    lease: &'a Lease,
    capacity: u32,
    ask: Ask,
}

impl Cluster {
    /// Returns a slot unless the model is full. With Redis down there is always one, which leaves
    /// the gateway's own count to decide.
    pub async fn slot(
        self: &Arc<Self>,
        model: &str,
        capacity: u32,
        ask: Ask,
    ) -> Option<SharedSlot> {
        let lease = self.lease(format!("model:{model}"), fastrand::u64(..), 0);
        // The guard is made first, so that the slot is released even if the caller leaves before
        // Redis answers.
        let mut slot = SharedSlot { cluster: self.clone(), lease: Some(lease.clone()) };
        let job = Job { run: &self.run, lease: &lease, capacity, ask };
        let keys = lease.keys().into_iter().chain([key("queue", &lease.pool)]).collect();
        let has_room = self.eval(&SLOT, keys, &job).await.unwrap_or(true);
        match (has_room, ask) {
            (true, Ask::Take | Ask::Queue) => self.keep(lease),
            _ => slot.lease = None,
        }
        has_room.then_some(slot)
    }
}

impl Drop for SharedSlot {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take() {
            self.cluster.end_lease(lease);
        }
    }
}
