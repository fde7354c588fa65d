//! A `Drawing` is a chart as shapes at their places, which `templates/chart.html` writes as SVG.

use serde::Serialize;

pub type Place = (f64, f64);

#[derive(Serialize)]
pub struct Drawing {
    pub size: (f64, f64),
    /// Later shapes cover earlier ones.
    pub shapes: Vec<Shape>,
    /// Each entry of the legend is a sample shape, drawn around the origin, and its meaning.
    pub legend: Vec<(Shape, String)>,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Shape {
    Line { class: String, points: Vec<Place> },
    Text { class: String, at: Place, text: String },
    Upright { at: Place, text: String },
    Mark { symbol: &'static str, at: Place, tip: Option<String> },
    Bar { series: usize, at: Place, size: (f64, f64), tip: Option<String> },
}

pub fn line(class: &str, points: impl IntoIterator<Item = Place>) -> Shape {
    Shape::Line { class: class.to_owned(), points: points.into_iter().collect() }
}

pub fn text(class: &str, at: Place, text: &str) -> Shape {
    Shape::Text { class: class.to_owned(), at, text: text.to_owned() }
}
