//! AgentRouter as it is deployed: a key, a rate limit, a model rewrite, and three rules of which
//! only the last matches. The second has to search the whole body to find that out.

use std::process::Command;

use agentrouter_harness::{AWS_KEY_ID, AWS_SECRET};
use anyhow::Result;

use super::{Gateway, PROVIDER_KEY, Role, Route};
use crate::access::Access;
use crate::provider::Provider;
use crate::replies::UPSTREAM_MODEL;
use crate::rig::{CERTIFICATE_FILE, KEY_FILE, Rig};
use crate::rows::{Row, Setting};

/// Apart from the other rows' data, which a long ledger might slow.
pub const YEAR_DATA_DIR: &str = "year";

pub const AGENTROUTER: Gateway = Gateway {
    name: "AgentRouter",
    role: Role::Subject,
    command,
    serves: |_| true,
    model: "auto",
    path_prefix: "",
    address_file: None,
    signature: None,
};

fn command(rig: &Rig, route: &Route) -> Result<Command> {
    let Route { row, listen, admin, redis, database, .. } = route;
    let (port, admin_port, workers) = (listen.port(), admin.port(), rig.workers);
    let data_dir = match (row.setting, row.access) {
        (Setting::YearOfUsage, _) => YEAR_DATA_DIR,
        // Every later gateway on the same ledger would hold these keys' spending in memory.
        (_, Access::Metered(2..)) => "many-keys",
        _ => "data",
    };
    let tls = match row.front.has_tls() {
        true => format!("server.tls = {{ cert = '{CERTIFICATE_FILE}', key = '{KEY_FILE}' }}"),
        false => String::new(),
    };
    let log = match row.setting {
        Setting::Logged => "{ level = 'info', file = 'agentrouter.log' }",
        _ => "{ level = 'warn' }",
    };
    let feature = match row.setting {
        Setting::Cached => "cache.enabled = true",
        Setting::NoRequestLog => "request_log.days = 0",
        Setting::Captured => "request_log.capture = true",
        Setting::Redacted => "filters = [{ name = 'secrets', plugin = 'redact' }]",
        Setting::Storing | Setting::StoredTurns(_) => "sessions.history = true",
        _ => "",
    };
    let (access, models, rules) = (row.access.config(*redis), models(route), rules(row));
    // The load sends a client key on every row, also to the admin listener.
    let admin_token = row.access.keys().next().unwrap_or_default();
    let config = format!(
        "server.port = {port}
        server.workers = {workers}
        server.data_dir = '{data_dir}'
        {tls}
        admin.port = {admin_port}
        admin.token = '{admin_token}'
        log = {log}
        {feature}
        {access}
        {models}
        {rules}
        {database}"
    );
    let mut command = rig.agentrouter_with(port, &config)?;
    command.env("AWS_ACCESS_KEY_ID", AWS_KEY_ID).env("AWS_SECRET_ACCESS_KEY", AWS_SECRET);
    if row.back.has_tls() {
        command.env("SSL_CERT_FILE", CERTIFICATE_FILE);
    }
    Ok(command)
}

fn models(route: &Route) -> String {
    let provider = route.row.provider.config();
    let endpoint = match route.row.provider {
        Provider::Echo => String::new(),
        _ => format!("endpoint = '{}'", route.upstream_url()),
    };
    let id = route.row.provider.model().unwrap_or(UPSTREAM_MODEL);
    let api_key = match route.row.provider {
        Provider::Bedrock | Provider::Converse => String::new(),
        _ => format!("api_key = '{PROVIDER_KEY}'"),
    };
    let model = |name: &str, group: &str| {
        format!(
            "[[model_list]]
            name = '{name}'
            group = '{group}'
            {provider}
            {endpoint}
            model = '{id}'
            {api_key}
            price = {{ input = 0.27, cached_input = 0.07, output = 1.10 }}\n"
        )
    };
    let count = if let Setting::Models(count) = route.row.setting { count } else { 1 };
    let replicas: String = (1..count).map(|it| model(&format!("coder-{it}"), "coder")).collect();
    // The key may not use `private`, so a wrongly routed request fails the run.
    model("coder", "coder") + &replicas + &model("private", "private")
}

fn rules(row: &Row) -> String {
    let mut refusals = vec![
        "request.headers['X-Team'] == 'legal'".to_owned(),
        "request.body contains 'CONFIDENTIAL'".to_owned(),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let words = std::iter::repeat_with(|| (0..9).map(|_| random.lowercase()).collect::<String>());
    match row.setting {
        Setting::WordRules(count) => {
            refusals.extend(words.take(count).map(|it| format!("request.body contains '{it}'")));
        }
        Setting::PatternRules(count) => {
            let condition = |word| format!("request.body matches '{word}-[0-9]+'");
            refusals.extend(words.take(count).map(condition));
        }
        _ => {}
    }
    let choice = "request.headers['X-Language'] == 'python' and request.text contains 'python'";
    let rules = refusals.iter().map(|it| (it.as_str(), "private")).chain([(choice, "coder")]);
    let rule = |(number, (condition, target))| {
        format!(
            "[[routing_rules]]
            name = 'rule-{number}'
            condition = \"{condition}\"
            target_model = '{target}'\n"
        )
    };
    rules.enumerate().map(rule).collect()
}
