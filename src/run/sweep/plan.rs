//! `PLAN.toml`, and the jobs that it stands for.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use toml::Value;

use crate::{digest, model::Quantization, read::read_text};

const MAX_MIB: u64 = 1;
const MAX_JOBS: usize = 10_000;
const MAX_TASKS: usize = 100_000;
/// Of the names and values that make one job, where there are the most jobs. Each has a copy.
const MAX_JOB_KIB: usize = 8;

/// The sweep gives these itself, or asks models alone.
const RESERVED: [&str; 7] = ["out", "shard", "model", "prompt", "json", "learned", "after"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    suite: Names,
    out: Option<String>,
    models: Names,
    quantizations: Option<Names>,
    prompts: Option<Names>,
    shards: Option<u32>,
    #[serde(default)]
    settings: BTreeMap<String, Value>,
    #[serde(default)]
    slurm: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a name, or a list of names")]
enum Names {
    One(String),
    Many(Vec<String>),
}

impl Names {
    fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }

    fn list(self) -> Vec<String> {
        match self {
            Self::One(name) => vec![name],
            Self::Many(names) => names,
        }
    }
}

impl Written {
    /// Before any job is made.
    fn check_size(&self) -> Result<()> {
        // How many choices there are, and the bytes of the longest.
        let of_names = |names: &Names| {
            (names.all().len(), names.all().iter().map(String::len).fold(0, usize::max))
        };
        let of_setting = |(key, value): (&String, &Value)| {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            (
                values.len(),
                key.len() + values.iter().map(|value| value.to_string().len()).fold(0, usize::max),
            )
        };
        let names = [Some(&self.models), self.quantizations.as_ref(), self.prompts.as_ref()];
        let axes =
            names.into_iter().flatten().map(of_names).chain(self.settings.iter().map(of_setting));
        let suites = self.suite.all().iter().map(|path| (1, path.len()));
        let (jobs, bytes) =
            axes.chain(suites).fold((1usize, 0), |(jobs, bytes), (choices, longest)| {
                (jobs.saturating_mul(choices.max(1)), bytes + longest + 32)
            });
        ensure!(jobs <= MAX_JOBS, "it has more than {MAX_JOBS} jobs");
        let tasks = jobs * self.shards.unwrap_or(1) as usize;
        ensure!(tasks <= MAX_TASKS, "its jobs have more than {MAX_TASKS} shards together");
        ensure!(
            tasks * bytes <= (MAX_JOBS * MAX_JOB_KIB) << 10,
            "its jobs have too many or too long suites and settings; put the suites in one folder"
        );
        Ok(())
    }
}

pub struct Sweep {
    pub out: String,
    pub jobs: Vec<Job>,
    /// With none, the size of the suite decides.
    pub shards: Option<u32>,
    /// Flags of `sbatch`.
    pub slurm: Vec<String>,
}

#[derive(Clone)]
pub struct Job {
    pub name: String,
    pub out: String,
    /// Of `airgauge run`, without its `--out`.
    pub arguments: Vec<String>,
}

/// `None` for a flag that is off.
fn flag(key: &str, value: &Value) -> Result<Option<String>> {
    let key = key.replace('_', "-");
    Ok(match value {
        Value::Boolean(is_on) => is_on.then(|| format!("--{key}")),
        Value::String(text) => Some(format!("--{key}={text}")),
        Value::Integer(_) | Value::Float(_) => Some(format!("--{key}={value}")),
        _ => bail!("{key} must be text, a number, true or false"),
    })
}

impl Sweep {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            Self::new(
                toml::from_str(&read_text(path, MAX_MIB)?)?,
                &path.file_stem().unwrap_or_default().to_string_lossy(),
                &[],
            )
        };
        read().with_context(|| format!("cannot use the plan {}", path.display()))
    }

    /// One model in several quantizations. `flags` are those of `run`, as they were typed.
    pub fn ladder(
        suite: Vec<String>,
        model: String,
        quantizations: Vec<String>,
        out: String,
        flags: &[String],
    ) -> Result<Self> {
        let plan = Written {
            suite: Names::Many(suite),
            out: Some(out),
            models: Names::One(model),
            quantizations: Some(Names::Many(quantizations)),
            prompts: None,
            shards: None,
            settings: BTreeMap::new(),
            slurm: BTreeMap::new(),
        };
        Self::new(plan, "", flags)
    }

    fn new(plan: Written, name: &str, common: &[String]) -> Result<Self> {
        ensure!(
            plan.shards.is_none_or(|shards| (1..=1000).contains(&shards)),
            "shards must be from 1 to 1000"
        );
        plan.check_size()?;
        let out = plan.out.unwrap_or_else(|| format!("{name}.runs"));
        // A word for the job's name, and a flag.
        type Choice = (String, Option<String>);
        let mut axes: Vec<(String, Vec<Choice>)> = Vec::new();
        let quantizations = plan.quantizations.map_or(vec![String::new()], |names| {
            names.list().iter().map(|name| format!(":{name}")).collect()
        });
        let models = plan.models.list().into_iter().flat_map(|model| {
            quantizations.iter().map(move |quantization| format!("{model}{quantization}"))
        });
        let file_name = |path: &str| path.rsplit(['/', '\\']).next().unwrap_or(path).to_owned();
        axes.push((
            "models by quantizations".to_owned(),
            models.map(|model| (file_name(&model), Some(format!("--model={model}")))).collect(),
        ));
        if let Some(prompts) = plan.prompts {
            let prompt = |file: String| {
                (file_name(&file), (file != "bundled").then(|| format!("--prompt={file}")))
            };
            axes.push(("prompts".to_owned(), prompts.list().into_iter().map(prompt).collect()));
        }
        for (key, value) in plan.settings {
            ensure!(!RESERVED.contains(&key.as_str()), "{key} cannot be among the settings");
            let values = match &value {
                Value::Array(values) => values
                    .iter()
                    .map(|value| {
                        Ok((
                            format!(
                                "{key}={}",
                                value.as_str().map_or_else(|| value.to_string(), String::from)
                            ),
                            flag(&key, value)?,
                        ))
                    })
                    .collect::<Result<_>>()?,
                one => vec![(String::new(), flag(&key, one)?)],
            };
            axes.push((key, values));
        }
        let mut combinations = vec![(Vec::new(), Vec::new())];
        for (key, values) in &axes {
            ensure!(!values.is_empty(), "{key} is an empty list");
            let with = |(words, flags): (Vec<String>, Vec<String>)| {
                values.iter().map(move |(word, flag)| {
                    (
                        [&words[..], std::slice::from_ref(word)].concat(),
                        [&flags[..], flag.as_slice()].concat(),
                    )
                })
            };
            combinations = combinations.into_iter().flat_map(with).collect();
        }
        let suite = plan.suite.list();
        let (mut jobs, mut seen) = (Vec::new(), HashSet::new());
        for (words, flags) in combinations {
            let mut flags: Vec<String> = [&flags, common].concat();
            // The top of a ladder is the same with a matrix and without.
            let quantization =
                flags[0].rsplit_once(':').and_then(|(_, name)| Quantization::derivable(name).ok());
            flags.retain(|flag| {
                !flag.starts_with("--imatrix=")
                    || quantization.is_none_or(Quantization::takes_matrix)
            });
            let arguments = [flags, vec!["--".to_owned()], suite.clone()].concat();
            let name =
                words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
            let plain: String = name
                .chars()
                .take(80)
                .map(|letter| {
                    if letter.is_ascii_alphanumeric() || "._=".contains(letter) {
                        letter
                    } else {
                        '-'
                    }
                })
                .collect();
            let job = Job {
                out: format!("{out}/{plain}-{}", &digest::of_json(arguments.clone().into())[..6]),
                name,
                arguments,
            };
            ensure!(
                seen.insert(digest::of_json(job.arguments.clone().into())),
                "it has the job {} twice",
                job.name
            );
            jobs.push(job);
        }
        let slurm = plan
            .slurm
            .iter()
            .filter_map(|(key, value)| flag(key, value).transpose())
            .collect::<Result<_>>()?;
        Ok(Self { out, jobs, shards: plan.shards, slurm })
    }
}
