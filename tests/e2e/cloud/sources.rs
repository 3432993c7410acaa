//! Each place that credentials can come from. Every metadata service here is the mock issuer.

use std::os::unix::fs::PermissionsExt;

use super::*;

/// Asserts that a call succeeds, and that the issuer's last request was to `path`.
async fn assert_served(setup: Setup, issuer: &Issuer, path: Option<&str>) {
    let (gateway, before) = (setup.start().await, issuer.paths().len());
    assert_eq!(gateway.chat("m", "Hi").send().await.answer().text, Mock::GREETING, "{path:?}");
    assert_eq!(issuer.paths()[before..].last().map(String::as_str), path);
}

fn with_program(setup: Setup, name: &str, prints: &Value) -> Setup {
    let setup = setup.file(name, format!("#!/bin/sh\necho '{prints}'\n"));
    std::fs::set_permissions(setup.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    let folder = setup.path("");
    setup.env("PATH", folder.to_str().unwrap())
}

fn on_an_instance(config: &str, issuer: &Issuer) -> Setup {
    let setup = Setup::new(config).env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &issuer.url);
    // With this proxy, a call that ignored the endpoint variables would still stay on loopback.
    let setup = setup.env("HTTPS_PROXY", &issuer.url);
    setup.env("AWS_EC2_METADATA_DISABLED", "false").env("AWS_ENDPOINT_URL_STS", &issuer.url)
}

fn with_web_identity(setup: Setup, token: &str) -> Setup {
    let setup = setup.file("token", token).env("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
    setup.env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/gateway")
}

#[tokio::test]
async fn aws() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let config = block("m", "bedrock", NOVA, &mock);
    let base = || on_an_instance(&config, &issuer);
    let keys = format!(
        "\u{feff}[work]\r\naws_access_key_id = {AWS_KEY_ID}\r\naws_secret_access_key = {AWS_SECRET}\r\n"
    );
    let profile = |name| base().file(".aws/credentials", &keys).env("AWS_PROFILE", name);
    let role = "[profile role]\nrole_arn = arn:aws:iam::123456789012:role/gateway\nsource_profile = work\n";
    let printed = json!({ "Version": 1, "AccessKeyId": AWS_KEY_ID, "SecretAccessKey": AWS_SECRET });
    let process = |file: &str| {
        with_program(base(), "helper", &printed)
            .file(file, "[default]\ncredential_process = helper\n")
    };
    let container =
        base().env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("{}/container", issuer.url));
    for (setup, path) in [
        (profile("work").env("AWS_ACCESS_KEY_ID", "").env("AWS_SECRET_ACCESS_KEY", ""), None),
        (profile("role").file(".aws/config", role), Some("/")),
        (process(".aws/config"), None),
        (process(".aws/credentials"), None),
        (with_web_identity(base(), Issuer::PROOF), Some("/")),
        (container.env("AWS_CONTAINER_AUTHORIZATION_TOKEN", Issuer::PROOF), Some("/container")),
        (base(), Some("/latest/meta-data/iam/security-credentials/role")),
    ] {
        assert_served(setup, &issuer, path).await;
    }
}

#[tokio::test]
async fn an_instances_role_is_not_used_when_switched_off_or_in_place_of_another_source() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let base = || on_an_instance(&block("m", "bedrock", NOVA, &mock), &issuer);
    for (setup, reason) in [
        (base().env("AWS_EC2_METADATA_DISABLED", "true"), "AWS_ACCESS_KEY_ID"),
        (with_web_identity(base(), "a-wrong-token"), "The issuer declines"),
        (base().env("AWS_PROFILE", "misspelt"), "AWS_PROFILE"),
        (base().env("AWS_ACCESS_KEY_ID", AWS_KEY_ID), "without its secret"),
        (base().file(".aws/credentials", "[default]\naws_access_key_id = A"), "without its secret"),
        (base().file(".aws/config", "[default]\nlogin_session = a-session"), "aws login"),
        (
            base().file(".aws/config", "[default]\ncredential_process = ./missing"),
            "credential_process",
        ),
    ] {
        let error = setup.start().await.chat("m", "Hi").send().await.error(502);
        assert_mentions(&error.message, &["could not get AWS credentials", reason]);
    }
    assert!(issuer.paths().iter().all(|path| path == "/"), "{:?}", issuer.paths());
    assert_eq!(mock.count(), 0);
}

#[tokio::test]
async fn google() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let config = block("m", "vertex", GEMINI, &mock);
    let token_url = format!("{}/token", issuer.url);
    let gclouds = |file: Value| {
        Setup::new(&config)
            .file(".config/gcloud/application_default_credentials.json", format!("\u{feff}{file}"))
    };
    let user = json!({
        "type": "authorized_user", "client_id": "c", "client_secret": "s", "refresh_token": Issuer::PROOF,
        "token_uri": token_url, "quota_project_id": "payer",
    });
    assert_served(gclouds(user), &issuer, Some("/token")).await;
    assert_eq!(mock.last().header("x-goog-user-project"), Some("payer"));

    let federated = json!({
        "type": "external_account", "audience": "//iam.googleapis.com/projects/1/pool", "token_url": token_url,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": { "file": "token" },
    });
    assert_served(gclouds(federated).file("token", Issuer::PROOF), &issuer, Some("/token")).await;

    let instance =
        || Setup::new(&config).env("GCE_METADATA_HOST", issuer.url.trim_start_matches("http://"));
    let path = "/computeMetadata/v1/instance/service-accounts/default/token";
    // A metadata service is never reached through a proxy.
    let proxy = ClosedPort::reserve();
    let proxied =
        instance().env("NO_GCE_CHECK", "").env("HTTP_PROXY", &format!("http://{}", proxy.addr));
    assert_served(proxied, &issuer, Some(path)).await;

    let before = issuer.paths().len();
    let error = instance().start().await.chat("m", "Hi").send().await.error(502);
    assert_mentions(&error.message, &["GOOGLE_APPLICATION_CREDENTIALS"]);
    assert_eq!(issuer.paths().len(), before);
}

#[tokio::test]
async fn entra() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let config = block("m", "azure", "prod", &mock);
    let base = || {
        let setup = as_application(&config, &issuer).env("AZURE_TOKEN_CREDENTIALS", "prod");
        setup.env("AZURE_POD_IDENTITY_AUTHORITY_HOST", &issuer.url)
    };
    let workload = base().file("token", format!("{}\n", Issuer::PROOF));
    let hosted = base().env("IDENTITY_ENDPOINT", &format!("{}/app-service", issuer.url));
    let login = with_program(
        base(),
        "az",
        &json!({ "accessToken": UPSTREAM_KEY, "expires_on": 4_000_000_000_u64 }),
    );
    for (setup, path) in [
        (with_client_secret(&config, &issuer), Some("/tenant/oauth2/v2.0/token")),
        (workload.env("AZURE_FEDERATED_TOKEN_FILE", "token"), Some("/tenant/oauth2/v2.0/token")),
        (base(), Some("/metadata/identity/oauth2/token")),
        (hosted.env("IDENTITY_HEADER", Issuer::PROOF), Some("/app-service")),
        (login.env("AZURE_TOKEN_CREDENTIALS", "dev"), None),
        (with_client_secret(&config, &issuer).env("AZURE_OPENAI_API_KEY", UPSTREAM_KEY), None),
    ] {
        assert_served(setup, &issuer, path).await;
    }
}

#[tokio::test]
async fn a_login_does_not_stand_in_for_a_hosted_identity_that_fails() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let login = json!({ "accessToken": UPSTREAM_KEY, "expires_on": 4_000_000_000_u64 });
    let setup = with_program(Setup::new(&block("m", "azure", "prod", &mock)), "az", &login)
        .env("AZURE_TOKEN_CREDENTIALS", "")
        .env("AZURE_POD_IDENTITY_AUTHORITY_HOST", &issuer.url)
        .env("IDENTITY_ENDPOINT", &format!("{}/app-service", issuer.url))
        .env("IDENTITY_HEADER", "a-wrong-secret");

    let error = setup.start().await.chat("m", "Hi").send().await.error(502);

    assert_mentions(&error.message, &["could not get Entra credentials", "The issuer declines"]);
    assert_eq!(mock.count(), 0);
}
