//! What the fuzz targets in `bin/` share: a driver for each kind of parser, which panics on a
//! wrong result, and a mutator that keeps JSON valid.

pub mod adapter;
#[path = "../../../host/crates/wire/src/agreement.rs"]
mod agreement;
mod case;
pub mod conditions;
pub mod dialect;
pub mod framing;
pub mod json;
pub mod model_json;
pub mod mutate;
pub mod redact;
pub mod reply_text;

pub use agentrouter_wire as wire;
use agentrouter_wire::{Document, Node, splice};

/// A target whose input is JSON.
#[macro_export]
macro_rules! json_target {
    ($run:expr) => {
        libfuzzer_sys::fuzz_target!(|data: &[u8]| $run(data));
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
            $crate::mutate::mutate(env!("CARGO_BIN_NAME"), data, size, most, seed)
        });
        libfuzzer_sys::fuzz_crossover!(|base: &[u8], donor: &[u8], out: &mut [u8], seed: u32| {
            $crate::mutate::cross(base, donor, out, seed)
        });
    };
}

/// Choices that follow from the input, so that a finding repeats.
fn rng_for(data: &[u8]) -> fastrand::Rng {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    fastrand::Rng::with_seed(BuildHasherDefault::<DefaultHasher>::new().hash_one(data))
}
