//! The rows of a shapes file, and the flags that choose among them.

mod aiter;
mod columns;
mod fields;
pub mod file;
mod layer;
mod log;
mod mixture;
mod number;
mod reading;
mod table;
#[cfg(test)]
mod tests;
pub mod words;

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;

pub use columns::quoted;
pub use file::read as read_file;
pub use mixture::Mixture;
pub use reading::Setting;
pub use words::{Precision, format_names, output_type, type_name};

use super::{Failure, Outcome};
use crate::Target;
use crate::gemm::{Description, Problem};
use crate::quantized::trial::Layer;

#[derive(clap::Args)]
pub struct ShapesArgs {
    /// A CSV file of problems, a log of rocBLAS, hipBLASLt, aiter or TunableOp, or - for standard input
    ///
    /// A CSV file needs the columns m, n and k. It may have name, phase, batch, dtype, b_dtype, out_dtype, split_k,
    /// alpha, beta, bias, scale_a, scale_b, activation, batch_invariant, and for each of a, b and c: a_layout, stride_a
    /// and batch_stride_a. A file of expert layers has experts, top_k, hidden, intermediate and tokens instead.
    #[arg(long, value_name = "FILE")]
    pub shapes: PathBuf,
    /// The type of the rows that name none [default: fp16, or that of the tool that wrote the file]
    #[arg(long, value_name = "TYPE", value_parser = Precision::or_format)]
    dtype: Option<Precision>,
    /// Keep the rows whose name, phase, sizes, layouts or type contain this text; repeat it to keep more
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Keep these rows, counted from 1, as in 1,4-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = row_range)]
    rows: Vec<(usize, usize)>,
    /// Keep only the first row of each problem, as for a log that has a line for every call
    #[arg(long)]
    distinct: bool,
    /// Keep this many rows, drawn with a fixed seed
    #[arg(long, value_name = "COUNT")]
    sample: Option<usize>,
}

fn row_range(text: &str) -> Result<(usize, usize), std::num::ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok((first.trim().parse()?, last.trim().parse()?))
}

impl ShapesArgs {
    /// `target` says what `fp8` means.
    pub fn read(&self, target: Target) -> Outcome<Vec<Shape>> {
        let mut shapes = read_file(&self.shapes, Setting { target, precision: self.dtype })?;
        let (mut place, mut seen) = (0, HashSet::new());
        shapes.retain(|shape| {
            place += 1;
            let facts = [shape.label(), shape.sizes(), shape.layout_letters(), shape.type_names()];
            let facts = facts.join(" ").to_lowercase();
            (self.filter.is_empty() || self.filter.iter().any(|text| facts.contains(&text.to_lowercase())))
                && (self.rows.is_empty() || self.rows.iter().any(|&(first, last)| (first..=last).contains(&place)))
                && (!self.distinct || seen.insert(shape.identity()))
        });
        if let Some(count) = self.sample {
            shapes.sort_by_key(|shape| crate::harness::Source::new(shape.row as u64).next());
            shapes.truncate(count);
            shapes.sort_by_key(|shape| shape.row);
        }
        if shapes.is_empty() {
            return Err(Failure::usage(format!("no row of {} is selected", self.shapes.display())));
        }
        Ok(shapes)
    }
}

/// A problem of a file, with what people call it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// Its place in its file, from 1. A report keeps the numbers that it was written with.
    pub row: usize,
    pub name: String,
    pub phase: String,
    /// A's type as the file has it, where `fp8` is not yet the chip's own format.
    pub type_name: &'static str,
    pub problem: Problem,
    /// The quantised layer that runs in the place of the problem.
    pub layer: Option<Layer>,
    /// The same for an expert layer.
    pub mixture: Option<Mixture>,
}

impl Shape {
    fn unnamed(precision: Precision, problem: Problem) -> Shape {
        Shape {
            row: 0,
            name: String::new(),
            phase: String::new(),
            type_name: precision.name(),
            problem: precision.complete(problem),
            layer: layer::named(precision, None).ok().flatten(),
            mixture: None,
        }
    }

    /// Equal for rows that state one problem.
    pub fn identity(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default()
            .hash_one(format!("{:?}", (self.problem, self.layer, self.mixture)))
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.name, self.phase).trim().into()
    }

    pub fn sizes(&self) -> String {
        let Description { batch, m, n, k, .. } = self.problem.unchecked;
        match self.mixture {
            Some(Mixture { experts, top_k, .. }) => format!("{m} tokens, {top_k} of {experts} experts of {n}x{k}"),
            None if batch == 1 => format!("{m}x{n}x{k}"),
            None => format!("{batch}x({m}x{n}x{k})"),
        }
    }

    /// With the weights' format, where A's type is another.
    pub fn type_names(&self) -> String {
        let of_experts = self.mixture.and_then(|it| it.layer).filter(|it| it.format.name() != self.type_name);
        let weights = self.layer.filter(|layer| layer.wide_x.is_some()).or(of_experts);
        weights.map_or(self.type_name.into(), |layer| format!("{} x {}", self.type_name, layer.format))
    }

    pub fn layout_letters(&self) -> String {
        self.problem.layouts.map(words::letter).iter().collect()
    }
}
