//! The columns of the table of chips. They are for wavetile's own crates, and may change in any version.

use crate::{DType, Target};

/// What a chip has and can do.
pub struct Facts {
    pub name: &'static str,
    pub vendor: Vendor,
    /// The compiler's name for its instruction set, which is the emulator's too.
    pub llvm: &'static str,
    pub encoding: Encoding,
    /// Whether its matrix instructions accumulate in AGPRs alone, which leaves a kernel few registers.
    pub sums_in_agprs: bool,
    /// What the builder turns on and off in LLVM, for every kernel.
    pub llvm_features: &'static str,
    pub wave_size: u32,
    pub lds_bytes: u32,
    /// The width of all its LDS banks together.
    pub bank_bytes: u32,
    /// Whether a lane can load 16 bytes straight into LDS.
    pub loads_into_lds: bool,
    pub block_read: Option<BlockRead>,
    /// Whether an instruction can take its operand from another lane of its row of 16, or from the row before.
    pub has_dpp: bool,
    /// Whether it has `v_permlane16_swap_b32` and `v_permlane32_swap_b32`.
    pub swaps_rows_of_lanes: bool,
    /// Whether one instruction rounds an `f32` to `bf16`.
    pub rounds_to_bf16: bool,
    /// Whether it multiplies and converts the MX formats.
    pub has_microscaling: bool,
    /// Whether a buffer access can go past the caches, to where every workgroup sees it.
    pub has_scopes: bool,
    pub matrix: Matrix,
    pub products: &'static [Product],
    pub fnuz: bool,
    /// Whether its fp8 instructions keep only 13 or 14 bits of a sum's fraction.
    pub short_fp8_sums: bool,
    /// Whether it has what [`hopper`](crate::hopper) needs.
    pub has_copy_engine: bool,
    /// Whether its matrix instructions are off by a last place where terms of both signs meet, even on small integers.
    pub inexact_sums: bool,
    /// The CUs that one workgroup may spread over. HIP counts each such group as one.
    pub joined_cus: u32,
    pub dies: u32,
    /// A bound, by which the planner counts the dies of a partition.
    pub most_cus_on_a_die: u32,
    pub card: Card,
    pub rates: Rates,
}

/// Whose driver and code format a chip takes.
pub enum Vendor {
    Amd,
    Nvidia,
}

/// How a chip spells its waits, its buffers' descriptors and its hints to the caches.
#[derive(Clone, Copy)]
pub enum Encoding {
    Cdna,
    Rdna3,
    Rdna4,
    Ptx,
}

/// An LDS read in which lanes exchange their elements. Each can transpose 16-bit ones.
#[derive(Clone, Copy)]
pub enum BlockRead {
    /// `ds_read_b64_tr_b16`.
    Transposing,
    /// `ldmatrix`.
    Matrices,
}

/// A family of matrix instructions, with its register layouts.
#[derive(Clone, Copy)]
pub enum Matrix {
    Mfma,
    MmaSync,
    /// If it has `copies`, each half of a wave holds all of both operands.
    Wmma {
        copies: bool,
    },
}

/// A chip's deepest matrix instruction for one type.
#[derive(Clone, Copy)]
pub struct Product {
    pub dtype: DType,
    /// What it takes of each operand from a lane.
    pub bytes: u32,
    /// Its rate over that of f16.
    pub rate: f32,
}

/// The largest product with a chip, as its driver shows it: one of an MI250X's two halves is a device.
pub struct Card {
    pub name: &'static str,
    pub compute_units: u32,
    pub memory_gib: u64,
    /// Of one die.
    pub l2_mib: u64,
    /// The cache behind the L2s, which drivers do not report.
    pub last_cache_mib: u64,
    /// The data sheet's f32 peak over its f16 peak, where that is not the [`Product::rate`].
    pub f32_share: Option<f64>,
}

/// A chip as its owner knows it. Several may share one target's code.
#[derive(Clone, Copy)]
pub struct Model {
    pub name: &'static str,
    pub target: Target,
    pub card: &'static Card,
    /// Its own [`Rates::memory_bytes`].
    pub memory_bytes: f32,
}

/// What the planner takes a chip's speed to be. Times are in cycles, and all else is for one CU in one cycle.
#[derive(Clone, Copy)]
pub struct Rates {
    /// Multiply-adds of 16-bit floats.
    pub products: f32,
    pub lds_bytes: f32,
    pub l2_bytes: f32,
    pub memory_bytes: f32,
    /// Sums that its registers hold, with room left for operands.
    pub accumulators: f32,
    /// From a load of memory to its result, on a busy chip.
    pub latency: f32,
    /// From the end of one kernel to the start of the next.
    pub launch: f32,
    /// Whether the two times come from a real chip.
    pub is_measured: bool,
}

impl Facts {
    pub const fn has_wmma(&self) -> bool {
        matches!(self.matrix, Matrix::Wmma { .. })
    }

    /// Its instruction for `dtype`, if it has one.
    pub const fn product(&self, dtype: DType) -> Option<Product> {
        let mut products = self.products;
        while let [product, rest @ ..] = products {
            if product.dtype.is(dtype) {
                return Some(*product);
            }
            products = rest;
        }
        None
    }

    /// The rate of `dtype` over that of f16. A type with no instruction is held to one of its size.
    pub fn relative_rate(&self, dtype: DType) -> f32 {
        let like = || self.products.iter().copied().find(|product| product.dtype.size() == dtype.size());
        self.product(dtype).or_else(like).map_or(1.0, |product| product.rate)
    }
}

pub(crate) const fn product(dtype: DType, bytes: u32, rate: f32) -> Product {
    Product { dtype, bytes, rate }
}

pub(crate) const fn card(name: &'static str, compute_units: u32, memory_gib: u64, caches_mib: [u64; 2]) -> Card {
    Card { name, compute_units, memory_gib, l2_mib: caches_mib[0], last_cache_mib: caches_mib[1], f32_share: None }
}

impl Model {
    /// Each target's chips in turn, of which the first stands for the target.
    pub fn all() -> impl Iterator<Item = Model> {
        Target::all().iter().flat_map(|&target| {
            let (Facts { name, card, rates, .. }, members) = (target.facts(), target.members());
            let own = Model { name, target, card, memory_bytes: rates.memory_bytes };
            members.iter().copied().chain(members.is_empty().then_some(own))
        })
    }

    /// The one that stands for `target`.
    pub fn of(target: Target) -> Model {
        Self::all().find(|it| it.target == target).expect("every target has a chip")
    }

    /// Those of the chip of `target` that is nearest in size. Size tells a laptop, with its slow memory, from a card.
    pub fn rates(target: Target, compute_units: u32) -> Rates {
        let nearest = target.members().iter().min_by_key(|it| it.card.compute_units.abs_diff(compute_units));
        let usual = target.facts().rates;
        Rates { memory_bytes: nearest.map_or(usual.memory_bytes, |it| it.memory_bytes), ..usual }
    }

    /// It takes a target's name too.
    pub fn from_name(name: &str) -> Option<Model> {
        Self::all().find(|it| it.name == name || it.target.name() == name)
    }
}
