//! The AgentRouter gateway.

pub mod config;
pub mod telemetry;
