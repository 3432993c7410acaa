//! The issuer of `[oidc]`, and checking the tokens that it signs.

use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Header, Validation, dangerous};
use serde_json::{Value, json};

use super::calls::Trouble;
use super::claims::{self, Jwt, Person};
use super::discovery::{Discovery, Published, SigningKey};
use super::now;
use crate::access::{Fingerprint, hash_token};
use crate::config::Oidc;
use crate::core::cipher;
use crate::store::Digest;

/// How far the issuer's clock may be from ours.
const CLOCK_SKEW_MS: i64 = 60_000;
const EXPIRED: &str = "it has expired";

pub struct Issuer {
    pub config: Oidc,
    pub(super) discovery: Arc<Discovery>,
}

fn refused(why: &str) -> Trouble {
    Trouble::Refused(why.to_owned())
}

impl Issuer {
    pub(super) fn new(config: &Oidc, previous: Option<&Self>) -> Self {
        // The JWTs that a discovery remembers were read under these settings.
        let reads_alike = |old: &&Self| {
            let old = &old.config;
            (&old.issuer, &old.client_id, &old.audiences, &old.teams_claim)
                == (&config.issuer, &config.client_id, &config.audiences, &config.teams_claim)
        };
        let kept = previous.filter(reads_alike).map(|old| old.discovery.clone());
        let discovery = kept.unwrap_or_else(|| Discovery::new(&config.issuer));
        Self { config: config.clone(), discovery }
    }

    pub fn is_admin(&self, person: &Person) -> bool {
        self.config.admins.iter().any(|group| person.groups.contains(group))
    }

    pub(super) fn person(&self, claims: &Value) -> Person {
        Person::of(&self.config.issuer, claims, &self.config.teams_claim)
    }

    /// Starts a digest that no other issuer or client gives. What was stored under one is thus
    /// worth nothing once the config names another.
    pub(super) fn fingerprint(&self, purpose: &str) -> Fingerprint {
        let Oidc { issuer, client_id, .. } = &self.config;
        Fingerprint::new(purpose).and(issuer.trim_end_matches('/')).and(client_id)
    }

    fn sealing_keys(&self, person: &str) -> impl Iterator<Item = Digest> {
        let start = self.fingerprint("refresh token").and(person);
        let secrets = self.config.encryption_key.iter().chain(&self.config.client_secret);
        secrets.map(move |secret| start.clone().and(secret.expose()).finish())
    }

    pub(super) fn seal(&self, person: &str, refresh_token: &str) -> Option<Vec<u8>> {
        self.sealing_keys(person).next().map(|key| cipher::seal(&key, refresh_token.as_bytes()))
    }

    pub(super) fn open(&self, person: &str, sealed: &[u8]) -> Option<String> {
        let token = self.sealing_keys(person).find_map(|key| cipher::open(&key, sealed.into()))?;
        String::from_utf8(token.into()).ok()
    }

    /// Checks a token that a caller has sent. None if it does not claim to be this issuer's JWT.
    pub(super) async fn jwt(&self, token: &[u8]) -> Option<Result<Arc<Jwt>, Trouble>> {
        let hash = hash_token(token);
        let jwt = match self.discovery.latest().and_then(|it| it.verified.get(&hash)) {
            Some(known) => Ok(known),
            None => {
                let claimed: Value = dangerous::insecure_decode_claims(token).ok()?;
                claimed["iss"].as_str().filter(|issuer| self.discovery.is_named(issuer))?;
                self.verify_jwt(token, hash).await
            }
        };
        Some(jwt.and_then(|jwt| match now() < jwt.expires_at {
            true => Ok(jwt),
            false => Err(refused(EXPIRED)),
        }))
    }

    async fn verify_jwt(&self, token: &[u8], hash: Digest) -> Result<Arc<Jwt>, Trouble> {
        let Oidc { client_id, audiences, .. } = &self.config;
        let audiences: Vec<&String> = audiences.iter().chain([client_id]).collect();
        let (published, claims) = self.verify(token, &audiences).await?;
        let jwt = Arc::new(Jwt {
            person: self.person(&claims),
            issued_at: claims::time(&claims, "iat").unwrap_or_default(),
            expires_at: claims::time(&claims, "exp").unwrap_or_default(),
            key: Default::default(),
        });
        published.verified.insert(hash, jwt.clone());
        Ok(jwt)
    }

    /// Checks an ID token as OpenID Connect Core asks in 3.1.3.7, but for its nonce.
    pub(super) async fn id_token(&self, token: &str) -> Result<Value, Trouble> {
        let client_id = &self.config.client_id;
        let (_, claims) = self.verify(token.as_bytes(), &[client_id]).await?;
        let is_shared = claims["aud"].as_array().is_some_and(|audiences| audiences.len() > 1);
        if (is_shared || !claims["azp"].is_null()) && claims["azp"] != **client_id {
            return Err(refused("it was issued to another client"));
        }
        match claims["iat"].is_number() {
            true => Ok(claims),
            false => Err(refused("it has no `iat` claim")),
        }
    }

    async fn verify(
        &self,
        token: &[u8],
        audiences: &[&String],
    ) -> Result<(Arc<Published>, Value), Trouble> {
        let header = jsonwebtoken::decode_header(token);
        let header = header.map_err(|_| refused("it is no JWT with a known kind of signature"))?;
        if header.crit.is_some() {
            return Err(refused("it depends on an extension that we do not know"));
        }
        let mut published = self.discovery.published().await?;
        let mut claims = decode(&published, token, &header, audiences)?;
        if claims.is_none() {
            // The issuer may have begun to sign with a new key.
            published = self.discovery.newer_than(Some(published)).await?;
            claims = decode(&published, token, &header, audiences)?;
        }
        let claims = claims.ok_or_else(|| refused("none of the issuer's keys has signed it"))?;
        if claims::time(&claims, "iat").is_some_and(|issued| issued > now() + CLOCK_SKEW_MS) {
            return Err(refused("it was issued in the future"));
        }
        // A logout token has the same issuer, audience and subject as an ID token.
        if claims["sub"] == "" || claims.get("events").is_some() {
            return Err(refused("it does not stand for a person"));
        }
        Ok((published, claims))
    }
}

/// None if no key gives the token's signature.
fn decode(
    published: &Published,
    token: &[u8],
    header: &Header,
    audiences: &[&String],
) -> Result<Option<Value>, Trouble> {
    let mut rules = Validation::new(header.alg);
    rules.set_required_spec_claims(&["iss", "sub", "aud", "exp"]);
    rules.set_issuer(&[&published.metadata.issuer]);
    rules.set_audience(audiences);
    (rules.validate_nbf, rules.leeway) = (true, CLOCK_SKEW_MS as u64 / 1000);
    // The key decides the kind of algorithm, so a token cannot have it used as a shared secret.
    let fits = |key: &&SigningKey| {
        key.key.family() == header.alg.family()
            && key.algorithm.as_ref().is_none_or(|only| json!(header.alg) == **only)
            && (header.kid.is_none() || key.id == header.kid)
    };
    for key in published.keys.iter().filter(fits) {
        let error = match jsonwebtoken::decode::<Value>(token, &key.key, &rules) {
            Ok(decoded) => return Ok(Some(decoded.claims)),
            Err(error) => error,
        };
        return Err(match error.kind() {
            ErrorKind::InvalidSignature => continue,
            ErrorKind::ExpiredSignature => refused(EXPIRED),
            ErrorKind::ImmatureSignature => refused("it is not valid yet"),
            ErrorKind::InvalidAudience => refused("it is meant for another audience"),
            ErrorKind::InvalidIssuer => refused("it names another issuer"),
            ErrorKind::MissingRequiredClaim(name) => refused(&format!("it has no `{name}` claim")),
            _ => refused("it is malformed"),
        });
    }
    Ok(None)
}
