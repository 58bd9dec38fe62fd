//! `wavetile plan`.

mod experts;

use std::path::Path;
use std::time::Duration;

use serde::{Serialize, Serializer};
use wavetile_kernel::chip::Model;

use super::bench::columns::{Stated, stated};
use super::output::Output;
use super::shapes::words::Operations;
use super::shapes::{Shape, ShapesArgs};
use super::{Failure, Outcome, estimate, say, text};
use crate::emulator::Estimate;
use crate::gemm::planner::outline::{Outline, outline};
use crate::{Device, Target};

/// Show the planner's choice for each problem of a CSV file or a log, and its reason. It needs no GPU
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    shapes: ShapesArgs,
    /// The chip
    #[arg(long, default_value = "gfx942", value_parser = chip)]
    arch: Model,
    /// Its compute units [default: the whole chip's]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=65536))]
    cus: Option<u32>,
    /// Estimate each plan's time on a real gfx942 or gfx950, from its kernels' instructions
    #[arg(long)]
    estimate: bool,
    /// Print a JSON array, with an object for each problem
    #[arg(long)]
    json: bool,
}

/// The planner is timed 20 times on each of the first rows. After them, it is timed again only on a row that seems
/// the slowest so far, which an interruption could explain.
const ROWS_TIMED_IN_FULL: usize = 1000;
/// Of each launch, in the JSON.
const STALLS_LISTED: usize = 8;

fn chip(name: &str) -> Result<Model, String> {
    let names: Vec<_> = Model::all().map(|chip| chip.name).collect();
    Model::from_name(name).ok_or_else(|| format!("expected one of {}", names.join(", ")))
}

pub fn target(name: &str) -> Result<Target, String> {
    chip(name).map(|chip| chip.target)
}

pub fn run(args: Args) -> Outcome {
    let (shapes, cus) = (args.shapes.read(args.arch.target)?, args.cus.unwrap_or(args.arch.card.compute_units));
    if shapes[0].mixture.is_some() {
        return experts::run(&args, &shapes, cus);
    }
    let mut slowest = Duration::ZERO;
    let plan = |(index, shape): (usize, &Shape)| {
        let brief = if index < ROWS_TIMED_IN_FULL { Duration::ZERO } else { slowest };
        let outline = match shape.quantized_on(args.arch.target) {
            Some(layer) => layer.and_then(|layer| crate::quantized::outline(&layer, cus, brief)),
            None => outline(&shape.problem, args.arch.target, cus, brief),
        };
        let outline = outline.map_err(|why| Failure::usage(format!("row {}: {why}", shape.row)))?;
        slowest = outline.as_ref().map_or(slowest, |outline| outline.planning.max(slowest));
        Ok(outline)
    };
    let outlines = shapes.iter().enumerate().map(plan).collect::<Outcome<Vec<_>>>()?;
    let device = args.estimate.then(|| estimate::device(args.arch.name, Some(cus), Default::default())).transpose()?;
    let estimated = |(shape, outline)| device.as_ref().map(|device| Estimated::of(device, shape, outline)).transpose();
    let estimates =
        shapes.iter().zip(outlines.iter().map(Option::as_ref)).map(estimated).collect::<Outcome<Vec<_>>>()?;
    let pairs = || shapes.iter().zip(outlines.iter().map(Option::as_ref)).zip(estimates.iter().map(Option::as_ref));
    if args.json {
        return Output::new(Path::new("-"))?.write(|sink| {
            let objects = pairs().map(|((shape, outline), estimated)| object(shape, outline, estimated));
            serde_json::Serializer::pretty(&mut *sink).collect_seq(objects)?;
            writeln!(sink)
        });
    }
    let titles = ["row", "name", "problem", "kernel", "workgroups", "fill", "estimated us", "reason"];
    let rows: Vec<_> = pairs().map(|((shape, outline), estimated)| row(shape, outline, estimated)).collect();
    say!("{} with {cus} CUs\n{}", args.arch.name, text::table(&titles, &rows))?;
    say!("\nThe planner took at most {:.2} us for a problem", slowest.as_secs_f64() * 1e6)
}

const NOTHING_TO_DO: &str = "C is empty";

#[derive(Serialize)]
struct Estimated {
    estimated_us: f64,
    estimates: Vec<serde_json::Value>,
}

impl Estimated {
    fn of(device: &Device, shape: &Shape, outline: Option<&Outline>) -> Outcome<Estimated> {
        let launches = outline.map_or(Ok(Vec::new()), |it| estimate::of_shape(device, shape, it.kernel));
        Estimated::of_launches(shape, launches)
    }

    fn of_launches(shape: &Shape, launches: crate::Result<Vec<(String, Estimate)>>) -> Outcome<Estimated> {
        let mut launches = launches.map_err(|why| Failure::run(format!("row {}: {why}", shape.row)))?;
        launches.iter_mut().for_each(|(_, estimate)| estimate.stalls.truncate(STALLS_LISTED));
        let estimates = launches.iter().map(estimate::record).collect();
        Ok(Estimated { estimated_us: estimate::microseconds(&launches), estimates })
    }
}

fn row(shape: &Shape, outline: Option<&Outline>, estimated: Option<&Estimated>) -> Vec<String> {
    let us = estimated.map_or_else(String::new, |it| format!("{:.2}", it.estimated_us));
    let choice = match outline {
        Some(it) => [it.kernel.into(), it.workgroups.to_string(), format!("{:.2}", it.fill), us, it.reason.clone()],
        None => ["none", "0", "0.00", &us, NOTHING_TO_DO].map(String::from),
    };
    [shape.row.to_string(), shape.label(), shape.sizes()].into_iter().chain(choice).collect()
}

#[derive(Serialize)]
struct Object<'a> {
    row: usize,
    name: &'a str,
    phase: &'a str,
    #[serde(flatten)]
    product: Stated,
    #[serde(flatten)]
    operations: Operations,
    kernel: Option<&'a str>,
    tile_m: u32,
    tile_n: u32,
    tile_k: u32,
    tiles: u64,
    split_tiles: u64,
    split_k: u32,
    workgroups: u64,
    fill: f64,
    reason: &'a str,
    planning_ns: u64,
    #[serde(flatten)]
    estimated: Option<&'a Estimated>,
}

fn object<'a>(shape: &'a Shape, outline: Option<&'a Outline>, estimated: Option<&'a Estimated>) -> Object<'a> {
    let count = |of: fn(&Outline) -> u64| outline.map_or(0, of);
    let [tile_m, tile_n, tile_k] = outline.map_or([0; 3], |it| it.tile);
    Object {
        row: shape.row,
        name: &shape.name,
        phase: &shape.phase,
        product: stated(shape),
        operations: Operations::of(&shape.problem.unchecked),
        kernel: outline.map(|it| it.kernel),
        tile_m,
        tile_n,
        tile_k,
        tiles: count(|it| it.tiles),
        split_tiles: count(|it| it.split_tiles),
        split_k: outline.map_or(1, |it| it.split_k),
        workgroups: count(|it| it.workgroups),
        fill: outline.map_or(0.0, |it| (f64::from(it.fill) * 1e4).round() / 1e4),
        reason: outline.map_or(NOTHING_TO_DO, |it| &it.reason),
        planning_ns: count(|it| it.planning.as_nanos() as u64),
        estimated,
    }
}
