//! `wavetile bench`.

mod baseline;
mod chart;
pub mod columns;
pub mod experts;
mod host_cost;
mod layer;
mod limits;
mod measure;
mod record;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use baseline::Baseline;
use columns::Record;
use host_cost::BareLaunch;
use limits::Limits;
use measure::Bench;
use record::Verification;

use super::device::DeviceArgs;
use super::output::Output;
use super::shapes::{Shape, ShapesArgs};
use super::{Failure, Outcome, flags, note, say, text};
use crate::Device;
use crate::gemm::{self, Instance};
use crate::harness::Inputs;

/// Time and verify every problem of a CSV file or a log, alone or beside the vendor's library
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    shapes: ShapesArgs,
    /// Verify each result. On a GPU the largest problems are verified on a sample, and the report says which
    #[arg(long)]
    verify: bool,
    /// Verify every element on the CPU, even for a GPU
    #[arg(long, requires = "verify")]
    on_cpu: bool,
    /// Also time cuBLASLt or hipBLASLt, and verify both results
    #[arg(long)]
    baseline: bool,
    /// Also time the kernels whose names contain this text, where they fit; repeat it for more
    #[arg(long, value_name = "NAME")]
    instance: Vec<String>,
    /// Also time every kernel that fits
    #[arg(long, conflicts_with = "instance")]
    all_instances: bool,
    /// Also time these splits of K, as in 1,2,4
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    split_k: Vec<u32>,
    /// First find each problem's fastest kernel, and save it in the tuning file for later calls to use
    #[arg(long)]
    tune: bool,
    /// Also measure what a launch costs the host, beside a bare driver launch (CUDA only)
    #[arg(long)]
    host_cost: bool,
    /// The values of A and B
    #[arg(long, default_value = "normal", alias = "init")]
    inputs: Inputs,
    /// Graph replays to take the median of; 0 times one plain launch [default: 15, and 0 on the emulator]
    #[arg(long, value_name = "COUNT")]
    rounds: Option<u16>,
    /// The card's dense f16 TFLOP/s and its GB/s, in place of its data sheet's
    #[arg(long, num_args = 2, value_names = ["TFLOPS", "GBPS"], value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(action = clap::ArgAction::Set)]
    peak: Option<Vec<u32>>,
    /// Write a record for each problem as CSV, to FILE or in place of the table
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    csv: Option<PathBuf>,
    /// The same as JSON
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Draw a bar chart
    #[arg(long, value_name = "FILE", alias = "chart")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
}

type Writer = fn(&mut dyn std::io::Write, &[Record]) -> std::io::Result<()>;

pub fn run(args: Args) -> Outcome {
    let outputs = outputs(&args)?;
    let (device, progress) = args.device.open()?;
    let shapes = args.shapes.read(device.info().target)?;
    let bench = set_up(&args, device, &shapes)?;
    let distinct = shapes.iter().map(Shape::identity).collect::<HashSet<_>>().len();
    if shapes.len() >= 100.max(2 * distinct) {
        note!("note: these {} rows state only {distinct} problems; --distinct runs each once", shapes.len());
    }

    let mut records = Vec::new();
    for (index, shape) in shapes.iter().enumerate() {
        let task = progress.task(text::printable(&format!("[{}/{}] {}", index + 1, shapes.len(), shape.sizes())));
        let row = bench.row(shape);
        drop(task);
        row.iter().for_each(report_trouble);
        match super::profile::describe_launches(&bench.device) {
            Some(profiles) if outputs.iter().any(|(output, _)| output.is_stdout()) => {
                note!("{}{profiles}", shape.sizes())
            }
            Some(profiles) => say!("{}{profiles}", shape.sizes())?,
            None => {}
        }
        records.extend(row);
    }

    let mut written = Ok(());
    for (output, write) in &outputs {
        written = written.and(output.write(|sink| write(sink, &records)));
    }
    if !outputs.iter().any(|(output, _)| output.path() == "-") {
        say!("device: {}\n{}", bench.device.info(), record::table(&records))?;
        summarise(&bench, &records)?;
    }
    let mut failed: Vec<_> = records.iter().filter(|record| record.error.is_some()).map(|record| record.row).collect();
    failed.dedup();
    written?;
    match failed.len() {
        0 => Ok(()),
        count => Err(Failure::run(format!("{count} of {} problems were wrong, refused or failed", shapes.len()))),
    }
}

/// The JSON record of `bench --verify` for one problem, beside the vendor's library if that is there.
pub fn verified_record(device: &Device, shape: &Shape) -> serde_json::Map<String, serde_json::Value> {
    #[derive(clap::Parser)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }
    let (Line { args }, info) = (clap::Parser::parse_from(["bench", "--shapes=-", "--verify"]), device.info());
    let (baseline, missing) = Baseline::open(device).map_or_else(|why| (None, Some(why)), |it| (Some(it), None));
    let limits = Limits::of(&info.name, info.compute_units);
    let bench =
        Bench { args: &args, device: device.clone(), instances: Vec::new(), baseline, bare_launch: None, limits };
    let mut record = bench.row(shape).swap_remove(0);
    record.baseline_error = record.baseline_error.take().or(missing);
    let mut json = Vec::new();
    record::write_json(&mut json, &[record]).expect("a record can be written to memory");
    serde_json::from_slice::<[_; 1]>(&json).map(|[record]| record).expect("that is an array of one object")
}

fn outputs(args: &Args) -> Outcome<Vec<(Output, Writer)>> {
    let forms: [(_, Writer); 3] =
        [(&args.csv, record::write_csv), (&args.json, record::write_json), (&args.svg, chart::write)];
    let tuning = gemm::tuning_path();
    let inputs: Vec<&Path> =
        [Some(&args.shapes.shapes), tuning.as_ref()].into_iter().flatten().map(AsRef::as_ref).collect();
    let asked = forms.into_iter().filter_map(|(path, write)| Some((path.as_ref()?, write)));
    let asked: Vec<_> =
        asked.map(|(path, write)| Ok((Output::apart_from(path, &inputs)?, write))).collect::<Outcome<_>>()?;
    let outputs: Vec<_> = asked.iter().map(|(output, _)| output).collect();
    if Output::clash(&outputs).is_some() || outputs.iter().filter(|output| output.is_stdout()).count() > 1 {
        return Err(Failure::usage("--csv, --json and --svg each need a file of their own"));
    }
    Ok(asked)
}

fn set_up<'a>(args: &'a Args, device: Device, shapes: &[Shape]) -> Outcome<Bench<'a>> {
    let info = device.info();
    for (flag, given) in [("--baseline", args.baseline), ("--tune", args.tune), ("--peak", args.peak.is_some())] {
        if given && info.is_emulated() {
            return Err(Failure::usage(format!("{flag} needs a real GPU, and {} is emulated", info.id)));
        }
    }
    let limits = match args.peak.as_deref() {
        Some(&[tflops, gbytes]) => Some(Limits { tflops: tflops.into(), gbytes: gbytes.into() }),
        _ => Limits::of(&info.name, info.compute_units).filter(|_| !info.is_emulated()),
    };
    Ok(Bench {
        args,
        instances: instances(args, &device, shapes)?,
        baseline: args.baseline.then(|| Baseline::open(&device)).transpose().map_err(Failure::run)?,
        bare_launch: args.host_cost.then(|| BareLaunch::open(&device)).transpose()?,
        limits,
        device,
    })
}

/// A name that could never be timed is a mistake, not an empty list.
fn instances(args: &Args, device: &Device, shapes: &[Shape]) -> Outcome<Vec<&'static Instance>> {
    let (target, mut all) = (device.info().target, gemm::instances(device.info().target));
    if shapes[0].mixture.is_some() {
        let unknown = args.instance.iter().find(|text| !experts::has_kernel(target, text));
        let refusal = |text| Failure::usage(format!("no kernel of {target}'s expert layers has {text:?} in its name"));
        return unknown.map_or(Ok(Vec::new()), |text| Err(refusal(text)));
    }
    let has_layers = shapes.iter().any(|shape| shape.layer.is_some());
    all.extend(crate::quantized::known(target).into_iter().filter(|_| has_layers));
    // A kernel's former name stands for its present one.
    let present = |name| gemm::planner::instance_named(target, name).map_or(name, Instance::name);
    let names: Vec<&str> = args.instance.iter().map(|name| present(name.as_str())).collect();
    for name in &names {
        let named = || all.iter().filter(|instance| instance.name().contains(name));
        let first = named().next().ok_or_else(|| flags::no_instance(target, name))?;
        if !has_layers && !named().any(|instance| shapes.iter().any(|shape| instance.supports(&shape.problem).is_ok()))
        {
            first.supports(&shapes[0].problem).map_err(|why| Failure::usage(format!("{name} fits no row: {why}")))?;
        }
    }
    all.retain(|instance| args.all_instances || names.iter().any(|name| instance.name().contains(name)));
    Ok(all)
}

fn report_trouble(record: &Record) {
    let place = format!("row {} ({})", record.row, record.title());
    if let Some(error) = &record.error {
        note!("{place}{}: {error}", record.kernel.as_ref().map(|kernel| format!(", {kernel}")).unwrap_or_default());
    }
    if let Some(error) = record.baseline_error.as_ref().filter(|_| record.planned) {
        note!("{place}, the baseline: {error}");
    }
}

fn summarise(bench: &Bench<'_>, records: &[Record]) -> Outcome {
    let planned = || records.iter().filter(|record| record.planned);
    let [pass, fail, unchecked] = [Verification::Pass, Verification::Fail, Verification::Unchecked]
        .map(|verification| planned().filter(|record| record.verification == verification).count());
    say!("\n{} problems: {pass} pass, {fail} fail, {unchecked} unchecked", planned().count())?;
    if records.iter().any(|record| record.sampled) {
        say!("(sample): the edges and some seeded rows and columns were compared; --on-cpu compares every element")?;
    }
    if let Some((mean, least, count)) = record::mean_ratio(records, |record| record.ratio) {
        say!("ratio: the baseline's time over ours; geometric mean {mean:.3} over {count} problems, least {least:.3}")?;
    }
    if let Some((mean, least, _)) = record::mean_ratio(records, |record| record.apart.apart_ratio) {
        say!("apart: the same with another kernel before each launch; geometric mean {mean:.3}, least {least:.3}")?;
    }
    let wrong_baselines = planned().filter(|record| record.baseline_verification == Some(Verification::Fail)).count();
    if wrong_baselines > 0 {
        say!(
            "The baseline's result missed the standard on {wrong_baselines} problems; its times are counted all the same"
        )?;
    }
    if let Some(path) = gemm::tuning_path().filter(|_| bench.args.tune) {
        say!("The winners are saved in {}", path.display())?;
    }
    if bench.device.info().is_emulated() {
        say!("The times are the emulator's on this CPU, and say nothing of a GPU's speed")?;
    }
    Ok(())
}
