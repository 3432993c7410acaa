//! Reserving money for one upstream call.
//!
//! Each call reserves the most that it could cost, and is admitted while any of the budget is
//! neither spent nor reserved. Only the last call admitted can therefore take spending past the
//! budget.

use std::time::Duration;

use http::StatusCode;
use tokio::time::{Instant, sleep};

use super::{explain, reserve_limits};
use crate::access::Terms;
use crate::config::{Price, Tariff};
use crate::core::error::{Error, Kind, Result};
use crate::core::request::{Request, estimate};
use crate::dispatch::job::Job;
use crate::store::{Claim, Holder, Limit, Nanodollars, Reservation, Usage, earliest_today, money};
use crate::upstream::Model;
use crate::wire::Node;

/// The output that is reserved when neither the request nor the model's entry sets a limit.
const ASSUMED_OUTPUT_LIMIT: u32 = 128_000;
/// The input that is reserved when neither the request nor the model's entry bounds it.
const ASSUMED_WINDOW: u32 = 1_000_000;
/// A provider calls the model again after each round of a hosted tool, and bills every call.
const ASSUMED_TOOL_ROUNDS: i64 = 30;
/// No hosted model is known to cost more for a million tokens of input and of output.
const HIGHEST_RATES: (f64, f64) = (150.0, 600.0);
/// How long a client's call waits for other calls to give back what they reserved.
const MAX_WAIT: Duration = Duration::from_secs(2);
const RESERVED: &str = "budget_reserved";

/// Admits a call to `model`, or refuses it. None if the call takes nothing from a budget.
pub async fn reserve(job: &Job, model: &Model) -> Result<Option<Reservation>> {
    if job.request.api.counts_tokens() {
        return Ok(None);
    }
    // Counting tokens is exempt from the limits, but a call that is made on its behalf is not.
    let client = job.exchange.root();
    if client.api.counts_tokens() && client.note(|record| record.reservation.is_none()) {
        Box::pin(reserve_limits(client, &job.request, &job.caller, 0)).await?;
    }
    let Some(key) = &job.caller.key else { return Ok(None) };
    if key.all_terms().all(|terms| terms.budget.is_none()) {
        return Ok(None);
    }
    let limits = &job.exchange.snapshot.limits;
    let cost = match &model.config.tariff {
        Some(tariff) if tariff.dearest(u32::MAX).is_free() => return Ok(None),
        Some(tariff) => worst_cost(job, model, Some(tariff)),
        None => worst_reported_cost(job, model)?,
    };
    if !limits.knows_spending() {
        let message =
            "The gateway cannot read what this key has spent. Tell the gateway's operator.";
        let error = Error::new(Kind::OverBudget, message).with_code("spending_unknown");
        return Err(error.with_status(StatusCode::SERVICE_UNAVAILABLE));
    }
    let claim_on = |terms: &Terms| Claim {
        id: fastrand::u64(..),
        address: job.caller.address,
        holder: Some(Holder::Key(terms.account.clone())),
        debits: [None; 4],
        max_concurrent: None,
        budget: terms.budget,
        cost: Some(terms.budget.map_or(0, |(_, most)| cost.min(most))),
        today: earliest_today(),
        team: None,
    };
    let team = key.team.as_deref().filter(|team| team.budget.is_some());
    let claim = Claim { team: team.map(|team| Box::new(claim_on(team))), ..claim_on(key) };
    limits.admit(claim).await.1.map(Some).map_err(|refusal| {
        let code = if refusal.limit == Limit::Reserved { RESERVED } else { "insufficient_quota" };
        let error = Error::new(Kind::OverBudget, explain(refusal, None));
        error.with_code(code).with_retry_after(refusal.wait)
    })
}

/// The time that one request has waited for reservations.
#[derive(Default)]
pub struct Wait {
    began: Option<Instant>,
}

impl Wait {
    /// If `error` is a refusal that other calls' reservations caused, pauses and returns true, so
    /// that the call is tried again. The caller must hold no model's slot meanwhile.
    pub async fn pause_after(&mut self, error: &Error, job: &Job, model: &Model) -> bool {
        if error.kind != Kind::OverBudget {
            return false;
        }
        job.exchange.note(|record| record.attempts = record.attempts.saturating_sub(1));
        // A workflow's step may be waiting for its siblings, and no client would retry it alone.
        let limit = match std::ptr::eq(job.exchange.root(), &*job.exchange) {
            true => MAX_WAIT,
            false => Duration::from_millis(model.config.queue.timeout_ms),
        };
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        let may_wait = error.code.as_deref() == Some(RESERVED) && waited < limit;
        if may_wait {
            sleep((waited / 4).clamp(Duration::from_millis(5), Duration::from_millis(250))).await;
        }
        may_wait
    }
}

/// Notes a model that has billed more output than the request allowed, so that its later calls
/// reserve more.
pub fn check_output(request: &Request, model: &Model, output_tokens: u32) {
    let most = |limit: u32| limit.saturating_mul(answers(request));
    if limit_for(request, model).is_some_and(|limit| output_tokens > most(limit)) {
        model.seen_billing.note_passed_limit();
    }
}

/// For a model with no price. A budget can count it only if its replies say what they cost.
fn worst_reported_cost(job: &Job, model: &Model) -> Result<Nanodollars> {
    let seen = model.seen_billing.costs();
    match seen.are_reported {
        Some(true) => Ok(worst_cost(job, model, None).max(seen.dearest)),
        // Only one call goes out until a reply has shown that its cost does come.
        None if model.config.billing.reports_cost => Ok(Nanodollars::MAX),
        _ if !model.config.is_hosted() => Ok(0),
        _ => {
            let message = format!(
                "The price of `{}` is unknown, so this key's budget cannot count it. Ask the \
                 gateway's operator to set its `price`.",
                model.name()
            );
            let error = Error::new(Kind::OverBudget, message).with_code("price_unknown");
            Err(error.with_status(StatusCode::FORBIDDEN))
        }
    }
}

fn answers(request: &Request) -> u32 {
    let best_of = request.field("best_of").and_then(Node::as_f64).map_or(1, |count| count as usize);
    u32::try_from(request.choices().max(1).saturating_mul(best_of.max(1))).unwrap_or(u32::MAX)
}

/// The most output that one answer is allowed.
fn limit_for(request: &Request, model: &Model) -> Option<u32> {
    [output_limit(request), model.config.max_output_tokens].into_iter().flatten().min()
}

fn worst_cost(job: &Job, model: &Model, tariff: Option<&Tariff>) -> Nanodollars {
    let (request, config, answers) = (&job.request, &model.config, answers(&job.request));
    let window = config.certain_window().unwrap_or(u32::MAX);
    let json = request.json.as_ref().map_or("", |it| it.root().raw());
    // A translation leaves hosted tools out.
    let runs_tools = model.view.speaks(request.api.relayed_as()) && estimate::has_hosted_tool(json);
    let known_input = max_input_tokens(job, json).filter(|_| !runs_tools);
    let mut input_tokens = known_input.or(config.context_window).unwrap_or(ASSUMED_WINDOW);
    // Each of several prompts, or of the texts to embed, has the window to itself.
    if answers == 1 && !request.api.operation.only_reads() {
        input_tokens = input_tokens.min(window);
    }
    let mut search_units = 0;
    if let Some((ranking, body)) = request.api.ranking.as_ref().zip(request.json.as_ref()) {
        (input_tokens, search_units) = ranking.most_billed(body, input_tokens);
    }
    let mut each = limit_for(request, model).unwrap_or(ASSUMED_OUTPUT_LIMIT);
    let may_pass_limit =
        config.billing.reasoning_outside_limit || model.seen_billing.has_passed_limit();
    if may_pass_limit && !request.api.operation.only_reads() {
        each = each.saturating_add(config.max_output_tokens.unwrap_or(0).max(ASSUMED_OUTPUT_LIMIT));
    }
    let output_tokens = each.min(window).saturating_mul(answers);
    let (input, output) = HIGHEST_RATES;
    let price =
        tariff.map_or(Price { input, output, ..Price::default() }, |it| it.dearest(input_tokens));
    let search = tariff
        .and_then(|it| it.web_search_fee)
        .filter(|_| runs_tools || config.billing.always_searches);
    let round = money::cost(&price, &Usage { input_tokens, output_tokens, ..Usage::NONE });
    let fees = search.unwrap_or(0.0) + f64::from(search_units) * price.search_unit.unwrap_or(0.0);
    let round = round.saturating_add(money::from_usd(fees));
    round.saturating_mul(if runs_tools { ASSUMED_TOOL_ROUNDS } else { 1 })
}

/// None if the request draws on input of unknown size, such as a conversation that the upstream holds.
fn max_input_tokens(job: &Job, json: &str) -> Option<u32> {
    let Job { request, continuity, .. } = job;
    let own = estimate::max_input_tokens(json)?;
    let earlier = job.exchange.root().note(|it| it.earlier_tokens);
    let is_continued = request.given(&request.api.stored.previous).is_some();
    let is_unknown =
        continuity.changes_upstream_state || (continuity.holder.is_some() && earlier == 0);
    (!is_unknown).then(|| own.saturating_add(if is_continued { earlier } else { 0 }))
}

/// Only a limit that the request's API defines binds the model. Some servers read 0 or -1 as none.
fn output_limit(request: &Request) -> Option<u32> {
    if request.api.operation.only_reads() {
        return Some(0);
    }
    let pointers = request.api.request.output_limit.iter();
    let given = pointers.filter_map(|pointer| request.pointer(pointer)?.as_f64());
    let most = given.map(|limit| if limit < 1.0 { u32::MAX } else { limit as u32 }).max();
    most.filter(|limit| *limit < u32::MAX)
}
