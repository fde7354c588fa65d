//! Reads a project from the disk: what Git tracks or does not ignore, less what is not worth auditing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use ignore::{
    WalkBuilder,
    gitignore::{Gitignore, GitignoreBuilder},
};

use super::{
    Excerpt, Files, LeftOut, Project, Scope, change,
    code::{DELETED, TRACKED_SECRET},
    git::{self, Base, Tracked},
    noise, repository_of, secrets, text_of,
};
use crate::read::{Error, read_text};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_PROJECT_BYTES: usize = 256 << 20;

/// Never entered, unless Git tracks what is in them.
const NOT_THE_PROJECTS: [&str; 4] = [".git", ".hg", ".svn", "node_modules"];
const ANSWERS: &str = "may hold the answers";
const VENDORED: &str = "vendored";

/// What of a folder is to be audited.
#[derive(Clone, Default)]
pub struct Choice {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    /// The branch or commit since which the change is wanted.
    pub diff: Option<String>,
    /// Files and folders that hold answers, by their canonical paths.
    pub hidden: Vec<PathBuf>,
    /// Whether paths start at the folder even inside a repository, as VulnBench's do.
    pub stands_alone: bool,
}

enum Fate {
    Code(String),
    /// Left out, unless a glob asks for it.
    Noise(&'static str),
    Barred(&'static str),
    Gap(String),
    Unchanged,
    Unchosen(&'static str),
}

struct Reader<'a> {
    /// Where paths start.
    root: &'a Path,
    /// The project's folder, from there. It is empty, or ends with `/`.
    folder: String,
    choice: &'a Choice,
    tracked: BTreeMap<String, Tracked>,
    base: Option<Base>,
}

impl Project {
    pub fn read(name: String, folder: &Path, choice: &Choice) -> Result<Self, Error> {
        read(name, folder, choice).map_err(|error| Error::in_file(folder, format!("{error:#}")))
    }
}

fn read(name: String, folder: &Path, choice: &Choice) -> Result<Project> {
    let folder = folder.canonicalize()?;
    let repository = repository_of(&folder);
    let root = repository.filter(|_| !choice.stands_alone).unwrap_or(&folder);
    let tracked = repository.filter(|repository| *repository == root).map(git::tracked).transpose();
    let base = choice
        .diff
        .as_ref()
        .map(|base| Base::open(repository.context("--diff needs a Git checkout")?, base));
    let reader = Reader {
        folder: Files::default().placed(root, &folder).folder,
        tracked: tracked.context("cannot read its Git repository")?.unwrap_or_default(),
        base: base.transpose()?,
        root,
        choice,
    };
    let (mut fates, deleted) = reader.list(&folder, repository.is_some());
    reader.decide(&mut fates)?;
    let mut project = reader.assemble(name, fates, deleted)?;
    project.tree = project.tree.placed(root, &folder);
    ensure!(
        !project.files.is_empty() || project.base.is_some(),
        "it has no file to audit; {} were left out",
        project.left_out.len()
    );
    Ok(project)
}

/// By path, in the order of a walk. `None` is a file that is yet to be read.
type Fates = BTreeMap<PathBuf, Option<Fate>>;

impl Reader<'_> {
    fn name(&self, path: &Path) -> String {
        Files::path_in(self.root, path)
    }

    /// Also gives the files that the change deletes.
    fn list(&self, folder: &Path, in_repository: bool) -> (Fates, Vec<String>) {
        let mut fates = walk(folder, in_repository);
        let mut declared = BTreeMap::new();
        // A download of a repository has its list of submodules, and no history.
        let modules = read_text(&folder.join(".gitmodules"), 1).ok().filter(|_| !in_repository);
        for (key, path) in
            modules.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once('='))
        {
            declared.extend(
                (key.trim() == "path").then(|| (path.trim().to_owned(), Tracked::Submodule)),
            );
        }
        for (name, kind) in self.tracked.iter().chain(&declared) {
            if !name.starts_with(&self.folder) || name.split('/').any(|part| part == "..") {
                continue;
            }
            let path = self.root.join(name);
            let is_empty = || fs::read_dir(&path).map_or(true, |mut all| all.next().is_none());
            let fate = match (kind, path.symlink_metadata().map_err(|error| error.kind())) {
                (Tracked::Submodule, _) if is_empty() => {
                    Some(Fate::Gap("a submodule that is not checked out".to_owned()))
                }
                (Tracked::Sparse, Err(_)) => Some(Fate::Gap("not checked out".to_owned())),
                (_, Err(std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory)) => {
                    continue;
                }
                (_, Ok(entry)) if entry.is_dir() => continue,
                _ => None,
            };
            fates.insert(path, fate);
        }
        let is_gone = |name: &&String| {
            name.starts_with(&self.folder)
                && self.tracked.get(*name).is_none_or(|kind| *kind == Tracked::File)
                && self.root.join(name).symlink_metadata().is_err()
        };
        (fates, self.base.iter().flat_map(Base::paths).filter(is_gone).cloned().collect())
    }

    fn decide(&self, fates: &mut Fates) -> Result<()> {
        let [include, exclude] = [&self.choice.include, &self.choice.exclude]
            .map(|globs| globs.iter().map(|glob| matcher(glob)).collect::<Result<Vec<_>>>());
        let (include, exclude) = (include?, exclude?);
        let matches = |glob: &Gitignore, name: &str, is_folder| {
            [name, &name[self.folder.len()..]]
                .iter()
                .any(|name| glob.matched_path_or_any_parents(name, is_folder).is_ignore())
        };
        // For each glob, the files that it matches, and whether any of them is not noise.
        let mut matched = vec![(Vec::new(), false); include.len()];
        let mut bytes = 0;
        for (path, fate) in fates.iter_mut() {
            let (name, is_folder) = (self.name(path), path.is_dir());
            let including = Vec::from_iter(
                (0..include.len()).filter(|glob| matches(&include[*glob], &name, is_folder)),
            );
            let decided = match fate.take() {
                _ if exclude.iter().any(|glob| matches(glob, &name, is_folder)) => {
                    Fate::Unchosen("named by --exclude")
                }
                // A folder that cannot be read may hold what a glob asks for.
                Some(gap @ Fate::Gap(_)) if is_folder && !self.is_kept_submodule(&name) => gap,
                _ if including.is_empty() && !include.is_empty() => {
                    Fate::Unchosen("not named by --include")
                }
                _ if self.is_kept_submodule(&name) => Fate::Unchanged,
                Some(known) => known,
                None => self.read_file(path, &name, false),
            };
            for glob in including {
                matched[glob].0.push(path.clone());
                matched[glob].1 |= match decided {
                    Fate::Unchanged => noise::vendored_folder(&name[self.folder.len()..]).is_none(),
                    _ => matches!(decided, Fate::Code(_)),
                };
            }
            bytes += if let Fate::Code(text) = &decided { text.len() } else { 0 };
            ensure!(
                bytes <= MAX_PROJECT_BYTES,
                "it has over 256 MiB of code; choose less with --include or --exclude"
            );
            *fate = Some(decided);
        }
        for (glob, (paths, has_code)) in self.choice.include.iter().zip(matched) {
            ensure!(!paths.is_empty(), "--include {glob:?} matches no file");
            for path in paths.into_iter().filter(|_| !has_code) {
                if let Some(Fate::Noise(_)) = fates[&path] {
                    let fate = self.read_file(&path, &self.name(&path), true);
                    fates.insert(path, Some(fate));
                }
            }
        }
        Ok(())
    }

    fn is_kept_submodule(&self, name: &str) -> bool {
        self.base.as_ref().is_some_and(|base| base.keeps_submodule_of(name))
    }

    fn read_file(&self, path: &Path, name: &str, takes_noise: bool) -> Fate {
        let unreadable = |error: std::io::Error| Fate::Gap(format!("cannot be read: {error}"));
        self.try_file(path, name, takes_noise).unwrap_or_else(unreadable)
    }

    fn try_file(&self, path: &Path, name: &str, takes_noise: bool) -> std::io::Result<Fate> {
        let metadata = path.symlink_metadata()?;
        // Git may track a file whose folder has since become a link.
        if metadata.is_symlink() || path.canonicalize()? != path {
            return Ok(Fate::Barred("a link"));
        }
        if !metadata.is_file() {
            return Ok(Fate::Barred("not a regular file"));
        }
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let is_whole = metadata.len() <= MAX_FILE_BYTES;
        if is_whole && self.base.as_ref().is_some_and(|base| base.has_the_same(name, &bytes)) {
            return Ok(Fate::Unchanged);
        }

        let is_in_run =
            ["writer.lock", "run.json"].iter().all(|own| path.with_file_name(own).exists())
                && [".json", ".jsonl", ".csv", ".lock", "SHA256SUMS", ".minisig"]
                    .iter()
                    .any(|ending| name.ends_with(ending));
        if self.choice.hidden.iter().any(|hidden| path.starts_with(hidden)) || is_in_run {
            return Ok(Fate::Barred(ANSWERS));
        }
        if !noise::is_source(name) && secrets::is_secret(path) {
            let is_tracked = self.tracked.contains_key(name);
            return Ok(Fate::Barred(if is_tracked { TRACKED_SECRET } else { "holds secrets" }));
        }
        if noise::is_binary(name, &bytes) {
            return Ok(Fate::Barred("binary"));
        }
        if !takes_noise && noise::vendored_folder(&name[self.folder.len()..]).is_some() {
            return Ok(Fate::Noise(VENDORED));
        }
        let text = text_of(&bytes);
        Ok(match noise::why(name, &text) {
            _ if noise::holds_answers(name, &text) => Fate::Barred(ANSWERS),
            Some(why) if !takes_noise && !self.was_code(name) => Fate::Noise(why),
            _ if !is_whole => Fate::Gap("over 16 MiB".to_owned()),
            _ if text.trim().is_empty() => Fate::Barred("empty"),
            _ => Fate::Code(text),
        })
    }

    /// A change must not hide a file by calling it generated.
    fn was_code(&self, name: &str) -> bool {
        let before = self.base.as_ref().and_then(|base| base.bytes(name).ok()?);
        before.is_some_and(|bytes| noise::why(name, &text_of(&bytes)).is_none())
    }

    fn assemble(&self, name: String, fates: Fates, deleted: Vec<String>) -> Result<Project> {
        let mut project = Project { name, ..Project::default() };
        let mut scopes =
            BTreeMap::from_iter(self.tracked.keys().map(|path| (path.clone(), Scope::Outside)));
        let (mut left_out, mut gone) = (BTreeSet::new(), Vec::new());
        for (base, path) in
            self.base.iter().flat_map(|base| deleted.iter().map(move |path| (base, path)))
        {
            scopes.remove(path);
            gone.push((
                path.clone(),
                text_of(&base.bytes(path).ok().flatten().unwrap_or_default()),
            ));
        }
        let mut renamed = BTreeSet::new();
        for (path, fate) in fates {
            let (path, is_folder) = (self.name(&path), path.is_dir());
            let mut leave = |path: &str, why: &str, is_gap, scope| {
                left_out.insert((path.to_owned(), why.to_owned(), is_gap));
                scope
            };
            let vendored = noise::vendored_folder(&path[self.folder.len()..]);
            let scope = match (fate.expect("each is decided"), &self.base) {
                (Fate::Code(text), None) => {
                    project.files.push(Excerpt::whole(path.clone(), text));
                    Scope::Audited
                }
                (Fate::Code(text), Some(base)) => {
                    let before = base.bytes(&path)?.map(|bytes| text_of(&bytes)).or_else(|| {
                        let (was, text) = &gone[change::renamed_from(&text, &gone)?];
                        renamed.insert(was.clone());
                        // Moved out of what was never audited, all of it is new.
                        let was_audited = noise::vendored_folder(was).is_none()
                            && noise::why(was, text).is_none();
                        (was_audited && noise::is_source(was) == noise::is_source(&path))
                            .then(|| text.clone())
                    });
                    let hunks = change::excerpts(
                        &before.unwrap_or_default(),
                        Excerpt::whole(path.clone(), text),
                    );
                    let scope = if hunks.is_empty() { Scope::Outside } else { Scope::Audited };
                    project.files.extend(hunks);
                    scope
                }
                (Fate::Unchanged, _) | (Fate::Unchosen(_), Some(_)) => Scope::Outside,
                (Fate::Unchosen(why), None) => leave(&path, why, false, Scope::Outside),
                (Fate::Gap(why), _) => leave(&path, &why, true, Scope::LeftOut),
                (Fate::Noise(VENDORED), _) if let Some(folder) = vendored => {
                    leave(&format!("{}{folder}", self.folder), VENDORED, false, Scope::LeftOut)
                }
                (Fate::Noise(why) | Fate::Barred(why), _) => {
                    leave(&path, why, false, Scope::LeftOut)
                }
            };
            scopes.extend((!is_folder).then_some((path, scope)));
        }
        let deleted = deleted.into_iter().filter(|path| !renamed.contains(path));
        left_out.extend(deleted.map(|path| (path, DELETED.to_owned(), false)));
        let of_project =
            |(path, why, is_gap)| LeftOut { project: project.name.clone(), path, why, is_gap };
        project.left_out = left_out.into_iter().map(of_project).collect();
        project.tree = Files::new(&project.name, scopes);
        project.base = self.base.as_ref().map(|base| base.commit.clone());
        Ok(project)
    }
}

/// A glob as `.gitignore` writes them.
fn matcher(glob: &str) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    let plain = glob.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(glob);
    Ok(builder.add_line(None, plain).with_context(|| format!("{glob:?} is no glob"))?.build()?)
}

/// The files that no rule ignores, and what was passed over in each folder that was entered.
fn walk(folder: &Path, in_repository: bool) -> Fates {
    let is_foreign = |path: &Path| NOT_THE_PROJECTS.iter().any(|name| path.ends_with(name));
    let mut walk = WalkBuilder::new(folder);
    // The user's own global rules would make two machines audit different files.
    walk.hidden(false).git_global(false).ignore(!in_repository);
    walk.parents(in_repository).require_git(in_repository);
    walk.filter_entry(move |entry| entry.depth() == 0 || !is_foreign(entry.path()));
    // A folder that cannot be read gets its error below.
    let entries = Vec::from_iter(walk.build().flatten());
    let kept = BTreeSet::from_iter(entries.iter().map(ignore::DirEntry::path));
    let mut fates = Fates::new();
    for entry in &entries {
        if !entry.file_type().is_some_and(|kind| kind.is_dir()) {
            fates.insert(entry.path().to_owned(), None);
            continue;
        }
        let children = fs::read_dir(entry.path()).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        match children {
            Ok(children) => {
                for child in children.iter().map(fs::DirEntry::path) {
                    let why =
                        if is_foreign(&child) { "dependencies or history" } else { "ignored" };
                    if !kept.contains(&*child) && !child.ends_with(".git") {
                        fates.insert(child, Some(Fate::Barred(why)));
                    }
                }
            }
            Err(error) => {
                let gap = Fate::Gap(format!("cannot be read: {error}"));
                fates.insert(entry.path().to_owned(), Some(gap));
            }
        }
    }
    fates
}
