//! Linear layers whose weights stay compressed.

mod format;
mod matrix;

pub use format::{Activations, Format};
pub use matrix::Quantized;
