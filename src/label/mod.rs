//! The analyst's labelling program. It reads findings only, so it cannot show a model's answer.
//!
//! A `Pile` gathers findings and groups the duplicates into cases. Shuffled, it becomes a `Deck`,
//! the queue of cases to label. A `Book` joins that queue to the labels file, and `interact` shows
//! one case at a time and saves each key.

mod book;
mod deck;
pub mod reports;
mod screen;

pub mod spreadsheet;
mod terminal;

pub use book::Book;
pub use deck::{Deck, Pile};
pub use screen::threats_needed;
pub use terminal::interact;
