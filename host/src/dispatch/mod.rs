//! The one way to call a model. Clients' requests, summaries, `intent.llm`, workflow steps and
//! batches all come here as a [`Job`].
//!
//! [`dispatch`] tries the job's candidates until one answers. Each try is an [`Attempt`], which
//! cannot be made without passing the rules, the filters and the budget, and which is charged when it is
//! dropped.

mod adaptive;
mod admission;
mod allowance;
mod answer;
mod at_once;
mod attempt;
mod caching;
mod candidates;
mod capture;
pub mod capturing;
mod count_tokens;
mod exchange;
mod failover;
mod filter_set;
mod filters;
mod fitting;
mod internal;
mod job;
mod meter;
mod prefix;
mod pricing;
mod record;
mod rerank;
mod serve;
mod snapshot;
mod unreadable;

use std::sync::Arc;

use futures_util::future::BoxFuture;

pub use admission::reserve_limits;
pub use answer::{Answer, Collected, Piece, Pieces};
pub use at_once::call_at_once;
pub use attempt::{Attempt, Outgoing, has_content_type, json_headers, max_inputs};
pub use caching::{CacheWatch, Caching};
pub use candidates::Candidates;
pub use count_tokens::count_tokens;
pub use exchange::Exchange;
pub use failover::slot_for;
pub use filter_set::FilterSet;
pub use filters::{Filtered, filter_digests};
pub use fitting::{Shortened, estimated_tokens};
pub use internal::ask;
pub use job::{Continuity, Job, ReplyAs};
pub use meter::Meter;
pub use prefix::{Change, Checkpoint, Prefix, Previous};
pub use serve::dispatch;
pub use snapshot::Snapshot;

use crate::access::Caller;
use crate::core::error::Result;
use crate::core::request::Request;
use crate::upstream::{Group, Model};

/// The code of the error by which [`Hooks::join_batch`] says that a request must be sent by itself.
pub const NOT_BATCHED: &str = "not_batched";

/// The points at which dispatching hands over to a feature. Features call models through this
/// module, so it reaches them only through this trait.
pub trait Hooks: Send + Sync {
    fn may_run_workflow(&self, caller: &Caller, target: &Group) -> bool;

    /// Runs the workflow that is the job's target at `rank`.
    fn run_workflow<'a>(&'a self, job: &'a Job, rank: usize) -> BoxFuture<'a, Result<Answer>>;

    fn is_batched(&self, model: &Model, request: &Request) -> bool;

    /// Sends a request for which [`Self::is_batched`] holds as part of a batch.
    fn join_batch<'a>(
        &'a self,
        job: &'a Arc<Job>,
        model: &'a Arc<Model>,
        rank: usize,
    ) -> BoxFuture<'a, Result<Answer>>;

    /// Notes that a replica of a `cache_aware` group is about to read the job's request.
    fn note_sent(&self, job: &Job, model: &Model);

    /// Decides how a call to `model` is to use the provider's prompt cache.
    fn plan_caching(&self, job: &Job, model: &Model) -> Caching;

    /// Cuts the job's conversation down to `tokens`. None if there is nothing to cut.
    fn shorten<'a>(
        &'a self,
        job: &'a Job,
        model: &'a Model,
        tokens: u32,
    ) -> BoxFuture<'a, Option<Shortened>>;
}
