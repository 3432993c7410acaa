//! Reaching one server.

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, RedisError, RedisResult,
};

/// The caller sets the time limits.
pub async fn open(node: ConnectionInfo) -> RedisResult<MultiplexedConnection> {
    let config =
        AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    Client::open(node)?.get_multiplexed_async_connection_with_config(&config).await
}

/// Another node that is reached as `node` is: with the same credentials, and with or without TLS.
pub fn sibling(node: &ConnectionInfo, host: String, port: u16) -> ConnectionInfo {
    node.clone().set_addr(match node.addr().clone() {
        ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
            ConnectionAddr::TcpTls { host, port, insecure, tls_params }
        }
        _ => ConnectionAddr::Tcp(host, port),
    })
}

pub fn timed_out() -> RedisError {
    std::io::Error::from(std::io::ErrorKind::TimedOut).into()
}
