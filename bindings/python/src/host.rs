//! Arrays in the host's memory, and their packed copies on a device.

use std::borrow::Cow;

use wavetile::gemm::Array;
use wavetile::{Buffer, DType, Device, Error, Result};

/// Elements at any address, with strides of any sign and size.
pub struct HostArray {
    dtype: DType,
    address: usize,
    shape: Vec<usize>,
    byte_strides: Vec<isize>,
    /// The axes that move through memory, fastest first. The copy keeps this order, and repeats along the others.
    order: Vec<usize>,
}

impl HostArray {
    /// # Safety
    /// Every element is readable memory for as long as the result lives.
    pub unsafe fn new(dtype: DType, address: usize, shape: Vec<usize>, byte_strides: Vec<isize>) -> HostArray {
        let mut order: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] > 1 && byte_strides[axis] != 0).collect();
        order.sort_by_key(|&axis| byte_strides[axis].unsigned_abs());
        HostArray { dtype, address, shape, byte_strides, order }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Room for a copy, with no particular contents.
    pub fn reserve(&self, device: &Device) -> Result<(Buffer<u8>, Array)> {
        self.describe(device.alloc_uninit(self.packed_bytes())?)
    }

    pub fn upload(&self, device: &Device) -> Result<(Buffer<u8>, Array)> {
        // SAFETY: the bytes do not outlive `self`.
        self.describe(device.upload(&unsafe { self.packed() }?)?)
    }

    /// The same elements, whose copy is row-major and spells out those that repeat.
    pub fn row_major(&self) -> HostArray {
        let order = (0..self.shape.len()).rev().filter(|&axis| self.shape[axis] > 1).collect();
        HostArray { order, shape: self.shape.clone(), byte_strides: self.byte_strides.clone(), ..*self }
    }

    /// The bytes of a copy. They are the array's own if it has no gaps.
    ///
    /// # Safety
    /// The elements stay readable for `'a`.
    pub unsafe fn packed<'a>(&self) -> Result<Cow<'a, [u8]>> {
        let bytes = self.packed_bytes();
        // SAFETY: a run is adjacent elements.
        let run = |start: *mut u8, length| unsafe { std::slice::from_raw_parts(start, length) };
        if let Some((start, length)) = self.runs().next().filter(|run| run.1 == bytes) {
            return Ok(Cow::Borrowed(run(start, length)));
        }
        let mut packed = Vec::new();
        packed
            .try_reserve_exact(bytes)
            .map_err(|_| Error::OutOfMemory { device: "the host".into(), bytes: bytes as u64 })?;
        self.runs().for_each(|(start, length)| packed.extend_from_slice(run(start, length)));
        Ok(Cow::Owned(packed))
    }

    /// Waits for the device, and takes the elements of a copy that this array made. The bytes between them stay.
    ///
    /// # Safety
    /// The elements may be written.
    pub unsafe fn download(&self, copy: &Buffer<u8>) -> Result<()> {
        // SAFETY: a run is adjacent elements, which the caller lets us write.
        let run = |start, length| unsafe { std::slice::from_raw_parts_mut(start, length) };
        if let Some((start, length)) = self.runs().next().filter(|run| run.1 == copy.len()) {
            return copy.read(run(start, length));
        }
        // SAFETY: the caller's contract.
        copy.to_vec().map(|packed| unsafe { self.unpack(&packed) })
    }

    /// Takes the elements from the bytes of a copy.
    ///
    /// # Safety
    /// The elements may be written, and `packed` is not among them.
    pub unsafe fn unpack(&self, packed: &[u8]) {
        for (index, (start, length)) in self.runs().enumerate() {
            // SAFETY: a run is adjacent elements, which the caller lets us write.
            unsafe { std::slice::from_raw_parts_mut(start, length) }
                .copy_from_slice(&packed[index * length..][..length]);
        }
    }

    fn packed_bytes(&self) -> usize {
        let element = if self.shape.contains(&0) { 0 } else { self.dtype.size() };
        self.order.iter().fold(element, |bytes, &axis| bytes.saturating_mul(self.shape[axis]))
    }

    fn describe(&self, copy: Buffer<u8>) -> Result<(Buffer<u8>, Array)> {
        let (mut axes, mut stride): (Vec<_>, _) = (self.shape.iter().map(|&length| (length, 0)).collect(), 1usize);
        for &axis in &self.order {
            axes[axis].1 = stride;
            stride = stride.saturating_mul(self.shape[axis]);
        }
        let array = Array::new(self.dtype, copy.address(), axes)?;
        Ok((copy, array))
    }

    /// The start and the bytes of each stretch of adjacent elements, in the copy's order. All have one length.
    fn runs(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        let (mut length, mut outer) = (self.dtype.size(), &self.order[..]);
        while let [axis, rest @ ..] = outer
            && self.byte_strides[*axis] == length as isize
        {
            (length, outer) = (length.saturating_mul(self.shape[*axis]), rest);
        }
        (0..self.packed_bytes() / length).map(move |mut index| {
            let start = outer.iter().fold(self.address, |address, &axis| {
                let position = index % self.shape[axis];
                index /= self.shape[axis];
                address.wrapping_add_signed(position as isize * self.byte_strides[axis])
            });
            (std::ptr::with_exposed_provenance_mut(start), length)
        })
    }
}
