use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::{Outcome, output::Output};
use crate::{
    record::{
        Prices,
        benchmark::Benchmark,
        cost::{amount, positive},
    },
    report::{machines::Comparison, need::Need},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Results of `airgauge bench --out`
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// Name the cheapest machine that keeps up with so many findings, such as 20000/day
    #[arg(long, value_name = "N/TIME")]
    need: Option<Need>,
    /// A machine's price, instead of the one in its file; give it once for each
    #[arg(long, value_name = "FILE=AMOUNT", value_parser = price)]
    price: Vec<(PathBuf, f64)>,
    /// The years that every price is spread over [default: each file's, or 3]
    #[arg(long, value_name = "YEARS", value_parser = positive)]
    life_years: Option<f64>,
    /// The price of a kilowatt-hour [default: each file's]
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    kwh_price: Option<f64>,
    #[command(flatten)]
    output: Output,
}

fn price(text: &str) -> Result<(PathBuf, f64), &'static str> {
    let (file, price) =
        text.rsplit_once('=').ok_or("write it as FILE=AMOUNT, such as a.json=2500")?;
    Ok((file.into(), amount(price)?))
}

pub fn execute(arguments: Arguments) -> Result<Outcome> {
    let Arguments { paths, need, price, life_years, kwh_price, output } = arguments;
    for (file, _) in &price {
        ensure!(
            paths.contains(file),
            "--price names {}, which is not among the files",
            file.display()
        );
    }
    let read = |path: &PathBuf| {
        let price = price.iter().rfind(|(file, _)| file == path).map(|(_, price)| *price);
        let prices = Prices { price, life_years, kwh_price, wall_watts: None };
        Ok((path.display().to_string(), Benchmark::read(path)?.at(prices)))
    };
    let comparison = Comparison::new(paths.iter().map(read).collect::<Result<_>>()?, need.as_ref());
    output.print(&comparison, || comparison.to_text()).map(|()| Outcome::Success)
}
