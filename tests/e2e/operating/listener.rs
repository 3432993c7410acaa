//! What a caller without the token can make the admin listener hold.

use super::*;

const TOKEN: &str = "authorization: Bearer the-token\r\n";

async fn start(settings: &str) -> Gateway {
    Gateway::start(&format!("admin.token = 'the-token'\n{settings}{}", echo_block("m"))).await
}

async fn connect(gateway: &Gateway) -> RawConnection {
    RawConnection::open(gateway.admin.url.trim_start_matches("http://").parse().unwrap()).await
}

async fn status(connection: &mut RawConnection, line: &str, headers: &str) -> u16 {
    connection.write(format!("{line} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n")).await;
    connection.status().await
}

#[tokio::test]
async fn connections_are_bounded_and_those_of_strangers_go_first() {
    let gateway = start("").await;
    let mut operator = connect(&gateway).await;
    assert_eq!(status(&mut operator, "GET /api/status", TOKEN).await, 200);
    let before = gateway.sockets();

    let mut strangers = Vec::new();
    for (line, expected) in [("GET /", 200), ("GET /api/status", 401)].repeat(150) {
        let mut stranger = connect(&gateway).await;
        assert_eq!(status(&mut stranger, line, "").await, expected);
        strangers.push(stranger);
    }

    assert!(gateway.sockets() < before + 140);
    strangers[0].read_to_end().await;
    assert_eq!(status(&mut operator, "GET /api/status", TOKEN).await, 200);
    assert_eq!(status(&mut connect(&gateway).await, "GET /api/status", TOKEN).await, 200);
}

#[tokio::test]
async fn a_head_is_limited_in_size_and_time() {
    let gateway = start("server.max_header_bytes = 1024\nserver.idle_timeout_ms = 1000\n").await;
    let long = format!("x-padding: {}\r\n", "a".repeat(2000));
    assert_eq!(status(&mut connect(&gateway).await, "GET /", &long).await, 431);

    let (mut silent, mut unfinished) = (connect(&gateway).await, connect(&gateway).await);
    unfinished.write("GET / HTTP/1.1\r\nhost: loc").await;
    assert_eq!(silent.read_to_end().await, "");
    assert!(!unfinished.read_to_end().await.contains("200 OK"));
}

#[tokio::test]
async fn a_strangers_body_is_refused_unread() {
    let gateway = start("").await;
    for (line, expected) in [("POST /api/send", 401), ("POST /", 405)] {
        let mut stranger = connect(&gateway).await;
        assert_eq!(status(&mut stranger, line, "content-length: 50000000\r\n").await, expected);
        stranger.read_to_end().await;
    }
}
