//! A problem as flags and shapes files state it, before a chip gives `fp8` its meaning.

pub mod file;
mod number;

use std::path::PathBuf;
use std::str::FromStr;

pub use file::read as read_file;

use super::{Failure, Outcome};
use crate::gemm::{ArrayProduct, Description, Layout, Problem, Strides};
use crate::{DType, Target};

#[derive(clap::Args)]
pub struct ShapesArgs {
    /// A CSV file of problems, or - for standard input
    ///
    /// It needs the columns m, n and k. It may have name, phase, batch, dtype, b_dtype, out_dtype, split_k, and for each
    /// of a, b and c: a_layout, stride_a and batch_stride_a.
    #[arg(long, value_name = "FILE")]
    pub shapes: PathBuf,
    /// Keep the rows whose name, phase, sizes, layouts or type contain this text; repeat it to keep more
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Keep these rows, counted from 1, as in 1,4-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = row_range)]
    rows: Vec<(usize, usize)>,
    /// Keep this many rows, drawn with a fixed seed
    #[arg(long, value_name = "COUNT")]
    sample: Option<usize>,
}

fn row_range(text: &str) -> Result<(usize, usize), std::num::ParseIntError> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Ok((first.trim().parse()?, last.trim().parse()?))
}

impl ShapesArgs {
    pub fn read(&self) -> Outcome<Vec<Shape>> {
        let mut shapes = read_file(&self.shapes)?;
        shapes.retain(|shape| {
            let facts = [shape.label(), shape.sizes(), shape.layout_letters(), shape.precision.name().into()];
            let facts = facts.join(" ").to_lowercase();
            (self.filter.is_empty() || self.filter.iter().any(|text| facts.contains(&text.to_lowercase())))
                && (self.rows.is_empty() || self.rows.iter().any(|&(first, last)| (first..=last).contains(&shape.row)))
        });
        if let Some(count) = self.sample {
            shapes.sort_by_key(|shape| crate::reference::Source::new(shape.row as u64).next());
            shapes.truncate(count);
            shapes.sort_by_key(|shape| shape.row);
        }
        if shapes.is_empty() {
            return Err(Failure::usage(format!("no row of {} is selected", self.shapes.display())));
        }
        Ok(shapes)
    }
}

/// Arrays of three are for A, B and C. A stride that is `None` is packed.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// Its place in its file, from 1.
    pub row: usize,
    pub name: String,
    pub phase: String,
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub layouts: [Order; 3],
    pub strides: [Option<usize>; 3],
    pub batch_strides: [Option<usize>; 3],
    pub split_k: Option<u32>,
    pub precision: Precision,
    pub b_precision: Option<Precision>,
    pub output: Option<DType>,
}

impl Default for Shape {
    fn default() -> Shape {
        Shape {
            row: 1,
            name: String::new(),
            phase: String::new(),
            batch: 1,
            m: 0,
            n: 0,
            k: 0,
            layouts: [Order::Row, Order::Column, Order::Row],
            strides: [None; 3],
            batch_strides: [None; 3],
            split_k: None,
            precision: Precision::Named(DType::F16),
            b_precision: None,
            output: None,
        }
    }
}

impl Shape {
    pub fn types(&self, target: Target) -> [DType; 3] {
        let [a, b] = [self.precision, self.b_precision.unwrap_or(self.precision)].map(|precision| precision.on(target));
        [a, b, self.output.unwrap_or(ArrayProduct::usual_output(a))]
    }

    pub fn problem(&self, target: Target) -> Problem {
        let [a, b, c] = [0, 1, 2].map(|operand| {
            let layout = if self.layouts[operand] == Order::Row { Layout::ROW_MAJOR } else { Layout::COLUMN_MAJOR };
            let layout = self.strides[operand].map_or(layout, |stride| layout.stride(stride));
            self.batch_strides[operand].map_or(layout, |stride| layout.batch_stride(stride))
        });
        let problem = Problem::with_types(self.types(target), self.m, self.n, self.k);
        problem.batch(self.batch).a(a).b(b).c(c).split_k(self.split_k)
    }

    /// The leading strides of A, B and C in a problem made from this shape.
    pub fn leading_strides(&self, problem: &Description) -> [usize; 3] {
        let strides: [Strides; 3] = [problem.a, problem.b, problem.c];
        [0, 1, 2].map(
            |operand| if self.layouts[operand] == Order::Row { strides[operand].row } else { strides[operand].col },
        )
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.name, self.phase).trim().into()
    }

    pub fn sizes(&self) -> String {
        let Shape { batch, m, n, k, .. } = self;
        if *batch == 1 { format!("{m}x{n}x{k}") } else { format!("{batch}x({m}x{n}x{k})") }
    }

    pub fn layout_letters(&self) -> String {
        self.layouts.map(Order::letter).iter().collect()
    }
}

/// Which of a matrix's lines is contiguous.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Row,
    Column,
}

impl Order {
    pub fn letter(self) -> char {
        if self == Order::Row { 'R' } else { 'C' }
    }
}

impl FromStr for Order {
    type Err = String;

    fn from_str(text: &str) -> Result<Order, String> {
        match keyword(text).trim_end_matches("major") {
            "r" | "row" => Ok(Order::Row),
            "c" | "col" | "column" => Ok(Order::Column),
            _ => Err("expected R (row-major) or C (column-major)".into()),
        }
    }
}

/// An input type. `fp8` and `bf8` are whichever family the chip has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Fp8,
    Bf8,
    Named(DType),
}

impl Precision {
    pub fn on(self, target: Target) -> DType {
        match (self, target.uses_fnuz()) {
            (Precision::Named(dtype), _) => dtype,
            (Precision::Fp8, true) => DType::E4m3Fnuz,
            (Precision::Fp8, false) => DType::E4m3,
            (Precision::Bf8, true) => DType::E5m2Fnuz,
            (Precision::Bf8, false) => DType::E5m2,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Precision::Fp8 => "fp8",
            Precision::Bf8 => "bf8",
            Precision::Named(dtype) => type_name(dtype),
        }
    }
}

impl FromStr for Precision {
    type Err = String;

    fn from_str(text: &str) -> Result<Precision, String> {
        match (keyword(text).as_str(), named_type(text)) {
            ("fp8" | "f8", _) => Ok(Precision::Fp8),
            ("bf8", _) => Ok(Precision::Bf8),
            (_, Some(dtype)) if dtype != DType::I32 => Ok(Precision::Named(dtype)),
            _ => Err("expected fp16, bf16, fp32, int8, fp8, bf8, e4m3, e5m2, e4m3fnuz or e5m2fnuz".into()),
        }
    }
}

pub fn output_type(text: &str) -> Result<DType, String> {
    named_type(text).filter(|dtype| dtype.size() > 1).ok_or_else(|| "expected fp16, bf16, fp32 or int32".into())
}

/// A type as flags and shapes files spell it.
pub fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 => "fp16",
        DType::F32 => "fp32",
        DType::I8 => "int8",
        DType::I32 => "int32",
        _ => dtype.name(),
    }
}

/// Takes the spellings of Composable Kernel, NumPy, PyTorch and Rust.
fn named_type(text: &str) -> Option<DType> {
    Some(match keyword(text).trim_start_matches("torch").trim_start_matches("float8").trim_start_matches("fp8") {
        "fp16" | "f16" | "float16" | "half" => DType::F16,
        "bf16" | "bfloat16" => DType::Bf16,
        "fp32" | "f32" | "float32" | "float" => DType::F32,
        "int8" | "i8" => DType::I8,
        "int32" | "i32" => DType::I32,
        "e4m3" | "e4m3fn" => DType::E4m3,
        "e5m2" => DType::E5m2,
        "e4m3fnuz" => DType::E4m3Fnuz,
        "e5m2fnuz" => DType::E5m2Fnuz,
        _ => return None,
    })
}

/// Letters and digits alone, in lower case.
fn keyword(text: &str) -> String {
    text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
}
