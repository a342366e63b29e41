//! The statistics behind rates, bounds and proofs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub runs: u32,
    pub failures: u32,
}

impl Tally {
    pub fn add(&mut self, failed: bool) {
        self.runs += 1;
        self.failures += u32::from(failed);
    }

    pub fn passes(self) -> u32 {
        self.runs - self.failures
    }

    pub fn rate(self) -> f64 {
        f64::from(self.failures) / f64::from(self.runs.max(1))
    }

    /// The rate pulled away from 0 and 1, since a few runs cannot show certainty.
    pub fn smoothed_rate(self) -> f64 {
        (f64::from(self.failures) + 0.5) / (f64::from(self.runs) + 1.0)
    }

    /// Wilson's 95% interval for the failure rate.
    pub fn interval(self) -> (f64, f64) {
        const Z: f64 = 1.96;
        let (n, p) = (f64::from(self.runs.max(1)), self.rate());
        let centre = p + Z * Z / (2.0 * n);
        let spread = Z * (p * (1.0 - p) / n + Z * Z / (4.0 * n * n)).sqrt();
        let scale = 1.0 + Z * Z / n;
        (((centre - spread) / scale).max(0.0), ((centre + spread) / scale).min(1.0))
    }
}

impl std::ops::Add for Tally {
    type Output = Tally;

    fn add(self, other: Tally) -> Tally {
        Tally { runs: self.runs + other.runs, failures: self.failures + other.failures }
    }
}

/// The runs that came after those of `earlier`.
impl std::ops::Sub for Tally {
    type Output = Tally;

    fn sub(self, earlier: Tally) -> Tally {
        let runs = self.runs.saturating_sub(earlier.runs);
        Tally { runs, failures: self.failures.saturating_sub(earlier.failures).min(runs) }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.failures, self.runs)
    }
}

/// The failure rate that `runs` clean runs rule out, with 95% confidence.
pub fn clean_bound(runs: u32) -> f64 {
    1.0 - 0.05_f64.powf(1.0 / f64::from(runs))
}

/// How many runs it takes for a test that fails at `rate` to pass them all with a chance under `miss`.
pub fn runs_to_catch(rate: f64, miss: f64) -> u32 {
    (miss.ln() / (1.0 - rate.clamp(1e-6, 1.0 - 1e-12)).ln()).ceil().max(1.0) as u32
}

/// Fisher's exact test, one-sided: the chance that `on` would lead `off` by this much if the two were alike.
pub fn chance_of_luck(on: Tally, off: Tally) -> f64 {
    let ln_choose = |n: u32, k: u32| (0..k).map(|i| (f64::from(n - i) / f64::from(i + 1)).ln()).sum::<f64>();
    let all = on + off;
    (on.failures..=all.failures.min(on.runs))
        .map(|k| ln_choose(on.runs, k) + ln_choose(off.runs, all.failures - k) - ln_choose(all.runs, all.failures))
        .map(f64::exp)
        .sum::<f64>()
        .min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(failures: u32, runs: u32) -> Tally {
        Tally { runs, failures }
    }

    #[test]
    fn bounds_match_the_textbook() {
        assert!((clean_bound(50) - 0.058).abs() < 0.0005);
        assert_eq!(runs_to_catch(0.01, 0.05), 299);
        let (low, high) = tally(12, 50).interval();
        assert!((low - 0.143).abs() < 0.001 && (high - 0.374).abs() < 0.001, "{low} {high}");
    }

    #[test]
    fn a_perfect_split_is_unlikely_and_an_even_one_is_not() {
        assert!((chance_of_luck(tally(5, 5), tally(0, 5)) - 1.0 / 252.0).abs() < 1e-9);
        assert!(chance_of_luck(tally(5, 10), tally(5, 10)) > 0.5);
        assert!((chance_of_luck(tally(0, 10), tally(3, 10)) - 1.0).abs() < 1e-9);
    }
}
