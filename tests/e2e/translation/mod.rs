//! Every client API on every provider.

mod capabilities;
mod conditions;
mod connect;
mod content;
mod failures;
mod generations;
mod keep_alives;
pub mod long_texts;
mod losses;
mod operations;
pub mod properties;
pub mod rig;
mod signatures;
pub mod snapshots;
mod tools;
mod usage;
