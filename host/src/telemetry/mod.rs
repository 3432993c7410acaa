//! What the gateway tells its operator.

pub mod log;
mod log_queue;
mod log_record;
mod rotation;
