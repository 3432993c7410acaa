//! Tests of the `agentrouter` binary over real sockets, a module for each topic.

mod mocks;
