//! The columns of a record that state a matrix product or an expert layer.

use serde::Serialize;

use crate::DeviceInfo;
use crate::cli::shapes::{Mixture, Shape, type_name, words};
use crate::gemm::Description;

pub type Record = super::record::Record<Stated>;

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Stated {
    Product(Product),
    Experts {
        experts: usize,
        top_k: usize,
        hidden: usize,
        intermediate: usize,
        tokens: usize,
        dtype: &'static str,
        b_dtype: &'static str,
    },
}

impl Default for Stated {
    fn default() -> Stated {
        Stated::Product(Product::default())
    }
}

pub fn stated(shape: &Shape) -> Stated {
    let Some(Mixture { experts, top_k, dtype, layer }) = shape.mixture else { return Stated::Product(product(shape)) };
    let (Description { m, n, k, .. }, dtype) = (shape.problem.unchecked, type_name(dtype));
    let b_dtype = layer.map_or(dtype, |layer| layer.format.name());
    Stated::Experts { experts, top_k, hidden: n, intermediate: k, tokens: m, dtype, b_dtype }
}

/// The fields are the keys of the JSON and the columns of the CSV. A stride of 0 is packed.
#[derive(Clone, Default, Serialize)]
pub struct Product {
    batch: usize,
    m: usize,
    n: usize,
    k: usize,
    a_layout: char,
    b_layout: char,
    c_layout: char,
    stride_a: usize,
    stride_b: usize,
    stride_c: usize,
    batch_stride_a: Option<usize>,
    batch_stride_b: Option<usize>,
    batch_stride_c: Option<usize>,
    dtype: &'static str,
    b_dtype: &'static str,
    out_dtype: &'static str,
}

/// The record of a row that has not run yet.
pub fn blank(shape: &Shape, device: &DeviceInfo) -> Record {
    let (Shape { row, name, phase, .. }, stated) = (shape.clone(), shape.problem.unchecked);
    let problem = self::stated(shape);
    let (operations, summary) = match &problem {
        Stated::Product(product) => {
            let types = if shape.layer.is_some() { shape.type_names() } else { product.dtype.into() };
            (words::Operations::of(&stated), [shape.sizes(), shape.layout_letters(), types])
        }
        Stated::Experts { .. } => (Default::default(), [shape.sizes(), String::new(), shape.type_names()]),
    };
    let (split_k, split_was_asked) = (stated.split_k, stated.split_k.is_some());
    Record { row, name, phase, summary, problem, operations, split_k, split_was_asked, ..Record::on(device) }
}

fn product(shape: &Shape) -> Product {
    let Description { batch, m, n, k, a_type, b_type, c_type, .. } = shape.problem.unchecked;
    let layouts = shape.problem.layouts;
    let [a_layout, b_layout, c_layout] = layouts.map(words::letter);
    let [stride_a, stride_b, stride_c] = layouts.map(|layout| layout.leading.unwrap_or(0));
    let [batch_stride_a, batch_stride_b, batch_stride_c] = layouts.map(|layout| layout.batch);
    let [dtype, b_dtype, out_dtype] = [a_type, b_type, c_type].map(type_name);
    // Only a format's name says that B is prepared.
    let dtype = if shape.problem.unchecked.prepared_b || shape.layer.is_some() { shape.type_name } else { dtype };
    let b_dtype = shape.layer.map_or(b_dtype, |layer| layer.format.name());
    #[rustfmt::skip]
    let problem = Product {
        batch, m, n, k, a_layout, b_layout, c_layout, stride_a, stride_b, stride_c,
        batch_stride_a, batch_stride_b, batch_stride_c, dtype, b_dtype, out_dtype,
    };
    problem
}
