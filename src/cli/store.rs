//! The commands of `models` that look at the store or take from it.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{Outcome, output::Output};
use crate::{
    model::{Places, Repository, Source, Spec, Store, catalog, elsewhere},
    render::{Page, row},
    text::{bytes, clipped, counted, printable},
};

pub fn list(output: Output) -> Result<()> {
    let store = Store::from_environment()?;
    let repositories = store.readable_repositories()?;
    let manifests: Vec<_> = repositories.iter().map(|repo| &repo.manifest).collect();
    let elsewhere = elsewhere::list();
    let listing = json!({
        "home": store.home.to_string_lossy(),
        "catalog": catalog::entries(),
        "store": manifests,
        "elsewhere": elsewhere,
    });
    output.print(&listing, || {
        let mut page = Page::default();
        write_catalog(&mut page);
        page.paragraph(&format!(
            "In {}{}",
            store.home.display(),
            if repositories.is_empty() { ": nothing yet" } else { "" }
        ));
        let mut rows = Vec::new();
        for repo in &repositories {
            let weights = repo.manifest.files.iter().filter(|(file, _)| {
                (file.ends_with(".gguf") || file.ends_with(".safetensors"))
                    && repo.folder.join(file).exists()
            });
            rows.extend(weights.map(|(file, stored)| {
                row![printable(repo.name()), printable(file), bytes(stored.bytes)]
            }));
        }
        page.table("<<>", &rows);
        if !elsewhere.is_empty() {
            page.paragraph("In the Hugging Face cache and Ollama's store, and used from there");
            let row = |found: &elsewhere::Listed| {
                row![clipped(&found.model, 44), clipped(&found.file, 42), bytes(found.bytes)]
            };
            page.table("<<>", &elsewhere.iter().map(row).collect::<Vec<_>>());
        }
        page.into_text()
    })
}

fn write_catalog(page: &mut Page) {
    let mut rows = vec![row!["model", "here", "memory", "download", "licence", "THOR", ""]];
    rows.extend(catalog::entries().iter().map(|entry| {
        let thor = entry.thor.as_ref().map_or("-".to_owned(), |thor| {
            format!(
                "{:.1} / {:.1} / {:.1}",
                thor.balanced_ots, thor.critical_miss_rate, thor.false_review_load
            )
        });
        let remark = match (entry.smoke_test, entry.verified) {
            (true, _) => "too small to rely on",
            (false, false) => "unverified",
            (false, true) => "",
        };
        let memory = format!("{} GB", entry.memory_gb);
        let download = format!("{} GB", entry.download_gb);
        let is_here = Spec::parse(&entry.full_name())
            .and_then(|spec| Places::of(&spec))
            .is_ok_and(|places| places.can_give(&entry.quantization));
        row![
            entry.full_name(),
            if is_here { "yes" } else { "no" },
            memory,
            download,
            entry.licence,
            thor,
            remark
        ]
    }));
    page.paragraph("Catalog");
    page.table("<<>><<<", &rows);
    page.paragraph(
        "THOR: the score / % of threats dismissed / % of harmless findings left for review in Nextron's benchmark (August \
         2026), for the model and not for the quantized file. Unverified: not yet downloaded and \
         run by this project.",
    );
    for entry in catalog::entries() {
        if let Some(measured) = &entry.measured {
            page.labelled(&format!("{:16}", entry.name), measured);
        }
    }
}

/// Returns the model's entry in the catalog, if it has one, and its repository in the store.
fn in_store(spec: &Spec) -> Result<(Option<&'static catalog::Entry>, Repository)> {
    let Source::Hub { repository, entry } = &spec.source else {
        bail!("{} is outside the store; `airgauge models fit` describes such a file", spec.name)
    };
    Ok((*entry, Store::from_environment()?.repository(repository)?))
}

pub fn show(spec: &Spec, output: Output) -> Result<()> {
    let (entry, Repository { folder, mut manifest }) = in_store(spec)?;
    manifest.files.retain(|file, _| folder.join(file).exists());
    let shown = json!({"catalog": entry, "folder": folder.to_string_lossy(), "store": manifest});
    output.print(&shown, || {
        let mut facts =
            vec![row!["Model", spec.full_name()], row!["Repository", manifest.repository]];
        if let Some(entry) = entry {
            facts.extend([
                row!["Licence", entry.licence],
                row!["Download", format!("{} GB", entry.download_gb)],
                row!["For a memory of", format!("{} GB", entry.memory_gb)],
                row!["Longest prompt", format!("{} tokens", entry.dimensions().context)],
            ]);
            if let Some(measured) = &entry.measured {
                facts.push(row!["Measured", measured]);
            }
        }
        if let Some(revision) = &manifest.revision {
            facts.push(row!["Revision", revision]);
        }
        let mut page = Page::default();
        page.facts(&facts);
        if manifest.files.is_empty() {
            page.paragraph(&format!(
                "It is not in the store. `airgauge models pull {}` downloads it.",
                spec.name
            ));
        } else {
            page.paragraph(&format!("In {}, with the start of each SHA-256", folder.display()));
        }
        let files = manifest.files.iter().map(|(file, stored)| {
            row![file, bytes(stored.bytes), crate::digest::short(&stored.sha256)]
        });
        page.table("<><", &Vec::from_iter(files));
        page.into_text()
    })
}

pub fn remove(spec: &Spec, output: Output) -> Result<()> {
    let (_, mut repo) = in_store(spec)?;
    ensure!(
        !repo.manifest.files.is_empty(),
        "{} is not in the store; see `airgauge models list`",
        spec.name
    );
    let removed = repo.remove(spec.quantization.as_deref())?;
    let freed: u64 = removed.values().sum();
    output.print(&json!({"removed": Vec::from_iter(removed.keys()), "bytes": freed}), || {
        format!(
            "Removed {} of {}, which frees {}\n",
            counted(removed.len(), "file"),
            spec.name,
            bytes(freed)
        )
    })
}

#[derive(Serialize)]
struct Checked {
    repository: String,
    file: String,
    ok: bool,
    problem: Option<String>,
}

pub fn verify(model: Option<&str>, output: Output) -> Result<Outcome> {
    let store = Store::from_environment()?;
    let (repositories, faults) = match model.map(Spec::parse).transpose()? {
        None => store.repositories()?,
        Some(Spec { source: Source::Hub { repository, .. }, .. }) => {
            (vec![store.repository(&repository)?], Vec::new())
        }
        Some(spec) => {
            bail!("{} is outside the store, which has no digest to check it against", spec.name)
        }
    };
    let check = |repo: &Repository, file: &String| {
        let problem = repo.verify(file).err().map(|error| format!("{error:#}"));
        Checked {
            repository: repo.manifest.repository.clone(),
            file: file.clone(),
            ok: problem.is_none(),
            problem,
        }
    };
    let damaged = |fault| Checked {
        repository: String::new(),
        file: "manifest.json".to_owned(),
        ok: false,
        problem: Some(fault),
    };
    let mut checked = Vec::from_iter(faults.into_iter().map(damaged));
    for repo in &repositories {
        // Deleting a derived file is how its space is taken back.
        let is_expected = |file: &&String| {
            repo.manifest.files[*file].derived.is_none() || repo.folder.join(file).exists()
        };
        checked
            .extend(repo.manifest.files.keys().filter(is_expected).map(|file| check(repo, file)));
    }
    ensure!(!checked.is_empty(), "there is nothing to verify in {}", store.home.display());
    let ok = checked.iter().all(|file| file.ok);
    output.print(&json!({"ok": ok, "files": checked}), || {
        let line = |file: &Checked| match &file.problem {
            None => format!("ok      {}/{}", file.repository, file.file),
            Some(problem) => format!("FAILED  {problem}"),
        };
        checked.iter().map(|file| printable(&line(file)) + "\n").collect()
    })?;
    Ok(Outcome::success_if(ok))
}
