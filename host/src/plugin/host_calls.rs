//! The WIT's `host` interface.

use std::sync::Arc;

use tokio::time::Instant;
use wasmtime::component::Resource;
use wasmtime::{Result, ensure, format_err};

use super::caller_fields::CallerField;
use super::guest::Guest;
use super::model_view::ModelView;
use super::patterns::SEARCHES_BEFORE_INDEX;
use crate::core::classification::Classification;
use crate::core::error::Kind;
use crate::core::request::{CachePlan, Pivot, Request};
use crate::core::wit::host::{self, Level, ModelState};
use crate::wire::Node;

const MAX_BILLED_CALLS: usize = 1000;
/// Finding every match in a longer text could hold up a worker, if it takes quadratic time.
const MAX_BYTES_SEARCHED_ON_WORKER: usize = 4096;

/// How much of a conversation a fact depends on.
enum Reach {
    Text,
    Everything,
}

impl Guest {
    fn request(&self) -> Result<&Arc<Request>> {
        self.scope.request.as_ref().ok_or_else(|| format_err!("there is no request in this call"))
    }

    fn cache_plan(&self) -> Option<&CachePlan> {
        self.scope.offers.as_ref()?.cache_plan.as_deref()
    }

    fn view(&self) -> Result<&ModelView> {
        self.scope.view.as_deref().ok_or_else(|| format_err!("there is no target in this call"))
    }

    /// Notes what an adapter, a dialect or a filter reads of the caller, since that can change a model's
    /// reply. What a router reads cannot.
    fn note(&self, field: impl FnOnce() -> Option<CallerField>) {
        if (self.scope.view.is_some() || self.scope.decoding || self.scope.draft.is_some())
            && let Some(field) = field()
        {
            self.shared.caller_fields.note(field);
        }
    }

    /// Reads a fact from the request's pivot. A request that is malformed or of no model API has no
    /// pivot, and gives the fact's default.
    async fn fact<T: Default>(&mut self, read: impl FnOnce(&Pivot) -> T) -> Result<T> {
        self.fact_from(Reach::Everything, read).await
    }

    async fn fact_from<T: Default>(
        &mut self,
        reach: Reach,
        read: impl FnOnce(&Pivot) -> T,
    ) -> Result<T> {
        ensure!(!self.scope.decoding, "a dialect cannot ask for what is read from its own pivot");
        if let Some(pivot) = self.request()?.body_as_pivot() {
            return Ok(read(pivot));
        }
        let request = self.request()?.clone();
        let decoding = async {
            match reach {
                Reach::Text => request.with_same_text().await.pivot().await,
                Reach::Everything => request.pivot().await,
            }
        };
        // Waiting for the dialect is not the guest's time, but reading the pivot is.
        match Box::pin(self.wait_for_host(decoding)).await.map(read) {
            Err(error) if error.kind == Kind::Plugin => {
                Err(format_err!("{}", error.cause.as_deref().unwrap_or_default()))
            }
            fact => Ok(fact.unwrap_or_default()),
        }
    }

    async fn classification(&mut self) -> Result<Option<Classification>> {
        // The intent is refused, or absent, whenever the request's other facts are.
        self.fact(|_| ()).await?;
        let request = self.request()?.clone();
        let Ok(pivot) = request.pivot().await else { return Ok(None) };
        Ok(self.wait_for_host(request.classification(pivot)).await.cloned())
    }

    /// Awaits the gateway's own work, which does not count against the plugin's time limit.
    pub(super) async fn wait_for_host<T>(&mut self, work: impl Future<Output = T>) -> T {
        let since = Instant::now();
        self.host_wait.lock().since = Some(since);
        let outcome = work.await;
        let mut wait = self.host_wait.lock();
        wait.since = None;
        wait.total += since.elapsed();
        outcome
    }
}

impl host::Host for Guest {
    fn log(&mut self, level: Level, message: String) -> Result<()> {
        self.printer.log(level, &message);
        Ok(())
    }

    async fn call_service(
        &mut self,
        name: String,
        request: host::ServiceRequest,
    ) -> Result<Result<host::ServiceReply, String>> {
        Box::pin(self.call_named_service(&name, request)).await
    }

    async fn state_get(&mut self, key: String) -> Result<Result<Option<String>, String>> {
        Ok(self.state().get(&key).await)
    }

    async fn state_set(
        &mut self,
        key: String,
        value: String,
        seconds: u32,
    ) -> Result<Result<(), String>> {
        Ok(if self.is_dry_run() { Ok(()) } else { self.state().set(&key, &value, seconds).await })
    }

    async fn state_add(
        &mut self,
        key: String,
        amount: i64,
        seconds: u32,
    ) -> Result<Result<i64, String>> {
        Ok(match self.is_dry_run() {
            true => self.state().preview_add(&key, amount).await,
            false => self.state().add(&key, amount, seconds).await,
        })
    }

    async fn state_delete(&mut self, key: String) -> Result<Result<(), String>> {
        Ok(if self.is_dry_run() { Ok(()) } else { self.state().delete(&key).await })
    }

    fn count_metric(&mut self, name: String, amount: u64) -> Result<()> {
        self.add_to_metric(&name, amount)
    }

    fn expand(&mut self, text: String) -> Result<String> {
        let Some(request) = &self.scope.request else { return Ok(text) };
        request.expand(text).map_err(wasmtime::Error::msg)
    }

    fn accept_skeletons(&mut self) -> Result<()> {
        self.shared.accepts_skeletons.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok(())
    }

    fn api_names(&mut self) -> Result<Vec<String>> {
        Ok(self.scope.api_names.clone())
    }

    fn report_policy_refusal(&mut self) -> Result<()> {
        self.scope.offers.iter().for_each(|offers| offers.note_policy_refusal());
        Ok(())
    }

    fn report_billing(&mut self, calls: Vec<host::BilledCall>) -> Result<()> {
        let calls = calls.into_iter().take(MAX_BILLED_CALLS);
        self.scope.billing.get_or_insert_default().calls = calls.map(Into::into).collect();
        Ok(())
    }

    fn report_terms(&mut self, tiers: Vec<String>, cost_usd: Option<f64>) -> Result<()> {
        let billing = self.scope.billing.get_or_insert_default();
        tiers.iter().for_each(|name| _ = billing.add_tier(name));
        billing.set_cost(cost_usd);
        Ok(())
    }
}

type PatternHandle = Resource<host::Pattern>;

impl host::HostPattern for Guest {
    fn literal(&mut self, text: String) -> Result<Result<PatternHandle, String>> {
        Ok(self.shared.patterns.literal(text).and_then(|prepared| self.hold(prepared)))
    }

    async fn regex(&mut self, source: String) -> Result<Result<PatternHandle, String>> {
        let outcome = self.shared.patterns.regex(source).await?;
        Ok(outcome.and_then(|prepared| self.hold(prepared)))
    }

    async fn is_match(&mut self, pattern: PatternHandle, text: String) -> Result<bool> {
        let prepared = self.held(&pattern)?;
        if !prepared.is_slow_on(text.len()) {
            return Ok(prepared.pattern.is_match(text.as_bytes()));
        }
        let prepared = prepared.clone();
        self.shared.patterns.off_worker(move || prepared.pattern.is_match(text.as_bytes())).await
    }

    async fn find_all(&mut self, pattern: PatternHandle, text: String) -> Result<Vec<(u32, u32)>> {
        let prepared = self.held(&pattern)?.clone();
        if text.len() <= MAX_BYTES_SEARCHED_ON_WORKER && !prepared.is_slow_on(text.len()) {
            return Ok(prepared.pattern.find_all(text.as_bytes(), || true));
        }
        let call = Arc::new(());
        let waiting = Arc::downgrade(&call);
        let search =
            move || prepared.pattern.find_all(text.as_bytes(), || waiting.strong_count() > 0);
        self.shared.patterns.off_worker(search).await
    }

    fn drop(&mut self, pattern: PatternHandle) -> Result<()> {
        self.release(&pattern)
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
        self.note(|| CallerField::of_header(&name));
        Ok(self.request()?.header(&name))
    }

    fn query(&mut self, _: RequestHandle, name: String) -> Result<Option<String>> {
        Ok(self.request()?.query(&name))
    }

    fn key(&mut self, _: RequestHandle) -> Result<Option<String>> {
        self.note(|| Some(CallerField::Key));
        Ok(self.request()?.key_name().map(str::to_owned))
    }

    fn team(&mut self, _: RequestHandle) -> Result<Option<String>> {
        self.note(|| Some(CallerField::Key));
        Ok(self.request()?.team().map(str::to_owned))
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

    fn skeleton(&mut self, request: RequestHandle) -> Result<String> {
        match self.request()?.skeleton() {
            Some(skeleton) => Ok(skeleton),
            None => self.body(request),
        }
    }

    fn json(&mut self, _: RequestHandle, pointer: String) -> Result<Option<String>> {
        Ok(self.request()?.pointer(&pointer).map(|node| node.raw().to_owned()))
    }

    fn json_length(&mut self, _: RequestHandle, pointer: String) -> Result<Option<u32>> {
        Ok(self.request()?.pointer(&pointer).and_then(Node::count).map(|count| count as u32))
    }

    fn body_contains(&mut self, _: RequestHandle, text: String) -> Result<bool> {
        Ok(self.request()?.body_contains(&text))
    }

    async fn body_matches(&mut self, _: RequestHandle, pattern: PatternHandle) -> Result<bool> {
        self.scope.searches += 1;
        if self.scope.searches == SEARCHES_BEFORE_INDEX
            && let Some(index) = self.shared.patterns.index()
        {
            self.scope.candidates = Some(index.candidates(self.request()?));
        }
        let (prepared, request) = (self.held(&pattern)?, self.request()?);
        if let (Some(possible), Some(position)) = (&self.scope.candidates, prepared.position.get())
            && !possible[*position]
        {
            return Ok(false);
        }
        if !prepared.is_slow_on(request.body.len()) {
            return Ok(request.body_matches(&prepared.pattern));
        }
        let (prepared, request) = (prepared.clone(), request.clone());
        self.shared.patterns.off_worker(move || request.body_matches(&prepared.pattern)).await
    }

    async fn text(&mut self, _: RequestHandle) -> Result<Option<String>> {
        self.fact_from(Reach::Text, Pivot::text).await
    }

    async fn text_contains(&mut self, _: RequestHandle, part: String) -> Result<bool> {
        self.fact_from(Reach::Text, |pivot| pivot.text_contains(&part)).await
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

    async fn intent(&mut self, _: RequestHandle) -> Result<Option<String>> {
        Ok(self.classification().await?.and_then(|it| it.intent.as_deref().map(str::to_owned)))
    }

    async fn intent_confidence(&mut self, _: RequestHandle) -> Result<Option<f64>> {
        Ok(self.classification().await?.and_then(|classification| classification.confidence))
    }

    async fn pivot(&mut self, _: RequestHandle) -> Result<Option<String>> {
        self.fact(|pivot| Some(pivot.whole().root().raw().to_owned())).await
    }

    fn members(&mut self, _: RequestHandle, target: String) -> Result<Vec<String>> {
        Ok(self.request()?.environment.members(&target))
    }

    async fn session_replica(
        &mut self,
        _: RequestHandle,
        target: String,
    ) -> Result<Option<String>> {
        let request = self.request()?.clone();
        Ok(request.session_replica(target).await)
    }

    fn step_value(
        &mut self,
        _: RequestHandle,
        step: String,
        field: String,
    ) -> Result<Option<String>> {
        Ok(self.scope.steps.as_ref().and_then(|values| values(&step, &field)))
    }

    fn budget_left(&mut self, _: RequestHandle) -> Result<Option<f64>> {
        self.note(|| Some(CallerField::Key));
        Ok(self.request()?.key.as_ref().and_then(|key| key.budget_left()))
    }

    fn cache_marks(&mut self, _: RequestHandle) -> Result<Vec<host::CacheMark>> {
        let request = self.request()?;
        let pivot = request.decoded_pivot().filter(|_| self.scope.translating);
        Ok(self.cache_plan().map(|plan| plan.marks(request, pivot)).unwrap_or_default())
    }

    fn cache_key(&mut self, _: RequestHandle) -> Result<Option<String>> {
        Ok(self.cache_plan().and_then(|plan| plan.key.clone()))
    }

    fn cache_renewal(&mut self, _: RequestHandle) -> Result<Option<u32>> {
        Ok(self.cache_plan().and_then(|plan| plan.renewal))
    }

    fn model_state(&mut self, _: RequestHandle, name: String) -> Result<Option<ModelState>> {
        let request = self.request()?;
        Ok(request.environment.model_state(&name, request))
    }

    fn drop(&mut self, _: RequestHandle) -> Result<()> {
        Ok(())
    }
}

type TargetHandle = Resource<host::Target>;

impl host::HostTarget for Guest {
    fn id(&mut self, _: TargetHandle) -> Result<u64> {
        Ok(self.view()?.id)
    }

    fn model(&mut self, _: TargetHandle) -> Result<String> {
        Ok(self.view()?.model.clone())
    }

    fn path(&mut self, _: TargetHandle) -> Result<String> {
        Ok(self.view()?.path.clone())
    }

    fn options(&mut self, _: TargetHandle) -> Result<String> {
        Ok(self.view()?.options.clone())
    }

    fn facts(&mut self, _: TargetHandle) -> Result<String> {
        Ok(self.view()?.facts.clone())
    }

    fn speaks(&mut self, _: TargetHandle, api: String) -> Result<bool> {
        Ok(self.view()?.speaks(&api))
    }

    fn max_output_tokens(&mut self, _: TargetHandle) -> Result<Option<u32>> {
        Ok(self.view()?.max_output_tokens)
    }

    fn context_window(&mut self, _: TargetHandle) -> Result<Option<u32>> {
        Ok(self.view()?.context_window)
    }

    fn may_send(&mut self, _: TargetHandle, name: String, value: String) -> Result<bool> {
        let lessons = &self.view()?.lessons;
        Ok(self.scope.offers.as_ref().is_none_or(|offers| offers.may_send(lessons, name, &value)))
    }

    fn own_signature(&mut self, _: TargetHandle, signature: String) -> Result<Option<String>> {
        Ok(self.view()?.own_signature(self.request()?.api, &signature).map(str::to_owned))
    }

    fn drop(&mut self, _: TargetHandle) -> Result<()> {
        Ok(())
    }
}
