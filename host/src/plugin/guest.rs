//! The sandbox around one instance: what it can reach, and how much memory and time it gets.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{ResourceLimiter, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::caller_fields::FieldsRead;
use super::capabilities::Capabilities;
use super::clock::Clock;
use super::draft::Draft;
use super::model_view::ModelView;
use super::offers::Offers;
use super::output::{Output, Printer};
use super::patterns::{Patterns, Prepared};
use crate::core::request::Request;
use crate::core::wit::host;
use crate::store::Billing;
use crate::telemetry::PluginCalls;

/// Each handle costs host memory outside the guest's limit. A language runtime needs far fewer.
const MAX_WASI_HANDLES: usize = 1024;
const MAX_PATTERN_HANDLES: usize = 50_000;
/// Each linear memory reserves gigabytes of address space, however little it uses.
const MAX_MEMORIES: usize = 8;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most memory of one instance. The patterns that all instances share get as much again.
    pub memory_bytes: usize,
    /// The longest that one call may take.
    pub timeout: Duration,
}

/// What a call may read. A guest's handles carry no data, so it can reach nothing else.
#[derive(Default)]
pub struct Scope {
    pub request: Option<Arc<Request>>,
    pub view: Option<Arc<ModelView>>,
    /// Answers `may-send`. Without it, everything may be sent.
    pub offers: Option<Arc<Offers>>,
    pub draft: Option<Arc<Mutex<Draft>>>,
    /// The call was given the pivot, so positions of messages refer to that.
    pub translating: bool,
    /// The call is making the pivot, and so must not wait for it.
    pub decoding: bool,
    /// The APIs that the conditions being compiled may name.
    pub api_names: Vec<String>,
    pub steps: Option<StepValues>,
    /// How often the call has searched the body.
    pub searches: usize,
    pub service_calls: usize,
    /// Which of the indexed patterns may match the body, once the index has been used.
    pub candidates: Option<Vec<bool>>,
    /// What the call has passed to `report-billing` and `report-terms`.
    pub billing: Option<Billing>,
}

/// Gives a field of a workflow's step as JSON, by their names.
pub type StepValues = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

impl Scope {
    pub fn of(request: &Arc<Request>) -> Self {
        Self { request: Some(request.clone()), ..Self::default() }
    }

    pub fn with_offers(self, offers: Option<&Arc<Offers>>) -> Self {
        Self { offers: offers.cloned(), ..self }
    }

    pub fn with_model(self, view: &Arc<ModelView>) -> Self {
        Self { view: Some(view.clone()), ..self }
    }
}

/// The handle to pass for a request or a model. The value behind it is in the call's [`Scope`].
pub fn handle<T: 'static>() -> Resource<T> {
    Resource::new_borrow(0)
}

/// What the instances of one plugin have in common.
pub struct Shared {
    pub output: Output,
    pub patterns: Patterns,
    pub caller_fields: Arc<FieldsRead>,
    pub capabilities: Capabilities,
    /// The adapter has asked for pivots with references in place of their long strings.
    pub accepts_skeletons: AtomicBool,
    pub calls: Arc<PluginCalls>,
}

pub struct Guest {
    pub scope: Scope,
    pub shared: Arc<Shared>,
    pub printer: Printer,
    memory: Memory,
    pub host_wait: Arc<Mutex<HostWait>>,
    /// WASI with no files, sockets or environment, which language runtimes need in order to start.
    wasi: WasiCtx,
    table: ResourceTable,
    patterns: ResourceTable,
    patterns_held: usize,
    pattern_bytes: usize,
}

/// The memory and handles that an instance holds.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// The instance's own memory, and what the host holds for its patterns.
    pub bytes: usize,
    wasi_handles: usize,
    pattern_handles: usize,
}

impl Footprint {
    /// Whether the instance has used up half the handles that were free when it was `new`.
    pub fn leaks_handles(self, new: Self) -> bool {
        self.wasi_handles > new.wasi_handles.midpoint(MAX_WASI_HANDLES)
            || self.pattern_handles > new.pattern_handles.midpoint(MAX_PATTERN_HANDLES)
    }
}

/// Time in which a call waits for the gateway, which does not count against its limit.
#[derive(Default)]
pub struct HostWait {
    pub since: Option<Instant>,
    pub total: Duration,
}

/// Counts all of an instance's memories and tables against one limit.
struct Memory {
    used: usize,
    limit: usize,
}

impl Guest {
    pub fn store(
        engine: &wasmtime::Engine,
        clock: Clock,
        limits: Limits,
        shared: &Arc<Shared>,
        printer: Printer,
    ) -> Store<Self> {
        let mut wasi = WasiCtx::builder();
        wasi.stdout(printer.clone()).stderr(printer.clone());
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_WASI_HANDLES);
        let mut patterns = ResourceTable::new();
        patterns.set_max_capacity(MAX_PATTERN_HANDLES);
        let guest = Self {
            scope: Scope::default(),
            shared: shared.clone(),
            printer,
            memory: Memory { used: 0, limit: limits.memory_bytes },
            host_wait: Arc::default(),
            wasi: wasi.build(),
            table,
            patterns,
            patterns_held: 0,
            pattern_bytes: 0,
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.memory);
        // Lists can alias one another, so a small guest could otherwise return a huge value.
        store.set_hostcall_fuel(limits.memory_bytes);
        store.epoch_deadline_callback(move |_| {
            let clock = clock.clone();
            // Unlike wasmtime's own yield, tokio's lets the worker poll its sockets first.
            let turn = async move {
                tokio::task::yield_now().await;
                clock.request_tick();
            };
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(turn)))
        });
        store
    }

    pub fn footprint(&mut self) -> Footprint {
        Footprint {
            bytes: self.memory.used + self.pattern_bytes,
            wasi_handles: self.table.iter_mut().count(),
            pattern_handles: self.patterns_held,
        }
    }

    pub fn hold(&mut self, prepared: Arc<Prepared>) -> Result<Resource<host::Pattern>, String> {
        let bytes = prepared.pattern.bytes;
        let too_many = |_| format!("an instance may hold at most {MAX_PATTERN_HANDLES} patterns");
        let handle = self.patterns.push(prepared).map_err(too_many)?;
        self.patterns_held += 1;
        self.pattern_bytes += bytes;
        Ok(Resource::new_own(handle.rep()))
    }

    pub fn held(&self, handle: &Resource<host::Pattern>) -> wasmtime::Result<&Arc<Prepared>> {
        Ok(self.patterns.get(&Resource::<Arc<Prepared>>::new_borrow(handle.rep()))?)
    }

    pub fn release(&mut self, handle: &Resource<host::Pattern>) -> wasmtime::Result<()> {
        let prepared: Arc<Prepared> = self.patterns.delete(Resource::new_own(handle.rep()))?;
        self.patterns_held -= 1;
        self.pattern_bytes -= prepared.pattern.bytes;
        Ok(())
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
    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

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
