//! The programs that are compared. A new peer is one more entry in `GATEWAYS`.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;

use crate::access::Access;
use crate::check::Expected;
use crate::replies::UPSTREAM_MODEL;
use crate::rig::Rig;
use crate::rows::{Provider, Row};

pub struct Gateway {
    pub name: &'static str,
    /// Writes its config into the rig's folder, and returns the command that starts it.
    pub command: fn(&Rig, &Route) -> Result<Command>,
    pub expected: fn(&Row) -> Expected,
}

/// Where a gateway listens, and what it forwards to.
pub struct Route {
    pub listen: SocketAddr,
    pub upstream: SocketAddr,
    pub provider: Provider,
    pub access: Access,
    pub cached: bool,
    pub redis: Option<SocketAddr>,
}

pub const AGENTROUTER: Gateway =
    Gateway { name: "AgentRouter", command: agentrouter, expected: Expected::in_client_api };

/// The first is the baseline of every ratio.
pub const GATEWAYS: &[Gateway] =
    &[Gateway { name: "nginx", command: nginx, expected: Expected::untouched }, AGENTROUTER];

/// A plain proxy with upstream keep-alive and no buffering.
fn nginx(rig: &Rig, Route { listen, upstream, .. }: &Route) -> Result<Command> {
    let workers = rig.workers;
    let config = format!(
        r#"
        daemon off;
        worker_processes {workers};
        pid nginx.pid;
        error_log stderr error;
        events {{ worker_connections 8192; }}
        http {{
            access_log off;
            keepalive_requests 1000000000;
            # A request body never goes through a file.
            client_body_buffer_size 128k;
            # The built-in folders are writable only by root.
            client_body_temp_path temp;
            proxy_temp_path temp;
            fastcgi_temp_path temp;
            scgi_temp_path temp;
            uwsgi_temp_path temp;
            upstream mock {{
                server {upstream};
                keepalive 256;
                keepalive_requests 1000000000;
            }}
            server {{
                listen {listen} reuseport;
                location / {{
                    proxy_pass http://mock;
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_buffering off;
                }}
            }}
        }}
        "#
    );
    fs::write(rig.folder().join("nginx.conf"), config)?;
    let mut command = Command::new(&rig.nginx);
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(rig.folder());
    Ok(command)
}

/// As deployed: a key, a rate limit, a model rewrite, and three rules of which only the last
/// matches. The second has to search the whole body to find that out.
fn agentrouter(rig: &Rig, route: &Route) -> Result<Command> {
    let Route { listen, upstream, provider, cached, .. } = route;
    let access = route.access.config(route.redis);
    let (port, workers) = (listen.port(), rig.workers);
    let model_type = match provider {
        Provider::OpenAi => "openai",
        Provider::Anthropic => "anthropic",
    };
    let config = format!(
        r#"
        server = {{ port = {port}, workers = {workers}, data_dir = "data" }}
        admin = {{ port = 0 }}
        log = {{ level = "warn" }}
        cache = {{ enabled = {cached} }}
        {access}

        [[model_list]]
        name = "coder"
        model_type = "{model_type}"
        endpoint = "http://{upstream}"
        model = "{UPSTREAM_MODEL}"
        api_key = "bench-provider-key"
        price = {{ input = 0.27, cached_input = 0.07, output = 1.10 }}

        # The key may not use this one, so a wrongly routed request fails the run.
        [[model_list]]
        name = "private"
        model_type = "{model_type}"
        endpoint = "http://{upstream}"

        [[routing_rules]]
        name = "legal"
        condition = "request.headers['X-Team'] == 'legal'"
        target_model = "private"

        [[routing_rules]]
        name = "confidential"
        condition = "request.body contains 'CONFIDENTIAL'"
        target_model = "private"

        [[routing_rules]]
        name = "python"
        condition = "request.headers['X-Language'] == 'python' and request.text contains 'def '"
        target_model = "coder"
        "#
    );
    let file = rig.folder().join("agentrouter.toml");
    fs::write(&file, config)?;
    let mut command = Command::new(&rig.agentrouter);
    command.arg("--config").arg(file);
    Ok(command)
}
