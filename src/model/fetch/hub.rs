//! The three calls that a pull makes to a Hugging Face hub.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use ureq::{
    Agent, Body,
    http::{Response, StatusCode},
    tls::{RootCerts, TlsConfig},
};

use crate::{model::spec::is_plain_name, progress::Progress};

const PATIENCE: Duration = Duration::from_secs(120);

pub struct RemoteFile {
    pub name: String,
    /// The hub gives one for large files only.
    pub sha256: Option<String>,
    pub bytes: Option<u64>,
}

impl RemoteFile {
    pub fn pinned(name: &str, sha256: &str) -> Self {
        Self { name: name.to_owned(), sha256: Some(sha256.to_owned()), bytes: None }
    }
}

pub struct Hub {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
    repository: String,
}

impl Hub {
    pub fn from_environment(repository: &str) -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, and weights are public"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .user_agent(concat!("airgauge/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE));
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        Self {
            agent: config.build().into(),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: variable("HF_TOKEN"),
            repository: repository.to_owned(),
        }
    }

    /// The commit that a branch or tag names now.
    pub fn commit(&self, revision: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Revision {
            sha: String,
        }
        ensure!(is_plain_name(revision), "{revision:?} is no branch, tag or commit");
        let url = format!("{}/api/models/{}/revision/{revision}", self.endpoint, self.repository);
        let Revision { sha } = parse(&url, self.get(&url, 0)?)?;
        ensure!(is_plain_name(&sha), "{url} names no commit");
        Ok(sha)
    }

    pub fn files(&self, commit: &str) -> Result<Vec<RemoteFile>> {
        #[derive(Deserialize)]
        struct Entry {
            r#type: String,
            path: String,
            size: Option<u64>,
            lfs: Option<Large>,
        }
        #[derive(Deserialize)]
        struct Large {
            oid: String,
        }
        let url = format!(
            "{}/api/models/{}/tree/{commit}?recursive=true",
            self.endpoint, self.repository
        );
        let response = self.get(&url, 0)?;
        let links = response.headers().get("link").and_then(|links| links.to_str().ok());
        ensure!(
            !links.is_some_and(|links| links.contains("rel=\"next\"")),
            "{} has more files than the hub lists at once; download the GGUF file yourself",
            self.repository
        );
        let entries: Vec<Entry> = parse(&url, response)?;
        let files = entries.into_iter().filter(|entry| entry.r#type == "file");
        let remote = |file: Entry| RemoteFile {
            name: file.path,
            sha256: file.lfs.map(|large| large.oid),
            bytes: file.size,
        };
        Ok(files.map(remote).collect())
    }

    /// Appends what `partial` still lacks.
    pub fn download(&self, commit: &str, name: &str, partial: &Path) -> Result<()> {
        let url = format!("{}/{}/resolve/{commit}/{name}", self.endpoint, self.repository);
        let cannot_write = || format!("cannot write {}", partial.display());
        let mut had = partial.metadata().map_or(0, |metadata| metadata.len());
        let response = self.get(&url, had)?;
        match response.status() {
            StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
            StatusCode::PARTIAL_CONTENT => eprintln!("Resuming {name} at byte {had}"),
            _ => {
                eprintln!("Pulling {name}");
                File::create(partial).with_context(cannot_write)?;
                had = 0;
            }
        }
        let mut file =
            File::options().create(true).append(true).open(partial).with_context(cannot_write)?;
        let total = had + response.body().content_length().unwrap_or(0);
        let mut progress = Progress::of_bytes(format!("Pulling {name}"), had, total);
        let mut body = response.into_body().into_reader();
        let mut chunk = vec![0; 1 << 20];
        loop {
            let broke_off = || format!("the download of {url} broke off; pull again to resume");
            let length = body.read(&mut chunk).with_context(broke_off)?;
            if length == 0 {
                return Ok(());
            }
            file.write_all(&chunk[..length]).with_context(cannot_write)?;
            progress.advance(length as u64);
        }
    }

    fn get(&self, url: &str, from_byte: u64) -> Result<Response<Body>> {
        let mut request = self.agent.get(url);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if from_byte > 0 {
            request = request.header("Range", format!("bytes={from_byte}-"));
        }
        let response = request.call().with_context(|| format!("cannot reach {url}"))?;
        match response.status().as_u16() {
            200 | 206 => Ok(response),
            416 if from_byte > 0 => Ok(response),
            401 | 403 => {
                bail!("{url}: {}. Check the name; a gated model needs HF_TOKEN", response.status())
            }
            _ => bail!("{url}: {}", response.status()),
        }
    }
}

fn parse<T: DeserializeOwned>(url: &str, mut response: Response<Body>) -> Result<T> {
    let mut read = || anyhow::Ok(serde_json::from_slice(&response.body_mut().read_to_vec()?)?);
    read().with_context(|| format!("cannot read the answer of {url}"))
}
