//! The bundled projects.

use std::path::Path;

use include_dir::{Dir, include_dir};

use super::{Excerpt, Files, Project, Reference, STARTER, Scope, Targets, text_of};
use crate::read::{Error, Input};

pub const REFERENCE: &str = include_str!("../../fixtures/audit-starter/reference.jsonl");

static PROJECTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/audit-starter/projects");

pub fn folders() -> impl Iterator<Item = &'static Dir<'static>> {
    PROJECTS.dirs()
}

pub fn project(name: String, root: &Dir<'static>) -> Project {
    let mut project = Project { name, ..Project::default() };
    let mut folders = vec![root];
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        for file in folder.files() {
            let path: Vec<_> =
                file.path().iter().skip(1).map(|part| part.to_string_lossy()).collect();
            project.files.push(Excerpt::whole(path.join("/"), text_of(file.contents())));
        }
    }
    // The files are sorted as those of a folder on the disk are.
    project.files.sort_by(|one, other| Path::new(&one.path).cmp(Path::new(&other.path)));
    let paths = project.files.iter().map(|file| (file.path.clone(), Scope::Audited));
    project.tree = Files::new(&project.name, paths);
    project
}

pub fn reference(project: &Targets) -> Result<Reference, Error> {
    let name = Path::new(STARTER);
    let whole = Reference::of_input(&Input::bundled(name, REFERENCE), project)?;
    let narrowed = whole
        .narrowed_to(&Vec::from_iter(project.names()))
        .map_err(|cause| Error::in_file(name, cause))?;
    Ok(Reference {
        notes: vec![format!("The projects of {STARTER} are synthetic and model-labelled.")],
        ..narrowed
    })
}
