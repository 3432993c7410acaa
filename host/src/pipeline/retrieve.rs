//! Serving a request that names a stored reply. It takes no share of the caller's limits, so a key
//! that is spent or busy can still fetch what it has paid for, and cancel what it is running.

use std::sync::Arc;

use super::body::Resources;
use super::respond::{self, Response};
use crate::access::Caller;
use crate::core::error::Result;
use crate::core::memory::{MemoryReservation, counted};
use crate::dispatch::Exchange;
use crate::features::session::{Asked, Served};

pub async fn retrieve(exchange: &Exchange, asked: Box<Asked>, caller: &Caller) -> Result<Response> {
    let server = &exchange.snapshot.config.server;
    let memory = Arc::new(MemoryReservation::for_request(server, caller.account_name())?);
    let served = match asked.serve().await? {
        Served::Whole(body) => {
            Served::Whole(counted(body, || MemoryReservation::new(server, caller.account_name()))?)
        }
        events => events,
    };
    let mut response = respond::served(served);
    response.body_mut().resources = Some(Resources { memory, _permit: None });
    Ok(response)
}
