//! Code that several built-in plugins share. It uses only the public SDK.

pub mod anthropic;
pub mod client;
pub mod encoded;
pub mod ollama;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod whole_calls;
mod whole_frames;

pub use whole_calls::WholeCalls;
pub use whole_frames::WholeFrames;

/// Goes inside an `impl Adapter`. It makes `$decoder` the adapter's state, and passes a whole reply
/// to its method `reply` and each frame of a stream to its method `frame`.
#[macro_export]
macro_rules! decode_with {
    ($decoder:ty) => {
        type State = $decoder;

        fn decode_reply(
            state: $decoder,
            body: &str,
            events: &mut Vec<agentrouter_sdk::Event>,
        ) -> Result<(), agentrouter_sdk::Failure> {
            #[allow(unused_imports)]
            use $crate::WholeFrames as _;
            state.reply(body, events)
        }

        fn decode_frame(
            state: &mut $decoder,
            frame: &agentrouter_sdk::Frame,
            events: &mut Vec<agentrouter_sdk::Event>,
        ) -> Result<(), agentrouter_sdk::Failure> {
            #[allow(unused_imports)]
            use $crate::WholeFrames as _;
            state.frame(frame, events)
        }
    };
}
