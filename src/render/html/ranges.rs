//! Draws a row for each score, with its interval.

use super::{
    drawing::{Drawing, Shape, line, text},
    scale::Scale,
};
use crate::{
    render::chart::Ranges,
    text::{decimal, short_name},
};

/// The axis starts and ends here, in percent of the width.
const ENDS: (f64, f64) = (1.0, 96.0);
/// A row holds a name, and its range below.
const ROW_HEIGHT: f64 = 32.0;
/// A phone has room for this many characters of a name, beside its score.
const NAME_COLUMNS: usize = 44;
/// The mark of a score is this wide, in percent of the width.
const MARK_WIDTH: f64 = 1.0;

pub fn draw(Ranges { unit, rows }: &Ranges) -> Drawing {
    let values = rows
        .iter()
        .flat_map(|row| [row.estimate.value, row.estimate.low, row.estimate.high])
        .flatten();
    let x = Scale::covering(values, false, ENDS);
    let bottom = ROW_HEIGHT * rows.len() as f64 + 4.0;
    let mut shapes = vec![text("middle", (ENDS.0.midpoint(ENDS.1), bottom + 32.0), unit)];
    shapes.extend(super::bars::grid(&x, bottom));
    for (place, row) in rows.iter().enumerate() {
        let middle = ROW_HEIGHT * place as f64 + 25.0;
        let name = short_name(&row.name, NAME_COLUMNS);
        let score = decimal(row.estimate.value);
        let style = if row.is_baseline { "aside" } else { "name" };
        shapes.push(text(style, (ENDS.0, middle - 9.0), &name));
        shapes.push(text("end", (ENDS.1, middle - 9.0), &score));
        shapes.push(line("grid", [(ENDS.0, middle + 8.0), (ENDS.1, middle + 8.0)]));
        if let Some((low, high)) = row.estimate.low.zip(row.estimate.high) {
            shapes.push(line("curve", [(x.at(low), middle), (x.at(high), middle)]));
        }
        if let Some(value) = row.estimate.value {
            let at = (x.at(value) - MARK_WIDTH / 2.0, middle - 5.0);
            shapes.push(Shape::Bar {
                series: series_of(row.is_baseline),
                at,
                size: (MARK_WIDTH, 10.0),
                tip: Some(format!("{name}: {score}")),
            });
        }
    }
    let sample = |is_baseline| Shape::Bar {
        series: series_of(is_baseline),
        at: (-5.0, -5.0),
        size: (10.0, 10.0),
        tip: None,
    };
    let legend = vec![
        (sample(false), "a run".to_owned()),
        (line("curve", [(-12.0, 0.0), (12.0, 0.0)]), "95% interval".to_owned()),
        (sample(true), "a baseline".to_owned()),
    ];
    Drawing { size: (100.0, bottom + 38.0), shapes, legend }
}

/// The style sheet fills the first series with ink, and the fifth with paper.
fn series_of(is_baseline: bool) -> usize {
    if is_baseline { 4 } else { 0 }
}
