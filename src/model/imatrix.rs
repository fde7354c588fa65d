//! An importance matrix, in either format of `llama-imatrix`: how much each column of weights matters.

use std::{collections::BTreeMap, ffi::CString, io::Write, path::Path};

use anyhow::{Context, Result, ensure};

use super::gguf::{self, Header, Metadata, Tensor, TensorInfo};
use crate::{digest, suite::Marks};

/// A matrix for a trillion parameters has about 1.5 GB.
const MAX_MIB: u64 = 4096;

/// This key holds the digests by which the findings that made a matrix are known again.
const FINDINGS: &str = "airgauge.findings";
const DATASET: &str = "own findings";

/// Weights that airgauge quantized with its own matrix have this key, and the matrix's findings in numbered pieces.
pub const MATRIX_SHA256: &str = "airgauge.imatrix_sha256";
/// llama.cpp's quantizer adds no longer text to a file.
const PIECE_BYTES: usize = 127;
/// A header is read up to 65,536 entries.
const MAX_PIECES: usize = 60_000;

/// What a matrix is made of, by the name of the weights.
#[derive(Default)]
pub struct ColumnSums(BTreeMap<String, Sums>);

/// Each expert, or the one matrix, has the squares of each column's input, and how many rows gave them.
pub struct Sums {
    squares: Vec<f64>,
    counts: Vec<f64>,
}

impl Sums {
    pub fn add(&mut self, matrix: usize, row: &[f32]) {
        let squares = &mut self.squares[matrix * row.len()..];
        squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += f64::from(value * value));
        self.counts[matrix] += 1.0;
    }
}

impl ColumnSums {
    pub fn of(&mut self, weights: &str, columns: usize, matrices: usize) -> &mut Sums {
        let empty = || Sums { squares: vec![0.0; columns * matrices], counts: vec![0.0; matrices] };
        self.0.entry(weights.to_owned()).or_insert_with(empty)
    }

    /// `findings` is the JSON of the marks of the findings that were read.
    pub fn write(
        &self,
        file: &mut impl Write,
        findings: String,
        prompts: usize,
        tokens: usize,
    ) -> Result<()> {
        ensure!(!self.0.is_empty(), "llama.cpp showed none of this model's products");
        let mut tensors = Vec::new();
        for (name, Sums { squares, counts }) in &self.0 {
            ensure!(
                squares.iter().all(|sum| (*sum as f32).is_finite()),
                "the input of {name} is not a number; take the model as BF16"
            );
            for (ending, values) in [("in_sum2", squares), ("counts", counts)] {
                let shape = vec![counts.len() as u64, (values.len() / counts.len()) as u64];
                tensors.push((
                    TensorInfo {
                        name: format!("{name}.{ending}"),
                        shape,
                        ggml_type: 0,
                        bytes: 4 * values.len() as u64,
                    },
                    values,
                ));
            }
        }
        let metadata = [
            ("general.type", Metadata::Text("imatrix".to_owned())),
            ("imatrix.datasets", Metadata::Texts(vec![dataset_name(&findings)])),
            ("imatrix.chunk_count", Metadata::Number(prompts as u32)),
            ("imatrix.chunk_size", Metadata::Number(tokens.div_ceil(prompts) as u32)),
            (FINDINGS, Metadata::Text(findings)),
        ];
        gguf::write_header(file, &metadata, &Vec::from_iter(tensors.iter().map(|(info, _)| info)))?;
        for (info, values) in &tensors {
            values.iter().try_for_each(|value| file.write_all(&(*value as f32).to_le_bytes()))?;
            gguf::pad(file, info.bytes)?;
        }
        Ok(file.flush()?)
    }
}

pub struct ImportanceMatrix {
    /// Each tensor's name, with the mean square of each column's input.
    pub entries: Vec<(CString, Vec<f32>)>,
    /// What a file that is quantized with it must say, so that it is never scored on the same findings.
    pub metadata: Vec<(String, String)>,
}

/// Which findings had a say in some weights, through their importance matrix.
pub enum MatrixFindings {
    None,
    Listed(Marks),
    /// `llama-quantize` was given a matrix of ours, and kept no list. The matrix itself is not found.
    Unknown {
        matrix_name: String,
    },
}

impl MatrixFindings {
    pub(super) fn in_weights(header: &Header, weights: &Path) -> Result<Self> {
        let damaged = || format!("the list of findings of {} is damaged", weights.display());
        if header.text(MATRIX_SHA256).is_some() {
            let pieces = (0..).map_while(|number| header.text(&format!("{FINDINGS}.{number}")));
            let marks = serde_json::from_str(&String::from_iter(pieces)).with_context(damaged)?;
            return Ok(Self::Listed(marks));
        }
        let dataset = header.text("quantize.imatrix.dataset").unwrap_or_default();
        if !dataset.starts_with(DATASET) {
            return Ok(Self::None);
        }
        // `llama-quantize` keeps the path that it was given, the name of the data and the number of prompts.
        let given = Path::new(header.text("quantize.imatrix.file").unwrap_or("imatrix.gguf"));
        let matrix_name = given.file_name().unwrap_or_default().to_string_lossy().into_owned();
        for path in [&weights.with_file_name(&matrix_name), given] {
            if path.is_file()
                && let Ok(matrix) = Header::read(path)
                && let Some(findings) = matrix.text(FINDINGS)
                && dataset_name(findings).starts_with(dataset)
                && matrix.number("imatrix.chunk_count")
                    == header.number("quantize.imatrix.chunks_count")
            {
                return Ok(Self::Listed(serde_json::from_str(findings).with_context(damaged)?));
            }
        }
        Ok(Self::Unknown { matrix_name })
    }
}

/// The digest tells this matrix from another that later has its file's name.
fn dataset_name(findings: &str) -> String {
    format!("{DATASET} {}", digest::short(&digest::of_bytes(findings)))
}

/// The metadata that quantized weights take over. Only a matrix of `models imatrix` gives any.
fn metadata_for_weights(matrix: &Header, file: &[u8]) -> Result<Vec<(String, String)>> {
    let Some(findings) = matrix.text(FINDINGS) else { return Ok(Vec::new()) };
    let marks: Marks = serde_json::from_str(findings).context("its list of findings is damaged")?;
    let marks = serde_json::to_vec(&marks)?;
    ensure!(
        marks.len() <= MAX_PIECES * PIECE_BYTES,
        "it lists more findings than a model's file can; make it from a --sample"
    );
    let piece = |(number, piece)| {
        (format!("{FINDINGS}.{number}"), String::from_utf8_lossy(piece).into_owned())
    };
    let sha256 = (MATRIX_SHA256.to_owned(), digest::of_bytes(file));
    Ok(marks.chunks(PIECE_BYTES).enumerate().map(piece).chain([sha256]).collect())
}

impl ImportanceMatrix {
    /// llama.cpp would silently quantize without entries that name no tensor of the model.
    pub fn read(path: &Path, model: &Path) -> Result<Self> {
        let read = || {
            let bytes = crate::read::read_bytes(path, MAX_MIB)?;
            let (entries, metadata) = if bytes.starts_with(b"GGUF") {
                let header = Header::read(path)?;
                (from_gguf(&header, &bytes)?, metadata_for_weights(&header, &bytes)?)
            } else {
                (from_legacy(&bytes)?, Vec::new())
            };
            ensure!(!entries.is_empty(), "it has no entries");
            let mut tensors = Vec::new();
            for shard in gguf::shards(model) {
                tensors.extend(Header::read(&shard)?.tensors);
            }
            let checked = |(name, values): (String, Vec<f32>)| {
                let fits = |tensor: &Tensor| {
                    let columns = tensor
                        .shape
                        .first()
                        .map(|columns| columns * tensor.shape.get(2).unwrap_or(&1));
                    tensor.name == name && columns == Some(values.len() as u64)
                };
                ensure!(
                    tensors.iter().any(fits),
                    "it is for another model: this one has no tensor {name:?} with {} columns",
                    values.len()
                );
                ensure!(
                    values.iter().all(|value| (0.0..f32::INFINITY).contains(value)),
                    "its entry {name:?} is corrupt"
                );
                Ok((CString::new(name)?, values))
            };
            Ok(Self { entries: entries.into_iter().map(checked).collect::<Result<_>>()?, metadata })
        };
        read().with_context(|| format!("cannot use the importance matrix {}", path.display()))
    }
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}

/// The GGUF format has sums of squares, and a count for each expert. An expert that was never used has even weights.
fn from_gguf(header: &Header, file: &[u8]) -> Result<Vec<(String, Vec<f32>)>> {
    let values = |name: String| {
        let tensor = header
            .tensors
            .iter()
            .find(|tensor| tensor.name == name && tensor.ggml_type == 0 && tensor.bytes > 0);
        let tensor = tensor.with_context(|| format!("it has no floats named {name:?}"))?;
        anyhow::Ok(
            floats(&file[(header.data_start + tensor.offset) as usize..][..tensor.bytes as usize])
                .collect::<Vec<_>>(),
        )
    };
    let entry = |name: &str| {
        let (sums, counts) =
            (values(format!("{name}.in_sum2"))?, values(format!("{name}.counts"))?);
        let experts = sums.chunks(sums.len().div_ceil(counts.len())).zip(counts);
        let means = experts.flat_map(|(sums, count)| {
            sums.iter().map(move |sum| if count > 0.0 { sum / count } else { 1.0 })
        });
        Ok((name.to_owned(), means.collect()))
    };
    header
        .tensors
        .iter()
        .filter_map(|tensor| tensor.name.strip_suffix(".in_sum2"))
        .map(entry)
        .collect()
}

/// The older format has a count of entries, each a name, a count of calls and its sums.
fn from_legacy(file: &[u8]) -> Result<Vec<(String, Vec<f32>)>> {
    let rest = std::cell::Cell::new(file);
    let take = |count: usize| {
        let split = rest.get().split_at_checked(count);
        let (taken, left) = split.with_context(|| {
            format!("it is cut short or corrupt at byte {}", file.len() - rest.get().len())
        })?;
        rest.set(left);
        anyhow::Ok(taken)
    };
    let number = || anyhow::Ok(u32::from_le_bytes(take(4)?.try_into()?) as usize);
    let entry = |_| {
        let name = String::from_utf8_lossy(take(number()?)?).into_owned();
        let calls = number()?.max(1) as f32;
        Ok((name, floats(take(number()?.saturating_mul(4))?).map(|sum| sum / calls).collect()))
    };
    (0..number()?).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_legacy_matrix_is_read_whole_or_not_at_all(sums in prop::collection::vec(0f32..9.0, 1..9), cut in 1..17usize) {
            let numbers = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
            let bits: Vec<_> = sums.iter().map(|sum| sum.to_bits()).collect();
            let file = [numbers(&[1, 1]), b"w".to_vec(), numbers(&[2, sums.len() as u32]), numbers(&bits)].concat();
            let means = sums.iter().map(|sum| sum / 2.0).collect();
            prop_assert_eq!(super::from_legacy(&file).unwrap(), [("w".to_owned(), means)]);
            prop_assert!(super::from_legacy(&file[..file.len() - cut]).is_err());
        }
    }
}
