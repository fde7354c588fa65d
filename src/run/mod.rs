//! One run: the command's half, which writes the run, and the worker's, which holds the model.

mod alerts;
pub mod bench;
mod cascade;
pub mod fitting;
mod gauge;
pub mod imatrix;
mod job;
mod launch;
mod learned;
mod obtain;
mod plan;
pub mod preview;
mod projects;
pub mod replies;
mod request;
mod seen;
pub mod self_test;
mod single;
mod spool;
mod state_store;
mod states;
mod supervisor;
pub mod sweep;
pub mod teach;
mod texts;
pub mod worker;
pub mod yardstick;

pub use cascade::After;
pub use job::{Done, Job};
pub use launch::{check_kernels, survey};
pub use obtain::{Present, derive, locate, obtain, present};
pub use request::{Request, Subject};
pub use single::Stopped;
pub use spool::Spool;
pub use worker::bench::Terms;
