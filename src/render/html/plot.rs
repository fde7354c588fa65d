//! Draws points and curves. Symbols and dashes carry the meaning, so that a plot prints in black.

use super::{
    drawing::{Drawing, Place, Shape, line, text},
    scale::Scale,
};
use crate::{
    machine::Tier,
    render::chart::{Axis, Curve, Mark, Plot},
    score::Estimate,
    text::{clipped, figure, short_name},
};

const WIDTH: f64 = 500.0;
const HEIGHT: f64 = 330.0;
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 8.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = HEIGHT - 40.0;
/// This gap keeps a point at the end of an axis off the frame.
const INSET: f64 = 14.0;
const LETTER_WIDTH: f64 = 6.4;
const LINE_HEIGHT: f64 = 12.0;
/// A plot with more points than this shows their numbers, since names would hide the points.
const MOST_NAMED: usize = 12;
const LEGEND_LINE: [Place; 2] = [(-13.0, 0.0), (13.0, 0.0)];

/// Draws a plot, or returns `None` where it has neither a point nor a curve.
pub fn draw(plot: &Plot) -> Option<Drawing> {
    let marks: Vec<(&Mark, Place)> = plot
        .marks
        .iter()
        .filter_map(|mark| Some((mark, mark.x.value.zip(mark.y.value)?)))
        .collect();
    let on_curves = || plot.curves.iter().flat_map(|curve| &curve.points);
    if marks.is_empty() && on_curves().next().is_none() {
        return None;
    }
    let ends = |Estimate { value, low, high }| [value, low, high].into_iter().flatten();
    let x = scale(
        &plot.x,
        marks.iter().flat_map(|(mark, _)| ends(mark.x)),
        marks.iter().all(|(mark, _)| mark.x.low.is_none() && mark.number.is_some()),
        (LEFT + INSET, RIGHT - INSET),
    );
    let heights = marks
        .iter()
        .flat_map(|(mark, _)| ends(mark.y))
        .chain(plot.levels.iter().map(|(_, level)| *level));
    let y = scale(
        &plot.y,
        heights,
        marks.iter().all(|(mark, _)| mark.y.low.is_none() && mark.number.is_some()),
        (BOTTOM - INSET, TOP + INSET),
    );
    let at = |(along, up): Place| (x.at(along), y.at(up));
    let path = |class: &str, curve: &Curve| line(class, curve.points.iter().copied().map(at));

    let mut shapes = axes(plot, &x, &y);
    let mut legend = Vec::new();
    let mut names = Names {
        taken: marks
            .iter()
            .map(|(_, point)| at(*point))
            .map(|(x, y)| Rectangle {
                left: x - 5.0,
                top: y - 5.0,
                right: x + 5.0,
                bottom: y + 5.0,
            })
            .collect(),
        shapes: Vec::new(),
    };
    for (name, level) in &plot.levels {
        let height = y.at(*level);
        shapes.push(line("guide", [(LEFT, height), (RIGHT, height)]));
        for along in [RIGHT, LEFT, RIGHT - 100.0, LEFT + 100.0, RIGHT - 200.0] {
            if names.place("aside", name, (along, height)) {
                break;
            }
        }
    }
    for guide in &plot.guides {
        shapes.push(path("guide", guide));
        if let Some(end) = guide.points.last() {
            names.place("aside", &guide.name, at(*end));
        }
    }
    for (index, curve) in plot.curves.iter().enumerate() {
        let class = format!("curve curve-{}", index % 4);
        shapes.push(path(&class, curve));
        legend.push((line(&class, LEGEND_LINE), curve.name.clone()));
    }
    for (mark, (along, up)) in &marks {
        if let (Some(low), Some(high)) = (mark.x.low, mark.x.high) {
            shapes.push(line("interval", [at((low, *up)), at((high, *up))]));
        }
        if let (Some(low), Some(high)) = (mark.y.low, mark.y.high) {
            shapes.push(line("interval", [at((*along, low)), at((*along, high))]));
        }
    }
    for (mark, point) in &marks {
        let symbol = symbol(mark);
        let tip = Some(format!("{}: {}, {}", mark.name, figure(point.0), figure(point.1)));
        shapes.push(Shape::Mark { symbol, at: at(*point), tip });
        let key = (Shape::Mark { symbol, at: (0.0, 0.0), tip: None }, symbol.to_owned());
        if !legend.contains(&key) {
            legend.push(key);
        }
    }
    if marks.iter().any(|(mark, _)| mark.x.low.or(mark.y.low).is_some()) {
        legend.push((line("interval", LEGEND_LINE), "95% interval".to_owned()));
    }
    names.name_all(marks.iter().map(|(mark, point)| (*mark, at(*point))).collect());
    shapes.extend(names.shapes);
    Some(Drawing { size: (WIDTH, HEIGHT), shapes, legend })
}

fn scale(
    axis: &Axis,
    values: impl Iterator<Item = f64>,
    are_amounts: bool,
    places: Place,
) -> Scale {
    match axis.range {
        Some((low, high)) => Scale::covering([low, high].into_iter(), false, places),
        None => Scale::covering(values, are_amounts, places),
    }
}

fn axes(plot: &Plot, x: &Scale, y: &Scale) -> Vec<Shape> {
    let mut shapes = Vec::new();
    for (value, name) in &x.ticks {
        shapes.push(line("grid", [(x.at(*value), TOP), (x.at(*value), BOTTOM)]));
        shapes.push(text("middle", (x.at(*value), BOTTOM + 15.0), name));
    }
    for (value, name) in &y.ticks {
        shapes.push(line("grid", [(LEFT, y.at(*value)), (RIGHT, y.at(*value))]));
        shapes.push(text("end", (LEFT - 5.0, y.at(*value) + 4.0), name));
    }
    let title = |axis: &Axis, scale: &Scale| {
        format!("{}{}", axis.title, if scale.is_logarithmic { " (logarithmic)" } else { "" })
    };
    shapes.extend([
        line("frame", [(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)]),
        text("middle", (LEFT.midpoint(RIGHT), HEIGHT - 6.0), &title(&plot.x, x)),
        Shape::Upright { at: (11.0, TOP.midpoint(BOTTOM)), text: title(&plot.y, y) },
    ]);
    shapes
}

/// Returns the legend's words for a mark. The template picks the outline by these words.
fn symbol(mark: &Mark) -> &'static str {
    if mark.number.is_none() {
        return "baseline";
    }
    match mark.tier {
        Some(Tier::Vendor) => "vendor",
        Some(Tier::Professional) => "professional hardware",
        Some(Tier::Consumer) => "consumer hardware",
        None => "tier not known",
    }
}

struct Rectangle {
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
}

impl Rectangle {
    fn overlaps(&self, other: &Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && self.top < other.bottom
            && other.top < self.bottom
    }

    fn is_inside_plot(&self) -> bool {
        self.left >= LEFT && self.right <= WIDTH && self.top >= 0.0 && self.bottom <= BOTTOM
    }
}

/// Puts each name where it covers no point and no other name.
struct Names {
    taken: Vec<Rectangle>,
    shapes: Vec<Shape>,
}

impl Names {
    fn name_all(&mut self, mut marks: Vec<(&Mark, Place)>) {
        let has_room = marks.len() <= MOST_NAMED;
        while let Some(&(_, (x, y))) = marks.first() {
            let together: Vec<_> = marks
                .extract_if(.., |(_, other)| (other.0 - x).hypot(other.1 - y) < 7.0)
                .map(|(mark, _)| mark)
                .collect();
            if has_room && let [Mark { number: Some(number), name, .. }] = together[..] {
                let long = format!("{number}. {}", short_name(name, 26));
                if self.place("name", &long, (x, y)) {
                    continue;
                }
            }
            let short: Vec<_> = together
                .iter()
                .map(|mark| mark.number.map_or(mark.name.clone(), |number| number.to_string()))
                .collect();
            // Where several names have no room, the first is better than none.
            if !self.place("name", &clipped(&short.join(", "), 40), (x, y)) {
                self.place("name", &short[0], (x, y));
            }
        }
    }

    /// Puts a name in the first free spot around a point, and returns whether there was one.
    fn place(&mut self, class: &str, name: &str, (x, y): Place) -> bool {
        let width = LETTER_WIDTH * name.chars().count() as f64;
        let around = |gap: f64| {
            let beside = [-LINE_HEIGHT - 2.0, 2.0, -LINE_HEIGHT / 2.0]
                .into_iter()
                .flat_map(move |down| [(gap, down), (-gap - width, down)]);
            beside.chain([(-width / 2.0, -LINE_HEIGHT - gap), (-width / 2.0, gap)])
        };
        let mut spots = around(6.0).chain(around(13.0)).map(|(along, down)| Rectangle {
            left: x + along,
            top: y + down,
            right: x + along + width,
            bottom: y + down + LINE_HEIGHT,
        });
        let is_free = |spot: &Rectangle| {
            spot.is_inside_plot() && !self.taken.iter().any(|other| spot.overlaps(other))
        };
        let Some(spot) = spots.find(is_free) else { return false };
        // The width is a guess, so the end that is next to the point is the one that is fixed.
        let (anchor, along) = if spot.right < x {
            ("end", spot.right)
        } else if spot.left > x {
            ("", spot.left)
        } else {
            ("middle", x)
        };
        self.shapes.push(text(&format!("{class} {anchor}"), (along, spot.bottom - 2.0), name));
        self.taken.push(spot);
        true
    }
}
