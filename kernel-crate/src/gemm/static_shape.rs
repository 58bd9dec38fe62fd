//! A problem whose sizes and strides are constants.

use super::{Order, Schedule, Tiling};
use crate::tile::Geometry;

/// One product with packed, row-major C, fixed at compile time. Pass its parts to the `fixed` methods of a kernel's
/// arguments: the same source then compiles with its divisions, masks and address arithmetic folded away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StaticShape {
    /// A, M x K.
    pub a: Geometry,
    /// B, K x N.
    pub b: Geometry,
    /// C, M x N.
    pub c: Geometry,
    /// Its tiles and their split.
    pub schedule: Schedule,
}

impl StaticShape {
    /// `[m, n, k]`, packed in the tiling's orders, with K in `split` parts.
    pub const fn new(tiling: &Tiling, [m, n, k]: [u32; 3], split: u32) -> Self {
        const fn packed(order: Order, rows: u32, cols: u32) -> Geometry {
            match order {
                Order::RowMajor => Geometry::row_major(rows, cols),
                Order::ColMajor => Geometry::col_major(rows, cols),
            }
        }
        let (a, b) = (packed(tiling.orders[0], m, k), packed(tiling.orders[1], k, n));
        Self { a, b, c: Geometry::row_major(m, n), schedule: tiling.schedule(1, [m, n, k]).split_after(0, split) }
    }
}
