//! The authorization code flow with PKCE, and refreshing what it gave.

use std::borrow::Cow;

use oauth2::basic::{
    BasicErrorResponse, BasicRequestTokenError, BasicRevocationErrorResponse,
    BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    ExtraTokenFields, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, Scope, StandardRevocableToken, StandardTokenResponse, TokenResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::{self, Trouble};
use super::claims::{self, Person};
use super::discovery::Metadata;
use super::issuer::Issuer;
use super::random_secret;
use crate::access::Fingerprint;
use crate::config::Scrubber;

const OFFLINE: &str = "offline_access";
const STANDARD_SCOPES: [&str; 3] = ["profile", "email", OFFLINE];
/// These errors are about the person. Any other is about the gateway's own settings.
const REFUSALS: [&str; 4] =
    ["invalid_grant", "access_denied", "interaction_required", "login_required"];

#[derive(Debug, Deserialize, Serialize)]
pub struct IdToken {
    id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

pub type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;

type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

/// A sign-in that has begun. The browser keeps it, so any gateway can finish it, and strangers
/// cannot fill our memory with theirs.
#[derive(Deserialize, Serialize)]
pub struct Attempt {
    /// The state, the nonce and the PKCE verifier all derive from this.
    secret: String,
    redirect_uri: RedirectUrl,
}

impl Attempt {
    /// None if `redirect_uri` is no URL.
    pub fn new(redirect_uri: String) -> Option<Self> {
        Some(Self { secret: random_secret(), redirect_uri: RedirectUrl::new(redirect_uri).ok()? })
    }

    fn derive(&self, purpose: &str) -> String {
        hex::encode(Fingerprint::new(purpose).and(&self.secret).finish())
    }

    pub fn state(&self) -> String {
        self.derive("state")
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }
}

pub fn refresh_token(tokens: &Tokens) -> Option<&str> {
    tokens.refresh_token().map(|token| token.secret().as_str()).filter(|it| !it.is_empty())
}

impl Issuer {
    fn client(&self, metadata: &Metadata) -> Client {
        let methods = metadata.token_endpoint_auth_methods_supported.as_deref().unwrap_or_default();
        let offers = |method: &str| methods.iter().any(|offered| offered == method);
        let mut client: Client = oauth2::Client::new(ClientId::new(self.config.client_id.clone()))
            .set_auth_uri(metadata.authorization_endpoint.clone())
            .set_token_uri(metadata.token_endpoint.clone());
        if offers("client_secret_post") && !offers("client_secret_basic") {
            client = client.set_auth_type(AuthType::RequestBody);
        }
        match &self.config.client_secret {
            Some(secret) => client.set_client_secret(ClientSecret::new(secret.expose().into())),
            None => client,
        }
    }

    /// Many issuers refuse a scope that they do not know, and others give groups only for one.
    fn scopes<'a>(&'a self, metadata: &Metadata) -> Vec<&'a str> {
        let mut scopes: Vec<&str> = match (&self.config.scopes, &metadata.scopes_supported) {
            (Some(configured), _) => configured.iter().map(String::as_str).collect(),
            (None, None) => STANDARD_SCOPES.into(),
            (None, Some(offered)) => (STANDARD_SCOPES.into_iter())
                .chain([self.config.teams_claim.as_str()])
                .filter(|scope| offered.iter().any(|it| it == scope))
                .collect(),
        };
        scopes.push("openid");
        scopes.sort_unstable();
        scopes.dedup();
        scopes
    }

    /// OpenID Connect gives offline access only after a prompt for consent. Entra ID needs no
    /// prompt, and many of its tenants let nobody consent. Google has a parameter for the scope.
    fn parameters(&self, metadata: &Metadata, scopes: &[&str]) -> Vec<(&str, &str)> {
        let consent = ("prompt", "consent");
        match &self.config.parameters {
            Some(configured) => configured.iter().map(|(k, v)| (k.as_str(), v.as_str())).collect(),
            None if metadata.issuer == "https://accounts.google.com" => {
                vec![consent, ("access_type", "offline")]
            }
            None if scopes.contains(&OFFLINE) && metadata.msgraph_host.is_none() => vec![consent],
            None => Vec::new(),
        }
    }

    /// Where to send the browser.
    pub async fn authorization_url(&self, attempt: &Attempt) -> Result<String, Trouble> {
        let published = self.discovery.published().await?;
        let (client, scopes) = (self.client(&published.metadata), self.scopes(&published.metadata));
        let mut request = client
            .authorize_url(|| CsrfToken::new(attempt.state()))
            .add_scopes(scopes.iter().map(|scope| Scope::new((*scope).to_owned())))
            .set_redirect_uri(Cow::Borrowed(&attempt.redirect_uri))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&attempt.verifier()))
            .add_extra_param("nonce", attempt.derive("nonce"));
        for (name, value) in self.parameters(&published.metadata, &scopes) {
            request = request.add_extra_param(name, value);
        }
        Ok(request.url().0.into())
    }

    /// `named` is the issuer that the browser's redirect names, if it names one (RFC 9207).
    pub(super) async fn redeem(
        &self,
        attempt: &Attempt,
        code: &str,
        named: Option<&str>,
    ) -> Result<(Person, Tokens), Trouble> {
        if named.is_some_and(|named| !self.discovery.is_named(named)) {
            return Err(Trouble::Refused("the code comes from another issuer".into()));
        }
        let client = self.client(&self.discovery.published().await?.metadata);
        let exchange = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .set_redirect_uri(Cow::Borrowed(&attempt.redirect_uri))
            .set_pkce_verifier(attempt.verifier());
        let tokens = exchange.request_async(&calls::send_for_tokens).await;
        let tokens = tokens.map_err(|error| self.trouble(error, code))?;
        let claims = self.id_claims(&tokens).await?;
        let claims = claims.ok_or_else(|| Trouble::Unavailable("it sent no ID token".into()))?;
        if claims["nonce"] != attempt.derive("nonce") {
            return Err(Trouble::Refused("the ID token belongs to another sign-in".into()));
        }
        Ok((self.whole_person(&self.with_userinfo(claims, &tokens).await?)?, tokens))
    }

    pub(super) async fn refresh(&self, token: &str) -> Result<Tokens, Trouble> {
        // The token has not been sent if this fails.
        let published = self.discovery.published().await;
        let published = published.map_err(|why| Trouble::Unavailable(why.to_string()))?;
        let (client, sent) = (self.client(&published.metadata), RefreshToken::new(token.into()));
        let tokens =
            client.exchange_refresh_token(&sent).request_async(&calls::send_for_tokens).await;
        tokens.map_err(|error| self.trouble(error, token))
    }

    /// The person as the tokens of a refresh describe them.
    pub(super) async fn refreshed(&self, id: &str, tokens: &Tokens) -> Result<Person, Trouble> {
        let claims = match self.id_claims(tokens).await? {
            Some(claims) => self.with_userinfo(claims, tokens).await?,
            None => {
                // The groups may come only in ID tokens, so their absence here proves nothing.
                let has_groups = |claims: &Value| self.has_groups(claims);
                let silent = || Trouble::Unavailable("a refresh does not tell the groups".into());
                self.userinfo(tokens).await?.filter(has_groups).ok_or_else(silent)?
            }
        };
        let other = || Trouble::Unavailable("a refresh has named another person".into());
        Some(self.whole_person(&claims)?).filter(|person| *person.id == *id).ok_or_else(other)
    }

    /// An issuer may send a link in place of the groups, as Entra ID does beyond 200 of them. Taking
    /// that for no groups would revoke the person's keys.
    fn whole_person(&self, claims: &Value) -> Result<Person, Trouble> {
        let (person, claim) = (self.person(claims), self.config.teams_claim.as_str());
        if self.has_groups(claims) || claims["_claim_names"].get(claim).is_none() {
            return Ok(person);
        }
        Err(Trouble::Unavailable(format!(
            "it sent a link in place of the claim `{claim}` of {}; have it list fewer groups",
            person.name
        )))
    }

    async fn id_claims(&self, tokens: &Tokens) -> Result<Option<Value>, Trouble> {
        let Some(token) = &tokens.extra_fields().id_token else { return Ok(None) };
        self.id_token(token).await.map(Some).map_err(|trouble| match trouble {
            Trouble::Refused(why) => Trouble::Refused(format!("the ID token is not valid: {why}")),
            other => other,
        })
    }

    fn has_groups(&self, claims: &Value) -> bool {
        claims::groups(claims, &self.config.teams_claim).is_some()
    }

    /// Adds the groups and the name that an ID token lacks. Only the name can be done without.
    async fn with_userinfo(&self, mut claims: Value, tokens: &Tokens) -> Result<Value, Trouble> {
        let has_groups = self.has_groups(&claims);
        if has_groups && claims::name(&claims).is_some() {
            return Ok(claims);
        }
        let more = match self.userinfo(tokens).await {
            Ok(Some(more)) if more["sub"] == claims["sub"] => more,
            Ok(None) => return Ok(claims),
            _ if has_groups => return Ok(claims),
            Ok(Some(_)) => return Err(Trouble::Refused("userinfo names another person".into())),
            Err(trouble) => return Err(trouble),
        };
        let teams_claim = self.config.teams_claim.as_str();
        if !has_groups {
            claims[teams_claim] = json!(claims::groups(&more, teams_claim));
        }
        if claims::name(&claims).is_none() {
            claims["name"] = json!(claims::name(&more));
        }
        Ok(claims)
    }

    async fn userinfo(&self, tokens: &Tokens) -> Result<Option<Value>, Trouble> {
        let published = self.discovery.published().await?;
        let Some(url) = &published.metadata.userinfo_endpoint else { return Ok(None) };
        calls::read(url, Some(tokens.access_token().secret().as_str())).await.map(Some)
    }

    /// An issuer's error may quote the credentials that it was `sent`.
    fn trouble(&self, error: BasicRequestTokenError<Trouble>, sent: &str) -> Trouble {
        let RequestTokenError::ServerResponse(answer) = error else {
            return match error {
                RequestTokenError::Request(trouble) => trouble,
                _ => Trouble::Unavailable("its token endpoint sent no OAuth reply".into()),
            };
        };
        let secret = self.config.client_secret.iter().map(|secret| secret.expose());
        let secrets: Vec<String> = secret.chain([sent]).map(str::to_owned).collect();
        let answered = Scrubber::new(&secrets).scrub(&answer.to_string()).into_owned();
        let why = format!("the issuer answered {answered:.300}");
        match REFUSALS.contains(&answer.error().as_ref()) {
            true => Trouble::Refused(why),
            false => Trouble::Unavailable(why),
        }
    }
}
