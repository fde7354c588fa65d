//! Reads the output of `llama-bench` as people post it: a Markdown table, CSV, JSON or JSON Lines,
//! with start-up lines and prose around it and inside it.
//!
//! Each format gives `Row`s, which have the column names of the JSON.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::{
    model_size::{Described, ModelSize},
    results::{Place, Results, Test, TestKind},
    scaling::USUAL_BATCH,
};
use crate::{
    read::{Duplicates, parse_object, pattern, read_text, scalar_text},
    text::{counted, excerpt},
};

/// The Markdown table's names for the columns that are read, and the JSON's.
const COLUMN_NAMES: [(&str, &str); 9] = [
    ("model", "model_type"),
    ("size", "model_size"),
    ("params", "model_n_params"),
    ("backend", "backends"),
    ("ngl", "n_gpu_layers"),
    ("dev", "devices"),
    ("ot", "tensor_buft_overrides"),
    ("nkvo", "no_kv_offload"),
    ("t/s", "avg_ts"),
];

const GPU_BACKENDS: [&str; 8] = ["cuda", "vulkan", "rocm", "hip", "sycl", "opencl", "musa", "cann"];
const ROCM_BACKENDS: [&str; 2] = ["rocm", "hip"];
const METAL_BACKENDS: [&str; 2] = ["metal", "mtl"];
const PROCESSOR_BACKENDS: [&str; 3] = ["cpu", "blas", "zendnn"];

/// `llama-bench` asks for so many layers on the GPU to have all of them there.
const ALL_LAYERS: f64 = 99.0;

/// Matches the name of a test, such as `pp512`, `tg 128`, `pp512+tg128` or `pp2048 @ d4096`.
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:pp ?(?<n_prompt>\d+))?\+?(?:tg ?(?<n_gen>\d+))?(?: ?@ ?d(?<n_depth>\d+))?$")
});

/// Matches a number with any unit and spread, such as `3.56 GiB`, `6.74 B` or `278.95 ± 0.23`.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(-?[\d.]+(?:[eE]\+?\d+)?)(?:\s*(GiB|MiB|B|M))?(?:(?:\s+\D+|±\s*)[\d.]+)?$")
});

/// Matches one test in JSON, which has no object inside it.
static OBJECT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\{[^{}]*"avg_ts"[^{}]*\}"#));

/// Matches the start-up line that names the first GPU.
static FIRST_GPU: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:Device 0: |ggml_vulkan: 0 = )([^,|(]+)"));

struct Row {
    line: usize,
    cells: HashMap<String, String>,
}

impl Results {
    /// Reads the output of `llama-bench`, in any of its formats and with other text around it.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::parse(&read_text(path, 16)?);
        read().with_context(|| format!("cannot read {} as results of llama-bench", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut rows = json_rows(text)?;
        let (table_rows, headless) = table_rows(text)?;
        rows.extend(table_rows);
        ensure!(
            !rows.is_empty(),
            "it has no JSON, CSV or table of llama-bench's, with the columns model, size, params, test \
             and t/s. Rates from another table can be given as --prefill, --decode and --rates-of"
        );
        let mut results = Self::default();
        // airgauge uses Vulkan on AMD's GPUs, so those results tell more where a file has both.
        if rows.iter().any(|row| row.has_backend(&["vulkan"])) {
            let all = rows.len();
            rows.retain(|row| !row.has_backend(&ROCM_BACKENDS));
            if rows.len() < all {
                let note = "The estimate leaves out the tests of ROCm, since airgauge uses Vulkan.";
                results.notes.push(note.to_owned());
            }
        }
        let mut machines = BTreeMap::new();
        for row in &rows {
            let mut add = || {
                let (backend, machine) = (row.text("backends"), row.machine());
                let first = machines.entry(backend).or_insert_with(|| machine.clone());
                ensure!(
                    *first == machine,
                    "this test ran on {machine}, and an earlier one on {first}. Keep one machine in a file"
                );
                row.add_to(&mut results)
            };
            add().with_context(|| format!("line {}", row.line))?;
        }

        let combined = rows.len() - results.tests.len();
        if combined > 0 {
            let tests = counted(combined, "test");
            results
                .notes
                .push(format!("The estimate leaves out {tests} of reading and writing together."));
        }
        if headless > 0 {
            let rows = counted(headless, "row");
            results.notes.push(format!(
                "The estimate leaves out {rows} of a table that is not llama-bench's."
            ));
        }
        if rows.iter().any(|row| row.has_backend(&ROCM_BACKENDS)) {
            let note = "These results are of ROCm. airgauge uses Vulkan on AMD's GPUs, which can be half as fast.";
            results.notes.push(note.to_owned());
        }
        Ok(results)
    }
}

fn json_rows(text: &str) -> Result<Vec<Row>> {
    let line_at = |place: usize| 1 + text[..place].matches('\n').count();
    let mut rows = Vec::new();
    let mut line = 1;
    let mut counted_to = 0;
    for found in OBJECT.find_iter(text) {
        line += text[counted_to..found.start()].matches('\n').count();
        counted_to = found.start();
        let object = match parse_object(found.as_str().as_bytes(), line, Duplicates::Refuse) {
            Ok(object) => object,
            Err(fault) => bail!("line {}: {}", fault.line, fault.cause),
        };
        let cells = object.into_iter().filter_map(|(key, value)| Some((key, scalar_text(&value)?)));
        rows.push(Row { line, cells: cells.collect() });
    }
    let mut start = 0;
    let ends = OBJECT.find_iter(text).map(|found| (found.start(), found.end()));
    for (end, next_start) in ends.chain([(text.len(), text.len())]) {
        if let Some(place) = text[start..end].find("\"model_size\":") {
            bail!("line {}: this test is cut short, or has no avg_ts", line_at(start + place));
        }
        start = next_start;
    }
    Ok(rows)
}

/// The columns of a table, and the character between them.
struct Header {
    delimiter: u8,
    columns: Vec<String>,
}

fn cells_of(line: &str, delimiter: u8) -> Vec<String> {
    // A post may quote a table, and make some of its cells bold.
    let mut line = line.trim_start_matches(['>', ' ']).trim_end_matches(' ');
    if delimiter == b'|' {
        line = line.trim().trim_matches('|');
    }
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.delimiter(delimiter).has_headers(false).from_reader(line.as_bytes());
    let record = reader.into_records().flatten().next().unwrap_or_default();
    record.iter().map(|cell| cell.trim().trim_matches(['*', '`']).to_owned()).collect()
}

impl Header {
    fn of(line: &str) -> Option<Self> {
        b"|\t,;".iter().find_map(|delimiter| {
            let as_in_json = |cell: String| {
                let cell = cell.to_lowercase();
                let known = COLUMN_NAMES.iter().find(|(in_table, _)| *in_table == cell);
                known.map_or(cell, |(_, in_json)| (*in_json).to_owned())
            };
            let columns = Vec::from_iter(cells_of(line, *delimiter).into_iter().map(as_in_json));
            let has = |name: &str| columns.iter().any(|column| column == name);
            let is_header = has("model_size") && has("avg_ts") && (has("test") || has("n_prompt"));
            is_header.then_some(Self { delimiter: *delimiter, columns })
        })
    }

    /// Start-up lines have delimiters too, so a row is told by its test or by its many cells.
    fn takes_for_row(&self, cells: &[String]) -> bool {
        if self.columns.iter().any(|column| column == "test") {
            cells.len() > 2 && cells.iter().any(|cell| is_test(cell))
        } else {
            3 * cells.len() > 2 * self.columns.len() && cells.iter().any(|cell| !cell.is_empty())
        }
    }
}

fn is_test(cell: &str) -> bool {
    cell.starts_with(['p', 't']) && TEST.is_match(cell)
}

/// Returns the rows of each table of `llama-bench`'s, and how many rows of tests other tables have.
fn table_rows(text: &str) -> Result<(Vec<Row>, usize)> {
    let mut rows = Vec::new();
    let mut headless = 0;
    let mut header = None;
    let mut header_line = 0;
    let mut first_gpu = String::new();
    for (text, line) in text.lines().zip(1..) {
        if let Some(found) = FIRST_GPU.captures(text) {
            first_gpu = found[1].trim().to_owned();
            continue;
        }
        if text.contains(['/', '_'])
            && let Some(found) = Header::of(text)
        {
            (header, header_line) = (Some(found), line);
            continue;
        }
        let is_rule =
            text.contains("-") && text.contains('|') && !text.contains(char::is_alphanumeric);
        if is_rule && line > header_line + 2 {
            // A rule that follows no header of ours begins another kind of table.
            header = None;
        }
        let Some(header) = &header else {
            headless += usize::from(cells_of(text, b'|').iter().skip(1).any(|cell| is_test(cell)));
            continue;
        };
        let cells = cells_of(text, header.delimiter);
        if !header.takes_for_row(&cells) {
            continue;
        }
        ensure!(
            cells.len() == header.columns.len(),
            "line {line}: this row has {} cells, and its header in line {header_line} has {}",
            cells.len(),
            header.columns.len()
        );
        let mut cells = HashMap::from_iter(header.columns.iter().cloned().zip(cells));
        cells.entry("gpu_info".to_owned()).or_insert_with(|| first_gpu.clone());
        let test = cells.remove("test").unwrap_or_default();
        if let Some(test) = TEST.captures(&test) {
            for key in ["n_prompt", "n_gen", "n_depth"] {
                cells.extend(
                    test.name(key).map(|count| (key.to_owned(), count.as_str().to_owned())),
                );
            }
        }
        rows.push(Row { line, cells });
    }
    Ok((rows, headless))
}

impl Row {
    fn text(&self, column: &str) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// Returns `None` for a cell that is absent or empty.
    fn number(&self, column: &str) -> Result<Option<f64>> {
        let text = self.text(column);
        if text.is_empty() {
            return Ok(None);
        }
        let read = || {
            let parts = NUMBER.captures(text)?;
            let unit = match parts.get(2).map(|unit| unit.as_str()) {
                Some("GiB") => f64::from(1 << 30),
                Some("MiB") => f64::from(1 << 20),
                Some("B") => 1e9,
                Some(_) => 1e6,
                None => 1.0,
            };
            Some(parts[1].parse::<f64>().ok()? * unit).filter(|number| number.abs() < 1e15)
        };
        let number = read()
            .with_context(|| format!("{column} is {:?}, which is no number", excerpt(text)))?;
        Ok(Some(number))
    }

    fn positive(&self, column: &str) -> Result<f64> {
        let number = self.number(column)?.filter(|number| *number >= 1e-3);
        number.with_context(|| format!("this test has no {column} above 0"))
    }

    /// What tells this row's machine from another that has the same back end.
    fn machine(&self) -> String {
        let parts = ["cpu_info", "gpu_info", "devices"].map(|column| self.text(column));
        let named =
            Vec::from_iter(parts.into_iter().filter(|part| !["", "auto", "none"].contains(part)));
        if named.is_empty() { "an unnamed machine".to_owned() } else { named.join(", ") }
    }

    fn add_to(&self, results: &mut Results) -> Result<()> {
        let count = |column| Ok::<_, anyhow::Error>(self.number(column)?.unwrap_or(0.0).max(0.0));
        let (read, written) = (count("n_prompt")?, count("n_gen")?);
        ensure!(read + written > 0.0, "this row names no test");
        let kind = if written == 0.0 {
            let batches = [self.number("n_ubatch")?.or(Some(USUAL_BATCH)), self.number("n_batch")?];
            TestKind::Reading { batch: batches.into_iter().flatten().fold(read, f64::min) }
        } else if read == 0.0 {
            TestKind::Writing
        } else {
            return Ok(());
        };
        let model = self.add_model_to(&mut results.models)?;
        results.processor = self.text("cpu_info").to_owned();
        results.tests.push(Test {
            model,
            place: self.place(&results.models[model])?,
            kind,
            depth: count("n_depth")? + (read + written) / 2.0,
            rate: self.positive("avg_ts")?,
        });
        Ok(())
    }

    /// Returns the place of this row's model in the list, to which it is added if need be.
    fn add_model_to(&self, models: &mut Vec<ModelSize>) -> Result<usize> {
        let name = self.text("model_type");
        ensure!(!name.is_empty(), "this test has no model_type, so its model is not known");
        let bytes = self.positive("model_size")?;
        let parameters = self.positive("model_n_params")?;
        ensure!(
            (1.0..=33.0).contains(&(8.0 * bytes / parameters)),
            "no model has {parameters} parameters in {bytes} bytes. Are the units missing?"
        );
        if let Some(place) =
            models.iter().position(|model| model.name == name && model.bytes == bytes)
        {
            return Ok(place);
        }
        // A name is a family, a size and a quantization, as in `llama 8B Q4_K - Medium`.
        let words = Vec::from_iter(name.split_whitespace());
        let quantization = match words.get(2..).unwrap_or_default() {
            [main, "-", mix @ ("Small" | "Medium" | "Large"), ..] => {
                format!("{main}_{}", &mix[..1])
            }
            [main, ..] => (*main).to_owned(),
            [] => String::new(),
        };
        models.push(ModelSize::of_description(&Described {
            name,
            architecture: words.first().unwrap_or(&""),
            size: words.get(1).unwrap_or(&""),
            quantization: &quantization,
            parameters,
            bytes,
        }));
        Ok(models.len() - 1)
    }

    fn has_backend(&self, names: &[&str]) -> bool {
        let backends = self.text("backends").to_lowercase();
        backends.split(['+', ',', '/']).any(|each| names.contains(&each.trim()))
    }

    fn place(&self, model: &ModelSize) -> Result<Place> {
        let backends = self.text("backends").to_lowercase();
        // Older results have a flag for each back end, and name a GPU if they used one.
        let names_gpu = backends.is_empty() && !self.text("gpu_info").is_empty();
        let is_metal = self.has_backend(&METAL_BACKENDS) || self.text("metal") == "true";
        if !(is_metal || names_gpu || self.has_backend(&GPU_BACKENDS))
            || self.text("devices") == "none"
        {
            ensure!(
                backends.is_empty()
                    || self.has_backend(&PROCESSOR_BACKENDS)
                    || self.text("devices") == "none",
                "the back end {:?} is none that airgauge knows",
                excerpt(&backends)
            );
            return Ok(Place::Processor);
        }
        let all_layers =
            model.footprint.as_ref().map_or(ALL_LAYERS, |footprint| footprint.layers() as f64);
        let has_all_layers =
            self.number("n_gpu_layers")?.is_none_or(|layers| layers < 0.0 || layers >= all_layers);
        let keeps_some_in_main_memory = ["n_cpu_moe", "tensor_buft_overrides", "no_kv_offload"]
            .iter()
            .any(|column| !["", "0", "false", "none"].contains(&self.text(column)));
        Ok(if !has_all_layers || keeps_some_in_main_memory {
            Place::Divided
        } else if is_metal {
            Place::Metal
        } else {
            Place::Gpu
        })
    }
}
