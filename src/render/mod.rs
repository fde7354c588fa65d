//! A page as terminal text, Markdown or HTML, and a study as CSV or SARIF.

pub mod chart;
pub mod csv;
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
