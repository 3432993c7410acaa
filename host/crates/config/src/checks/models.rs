//! Checks `[[model_list]]` and `[groups]`.

mod cloud;

use std::collections::BTreeMap;
use std::collections::HashSet;

use http::HeaderName;
use http::uri::PathAndQuery;

use super::{Targets, check_credential, check_header_safe, check_names};
use crate::Secret;
use crate::endpoint::check_proxy;
use crate::{Config, Endpoint, KeyPath, Model, Problem, Strategy, did_you_mean, key_path};

/// These describe one connection or one body, so no fixed value can be right.
const FRAMING_HEADERS: [&str; 4] = ["connection", "content-length", "transfer-encoding", "upgrade"];

/// The gateway routes, reads and charges by these, as the client gave them.
const REQUEST_KEYS: [&str; 4] = ["model", "messages", "stream", "n"];

pub(super) fn check(config: &Config, targets: &Targets, problems: &mut Vec<Problem>) {
    check_names("model_list", config.model_list.iter().map(|model| &model.name), problems);
    for (index, model) in config.model_list.iter().enumerate() {
        let key = key_path!["model_list", index];
        check_settings(config, model, &key, problems);
        problems.extend(
            model.group.as_ref().and_then(|group| check_header_safe(group, key.join("group"))),
        );
        let strategy = config.groups.get(model.group()).map(|group| group.strategy);
        if strategy == Some(Strategy::LowestCost) && model.price.is_none() {
            let message =
                format!("`{}` has no `price`, so `lowest_cost` chooses it last", model.name);
            let problem = Problem::warning(key.join("name"), message);
            problems.push(problem.help("set its `price` (`{}` if it is free)"));
        }
        problems.extend(check_price(config, model, &key));
        let id_key = key.join(if model.model.is_some() { "model" } else { "name" });
        problems
            .extend(model.retirement_warning().map(|message| Problem::warning(id_key, message)));
        if model.keep_warm && !model.facts.get("cache_marks").is_some_and(|it| *it == true) {
            let message = format!("has no effect, as `{}` takes no cache marks", model.name);
            problems.push(Problem::warning(key.join("keep_warm"), message));
        }
        if model.weight != 1 && targets.group_size(model.group()) == 1 {
            let message = format!("has no effect, as `{}` is alone in its group", model.name);
            problems.push(
                Problem::warning(key.join("weight"), message)
                    .help("give its replicas the same `group`"),
            );
        }
    }
    if config.upstreams().next().is_none() {
        let problem = Problem::warning(key_path!["model_list"], "there are no models to serve");
        problems.push(problem.help("add `[[providers]]`, or start from `agentrouter init`"));
    }
    for name in config.groups.keys() {
        targets.check_group(name, key_path!["groups", name], problems);
    }
}

/// Checks the keys that a provider has too.
pub(super) fn check_settings(
    config: &Config,
    model: &Model,
    key: &KeyPath,
    problems: &mut Vec<Problem>,
) {
    problems.extend(check_preset(config, model, key));
    match cloud::check(model, key) {
        // The endpoint may be made from the region, so it is not checked without one.
        Some(problem) if problem.is_error() => problems.push(problem),
        warning => {
            problems.extend(warning);
            check_urls(model, key, problems);
        }
    }
    check_headers(&model.headers, &key.join("headers"), problems);
    problems.extend(check_credential(model.api_key.as_ref(), key.join("api_key")));
    check_overlays(model, key, problems);
    if model.batch.is_some() && model.model_type == "http" {
        let message = "a plain HTTP service's requests cannot be merged";
        problems.push(Problem::error(key.join("batch"), message).on_key());
    }
}

fn check_overlays(model: &Model, key: &KeyPath, problems: &mut Vec<Problem>) {
    for (table, values) in [("defaults", &model.defaults), ("body", &model.body)] {
        if model.model_type == "http" && !values.is_empty() {
            let message = "a plain HTTP service's requests are passed on unread";
            problems.push(Problem::error(key.join(table), message).on_key());
        }
        let reserved = values.keys().filter(|name| REQUEST_KEYS.contains(&name.as_str()));
        problems.extend(reserved.map(|name| {
            Problem::error(key.join(table).join(name), "this must come from the request").on_key()
        }));
    }
}

fn check_preset(config: &Config, model: &Model, key: &KeyPath) -> Option<Problem> {
    match &model.preset {
        Some(name) if config.catalog.preset(name).is_none() => {
            let known = || config.catalog.presets().map(|(name, _)| name);
            let all = format!("the presets are {}", Vec::from_iter(known()).join(", "));
            let problem =
                Problem::error(key.join("preset"), format!("there is no preset `{name}`"));
            Some(problem.help(did_you_mean(name, known()).unwrap_or(all)))
        }
        None if model.model_type.is_empty() && model.provider.is_none() => Some(
            Problem::error(key.join("model_type"), "this key is required")
                .help("set it, or name a `preset`"),
        ),
        _ => None,
    }
}

/// Reports a price that can never be charged, and a paid model that a budget would not count.
fn check_price(config: &Config, model: &Model, key: &KeyPath) -> Option<Problem> {
    if model.tariff.is_some() || model.billing.reports_cost {
        return None;
    }
    if model.price.is_some() {
        let message = "is never charged, as a plain HTTP service reports no tokens";
        let help = "remove it and limit the key's requests, or write `price = {}` if it is free";
        return Some(Problem::warning(key.join("price"), message).on_key().help(help));
    }
    let is_listed = |name: &String| *name == model.name || name == model.group();
    let mut budgeted = config.terms().filter(|terms| terms.budget.is_some());
    let user = budgeted.find(|terms| terms.models.is_none_or(|names| names.iter().any(is_listed)));
    let user = user.filter(|_| model.enabled && (model.is_hosted() || model.has_credentials()))?;
    let (name, user) = (&model.name, user.name);
    let message = match model.is_hosted() {
        true => {
            format!("`{name}` has no known price, so `{user}`, which has a budget, is refused it")
        }
        false => format!(
            "`{name}` has a credential but no `price`, so the budget of `{user}` does not count what it costs"
        ),
    };
    let help = "set its `price` (`{}` if it is free), or leave it out of the key's `models`";
    Some(Problem::warning(key.join("name"), message).help(help))
}

/// Whether a model needs an endpoint is for its adapter to say, once that is loaded.
fn check_urls(model: &Model, key: &KeyPath, problems: &mut Vec<Problem>) {
    let endpoint_fault = model.endpoint.as_ref().and_then(|url| Endpoint::parse(url).err());
    problems.extend(endpoint_fault.map(|fault| Problem::error(key.join("endpoint"), fault)));
    let proxy_fault = model.proxy.as_ref().and_then(|proxy| check_proxy(proxy.expose()).err());
    problems.extend(proxy_fault.map(|fault| Problem::error(key.join("proxy"), fault)));

    let is_path = |path: &str| {
        path.starts_with('/') && !path.contains('#') && path.parse::<PathAndQuery>().is_ok()
    };
    if model.health_check.as_ref().is_some_and(|check| !is_path(&check.path)) {
        let problem = Problem::error(
            key.join("health_check").join("path"),
            "expected a URL path that starts with `/`",
        );
        problems.push(problem.help("it follows the endpoint's host and port, as in `/health`"));
    }
}

pub(super) fn check_headers(
    headers: &BTreeMap<String, Secret>,
    key: &KeyPath,
    problems: &mut Vec<Problem>,
) {
    let mut seen = HashSet::new();
    for (name, value) in headers {
        if name.contains(':') {
            // The error points at the table, because such a name holds the header's value too.
            problems.push(
                Problem::error(key.clone(), "a header's name holds `:`")
                    .on_key()
                    .help(r#"write `Name = "value"`"#),
            );
            continue;
        }
        let fault = match name.parse::<HeaderName>() {
            Err(_) => Some("not a valid header name"),
            Ok(name) if FRAMING_HEADERS.contains(&name.as_str()) => {
                Some("the gateway sets this header itself")
            }
            Ok(name) => (!seen.insert(name))
                .then_some("this header is set twice; header names ignore letter case"),
        };
        problems.extend(fault.map(|fault| Problem::error(key.join(name), fault).on_key()));
        problems.extend(check_header_safe(value.expose().trim_matches(' '), key.join(name)));
    }
}
