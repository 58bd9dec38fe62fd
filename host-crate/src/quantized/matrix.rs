//! A quantised matrix in the host's memory, in one form for every checkpoint and chip.

use super::{Activations, Format};

/// A quantised matrix of N x K in the host's memory.
#[derive(Clone, PartialEq)]
pub struct Quantized {
    pub(super) format: Format,
    pub(super) shape: [usize; 2],
    /// Row after row, each of whole bytes. Of two 4-bit codes, the even k is the low one. No e4m3 is a NaN or a -0.
    pub(super) codes: Vec<u8>,
    /// Row after row, a scale for each group. `fp8_block` has a row of them for each 128 rows, and MX has none.
    pub(super) scales: Vec<f32>,
    /// Likewise, MX's E8M0 bytes or int4's zero points, which are 0 to 15.
    pub(super) bytes: Vec<u8>,
    /// The columns in a group, at least 1. The last group may be short.
    pub(super) group: usize,
    /// The groups in a row.
    pub(super) groups: usize,
    /// The group of each column of int4, unless that is its number over `group`.
    pub(super) group_of: Option<Vec<u32>>,
    pub(super) activations: Activations,
}
