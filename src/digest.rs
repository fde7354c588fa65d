//! SHA-256 digests, written as lower-case hexadecimal.

use rayon::slice::ParallelSliceMut;
use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub fn of_bytes(bytes: impl AsRef<[u8]>) -> String {
    let mut text = [0; 64];
    hex::encode_to_slice(Sha256::digest(bytes), &mut text).expect("a digest has 32 bytes");
    String::from_utf8(text.into()).expect("hexadecimal is ASCII")
}

/// The digest of a value whatever the order of its keys.
pub fn of_json(value: Value) -> String {
    of_serialized(&SortedKeys(&value))
}

/// The digest of a value's JSON. Any object in it must be wrapped in `SortedKeys`.
pub fn of_serialized(value: &impl Serialize) -> String {
    let mut text = Vec::with_capacity(1024);
    serde_json::to_writer(&mut text, value).expect("JSON can be written to memory");
    of_bytes(text)
}

/// A value that is written with the keys of each object in order.
pub struct SortedKeys<'a>(pub &'a Value);

impl Serialize for SortedKeys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(object) => {
                let mut entries = Vec::from_iter(object);
                entries.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(entries.into_iter().map(|(key, value)| (key, Self(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Self)),
            scalar => scalar.serialize(serializer),
        }
    }
}

/// The digest of a set of digests, whatever their order.
pub fn of_set(digests: Vec<String>) -> String {
    of_set_in(&digests)
}

/// Gives what `of_set` gives, for digests that are kept.
pub fn of_set_in(digests: &[String]) -> String {
    let mut sorted = Vec::from_iter(digests.iter().map(String::as_str));
    sorted.par_sort_unstable();
    of_bytes(sorted.concat())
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
