//! Tests that records are read whole from any layout of JSON or CSV, and that cut ones are refused.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{file_with, seeded};

fn any_json() -> impl Strategy<Value = Value> {
    let text = r#"[{}\[\]",:\\ \né]{0,6}"#;
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    scalar.prop_recursive(4, 20, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// The objects that could be read, with their lines, and how many faults were passed over.
fn records(text: impl AsRef<[u8]>) -> (Vec<(usize, Value)>, usize) {
    let file = file_with(text);
    let mut read = Vec::new();
    let mut faults = 0;
    let input = Input::open(file.path()).unwrap();
    let walked = Cursor::new(&input).unwrap().records(|record| {
        match record
            .and_then(|(line, bytes)| Ok((line, parse_object(&bytes, line, Duplicates::Refuse)?)))
        {
            Ok((line, object)) => read.push((line, object.into())),
            Err(_) => faults += 1,
        }
        Ok(())
    });
    walked.unwrap();
    (read, faults)
}

fn rows(text: &str) -> Result<Vec<(usize, Value)>, Error> {
    let file = file_with(text);
    let mut rows = Vec::new();
    let table = Table::find(text, |cells| cells.iter().any(|cell| cell == "id")).unwrap();
    table.rows(&Input::open(file.path())?, |row| {
        let (line, cells) = row?;
        rows.push((line, cells.into()));
        Ok(())
    })?;
    Ok(rows)
}

#[test]
fn a_row_is_named_by_its_own_line_and_a_cut_table_is_refused() {
    for end in ["\n", "\r\n"] {
        let read =
            rows(&["Title", "id;x", "", "a;1", ";", "b;\"2", "3\"", "c;4", ""].join(end)).unwrap();
        assert_eq!(read.iter().map(|(line, _)| *line).collect::<Vec<_>>(), [4, 6, 8], "{end:?}");
    }
    for (cut, cause) in [
        ("b", "1 cells"),
        ("b,\"2", "inside a quoted cell"),
        ("b,\"2\nc,3\n", "inside a quoted cell"),
    ] {
        let message = rows(&format!("id,x\na,1\n{cut}")).unwrap_err().to_string();
        assert!(message.contains("line 3") && message.contains(cause), "{message}");
    }
}

#[test]
fn records_that_span_the_readers_buffers_are_whole() {
    let record = |length| json!({"text": "\\\"".repeat(length)});
    let written: Vec<_> = (65_530..65_540).map(record).collect();
    let (read, faults) = records(Value::from(written.clone()).to_string());
    assert!(faults == 0 && read.into_iter().map(|(_, value)| value).eq(written));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_layout_of_json_gives_the_records_that_were_written(values in prop::collection::vec(any_json(), 0..5)) {
        let written: Vec<_> = values.iter().map(|value| json!({"v": value})).collect();
        let lines: String = written.iter().map(|record| format!("{record}\r\n")).collect();
        let indented: String = written.iter().map(|record| format!("{record:#}")).collect();
        prop_assert_eq!(records(&lines), ((1..).zip(written.clone()).collect(), 0));
        for text in [indented, json!(written).to_string(), format!("{:#}", json!(written))] {
            let (read, faults) = records(text);
            prop_assert_eq!((read.into_iter().map(|(_, value)| value).collect::<Vec<_>>(), faults), (written.clone(), 0));
        }
    }

    #[test]
    fn a_cut_line_costs_no_other_line(value in any_json(), cut in any::<prop::sample::Index>()) {
        let line = json!({"v": value}).to_string();
        let cut = &line.as_bytes()[..1 + cut.index(line.len() - 1)];
        let (read, faults) = records([b"{\"n\":1}\n", cut, b"\n{\"n\":3}\n{\"n\":4}\n"].concat());
        prop_assert_eq!((read, faults), ([1, 3, 4].map(|line| (line, json!({"n": line}))).to_vec(), 1));
    }

    #[test]
    fn no_bytes_make_the_cursor_panic_or_stall(text in r#"[{}\[\]",:\\ \na1]{0,30}"#) {
        let (read, faults) = records(&text);
        prop_assert!(read.len() + faults <= text.len() + 1);
    }

    #[test]
    fn a_table_reads_the_same_with_any_delimiter(
        cells in prop::collection::vec(("[a-z]{1,3}", "x[,;\t\"\n é]{0,5}x"), 1..5),
        delimiter in prop::sample::select(b",;\t|".to_vec()),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(b"A title\n\n".to_vec());
        writer.write_record(["id", "text"]).unwrap();
        for (id, text) in &cells {
            writer.write_record([id, text]).unwrap();
        }
        let read = rows(str::from_utf8(&writer.into_inner().unwrap()).unwrap()).unwrap();
        let written: Vec<_> = cells.iter().map(|(id, text)| json!({"id": id, "text": text})).collect();
        prop_assert_eq!(read.into_iter().map(|(_, row)| row).collect::<Vec<_>>(), written);
    }
}
