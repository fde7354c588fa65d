//! Semgrep's own JSON.

use serde_json::{Value, json};

use super::{
    code::{Place, Sign, cwes_in, line_number},
    draft::{Context, Draft, Emit, Piece, Reading},
    evidence::object,
};
use crate::{
    read::{Cursor, Error, Input, Object, scalar_text},
    text::excerpt,
};

pub fn import(result: Object, context: &Context) -> Result<Reading, String> {
    let result = Value::from(result);
    let (rule, extra) = (
        scalar_text(&result["check_id"]).ok_or("a Semgrep result needs \"check_id\"")?,
        &result["extra"],
    );
    let level = scalar_text(&extra["severity"]).unwrap_or_default();
    let cwes = cwes_in(&extra["metadata"]["cwe"]);
    let mut draft = Draft {
        evidence: object(
            json!({"tool": "Semgrep", "rule": rule, "level": level, "cwe": cwes, "message": extra["message"]}),
        ),
        identity: Some(object(
            json!({"rule": rule, "path": result["path"], "start": result["start"], "end": result["end"]}),
        )),
        ..Draft::default()
    };
    let line = |end: &str| line_number(&result[end]["line"]);
    let snippet = scalar_text(&extra["lines"]).filter(|lines| lines != "requires login");
    let place = Place {
        file: scalar_text(&result["path"]),
        first_line: line("start"),
        last_line: line("end"),
        column: line_number(&result["start"]["col"]),
        snippet,
        base: None,
    };
    draft.sign = extra["fingerprint"].as_str().and_then(Sign::of_scanner);
    place.describe(context.source, &mut draft);
    draft.into()
}

pub fn read(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    let read = Cursor::new(input)?.each_record(|cursor| {
        let mut fatal = None;
        cursor.members(|cursor, key| match key {
            "results" => {
                cursor.items(|cursor| emit(Piece::json(Ok(cursor.value()?), None))).map(drop)
            }
            "errors" => cursor
                .items(|cursor| {
                    let error = cursor.parsed()?;
                    let cause = excerpt(
                        error["message"]
                            .as_str()
                            .or(error["long_msg"].as_str())
                            .unwrap_or("an error"),
                    );
                    fatal = fatal.take().or((error["level"] == "error").then(|| cause.clone()));
                    emit(Piece::ScanError(cause))
                })
                .map(drop),
            _ => cursor.skip(),
        })?;
        fatal.map_or(Ok(()), |cause| emit(Piece::ScanFailed(cause)))
    });
    read.or_else(|(fault, _)| emit(Piece::broken_off(fault))).map_err(|fault| fault.in_file(input))
}
