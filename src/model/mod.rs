//! Models as files: the catalog, the store, fetching, converting, and chat templates.

pub mod catalog;
pub mod convert;
mod dimensions;
pub mod elsewhere;
#[cfg(feature = "fetch")]
pub mod fetch;
pub mod gguf;
mod hashing;
mod imatrix;
mod locate;
pub mod prompts;
mod quantization;
mod spec;
mod store;
pub mod template;
mod weights;

pub use hashing::hash_file;
pub use imatrix::{ColumnSums, ImportanceMatrix, MatrixFindings};
pub use locate::{Located, Places};
pub use quantization::Quantization;
pub use spec::{Source, Spec};
pub use store::{Derivation, Repository, Store, StoredFile};
pub use weights::Weights;
