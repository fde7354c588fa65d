//! The flags that several commands share, and the rules on which go together.
//!
//! Each file holds a group of flags as they were typed. `table` says which flags each use of a command
//! takes, and `resolve` turns those that concern a model into its options, once.

pub mod audit;
mod choices;
pub mod criteria;
pub mod findings;
pub mod hardware;
pub mod model;
pub mod prices;
pub mod resolve;
pub mod sealing;
pub mod table;
pub mod values;
