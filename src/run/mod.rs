//! One run: the command's half, which writes the run, and the worker's, which holds the model.

mod launch;
mod obtain;
pub mod preview;
mod single;
mod spool;
mod supervisor;
pub mod worker;
pub mod yardstick;

pub use obtain::{derive, obtain};
pub use single::{Plan, Stopped, run};
