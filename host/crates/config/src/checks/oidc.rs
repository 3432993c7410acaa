//! Checks `[oidc]`.

use http::uri::Scheme;

use super::check_credential;
use crate::network::parse_host;
use crate::{Config, Endpoint, Problem, key_path};

/// The safety of a sign-in rests on the gateway's own values for these.
const OWN_PARAMETERS: [&str; 9] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "nonce",
    "redirect_uri",
    "response_mode",
    "response_type",
    "scope",
    "state",
];

pub(super) fn check(config: &Config, problems: &mut Vec<Problem>) {
    let Some(oidc) = &config.oidc else { return };
    let at = |key: &str| key_path!["oidc", key];
    let urls = [
        ("issuer", Some(&oidc.issuer)),
        ("console_url", oidc.console_url.as_ref()),
        ("gateway_url", oidc.gateway_url.as_ref()),
    ];
    for (key, url) in urls {
        let Some(url) = url else { continue };
        let fault = match Endpoint::parse(url) {
            Err(fault) => Some(fault),
            Ok(url) if url.query.is_some() => Some("the URL has a query; remove it".to_owned()),
            Ok(url) if key == "issuer" => fault_of_issuer(&url).map(str::to_owned),
            Ok(_) => None,
        };
        problems.extend(fault.map(|fault| Problem::error(at(key), fault)));
    }
    problems.extend(check_credential(oidc.client_secret.as_ref(), at("client_secret")));
    if oidc.client_secret.is_none() && oidc.encryption_key.is_none() {
        let problem = Problem::error(at("client_secret"), "`client_secret` is missing");
        problems.push(problem.help("for a public client, set `encryption_key` to a random string"));
    }
    for name in oidc.parameters.iter().flat_map(|all| all.keys()) {
        if OWN_PARAMETERS.contains(&name.as_str()) {
            let message = "the gateway sets this parameter itself";
            problems.push(Problem::error(key_path!["oidc", "parameters", name.as_str()], message));
        }
    }
    if oidc.max_unconfirmed_ms <= oidc.recheck_ms {
        let message = "must be less than `max_unconfirmed_ms`";
        problems.push(Problem::error(at("recheck_ms"), message));
    }
}

fn fault_of_issuer(url: &Endpoint) -> Option<&'static str> {
    let host = url.authority.host().trim_matches(['[', ']']);
    if url.scheme != Scheme::HTTPS && !parse_host(host).is_some_and(|ip| ip.is_loopback()) {
        return Some("beyond loopback the issuer needs `https://`, or its keys could be forged");
    }
    let is_document = url.path.ends_with("/.well-known/openid-configuration");
    is_document.then_some("leave out `/.well-known/openid-configuration`, which the gateway adds")
}
