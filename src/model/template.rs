//! A model's own Jinja chat template, rendered as `transformers` renders it.

use std::{io, path::Path, sync::LazyLock};

use anyhow::{Context, Result};
use minijinja::{
    Environment, Error, ErrorKind, Value,
    syntax::SyntaxConfig,
    value::{Kwargs, Serde},
};
use regex::Regex;
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter};

use crate::read::{pattern, read_text};

/// Some templates print today's date, which would make a run unrepeatable tomorrow.
pub const DATE: jiff::civil::Date = jiff::civil::date(2026, 1, 1);

/// The most steps that a template may take. Real templates take a few thousand.
const FUEL: u64 = 1_000_000;

/// This depth allows about twenty nested macros, which the smallest stack holds.
const MAX_RECURSION: usize = 120;
const MAX_MIB: u64 = 1;

static GENERATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})"));

/// Reads a user's template. Every kind of line end becomes `\n`, as in Jinja.
pub fn read(path: &Path) -> Result<String> {
    let read = || anyhow::Ok(read_text(path, MAX_MIB)?.replace("\r\n", "\n").replace('\r', "\n"));
    read().with_context(|| format!("cannot use the template {}", path.display()))
}

pub fn render(
    template: &str,
    context: &serde_json::Value,
    today: jiff::civil::Date,
) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", to_json);
    environment.add_function("raise_exception", |message: String| Err::<(), _>(refusal(message)));
    environment.add_function("strftime_now", move |format: &str| {
        jiff::fmt::strtime::format(format, today.at(0, 0, 0, 0)).map_err(refusal)
    });
    // `generation` only marks text for training. As `with` it renders the same, and parses.
    let template = GENERATION.replace_all(template, "${1}with$2");
    let rendered =
        environment.render_named_str("chat template", &template, Value::from(Serde(context)));
    rendered
        .map_err(|error| anyhow::anyhow!("{error}"))
        .context("the chat template failed; --template FILE replaces it")
}

fn refusal(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// Writes JSON as Python's `json.dumps` does. The built-in filter escapes HTML and leaves out the
/// spaces.
fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    fn write(value: &Value, formatter: impl Formatter) -> Result<String, Error> {
        let mut writer = serde_json::Serializer::with_formatter(Vec::new(), formatter);
        value.serialize(&mut writer).map_err(refusal)?;
        String::from_utf8(writer.into_inner()).map_err(refusal)
    }
    match options.get::<Option<u8>>("indent")? {
        Some(indent) => write(value, PrettyFormatter::with_indent(&vec![b' '; indent.into()])),
        None => write(value, Spaced),
    }
}

struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        if first { Ok(()) } else { out.write_all(b", ") }
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{DATE, render};
    use crate::testing::shared_data;

    #[test]
    fn real_templates_render_as_they_do_in_python() {
        let Some(folder) = shared_data("templates") else { return };
        let cases = std::fs::read_to_string(folder.join("expected.jsonl")).unwrap();
        assert!(cases.lines().count() >= 5);
        for line in cases.lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let file = folder.join(case["template"].as_str().unwrap()).with_extension("jinja");
            let text =
                render(&std::fs::read_to_string(&file).unwrap(), &case["context"], DATE).unwrap();
            assert_eq!(text, case["text"].as_str().unwrap(), "{}", file.display());
        }
    }

    #[test]
    fn a_template_that_refuses_or_never_ends_is_an_error() {
        let error = |template| format!("{:#}", render(template, &json!({}), DATE).unwrap_err());
        assert!(error("{{ raise_exception('no system role') }}").contains("no system role"));
        let endless =
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
        assert!(error(endless).contains("fuel"));
    }

    #[test]
    fn text_that_is_marked_for_training_is_kept() {
        let marked =
            "a {%- generation -%} b {%endgeneration%}{% generation %}c{%- endgeneration %}";
        assert_eq!(render(marked, &json!({}), DATE).unwrap(), "ab c");
    }

    #[test]
    fn json_and_the_date_are_written_as_python_writes_them() {
        let context = json!({"tool": {"a": ["<é>", 1]}});
        let text = render(
            "{{ tool | tojson(ensure_ascii=false) }} {{ strftime_now('%d %b %Y') }}",
            &context,
            DATE,
        );
        assert_eq!(text.unwrap(), r#"{"a": ["<é>", 1]} 01 Jan 2026"#);
    }
}
