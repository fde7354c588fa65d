//! Works out what findings cost in energy and in money.

use serde::{Deserialize, Serialize};

use super::Tokens;
#[cfg(feature = "cli")]
use crate::machine::energy::Meter;

pub const HOURS_IN_A_YEAR: f64 = 365.25 * 24.0;
const DEFAULT_LIFE_YEARS: f64 = 3.0;
const JOULES_IN_A_KWH: f64 = 3.6e6;

/// The energy that a finding takes. It is always measured, and never taken from a rated power.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Energy {
    /// The figure includes idle power.
    pub joules_per_finding: f64,
    /// What was measured: `GPU`, `processor`, `GPU and processor`, or `wall`.
    pub covers: String,
    /// What the same parts drew before the model was loaded.
    pub idle_watts: Option<f64>,
}

#[cfg(feature = "cli")]
impl Energy {
    pub fn counted(meter: &Meter, joules: Option<f64>, findings: f64) -> Option<Self> {
        let joules = joules.filter(|joules| *joules > 0.0 && findings > 0.0)?;
        Some(Self {
            joules_per_finding: joules / findings,
            covers: meter.covers(),
            idle_watts: meter.idle_watts(),
        })
    }

    /// Adds the energy of an earlier stage that the finding also went through.
    pub fn after(self, earlier: &Self) -> Self {
        let covers = if earlier.covers == self.covers {
            self.covers
        } else {
            format!("{}, and the first stage's {}", self.covers, earlier.covers)
        };
        Self {
            joules_per_finding: self.joules_per_finding + earlier.joules_per_finding,
            covers,
            ..self
        }
    }
}

/// What the user knows of a machine. All amounts are in one currency, of the user's choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    pub price: Option<f64>,
    pub life_years: Option<f64>,
    pub kwh_price: Option<f64>,
    /// A wall meter's mean reading under full load, which replaces the counters.
    pub wall_watts: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<TokenPrices>,
}

/// What a vendor charges for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenPrices {
    pub input: f64,
    pub cached: f64,
    pub output: f64,
}

impl TokenPrices {
    pub fn cost(self, tokens: impl Iterator<Item = Tokens>, findings: f64) -> Cost {
        let Self { input, cached, output } = self;
        let price = |tokens: Tokens| {
            input * tokens.prefilled as f64
                + cached * tokens.reused as f64
                + output * (tokens.sampled + tokens.thinking) as f64
        };
        Cost {
            per_1000_findings: tokens.map(price).sum::<f64>() / 1000.0 / findings,
            purchase: None,
            energy: None,
            covers: "tokens".to_owned(),
            assumptions: format!(
                "{input} for a million tokens in, {cached} if cached, and {output} out"
            ),
        }
    }
}

pub fn amount(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok().filter(|number| (0.0..=1e15).contains(number));
    number.map(f64::abs).ok_or("give a plain number, such as 2500 or 0.30")
}

pub fn positive(text: &str) -> Result<f64, &'static str> {
    amount(text)
        .ok()
        .filter(|number| *number >= 1e-3)
        .ok_or("give a number above 0, such as 5 or 0.5")
}

/// The cost of 1,000 findings, on a machine that is busy all the time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub per_1000_findings: f64,
    pub purchase: Option<f64>,
    pub energy: Option<f64>,
    /// Costs that cover different things cannot be ranked.
    pub covers: String,
    pub assumptions: String,
}

/// The purchase's or the energy's part of a `Cost`.
struct CostPart {
    per_1000_findings: f64,
    covers: String,
    assumption: String,
}

impl Prices {
    /// Fills each price that is missing here from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            price: self.price.or(other.price),
            life_years: self.life_years.or(other.life_years),
            kwh_price: self.kwh_price.or(other.kwh_price),
            wall_watts: self.wall_watts.or(other.wall_watts),
            tokens: self.tokens.or(other.tokens),
        }
    }

    /// Checks prices that come from a file, in which someone may have typed them.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        let all = [
            ("price", self.price, amount as fn(&str) -> _),
            ("kwh_price", self.kwh_price, amount),
            ("life_years", self.life_years, positive),
            ("wall_watts", self.wall_watts, positive),
        ];
        for (key, number, parse) in all {
            if let Some(number) = number {
                parse(&number.to_string())
                    .map_err(|cause| anyhow::anyhow!("prices.{key}: {cause}"))?;
            }
        }
        Ok(())
    }

    pub fn life_years(&self) -> f64 {
        self.life_years.unwrap_or(DEFAULT_LIFE_YEARS)
    }

    /// Returns the energy by the wall meter's reading, or else the energy that was counted.
    pub fn energy(&self, counted: Option<Energy>, findings_per_hour: f64) -> Option<Energy> {
        let metered = |watts| Energy {
            joules_per_finding: watts * 3600.0 / findings_per_hour,
            covers: "wall".to_owned(),
            idle_watts: None,
        };
        self.wall_watts.map(metered).or(counted)
    }

    pub fn cost(&self, energy: Option<&Energy>, findings_per_hour: f64) -> Option<Cost> {
        let years = self.life_years();
        let purchase = self.price.map(|price| CostPart {
            per_1000_findings: 1000.0 * price / (years * HOURS_IN_A_YEAR * findings_per_hour),
            covers: "purchase".to_owned(),
            assumption: format!("a price of {price} over {years} years, busy day and night"),
        });
        let energy = self.kwh_price.zip(energy).map(|(price, energy)| CostPart {
            per_1000_findings: 1000.0 * price * energy.joules_per_finding / JOULES_IN_A_KWH,
            covers: format!("{} energy", energy.covers),
            assumption: format!("{price} for a kWh"),
        });
        let parts: Vec<_> = purchase.iter().chain(&energy).collect();
        if parts.is_empty() {
            return None;
        }
        let covers = Vec::from_iter(parts.iter().map(|part| part.covers.as_str()));
        let assumptions = Vec::from_iter(parts.iter().map(|part| part.assumption.as_str()));
        Some(Cost {
            per_1000_findings: parts.iter().map(|part| part.per_1000_findings).sum(),
            purchase: purchase.as_ref().map(|part| part.per_1000_findings),
            energy: energy.as_ref().map(|part| part.per_1000_findings),
            covers: covers.join(" and "),
            assumptions: assumptions.join("; "),
        })
    }
}

#[cfg(test)]
#[test]
fn a_cost_has_only_the_parts_that_are_known() {
    let prices = Prices {
        price: Some(8766.0),
        life_years: Some(2.0),
        kwh_price: Some(0.3),
        wall_watts: Some(400.0),
        tokens: None,
    };
    let energy = prices.energy(None, 2000.0).unwrap();
    let cost = prices.cost(Some(&energy), 2000.0).unwrap();
    assert_eq!(
        (energy.joules_per_finding, cost.purchase, cost.covers.as_str()),
        (720.0, Some(0.25), "purchase and wall energy")
    );
    assert!((cost.per_1000_findings - 0.31).abs() < 1e-12);
    assert_eq!(prices.cost(None, 2000.0).unwrap().covers, "purchase");
    assert_eq!(Prices { price: None, ..prices }.cost(None, 2000.0), None);
}
