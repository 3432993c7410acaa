//! Other LLM gateways, each from its own Python environment, with no limit, rule or ledger.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::{Gateway, PROVIDER_KEY, Role, Route};
use crate::provider::Provider;
use crate::replies::UPSTREAM_MODEL;
use crate::rig::Rig;
use crate::rows::Api;

const TENSORZERO_ADDRESS: &str = "tensorzero-address";

const VLLM_ROUTER: Gateway = Gateway {
    name: "vllm-router",
    role: Role::Peer,
    command: vllm_router,
    serves: |row| row.client == Api::Chat && row.provider == Provider::OpenAi,
    model: UPSTREAM_MODEL,
    path_prefix: "",
    address_file: None,
    signature: None,
};

const LITELLM: Gateway =
    Gateway { name: "LiteLLM", command: litellm, serves: |_| true, model: "coder", ..VLLM_ROUTER };

pub const PEERS: &[Gateway] = &[
    VLLM_ROUTER,
    Gateway { name: "smg", command: smg, ..VLLM_ROUTER },
    Gateway {
        name: "TensorZero",
        role: Role::Peer,
        command: tensorzero,
        serves: |row| row.client == Api::Chat,
        model: "tensorzero::model_name::coder",
        path_prefix: "/openai",
        address_file: Some(TENSORZERO_ADDRESS),
        signature: None,
    },
    LITELLM,
    Gateway {
        name: "LiteLLM's Rust front",
        command: litellm_rust,
        serves: |row| row.client == Api::Messages && row.provider == Provider::Anthropic,
        signature: Some(("x-litellm-gateway", "rust")),
        ..LITELLM
    },
];

fn program(rig: &Rig, environment: &str, name: &str) -> Result<Command> {
    let folder = rig.peers.as_ref().context("peers need --peers")?;
    let mut command = Command::new(folder.join(environment).join("bin").join(name));
    command.env("RUST_LOG", "warn").env("TOKIO_WORKER_THREADS", rig.workers.to_string());
    Ok(command)
}

/// What vllm-router and smg both take.
fn router_arguments(route: &Route) -> Vec<String> {
    let Route { listen, admin, .. } = route;
    let line = format!(
        "--host {} --port {} --prometheus-host {} --prometheus-port {} --worker-urls {} \
         --policy round_robin",
        listen.ip(),
        listen.port(),
        admin.ip(),
        admin.port(),
        route.upstream_url()
    );
    line.split(' ').map(str::to_owned).collect()
}

fn vllm_router(rig: &Rig, route: &Route) -> Result<Command> {
    let mut command = program(rig, "vllm-router", "vllm-router")?;
    command.args(router_arguments(route)).args(["--log-level", "warning"]);
    Ok(command)
}

fn smg(rig: &Rig, route: &Route) -> Result<Command> {
    let mut command = program(rig, "smg", "smg")?;
    command.arg("launch").args(router_arguments(route)).args(["--log-level", "warn"]);
    command.args(["--disable-tokenizer-autoload", "--history-backend", "none"]);
    Ok(command)
}

fn tensorzero(rig: &Rig, route: &Route) -> Result<Command> {
    let kind = if route.row.provider == Provider::Anthropic { "anthropic" } else { "openai" };
    let upstream = route.upstream_url();
    let config = format!(
        "gateway.observability.enabled = false
        models.coder.routing = ['mock']
        [models.coder.providers.mock]
        type = '{kind}'
        model_name = '{UPSTREAM_MODEL}'
        api_base = '{upstream}/v1/'
        api_key_location = 'env::PROVIDER_KEY'"
    );
    let mut command = program(rig, "tensorzero", "python")?;
    command.arg(rig.write("serve_tensorzero.py", include_str!("serve_tensorzero.py"))?);
    command.arg(rig.write("tensorzero.toml", &config)?).arg(TENSORZERO_ADDRESS);
    command.env("TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS", "1");
    command.env("PROVIDER_KEY", PROVIDER_KEY);
    Ok(command)
}

/// With its default of one process: a second would double its memory and save no CPU time.
fn litellm(rig: &Rig, route: &Route) -> Result<Command> {
    let (kind, base) = match route.row.provider {
        Provider::Anthropic => ("anthropic", ""),
        _ => ("hosted_vllm", "/v1"),
    };
    let model = json!({
        "model": format!("{kind}/{UPSTREAM_MODEL}"),
        "api_base": route.upstream_url() + base,
        "api_key": PROVIDER_KEY,
        // Or it would relay Responses to an upstream that speaks only chat.
        "use_chat_completions_api": route.row.client == Api::Responses,
    });
    let config = json!({
        "model_list": [{ "model_name": "coder", "litellm_params": model }],
        // The Rust front passes a request on to Python unless it finds the client's key here.
        "general_settings": { "master_key": route.row.access.keys().next().context("no key")? },
    });
    let mut command = program(rig, "litellm", "litellm")?;
    command.arg("--config").arg(rig.write("litellm.yaml", &config.to_string())?);
    command.args(["--host", &route.listen.ip().to_string()]);
    command.args(["--port", &route.listen.port().to_string()]);
    command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("LITELLM_LOG", "ERROR");
    // Or it would hold no more than 500 streams.
    command.env("AIOHTTP_CONNECTOR_LIMIT", "9999").env("AIOHTTP_CONNECTOR_LIMIT_PER_HOST", "9999");
    Ok(command)
}

fn litellm_rust(rig: &Rig, route: &Route) -> Result<Command> {
    let mut command = litellm(rig, route)?;
    command.env("LITELLM_RUST_FIRST", "true");
    Ok(command)
}
