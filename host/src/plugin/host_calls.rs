//! The WIT's `host` interface.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::time::Instant;
use wasmtime::component::Resource;
use wasmtime::{Result, ensure, format_err};

use super::Target;
use super::guest::Guest;
use crate::error::Kind;
use crate::request::{Pattern, PatternIndex, Pivot, Request};
use crate::wire::Node;
use crate::wit::host::{self, Level, ModelState};

/// Patterns live in the host, outside the guest's memory limit, for as long as their plugin.
const MAX_PATTERNS: usize = 20_000;
const MAX_PATTERN_BYTES: usize = 4096;
/// One pass of the index costs about as much as this many single searches.
const SEARCHES_BEFORE_INDEX: usize = 16;

/// The patterns of one plugin. Its instances all prepare the same ones, so each is compiled once.
#[derive(Default)]
pub struct Patterns(RwLock<Prepared>);

#[derive(Default)]
struct Prepared {
    all: Vec<Pattern>,
    /// By source, and whether it is a regex.
    positions: HashMap<(String, bool), u32>,
    index: Option<PatternIndex>,
}

impl Patterns {
    fn prepare(&self, source: String, is_regex: bool) -> Result<Resource<host::Pattern>, String> {
        let key = (source, is_regex);
        if let Some(known) = self.0.read().positions.get(&key) {
            return Ok(Resource::new_own(*known));
        }
        if key.0.len() > MAX_PATTERN_BYTES {
            return Err(format!("a pattern may be at most {MAX_PATTERN_BYTES} bytes long"));
        }
        let pattern = if is_regex { Pattern::regex(&key.0)? } else { Pattern::literal(&key.0) };
        let mut prepared = self.0.write();
        if prepared.all.len() >= MAX_PATTERNS {
            return Err(format!("a plugin may prepare at most {MAX_PATTERNS} patterns"));
        }
        let position = prepared.all.len() as u32;
        prepared.all.push(pattern);
        prepared.positions.insert(key, position);
        Ok(Resource::new_own(position))
    }

    /// Indexes the patterns prepared so far. Later ones are searched for singly.
    pub fn build_index(&self) {
        let mut prepared = self.0.write();
        if prepared.all.len() > SEARCHES_BEFORE_INDEX {
            prepared.index = PatternIndex::new(prepared.all.iter());
        }
    }
}

impl Guest {
    fn request(&self) -> Result<&Arc<Request>> {
        self.scope.request.as_ref().ok_or_else(|| format_err!("there is no request in this call"))
    }

    fn target(&self) -> Result<&Target> {
        self.scope.target.as_deref().ok_or_else(|| format_err!("there is no target in this call"))
    }

    /// A request that has no pivot, being malformed or of no model API, has no such facts.
    async fn fact<T: Default>(&mut self, read: impl FnOnce(&Pivot) -> T) -> Result<T> {
        ensure!(!self.scope.decoding, "a dialect cannot ask for what is read from its own pivot");
        let (request, since) = (self.request()?.clone(), Instant::now());
        self.host_wait.lock().since = Some(since);
        let fact = request.pivot().await.map(read);
        let mut wait = self.host_wait.lock();
        wait.since = None;
        wait.total += since.elapsed();
        match fact {
            Err(error) if error.kind == Kind::Plugin => {
                Err(format_err!("{}", error.cause.as_deref().unwrap_or_default()))
            }
            fact => Ok(fact.unwrap_or_default()),
        }
    }
}

impl host::Host for Guest {
    fn log(&mut self, level: Level, message: String) -> Result<()> {
        self.shared.output.log(level, &message);
        Ok(())
    }
}

impl host::HostPattern for Guest {
    fn literal(&mut self, text: String) -> Result<Result<Resource<host::Pattern>, String>> {
        Ok(self.shared.patterns.prepare(text, false))
    }

    fn regex(&mut self, source: String) -> Result<Result<Resource<host::Pattern>, String>> {
        Ok(self.shared.patterns.prepare(source, true))
    }

    fn is_match(&mut self, pattern: Resource<host::Pattern>, text: String) -> Result<bool> {
        Ok(self.shared.patterns.0.read().all[pattern.rep() as usize].is_match(text.as_bytes()))
    }

    fn drop(&mut self, _: Resource<host::Pattern>) -> Result<()> {
        Ok(())
    }
}

type RequestHandle = Resource<host::Request>;

impl host::HostRequest for Guest {
    fn method(&mut self, _: RequestHandle) -> Result<String> {
        Ok(self.request()?.head.method.as_str().to_owned())
    }

    fn path(&mut self, _: RequestHandle) -> Result<String> {
        Ok(self.request()?.path().to_owned())
    }

    fn api(&mut self, _: RequestHandle) -> Result<String> {
        Ok(self.request()?.api.name().to_owned())
    }

    fn header(&mut self, _: RequestHandle, name: String) -> Result<Option<String>> {
        Ok(self.request()?.header(&name))
    }

    fn query(&mut self, _: RequestHandle, name: String) -> Result<Option<String>> {
        Ok(self.request()?.query(&name))
    }

    fn key(&mut self, _: RequestHandle) -> Result<Option<String>> {
        Ok(self.request()?.key.as_deref().map(str::to_owned))
    }

    fn model(&mut self, _: RequestHandle) -> Result<Option<String>> {
        Ok(self.request()?.model().map(Into::into))
    }

    fn streamed(&mut self, _: RequestHandle) -> Result<bool> {
        Ok(self.request()?.streamed())
    }

    fn body(&mut self, _: RequestHandle) -> Result<String> {
        let request = self.request()?;
        Ok(match &request.json {
            Some(document) => document.root().raw().to_owned(),
            None => String::from_utf8_lossy(&request.body).into_owned(),
        })
    }

    fn json(&mut self, _: RequestHandle, pointer: String) -> Result<Option<String>> {
        Ok(self.request()?.pointer(&pointer).map(|node| node.raw().to_owned()))
    }

    fn json_length(&mut self, _: RequestHandle, pointer: String) -> Result<Option<u32>> {
        Ok(self.request()?.pointer(&pointer).and_then(Node::count).map(|count| count as u32))
    }

    fn body_contains(&mut self, _: RequestHandle, text: String) -> Result<bool> {
        Ok(self.request()?.body_matches(&Pattern::literal(&text)))
    }

    fn body_matches(&mut self, _: RequestHandle, pattern: Resource<host::Pattern>) -> Result<bool> {
        let (prepared, position) = (self.shared.patterns.0.read(), pattern.rep() as usize);
        self.scope.searches += 1;
        if self.scope.searches == SEARCHES_BEFORE_INDEX
            && let Some(index) = &prepared.index
        {
            self.scope.candidates = Some(index.candidates(self.request()?));
        }
        let ruled_out = self
            .scope
            .candidates
            .as_ref()
            .is_some_and(|possible| possible.get(position) == Some(&false));
        Ok(!ruled_out && self.request()?.body_matches(&prepared.all[position]))
    }

    async fn text(&mut self, _: RequestHandle) -> Result<Option<String>> {
        self.fact(Pivot::text).await
    }

    async fn has_tools(&mut self, _: RequestHandle) -> Result<bool> {
        self.fact(Pivot::has_tools).await
    }

    async fn has_images(&mut self, _: RequestHandle) -> Result<bool> {
        self.fact(Pivot::has_images).await
    }

    async fn tokens(&mut self, _: RequestHandle) -> Result<u32> {
        self.fact(Pivot::tokens).await
    }

    fn model_state(&mut self, _: RequestHandle, name: String) -> Result<Option<ModelState>> {
        Ok(self.request()?.surroundings.model_state(&name))
    }

    fn drop(&mut self, _: RequestHandle) -> Result<()> {
        Ok(())
    }
}

type TargetHandle = Resource<host::Target>;

impl host::HostTarget for Guest {
    fn model(&mut self, _: TargetHandle) -> Result<String> {
        Ok(self.target()?.model.clone())
    }

    fn path(&mut self, _: TargetHandle) -> Result<String> {
        Ok(self.target()?.path.clone())
    }

    fn options(&mut self, _: TargetHandle) -> Result<String> {
        Ok(self.target()?.options.clone())
    }

    fn speaks(&mut self, _: TargetHandle, api: String) -> Result<bool> {
        Ok(self.target()?.speaks(&api))
    }

    fn max_output_tokens(&mut self, _: TargetHandle) -> Result<Option<u32>> {
        Ok(self.target()?.max_output_tokens)
    }

    fn context_window(&mut self, _: TargetHandle) -> Result<Option<u32>> {
        Ok(self.target()?.context_window)
    }

    fn own_signature(&mut self, _: TargetHandle, signature: String) -> Result<Option<String>> {
        Ok(self.target()?.own_signature(self.request()?.api, &signature).map(str::to_owned))
    }

    fn drop(&mut self, _: TargetHandle) -> Result<()> {
        Ok(())
    }
}
