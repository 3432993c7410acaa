//! Reads just enough of a reply in a client API to know its usage, its errors and whether it ended.

use std::borrow::Cow;

use serde::Deserialize;
use smallvec::SmallVec;

use super::usage::Counts;
use super::{Api, Consumed};
use crate::store::{Billing, Usage};
use crate::wire::unescape;

/// What a value in a reply shows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    Model,
    Id,
    /// Text that the model wrote. It is output, and its tokens are estimated.
    Generated,
    /// Any other output.
    Output,
    Choice,
    Stop,
    /// A way to stop that explains a lack of output, such as the output limit.
    EarlyStop,
    End,
    Error,
    Usage,
    Signature,
    /// The provider's name for how it served the call, such as `priority`.
    Tier,
    /// US dollars. The values in one event add up to what the call cost.
    Cost,
    /// One web search.
    WebSearch,
    /// The number of web searches so far.
    WebSearches,
    /// The search units that reranking is billed in.
    SearchUnits,
    /// The provider bills something else apart from the tokens, such as a run of code.
    Fee,
    /// The answer's text, in a whole reply and in an event.
    Text,
    TextDelta,
    /// Any part of a tool call.
    Call,
    CallId,
    /// What tells the call with that id from the others in a stream.
    CallIndex,
    /// A piece of a call's arguments in an event, and the index of that call.
    ArgumentsDelta,
    ArgumentsIndex,
}

/// What one event, or one whole reply, holds.
#[derive(Default)]
pub struct Seen<'a> {
    /// The JSON text of the model's name, as a slice of the event.
    pub model: Option<&'a str>,
    /// The id by which a later request may refer to the reply.
    pub id: Option<Cow<'a, str>>,
    /// Generated content, after which the reply cannot be started again elsewhere.
    pub output: bool,
    /// Why each choice that stops here stopped.
    pub stops: SmallVec<[Cow<'a, str>; 1]>,
    pub stops_early: bool,
    /// The API's last event.
    pub end: bool,
    pub error: bool,
    /// The event has usage and no choice.
    pub usage_only: bool,
    pub signatures: Vec<Cow<'a, str>>,
    pub has_call: bool,
    /// These six are JSON text, as slices of the event.
    pub text: Option<&'a str>,
    pub text_delta: Option<&'a str>,
    pub call_ids: SmallVec<[&'a str; 1]>,
    pub call_indexes: SmallVec<[&'a str; 1]>,
    pub arguments: SmallVec<[&'a str; 1]>,
    pub arguments_index: Option<&'a str>,
}

pub struct Watcher {
    api: Api,
    counts: Counts,
    pub consumed: Consumed,
    billing: Billing,
    is_billing_new: bool,
}

impl Watcher {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            counts: Counts::default(),
            consumed: Consumed::default(),
            billing: Billing::default(),
            is_billing_new: false,
        }
    }

    /// Reads an event's data or a whole body. `None` if it is not of this API.
    pub fn read<'a>(&mut self, json: &'a str) -> Option<Seen<'a>> {
        let (api, mut seen) = (self.api.description(), Seen::default());
        let Some(all) = api.reply.find(json) else {
            seen.end = api.stream.as_ref()?.end_marker.as_ref()? == json.trim_end();
            return seen.end.then_some(seen);
        };
        let (mut has_usage, mut has_counts, mut has_choice) = (false, false, false);
        let mut cost = None;
        for found in &all {
            let text = || unescape(found.json).unwrap_or(found.json.into());
            match found.mark {
                Sign::Model => seen.model = Some(found.json),
                Sign::Id => seen.id = Some(text()),
                Sign::Generated => {
                    seen.output = true;
                    self.consumed.generate(&text());
                }
                Sign::Output => seen.output = true,
                Sign::Choice => has_choice = true,
                Sign::Stop => seen.stops.push(text()),
                Sign::EarlyStop => seen.stops_early = true,
                Sign::End => seen.end = true,
                Sign::Error => seen.error = true,
                Sign::Usage => {
                    has_usage = true;
                    let places = &self.api.dialect().usage;
                    let counts = places.read(found.json, &mut self.counts);
                    has_counts |= counts.is_some();
                    self.consumed.report(counts);
                    let calls = places
                        .billed_calls(found.json, self.consumed.reported.unwrap_or(Usage::NONE));
                    if let Some(calls) = calls {
                        self.new_billing().calls = calls;
                    }
                }
                Sign::Text => seen.text = Some(found.json),
                Sign::TextDelta => seen.text_delta = Some(found.json),
                Sign::Call => seen.has_call = true,
                Sign::CallId => seen.call_ids.push(found.json),
                Sign::CallIndex => seen.call_indexes.push(found.json),
                Sign::ArgumentsDelta => seen.arguments.push(found.json),
                Sign::ArgumentsIndex => seen.arguments_index = Some(found.json),
                Sign::Tier => self.is_billing_new |= self.billing.add_tier(&text()),
                Sign::Cost => {
                    let sum = found.json.parse().ok().map(|usd: f64| usd + cost.unwrap_or(0.0));
                    cost = sum.or(cost);
                    self.new_billing().set_cost(cost);
                }
                Sign::WebSearch => {
                    self.new_billing().web_searches = self.billing.web_searches.saturating_add(1);
                }
                Sign::WebSearches => self.new_billing().web_searches = text().parse().unwrap_or(0),
                Sign::SearchUnits => {
                    self.new_billing().search_units = text().parse().map_or(0, |it: f64| it as u32);
                }
                Sign::Fee => self.new_billing().has_other_fee = true,
                Sign::Signature => seen.signatures.push(text()),
            }
        }
        // An event's counts cover its own output, whichever of the two stands first.
        self.consumed.is_count_stale &= !has_counts;
        seen.usage_only = has_usage && !has_choice;
        Some(seen)
    }

    /// What the reply has said about its bill, if that has changed since the last call.
    pub fn take_billing(&mut self) -> Option<Billing> {
        std::mem::take(&mut self.is_billing_new).then(|| self.billing.clone())
    }

    fn new_billing(&mut self) -> &mut Billing {
        self.is_billing_new = true;
        &mut self.billing
    }
}
