//! Linear layers whose weights stay compressed.

mod checkpoint;
mod fnuz;
mod format;
mod matrix;
mod rounding;

pub use checkpoint::Tensor;
pub use fnuz::to_fnuz;
pub use format::{Activations, Format};
pub use matrix::Quantized;
