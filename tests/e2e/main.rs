//! Tests of the `agentrouter` binary over real sockets, a module for each topic.

mod adapters;
mod bad_input;
mod balancing;
mod breaker;
mod cache;
mod capacity;
mod coalescing;
mod config;
mod connections;
mod demo;
mod intents;
mod keys;
mod languages;
mod logging;
mod mocks;
mod operating;
mod plugins;
mod rate_limits;
mod relay;
mod retries;
mod routing;
mod sessions;
mod shutdown;
mod streams;
mod team;
mod translation;
