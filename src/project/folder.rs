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

/// These folders are never entered, unless Git tracks what is in them.
const FOREIGN_FOLDERS: [&str; 4] = [".git", ".hg", ".svn", "node_modules"];
const ANSWERS: &str = "may hold the answers";
const VENDORED: &str = "vendored";

/// What of a folder is to be audited.
#[derive(Clone, Debug, Default)]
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

/// What is done with one file or folder.
enum Decision {
    Code(String),
    /// The file is left out, unless a glob asks for it.
    Noise(&'static str),
    Barred(&'static str),
    Gap(String),
    Unchanged,
    Unchosen(&'static str),
}

/// The files that one `--include` glob matches.
#[derive(Clone, Default)]
struct GlobMatches {
    paths: Vec<PathBuf>,
    /// Whether any of the files is code, and not noise.
    has_code: bool,
}

struct Reader<'a> {
    /// The folder at which paths start.
    root: &'a Path,
    /// The project's folder, relative to `root`. It is empty, or ends with `/`.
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
    let root = if choice.stands_alone { &folder } else { repository.unwrap_or(&folder) };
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
    let (mut decisions, deleted) = reader.list(&folder, repository.is_some());
    reader.decide(&mut decisions)?;
    let mut project = reader.assemble(name, decisions, deleted)?;
    project.tree = project.tree.placed(root, &folder);
    ensure!(
        !project.files.is_empty() || project.base.is_some(),
        "it has no file to audit; {} were left out",
        project.left_out.len()
    );
    Ok(project)
}

/// The decision for each path, in the order of a walk. `None` is a file that is yet to be read.
type Decisions = BTreeMap<PathBuf, Option<Decision>>;

impl Reader<'_> {
    fn name(&self, path: &Path) -> String {
        Files::path_in(self.root, path)
    }

    /// Lists the project's files, and separately the files that the change deletes.
    fn list(&self, folder: &Path, in_repository: bool) -> (Decisions, Vec<String>) {
        let mut decisions = walk(folder, in_repository);
        // A download of a repository has its list of submodules, and no history.
        let declared = if in_repository { BTreeMap::new() } else { declared_submodules(folder) };
        for (name, kind) in self.tracked.iter().chain(&declared) {
            if !name.starts_with(&self.folder) || name.split('/').any(|part| part == "..") {
                continue;
            }
            let path = self.root.join(name);
            let is_empty = || fs::read_dir(&path).map_or(true, |mut all| all.next().is_none());
            let decision = match (kind, path.symlink_metadata().map_err(|error| error.kind())) {
                (Tracked::Submodule, _) if is_empty() => {
                    Some(Decision::Gap("a submodule that is not checked out".to_owned()))
                }
                (Tracked::Sparse, Err(_)) => Some(Decision::Gap("not checked out".to_owned())),
                (_, Err(std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory)) => {
                    continue;
                }
                (_, Ok(entry)) if entry.is_dir() => continue,
                _ => None,
            };
            decisions.insert(path, decision);
        }
        let is_gone = |name: &&String| {
            name.starts_with(&self.folder)
                && self.tracked.get(*name).is_none_or(|kind| *kind == Tracked::File)
                && self.root.join(name).symlink_metadata().is_err()
        };
        (decisions, self.base.iter().flat_map(Base::paths).filter(is_gone).cloned().collect())
    }

    fn decide(&self, decisions: &mut Decisions) -> Result<()> {
        let compile =
            |globs: &[String]| globs.iter().map(|glob| matcher(glob)).collect::<Result<Vec<_>>>();
        let include = compile(&self.choice.include)?;
        let exclude = compile(&self.choice.exclude)?;
        let matches = |glob: &Gitignore, name: &str, is_folder| {
            [name, &name[self.folder.len()..]]
                .iter()
                .any(|name| glob.matched_path_or_any_parents(name, is_folder).is_ignore())
        };
        let mut matched = vec![GlobMatches::default(); include.len()];
        let mut bytes = 0;
        for (path, decision) in decisions.iter_mut() {
            let name = self.name(path);
            let is_folder = path.is_dir();
            let including = Vec::from_iter(
                (0..include.len()).filter(|glob| matches(&include[*glob], &name, is_folder)),
            );
            let decided = match decision.take() {
                _ if exclude.iter().any(|glob| matches(glob, &name, is_folder)) => {
                    Decision::Unchosen("named by --exclude")
                }
                // A folder that cannot be read may hold what a glob asks for.
                Some(gap @ Decision::Gap(_)) if is_folder && !self.is_kept_submodule(&name) => gap,
                _ if including.is_empty() && !include.is_empty() => {
                    Decision::Unchosen("not named by --include")
                }
                _ if self.is_kept_submodule(&name) => Decision::Unchanged,
                Some(known) => known,
                None => self.read_file(path, &name, false),
            };
            for glob in including {
                matched[glob].paths.push(path.clone());
                matched[glob].has_code |= match decided {
                    Decision::Unchanged => {
                        noise::vendored_folder(&name[self.folder.len()..]).is_none()
                    }
                    _ => matches!(decided, Decision::Code(_)),
                };
            }
            if let Decision::Code(text) = &decided {
                bytes += text.len();
            }
            ensure!(
                bytes <= MAX_PROJECT_BYTES,
                "it has over 256 MiB of code; choose less with --include or --exclude"
            );
            *decision = Some(decided);
        }
        for (glob, GlobMatches { paths, has_code }) in self.choice.include.iter().zip(matched) {
            ensure!(!paths.is_empty(), "--include {glob:?} matches no file");
            if has_code {
                continue;
            }
            // A glob that matches no code asks for the noise that it matches.
            for path in paths {
                if let Some(Decision::Noise(_)) = decisions[&path] {
                    let decision = self.read_file(&path, &self.name(&path), true);
                    decisions.insert(path, Some(decision));
                }
            }
        }
        Ok(())
    }

    fn is_kept_submodule(&self, name: &str) -> bool {
        self.base.as_ref().is_some_and(|base| base.keeps_submodule_of(name))
    }

    fn read_file(&self, path: &Path, name: &str, takes_noise: bool) -> Decision {
        let unreadable = |error: std::io::Error| Decision::Gap(format!("cannot be read: {error}"));
        self.try_file(path, name, takes_noise).unwrap_or_else(unreadable)
    }

    fn try_file(&self, path: &Path, name: &str, takes_noise: bool) -> std::io::Result<Decision> {
        let metadata = path.symlink_metadata()?;
        // Git may track a file whose folder has since become a link.
        if metadata.is_symlink() || path.canonicalize()? != path {
            return Ok(Decision::Barred("a link"));
        }
        if !metadata.is_file() {
            return Ok(Decision::Barred("not a regular file"));
        }
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let is_whole = metadata.len() <= MAX_FILE_BYTES;
        if is_whole && self.base.as_ref().is_some_and(|base| base.has_the_same(name, &bytes)) {
            return Ok(Decision::Unchanged);
        }

        let is_in_run =
            ["writer.lock", "run.json"].iter().all(|file| path.with_file_name(file).exists())
                && [".json", ".jsonl", ".csv", ".lock", "SHA256SUMS", ".minisig"]
                    .iter()
                    .any(|ending| name.ends_with(ending));
        if self.choice.hidden.iter().any(|hidden| path.starts_with(hidden)) || is_in_run {
            return Ok(Decision::Barred(ANSWERS));
        }
        if !noise::is_source(name) && secrets::is_secret(path) {
            let is_tracked = self.tracked.contains_key(name);
            return Ok(Decision::Barred(if is_tracked { TRACKED_SECRET } else { "holds secrets" }));
        }
        if noise::is_binary(name, &bytes) {
            return Ok(Decision::Barred("binary"));
        }
        if !takes_noise && noise::vendored_folder(&name[self.folder.len()..]).is_some() {
            return Ok(Decision::Noise(VENDORED));
        }
        let text = text_of(&bytes);
        Ok(match noise::why(name, &text) {
            _ if noise::holds_answers(name, &text) => Decision::Barred(ANSWERS),
            Some(why) if !takes_noise && !self.was_code(name) => Decision::Noise(why),
            _ if !is_whole => Decision::Gap("over 16 MiB".to_owned()),
            _ if text.trim().is_empty() => Decision::Barred("empty"),
            _ => Decision::Code(text),
        })
    }

    /// Whether the file counted as code before the change. A change must not hide a file by calling
    /// it generated.
    fn was_code(&self, name: &str) -> bool {
        let before = self.base.as_ref().and_then(|base| base.bytes(name).ok()?);
        before.is_some_and(|bytes| noise::why(name, &text_of(&bytes)).is_none())
    }

    fn assemble(
        &self,
        name: String,
        decisions: Decisions,
        deleted: Vec<String>,
    ) -> Result<Project> {
        let mut project = Project { name, ..Project::default() };
        let mut scopes =
            BTreeMap::from_iter(self.tracked.keys().map(|path| (path.clone(), Scope::Outside)));
        let mut gone = Vec::new();
        if let Some(base) = &self.base {
            for path in &deleted {
                scopes.remove(path);
                let bytes = base.bytes(path).ok().flatten().unwrap_or_default();
                gone.push((path.clone(), text_of(&bytes)));
            }
        }
        let entry = |path: &str, why: &str, is_gap| LeftOut {
            project: project.name.clone(),
            path: path.to_owned(),
            why: why.to_owned(),
            is_gap,
        };
        let mut left_out = BTreeSet::new();
        let mut renamed = BTreeSet::new();
        for (path, decision) in decisions {
            let is_folder = path.is_dir();
            let path = self.name(&path);
            let mut leave = |path: &str, why: &str, is_gap, scope| {
                left_out.insert(entry(path, why, is_gap));
                scope
            };
            let vendored = noise::vendored_folder(&path[self.folder.len()..]);
            let scope = match (decision.expect("each is decided"), &self.base) {
                (Decision::Code(text), None) => {
                    project.files.push(Excerpt::whole(path.clone(), text));
                    Scope::Audited
                }
                (Decision::Code(text), Some(base)) => {
                    let before = base.bytes(&path)?.map(|bytes| text_of(&bytes)).or_else(|| {
                        let (was, text) = &gone[change::renamed_from(&text, &gone)?];
                        renamed.insert(was.clone());
                        // A file that was moved out of what is never audited counts as all new.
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
                (Decision::Unchanged, _) | (Decision::Unchosen(_), Some(_)) => Scope::Outside,
                (Decision::Unchosen(why), None) => leave(&path, why, false, Scope::Outside),
                (Decision::Gap(why), _) => leave(&path, &why, true, Scope::LeftOut),
                (Decision::Noise(VENDORED), _) if let Some(folder) = vendored => {
                    leave(&format!("{}{folder}", self.folder), VENDORED, false, Scope::LeftOut)
                }
                (Decision::Noise(why) | Decision::Barred(why), _) => {
                    leave(&path, why, false, Scope::LeftOut)
                }
            };
            if !is_folder {
                scopes.insert(path, scope);
            }
        }
        let deleted = deleted.into_iter().filter(|path| !renamed.contains(path));
        left_out.extend(deleted.map(|path| entry(&path, DELETED, false)));
        project.left_out = left_out.into_iter().collect();
        project.tree = Files::new(&project.name, scopes);
        project.base = self.base.as_ref().map(|base| base.commit.clone());
        Ok(project)
    }
}

/// The submodules that a folder's `.gitmodules` lists, by path.
fn declared_submodules(folder: &Path) -> BTreeMap<String, Tracked> {
    let text = read_text(&folder.join(".gitmodules"), 1).unwrap_or_default();
    text.lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(key, _)| key.trim() == "path")
        .map(|(_, path)| (path.trim().to_owned(), Tracked::Submodule))
        .collect()
}

/// Compiles a glob that is written as in `.gitignore`.
fn matcher(glob: &str) -> Result<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    let plain = glob.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(glob);
    Ok(builder.add_line(None, plain).with_context(|| format!("{glob:?} is no glob"))?.build()?)
}

/// The files that no rule ignores, and what was passed over in each folder that was entered.
fn walk(folder: &Path, in_repository: bool) -> Decisions {
    let is_foreign = |path: &Path| FOREIGN_FOLDERS.iter().any(|name| path.ends_with(name));
    let mut walk = WalkBuilder::new(folder);
    // The user's own global rules would make two machines audit different files.
    walk.hidden(false).git_global(false).ignore(!in_repository);
    walk.parents(in_repository).require_git(in_repository);
    walk.filter_entry(move |entry| entry.depth() == 0 || !is_foreign(entry.path()));
    // A folder that cannot be read gets its error below.
    let entries = Vec::from_iter(walk.build().flatten());
    let kept = BTreeSet::from_iter(entries.iter().map(ignore::DirEntry::path));
    let mut decisions = Decisions::new();
    for entry in &entries {
        if !entry.file_type().is_some_and(|kind| kind.is_dir()) {
            decisions.insert(entry.path().to_owned(), None);
            continue;
        }
        let children = fs::read_dir(entry.path()).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        match children {
            Ok(children) => {
                for child in children.iter().map(fs::DirEntry::path) {
                    let why =
                        if is_foreign(&child) { "dependencies or history" } else { "ignored" };
                    if !kept.contains(&*child) && !child.ends_with(".git") {
                        decisions.insert(child, Some(Decision::Barred(why)));
                    }
                }
            }
            Err(error) => {
                let gap = Decision::Gap(format!("cannot be read: {error}"));
                decisions.insert(entry.path().to_owned(), Some(gap));
            }
        }
    }
    decisions
}
