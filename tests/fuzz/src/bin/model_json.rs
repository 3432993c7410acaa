#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| agentrouter_fuzz::model_json::run(data));
