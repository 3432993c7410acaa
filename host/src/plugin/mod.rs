//! Running WASM components: loading them, sandboxing them, and calling each world.

mod catalog;
mod engine;
mod guest;
mod host_calls;
mod output;
mod pool;
mod target;
mod worlds;

pub use catalog::{Catalog, Loaded};
pub use engine::Engine;
pub use target::{Issuer, Signatures, Target};
pub use worlds::{Adapter, Conditions, Decoder, Dialect, Encoder, Router};
