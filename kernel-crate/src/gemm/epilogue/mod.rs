//! From a tile's sums to C.
//!
//! An [`Output`] finishes blocks of sums, and [`Fused`] is the one whose formula the prebuilt kernels share. A pipeline
//! brings its sums there by one of three routes: [`through_lds`], [`in_registers`] where LDS is busy with the next tile,
//! or [`transposed`]. [`in_one_go`] shortens the first for the usual scales and bias.

pub(super) mod activation;
mod fused;
pub(super) mod in_one_go;
pub(super) mod in_registers;
mod output;
pub(super) mod through_lds;
pub(super) mod transposed;

pub use activation::Activation;
pub use fused::{Fused, FusedInto};
pub use output::{Output, Position, Spot, Store, Sums};
pub use through_lds::finish;
