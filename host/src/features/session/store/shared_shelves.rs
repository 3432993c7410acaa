//! The shelves in Redis. Each value is a key of its own, so a Redis Cluster spreads them over its
//! nodes. Each shelf has an index in one slot, which says what must go when the shelf is full.

use std::sync::{Arc, LazyLock};

use futures_util::future::join;

use crate::store::{Redis, Script};

/// A script holds up every other client of Redis, so many entries are named in parts.
const MAX_BATCH: usize = 200;

static INDEX: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("shelves.lua")));

pub struct Place {
    pub shelf: String,
    /// The owner and the value's name, with a colon between them.
    pub entry: String,
}

#[derive(Clone, Copy)]
enum Action<'a> {
    Put { sizes: &'a [usize], seconds: u64, capacity: usize },
    Renew { seconds: u64 },
    Remove,
}

impl Place {
    fn key(&self) -> String {
        format!("agentrouter:kept:1:{}:value:{}", self.shelf, self.entry)
    }
}

pub async fn put(
    redis: &Arc<Redis>,
    values: Vec<(Place, Vec<u8>)>,
    seconds: u64,
    capacity: usize,
) -> Option<()> {
    let (mut commands, mut places, mut sizes) = (redis::pipe(), Vec::new(), Vec::new());
    for (place, value) in values {
        sizes.push(value.len());
        // Redis refuses a lifetime of zero.
        commands.set_ex(place.key(), value, seconds.max(1));
        places.push(place);
    }
    let indexing = index(redis, &places, Action::Put { sizes: &sizes, seconds, capacity });
    let (stored, evicted) = join(redis.transfer::<()>(&commands), indexing).await;
    delete(redis, &evicted?).await.and(stored)
}

/// Returns one result for each place. With a `renewal`, the values last that many seconds more.
pub async fn get(
    redis: &Arc<Redis>,
    places: &[Place],
    renewal: Option<u64>,
) -> Option<Vec<Option<Vec<u8>>>> {
    let mut commands = redis::pipe();
    for key in places.iter().map(Place::key) {
        commands.get(&key);
        renewal.iter().for_each(|seconds| _ = commands.expire(&key, *seconds as i64).ignore());
    }
    let renewing = async { index(redis, places, Action::Renew { seconds: renewal? }).await };
    join(redis.transfer(&commands), renewing).await.0
}

pub async fn remove(redis: &Arc<Redis>, places: &[Place]) -> Option<()> {
    let (deleted, unlisted) =
        join(delete(redis, places), index(redis, places, Action::Remove)).await;
    unlisted.and(deleted)
}

async fn delete(redis: &Arc<Redis>, places: &[Place]) -> Option<()> {
    for places in places.chunks(MAX_BATCH) {
        let keys: Vec<_> = places.iter().map(Place::key).collect();
        redis.run::<()>(&redis::Cmd::del(keys)).await?;
    }
    Some(())
}

/// Changes the indexes, and returns the places that were evicted from them.
async fn index(redis: &Arc<Redis>, places: &[Place], action: Action<'_>) -> Option<Vec<Place>> {
    let (name, sizes, seconds, capacity) = match action {
        Action::Put { sizes, seconds, capacity } => ("put", sizes, seconds, capacity),
        Action::Renew { seconds } => ("renew", &[][..], seconds, 0),
        Action::Remove => ("remove", &[][..], 0, 0),
    };
    let shelves = places.chunk_by(|one, other| one.shelf == other.shelf);
    let batches: Vec<_> = shelves.flat_map(|shelf| shelf.chunks(MAX_BATCH)).collect();
    let (mut sizes, mut evicted) = (sizes.iter(), Vec::<Place>::new());
    for batch in batches {
        let shelf = &batch[0].shelf;
        let keys = ["expiries", "sizes", "owners", "order", "ranks"];
        let keys = keys.map(|part| format!("agentrouter:kept:2:{{{shelf}}}:{part}"));
        let mut call = INDEX.call(keys.into()).arg(name).arg(seconds).arg(capacity);
        for place in batch {
            call = call.arg(&place.entry).arg(sizes.next().unwrap_or(&0));
            // What an earlier batch evicted is listed again now.
            evicted.retain(|it| (&it.shelf, &it.entry) != (shelf, &place.entry));
        }
        let entries: Vec<String> = redis.eval(&call).await?;
        evicted.extend(entries.into_iter().map(|entry| Place { shelf: shelf.clone(), entry }));
    }
    Some(evicted)
}
