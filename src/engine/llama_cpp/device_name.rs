//! Spells ggml's names of devices as `--device` does.

/// Turns ggml's `CPU`, `CUDA1` and `MTL0` into `cpu`, `cuda:1` and `metal`.
pub fn flag_name(ggml_name: &str) -> String {
    let name = ggml_name.to_lowercase();
    match name.split_at(name.trim_end_matches(|last: char| last.is_ascii_digit()).len()) {
        ("mtl", _) => "metal".to_owned(),
        (kind, "") => kind.to_owned(),
        (kind, index) => format!("{kind}:{index}"),
    }
}
