//! Tells from a file's name whether it is a GGUF model, and in which quantization.

use super::gguf::split_shard_name;

/// Whether a file is a GGUF model. A projector, a matrix or a draft model is not, though its name
/// holds a quantization too. The list of their names is llama.cpp's.
pub(super) fn is_model(file: &str) -> bool {
    let file = file.rsplit(['/', '\\']).next().unwrap_or(file).to_lowercase();
    let helpers = ["mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"];
    file.ends_with(".gguf") && !helpers.iter().any(|helper| file.contains(helper))
}

/// The models among these files that are in this quantization, the shortest name first.
/// If any name ends in the quantization, names that only have it inside do not count.
pub(super) fn in_quantization<T>(
    files: impl IntoIterator<Item = T>,
    name: impl Fn(&T) -> &str,
    quantization: &str,
) -> Vec<T> {
    let mut matches = Vec::new();
    for file in files {
        if let Some(position) = position_in(name(&file), quantization) {
            matches.push((position, file));
        }
    }
    let best = matches.iter().map(|(position, _)| *position).max();
    matches.retain(|(position, _)| Some(*position) == best);
    matches.sort_by_key(|(_, file)| name(file).len());
    matches.into_iter().map(|(_, file)| file).collect()
}

/// Where a quantization stands in a file's name. The better match is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    Inside,
    AtEnd,
}

/// Finds the quantization as a whole word in the name of a model's file.
fn position_in(path: &str, quantization: &str) -> Option<Position> {
    let file = path.rsplit(['/', '\\']).next()?.to_uppercase();
    let stem = file.strip_suffix(".GGUF")?;
    if !is_model(&file) {
        return None;
    }
    let stem = split_shard_name(stem).map_or(stem, |(name, _)| name);
    let sides = stem
        .match_indices(quantization)
        .map(|(at, _)| (&stem[..at], &stem[at + quantization.len()..]));
    let is_whole = |(before, after): &(&str, &str)| {
        (before.is_empty() || before.ends_with(['-', '.', '_']))
            && (after.is_empty() || after.starts_with(['-', '.']))
    };
    sides
        .filter(is_whole)
        .map(|(_, after)| if after.is_empty() { Position::AtEnd } else { Position::Inside })
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantization_matches_whole_names_only() {
        let names_quantization =
            |file: &str, wanted| in_quantization([file], |file| file, wanted) == [file];
        assert!(names_quantization("gemma-4-31B_q4_0-it.gguf", "Q4_0"));
        assert_eq!(
            in_quantization(
                ["a-Q4_0-x.gguf", "a-UD-Q4_0.gguf", "a-Q4_0.gguf"],
                |file| file,
                "Q4_0"
            ),
            ["a-Q4_0.gguf", "a-UD-Q4_0.gguf"]
        );
        assert!(names_quantization("BF16/m-BF16-00001-of-00002.gguf", "BF16"));
        assert!(names_quantization("gemma-4-31B_q4_0.gguf", "Q4_0"));
        for other in [
            "m-BF16.gguf",
            "mmproj-F16.gguf",
            "m-F16.json",
            "eagle3-m-F16.gguf",
            "a/dspark-m-F16.gguf",
            "m-F16_K.gguf",
        ] {
            assert!(!names_quantization(other, "F16"), "{other}");
        }
    }
}
