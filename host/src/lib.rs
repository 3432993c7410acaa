//! The AgentRouter gateway. To follow a request, start at `pipeline`.
//!
//! Each module imports only those that come after it: `cli`, `server` and `admin`, `pipeline`,
//! `gateway`, `sign_in`, `connect` and `features`,
//! `dispatch`, `access` and `routing`, `upstream`, `plugin`, `telemetry`, `core`.

mod access;
mod admin;
pub mod cli;
mod connect;
mod core;
mod dispatch;
mod features;
mod gateway;
mod pipeline;
mod plugin;
mod routing;
mod server;
mod sign_in;
pub mod telemetry;
mod upstream;

use agentrouter_config as config;
use agentrouter_store as store;
use agentrouter_wire as wire;
