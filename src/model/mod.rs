//! Models as files: the catalog, the store, fetching, converting, and chat templates.
//!
//! A `Spec` is the parsed text of `--model`. `Places` looks for that model at the user's path, in
//! the `Store` (one `Repository` for each source) and in other programs' caches, and gives a
//! `Located` path. Reading and hashing its files gives `Weights`, which an engine loads. `convert`
//! turns safetensors into GGUF, and `gguf` reads and writes that format.

mod adapter;
pub mod catalog;
pub mod convert;
mod dimensions;
pub mod elsewhere;
#[cfg(feature = "fetch")]
pub mod fetch;
mod file_names;
pub mod gguf;
mod hashing;
mod imatrix;
mod locate;
pub mod prompts;
mod quantization;
mod spec;
mod store;
pub mod template;
pub mod tokenizer;
mod weights;

pub use adapter::Adapter;
pub use hashing::hash_file;
pub use imatrix::{ColumnSums, ImportanceMatrix, MatrixFindings};
pub use locate::{Located, Places};
pub use quantization::Quantization;
pub use spec::{Source, Spec};
pub use store::{Derivation, Repository, Store, StoredFile};
pub use tokenizer::TokenizerFiles;
pub use weights::{Weights, WeightsFormat};

/// How the store names weights that were quantized with an importance matrix.
pub const DERIVED_WITH_MATRIX: &str = "derived-imatrix-";
