//! The programs that are compared.

mod agentrouter;
mod nginx;
mod peers;

use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;

pub use agentrouter::{AGENTROUTER, YEAR_DATA_DIR};
pub use nginx::NGINX;
pub use peers::PEERS;

use crate::check::Expected;
use crate::rig::Rig;
use crate::rows::Row;

const PROVIDER_KEY: &str = "bench-provider-key";

pub struct Gateway {
    pub name: &'static str,
    pub role: Role,
    /// Writes its config into the rig's folder, and returns the command that starts it.
    pub command: fn(&Rig, &Route) -> Result<Command>,
    pub serves: fn(&Row) -> bool,
    /// What its clients put in `model`.
    pub model: &'static str,
    /// What comes before `/v1`.
    pub path_prefix: &'static str,
    /// If it picks its own port: the file in the rig's folder to which it writes its address.
    pub address_file: Option<&'static str>,
    /// A header and its value, which show that the intended part of the program has answered.
    pub signature: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The plain proxy that every ratio is to.
    Baseline,
    Subject,
    /// Another LLM gateway.
    Peer,
}

/// Where a gateway listens, and what it forwards to.
pub struct Route<'a> {
    pub row: &'a Row,
    pub listen: SocketAddr,
    /// For metrics and the like.
    pub admin: SocketAddr,
    pub upstream: SocketAddr,
    pub redis: Option<SocketAddr>,
    /// AgentRouter's `[database]` table, or nothing.
    pub database: &'a str,
}

impl Gateway {
    pub fn expected(&self, row: &Row) -> Expected {
        match self.role {
            Role::Baseline => Expected::untouched(row),
            Role::Subject | Role::Peer => Expected::in_client_api(row),
        }
    }
}

impl Route<'_> {
    fn upstream_url(&self) -> String {
        format!("{}://{}", self.row.back.scheme(), self.upstream)
    }
}
