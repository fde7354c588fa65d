//! Reads Zeek's own logs, which are tables with their header in comments.

use serde_json::Value;

use super::draft::{Emit, Piece};
use crate::read::{Error, Fault, Input, Object, for_each_line, insert_numbered};

pub fn is_log(head: &str) -> bool {
    head.starts_with("#separator ") || head.starts_with("#fields\t")
}

/// What the comments have said so far. Logs that were joined have a header each.
struct Header {
    separator: char,
    set_separator: String,
    empty: String,
    unset: String,
    names: Vec<String>,
    are_lists: Vec<bool>,
    is_open: bool,
}

pub fn read(input: &Input, emit: &mut Emit) -> Result<(), Error> {
    let mut header = Header {
        separator: '\t',
        set_separator: ",".to_owned(),
        empty: "(empty)".to_owned(),
        unset: "-".to_owned(),
        names: Vec::new(),
        are_lists: Vec::new(),
        is_open: false,
    };
    let mut read = || {
        let has_line_end =
            for_each_line(input.text().map_err(|error| Fault::new(1, error.cause))?, |line| {
                match line {
                    Ok((_, line)) if line.starts_with('#') => {
                        header.note(line);
                        Ok(())
                    }
                    line => emit(Piece::fields(line.and_then(|(number, line)| {
                        Ok((
                            number,
                            header.record(line).map_err(|cause| Fault::new(number, cause))?,
                        ))
                    }))),
                }
            })?;
        if header.is_open && !has_line_end {
            emit(Piece::Unread(
                "it is cut: it has no #close, and its last line has no line end".to_owned(),
            ))?;
        }
        Ok(())
    };
    read().map_err(|fault: Fault| fault.in_file(input))
}

impl Header {
    fn note(&mut self, comment: &str) {
        if let Some(code) = comment.strip_prefix("#separator \\x") {
            self.separator = u8::from_str_radix(code, 16).map_or('\t', char::from);
        }
        let (key, value) = comment.split_once(self.separator).unwrap_or((comment, ""));
        let values = value.split(self.separator);
        match key {
            "#set_separator" => value.clone_into(&mut self.set_separator),
            "#empty_field" => value.clone_into(&mut self.empty),
            "#unset_field" => value.clone_into(&mut self.unset),
            "#fields" => self.names = values.map(String::from).collect(),
            "#types" => self.are_lists = values.map(|kind| kind.ends_with(']')).collect(),
            "#open" => self.is_open = true,
            "#close" => self.is_open = false,
            _ => {}
        }
    }

    fn record(&self, line: &str) -> Result<Object, String> {
        let count = line.split(self.separator).count();
        if count != self.names.len() {
            return Err(format!("the row has {count} cells and #fields has {}", self.names.len()));
        }
        let mut record = Object::new();
        for (column, (name, cell)) in self.names.iter().zip(line.split(self.separator)).enumerate()
        {
            let value = if cell == self.unset || cell == self.empty {
                Value::Null
            } else if self.are_lists.get(column) == Some(&true) {
                cell.split(&self.set_separator).collect()
            } else {
                cell.into()
            };
            insert_numbered(&mut record, name.clone(), value);
        }
        Ok(record)
    }
}
