//! The `airgauge` command, as a user runs it.

#![cfg(all(target_os = "linux", feature = "llama-cpp", feature = "candle", feature = "fetch"))]

mod answerers;
mod audit;
mod bad_input;
mod bench;
mod browser;
mod certificates;
mod closing;
mod compare;
mod documented;
mod exchange;
mod exports;
mod figures;
mod findings;
mod flags;
mod hardware;
mod interruptions;
mod kernels;
mod labelling;
mod ladders;
mod leaks;
mod learning;
mod limits;
mod losses;
mod made;
mod nights;
mod outside;
mod pages;
mod plain_words;
mod policies;
mod precedent;
mod pull;
mod replay;
mod report;
mod repositories;
mod run;
mod score;
mod sharing;
mod stalls;
mod store;
mod support;
mod sweep;
mod thinking;
mod unfamiliar;
mod vendor;
