//! `GET /metrics`. Only names in the current config, and real ids of its providers, become labels.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;

use super::{Admin, Failure, broken};
use crate::dispatch::Snapshot;
use crate::gateway::Gateway;
use crate::telemetry::{BOUNDS_MS, Counter, Histogram, Metrics, Name, NamedMetrics, Saving};
use crate::upstream::ModelStatus;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Each counter's name, the label that says what it is about, and its help.
const COUNTERS: [(&str, &str, &str); 17] = [
    ("requests", "model", "Finished requests, by the model that answered or was tried last."),
    ("errors", "model", "Requests that ended in an error, streams that broke off included."),
    ("attempts", "model", "Calls to a model, by how they ended."),
    ("fallbacks", "model", "Requests that a model answered as a fallback."),
    ("cache_lookups", "model", "Requests that the cache did or did not answer."),
    ("tokens", "model", "Tokens used. Cached input is also counted as input."),
    ("cost_usd", "model", "What the tokens cost, by the model's price."),
    ("prompt_cache_misses", "model", "Calls that did not read what their conversation had sent."),
    ("missed_usd", "model", "What the misses of the provider's prompt cache cost."),
    ("keep_warm_usd", "model", "The part of the cost that renewed that cache."),
    ("rule_matches", "rule", "Requests that a rule routed."),
    ("intents", "intent", "Requests found to have an intent."),
    ("key_requests", "key", "Finished requests of a key."),
    ("key_tokens", "key", "Tokens that a key used."),
    ("key_cost_usd", "key", "What a key's tokens cost."),
    ("key_missed_usd", "key", "What a key's misses of the provider's prompt cache cost."),
    ("key_keep_warm_usd", "key", "The part of a key's cost that renewed that cache."),
];

type Labels = Vec<(&'static str, String)>;
type Reading = fn(&ModelStatus) -> Option<f64>;

const MODEL_GAUGES: [(&str, &str, Reading); 5] = [
    ("model_up", "1 if the model is in service.", |now| Some(now.is_in_service().into())),
    ("model_breaker_open", "1 until a trial request is answered.", |now| {
        Some((now.breaker != "closed").into())
    }),
    ("model_in_flight", "Slots in use.", |now| Some(now.in_flight.into())),
    ("model_capacity", "Slots in all.", |now| now.capacity.map(Into::into)),
    ("model_queued", "Requests waiting for a slot.", |now| Some(now.queued as f64)),
];

pub async fn scrape(State(admin): State<Admin>) -> Result<impl IntoResponse, Failure> {
    let (mut registry, mut body) = (Registry::with_prefix("agentrouter"), String::new());
    registry.register_collector(Box::new(Scrape(admin.gateway)));
    text::encode(&mut body, &registry).map_err(broken)?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body))
}

struct Scrape(Arc<Gateway>);

impl fmt::Debug for Scrape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut out, snapshot) = (Families(encoder), self.0.snapshot());
        let telemetry = &self.0.services.telemetry;
        out.traffic(&snapshot, &telemetry.metrics())?;
        out.state(&snapshot)?;
        let reloads = telemetry.reloads.lock().clone();
        let results = [("ok", reloads.succeeded), ("failed", reloads.failed)];
        let results = results.map(|(result, count)| (label("result", result), count as f64));
        out.counter("reloads", "Reloads of the config.", results)?;
        let lost = telemetry.lost_traces().map(|lost| (Labels::new(), lost as f64));
        out.counter("traces_lost", "Requests whose spans did not reach the collector.", lost)?;
        let log = self.0.services.request_log.health();
        let lost = [("record", log.lost_records), ("capture", log.lost_captures)];
        let lost = lost.map(|(kind, count)| (label("kind", kind), count as f64));
        out.counter("request_log_lost", "What the request log could not store.", lost)?;
        let uptime = [(Labels::new(), telemetry.started.elapsed().as_secs_f64())];
        out.gauge("uptime_seconds", "Time since the process started.", uptime)?;
        let version = [(label("version", env!("CARGO_PKG_VERSION")), 1.0)];
        out.gauge("build_info", "The gateway's version.", version)
    }
}

fn label(name: &'static str, value: impl ToString) -> Labels {
    vec![(name, value.to_string())]
}

/// The counter's name in [`COUNTERS`], its further label, and how many of its units make one.
fn series(counter: Counter) -> (&'static str, Labels, f64) {
    match counter {
        Counter::Requests(status) => ("requests", label("status", status), 1.0),
        Counter::Errors(kind) => ("errors", label("kind", kind), 1.0),
        Counter::Attempts(outcome) => ("attempts", label("outcome", outcome), 1.0),
        Counter::Fallbacks(reason) => ("fallbacks", label("reason", reason), 1.0),
        Counter::Cache(result) => ("cache_lookups", label("result", result), 1.0),
        Counter::Tokens(kind) => ("tokens", label("kind", kind), 1.0),
        Counter::Nanodollars => ("cost_usd", Labels::new(), 1e9),
        Counter::RuleMatches => ("rule_matches", Labels::new(), 1.0),
        Counter::Intents => ("intents", Labels::new(), 1.0),
        Counter::KeyRequests(status) => ("key_requests", label("status", status), 1.0),
        Counter::KeyTokens(kind) => ("key_tokens", label("kind", kind), 1.0),
        Counter::KeyNanodollars => ("key_cost_usd", Labels::new(), 1e9),
        Counter::Misses(reason) => ("prompt_cache_misses", label("reason", reason), 1.0),
        Counter::Savings(Saving::Missed) => ("missed_usd", Labels::new(), 1e9),
        Counter::Savings(Saving::Renewals) => ("keep_warm_usd", Labels::new(), 1e9),
        Counter::KeySavings(Saving::Missed) => ("key_missed_usd", Labels::new(), 1e9),
        Counter::KeySavings(Saving::Renewals) => ("key_keep_warm_usd", Labels::new(), 1e9),
        // Only the difference of gains and losses is shown, as a gauge.
        Counter::Savings(_) | Counter::KeySavings(_) => ("", Labels::new(), 1e9),
    }
}

/// The pairs of a label and a value that the current config allows.
fn configured(snapshot: &Snapshot) -> HashSet<(&'static str, &str)> {
    let config = &snapshot.config;
    (snapshot.models.keys().map(|name| ("model", name.as_str())))
        .chain([("model", Name::NONE.as_str())])
        .chain(config.routing_rules.iter().map(|rule| ("rule", rule.name.as_str())))
        .chain(config.intents.iter().map(|intent| ("intent", intent.name.as_str())))
        .chain(snapshot.keys.matching(|_| true).iter().map(|key| ("key", key.label.as_str())))
        .collect()
}

struct Families<'a>(DescriptorEncoder<'a>);

impl Families<'_> {
    fn traffic(&mut self, snapshot: &Snapshot, metrics: &Metrics) -> fmt::Result {
        let configured = &configured(snapshot);
        let about = |subject: &'static str| {
            metrics.iter().filter(move |named| {
                let name = named.name.as_str();
                configured.contains(&(subject, name))
                    || (subject == "model"
                        && snapshot.routing.targets.directory.is_of_provider(name))
            })
        };
        for (name, subject, help) in COUNTERS {
            let samples = about(subject).flat_map(|named| {
                named.counts.iter().filter_map(move |(counter, count)| {
                    let (family, more, per_unit) = series(*counter);
                    let labels = || [label(subject, named.name.as_str()), more].concat();
                    (family == name).then(|| (labels(), *count as f64 / per_unit))
                })
            });
            self.counter(name, help, samples)?;
        }
        let saved = [
            ("saved_usd", "model", Counter::Savings as fn(Saving) -> Counter),
            ("key_saved_usd", "key", Counter::KeySavings),
        ];
        for (name, subject, counter) in saved {
            let samples = about(subject).filter_map(|named| {
                let [gained, lost] =
                    [Saving::Gained, Saving::Lost].map(|kind| named.sum(|it| it == counter(kind)));
                let usd = (gained as f64 - lost as f64) / 1e9;
                (gained > 0 || lost > 0).then(|| (label(subject, named.name.as_str()), usd))
            });
            self.gauge(
                name,
                "What the provider's prompt cache saved, after its own costs.",
                samples,
            )?;
        }
        let help = "From a request's head to the end of its reply.";
        self.histogram("request_duration_seconds", help, about("model"), |named| &named.duration)?;
        let (name, help) = ("time_to_first_token_seconds", "From a streamed call to its output.");
        self.histogram(name, help, about("model"), |named| &named.first_token)
    }

    fn state(&mut self, snapshot: &Snapshot) -> fmt::Result {
        let models = snapshot.routing.targets.models();
        let enabled = models.iter().filter(|model| model.config.enabled);
        let statuses: Vec<_> =
            enabled.map(|model| (model.name(), model.scheduler.status())).collect();
        for (name, help, read) in MODEL_GAUGES {
            let samples = statuses
                .iter()
                .filter_map(|(model, now)| Some((label("model", model), read(now)?)));
            self.gauge(name, help, samples)?;
        }
        let (keys, teams) = (snapshot.keys.matching(|_| true), snapshot.keys.teams());
        let budgets =
            teams.iter().filter_map(|it| Some((label("team", &it.name), it.own_budget_left()?)));
        self.gauge("team_budget_left_usd", "What a team may still spend in this period.", budgets)?;
        let budgets =
            keys.iter().filter_map(|it| Some((label("key", &it.name), it.own_budget_left()?)));
        self.gauge("key_budget_left_usd", "What a key may still spend in this period.", budgets)?;

        let plugins = || snapshot.plugin_set.iter().map(|one| (label("plugin", &one.name), one));
        let calls = plugins().map(|(labels, plugin)| (labels, plugin.calls.calls() as f64));
        self.counter("plugin_calls", "Calls into a plugin.", calls)?;
        let seconds = plugins().map(|(labels, plugin)| (labels, plugin.calls.seconds()));
        self.counter("plugin_seconds", "Time spent in those calls.", seconds)?;
        let faults = plugins().map(|(labels, plugin)| (labels, plugin.calls.faults() as f64));
        self.counter("plugin_faults", "Traps, timeouts and invalid answers.", faults)?;
        let events = plugins().flat_map(|(labels, plugin)| {
            let events = plugin.calls.events().into_iter();
            events.map(move |(name, count)| {
                ([labels.clone(), label("event", &name)].concat(), count as f64)
            })
        });
        self.counter("plugin_events", "What a plugin has counted itself.", events)?;
        let digests = plugins()
            .map(|(labels, plugin)| ([labels, label("digest", &plugin.digest)].concat(), 1.0));
        self.gauge("plugin_info", "The SHA-256 of each plugin in use.", digests)
    }

    fn counter(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        samples.into_iter().try_for_each(|(labels, value)| {
            ConstCounter::new(value).encode(family.encode_family(&labels)?)
        })
    }

    fn gauge(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        let mut samples = samples.into_iter();
        samples.try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }

    fn histogram<'a>(
        &mut self,
        name: &str,
        help: &str,
        models: impl Iterator<Item = &'a NamedMetrics>,
        read: fn(&NamedMetrics) -> &Histogram,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        for model in models.filter(|model| read(model).count() > 0) {
            let (histogram, labels) = (read(model), label("model", model.name.as_str()));
            let bounds = BOUNDS_MS.iter().map(|bound| f64::from(*bound) / 1e3);
            let buckets: Vec<_> = bounds.chain([f64::INFINITY]).zip(histogram.buckets).collect();
            family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                histogram.sum.as_secs_f64(),
                histogram.count(),
                &buckets,
                None,
            )?;
        }
        Ok(())
    }
}
