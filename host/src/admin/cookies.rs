//! Where a browser believes the console to be, its cookies, and requests from other sites.

use std::time::Duration;

use http::uri::Authority;
use http::{HeaderMap, HeaderValue, header};

use crate::config::Oidc;

pub struct Cookie {
    name: &'static str,
    same_site: &'static str,
}

pub const SESSION: Cookie = Cookie { name: "agentrouter-session", same_site: "Strict" };
/// This one must come along when the issuer's page sends the browser back.
pub const ATTEMPT: Cookie = Cookie { name: "agentrouter-sign-in", same_site: "Lax" };

/// A browser's request, and the console's address as that browser knows it.
pub struct Visit<'a> {
    headers: &'a HeaderMap,
    /// It has no final slash.
    pub console_url: String,
}

/// The value that the proxy nearest to the browser has set.
fn first<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()?.split(',').next().map(str::trim)
}

impl<'a> Visit<'a> {
    /// A proxy's headers are believed from anyone. No page can make a browser send them, so a
    /// caller who makes them up misleads only their own sign-in.
    pub fn new(config: &Oidc, headers: &'a HeaderMap) -> Self {
        let forwarded = |wanted: &str| {
            let pairs = first(headers, "forwarded")?.split(';');
            let mut pairs = pairs.filter_map(|pair| pair.trim().split_once('='));
            Some(pairs.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.trim_matches('"'))
        };
        let given =
            |part| first(headers, &format!("x-forwarded-{part}")).or_else(|| forwarded(part));
        let console_url = config.console_url.clone().unwrap_or_else(|| {
            let is_tls = given("proto").is_some_and(|it| it.eq_ignore_ascii_case("https"));
            let host = given("host").or_else(|| first(headers, "host")).unwrap_or_default();
            format!("{}://{host}", if is_tls { "https" } else { "http" })
        });
        Self { headers, console_url: console_url.trim_end_matches('/').to_owned() }
    }

    fn is_tls(&self) -> bool {
        self.console_url.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("https:"))
    }

    pub fn authority(&self) -> Option<Authority> {
        self.console_url.parse::<http::Uri>().ok()?.into_parts().authority
    }

    /// SameSite lets through other ports and sibling domains, so the browser's own word counts too.
    /// A request with neither header is no page's doing, or changes nothing.
    pub fn is_cross_origin(&self) -> bool {
        if let Some(site) = self.headers.get("sec-fetch-site") {
            return site != "same-origin" && site != "none";
        }
        let Some(origin) = self.headers.get(header::ORIGIN) else { return false };
        let origin_of = |url: &str| Some(oauth2::url::Url::parse(url).ok()?.origin());
        let origin = origin.to_str().ok().and_then(origin_of);
        origin.is_none() || origin != origin_of(&self.console_url)
    }

    /// Browsers let no other host, and no page without TLS, set a cookie with this prefix.
    fn name_of(&self, cookie: &Cookie) -> String {
        format!("{}{}", if self.is_tls() { "__Host-" } else { "" }, cookie.name)
    }

    pub fn cookie(&self, cookie: &Cookie) -> Option<&'a str> {
        let start = self.name_of(cookie) + "=";
        // Another application's cookie on the same host need not be text.
        let lines = self.headers.get_all(header::COOKIE).iter();
        let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        str::from_utf8(pairs.find_map(|pair| pair.trim_ascii().strip_prefix(start.as_bytes()))?)
            .ok()
    }

    /// A `Set-Cookie` value. With no lifetime, it removes the cookie.
    pub fn set(&self, cookie: &Cookie, value: &str, lifetime: Duration) -> HeaderValue {
        let (name, seconds) = (self.name_of(cookie), lifetime.as_millis().div_ceil(1000));
        let line = format!(
            "{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite={}{}",
            cookie.same_site,
            if self.is_tls() { "; Secure" } else { "" }
        );
        line.try_into().expect("the value is in hex or base64")
    }
}
