//! A network between a gateway and its PostgreSQL that can lose answers.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use agentrouter_harness::Postgres;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

pub struct Relay {
    pub url: String,
    pub faults: Arc<Faults>,
}

#[derive(Default)]
pub struct Faults {
    /// So many more commits of the ledger's rows succeed without the gateway hearing of it.
    pub commits_to_lose: AtomicUsize,
    /// Connections stay open, and what the gateway sends is dropped.
    pub is_silent: AtomicBool,
}

impl Relay {
    pub async fn to(postgres: &Postgres) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (server, own) = (postgres.addr(), listener.local_addr().unwrap().to_string());
        let url = postgres.url().replace(&server.to_string(), &own) + "?sslmode=disable";
        let faults = Arc::<Faults>::default();
        let shared = faults.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass(client, server, shared.clone()));
            }
        });
        Self { url, faults }
    }
}

async fn pass(
    mut client: TcpStream,
    server: SocketAddr,
    faults: Arc<Faults>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let (mut asked, mut answered) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let (mut has_rows, mut loses_answer) = (false, false);
    loop {
        tokio::select! {
            length = client.read(&mut asked) => {
                let bytes = &asked[..length?];
                if bytes.is_empty() {
                    return Ok(());
                }
                let text = String::from_utf8_lossy(bytes);
                has_rows |= text.contains("INSERT INTO usage (");
                if text.contains("; COMMIT") && std::mem::take(&mut has_rows) {
                    loses_answer = faults.commits_to_lose.load(SeqCst) > 0;
                }
                if !faults.is_silent.load(SeqCst) {
                    server.write_all(bytes).await?;
                }
            }
            length = server.read(&mut answered) => {
                let bytes = &answered[..length?];
                if bytes.is_empty() || loses_answer {
                    faults.commits_to_lose.fetch_sub(loses_answer.into(), SeqCst);
                    return Ok(());
                }
                client.write_all(bytes).await?;
            }
        }
    }
}
