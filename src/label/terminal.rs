//! The labelling program's loop, which reads keys and draws the screen.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use crossterm::{
    cursor,
    event::{self, Event, KeyCode, KeyEventKind, KeyModifiers},
    execute, queue, terminal,
};

use super::{
    LabelsFile,
    screen::{Screen, progress},
};
use crate::suite::{Class, ClassNames};

/// Puts the terminal back as it was, however the program ends.
struct FullScreen;

impl FullScreen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        // A paste arrives as one event, so its letters label nothing.
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide,
            event::EnableBracketedPaste
        )?;
        Ok(Self)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        execute!(
            io::stdout(),
            event::DisableBracketedPaste,
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        )
        .ok();
        terminal::disable_raw_mode().ok();
    }
}

/// A key press that can be undone.
struct Step {
    case: usize,
    /// The findings of the case that the key labelled or skipped.
    members: Vec<usize>,
}

/// Lets the user label cases until they quit. Returns a summary to print once the screen is gone.
pub fn interact(
    labels_file: &mut LabelsFile,
    goal: impl Fn(&LabelsFile) -> Result<String>,
) -> Result<String> {
    ensure!(
        io::stdout().is_terminal(),
        "labelling needs a terminal; --export writes a sheet instead"
    );
    let _full_screen = FullScreen::enter()?;
    let open_from = |labels_file: &LabelsFile, first: usize| {
        (first..labels_file.queue.cases.len())
            .find(|index| labels_file.queue.cases[*index].is_open())
    };
    let mut case = open_from(labels_file, 0);
    let mut scroll = 0;
    let mut steps: Vec<Step> = Vec::new();
    let mut last_action = format!("Each key is saved to {}", labels_file.path.display());
    loop {
        let (columns, rows) = terminal::size()?;
        let screen = Screen {
            columns: usize::from(columns).max(20),
            rows: rows.into(),
            goal: goal(labels_file)?,
        };
        let lines;
        (lines, scroll) = screen.lines(labels_file, case, scroll, &last_action)?;
        draw(&lines)?;

        let Event::Key(key) = event::read()? else { continue };
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        let class = match key.code {
            _ if key.kind != KeyEventKind::Press => continue,
            KeyCode::Char('c' | 'd') if has_control => return Ok(summary(labels_file, &screen)),
            KeyCode::Char(_) if has_control => continue,
            KeyCode::Char('q' | 'Q') => return Ok(summary(labels_file, &screen)),
            KeyCode::Char(key) if let Some(class) = class_of(key, labels_file.words) => Some(class),
            KeyCode::Char('s' | 'S') => None,
            KeyCode::Char('r' | 'R') if let Some(current) = case => {
                let more = labels_file.queue.split_by_rule(current);
                last_action = if more == 0 {
                    "There are no rules to tell apart"
                } else {
                    "Its rules now come one by one"
                }
                .to_owned();
                scroll = 0;
                continue;
            }
            KeyCode::Char('u' | 'U') | KeyCode::Backspace => {
                last_action = "Nothing to undo".to_owned();
                if let Some(step) = steps.pop() {
                    labels_file.set(step.case, &step.members, None, false);
                    labels_file.save()?;
                    case = Some(step.case);
                    scroll = 0;
                    last_action = "Undone".to_owned();
                }
                continue;
            }
            other => {
                scroll = scroll.saturating_add_signed(lines_to_scroll(other, rows));
                continue;
            }
        };
        let Some(current) = case else { continue };
        let findings = &labels_file.queue.cases[current].findings;
        let members: Vec<usize> =
            (0..findings.len()).filter(|index| findings[*index].label.class.is_none()).collect();
        last_action = format!(
            "{}: {}",
            class.map_or("Skipped", |class| labels_file.words.name(class)),
            labels_file.queue.cases[current].name()
        );
        labels_file.set(current, &members, class, labels_file.stands_for_all);
        labels_file.save()?;
        steps.push(Step { case: current, members });
        case = open_from(labels_file, current + 1);
        scroll = 0;
    }
}

fn class_of(key: char, words: ClassNames) -> Option<Class> {
    let mut keys = words.keys.into_iter().zip('1'..).zip(Class::ALL);
    keys.find(|((letter, digit), _)| letter.eq_ignore_ascii_case(&key) || *digit == key)
        .map(|(_, class)| class)
}

fn lines_to_scroll(key: KeyCode, rows: u16) -> isize {
    let page = (rows as isize - 8).max(1);
    match key {
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::PageUp => -page,
        _ => 0,
    }
}

fn draw(lines: &[String]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for (row, line) in (0..).zip(lines) {
        queue!(out, cursor::MoveTo(0, row), terminal::Clear(terminal::ClearType::CurrentLine))?;
        out.write_all(line.as_bytes())?;
    }
    queue!(out, cursor::MoveToNextLine(1), terminal::Clear(terminal::ClearType::FromCursorDown))?;
    out.flush()
}

fn summary(labels_file: &LabelsFile, screen: &Screen) -> String {
    format!("{}\n{}\n", progress(labels_file), screen.goal)
}
