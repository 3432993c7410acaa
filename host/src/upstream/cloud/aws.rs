//! AWS's credentials, and Signature Version 4.

use aws_lc_rs::digest;
use bytes::Buf;
use http::request::Parts;
use http::{HeaderMap, HeaderName, Request, header};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, PayloadChecksumMode, PayloadHash, PercentEncodingMode,
    ProcessCredentialProvider, RequestSigner, SharedConfig, UriPathNormalizationMode,
};
use reqsign_core::{Context, Error, ProvideCredential, Result, SignRequest};

use super::crypto::Crypto;
use super::grant::{Grant, Proof};
use crate::core::workers::offload_if_large;
use crate::wire::Rope;

/// A profile that exists has one of these.
const PROFILE_KEYS: [&str; 6] =
    ["region", "output", "aws_access_key_id", "role_arn", "credential_process", "sso_role_name"];

pub async fn fetch(context: &Context) -> Result<Grant> {
    // The library's chain passes over a source that fails. A pod whose own role is refused must
    // report that, and must not go on to use its machine's role.
    let is_set = |name| context.env_var(name).is_some();
    let has_web_identity = is_set("AWS_WEB_IDENTITY_TOKEN_FILE");
    let has_container = is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
        || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    let profile = SharedConfig::new().load(context).await?;
    let has_program = profile.get("credential_process").is_some();
    let is_unknown =
        is_set("AWS_PROFILE") && PROFILE_KEYS.iter().all(|it| profile.get(it).is_none());
    let lacks_secret = (is_set("AWS_ACCESS_KEY_ID") && !is_set("AWS_SECRET_ACCESS_KEY"))
        || (profile.get("aws_access_key_id").is_some()
            && profile.get("aws_secret_access_key").is_none());
    let has_login = profile.get("login_session").is_some();
    let mut chain = DefaultCredentialProvider::builder();
    // The library looks for the program only in the config file, and not in that of credentials.
    if let (Some(program), None) = (profile.get("credential_process"), profile.get("role_arn")) {
        chain = chain.process(ProcessCredentialProvider::new().with_command(program));
    }
    if has_web_identity {
        chain = chain.no_web_identity().no_ecs();
    }
    if has_web_identity || has_container || has_program || is_unknown || lacks_secret || has_login {
        chain = chain.no_imds();
    }
    let found = match chain.build().provide_credential(context).await? {
        None if has_web_identity => {
            AssumeRoleWithWebIdentityCredentialProvider::new().provide_credential(context).await?
        }
        // The library's error would quote what the program printed.
        None if has_program => {
            return Err(Error::config_invalid("the profile's `credential_process` failed"));
        }
        None if has_container => ECSCredentialProvider::new().provide_credential(context).await?,
        None if lacks_secret => {
            return Err(Error::config_invalid("an access key's id is set without its secret"));
        }
        None if has_login => {
            return Err(Error::config_invalid(
                "a profile of `aws login` cannot be read; use one whose `credential_process` runs \
                 `aws configure export-credentials`",
            ));
        }
        None if is_unknown => return Err(Error::config_invalid("AWS_PROFILE names no profile")),
        found => found,
    };
    let mut keys = found.ok_or_else(|| {
        Error::config_invalid(
            "none are in the variables, the profile, a web identity, or a container's or an \
             instance's role; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `api_key`",
        )
    })?;
    // The grant keeps the expiry, since the signer would apply a margin of its own.
    let expiry = keys.expires_in.take().map(|at| at.as_system_time());
    Ok(Grant::new(Proof::AwsKeys(keys), expiry))
}

pub async fn sign(
    keys: &Credential,
    service: &str,
    region: &str,
    head: &mut Parts,
    body: &Rope,
) -> Result<()> {
    let hash = offload_if_large(body.remaining(), sha256(body.clone())).await;
    let (mut signed, ()) = Request::new(()).into_parts();
    (signed.method, signed.uri) = (head.method.clone(), head.uri.clone());
    let covered = head.headers.iter().filter(|(name, _)| is_signed(name));
    signed.headers = covered.map(|(name, value)| (name.clone(), value.clone())).collect();
    signed.extensions.insert(PayloadHash::new(hash)?);
    RequestSigner::new(service, region)
        .with_percent_encoding_mode(PercentEncodingMode::Double)
        .with_uri_path_normalization_mode(UriPathNormalizationMode::Enabled)
        .with_payload_checksum_mode(PayloadChecksumMode::NoHeader)
        .sign_request(&Context::new().with_crypto(Crypto), &mut signed, Some(keys), None)
        .await?;
    // Hyper writes the host itself, in the form that the connection's HTTP version needs.
    signed.headers.remove(header::HOST);
    head.headers.extend(signed.headers);
    Ok(())
}

/// Other headers are left out of the signature, because a proxy may change them.
fn is_signed(name: &HeaderName) -> bool {
    matches!(name.as_str(), "host" | "content-type") || name.as_str().starts_with("x-amz-")
}

async fn sha256(mut body: Rope) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    while body.has_remaining() {
        hash.update(body.chunk());
        body.advance(body.chunk().len());
    }
    hex::encode(hash.finish())
}

/// AWS answers 403 both to keys that have expired and to a role that lacks a permission.
pub fn refuses_keys(reply: &HeaderMap) -> bool {
    reply.get("x-amzn-errortype").is_some_and(|kind| {
        ["ExpiredToken", "UnrecognizedClient"]
            .iter()
            .any(|it| kind.as_bytes().starts_with(it.as_bytes()))
    })
}
