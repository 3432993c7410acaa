//! The models that could serve one request, and which of them is next.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::dispatch::exhausted;
use super::exchange::Job;
use super::fit::Fitting;
use super::session::Continuity;
use crate::error::{Error, Kind, Result};
use crate::upstream::{Group, Model, Slot, Standing};
use crate::wit::adapting::Operation;

/// Token counts are estimates, so only a request clearly over the window is held back.
const WINDOW_MARGIN: f64 = 1.1;

pub struct Candidate<'a> {
    pub model: &'a Arc<Model>,
    /// 0 for the intended target, then each fallback.
    pub rank: usize,
    /// Its position in that target's members.
    member: usize,
    preference: Preference,
    pub fitting: Fitting,
    pub tries: u32,
    /// When it may be tried again.
    not_before: Option<Instant>,
    /// It will not serve this request, for the reason in `error`.
    pub ruled_out: bool,
    pub error: Option<Error>,
}

/// Among the members of one target, lower is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Preference {
    /// It issued neither the request's signatures nor its previous response.
    is_stranger: bool,
    tier: u32,
    /// The session is on another member, or on none.
    is_unpinned: bool,
    clamps_output: bool,
}

pub struct Candidates<'a> {
    job: &'a Job,
    pub all: SmallVec<[Candidate<'a>; 2]>,
}

impl<'a> Candidates<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        let mut all = SmallVec::<[Candidate; 2]>::new();
        for (rank, target) in job.route.targets.iter().enumerate() {
            let has_choice = target.members.len() > 1;
            let issuer = has_choice
                .then(|| job.exchange.gateway.lasting.signatures.last_issuer(&job.request))
                .flatten();
            let asked = has_choice.then(|| job.request.max_tokens()).flatten();
            for (member, model) in target.members.iter().enumerate() {
                if job.caller.may_use(model)
                    && !all.iter().any(|known| Arc::ptr_eq(known.model, model))
                {
                    let clamps =
                        model.config.max_output_tokens.is_some_and(|limit| asked > Some(limit));
                    let Continuity { replicas, holder, .. } = &job.continuity;
                    let preference = Preference {
                        is_stranger: issuer != Some(model.target.issuer)
                            && holder.as_deref() != Some(model.name()),
                        tier: model.config.tier,
                        is_unpinned: !replicas.iter().any(|name| **name == *model.name()),
                        clamps_output: clamps,
                    };
                    all.push(Candidate {
                        model,
                        rank,
                        member,
                        preference,
                        fitting: Fitting::default(),
                        tries: 0,
                        not_before: None,
                        ruled_out: false,
                        error: None,
                    });
                }
            }
            if all.is_empty() && !target.members.is_empty() {
                let message = format!("This key may not use the model `{}`.", target.name);
                return Err(Error::refused(StatusCode::FORBIDDEN, "model_not_allowed", message));
            }
        }
        Ok(Self { job, all })
    }

    /// Takes a slot of the best candidate that is ready. Every candidate gets one try before any
    /// gets another.
    pub async fn take_ready(&mut self) -> Option<(usize, Slot)> {
        loop {
            let now = Instant::now();
            let position = self.best_ready(now, Group::choose)?;
            // Another worker may have taken the last slot meanwhile.
            if self.all[position].is_capable(self.job).await
                && let Some(slot) = self.all[position].model.live.try_acquire(now).await
            {
                return Some((position, slot));
            }
        }
    }

    /// The candidate that would be tried first, or else queued for. It takes no slot and no turn.
    pub async fn foresee(&mut self) -> Result<usize> {
        let now = Instant::now();
        for candidate in &mut self.all {
            candidate.is_capable(self.job).await;
        }
        let full = || self.all.iter().position(|one| one.standing(now) == Some(Standing::Full));
        self.best_ready(now, Group::foresee).or_else(full).ok_or_else(|| exhausted(self, now))
    }

    fn best_ready(&self, now: Instant, choose: fn(&Group, &[usize]) -> usize) -> Option<usize> {
        let order = |candidate: &Candidate| (candidate.tries, candidate.rank, candidate.preference);
        let ready =
            self.all.iter().filter(|candidate| candidate.standing(now) == Some(Standing::Ready));
        let ready: SmallVec<[&Candidate; 8]> = ready.collect();
        let best = ready.iter().map(|candidate| order(candidate)).min()?;
        let tied = ready.iter().filter(|candidate| order(candidate) == best);
        let members: SmallVec<[usize; 8]> = tied.map(|candidate| candidate.member).collect();
        let chosen = (best.1, choose(&self.job.route.targets[best.1], &members));
        self.all.iter().position(|candidate| (candidate.rank, candidate.member) == chosen)
    }

    /// Why the intended target is not serving.
    pub fn fallback_reason(&self) -> &'static str {
        let now = Instant::now();
        let intended = || self.all.iter().filter(|candidate| candidate.rank == 0);
        let failure = intended()
            .find_map(|candidate| candidate.error.as_ref())
            .map(|error| error.kind.as_str());
        failure.unwrap_or_else(|| {
            match intended().next().map(|candidate| candidate.model.live.standing(now)) {
                None => "disabled",
                Some(Standing::Out(_)) => "unhealthy",
                Some(Standing::Cooling(_)) => Kind::Throttled.as_str(),
                Some(Standing::Ready | Standing::Full) => "full",
            }
        })
    }
}

impl Candidate<'_> {
    /// None once it is ruled out.
    pub fn standing(&self, now: Instant) -> Option<Standing> {
        let backing_off = self.not_before.filter(|until| now < *until);
        (!self.ruled_out).then(|| match (self.model.live.standing(now), backing_off) {
            (Standing::Cooling(until), Some(own)) => Standing::Cooling(until.max(own)),
            (Standing::Ready | Standing::Full, Some(own)) => Standing::Cooling(own),
            (standing, _) => standing,
        })
    }

    /// Rules it out if the config says that it cannot take the request, even shortened. A summary
    /// is written here, before a slot is held, since the same model may be the one to write it.
    pub async fn is_capable(&mut self, job: &Job) -> bool {
        self.fitting.by_estimate(job, self.model).await;
        let job = self.fitting.job.as_deref().unwrap_or(job);
        let config = &self.model.config;
        // A token takes at least a byte, so most requests need no estimate.
        let window =
            config.context_window.filter(|window| job.request.body.len() > *window as usize);
        if window.is_none() && config.supports.tools && config.supports.vision {
            return true;
        }
        // What has no pivot is for the upstream or the translation to refuse.
        let Ok(pivot) = Box::pin(job.request.pivot()).await else { return true };
        let unsupported =
            |what| Error::new(Kind::Unsupported, format!("the model cannot take {what}"));
        // Each text to embed has the window to itself.
        let overflowed = window.filter(|window| {
            pivot.operation != Operation::Embeddings
                && f64::from(pivot.tokens()) > f64::from(*window) * WINDOW_MARGIN
        });
        self.error = Some(match overflowed {
            _ if !config.supports.tools && pivot.has_tools() => unsupported("tools"),
            _ if !config.supports.vision && pivot.has_images() => unsupported("images"),
            Some(window) => {
                Error::new(Kind::Overflow, format!("{} tokens > {window} maximum", pivot.tokens()))
            }
            None => return true,
        });
        self.ruled_out = true;
        false
    }

    /// Answers an overflow that its upstream reported. If there is now less to send, it goes next,
    /// or each of its replicas would have to find out the same.
    pub async fn shorten(&mut self, job: &Job) -> bool {
        self.preference = Preference::default();
        self.fitting.further(job, self.model).await
    }

    pub fn failed(&mut self, error: Error) {
        let retry = &self.model.config.retry;
        let is_transient = match error.kind {
            Kind::Throttled | Kind::Unavailable => true,
            Kind::Timeout => retry.on_timeout,
            _ => false,
        };
        let backoff =
            Duration::from_millis(retry.backoff_ms.saturating_mul(1 << self.tries.min(16)));
        let wait =
            error.retry_after.unwrap_or_else(|| backoff.mul_f64(0.75 + fastrand::f64() / 2.0));
        self.tries += 1;
        self.not_before = Instant::now().checked_add(wait);
        self.ruled_out = !is_transient || self.tries > retry.attempts || self.not_before.is_none();
        self.error = Some(error);
    }

    /// How long this request would wait for the model to cool down.
    pub fn patience(&self, any_tried: bool) -> Duration {
        let config = &self.model.config;
        // A new request is told to come back, unless the wait is no longer than a retry's.
        let brief = config.retry.backoff_ms.saturating_mul(config.retry.attempts.into());
        Duration::from_millis(if any_tried { config.queue.timeout_ms.max(brief) } else { brief })
    }
}
