//! The compiler, its disk cache, and the clock that makes guests share their worker.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::Result;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Cache, CacheConfig, Config};

use super::guest::Guest;
use crate::wit;

/// How long a guest may keep its worker before the other requests get a turn.
const TICK: Duration = Duration::from_millis(2);
/// Bounds the delay if a guest resumes just as the clock goes to rest.
const RESTING_TICK: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Engine {
    linker: Arc<Linker<Guest>>,
    pub(super) clock: Clock,
}

/// Ticks only while guests are being called, so that an idle gateway sleeps.
#[derive(Clone)]
pub(super) struct Clock {
    wanted: Arc<AtomicBool>,
    thread: Thread,
}

impl Engine {
    /// Compiled code is kept under `data_dir`.
    pub fn new(data_dir: &Path) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).generate_address_map(false).native_unwind_info(false);
        let mut cache = CacheConfig::new();
        cache.with_directory(std::path::absolute(data_dir.join("compiled"))?);
        match Cache::new(cache) {
            Ok(cache) => _ = config.cache(Some(cache)),
            Err(error) => tracing::warn!("plugins will be compiled at every start: {error:#}"),
        }
        let engine = wasmtime::Engine::new(&config)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wit::host::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        Ok(Self { linker: Arc::new(linker), clock: Clock::start(&engine)? })
    }

    /// Takes from milliseconds, when cached, to many seconds: call it off the workers.
    pub(super) fn compile(&self, wasm: &[u8]) -> Result<InstancePre<Guest>> {
        let component = Component::new(self.linker.engine(), wasm)?;
        Ok(self.linker.instantiate_pre(&component)?)
    }
}

impl Clock {
    fn start(engine: &wasmtime::Engine) -> std::io::Result<Self> {
        let (engine, wanted) = (engine.weak(), Arc::new(AtomicBool::new(false)));
        let was_wanted = wanted.clone();
        let ticking = thread::Builder::new().name("plugin-clock".to_owned()).spawn(move || {
            while engine.upgrade().inspect(wasmtime::Engine::increment_epoch).is_some() {
                if !was_wanted.swap(false, Ordering::Relaxed) {
                    thread::park_timeout(RESTING_TICK);
                }
                thread::sleep(TICK);
            }
        })?;
        Ok(Self { wanted, thread: ticking.thread().clone() })
    }

    /// Makes sure of at least one more tick.
    pub(super) fn wind(&self) {
        if !self.wanted.load(Ordering::Relaxed) {
            self.wanted.store(true, Ordering::Relaxed);
            self.thread.unpark();
        }
    }
}
