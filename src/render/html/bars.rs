//! Draws stacked bars, whose parts are told apart by their patterns.

use super::{
    drawing::{Drawing, Shape, line, text},
    scale::Scale,
};
use crate::{
    render::chart::Bars,
    text::{figure, short_name},
};

/// The axis starts and ends here, in percent of the width. A bar's sum stands to its right.
const ENDS: (f64, f64) = (1.0, 88.0);
/// A row holds a name, and its bar below.
const ROW_HEIGHT: f64 = 38.0;
/// A phone has room for this many characters of a name.
const NAME_COLUMNS: usize = 52;

pub fn draw(Bars { unit, series, rows }: &Bars) -> Drawing {
    let totals = rows.iter().map(|(_, parts)| parts.iter().sum());
    let x = Scale::covering(totals.chain([0.0]), false, ENDS);
    let bottom = ROW_HEIGHT * rows.len() as f64 + 4.0;
    let mut shapes = vec![text("middle", (ENDS.0.midpoint(ENDS.1), bottom + 32.0), unit)];
    shapes.extend(grid(&x, bottom));
    for (row, (name, parts)) in rows.iter().enumerate() {
        let top = ROW_HEIGHT * row as f64 + 20.0;
        let mut total = 0.0;
        shapes.push(text("name", (ENDS.0, top - 4.0), &short_name(name, NAME_COLUMNS)));
        for (index, part) in parts.iter().enumerate().filter(|(_, part)| **part > 0.0) {
            let left = x.at(total);
            let width = x.at(total + part) - left;
            let tip = Some(format!("{name}: {}", series[index]));
            shapes.push(Shape::Bar { series: index, at: (left, top), size: (width, 16.0), tip });
            total += part;
        }
        let sum = if total.fract() == 0.0 { total.to_string() } else { figure(total) };
        shapes.push(text("name", (x.at(total) + 0.8, top + 12.0), &sum));
    }
    let sample = |series| Shape::Bar { series, at: (-12.0, -6.0), size: (24.0, 12.0), tip: None };
    let legend = (0..).map(sample).zip(series.iter().cloned()).collect();
    Drawing { size: (100.0, bottom + 38.0), shapes, legend }
}

/// Draws an upright line for each tick, with its value below.
pub fn grid(x: &Scale, bottom: f64) -> Vec<Shape> {
    let mut shapes = Vec::new();
    for (value, name) in &x.ticks {
        shapes.push(line("grid", [(x.at(*value), 0.0), (x.at(*value), bottom)]));
        let anchor = if *value == x.low { "" } else { "middle" };
        shapes.push(text(anchor, (x.at(*value), bottom + 14.0), name));
    }
    shapes
}
