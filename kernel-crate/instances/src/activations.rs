//! The kernels that bring a layer's activations into the form that its product takes. Each pads them with zeros.

use wavetile_kernel::arch::loops::rolled;
use wavetile_kernel::gemm::quantized::{BLOCK, Format, Mxfp4, e8m0, prebuilt::BLOCK_SIDE};
use wavetile_kernel::layout::Interleaved;
use wavetile_kernel::prelude::*;
use wavetile_kernel::tile::{AnyBatch, AnyBatchMut, BatchMut};
use wavetile_kernel::{E4m3, E4m3Fnuz};

pub const SYMBOLS: [&str; 5] = ["quantize_blocks", "quantize_rows", "quantize_mx", "widen_mx", "copy_columns"];

const WAVES: u32 = 4;
/// The rows and columns that a workgroup takes, in all but [`quantize_rows`] and [`quantize_blocks`].
pub const TILE: [u32; 2] = [64, BLOCK_SIDE];
/// Those in [`quantize_blocks`]. With few rows its time is that of one lane's divisions.
pub const BAND: [u32; 2] = [TILE[0] / 4, TILE[1]];
const MX_PARTS: u32 = BLOCK_SIDE / BLOCK;
const STRETCH: u32 = 4096;

distribution! {
    Band: [BAND[0], BAND[1]] = Map::coalesced(BAND[0], BAND[1], 8, WAVES);
    MxPairs: [TILE[0], BLOCK / 2] = Map::coalesced(TILE[0], BLOCK / 2, 4, WAVES);
    Stretch: [1, STRETCH] = Map::coalesced(1, STRETCH, 8, WAVES);
}

type MxBlock = Interleaved<MxPairs, 2>;

/// Whether `target` multiplies e4m3 as FNUZ. The same byte is then worth half, and there is no -0.
pub const fn takes_fnuz(target: Target) -> bool {
    target.facts().product(DType::E4m3Fnuz).is_some()
}

/// `x` is f16 or bf16.
#[inline]
fn load<D: Distribution>(x: AnyBatch, at: [u32; 2]) -> Tile<f32, D> {
    let bits = x.bits::<u16>().matrix(0).window::<D>(at).load();
    if x.is(DType::Bf16) { bits.bitcast::<bf16>().cast() } else { bits.bitcast::<f16>().cast() }
}

/// Magnitudes order as their bits do, with NaN last.
#[inline]
fn magnitudes<D: Distribution>(values: &Tile<f32, D>) -> Tile<u32, D> {
    values.map(|value| value.abs().to_bits())
}

/// The scale that brings the `largest` magnitude to `most`.
#[inline]
fn scale_for(largest: u32, most: f32) -> f32 {
    f32::from_bits(largest.max(1e-10f32.to_bits())) / most
}

/// The bytes of OCP's e4m3, as the chip multiplies them.
#[inline]
fn to_e4m3<D: Distribution>(values: Tile<f32, D>) -> Tile<u8, D> {
    if const { takes_fnuz(Target::CURRENT) } {
        values.map(|value| value.clamp(-448.0, 448.0) * 0.5).cast::<E4m3Fnuz>().bitcast()
    } else {
        values.cast::<E4m3>().bitcast()
    }
}

/// To e4m3, with a scale for each 128 of a row: `fixed` unless that is 0, and rounded up to a power of two if asked.
#[kernel(waves = WAVES, overlap)]
pub fn quantize_blocks(
    wg: Workgroup,
    x: AnyBatch,
    mut codes: ViewMut<u8>,
    mut scales: ViewMut<f32>,
    fixed: f32,
    in_powers: bool,
) {
    let at = wg.tile_origin(BAND, codes.shape());
    let values = load::<Band>(x, at);
    let scale = magnitudes(&values).reduce_rows(u32::max).map(|largest| {
        let scale = if fixed != 0.0 { fixed } else { scale_for(largest, 448.0) };
        if in_powers & scale.is_finite() { f32::from_bits((scale.to_bits() + 0x7f_ffff) & 0xff80_0000) } else { scale }
    });
    scales.window([at[0], at[1] / BLOCK_SIDE]).store(&scale);
    codes.window(at).store(&to_e4m3(values / scale));
}

/// To e4m3 or i8, with a scale for each row: `fixed` unless that is 0. A workgroup takes a row.
#[kernel(waves = WAVES, overlap)]
pub fn quantize_rows(wg: Workgroup, x: AnyBatch, mut codes: AnyBatchMut, mut scales: ViewMut<f32>, fixed: f32) {
    let (row, stretches, is_i8) = (wg.index(), codes.geometry().cols.div_ceil(STRETCH), codes.is(DType::I8));
    let largest = rolled(if fixed != 0.0 { 0 } else { stretches }, Tile::zero(), |largest, stretch| {
        magnitudes(&load::<Stretch>(x, [row, stretch * STRETCH])).max(largest)
    });
    let scale =
        if fixed != 0.0 { fixed } else { scale_for(largest.reduce(u32::max), if is_i8 { 127.0 } else { 448.0 }) };
    if wg.thread() == 0 {
        scales.set([row, 0], scale);
    }
    rolled(stretches, (), |(), stretch| {
        let at = [row, stretch * STRETCH];
        let values = load::<Stretch>(x, at) / scale;
        let bytes = if is_i8 { values.map(math::round).cast::<i8>().bitcast() } else { to_e4m3(values) };
        codes.reborrow().bits::<u8>().matrix(0).window(at).store(&bytes);
    });
}

/// The code of e2m1 that is nearest, and of two the even one.
#[inline]
fn to_e2m1(value: f32) -> u8 {
    let size = value.abs().min(6.0);
    let (steps, before) = if size < 2.0 {
        (size * 2.0, 0.0)
    } else if size < 4.0 {
        (size, 2.0)
    } else {
        (size * 0.5, 4.0)
    };
    (math::round(steps) + before) as u8 | (value.to_bits() >> 28 & 8) as u8
}

/// To MXFP4, or else to MXFP8 in OCP's e4m3. The matrices of `scales` share out the columns.
#[kernel(waves = WAVES, overlap)]
pub fn quantize_mx(wg: Workgroup, x: AnyBatch, mut codes: ViewMut<u8>, mut scales: BatchMut<u8>, is_fp4: bool) {
    let run = scales.geometry().cols;
    let [top, left] = wg.tile_origin(TILE, [codes.rows(), scales.count() * run * BLOCK]);
    rolled(MX_PARTS, (), |(), part| {
        let left = left + part * BLOCK;
        let values = load::<MxBlock>(x, [top, left]);
        let exponents = magnitudes(&values).reduce_rows(u32::max) >> 23;
        let bytes =
            exponents.map(|it| if it == 255 { 255 } else { it.saturating_sub(if is_fp4 { 2 } else { 8 }) as u8 });
        scales.reborrow().matrix(left / BLOCK / run).window([top, left / BLOCK % run]).store(&bytes);
        let values = values * bytes.map(|byte| e8m0(254u8.wrapping_sub(byte)));
        match is_fp4 {
            true => codes.window([top, left / 2]).store(&values.map(to_e2m1).pack()),
            false => codes.window([top, left]).store(&values.cast::<E4m3>().bitcast()),
        }
    });
}

/// From MXFP4, or else MXFP8, whose columns end where `to` has `cols`.
#[kernel(waves = WAVES, overlap)]
pub fn widen_mx(wg: Workgroup, codes: View<u8>, scales: View<u8>, mut to: ViewMut<bf16>, cols: u32, is_fp4: bool) {
    let [top, left] = wg.tile_origin(TILE, to.shape());
    rolled(MX_PARTS, (), |(), part| {
        let left = left + part * BLOCK;
        let values: Tile<f32, MxBlock> = match is_fp4 {
            true => codes.window::<MxPairs>([top, left / 2]).load().unpack().map(|code| Mxfp4::value(code.into(), 0)),
            false => codes.window::<MxBlock>([top, left]).load().bitcast::<E4m3>().cast(),
        };
        let values = values * scales.window::<Rows<MxBlock>>([top, left / BLOCK]).load().map(e8m0);
        to.window([top, left])
            .store(&values.map_indexed(|value, [_, col]| if left + col < cols { value } else { 0.0 }).cast());
    });
}

/// Copies elements of 1, 2 or 4 bytes. Those of 2 come from the `columns`, if any are given. OCP's e4m3 becomes FNUZ's
/// if that is the type of `to`, and is then worth half.
#[kernel(waves = WAVES, overlap)]
pub fn copy_columns(wg: Workgroup, from: AnyBatch, mut to: AnyBatchMut, columns: View<u32>) {
    let [top, left] = wg.tile_origin(TILE, to.geometry().shape());
    rolled(TILE[0] / Band::SHAPE[0], (), |(), band| {
        let (at, to) = ([top + band * Band::SHAPE[0], left], to.reborrow());
        if from.is(DType::F32) {
            to.typed::<f32>().matrix(0).window::<Band>(at).store(&from.typed().matrix(0).window(at).load());
        } else if from.is(DType::F16) | from.is(DType::Bf16) {
            let from = from.bits::<u16>().matrix(0);
            let values = if columns.cols() == 0 {
                from.window(at).load()
            } else {
                let columns = columns.broadcast([u32::MAX, columns.cols()]).window::<Band>([0, left]).load();
                from.elements_at(&columns.map_indexed(|col, [row, _]| (at[0] + row, col))).load()
            };
            to.bits::<u16>().matrix(0).window(at).store(&values);
        } else {
            let to_fnuz = from.is(DType::E4m3) & to.is(DType::E4m3Fnuz);
            let bytes = from.bits::<u8>().matrix(0).window::<Band>(at).load().map(|byte| match byte {
                0x80 if to_fnuz => 0,
                0x7f | 0xff if to_fnuz => 0x80,
                other => other,
            });
            to.bits::<u8>().matrix(0).window(at).store(&bytes);
        }
    });
}
