//! `label`, in a terminal and through a spreadsheet.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::FromRawFd,
    process::Child,
    ptr::{null, null_mut},
};

use serde_json::{Value, json};

use crate::support::{Desk, assert_contains, assert_lacks};

/// `airgauge label` on a terminal of the test's own.
pub struct Terminal {
    keyboard: File,
    program: Child,
    shown: String,
}

impl Terminal {
    fn open(desk: &Desk, greeting: &str) -> Self {
        Self::open_on(desk, "suite.jsonl", greeting)
    }

    /// Starts the program, and waits until it shows `greeting`.
    pub fn open_on(desk: &Desk, subject: &str, greeting: &str) -> Self {
        let (mut ours, mut theirs) = (0, 0);
        let size = libc::winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the call opens both descriptors, and each gets one owner.
        let (keyboard, screen) = unsafe {
            assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), &size), 0);
            (File::from_raw_fd(ours), File::from_raw_fd(theirs))
        };
        let program = desk
            .command(&format!("label {subject}"))
            .stdin(screen.try_clone().unwrap())
            .stdout(screen)
            .spawn()
            .unwrap();
        let mut terminal = Self { keyboard, program, shown: String::new() };
        terminal.press_and_await("", greeting);
        terminal
    }

    pub fn press_and_await(&mut self, keys: &str, text: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        let from = self.shown.len();
        while !self.shown[from..].contains(text) {
            let mut bytes = [0; 4096];
            let length =
                self.keyboard.read(&mut bytes).unwrap_or_else(|_| panic!("{}", self.shown));
            self.shown += &String::from_utf8_lossy(&bytes[..length]);
        }
    }
}

impl Drop for Terminal {
    /// Kills the program, which leaves it no chance to save anything.
    fn drop(&mut self) {
        self.program.kill().ok();
        self.program.wait().ok();
    }
}

/// A desk with six findings in three cases, which hold formulas and escape codes. They have hosts
/// and times, without which no threat counts towards a certificate.
fn with_three_cases() -> Desk {
    let desk = Desk::new();
    let id = |number: usize| ["=1+1", "007", "c", "d", "e", "f"][number];
    let evidence = |number: usize| json!({"host": format!("pc{number}"), "file": format!("{};=cmd\u{1b}]0;x\u{7}", number / 2)});
    desk.write_lines(
        "suite.jsonl",
        (0..6).map(
            |number| json!({"id": id(number), "time": 1_750_000_000, "evidence": evidence(number)}),
        ),
    );
    desk
}

fn saved_labels(desk: &Desk) -> Value {
    desk.lines("suite.labels.jsonl").iter().map(|line| line["label"].clone()).collect()
}

/// Opens a terminal, and labels the first case as a threat.
fn label_first_case(desk: &Desk) -> Terminal {
    let mut terminal = Terminal::open(desk, "59 more threats needed");
    terminal.press_and_await("t", "58 more threats needed");
    terminal
}

#[test]
fn a_key_saves_a_label_for_the_whole_case_at_once() {
    let desk = with_three_cases();
    let mut terminal = label_first_case(&desk);
    terminal.press_and_await("f", "2 of 3 cases labelled");
    assert_eq!(saved_labels(&desk), json!(["TP", "TP", "FP", "FP"]));
}

#[test]
fn two_terminals_cannot_label_one_suite_at_once() {
    let desk = with_three_cases();
    let _terminal = label_first_case(&desk);
    desk.call("label suite.jsonl").refuses(&["another `airgauge label`"]);
}

#[test]
fn undoing_a_label_returns_to_its_case() {
    let desk = with_three_cases();
    let mut terminal = label_first_case(&desk);
    terminal.press_and_await("f", "2 of 3 cases labelled");
    terminal.press_and_await("u", "Undone");
    terminal.press_and_await("si", "No case is left");
    drop(terminal);
    assert_eq!(
        saved_labels(&desk),
        json!(["TP", "TP", null, null, "Inc", "Inc"]),
        "a skip is kept"
    );
}

#[test]
fn pasted_text_labels_nothing() {
    let desk = with_three_cases();
    label_first_case(&desk).press_and_await("\u{1b}[200~ttt\u{1b}[201~si", "No case is left");
    assert_eq!(saved_labels(&desk), json!(["TP", "TP", null, null, "Inc", "Inc"]));
}

#[test]
fn escape_codes_in_a_finding_do_not_reach_the_terminal() {
    let desk = with_three_cases();
    let mut terminal = label_first_case(&desk);
    terminal.press_and_await("si", "No case is left");
    assert!(!terminal.shown.contains('\u{7}'));
}

#[test]
fn labelling_resumes_at_a_skipped_case() {
    let desk = with_three_cases();
    label_first_case(&desk).press_and_await("si", "No case is left");

    let mut terminal = Terminal::open(&desk, "2 of 3 cases labelled");
    terminal.press_and_await("fq", "--labels suite.labels.jsonl");
    assert!(terminal.program.wait().unwrap().success());
    let imported = desk.call("import suite.jsonl --labels suite.labels.jsonl");
    assert_contains(&imported.stderr, "6 with a label");
}

fn export_sheet(desk: &Desk, name: &str) -> String {
    desk.call(&format!("label suite.jsonl --export {name}")).exits(0);
    desk.read(name)
}

/// A desk with `sheet.csv`, in which every case has the label FP and the priority 5.
fn with_filled_sheet() -> Desk {
    let desk = with_three_cases();
    let sheet = export_sheet(&desk, "sheet.csv");
    desk.write(
        "sheet.csv",
        sheet.replace("\",\"\",\"\",\"", "\";\"fp\";\"5\";\"").replacen(',', ";", 3),
    );
    desk
}

#[test]
fn formulas_and_numbers_go_out_to_a_sheet_as_text() {
    let sheet = export_sheet(&with_three_cases(), "sheet.csv");
    assert_contains(&sheet, "\"'=1+1\"");
    assert_contains(&sheet, "\"'007\"");
    assert_lacks(&sheet, ";=");
}

#[test]
fn an_export_does_not_replace_an_earlier_sheet() {
    let desk = with_three_cases();
    export_sheet(&desk, "sheet.csv");
    desk.call("label suite.jsonl --export sheet.csv").refuses(&["exists already"]);
}

#[test]
fn labels_and_priorities_come_back_from_a_sheet() {
    let desk = with_filled_sheet();
    let progress = desk.call("label suite.jsonl --import sheet.csv --json").exits(0).json();
    assert_eq!(progress["labelled"]["FP"], 3);
    assert_eq!(export_sheet(&desk, "again.csv").matches("\"FP\",\"5\"").count(), 6);
}

#[test]
fn labels_are_never_saved_over_a_suite() {
    with_filled_sheet()
        .call("label suite.jsonl --labels suite.jsonl --import sheet.csv")
        .refuses(&["left as it is"]);
}
