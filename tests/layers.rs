//! A module uses only those before it in the table of `docs/development.md`, and no files import
//! each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

/// What holds or prepares a model, and so has no business with what is said of runs.
const BELOW_THE_RUN: [&str; 5] = ["model", "exchange", "engine", "decode", "task"];
const ABOUT_RUNS: [&str; 3] = ["analysis", "render", "report"];

/// The modules that the code names after `crate::`, alone or in a list.
fn modules_used(code: &str) -> Vec<&str> {
    let mut used = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut starts, mut depth) = (vec![0], 0);
        for (place, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth <= 0 {
                break;
            }
            starts.extend((depth == 1 && "{,".contains(character)).then_some(place + 1));
        }
        let name = |start: usize| {
            rest[start..]
                .trim_start()
                .split(|next: char| !next.is_alphanumeric() && next != '_')
                .next()
        };
        used.extend(starts.into_iter().filter_map(name).filter(|name| !name.is_empty()));
    }
    used
}

fn forbidden<'a>(layers: &[&str], module: &str, code: &'a str) -> Vec<&'a str> {
    let place = |name: &str| layers.iter().position(|layer| *layer == name);
    let own = place(module).unwrap_or_else(|| panic!("the table lacks {module}"));
    let is_forbidden = |used: &&str| {
        place(used).is_some_and(|used| used > own)
            || (BELOW_THE_RUN.contains(&module) && ABOUT_RUNS.contains(used))
    };
    let clap = (module != "cli" && code.contains("clap::")).then_some("clap");
    modules_used(code).into_iter().filter(is_forbidden).chain(clap).collect()
}

#[test]
fn no_module_uses_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/development.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2);
    let layers: Vec<_> =
        table.map_while(|row| row.strip_prefix("| `")?.split('`').next()).collect();

    let (mut checked, mut faults) = (0, Vec::new());
    for entry in walkdir::WalkDir::new(root.join("src")) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(root.join("src")).unwrap().with_extension("");
        let module = name.iter().next().unwrap_or_default().to_str().unwrap();
        let is_ours = path.extension().is_some_and(|ending| ending == "rs")
            && !["lib", "main", "testing", "fuzzing"].contains(&module)
            && name.iter().all(|part| part != "tests");
        if is_ours {
            // From the top of a module, `super` is the crate.
            let depth = name.iter().count() - usize::from(name.ends_with("mod"));
            let code = fs::read_to_string(&path).unwrap();
            let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code = code.replace(&"super::".repeat(depth), "crate::");
            let upward = forbidden(&layers, module, &code);
            faults.extend(upward.iter().map(|used| format!("{} uses {used}", name.display())));
            checked += 1;
        }
    }
    assert!(checked > 100 && faults.is_empty(), "{faults:#?}");
}

#[test]
fn an_upward_import_is_seen_however_it_is_written() {
    let layers = ["text", "record", "report", "engine", "cli"];
    let in_record = |code| forbidden(&layers, "record", code);
    assert_eq!(in_record("use crate::engine::Gpu;"), ["engine"]);
    assert_eq!(
        in_record("use crate::{\n text::{a, cli},\n report::{self, B},\n cli,\n};"),
        ["report", "cli"]
    );
    assert_eq!(in_record("f(crate::text::a(), crate::cli::b(), engine)"), ["cli"]);
    assert_eq!(in_record("#[derive(clap::Args)]"), ["clap"]);
    assert_eq!(forbidden(&layers, "engine", "use crate::{record, report};"), ["report"]);
}

/// The code of each file by the path of its module, such as `record::shared`.
type Files = BTreeMap<String, String>;

/// Every path that starts at `crate` or `super`. A list such as `a::{b, c}` gives one for each item.
fn paths_named(code: &str) -> Vec<String> {
    static INNERMOST_LIST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"((?:\w+::)+)\{([^{}]*)\}").unwrap());
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(?:crate|super)(?:::\w+)+").unwrap());
    let spread = |list: &regex::Captures| {
        let items = list[2].split(',').map(str::trim).filter(|item| !item.is_empty());
        Vec::from_iter(items.map(|item| format!("{}{item}", &list[1]))).join(",")
    };
    let mut code = code.to_owned();
    while INNERMOST_LIST.is_match(&code) {
        code = INNERMOST_LIST.replace_all(&code, spread).into_owned();
    }
    PATH.find_iter(&code).map(|path| path.as_str().to_owned()).collect()
}

/// The file that a path leads into from a module. A name that a module passes on counts as its own.
fn file_named(files: &Files, module: &str, path: &str) -> String {
    let mut place = Vec::from_iter(module.split("::"));
    for part in path.split("::") {
        match part {
            "crate" => place.clear(),
            "super" => place.truncate(place.len().saturating_sub(1)),
            _ if files.contains_key(&[&place[..], &[part]].concat().join("::")) => place.push(part),
            _ => break,
        }
    }
    place.join("::")
}

/// The files that a file imports, but for the modules around it and within it.
fn imports(files: &Files, module: &str) -> BTreeSet<String> {
    let holds = |outer: &str, inner: &str| format!("{inner}::").starts_with(&format!("{outer}::"));
    paths_named(&files[module])
        .iter()
        .map(|path| file_named(files, module, path))
        .filter(|used| files.contains_key(used) && !holds(used, module) && !holds(module, used))
        .collect()
}

/// The files whose imports lead back to themselves.
fn in_circles(files: &Files) -> Vec<&str> {
    let graph = BTreeMap::from_iter(files.keys().map(|module| (module, imports(files, module))));
    let leads_back = |start: &&String| {
        let (mut reached, mut ahead) = (BTreeSet::new(), vec![*start]);
        while let Some(module) = ahead.pop() {
            ahead.extend(graph[module].iter().filter(|used| reached.insert(*used)));
        }
        reached.contains(start)
    };
    files.keys().filter(leads_back).map(String::as_str).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Files::new();
    for entry in walkdir::WalkDir::new(&source) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap();
        if let Some(name) = name.strip_suffix(".rs")
            && name.split('/').all(|part| part != "tests")
        {
            let code = fs::read_to_string(&path).unwrap();
            let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
            files.insert(name.trim_end_matches("/mod").replace('/', "::"), code.to_owned());
        }
    }
    let circling = in_circles(&files);
    assert!(files.len() > 100 && circling.is_empty(), "{circling:#?}");
}

#[test]
fn a_circle_is_seen_however_it_is_written() {
    let files = [
        ("run", "use crate::run::spool::Spool;"),
        ("run::spool", "use super::{Options, lock::{self, Lock}};"),
        ("run::lock", "fn f() { crate::text::counted() }"),
        ("run::aside", "use super::spool::Spool;"),
        ("text", "use crate::{\n digest,\n run::{spool as queue},\n};"),
    ];
    let files = files.map(|(module, code)| (module.to_owned(), code.to_owned())).into();
    assert_eq!(in_circles(&files), ["run::lock", "run::spool", "text"]);
}
