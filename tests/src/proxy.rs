//! An outbound proxy that reaches only the mock that it was made for.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::Mock;

/// Serves `CONNECT` and plain requests for as long as the test runs.
pub struct Proxy {
    pub addr: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub async fn to(mock: &Mock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { addr: listener.local_addr().unwrap(), heads: Arc::default() };
        let (upstream, heads) = (mock.addr, proxy.heads.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(forward(socket, upstream, heads.clone()));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.addr)
    }

    /// The first request head of each connection.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

async fn forward(
    socket: TcpStream,
    upstream: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
) -> io::Result<(u64, u64)> {
    let (mut socket, mut head) = (BufReader::new(socket), String::new());
    while socket.read_line(&mut head).await? > "\r\n".len() {}
    heads.lock().unwrap().push(head.clone());
    let mut upstream = TcpStream::connect(upstream).await?;
    if head.starts_with("CONNECT ") {
        socket.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    } else {
        upstream.write_all(head.as_bytes()).await?;
    }
    io::copy_bidirectional(&mut socket, &mut upstream).await
}
