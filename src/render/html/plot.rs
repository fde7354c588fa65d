//! Points and curves as shapes. Symbols and dashes carry the meaning, so that it prints in black.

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
/// Keeps a point at the end of an axis off the frame.
const INSET: f64 = 14.0;
const LETTER_WIDTH: f64 = 6.4;
const LINE_HEIGHT: f64 = 12.0;
/// With more points, names would hide them, and numbers stand in.
const MOST_NAMED: usize = 12;
const LEGEND_LINE: [Place; 2] = [(-13.0, 0.0), (13.0, 0.0)];

/// `None` where there is nothing to draw.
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

    let (mut shapes, mut legend) = (axes(plot, &x, &y), Vec::new());
    let mut names = Names {
        taken: marks
            .iter()
            .map(|(_, point)| at(*point))
            .map(|(x, y)| [x - 5.0, y - 5.0, x + 5.0, y + 5.0])
            .collect(),
        shapes: Vec::new(),
    };
    for (name, level) in &plot.levels {
        let height = y.at(*level);
        shapes.push(line("guide", [(LEFT, height), (RIGHT, height)]));
        let spots =
            [RIGHT, LEFT, RIGHT - 100.0, LEFT + 100.0, RIGHT - 200.0].map(|along| (along, height));
        spots.into_iter().any(|spot| names.place("aside", name, spot));
    }
    for guide in &plot.guides {
        shapes.push(path("guide", guide));
        guide.points.last().map(|end| names.place("aside", &guide.name, at(*end)));
    }
    for (index, curve) in plot.curves.iter().enumerate() {
        let class = format!("curve curve-{}", index % 4);
        shapes.push(path(&class, curve));
        legend.push((line(&class, LEGEND_LINE), curve.name.clone()));
    }
    for (mark, (along, up)) in &marks {
        let across = mark.x.low.zip(mark.x.high).map(|(low, high)| [(low, *up), (high, *up)]);
        let upright =
            mark.y.low.zip(mark.y.high).map(|(low, high)| [(*along, low), (*along, high)]);
        shapes.extend(across.into_iter().chain(upright).map(|ends| line("interval", ends.map(at))));
    }
    for (mark, point) in &marks {
        let symbol = symbol(mark);
        let tip = Some(format!("{}: {}, {}", mark.name, figure(point.0), figure(point.1)));
        shapes.push(Shape::Mark { symbol, at: at(*point), tip });
        let key = (Shape::Mark { symbol, at: (0.0, 0.0), tip: None }, symbol.to_owned());
        legend.extend((!legend.contains(&key)).then_some(key));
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

/// As the legend words it. The template picks the outline by these words.
fn symbol(mark: &Mark) -> &'static str {
    match mark.tier {
        _ if mark.number.is_none() => "baseline",
        Some(Tier::Vendor) => "vendor",
        Some(Tier::Professional) => "professional hardware",
        Some(Tier::Consumer) => "consumer hardware",
        None => "tier not known",
    }
}

/// Puts each name where it covers no point and no other name.
struct Names {
    /// Left, top, right and bottom.
    taken: Vec<[f64; 4]>,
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
            let short: Vec<_> = together
                .iter()
                .map(|mark| mark.number.map_or(mark.name.clone(), |number| number.to_string()))
                .collect();
            let long = match together[..] {
                [Mark { number: Some(number), name, .. }] if has_room => {
                    Some(format!("{number}. {}", short_name(name, 26)))
                }
                _ => None,
            };
            long.into_iter()
                .chain([clipped(&short.join(", "), 40)])
                .any(|name| self.place("name", &name, (x, y)));
        }
    }

    fn place(&mut self, class: &str, name: &str, (x, y): Place) -> bool {
        let width = LETTER_WIDTH * name.chars().count() as f64;
        let around = |gap: f64| {
            let beside = [-LINE_HEIGHT - 2.0, 2.0, -LINE_HEIGHT / 2.0]
                .into_iter()
                .flat_map(move |down| [(gap, down), (-gap - width, down)]);
            beside.chain([(-width / 2.0, -LINE_HEIGHT - gap), (-width / 2.0, gap)])
        };
        let spots = around(6.0).chain(around(13.0));
        let is_free = |ours: &[f64; 4]| {
            let overlaps = |other: &[f64; 4]| {
                ours[0] < other[2] && other[0] < ours[2] && ours[1] < other[3] && other[1] < ours[3]
            };
            ours[0] >= LEFT
                && ours[2] <= WIDTH
                && ours[1] >= 0.0
                && ours[3] <= BOTTOM
                && !self.taken.iter().any(overlaps)
        };
        let spot = spots
            .map(|(along, down)| [x + along, y + down, x + along + width, y + down + LINE_HEIGHT])
            .find(is_free);
        if let Some(spot @ [left, _, right, bottom]) = spot {
            // The width is a guess, so the end that is next to the point is the one that is fixed.
            let (anchor, along) = if right < x {
                ("end", right)
            } else if left > x {
                ("", left)
            } else {
                ("middle", x)
            };
            self.shapes.push(text(&format!("{class} {anchor}"), (along, bottom - 2.0), name));
            self.taken.push(spot);
        }
        spot.is_some()
    }
}
