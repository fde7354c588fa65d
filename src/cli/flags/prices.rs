//! The flags that say what a machine costs.

use crate::{
    machine::Tier,
    record::{
        Prices,
        cost::{amount, positive},
    },
};

/// What the user says of the machine that does the work.
#[derive(clap::Args)]
pub struct MachineFlags {
    /// The kind of machine [default: by the name of the GPU or processor]
    #[arg(long, value_enum)]
    pub tier: Option<Tier>,
    #[command(flatten)]
    pub prices: PriceFlags,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Cost")]
pub struct PriceFlags {
    /// What the machine costs, in any currency
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    price: Option<f64>,
    /// The years that its price is spread over [default: 3]
    #[arg(long, value_name = "YEARS", value_parser = positive)]
    life_years: Option<f64>,
    /// The price of a kilowatt-hour
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    kwh_price: Option<f64>,
    /// A wall meter's mean reading under full load, to use instead of the counters
    #[arg(long, value_name = "WATTS", value_parser = positive)]
    wall_watts: Option<f64>,
}

impl From<PriceFlags> for Prices {
    fn from(PriceFlags { price, life_years, kwh_price, wall_watts }: PriceFlags) -> Self {
        Self { price, life_years, kwh_price, wall_watts, tokens: None }
    }
}
