//! Batches of matrices as the copy engine sees them.

use crate::arch::hopper as arch;
use crate::launch::{Argument, TensorMap};
use core::marker::PhantomData;

/// The contiguous bytes in each line of a box that a [`Ring`](super::Ring) loads. It is also the K of a stage.
pub const LINE_BYTES: u32 = 128;

/// How soon data that passes through L2 is wanted again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reuse {
    /// Nothing is known.
    Unknown,
    /// Never, so L2 drops it first.
    Never,
    /// Often.
    Often,
}

impl Reuse {
    /// What `createpolicy` gives for all of the data.
    const fn policy(self) -> u64 {
        match self {
            Reuse::Unknown => 0x1000 << 48,
            Reuse::Never => 0x12f0 << 48,
            Reuse::Often => 0x14f0 << 48,
        }
    }
}

/// Matrices that the copy engine reads in boxes. Outside them it reads zeros.
#[derive(Argument, Clone, Copy, Debug)]
pub struct Tensor<'a> {
    map: TensorMap,
    policy: u64,
    /// The lines of a box, and the bytes in each.
    pub(super) shape: [u32; 2],
    /// 0 if the whole batch shares one matrix, and else 1.
    matrix_step: u32,
    memory: PhantomData<&'a [u8]>,
}

/// Matrices that the copy engine writes in boxes, or none. Outside them it drops writes.
#[derive(Argument, Debug)]
pub struct TensorMut<'a>(pub(super) Tensor<'a>);

impl Tensor<'_> {
    /// The matrices of `map`, whose axes are the contiguous one, the other and the batch. If they are `shared`, every
    /// matrix is the first.
    ///
    /// # Safety
    /// `map` describes memory of the GPU that stays allocated until the kernel ends. Its box is `shape[0]` lines of
    /// `shape[1]` bytes in one matrix, and its swizzle is as wide as a line.
    #[inline]
    pub const unsafe fn from_raw(map: TensorMap, shape: [u32; 2], shared: bool, reuse: Reuse) -> Self {
        Self { map, policy: reuse.policy(), shape, matrix_step: !shared as u32, memory: PhantomData }
    }

    /// The lines of a box.
    #[inline]
    pub(crate) fn lines(&self) -> u32 {
        self.shape[0]
    }

    /// Starts fetching its description, which the first copy would otherwise wait for.
    #[inline]
    pub fn prepare(&self) {
        arch::prefetch_map(self.map.as_ptr());
    }

    #[inline]
    pub(super) fn prefetch(&self, matrix: u32, [line, along]: [u32; 2]) {
        // SAFETY: `from_raw` vouches for the map.
        unsafe { arch::prefetch_box(self.map.as_ptr(), [along, line, matrix * self.matrix_step]) }
    }

    /// # Safety
    /// As `arch::load_box`, for `to`, `barrier` and `ranks`.
    #[inline]
    pub(super) unsafe fn load(&self, matrix: u32, [line, along]: [u32; 2], to: u32, barrier: u32, ranks: u32) {
        let at = [along, line, matrix * self.matrix_step];
        // SAFETY: `from_raw` vouches for the map, and the caller for the rest.
        unsafe { arch::load_box(self.map.as_ptr(), at, to, barrier, ranks, self.policy) }
    }
}

impl TensorMut<'_> {
    /// The matrices of `map`, or none if `shape` is zeros.
    ///
    /// # Safety
    /// As [`Tensor::from_raw`] unless there are none, and the memory is writable.
    #[inline]
    pub const unsafe fn from_raw(map: TensorMap, shape: [u32; 2], reuse: Reuse) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { Tensor::from_raw(map, shape, false, reuse) })
    }

    /// Whether there are no matrices.
    #[inline]
    pub const fn is_none(&self) -> bool {
        self.0.shape[0] == 0
    }

    /// As [`Tensor::prepare`].
    #[inline]
    pub fn prepare(&self) {
        if !self.is_none() {
            self.0.prepare();
        }
    }

    /// # Safety
    /// There are matrices, and `from` is as `arch::store_box` wants it.
    #[inline]
    pub(super) unsafe fn store(&mut self, matrix: u32, [line, along]: [u32; 2], from: u32) {
        // SAFETY: `from_raw` vouches for the map, and the caller for the rest.
        unsafe { arch::store_box(self.0.map.as_ptr(), [along, line, matrix], from, self.0.policy) }
    }
}

/// Two tensors and perhaps a third, in fewer bytes of arguments than they would take by themselves.
#[derive(Argument, Clone, Copy, Debug)]
pub struct Tensors<'a> {
    maps: [TensorMap; 3],
    policies: [u64; 3],
    lines: [u32; 3],
    memory: PhantomData<&'a [u8]>,
}

impl<'a> Tensors<'a> {
    /// # Panics
    /// Unless the lines of each have [`LINE_BYTES`], and no batch shares it.
    pub fn new([first, second]: [Tensor<'a>; 2], third: Option<Tensor<'a>>) -> Self {
        let all = [first, second, third.unwrap_or(Tensor { shape: [0, LINE_BYTES], ..first })];
        assert!(all.iter().all(|it| it.shape[1] == LINE_BYTES && it.matrix_step == 1));
        let (maps, policies, lines) = (all.map(|it| it.map), all.map(|it| it.policy), all.map(|it| it.shape[0]));
        Self { maps, policies, lines, memory: PhantomData }
    }

    /// A third that is absent has a box of no lines.
    #[inline]
    pub(crate) fn get(&self, number: usize) -> Tensor<'a> {
        let (map, policy, lines) = (self.maps[number], self.policies[number], self.lines[number]);
        Tensor { map, policy, shape: [lines, LINE_BYTES], matrix_step: 1, memory: PhantomData }
    }
}
