//! A `Scale` maps values to places on an axis, and picks round ticks for it.

/// Data whose largest value is this many times the smallest get a logarithmic axis.
const WIDE_SPAN: f64 = 30.0;
const TICKS: f64 = 6.0;

pub struct Scale {
    pub low: f64,
    pub high: f64,
    pub is_logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
    places: (f64, f64),
}

impl Scale {
    /// Makes a scale that holds all the values. Its lower and its upper end are drawn at `places`.
    pub fn covering(
        values: impl Iterator<Item = f64>,
        may_be_logarithmic: bool,
        places: (f64, f64),
    ) -> Self {
        let (least, most) = values
            .map(|value| (value, value))
            .reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
            .unwrap_or((0.0, 1.0));
        let is_logarithmic = may_be_logarithmic && least > 0.0 && most / least > WIDE_SPAN;
        let ticks =
            if is_logarithmic { logarithmic_ticks(least, most) } else { linear_ticks(least, most) };
        Self { low: ticks[0].0, high: ticks[ticks.len() - 1].0, is_logarithmic, ticks, places }
    }

    pub fn at(&self, value: f64) -> f64 {
        let [value, low, high] = [value, self.low, self.high]
            .map(|value| if self.is_logarithmic { value.ln() } else { value });
        self.places.0 + (value - low) / (high - low) * (self.places.1 - self.places.0)
    }
}

fn logarithmic_ticks(least: f64, most: f64) -> Vec<(f64, String)> {
    let first = least.log10().floor() as i32;
    let last = most.log10().ceil() as i32;
    let stride = (f64::from(last - first) / TICKS).ceil() as i32;
    let tick = |power: i32| {
        let value = 10f64.powi(power);
        let name = if (-3..=5).contains(&power) {
            format!("{value:.*}", (-power).max(0) as usize)
        } else {
            format!("1e{power}")
        };
        (value, name)
    };
    (first..last + stride).step_by(stride as usize).map(tick).collect()
}

fn linear_ticks(least: f64, most: f64) -> Vec<(f64, String)> {
    // Values that are all equal need room around them, or the axis would have no length.
    let room = if most - least > 1e-9 * most.abs() {
        0.0
    } else if most == 0.0 {
        1.0
    } else {
        most.abs() / 2.0
    };
    let least = if least == 0.0 { 0.0 } else { least - room };
    let most = most + room;
    let power = 10f64.powf(((most - least) / TICKS).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|step| step * TICKS >= most - least)
        .unwrap_or(10.0 * power);
    let decimals = (-(step.log10() + 1e-9).floor()).max(0.0) as usize;
    let first = (least / step + 1e-9).floor() as i64;
    let last = (most / step - 1e-9).ceil() as i64;
    (first..=last)
        .map(|index| index as f64 * step)
        .map(|value| (value, format!("{value:.decimals$}")))
        .collect()
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(500))]

    #[test]
    fn every_value_lies_on_its_axis(
        values in proptest::collection::vec((-3..=30i32, -12..12i32), 1..4),
        may_be_logarithmic: bool,
    ) {
        let values = values.iter().map(|(digits, power)| f64::from(*digits) * 10f64.powi(*power));
        let scale = Scale::covering(values.clone(), may_be_logarithmic, (0.0, 100.0));
        assert!((2..=9).contains(&scale.ticks.len()), "{:?}", scale.ticks);
        assert!(scale.ticks.windows(2).all(|pair| pair[0].1 != pair[1].1));
        assert!(values.map(|value| scale.at(value)).all(|place| (-0.01..100.01).contains(&place)));
    }
}
