//! Replies and their items, in bounded memory or in a cluster's Redis. When a shelf is full, the
//! caller who holds the most loses its oldest entry.
//!
//! Whatever leaves the process is encrypted, because Redis may write it to a disk. Its key comes
//! from the id that the caller was given, which is stored nowhere in the clear.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use bytes::Bytes;

use super::logs::{Logs, NO_REDIS};
use super::shared_shelves::{self as shared, Place};
use super::write::Write;
use crate::access::{Caller, Fingerprint};
use crate::core::cipher;
use crate::core::ids::unix_seconds;
use crate::features::conversation::FairCache;
use crate::store::{Digest, Redis};

const SHELF_BYTES: usize = 32 << 20;
/// A larger value would push out everything else that its caller has.
pub const MAX_VALUE_BYTES: usize = SHELF_BYTES / 2;

/// Each kind has a shelf of its own, so that bulky values do not push out those that matter more.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shelf {
    /// A conversation cannot go on without these, so reading one renews it.
    Items,
    Replies,
    /// What a reply was asked, and the events of a background stream.
    Details,
    /// The replies to background requests.
    Results,
    /// What a tool loop's first turn has settled. Reading one renews it.
    ToolLoops,
}

impl Shelf {
    fn is_renewed_by_reading(self) -> bool {
        matches!(self, Self::Items | Self::ToolLoops)
    }
}

#[derive(Clone, Copy)]
pub struct Address {
    shelf: Shelf,
    owner: u64,
    secret: Digest,
}

#[derive(Clone)]
struct Entry {
    address: Address,
    value: Bytes,
    expires: u64,
}

#[derive(Clone)]
pub struct Shelves {
    /// In a cluster, these hold only what Redis failed to take.
    local: Arc<[FairCache<Entry>; 5]>,
    cluster: Option<Arc<Redis>>,
    /// The gateway is stopping, so results must be saved as they come.
    is_stopping: Arc<AtomicBool>,
    pub ttl_seconds: u64,
}

impl Address {
    /// `kind` keeps the values of one id apart.
    pub fn new(shelf: Shelf, caller: &Caller, kind: &str, id: &str) -> Self {
        // Without keys, tokens can be made up, so all those of an address share its room.
        let owner = Fingerprint::new("shelf").and(format!("{:?}", caller.id())).finish();
        let secret = Fingerprint::of(caller, "shelved").and(kind).and(id).finish();
        Self { shelf, owner: shortened(&owner), secret }
    }

    /// What the value is stored under. The secret cannot be worked out from it.
    fn name(&self) -> Digest {
        Fingerprint::new("name on a shelf").and(self.secret).finish()
    }

    fn place(&self) -> Place {
        let entry = format!("{}:{}", self.owner, hex::encode(&self.name()[..16]));
        Place { shelf: format!("{:?}", self.shelf).to_lowercase(), entry }
    }

    fn seal(&self, value: &[u8]) -> Vec<u8> {
        cipher::seal(&self.secret, value)
    }

    fn open(&self, sealed: Vec<u8>) -> Option<Bytes> {
        cipher::open(&self.secret, sealed)
    }
}

impl Shelves {
    pub(super) fn new(ttl: u64, cluster: Option<&Arc<Redis>>, previous: Option<&Self>) -> Self {
        let empty = || Self {
            local: Arc::new(std::array::from_fn(|_| FairCache::new(SHELF_BYTES))),
            cluster: cluster.cloned(),
            is_stopping: Arc::default(),
            ttl_seconds: ttl,
        };
        Self { ttl_seconds: ttl, ..previous.cloned().unwrap_or_else(empty) }
    }

    /// Stores each value for `seconds`, unless it is over [`MAX_VALUE_BYTES`].
    pub async fn put(&self, logs: &Logs, mut values: Vec<(Address, Vec<u8>)>, seconds: u64) {
        values.retain(|(_, value)| value.len() <= MAX_VALUE_BYTES);
        if let Some(redis) = self.cluster.as_ref().filter(|_| !values.is_empty()) {
            let sealed = values.iter().map(|(it, value)| (it.place(), it.seal(value))).collect();
            if Box::pin(shared::put(redis, sealed, seconds, SHELF_BYTES)).await.is_some() {
                return;
            }
        }
        for (address, value) in values {
            let (value, expires) = (value.into_boxed_slice().into(), unix_seconds() + seconds);
            let entry = Entry { address, value, expires };
            self.insert(entry.clone());
            if address.shelf == Shelf::Results && self.is_stopping.load(Ordering::SeqCst) {
                Box::pin(save(logs, vec![entry])).await;
            }
        }
    }

    /// Returns one result for each address. They must be on one shelf, and of one caller.
    pub async fn get(&self, addresses: &[Address]) -> Result<Vec<Option<Bytes>>> {
        let mut found: Vec<_> = addresses.iter().map(|address| self.read(*address)).collect();
        let (Some(redis), Some(first)) = (&self.cluster, addresses.first()) else {
            return Ok(found);
        };
        let places: Vec<_> = addresses.iter().map(Address::place).collect();
        let renewal = first.shelf.is_renewed_by_reading().then_some(self.ttl_seconds);
        let shared = Box::pin(shared::get(redis, &places, renewal)).await;
        let is_complete = found.iter().all(Option::is_some);
        let shared = shared.or(is_complete.then(Vec::new)).context(NO_REDIS)?;
        for ((address, found), sealed) in addresses.iter().zip(&mut found).zip(shared) {
            *found = found.take().or_else(|| address.open(sealed?));
        }
        Ok(found)
    }

    pub async fn one(&self, address: Address) -> Result<Option<Bytes>> {
        Ok(self.get(&[address]).await?.pop().flatten())
    }

    pub async fn remove(&self, addresses: &[Address]) -> Result<()> {
        for Address { shelf, owner, secret } in addresses {
            self.local[*shelf as usize].write(*owner, |table| table.remove(shortened(secret)));
        }
        let Some(redis) = &self.cluster else { return Ok(()) };
        let places: Vec<_> = addresses.iter().map(Address::place).collect();
        Box::pin(shared::remove(redis, &places)).await.context(NO_REDIS)
    }

    /// Saves the results that are in memory, and from now on each new one, for the next gateway.
    pub async fn save_results(&self, logs: &Logs) {
        self.is_stopping.store(true, Ordering::SeqCst);
        let mut entries = self.local[Shelf::Results as usize].values();
        entries.retain(|entry| entry.expires >= unix_seconds());
        if !entries.is_empty() {
            save(logs, entries).await;
        }
    }

    /// A result that an earlier gateway saved.
    pub async fn saved(logs: &Logs, address: Address) -> Result<Option<Bytes>> {
        Ok(logs.read(address.name()).await?.pop().and_then(|sealed| address.open(sealed.into())))
    }

    pub fn unsave(address: Address) -> Write {
        Write { log: address.name(), clear: true, ..Write::default() }
    }

    fn insert(&self, entry: Entry) {
        let (Address { shelf, owner, secret }, bytes) = (entry.address, entry.value.len());
        self.local[shelf as usize].write(owner, |it| it.insert(shortened(&secret), entry, bytes));
    }

    fn read(&self, Address { shelf, owner, secret }: Address) -> Option<Bytes> {
        let entry =
            self.local[shelf as usize].read(owner, |it| it.get(shortened(&secret)).cloned());
        let now = unix_seconds();
        let entry = entry.filter(|it| it.address.secret == secret && it.expires >= now)?;
        if shelf.is_renewed_by_reading() {
            self.insert(Entry { expires: now + self.ttl_seconds, ..entry.clone() });
        }
        Some(entry.value)
    }
}

async fn save(logs: &Logs, entries: Vec<Entry>) {
    let write = |Entry { address, value, .. }: &Entry| Write {
        append: vec![address.seal(value).into()],
        ..Shelves::unsave(*address)
    };
    if let Err(error) = logs.write(entries.iter().map(write).collect()).await {
        let (count, error) = (entries.len(), format!("{error:#}"));
        tracing::warn!(count, error, "the results of background requests were not saved");
    }
}

fn shortened(digest: &Digest) -> u64 {
    u64::from_le_bytes(*digest.first_chunk().expect("a digest is longer"))
}
