use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::*;

/// The status, body and fitness for reuse that `reply` gives when it arrives `step` bytes at
/// a time, from a server that has first read `heard` bytes of a request with `body`.
async fn outcome(method: Method, body: &str, heard: usize, reply: &str, step: usize) -> String {
    let ((ours, mut theirs), reply) = (duplex(step), reply.to_owned());
    tokio::spawn(async move {
        theirs.read_exact(&mut vec![0; heard]).await.unwrap();
        _ = theirs.write_all(reply.as_bytes()).await;
    });
    let (path, body) = ("/".parse().unwrap(), Bytes::from(body.to_owned()).into());
    let request = Outbound { method, path, headers: Default::default(), body };
    let hop = Hop { host: &HeaderValue::from_static("h"), proxy: None };
    let Ok(response) = send(TokioIo::new(ours), &request, hop).await else {
        return "no reply".into();
    };
    let (status, mut reply, mut body) = (response.status(), response.into_body(), Vec::new());
    loop {
        match poll_fn(|context| reply.poll_into(context, &mut body)).await {
            Ok(true) => {}
            Ok(false) => break,
            Err(_) => return "cut".into(),
        }
    }
    let is_kept = reply.into_socket().is_some();
    format!("{} {} {is_kept}", status.as_u16(), body.escape_ascii())
}

#[tokio::test]
async fn each_kind_of_reply_reads_the_same_wherever_it_is_split() {
    let request = "POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 2\r\n\r\n{}";
    let (ok, chunked) = ("HTTP/1.1 200 OK|", "Transfer-Encoding: chunked||");
    for (reply, expected) in [
        (format!("{ok}Content-Length: 3||abc"), "200 abc true"),
        (format!("{ok}Content-Length: 0||"), "200  true"),
        (format!("{ok}Content-Length: 3|Connection: close||abc"), "200 abc false"),
        (format!("{ok}Content-Length: 4||abc"), "cut"),
        (format!("{ok}{chunked}1;x=y|a|2|bc|0|Trailer: t||"), "200 abc true"),
        (format!("{ok}{chunked}1|a|"), "cut"),
        (format!("{ok}{chunked}1|ab|0||"), "cut"),
        (format!("HTTP/1.1 100 Continue||{ok}{chunked}3|abc|0||"), "200 abc true"),
        ("HTTP/1.0 200 OK||abc".to_owned(), "200 abc false"),
        ("HTTP/1.1 204 No Content||".to_owned(), "204  true"),
        ("HTTP/1.1 302 Found|Location: /|Content-Length: 1||a".to_owned(), "302 a true"),
        (format!("{ok}Content-Length: 1|Content-Length: 2||ab"), "no reply"),
        (format!("{ok}Content-Length: 1, 1|Content-Length: 1||a"), "200 a true"),
        (format!("{ok}Content-Length: +1||a"), "no reply"),
        (format!("{ok}Content-Length:||a"), "no reply"),
        (format!("{ok}Content-Length: 99999999999999999999||a"), "no reply"),
        (format!("{ok}Content-Length: 1|Connection: x, CLOSE||a"), "200 a false"),
        (format!("{ok}Content-Length: 1|{chunked}2|ab|0||"), "200 ab false"),
        (format!("{ok}transfer-encoding: CHUNKED||A |0123456789|00||"), "200 0123456789 true"),
        (format!("{ok}Transfer-Encoding: gzip, chunked||1|a|0||"), "no reply"),
        (format!("{ok}{chunked}1|a|||"), "cut"),
        (format!("{ok}{chunked}1|a|0|"), "cut"),
        (format!("{ok}{chunked}-1|a|0||"), "cut"),
        (format!("{ok}{chunked}10000000000000001|a|0||"), "cut"),
        (format!("{ok}|abc"), "200 abc false"),
        (format!("HTTP/1.0 200 OK|{chunked}1|a|0||"), "no reply"),
        ("HTTP/1.0 200 OK|Content-Length: 1||a".to_owned(), "200 a false"),
        ("HTTP/1.1 304 Not Modified|Content-Length: 9||".to_owned(), "304  true"),
        ("HTTP/1.1 101 Switching Protocols||".to_owned(), "no reply"),
        ("SSH-2.0||".to_owned(), "no reply"),
        (String::new(), "no reply"),
    ] {
        for step in [1, 2, 3, 7, 1000] {
            let bytes = reply.replace('|', "\r\n");
            assert_eq!(
                outcome(Method::POST, "{}", request.len(), &bytes, step).await,
                expected,
                "{reply}"
            );
        }
    }
}

#[tokio::test]
async fn a_connection_with_anything_left_on_it_is_not_kept() {
    let (get, ok) =
        ("GET / HTTP/1.1\r\nhost: h\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n");
    assert_eq!(outcome(Method::GET, "", get.len(), &format!("{ok}ab"), 99).await, "200 a false");
    assert_eq!(outcome(Method::HEAD, "", get.len() + 1, ok, 99).await, "200  true");
    let early = outcome(Method::GET, &"x".repeat(999), 9, &format!("{ok}a"), 99).await;
    assert_eq!(early, "200 a false");
    let interim = "HTTP/1.1 102 Processing\r\n\r\n".repeat(MAX_HEADS) + ok + "a";
    assert_eq!(outcome(Method::GET, "", get.len(), &interim, 99).await, "no reply");
    let endless = format!("HTTP/1.1 200 OK\r\nName: {}", "x".repeat(4 * MAX_UNPARSED_BYTES));
    assert_eq!(
        outcome(Method::GET, "", get.len(), &(endless + "\r\n\r\n"), 1 << 15).await,
        "no reply"
    );
}

#[tokio::test]
async fn any_chunks_give_back_their_bytes_and_none_that_are_cut_pass_for_whole() {
    let (mut random, get) = (fastrand::Rng::with_seed(1), "GET / HTTP/1.1\r\nhost: h\r\n\r\n");
    for _ in 0..300 {
        let mut reply = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_owned();
        let mut body = String::new();
        for _ in 0..random.usize(..6) {
            let length = random.usize(1..40);
            let chunk: String =
                (0..length).map(|_| random.choice(['0', '\r', '\n', 'a']).unwrap()).collect();
            reply += &format!("{length:x}\r\n{chunk}\r\n");
            body += &chunk;
        }
        reply += "0\r\n\r\n";
        let (step, cut) = (random.usize(1..100), random.usize(..reply.len()));
        let whole = outcome(Method::GET, "", get.len(), &reply, step).await;
        assert_eq!(whole, format!("200 {} true", body.as_bytes().escape_ascii()));
        let short = outcome(Method::GET, "", get.len(), &reply[..cut], step).await;
        assert!(short == "cut" || short == "no reply", "{short}");
    }
}

#[test]
fn a_head_names_the_origin_to_a_proxy_and_keeps_a_host_that_was_given() {
    let [host, given, credentials] = ["h:1", "other", "Basic x"].map(HeaderValue::from_static);
    let name = HeaderName::from_static("host");
    let mut request = Outbound {
        method: Method::POST,
        path: "/a?b".parse().unwrap(),
        headers: Default::default(),
        body: Rope::default(),
    };
    let written = |request: &Outbound, proxy| {
        String::from_utf8(head::write(request, &Hop { host: &host, proxy }))
            .unwrap()
            .replace("\r\n", "|")
    };
    assert_eq!(
        written(&request, Some(Some(&credentials))),
        "POST http://h:1/a?b HTTP/1.1|host: h:1|proxy-authorization: Basic x|content-length: 0||"
    );
    request.method = Method::GET;
    request.headers.push((&name, &given));
    assert_eq!(written(&request, None), "GET /a?b HTTP/1.1|host: other||");
}
