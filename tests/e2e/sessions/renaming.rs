//! Sessions follow a key through changes of its name and its secret, and go to no other key.

use super::*;

fn config(mock: &Mock, store: &str, keys: &[(&str, &str)]) -> String {
    let block = |(name, secret): &(&str, &str)| {
        format!("\n[[keys]]\nname = '{name}'\nkey = 'secret-number-{secret}'\n")
    };
    mock.model("m", "openai") + store + HISTORY + &keys.iter().map(block).collect::<String>()
}

/// Speaks in the session `s`, and returns the first message that the upstream then got.
async fn opening(gateway: &Gateway, mock: &Mock, secret: &str) -> String {
    let request = gateway.chat("m", &format!("From {secret}")).header("x-session-id", "s");
    request.bearer(&format!("secret-number-{secret}")).send().await.answer();
    heard(mock).remove(0)
}

#[tokio::test]
async fn a_session_follows_its_key_through_reloads_and_restarts() {
    let mock = Mock::start().await;
    let mut gateway = Gateway::start(&config(&mock, "", &[("ann", "1"), ("bob", "2")])).await;
    for secret in ["1", "2"] {
        opening(&gateway, &mock, secret).await;
    }
    // Each row has the keys, and for each of them the secret that began its session.
    let steps: [(&[_], &[_]); 5] = [
        (&[("bea", "1"), ("bob", "2")], &["1", "2"]),
        (&[("bea", "3"), ("bob", "2")], &["1", "2"]),
        (&[("bea", "3"), ("bob", "2"), ("ann", "4")], &["1", "2", "4"]),
        (&[("bob", "3"), ("bea", "2"), ("ann", "4")], &["1", "2", "4"]),
        (&[("bob", "5"), ("spare", "3"), ("cy", "6")], &["1", "3", "6"]),
    ];
    for (step, (keys, openers)) in steps.into_iter().enumerate() {
        if step % 2 == 0 {
            let setup = gateway.stop().await;
            setup.rewrite_config(&config(&mock, "", keys));
            gateway = setup.start().await;
        } else {
            gateway.setup.rewrite_config(&config(&mock, "", keys));
            assert_eq!(gateway.admin.request("POST", "/api/reload").send().await.status, 200);
        }
        for ((_, secret), opener) in keys.iter().zip(openers) {
            assert_eq!(
                opening(&gateway, &mock, secret).await,
                format!("From {opener}"),
                "{keys:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_new_gateway_of_a_cluster_knows_a_renamed_key() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    for (name, secret) in [("ann", "1"), ("bea", "1"), ("bea", "2")] {
        let gateway = Gateway::start(&config(&mock, &cluster(&redis), &[(name, secret)])).await;
        assert_eq!(opening(&gateway, &mock, secret).await, "From 1");
        gateway.stop().await;
    }
}
