//! One operand in host memory, with poison in every byte that is not one of its elements.

use wavetile::gemm::Strides;
use wavetile::reference::{Values, random};
use wavetile::{Buffer, DType, Device, E4m3, E4m3Fnuz, E5m2, E5m2Fnuz, Element, bf16, f16};

pub const GUARD_BYTES: usize = 256;

/// What the elements hold.
#[derive(Clone, Copy, Debug)]
pub enum Fill {
    Random(Values),
    /// These values over and over, in row-major order.
    Cycle(&'static [f32]),
    /// This in every byte.
    Byte(u8),
    /// The same as the padding.
    Poison,
}

/// Rows that are `near` elements apart on the host and `far` apart on the device, where only they are touched.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub near: usize,
    pub far: usize,
}

#[derive(Clone)]
pub struct Operand {
    pub bytes: Vec<u8>,
    /// Where the first element is.
    pub start: usize,
    pub dtype: DType,
    pub spread: Option<Spread>,
    strides: Strides,
    shape: [usize; 3],
}

/// NaN if the type has one, else a large number.
fn poison(dtype: DType) -> u8 {
    match dtype {
        DType::I8 | DType::I32 => 0x7f,
        _ if dtype.is_fnuz() => 0x80,
        _ => 0xff,
    }
}

fn encode<T: Element>(fill: Fill, count: usize, seed: u64) -> Vec<u8> {
    // A prime period, so that large operands cost little and still differ from row to row.
    const PERIOD: usize = 4099;
    match fill {
        Fill::Random(values) => bytemuck::cast_slice(&random::<T>(count.min(PERIOD), values, seed)).to_vec(),
        Fill::Cycle(values) => values.iter().flat_map(|&x| bytemuck::bytes_of(&T::from_f32(x)).to_vec()).collect(),
        Fill::Byte(byte) => vec![byte; size_of::<T>()],
        Fill::Poison => vec![poison(T::DTYPE); size_of::<T>()],
    }
}

pub fn decode(dtype: DType, bytes: &[u8]) -> f32 {
    match dtype {
        DType::F16 => bytemuck::pod_read_unaligned::<f16>(bytes).to_f32(),
        DType::Bf16 => bytemuck::pod_read_unaligned::<bf16>(bytes).to_f32(),
        DType::I32 => bytemuck::pod_read_unaligned::<i32>(bytes) as f32,
        DType::F64 => bytemuck::pod_read_unaligned::<f64>(bytes) as f32,
        _ => bytemuck::pod_read_unaligned(bytes),
    }
}

impl Operand {
    /// `offset` is in elements, past an aligned address.
    pub fn new(dtype: DType, strides: Strides, shape: [usize; 3], offset: usize, fill: Fill, seed: u64) -> Operand {
        let (size, [batch, rows, cols]) = (dtype.size(), shape);
        let start = GUARD_BYTES + offset * size;
        let bytes = vec![poison(dtype); start + strides.span(batch, rows, cols).unwrap() * size + GUARD_BYTES];
        let mut operand = Operand { bytes, start, dtype, spread: None, strides, shape };
        let encode = match dtype {
            DType::F16 => encode::<f16>,
            DType::Bf16 => encode::<bf16>,
            DType::F32 => encode::<f32>,
            DType::F64 => encode::<f64>,
            DType::E4m3 => encode::<E4m3>,
            DType::E5m2 => encode::<E5m2>,
            DType::E4m3Fnuz => encode::<E4m3Fnuz>,
            DType::E5m2Fnuz => encode::<E5m2Fnuz>,
            DType::I8 => encode::<i8>,
            _ => encode::<i32>,
        };
        let values = encode(fill, batch * rows * cols, seed);
        for (place, value) in operand.places().zip(values.chunks_exact(size).cycle()) {
            operand.bytes[place].copy_from_slice(value);
        }
        operand
    }

    /// The bytes of each element, in row-major order.
    pub fn places(&self) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
        let (&Operand { start, strides, shape: [batch, rows, cols], .. }, size) = (self, self.dtype.size());
        (0..batch * rows * cols).map(move |at| {
            let place = start
                + (at / cols / rows * strides.batch + at / cols % rows * strides.row + at % cols * strides.col) * size;
            place..place + size
        })
    }

    /// From the first element on.
    pub fn elements(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Each run of the first `len` host bytes, with where it lies on the device.
    fn pieces(&self, len: usize) -> impl Iterator<Item = (std::ops::Range<usize>, usize)> {
        let size = self.dtype.size();
        let (near, far) = self.spread.map_or((len, 0), |spread| (spread.near * size, spread.far * size));
        (0..len.div_ceil(near)).map(move |piece| (piece * near..len.min((piece + 1) * near), piece * far))
    }

    /// Without `end_guard` the allocation ends with the last element, so that the emulator stops a read past it.
    pub fn upload(&self, device: &Device, end_guard: bool) -> wavetile::Result<Buffer<u8>> {
        let len = self.bytes.len() - if end_guard { 0 } else { GUARD_BYTES };
        let mut buffer = device.alloc_uninit(self.pieces(len).last().map_or(0, |(host, at)| at + host.len()))?;
        self.write(&mut buffer, len)?;
        Ok(buffer)
    }

    /// Writes the first `len` host bytes to where they lie in a buffer from [`upload`](Self::upload).
    pub fn write(&self, buffer: &mut Buffer<u8>, len: usize) -> wavetile::Result<()> {
        self.pieces(len).try_for_each(|(host, at)| buffer.slice_mut(at..at + host.len())?.write(&self.bytes[host]))
    }

    /// What a buffer from [`upload`](Self::upload), with its end guard, holds now.
    pub fn download(&self, buffer: &Buffer<u8>) -> wavetile::Result<Vec<u8>> {
        let mut bytes = vec![0; self.bytes.len()];
        for (host, at) in self.pieces(bytes.len()) {
            buffer.slice(at..at + host.len())?.read(&mut bytes[host])?;
        }
        Ok(bytes)
    }
}
