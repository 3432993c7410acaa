//! Sends a request to the target named in its `X-Route` header.

use agentrouter_sdk::{Decision, Request, Router};

/// The fields are the plugin's `options`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ByHeader {}

impl Router for ByHeader {
    fn route(&mut self, request: &Request) -> Decision {
        match request.header("x-route") {
            Some(target) if !target.is_empty() => Decision::target(target),
            _ => Decision::NoMatch,
        }
    }
}

agentrouter_sdk::router!(ByHeader);

/// `cargo test` runs these natively, with no gateway.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_names_the_target() {
        let request = Request::new("chat", "{}");
        assert_eq!(ByHeader {}.route(&request), Decision::NoMatch);

        let request = request.with_header("X-Route", "coder");
        assert_eq!(ByHeader {}.route(&request), Decision::target("coder"));
    }
}
