//! The models known by name, from `models/catalog.toml`.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Serialize};

use super::dimensions::Dimensions;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub repository: String,
    pub revision: Option<String>,
    pub quantization: String,
    /// The name of the model's GGUF file, if the repository has one.
    pub file: Option<String>,
    pub licence: String,
    pub download_gb: f64,
    pub memory_gb: u32,
    pub verified: bool,
    #[serde(default)]
    pub smoke_test: bool,
    pub thor: Option<ThorScores>,
    /// What this project has seen the model do, in a sentence or two.
    pub measured: Option<String>,
    /// The SHA-256 of each file, by its name. The map is empty if the files are not known.
    #[serde(default, skip_serializing)]
    pub files: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ThorScores {
    pub balanced_ots: f64,
    pub critical_miss_rate: f64,
    pub false_review_load: f64,
}

impl Entry {
    pub fn dimensions(&self) -> &'static Dimensions {
        &CATALOG.shape[&self.name]
    }

    pub fn fits(&self, memory_bytes: u64) -> bool {
        // A card or machine sold as 24 GB reports a little less.
        f64::from(self.memory_gb) * 0.93 <= memory_bytes as f64 / f64::from(1 << 30)
    }

    /// What `--model` takes to mean exactly this entry.
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.name, self.quantization)
    }
}

#[derive(Deserialize)]
struct Catalog {
    model: Vec<Entry>,
    shape: BTreeMap<String, Dimensions>,
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    toml::from_str(include_str!("../../models/catalog.toml")).expect("the catalog is tested")
});

pub fn entries() -> &'static [Entry] {
    &CATALOG.model
}

/// Finds an entry by its name or repository. Among several, the entry in this quantization wins, or
/// else the first.
pub fn find(name: &str, quantization: Option<&str>) -> Option<&'static Entry> {
    let mut named = entries().iter().filter(|entry| {
        entry.name.eq_ignore_ascii_case(name) || entry.repository.eq_ignore_ascii_case(name)
    });
    named.clone().find(|entry| Some(&*entry.quantization) == quantization).or(named.next())
}

/// The best-scoring model that fits the memory, in the largest quantization that fits.
pub fn best_for(memory_bytes: u64) -> Option<&'static Entry> {
    let rank = |entry: &Entry| entry.thor.as_ref().map_or(f64::MIN, |thor| thor.balanced_ots);
    entries()
        .iter()
        .filter(|entry| !entry.smoke_test && entry.fits(memory_bytes))
        .max_by(|a, b| rank(a).total_cmp(&rank(b)).then(a.memory_gb.cmp(&b.memory_gb)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recommendation_follows_the_memory() {
        let best = |gib: f64| best_for((gib * f64::from(1 << 30)) as u64).map(Entry::full_name);
        assert_eq!(best(2.0), None);
        assert_eq!(best(7.7).unwrap(), "qwen3.5-9b:Q4_K_M");
        assert_eq!(best(23.6).unwrap(), "gemma-4-31b:Q4_0");
        assert_eq!(best(79.2).unwrap(), "gemma-4-31b:Q8_0");
    }

    #[test]
    fn each_shape_gives_the_size_of_its_download() {
        for entry in entries() {
            let name = if entry.file.is_some() { &entry.quantization } else { "BF16" };
            let header =
                entry.dimensions().header(crate::model::Quantization::derivable(name).unwrap());
            let gigabytes = header.tensor_bytes as f64 / 1e9;
            assert!(
                (gigabytes - entry.download_gb).abs() < 0.05 + 0.03 * gigabytes,
                "{}: {gigabytes}",
                entry.name
            );
        }
    }

    #[test]
    fn only_verified_entries_have_digests() {
        for entry in entries() {
            assert_eq!(entry.verified, entry.revision.is_some(), "{}", entry.name);
            assert_eq!(entry.verified, !entry.files.is_empty(), "{}", entry.name);
            assert!(entry.verified || entry.file.is_some(), "{}", entry.name);
            assert_eq!(
                entry.verified && !entry.smoke_test,
                entry.measured.is_some(),
                "{}",
                entry.name
            );
        }
    }
}
