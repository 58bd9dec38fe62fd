//! Turning matrices that are stored by column into rows, in tiles that use whole cache lines on both sides.

use crate::harness::threads;

/// The rows of an N x K matrix of 4-bit codes.
///
/// `words(row, word)` gives, for eight rows from `row` on, the codes of the eight columns from `8 * word` on. What it
/// gives beyond the matrix is dropped, but for a last odd nibble.
pub(super) fn codes_from_words([n, k]: [usize; 2], words: impl Fn(usize, usize) -> [u32; 8] + Sync) -> Vec<u8> {
    // A cache line holds 128 codes.
    const ROWS: usize = 128;
    const WORDS: usize = 16;
    let row_bytes = k.div_ceil(2);
    let mut codes = vec![0; n * row_bytes];
    threads::fold(codes.chunks_mut(ROWS * row_bytes.max(1)).enumerate(), |(), (band, codes)| {
        let mut tile = [[[0; 4]; WORDS]; ROWS];
        let rows = codes.len() / row_bytes;
        for start in (0..row_bytes).step_by(4 * WORDS) {
            let len = (row_bytes - start).min(4 * WORDS);
            for word in 0..len.div_ceil(4) {
                for row in (0..rows).step_by(8) {
                    let eight = words(band * ROWS + row, start / 4 + word);
                    tile[row..row + 8].iter_mut().zip(eight).for_each(|(line, value)| line[word] = value.to_le_bytes());
                }
            }
            for (row, line) in codes.chunks_mut(row_bytes).zip(&tile) {
                row[start..start + len].copy_from_slice(&line.as_flattened()[..len]);
            }
        }
    });
    codes
}

/// Nibble j of word i becomes nibble i of word j.
#[inline]
pub(super) fn transpose_nibbles(mut words: [u32; 8]) -> [u32; 8] {
    // Each round swaps the two off-diagonal quarters of every square of twice the step.
    for (step, mask) in [(4, 0x0000_ffff), (2, 0x00ff_00ff), (1, 0x0f0f_0f0f)] {
        for pair in 0..4 {
            let upper = pair / step * 2 * step + pair % step;
            let difference = (words[upper] >> (4 * step) ^ words[upper + step]) & mask;
            words[upper] ^= difference << (4 * step);
            words[upper + step] ^= difference;
        }
    }
    words
}

/// The rows of a matrix whose `element(row, col)` is quickest to read down a column.
pub(super) fn transpose<T: Copy + Default>([rows, cols]: [usize; 2], element: impl Fn(usize, usize) -> T) -> Vec<T> {
    const ROWS: usize = 16;
    let mut elements = vec![T::default(); rows * cols];
    for (band, elements) in elements.chunks_mut(ROWS * cols.max(1)).enumerate() {
        for col in 0..cols {
            let column = elements[col..].iter_mut().step_by(cols);
            (band * ROWS..).zip(column).for_each(|(row, place)| *place = element(row, col));
        }
    }
    elements
}
