//! The nouns and verbs that kernels are written in.
//!
//! A [`View`] is a matrix in global memory, and a [`Window`] a tile-sized piece of it; a [`Selection`] is a
//! piece chosen by indices. A [`Tile`] is spread over the
//! registers of a workgroup as its [`Distribution`](crate::layout::Distribution) says. An [`Lds`] tile is shared
//! through the workgroup's local memory, and only a [barrier](Team::barrier) turns it from writable to readable.

#[allow(missing_docs, reason = "public only for the macro and the host")]
pub(crate) mod aligned;
mod any_batch;
mod atomic;
mod batch;
mod broadcast;
mod coords;
mod elementwise;
mod grain;
mod lanes;
mod lds;
mod lds_access;
mod line;
mod mma;
mod mma_scaled;
mod operators;
mod packed;
mod rank;
mod reduce;
mod registers;
mod reshape;
mod row_sweep;
mod scan;
mod selection;
mod show;
mod staggered;
mod sweep;
mod table;
mod team;
mod ticket;
mod view;
mod window;

pub use any_batch::{AnyBatch, AnyBatchMut};
pub use atomic::{Replaced, Slot};
pub use batch::{Batch, BatchMut};
pub use broadcast::Spread;
pub use lanes::Value;
pub use lds::{Filling, Flip, Lds, PerWave, Readable, Shared, Writable, reuse};
pub use mma::{Operand, has_mma};
pub use rank::Order;
pub use reduce::Partials;
pub use registers::Tile;
pub use row_sweep::RowSweep;
pub use selection::{Index, Selection, SelectionMut};
pub use show::Show;
pub use staggered::Staggered;
pub use sweep::Sweep;
pub use team::{Team, Wave, Workgroup, tile_count};
pub use view::{Geometry, View, ViewMut};
pub use window::{Window, WindowMut};
pub(crate) use {lds::lend, line::Line, table::Runs, table::Table, ticket::Ticket};
