//! The `airgauge` command, as a user runs it.

#![cfg(all(target_os = "linux", feature = "llama-cpp", feature = "candle", feature = "fetch"))]

mod bad_input;
mod bench;
mod findings;
mod hardware;
mod interruptions;
mod labelling;
mod pull;
mod run;
mod score;
mod store;
mod support;
mod thinking;
