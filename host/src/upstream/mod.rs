//! The models behind the gateway: connections to them, their health and capacity, and groups.

mod adapting;
mod client;
mod connect;
mod degrade;
mod group;
mod health;
mod http1;
mod live;
mod model;
mod outbound;
mod probe;
mod vitals;

pub use client::{Client, Clients, ReplyBody};
pub use connect::is_loopback;
pub use degrade::Degrade;
pub use group::Group;
pub use health::Standing;
pub use live::{Live, Queued, Slot};
pub use model::{Model, is_of_the_connection};
pub use probe::watch_health;
pub use vitals::Vitals;
