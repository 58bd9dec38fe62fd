//! What a check found.

use std::fmt;

/// One element of C that is wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its batch, row and column.
    pub index: [usize; 3],
    /// What C holds.
    pub actual: f64,
    /// The reference's value.
    pub expected: f64,
    /// The largest difference that would have passed.
    pub allowed: f64,
}

impl Mismatch {
    /// `None` if `actual` is what something within `slack` of `expected` rounds to.
    #[cfg(all(feature = "quantized", feature = "reference"))]
    pub(crate) fn unless_near(
        grid: super::rounding::Grid,
        index: [usize; 3],
        actual: f64,
        expected: f64,
        slack: f64,
    ) -> Option<Mismatch> {
        let is_right = grid.excess(actual, expected) <= slack;
        (!is_right).then(|| Mismatch { index, actual, expected, allowed: grid.half_ulp(actual, expected) + slack })
    }

    /// The error as a multiple of what is allowed, or as it is where nothing is. NaN is the worst.
    fn severity(&self) -> f64 {
        let error = (self.actual - self.expected).abs() / if self.allowed > 0.0 { self.allowed } else { 1.0 };
        if error.is_nan() { f64::INFINITY } else { error }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Mismatch { index: [batch, row, col], actual, expected, allowed } = self;
        write!(f, "batch {batch}, row {row}, column {col}: {actual}, expected {expected}")?;
        if *allowed > 0.0 { write!(f, " within {allowed:.3e}") } else { Ok(()) }
    }
}

/// The outcome of a check. It prints as a count, followed by the worst elements.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use = "a report may say that the result is wrong"]
#[non_exhaustive]
pub struct Report {
    /// How many elements were compared.
    pub checked: u64,
    /// How many of them are wrong.
    pub wrong: u64,
    /// Up to eight of the wrong elements, worst first.
    pub worst: Vec<Mismatch>,
}

impl Report {
    const KEPT: usize = 8;

    /// Whether every element passed.
    pub fn is_correct(&self) -> bool {
        self.wrong == 0
    }

    pub(crate) fn merge(mut self, other: Report) -> Report {
        self.checked += other.checked;
        self.wrong += other.wrong;
        other.worst.into_iter().for_each(|mismatch| self.rank(mismatch));
        self
    }

    pub(crate) fn record(&mut self, outcome: Option<Mismatch>) {
        self.checked += 1;
        if let Some(mismatch) = outcome {
            self.wrong += 1;
            self.rank(mismatch);
        }
    }

    fn rank(&mut self, mismatch: Mismatch) {
        // Ties go by index, so that the order of the threads does not show.
        let place = self.worst.partition_point(|kept| {
            mismatch.severity().total_cmp(&kept.severity()).then(kept.index.cmp(&mismatch.index)).is_lt()
        });
        if place < Self::KEPT {
            self.worst.insert(place, mismatch);
            self.worst.truncate(Self::KEPT);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_correct() {
            return write!(f, "all {} elements are correct", self.checked);
        }
        write!(f, "{} of {} elements are wrong; the worst:", self.wrong, self.checked)?;
        self.worst.iter().try_for_each(|mismatch| write!(f, "\n  {mismatch}"))
    }
}
