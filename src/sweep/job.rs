//! One combination of a sweep, and the calls of `airgauge run` that make it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::record::Shard;

#[derive(Clone)]
pub struct Job {
    pub name: String,
    pub out: String,
    /// The arguments of `airgauge run`, without its `--out`.
    pub arguments: Vec<String>,
}

/// One call of `airgauge run`: a job, or a shard of one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub out: PathBuf,
    /// The paths among the arguments start in the plan's folder.
    pub arguments: Vec<String>,
}

impl Job {
    pub fn folder(&self) -> &Path {
        Path::new(&self.out)
    }

    /// The call that runs the job in one piece.
    pub fn whole(&self) -> Invocation {
        self.invocation(&self.out, None)
    }

    pub fn tasks(&self, shards: u32) -> Vec<Invocation> {
        if shards == 1 {
            return vec![self.whole()];
        }
        let shard = |index| {
            let out = format!("{}.shards/{index}-of-{shards}", self.out);
            self.invocation(&out, Some(Shard { index, of: shards }))
        };
        (1..=shards).map(shard).collect()
    }

    fn invocation(&self, out: &str, shard: Option<Shard>) -> Invocation {
        let mut arguments = vec!["run".to_owned()];
        if let Some(shard) = shard {
            arguments.push(format!("--shard={shard}"));
        }
        arguments.push(format!("--out={out}"));
        arguments.extend_from_slice(&self.arguments);
        Invocation { out: out.into(), arguments }
    }
}
