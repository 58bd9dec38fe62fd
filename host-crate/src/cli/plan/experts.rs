//! `wavetile plan` on a file of expert layers.

use std::path::Path;

use serde::Serialize;

use super::{Args, Estimated};
use crate::cli::bench::columns::{Stated, stated};
use crate::cli::bench::experts::label;
use crate::cli::output::Output;
use crate::cli::shapes::Shape;
use crate::cli::{Failure, Outcome, estimate, say, text};
use crate::moe::outline::outline;
use crate::moe::presorted::rehearse;

#[derive(Serialize)]
struct Object<'a> {
    row: usize,
    name: &'a str,
    phase: &'a str,
    #[serde(flatten)]
    layer: Stated,
    /// Those of both projections.
    kernels: [&'static str; 2],
    workgroups: [u64; 2],
    workspace_bytes: usize,
    #[serde(flatten)]
    estimated: Option<Estimated>,
}

pub(super) fn run(args: &Args, shapes: &[Shape], cus: u32) -> Outcome {
    let device = args.estimate.then(|| estimate::device(args.arch.name, Some(cus), Default::default())).transpose()?;
    let mut objects = Vec::new();
    for (shape, mixture) in shapes.iter().filter_map(|shape| Some((shape, shape.mixture?))) {
        let refusal = |why| Failure::usage(format!("row {}: {why}", shape.row));
        let problem = mixture.on(shape, args.arch.target).map_err(refusal)?;
        let (kernels, workspace_bytes) = outline(&problem, args.arch.target, cus).map_err(refusal)?.unzip();
        let estimated = device.as_ref().map(|device| {
            let launches = rehearse(device, &problem, &mixture.choices(shape)).map(|()| estimate::take(device));
            Estimated::of_launches(shape, launches)
        });
        objects.push(Object {
            row: shape.row,
            name: &shape.name,
            phase: &shape.phase,
            layer: stated(shape),
            kernels: kernels.map_or(["none"; 2], |both| both.map(|it| it.0.name)),
            workgroups: kernels.map_or([0; 2], |both| both.map(|it| it.1)),
            workspace_bytes: workspace_bytes.unwrap_or(0),
            estimated: estimated.transpose()?,
        });
    }
    if args.json {
        return Output::new(Path::new("-"))?.write(|sink| {
            serde_json::to_writer_pretty(&mut *sink, &objects)?;
            writeln!(sink)
        });
    }
    let row = |(shape, it): (&Shape, &Object<'_>)| {
        let us = it.estimated.as_ref().map_or_else(String::new, |it| format!("{:.2}", it.estimated_us));
        let megabytes = format!("{:.1}", it.workspace_bytes as f64 / 1e6);
        vec![it.row.to_string(), shape.label(), shape.sizes(), shape.type_names(), label(it.kernels), megabytes, us]
    };
    let titles = ["row", "name", "layer", "type", "kernels", "workspace MB", "estimated us"];
    let rows: Vec<_> = shapes.iter().zip(&objects).map(row).collect();
    say!("{} with {cus} CUs\n{}", args.arch.name, text::table(&titles, &rows))
}
