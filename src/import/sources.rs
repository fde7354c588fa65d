//! Loads the bundled descriptions in `importers/`, and the user's own.
//!
//! Stored labels join on ids, so a released description keeps its `id_prefix` and its `hook`.

use std::{
    path::Path,
    sync::{Arc, LazyLock},
};

use include_dir::{Dir, include_dir};

use super::{description::Description, levels::Levels};
use crate::read::{Error, read_text};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/importers");

/// Lists to which a description adds when it extends another. Its tables add too, and all else replaces.
const ADDED_TO: [&str; 3] = ["analysts", "lookalikes", "evidence"];

pub static SOURCES: LazyLock<Vec<Arc<Description>>> = LazyLock::new(|| {
    let keys = FILES.files().filter_map(|file| file.path().file_stem()?.to_str());
    let read = |key| {
        let description = parse(key, text_of(key).unwrap_or_default());
        Arc::new(description.unwrap_or_else(|cause| panic!("importers/{key}.toml: {cause}")))
    };
    let mut sources = Vec::from_iter(keys.map(read));
    sources.sort_by(|one, other| one.key.cmp(&other.key));
    sources
});

pub static GENERIC: LazyLock<Arc<Description>> =
    LazyLock::new(|| Arc::new(bundled("generic").expect("it is bundled").plain()));

pub static WRAPPER: LazyLock<&Description> =
    LazyLock::new(|| bundled("wrapper").expect("it is bundled"));

pub fn bundled(key: &str) -> Option<&'static Arc<Description>> {
    SOURCES.iter().find(|source| source.key.eq_ignore_ascii_case(key.trim()))
}

pub fn is_the_users(source: &Description) -> bool {
    bundled(&source.key).is_none()
}

fn text_of(key: &str) -> Option<&'static str> {
    FILES.get_file(format!("{key}.toml"))?.contents_utf8()
}

/// Opens the bundled description of this name, or else the file at this path.
pub fn open(name: &Path) -> Result<Arc<Description>, Error> {
    if let Some(known) = bundled(&name.to_string_lossy()) {
        return Ok(known.clone());
    }
    let text = read_text(name, 1).map_err(|error| {
        Error::in_file(name, format!("{error}. --importer takes a TOML file, or one of {}", keys()))
    })?;
    let path = std::path::absolute(name).map_err(|error| Error::in_file(name, error))?;
    parse(&path.to_string_lossy(), &text).map(Arc::new).map_err(|cause| Error::in_file(name, cause))
}

fn keys() -> String {
    let is_source = |source: &&Arc<Description>| !source.signs.is_empty() || source.is_of_logs();
    Vec::from_iter(SOURCES.iter().filter(is_source).map(|source| &*source.key)).join(", ")
}

fn parse(key: &str, text: &str) -> Result<Description, String> {
    // The text is parsed by itself first, so that an error names its line.
    let mut description: Description = toml::from_str(text).map_err(|error| error.to_string())?;
    if description.extends.is_some() {
        description =
            extended(text)?.try_into().map_err(|error: toml::de::Error| error.to_string())?;
    }
    if description.name.trim().is_empty() {
        return Err("it needs a name, such as name = \"Acme\"".to_owned());
    }
    description.key = key.to_owned();
    description.text = text.to_owned();
    Ok(description)
}

fn extended(text: &str) -> Result<toml::Table, String> {
    use toml::Value::{Array, Table};

    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| error.to_string())?;
    let Some(base) = table.get("extends").and_then(toml::Value::as_str) else { return Ok(table) };
    let unknown = || format!("it extends {base:?}, and no bundled importer has that name");
    let mut whole = extended(text_of(base).ok_or_else(unknown)?)?;
    let items = |value| if let Array(items) = value { items } else { vec![value] };
    for (key, value) in table {
        let merged = match (whole.remove(&key), value) {
            (Some(Table(base)), Table(added)) => Table(base.into_iter().chain(added).collect()),
            (Some(base), added) if ADDED_TO.contains(&&*key) => {
                Array([items(base), items(added)].concat())
            }
            (_, replacement) => replacement,
        };
        whole.insert(key, merged);
    }
    Ok(whole)
}

/// A table of levels as the user wrote it, or the scale of the source that it names.
pub fn parse_levels(text: &str) -> Result<Levels, String> {
    match bundled(text) {
        Some(source) if !source.levels.is_empty() => Ok(source.levels.clone()),
        _ => text.parse(),
    }
}
