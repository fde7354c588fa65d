//! The output formats.
//!
//! A `Page` is a list of `Block`s of plain text, such as paragraphs, tables and `Chart`s. `report`
//! fills a page, and `terminal`, `markdown` or `html` lays it out. `csv` and `sarif` are read by
//! programs, so they write a `Study` directly, with no page between.

pub mod chart;
pub mod csv;
pub mod evidence;
pub mod html;
mod markdown;
mod page;
pub mod sarif;
pub mod sheet;
mod terminal;

pub use page::Page;
pub use page::kept;
pub(crate) use page::row;
pub use terminal::WIDTH;
