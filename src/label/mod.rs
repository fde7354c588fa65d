//! The analyst's labelling program. It reads findings only, so it cannot show a model's answer.
//!
//! A `QueueBuilder` gathers findings and groups the duplicates into cases. Shuffled, it becomes the
//! `Queue` of cases to label. A `LabelsFile` holds that queue's labels, and `interact` shows one case at a
//! time and saves each key. `incidents` makes such a queue, or a sheet, of the incidents of a ledger or a run.

pub mod incidents;
mod labels_file;
mod queue;
pub mod reports;
mod screen;

pub mod spreadsheet;
mod terminal;

pub use labels_file::LabelsFile;
pub use queue::{Queue, QueueBuilder};
pub use screen::threats_needed;
pub use terminal::interact;
