//! The rows that state an expert layer. Their problem's M, N and K are the tokens and the hidden and intermediate sizes.

use csv::StringRecord;

use super::columns::Column;
use super::table::SEPARATORS;
use super::{Precision, Shape};
use crate::gemm::Description;
use crate::moe::trial::Chosen;
use crate::moe::{Experts, Problem};
use crate::quantized::trial::Layer;
use crate::{DType, Target};

/// What such a row has besides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mixture {
    pub experts: usize,
    pub top_k: usize,
    /// The type of x, and the format of the weights unless they have it too.
    pub dtype: DType,
    pub layer: Option<Layer>,
}

/// What a title means in a file of expert layers, where only some columns of a product's have a meaning.
pub fn column(title: &str) -> Option<Column> {
    Some(match super::words::keyword(title).trim_start_matches("num").trim_end_matches("size") {
        "tokens" => Column::M,
        "hidden" => Column::N,
        "intermediate" | "moeintermediate" => Column::K,
        "experts" | "localexperts" => Column::Experts,
        "topk" | "expertspertok" => Column::TopK,
        _ => Column::titled(title).filter(|column| {
            matches!(
                column,
                Column::Row | Column::FormatVersion | Column::Name | Column::Phase | Column::Dtype | Column::DtypeOfB
            )
        })?,
    })
}

/// The places of the three sizes, if this is the header of such a file.
pub fn sizes(header: &StringRecord) -> Option<[usize; 3]> {
    let place = |wanted: Column| header.iter().position(|title| column(title) == Some(wanted));
    place(Column::Experts).and(Some([place(Column::M)?, place(Column::N)?, place(Column::K)?]))
}

/// The size that a header lacks, if it has the experts and the other two.
pub fn missing_size(header: &str) -> Option<&'static str> {
    let has = |wanted| header.split(SEPARATORS.map(char::from)).any(|title| column(title) == Some(wanted));
    let sizes = [(Column::M, "tokens"), (Column::N, "hidden"), (Column::K, "intermediate")];
    let mut missing = sizes.into_iter().filter(|size| !has(size.0));
    missing.next().filter(|_| missing.next().is_none() && has(Column::Experts)).map(|size| size.1)
}

impl Mixture {
    /// A format alone takes bf16 activations, and the layer quantises them if the format asks for that.
    pub fn new(
        experts: Option<usize>,
        top_k: Option<usize>,
        a: Precision,
        b: Option<Precision>,
    ) -> Result<Mixture, String> {
        let (experts, top_k) = experts.zip(top_k).ok_or("an expert layer needs its experts and its top_k")?;
        let format = b.unwrap_or(a).format();
        let dtype = match a {
            Precision::Named(dtype @ (DType::F16 | DType::Bf16)) if format.is_some() || b.is_none_or(|b| b == a) => {
                dtype
            }
            _ if format.is_some() && a.format() == format => DType::Bf16,
            _ => {
                return Err(format!(
                    "an expert layer's dtype is fp16, bf16 or a format, and its b_dtype that or a format: {}",
                    super::words::format_names()
                ));
            }
        };
        if top_k > experts {
            return Err(format!("a token cannot choose {top_k} of {experts} experts"));
        }
        Ok(Mixture { experts, top_k, dtype, layer: format.map(|format| Layer { format, wide_x: Some(dtype) }) })
    }

    /// The layer of `shape`, with weights that are not quantised yet.
    pub fn plain(&self, shape: &Shape) -> Problem {
        let Description { m, n, k, .. } = shape.problem.unchecked;
        Problem::new(self.dtype, m, self.top_k, Experts::new(self.experts, n, k))
    }

    pub fn on(&self, shape: &Shape, target: Target) -> crate::Result<Problem> {
        self.layer.map_or(Ok(self.plain(shape)), |layer| self.plain(shape).in_format(layer, target))
    }

    /// Each token's experts are equally likely. The layer has been checked.
    pub fn choices(&self, shape: &Shape) -> Chosen {
        Chosen::at_random(shape.problem.unchecked.m, self.top_k, self.experts, 1)
    }
}
