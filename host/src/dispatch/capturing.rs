//! Choosing what the request log captures.
//!
//! Without filters, that is the client's request and the gateway's reply. With filters, it is the
//! last upstream call as they left it, so nothing is kept that they took out.

use std::sync::Arc;

use super::capture::Capture;
use super::job::Job;
use crate::telemetry::Name;

/// Captures the client's request, if that is wanted and there are no filters.
pub fn client(job: &Job) -> Option<Arc<Capture>> {
    let has_no_filters = job.exchange.snapshot.filters.entries.is_empty();
    (has_no_filters && is_wanted(job)).then(|| begin(job, Vec::new()))?
}

/// Captures a call that has been through the filters, if that is wanted. `editors` are those that
/// changed it. Of the gateway's own calls, only a workflow's steps count.
pub(super) fn call(job: &Job, editors: Vec<Name>) -> Option<Arc<Capture>> {
    let is_root = std::ptr::eq(job.exchange.root(), &*job.exchange);
    let counts = || job.exchange.note(|it| !it.is_renewal && (is_root || it.step.is_some()));
    (is_wanted(job) && counts()).then(|| begin(job, editors))?
}

fn is_wanted(job: &Job) -> bool {
    let log = &job.exchange.snapshot.config.request_log;
    let own = job.caller.key.as_ref().and_then(|key| key.capture());
    own.unwrap_or(log.capture) && log.is_on() && !job.exchange.is_dry_run
}

fn begin(job: &Job, editors: Vec<Name>) -> Option<Arc<Capture>> {
    let capture = Capture::new(&job.request, editors, job.client().api, job.reserve_memory());
    job.exchange.root().note(|record| {
        let may_replace = record.capture.as_ref().is_none_or(|it| it.gives_way_to(&capture));
        may_replace.then(|| record.capture.insert(Arc::new(capture)).clone())
    })
}
