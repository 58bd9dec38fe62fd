//! How arguments get from the host to a kernel.
//!
//! [`#[kernel]`](crate::kernel) gives a kernel's name to a launcher, which packs its arguments into a [`Call`]:
//!
//! ```
//! use wavetile_kernel::launch::{Argument, PointerMut};
//! use wavetile_kernel::{kernel, tile::Workgroup};
//!
//! #[derive(Argument)]
//! pub struct Ramp {
//!     start: f32,
//!     step: f32,
//! }
//!
//! #[kernel(waves = 1)]
//! pub fn fill(wg: Workgroup, ramp: Ramp, out: PointerMut<f32>) { /* ... */ }
//!
//! let call = fill(Ramp { start: 0.0, step: 0.5 }, PointerMut::new(0x1000));
//! assert_eq!(call.symbol(), "fill");
//! assert_eq!(call.arguments()[4..8], 0.5f32.to_le_bytes());
//! ```
//!
//! Arguments are flattened to scalars, pointers and tensor maps, in the order of declaration and each at its own
//! alignment. So a struct needs no `repr(C)`, and its padding never travels.
//!
//! A generic kernel lists the values of its parameters, and has an instance for each combination. Its launcher is
//! generic too:
//!
//! ```
//! use wavetile_kernel::{launch::Call, prelude::*};
//!
//! #[kernel(waves = WAVES, instances(T = [f16, bf16], WAVES = [4, 8]))]
//! pub fn clear<T: Element, const WAVES: u32>(wg: Workgroup, #[aligned] x: BatchMut<T>) { /* ... */ }
//!
//! fn widest<T: Element>(x: BatchMut<'_, T>) -> Call<'_> {
//!     clear::<_, 8>(x)
//! }
//! assert_eq!(widest(BatchMut::<bf16>::empty()).symbol(), "clear_bf16_8");
//! ```
//!
//! A call of any other instance stops the build:
//!
//! ```compile_fail,E0080
//! # use wavetile_kernel::prelude::*;
//! # #[kernel(waves = WAVES, instances(T = [f16, bf16], WAVES = [4, 8]))]
//! # pub fn clear<T: Element, const WAVES: u32>(wg: Workgroup, x: BatchMut<T>) {}
//! let call = clear::<f32, 8>(BatchMut::empty());
//! ```
//!
//! `#[aligned]`, on a parameter or on a struct's field, promises that each row of a view or a batch is adjacent elements
//! that start and end at multiples of 16 bytes. A launch that would break the promise is refused.
//!
//! The body means what it would in a plain function, also when a macro wrote it:
//!
//! ```
//! # use wavetile_kernel::prelude::*;
//! macro_rules! twice { ($x:expr) => {
//!     #[kernel(waves = 1)]
//!     pub fn twice(_: Workgroup) { const _: () = assert!($x * 2 == 6); }
//! }}
//! twice!(1 + 2);
//! ```

mod argument;
mod call;
#[allow(missing_docs, reason = "public only for the macro")]
mod facts;
mod filter;
#[allow(missing_docs, reason = "public only for the macro")]
mod generic;
mod pointer;
mod text;

pub(crate) use argument::scalars;
pub use argument::{Argument, Field, Shape};
pub use call::Call;
pub(crate) use pointer::Home;
pub use pointer::{Pointer, PointerMut, TensorMap};
pub use wavetile_macros::Argument;

/// What `#[kernel]` expands to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use super::call::{Signature, call, call_among, key};
    pub use super::facts::{Body, Facts, Instance, Record, Select, Template};
    pub use super::filter::{is_in_share, wanted};
    pub use super::generic::{Generic, Listed, is, require_listed, symbol};
    pub use crate::tile::aligned::{Aligned, check_aligned, promise};

    /// The result type of `F`.
    pub type Borrowed<F> = <F as Function>::Output;

    pub trait Function {
        type Output;
    }

    impl<P, R> Function for fn(P) -> R {
        type Output = R;
    }
}
