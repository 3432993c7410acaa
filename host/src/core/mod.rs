//! What every other module builds on: errors, ids, the request and its API, and the limits on memory.

pub mod api;
pub mod cipher;
pub mod classification;
pub mod error;
pub mod ids;
pub mod memory;
pub mod request;
pub mod wit;
pub mod workers;
