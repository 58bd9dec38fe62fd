//! A row's results, and the forms in which they are written.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::limits::Limits;
use crate::DeviceInfo;
use crate::cli::shapes::quoted;
use crate::cli::shapes::words::Operations;
use crate::cli::text::{self, brief};
use crate::harness::{Score, Work};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verification {
    Pass,
    Fail,
    #[default]
    Unchecked,
}

impl Verification {
    fn of(score: &Score) -> Verification {
        match score {
            Score { checked: None, .. } => Verification::Unchecked,
            Score { fault: None, .. } => Verification::Pass,
            _ => Verification::Fail,
        }
    }
}

/// One kernel on one problem of any operator. The keys of the JSON and the columns of the CSV are the [`Heading`]'s
/// fields, then `P`'s, then those from `device` on, and last the operations, the [`Ending`] and [`Apart`].
#[derive(Clone, Default, Serialize)]
pub struct Record<P> {
    #[serde(skip)]
    pub row: usize,
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub phase: String,
    /// The problem's sizes, layout and type, for people.
    #[serde(skip)]
    pub summary: [String; 3],
    #[serde(skip)]
    pub problem: P,
    #[serde(skip)]
    pub operations: Operations,
    #[serde(skip)]
    pub split_was_asked: bool,
    #[serde(skip)]
    pub apart: Apart,
    pub device: String,
    pub device_name: String,
    pub emulated: bool,
    /// Whether this is the planner's own choice.
    pub planned: bool,
    pub kernel: Option<String>,
    pub split_k: Option<u32>,
    pub time_us: Option<f64>,
    pub tflops: Option<f64>,
    pub gbytes: Option<f64>,
    pub share_of_limit: Option<f64>,
    pub limit: Option<&'static str>,
    pub verification: Verification,
    pub checked_elements: Option<u64>,
    pub sampled: bool,
    /// Why the row was refused, failed or is wrong.
    pub error: Option<String>,
    pub baseline: Option<&'static str>,
    pub baseline_time_us: Option<f64>,
    pub baseline_tflops: Option<f64>,
    pub baseline_verification: Option<Verification>,
    pub baseline_error: Option<String>,
    /// The baseline's time over ours.
    pub ratio: Option<f64>,
    pub host_us: Option<f64>,
    pub bare_host_us: Option<f64>,
    pub format_version: u32,
}

/// The keys that come first.
#[derive(Serialize)]
struct Heading<'a> {
    row: usize,
    name: Cow<'a, str>,
    phase: Cow<'a, str>,
}

/// The keys that come last.
#[derive(Serialize)]
struct Ending {
    /// The split again, if the planner chose it. To ask for that split is another problem, since the planner may have
    /// split only some tiles.
    planners_split_k: Option<u32>,
    batch_invariant: bool,
}

/// The times when another library's kernel comes before each launch, as in a model.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Apart {
    pub apart_us: Option<f64>,
    pub baseline_apart_us: Option<f64>,
    pub apart_ratio: Option<f64>,
}

impl<P: Default> Record<P> {
    pub fn on(device: &DeviceInfo) -> Self {
        let (device, device_name, emulated) = (device.id.clone(), device.name.clone(), device.is_emulated());
        Record { device, device_name, emulated, planned: true, format_version: 1, ..Record::default() }
    }
}

impl<P> Record<P> {
    /// With the result of the vendor's library, which ours is then compared with.
    pub fn beside(self, baseline: &'static str, score: crate::Result<Score>, work: Work) -> Self {
        let baseline = Some(baseline);
        match score {
            Ok(score) => Record {
                baseline,
                baseline_time_us: Some(score.seconds * 1e6),
                baseline_tflops: Some(work.rates(score.seconds)[0]),
                baseline_verification: Some(Verification::of(&score)),
                baseline_error: score.fault,
                apart: Apart { baseline_apart_us: score.apart.map(|seconds| seconds * 1e6), ..self.apart },
                ..self
            },
            Err(error) => Record { baseline, baseline_error: Some(error.to_string()), ..self },
        }
    }

    /// With our result. `peak` has the card's rates for this work.
    pub fn scored(self, score: crate::Result<Score>, work: Work, peak: Option<Limits>) -> Self {
        let score = match score {
            Ok(score) => score,
            Err(error) => return self.failed(error),
        };
        let [tflops, gbytes] = work.rates(score.seconds);
        let (share_of_limit, limit) = peak.map(|peak| peak.share(tflops, gbytes)).unzip();
        let apart_us = score.apart.map(|seconds| seconds * 1e6);
        let apart_ratio = self.apart.baseline_apart_us.zip(apart_us).map(|(theirs, ours)| theirs / ours);
        Record {
            apart: Apart { apart_us, apart_ratio, ..self.apart },
            time_us: Some(score.seconds * 1e6),
            tflops: Some(tflops),
            gbytes: Some(gbytes),
            share_of_limit,
            limit,
            ratio: self.baseline_time_us.map(|baseline| baseline / (score.seconds * 1e6)),
            verification: Verification::of(&score),
            checked_elements: score.checked,
            sampled: score.sampled,
            error: score.fault,
            ..self
        }
    }

    fn label(&self) -> String {
        format!("{} {}", self.name, self.phase).trim().into()
    }

    pub fn failed(self, why: impl ToString) -> Self {
        Record { verification: Verification::Fail, error: Some(why.to_string()), ..self }
    }

    /// The row's name, or its sizes if it has none.
    pub fn title(&self) -> String {
        text::printable(&if self.name.is_empty() { self.summary[0].clone() } else { self.label() })
    }

    fn ending(&self) -> Ending {
        let planners_split_k = self.split_k.filter(|_| self.planned && !self.split_was_asked);
        Ending { planners_split_k, batch_invariant: self.operations.batch_invariant }
    }

    fn verdict(&self) -> &'static str {
        match (self.verification, self.sampled) {
            (Verification::Fail, _) if self.time_us.is_none() => "ERROR",
            (Verification::Fail, _) => "WRONG",
            (Verification::Pass, true) => "pass (sample)",
            (Verification::Pass, false) => "pass",
            (Verification::Unchecked, _) => "unchecked",
        }
    }
}

pub fn table<P>(records: &[Record<P>]) -> String {
    let baseline = format!("{} us", records.iter().find_map(|record| record.baseline).unwrap_or_default());
    // Rates are left out for the emulator, since they would pass for a GPU's.
    let time = if records.iter().any(|record| record.emulated) { "emulated us" } else { "us" };
    let titles = [
        "row",
        "name",
        "problem",
        "layout",
        "type",
        "with",
        "split",
        time,
        "TFLOP/s",
        "GB/s",
        "of limit",
        &baseline,
        "ratio",
        "apart us",
        "apart ratio",
        "host us",
        "bare us",
        "check",
        "kernel",
    ];
    let rows = records.iter().map(|record| {
        let problem = [record.row.to_string(), record.label()].into_iter().chain(record.summary.clone());
        let problem = problem.chain([record.operations.summary()]);
        let number = |value: Option<f64>| value.map(brief).unwrap_or_default();
        let rate = |value: Option<f64>| number(value.filter(|_| !record.emulated));
        let results = [
            record.split_k.map(|parts| parts.to_string()).unwrap_or_default(),
            number(record.time_us),
            rate(record.tflops),
            rate(record.gbytes),
            record.share_of_limit.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default(),
            number(record.baseline_time_us),
            record.ratio.map(|ratio| format!("{ratio:.3}")).unwrap_or_default(),
            number(record.apart.apart_us),
            record.apart.apart_ratio.map(|ratio| format!("{ratio:.3}")).unwrap_or_default(),
            number(record.host_us),
            number(record.bare_host_us),
            record.verdict().into(),
            record.kernel.clone().unwrap_or_default(),
        ];
        problem.map(|cell| if record.planned { cell } else { String::new() }).chain(results).collect()
    });
    text::table(&titles, &rows.collect::<Vec<_>>())
}

/// The geometric mean of the planner's ratios, the least of them, and how many there are.
pub fn mean_ratio<P>(records: &[Record<P>], ratio: fn(&Record<P>) -> Option<f64>) -> Option<(f64, f64, usize)> {
    let ratios: Vec<f64> = records.iter().filter(|record| record.planned).filter_map(ratio).collect();
    let least = ratios.iter().copied().reduce(f64::min)?;
    Some(((ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp(), least, ratios.len()))
}

pub fn write_json<P: Serialize>(sink: &mut dyn Write, records: &[Record<P>]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Object<'a, P> {
        #[serde(flatten)]
        heading: Heading<'a>,
        #[serde(flatten)]
        problem: &'a P,
        #[serde(flatten)]
        result: &'a Record<P>,
        #[serde(flatten)]
        operations: Operations,
        #[serde(flatten)]
        ending: Ending,
        #[serde(flatten)]
        apart: Apart,
    }
    let objects = records.iter().map(|result| {
        let heading = Heading { row: result.row, name: (&result.name).into(), phase: (&result.phase).into() };
        let Record { problem, operations, apart, .. } = result;
        Object { heading, problem, result, operations: *operations, ending: result.ending(), apart: *apart }
    });
    serde_json::to_writer_pretty(&mut *sink, &objects.collect::<Vec<_>>())?;
    writeln!(sink)
}

pub fn write_csv<P: Serialize>(sink: &mut dyn Write, records: &[Record<P>]) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in records {
        let heading =
            Heading { row: record.row, name: quoted(&record.name).into(), phase: quoted(&record.phase).into() };
        writer.serialize((heading, &record.problem, record, record.operations, record.ending(), record.apart))?;
    }
    writer.flush()?;
    sink.write_all(writer.get_ref())
}
