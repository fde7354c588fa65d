//! Names that tell several runs of one model apart.

use serde_json::{Value, json};

use super::Entry;

/// By how they were asked or, where that is the same too, by their paths.
pub fn set_apart(entries: &mut [Entry]) {
    let asked: Vec<_> = entries.iter().map(how_asked).collect();
    rename_namesakes(entries, |entry, place, namesakes| {
        let differs = |word: &&String| namesakes.iter().any(|other| !asked[*other].contains(word));
        let own: Vec<_> = asked[place].iter().filter(differs).map(String::as_str).collect();
        match own.is_empty() {
            true => entry.name.clone(),
            false => format!("{} ({})", entry.name, own.join(", ")),
        }
    });
    rename_namesakes(entries, |entry, _, _| format!("{} in {}", entry.name, entry.path));
}

/// `rename` gets an entry, its place, and the places of all that have its name.
fn rename_namesakes(entries: &mut [Entry], rename: impl Fn(&Entry, usize, &[usize]) -> String) {
    let names: Vec<String> = entries.iter().map(|entry| entry.name.clone()).collect();
    for (place, entry) in entries.iter_mut().enumerate() {
        let namesakes: Vec<_> =
            (0..names.len()).filter(|other| names[*other] == names[place]).collect();
        if namesakes.len() > 1 {
            entry.name = rename(entry, place, &namesakes);
        }
    }
}

fn how_asked(entry: &Entry) -> Vec<String> {
    let settings = json!(entry.identity().settings);
    let settings = settings.as_object().into_iter().flatten().map(|(key, value)| match value {
        Value::Null => format!("{key}=none"),
        Value::String(text) => format!("{key}={text}"),
        other => format!("{key}={other}"),
    });
    [entry.facts().prompt.clone(), entry.identity().engine.clone()]
        .into_iter()
        .chain(settings)
        .collect()
}
