//! The sandbox around one instance: what it can reach, and how much memory and time it gets.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use wasmtime::component::ResourceTable;
use wasmtime::{ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::host_calls::Patterns;
use super::output::Output;
use super::{Loaded, Target};
use crate::request::Request;

/// Far above what a language runtime needs; each costs host memory outside the guest's limit.
const MAX_WASI_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    pub memory_bytes: usize,
    /// For each call.
    pub timeout: Duration,
}

/// What a call may read. A guest's handles carry no data, so it can reach nothing else.
#[derive(Default)]
pub struct Scope {
    pub request: Option<Arc<Request>>,
    pub target: Option<Arc<Target>>,
    /// The call is making the pivot, and so must not wait for it.
    pub decoding: bool,
    /// Searches of the body so far, and then which patterns may match.
    pub searches: usize,
    pub candidates: Option<Vec<bool>>,
}

/// What the instances of one plugin have in common.
pub struct Shared {
    pub output: Output,
    pub patterns: Patterns,
}

pub struct Guest {
    pub scope: Scope,
    pub shared: Arc<Shared>,
    pub memory: Memory,
    pub host_wait: Arc<Mutex<HostWait>>,
    /// WASI with no files, sockets or environment, which language runtimes need in order to start.
    wasi: WasiCtx,
    table: ResourceTable,
}

/// Time in which a call waits for the gateway, which does not count against its limit.
#[derive(Default)]
pub struct HostWait {
    pub since: Option<Instant>,
    pub total: Duration,
}

/// Counts all of an instance's memories and tables against one limit.
pub struct Memory {
    pub used: usize,
    limit: usize,
}

impl Guest {
    pub fn store(loaded: &Loaded, shared: &Arc<Shared>) -> Store<Self> {
        let mut wasi = WasiCtx::builder();
        wasi.stdout(shared.output.clone()).stderr(shared.output.clone());
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_WASI_HANDLES);
        let guest = Self {
            scope: Scope::default(),
            shared: shared.clone(),
            memory: Memory { used: 0, limit: loaded.limits.memory_bytes },
            host_wait: Arc::default(),
            wasi: wasi.build(),
            table,
        };
        let mut store = Store::new(loaded.code.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        // Lists can alias one another, so a small guest could otherwise return a huge value.
        store.set_hostcall_fuel(loaded.limits.memory_bytes);
        let clock = loaded.engine.clock.clone();
        store.epoch_deadline_callback(move |_| {
            let clock = clock.clone();
            // Unlike wasmtime's own yield, tokio's lets the worker poll its sockets first.
            let turn = async move {
                tokio::task::yield_now().await;
                clock.wind();
            };
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(turn)))
        });
        store
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl Memory {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.used = self.used.saturating_add(bytes);
        wasmtime::ensure!(
            self.used <= self.limit,
            "it needs more than its `memory_mb` of {}",
            self.limit >> 20
        );
        Ok(true)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired - current)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }
}
