use statrs::function::beta::beta_reg;

/// What a two-sided 95% interval leaves out at each end.
pub(super) const TAIL: f64 = 0.025;

/// How many equal, independent cases carry as much information as cases of these sizes.
pub(super) fn effective_count(sizes: &[f64]) -> f64 {
    sizes.iter().sum::<f64>().powi(2) / sizes.iter().map(|size| size * size).sum::<f64>()
}

/// The Clopper-Pearson interval of a share seen in `trials`, which need not be a whole number.
pub(super) fn clopper_pearson(share: f64, trials: f64) -> (f64, f64) {
    let (hits, misses) = (share * trials, (1.0 - share) * trials);
    let low = if hits > 0.0 { beta_quantile(hits, misses + 1.0, TAIL) } else { 0.0 };
    let high = if misses > 0.0 { beta_quantile(hits + 1.0, misses, 1.0 - TAIL) } else { 1.0 };
    (low, high)
}

/// By bisection, which holds for shapes near zero too.
fn beta_quantile(a: f64, b: f64, probability: f64) -> f64 {
    let (mut low, mut high) = (0.0, 1.0);
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        if beta_reg(a, b, middle) < probability { low = middle } else { high = middle }
    }
    (low + high) / 2.0
}

/// Interpolates linearly between the two nearest values. Sorts them.
pub(crate) fn quantile(values: &mut [f64], probability: f64) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let rank = probability * values.len().checked_sub(1)? as f64;
    let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract())
}

/// The values that enclose a quantile with 95% confidence, if they are independent draws.
pub(crate) fn quantile_interval(sorted: &[f64], probability: f64) -> (Option<f64>, Option<f64>) {
    let count = sorted.len();
    // The chance that the value at this index lies below the quantile.
    let below = |index: usize| beta_reg(index as f64 + 1.0, (count - index) as f64, probability);
    let low = (0..count).take_while(|index| below(*index) >= 1.0 - TAIL).last();
    let high = (0..count).rev().take_while(|index| below(*index) <= TAIL).last();
    (low.map(|index| sorted[index]), high.map(|index| sorted[index]))
}

/// How many threats, none of them missed, show at one-sided 95% that the miss rate is at most this.
pub(crate) fn threats_to_show(miss_percent: f64) -> usize {
    (0.05f64.ln() / (1.0 - miss_percent / 100.0).ln()).ceil() as usize
}
