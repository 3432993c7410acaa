//! Reaching PostgreSQL: its URL, TLS, and the versions of its tables.

use futures_util::future::join_all;

use super::*;

fn using(url: &str) -> Setup {
    Setup::new(&(echo_block("m") + &database_block(url)))
}

#[tokio::test]
async fn tls_follows_the_url() {
    let (secure, plain) = tokio::join!(Postgres::start_with(&["ssl=on"]), Postgres::start());
    let as_address = |server: &Postgres| server.url() + "?application_name=test";
    let (right_name, no_tls) = (as_address(&secure), as_address(&plain));
    // The connection still goes to the loopback address.
    let wrong_name = right_name.replace("127.0.0.1", "db.invalid") + "&hostaddr=127.0.0.1";
    let stranger = Certificate::generate().pem;
    let cases = [
        (&no_tls, "", None),
        (&no_tls, "sslmode=require", Some("TLS")),
        (&no_tls, "sslrootcert=root.pem", Some("TLS")),
        (&wrong_name, "sslmode=require&channel_binding=require", None),
        (&right_name, "sslmode=verify-full&sslrootcert=root.pem", None),
        (&right_name, "sslmode=verify-full", Some("certificate")),
        (&right_name, "sslmode=verify-full&sslrootcert=stranger.pem", Some("certificate")),
        (&right_name, "sslmode=require&sslrootcert=stranger.pem", Some("certificate")),
        (&wrong_name, "sslmode=verify-ca&sslrootcert=root.pem", None),
        (&wrong_name, "sslmode=verify-ca&sslrootcert=stranger.pem", Some("certificate")),
        (&wrong_name, "sslmode=verify-full&sslrootcert=root.pem", Some("not valid for name")),
        (&right_name, "sslmode=verify-full&sslrootcert=missing.pem", Some("missing.pem")),
        (&right_name, "sslmode=verify", Some("verify-full")),
    ];
    join_all(cases.map(async |(url, parameters, fault)| {
        let root = format!("\u{feff}{}", CERTIFICATE.pem.replace('\n', "\r\n"));
        let setup = using(&format!("{url}&{parameters}")).file("root.pem", root);
        let output = setup.file("stranger.pem", &stranger).run(&["usage"]).await;
        assert_eq!(output.code, Some(fault.is_some().into()), "{parameters}: {output:?}");
        assert_mentions(&output.stderr, fault.as_slice());
    }))
    .await;
    run(&using(&format!("{right_name}&sslmode=verify-full")).trusting_mocks(), "usage").await;

    let _gateway = using(&secure.url()).start().await;
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'agentrouter'";
    assert_eq!(secure.query(encrypted).await, "t");
}

#[tokio::test]
async fn a_certificate_that_is_not_checked_may_be_of_version_1() {
    let mut postgres = Postgres::start_with(&["ssl=on"]).await;
    let folder = postgres.query("SHOW data_directory").await;
    // Before 3.2, OpenSSL signs a request that has no extensions as version 1.
    for arguments in [
        "req -new -key server.key -subj /CN=db -out server.csr",
        "x509 -req -in server.csr -signkey server.key -out server.crt",
    ] {
        let mut openssl = std::process::Command::new("openssl");
        let output = openssl.args(arguments.split(' ')).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    postgres.restart().await;
    for parameters in ["", "?sslmode=require"] {
        run(&using(&(postgres.url() + parameters)), "usage").await;
    }
    let checking = using(&(postgres.url() + "?sslmode=verify-full")).trusting_mocks();
    assert_mentions(&refused(&checking, "usage").await, &["certificate"]);
}

#[tokio::test]
async fn the_password_is_shown_nowhere_and_may_hold_any_character() {
    let postgres = Postgres::start().await;
    let (password, address) = ("Qv7@x?Lk9/mm#Zt", postgres.addr());
    postgres.query(&format!("CREATE USER odd SUPERUSER PASSWORD '{password}'")).await;
    for written in [password, "Qv7%40x%3FLk9%2Fmm%23Zt"] {
        run(&using(&format!("postgresql://odd:{written}@{address}/postgres")), "usage").await;
    }
    let wrong = format!("postgres://gateway:{password}@{address}/postgres");
    for (url, why) in [
        (wrong.clone(), "authentication failed"),
        (format!("{wrong}?sslmod=require"), "sslmod"),
        (wrong.replace("postgres://", "mysql://"), "postgres://"),
        (format!("postgres://gateway@{address}/postgres?password=Lk9-Qv7"), "authentication"),
    ] {
        for command in ["usage", "--validate"] {
            let complaint = refused(&using(&url), command).await;
            assert_mentions(&complaint, &[why]);
            assert!(!complaint.contains("Lk9") && !complaint.contains("Qv7"), "{complaint}");
        }
    }
    run(&using(&wrong), "--validate --offline").await;
    let gateway = using(&wrong).start().await;
    gateway.logged("authentication failed").await;
    let status = gateway.admin.get("/api/status").send().await;
    assert!(!(gateway.log() + status.text()).contains("Lk9"));
}

#[tokio::test]
async fn those_who_start_together_migrate_once_and_a_later_version_is_refused() {
    let (mock, postgres) = (mock().await, Postgres::start().await);
    let config = config(&mock, "") + &postgres.block();
    let setup = Setup::new(&config);
    let commands = ["usage", "key list", "usage", "team list", "usage", "usage"];
    let (gateway, _) =
        tokio::join!(Gateway::start(&config), join_all(commands.map(|it| run(&setup, it))));
    assert!(!gateway.log().contains("PostgreSQL"), "{}", gateway.log());

    let version = |change| {
        format!("UPDATE agentrouter_schemas SET version = version {change} WHERE name = 'ledger'")
    };
    postgres.query(&version("+ 90")).await;
    for command in ["", "usage", "--validate"] {
        assert_mentions(
            &refused(&setup, command).await,
            &["version 94", "upgrade", "database.url"],
        );
    }
    // A gateway that is running goes on, and leaves the tables alone.
    gateway.logged("version 94").await;
    serve(&gateway, "ann", 1).await;
    on_disk(&gateway.setup, 1).await;
    assert_eq!(postgres.query("SELECT count(*) FROM usage").await, "0");
    postgres.query(&version("- 90")).await;
    assert_arrived(&postgres, 1).await;
}
