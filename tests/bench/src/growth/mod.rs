//! Checks that cost grows no faster than the job.

pub mod crowds;
pub mod open_streams;
pub mod stalls;
pub mod tenfold;
pub mod workers;
