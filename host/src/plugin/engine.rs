//! Compiles components, and links them to the host's calls.

mod libraries;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Config, Store};

use super::caller_fields::FieldsRead;
use super::clock::Clock;
use super::code_cache::CodeCache;
use super::component_info::{ComponentInfo, check_header};
use super::guest::Guest;
use crate::core::wit;

#[derive(Clone)]
pub struct Engine {
    linker: Arc<Linker<Guest>>,
    cache: Arc<CodeCache>,
    pub(super) clock: Clock,
}

/// A component that is ready to be instantiated.
pub struct Compiled {
    pub info: ComponentInfo,
    /// The size of the component's file.
    pub bytes: usize,
    pub caller_fields: Arc<FieldsRead>,
    pub(super) code: InstancePre<Guest>,
}

/// Compiled code loads only into an engine with the settings of the one that made it.
pub(super) fn settings() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).generate_address_map(false).native_unwind_info(false);
    config
}

impl Engine {
    /// Compiled code is kept under `data_dir`.
    pub fn new(data_dir: &Path) -> Result<Self> {
        let engine = wasmtime::Engine::new(&settings())?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wit::host::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        wit::editing::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        let cache = Arc::new(CodeCache::new(data_dir.join("compiled"), &engine));
        Ok(Self { linker: Arc::new(linker), cache, clock: Clock::start(&engine)? })
    }

    /// Compiling takes many seconds unless the code is cached, so call this off the workers.
    /// `announce` is called before each piece that is not.
    pub(super) fn compile(
        &self,
        digest: &str,
        wasm: &[u8],
        announce: &dyn Fn(),
    ) -> Result<Compiled> {
        let in_pieces = libraries::split(wasm).and_then(|(rest, libraries)| {
            let compiled = self.compile_pieces(digest, &rest, &libraries, announce);
            let (component, linker) = compiled
                .inspect_err(|error| tracing::debug!("cannot compile in pieces: {error:#}"))
                .ok()?;
            Some((component, linker, libraries))
        });
        let (component, linker, libraries) = match in_pieces {
            Some(pieces) => pieces,
            None => (self.compile_whole(digest, wasm, announce)?, self.linker.clone(), Vec::new()),
        };
        let mut info = ComponentInfo::of(&component)?;
        info.imports.retain(|name| libraries.iter().all(|library| library.name != *name));
        let code = linker.instantiate_pre(&component).map_err(|error| {
            anyhow!(
                "it imports what the gateway does not provide ({error:#}); build it with no \
                 imports but `agentrouter:plugin` and WASI 0.2 without HTTP"
            )
        })?;
        Ok(Compiled { info, bytes: wasm.len(), caller_fields: Arc::default(), code })
    }

    fn compile_whole(&self, digest: &str, wasm: &[u8], announce: &dyn Fn()) -> Result<Component> {
        // The header is read only after a failure, so a cached built-in's bytes are never paged in.
        self.cache.get_or_compile(digest, wasm, announce).or_else(|error| {
            check_header(wasm)?;
            bail!("it is cut short or invalid ({}); build or copy it again", error.root_cause())
        })
    }

    /// Returns the rest of a component, and a linker that has its libraries.
    fn compile_pieces(
        &self,
        digest: &str,
        rest: &[u8],
        libraries: &[libraries::Library],
        announce: &dyn Fn(),
    ) -> Result<(Component, Arc<Linker<Guest>>)> {
        let component = self.cache.get_or_compile(&format!("{digest}-rest"), rest, announce)?;
        let (mut linker, engine) = (Linker::clone(&self.linker), self.linker.engine());
        for library in libraries {
            let holder = self.cache.get_or_compile(&library.digest, &library.wasm, announce)?;
            // The holder only exports the module, so none of the plugin's code runs here.
            let mut store = Store::new(engine, ());
            let instance = Linker::new(engine).instantiate(&mut store, &holder)?;
            let module = instance.get_module(&mut store, libraries::EXPORT);
            linker.root().module(&library.name, &module.context("the library is not exported")?)?;
        }
        Ok((component, Arc::new(linker)))
    }
}
