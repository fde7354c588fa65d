//! SHA-256 digests, written as lower-case hexadecimal.

use serde_json::Value;
use sha2::{Digest, Sha256};

pub fn of_bytes(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The digest of a value whatever the order of its keys.
pub fn of_json(mut value: Value) -> String {
    value.sort_all_objects();
    of_bytes(value.to_string())
}

/// The digest of a set of digests, whatever their order.
pub fn of_set(mut digests: Vec<String>) -> String {
    digests.sort_unstable();
    of_bytes(digests.concat())
}

/// The digest of a thing stored in parts. A thing of one part has that part's digest, as
/// `sha256sum` gives it.
pub fn of_parts(mut digests: Vec<String>) -> String {
    if digests.len() == 1 { digests.remove(0) } else { of_set(digests) }
}

/// The start of a digest, long enough for a person to tell two digests apart.
pub fn short(digest: &str) -> &str {
    digest.get(..12).unwrap_or(digest)
}

/// Hashes a name with a seed. Sorting by the hash puts names in a random order that only the seed
/// decides.
pub fn seeded_hash(seed: u64, name: &str) -> u64 {
    let hash = blake3::Hasher::new().update(&seed.to_le_bytes()).update(name.as_bytes()).finalize();
    u64::from_be_bytes(*hash.as_bytes().first_chunk().expect("32 bytes"))
}
