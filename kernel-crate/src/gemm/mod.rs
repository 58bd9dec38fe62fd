//! Batched GEMM, in parts that a kernel can take whole or replace.
//!
//! A [`Gemm`] names the types and the [`Tiling`]. A [`Pipeline`] multiplies one tile. A [`Schedule`] deals tiles, or
//! parts of their K, to workgroups. An [`Input`] may apply an operation to A or B, and an [`Output`] finishes C.
//! [`run`] joins them, by way of [`Strip`] and [`finish`].
//!
//! ```
//! use wavetile_kernel::gemm::{self, FourWaves, Gemm, Input, Pipeline, Store, Tiling, Work};
//! use wavetile_kernel::{Element, f16, kernel, tile::{Batch, BatchMut, Workgroup}};
//!
//! pub struct Mine;
//! impl Gemm for Mine {
//!     type A = f16;
//!     type B = f16;
//!     const TILING: Tiling = Tiling::new(128, 128, 32).waves(2, 2);
//! }
//!
//! /// C = max(|A| B, floor). The host passes `Work::new(Mine::TILING.schedule(count, [m, n, k]))`.
//! #[kernel(waves = 4)]
//! pub fn clamped(
//!     wg: Workgroup,
//!     #[lds] lds: <FourWaves<Mine> as Pipeline>::Lds,
//!     a: Batch<f16>,
//!     b: Batch<f16>,
//!     c: BatchMut<f16>,
//!     floor: f32,
//!     work: Work,
//! ) {
//!     let a = Input::new(a).map(|x: f16| x.cast::<f32>().abs().cast::<f16>());
//!     let c = Store::new(c, |sum: f32, _| sum.max(floor).cast());
//!     gemm::run::<FourWaves<Mine>>(&wg, lds, a, Input::new(b), c, work);
//! }
//! ```

mod divisor;
mod driver;
mod epilogue;
#[doc(hidden)]
pub mod grouped;
pub mod hopper;
mod input;
mod joining;
mod pack;
mod partials;
mod pipeline;
mod prebuilt;
pub mod quantized;
mod scaling;
mod schedule;
mod static_shape;
mod tiling;

pub use driver::run;
#[doc(hidden)]
pub use epilogue::in_one_go::Layer;
pub use epilogue::{Activation, Fused, FusedInto, Output, Position, Spot, Store, Sums, finish};
pub use input::{Feeds, Input, Operation, Source, Strip, Unchanged};
pub use pack::{PACK_TILE, PACK_WAVES, PackLds, for_each_tile, pack, pack_both, prepare};
pub use partials::{SUM_WAVES, Summable, Work, sum_partials, sum_partials_in_64_bits};
pub use pipeline::{Alternating, Decode, Direct, EightWaves, FourWaves, Pipeline, Relay, Ring, Streamed};
#[doc(hidden)]
pub use pipeline::{Promoted, Vector};
pub use prebuilt::run_prebuilt;
pub use scaling::Scalable;
pub use schedule::{Item, Schedule};
pub use static_shape::StaticShape;
pub use tiling::{Acc, Accumulator, Fetch, Gemm, Half, Order, Side, SideA, SideB, Slice, Stage, Staged, Tiling, Whole};
