//! Gemini's and Ollama's APIs, as clients of the gateway speak them.

pub mod clients;
mod gemini;
mod matrix;
mod ollama;
mod policies;
mod spellings;
