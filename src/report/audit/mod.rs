//! Puts an `AuditSummary` into words.
//!
//! `advice` opens with the answers that a reader came for. `tables` and `charts` give the figures
//! of each `Config`, `reports` lists what it reported, and `notes` adds the caveats.

mod advice;
mod charts;
mod notes;
mod reports;
mod tables;

use serde::Serialize;
use serde_json::json;

use super::Printable;
use crate::{analysis::audit::AuditSummary, render::Page};

impl Printable for AuditSummary {
    fn to_text(&self) -> String {
        let mut page = Page::default();
        self.write_for_terminal(&mut page);
        page.into_text()
    }

    fn to_json(&self) -> impl Serialize {
        let mut all = json!(self);
        all["notes"] = self.notes().into();
        all
    }
}
