//! Runs a batched f16 GEMM that Triton compiled, and compares it with the exact result.
//!
//! `triton_gemm FILE TILE_M TILE_N LDS_BYTES BATCH M N K [check] [profile] [row-major-b]`
//!
//! The kernel takes A, B and C, then M, N and K, then two pointers that it does not use. Its grid is (tiles, batch).

use half::f16;
use std::error::Error;
use std::time::Instant;
use wavetile_emulator::{CodeObject, Launch, Memory, Options, launch};

/// Results compared in each row, which keeps a large problem's comparison quick.
const COLUMNS_COMPARED: usize = 256;

fn small_integers(count: usize, mut state: u32) -> Vec<i8> {
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        ((state >> 16) % 9) as i8 - 4
    };
    (0..count).map(|_| next()).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let numbers: Vec<usize> = words.iter().filter_map(|word| word.parse().ok()).collect();
    let [tile_m, tile_n, lds, batch, m, n, k] = numbers[..] else {
        return Err("expected a file and seven numbers".into());
    };
    let asked = |flag: &str| words.iter().any(|word| word == flag);
    let object = CodeObject::parse(&std::fs::read(&words[0])?)?;
    let kernel = object.kernels().first().ok_or("the file has no kernel")?;

    let memory = Memory::new();
    let (a, b) = (small_integers(batch * m * k, 1), small_integers(batch * n * k, 2));
    let upload = |values: &[i8]| {
        let address = memory.alloc(2 * values.len() as u64)?;
        for (chunk, offset) in values.chunks(1 << 16).zip((0..).step_by(2 << 16)) {
            let halves: Vec<f16> = chunk.iter().map(|&value| value.into()).collect();
            memory.write(address + offset, bytemuck::cast_slice(&halves))?;
        }
        Ok::<_, Box<dyn Error>>(address)
    };
    let pointers = [upload(&a)?, upload(&b)?, memory.alloc(2 * (batch * m * n) as u64)?];
    let mut args = [bytemuck::bytes_of(&pointers), bytemuck::bytes_of(&[m, n, k].map(|size| size as u32))].concat();
    args.resize(kernel.metadata().args_bytes(), 0);

    let mut options = Options::default();
    (options.check, options.profile) = (asked("check"), asked("profile"));
    let (grid, block) = ([(m / tile_m * (n / tile_n)) as u32, batch as u32, 1], [kernel.metadata().max_threads, 1, 1]);
    let start = Instant::now();
    launch(&memory, kernel, &Launch { grid, block, dynamic_lds: lds as u32, args: &args }, &options)
        .map_err(|error| error.to_string())?;
    let seconds = start.elapsed().as_secs_f64();

    let (b_row, b_column) = if asked("row-major-b") { (n, 1) } else { (1, k) };
    let mut c = vec![f16::ZERO; n];
    for row in (0..batch * m).step_by((batch * m / 512).max(1) | 1) {
        memory.read(pointers[2] + 2 * (row * n) as u64, bytemuck::cast_slice_mut(&mut c))?;
        for column in (0..n).step_by(n.div_ceil(COLUMNS_COMPARED) | 1) {
            let b = b[row / m * n * k + column * b_column..].iter().step_by(b_row);
            let exact: i32 = a[row * k..][..k].iter().zip(b).map(|(&a, &b)| i32::from(a * b)).sum();
            if c[column] != f16::from_f32(exact as f32) {
                return Err(format!("row {row}, column {column} is {}, not {exact}", c[column]).into());
            }
        }
    }
    println!("exact; emulated in {seconds:.2} s, {:.1} GFLOP/s", 2e-9 * (batch * m * n * k) as f64 / seconds);
    Ok(())
}
