//! A plain proxy with upstream keep-alive and no buffering.

use std::process::Command;

use anyhow::Result;

use super::{Gateway, Role, Route};
use crate::rig::{CERTIFICATE_FILE, KEY_FILE, Rig};
use crate::rows::{Link, Setting};

pub const NGINX: Gateway = Gateway {
    name: "nginx",
    role: Role::Baseline,
    command,
    // `proxy_pass` speaks only HTTP/1.
    serves: |row| row.is_forwarded() && row.back != Link::Http2,
    model: "auto",
    path_prefix: "",
    address_file: None,
    signature: None,
};

fn command(rig: &Rig, Route { row, listen, upstream, .. }: &Route) -> Result<Command> {
    let (workers, port, scheme) = (rig.workers, listen.port(), row.back.scheme());
    let access_log = if row.setting == Setting::Logged { "access.log" } else { "off" };
    let protocols = match row.front {
        Link::Plain | Link::Fresh => "",
        Link::Tls | Link::FreshTls => "ssl",
        Link::Http2 => "ssl http2",
    };
    // Only where it is used, because setting TLS up takes time and memory.
    let tls = match row.front.has_tls() || row.back.has_tls() {
        true => format!(
            "ssl_certificate {CERTIFICATE_FILE};
            ssl_certificate_key {KEY_FILE};
            ssl_protocols TLSv1.3;
            proxy_ssl_protocols TLSv1.3;
            proxy_ssl_verify on;
            proxy_ssl_name localhost;
            proxy_ssl_trusted_certificate {CERTIFICATE_FILE};"
        ),
        false => String::new(),
    };
    // In a user namespace, root has no other user to become.
    let user = if rustix::process::geteuid().is_root() { "user root;" } else { "" };
    let config = format!(
        r#"
        {user}
        daemon off;
        worker_processes {workers};
        pid nginx-{port}.pid;
        error_log stderr error;
        events {{ worker_connections 8192; }}
        http {{
            access_log {access_log};
            keepalive_requests 1000000000;
            # A request body never goes through a file. It takes only as much of this as it needs.
            client_body_buffer_size 16m;
            client_max_body_size 16m;
            # The built-in folders are writable only by root.
            client_body_temp_path temp;
            proxy_temp_path temp;
            fastcgi_temp_path temp;
            scgi_temp_path temp;
            uwsgi_temp_path temp;
            {tls}
            upstream mock {{
                server {upstream};
                keepalive 256;
                keepalive_requests 1000000000;
            }}
            server {{
                listen {listen} {protocols} reuseport;
                location / {{
                    proxy_pass {scheme}://mock;
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_buffering off;
                }}
            }}
        }}
        "#
    );
    let file = rig.write(&format!("nginx-{port}.conf"), &config)?;
    let mut command = Command::new(&rig.nginx);
    command.args(["-e", "stderr", "-c"]).arg(file).arg("-p").arg(rig.folder());
    Ok(command)
}
