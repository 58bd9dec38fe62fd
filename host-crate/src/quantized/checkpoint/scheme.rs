//! What a config says of a layer, in the same terms for every library.

use std::fmt::Display;

use crate::Error;
use crate::quantized::Format;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Scheme {
    pub weights: Weights,
    pub inputs: Inputs,
}

/// Which reader takes the tensors, and what they do not tell it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weights {
    /// Rows of codes with their scales, in any format but int4.
    Scaled(Format),
    GptOss,
    Gptq {
        groups: Groups,
        is_v1: bool,
    },
    Awq {
        groups: Groups,
        dialect: Dialect,
    },
    CompressedInt4 {
        groups: Groups,
        symmetric: bool,
    },
}

/// How int4's columns are grouped.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Groups {
    /// At least 1. A size over K means the whole row.
    pub size: usize,
    /// Whether a tensor must give each column's group.
    pub are_shuffled: bool,
}

/// Quark's int4 has AWQ's layout, with variations.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Dialect {
    /// The names of the codes, the scales and the zero points.
    pub names: [&'static str; 3],
    /// Whether a word has its even rows first.
    pub is_interleaved: bool,
    /// Whether codes and zero points are -8 to 7.
    pub is_signed: bool,
}

/// [`Activations`](crate::quantized::Activations), before the static scale has been read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inputs {
    /// What is usual for the format.
    Usual,
    Dynamic,
    PowersOfTwo,
    Static,
}

impl Scheme {
    pub fn is_static(&self) -> bool {
        self.inputs == Inputs::Static
    }
}

impl From<Weights> for Scheme {
    fn from(weights: Weights) -> Scheme {
        Scheme { weights, inputs: Inputs::Usual }
    }
}

pub(super) fn unsupported(what: impl Display) -> Error {
    Error::Unsupported(format!("{what} is not supported"))
}
