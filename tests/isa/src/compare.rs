//! Seeded inputs, and the comparison of what a kernel records on the emulator and on the host.

use crate::support::Random;
use wavetile_emulator::{Kernel, Launch, Memory, Options, launch};

// As in kernels/kernel.h.
pub const THREADS: u32 = 128;
pub const GROUPS: u32 = 2;
pub const POOL: usize = 4096;
pub const SLOTS: usize = 256;
const SHARED_WORDS: usize = 1024;

/// What a kernel wrote: two words for each record, and the words that its threads share.
pub struct Outputs {
    pub records: Vec<u64>,
    pub shared: Vec<u64>,
}

impl Default for Outputs {
    fn default() -> Outputs {
        Outputs { records: vec![0; 2 * SLOTS * (THREADS * GROUPS) as usize], shared: vec![0; SHARED_WORDS] }
    }
}

fn integer(random: &mut Random) -> u64 {
    let (bits, shift) = (random.bits(), random.below(64));
    match random.below(8) {
        0 => bits >> shift,
        1 => (bits as i64 >> shift) as u64,
        2 => (1u64 << random.pick(&[0, 7, 8, 15, 16, 24, 31, 32, 63])).wrapping_sub(bits % 3),
        _ => bits,
    }
}

fn float(random: &mut Random, exponent_bits: u32, mantissa_bits: u32) -> u64 {
    let (top, full, near) = ((1 << exponent_bits) - 1, (1 << mantissa_bits) - 1, random.below(12) as u64);
    let exponent = [0, top, near, top - near, random.bits() & top, top / 2 + near, top / 2 - near, top / 2 + 6 * near];
    let mantissa = [0, full, random.bits() << random.below(mantissa_bits as usize), random.bits(), random.bits()];
    ((random.bits() & 1) << exponent_bits | random.pick(&exponent) & top) << mantissa_bits
        | random.pick(&mantissa) & full
}

/// The pools of integers, f16, f32, f64 and ordinary numbers.
pub fn inputs(seed: u64) -> Vec<u64> {
    let kinds: [fn(&mut Random) -> u64; 5] = [
        integer,
        |random| float(random, 5, 10),
        |random| float(random, 8, 23),
        |random| float(random, 11, 52),
        |random| (random.bits() as i32 as f32 / 2f32.powi(28)).to_bits().into(),
    ];
    let mut random = Random(seed);
    (0..kinds.len() * POOL).map(|index| kinds[index / POOL](&mut random)).collect()
}

/// Runs a kernel without the checker and with it, which must find nothing. Returns how many values agree.
pub fn verify(kernel: &Kernel, inputs: &[u64], host: &Outputs) -> Result<usize, String> {
    let run = |check| compare(&emulate(kernel, inputs, check).map_err(|error| error.to_string())?, host);
    run(false).and_then(|_| run(true))
}

fn emulate(kernel: &Kernel, inputs: &[u64], check: bool) -> Result<Outputs, wavetile_emulator::Error> {
    let (memory, mut outputs) = (Memory::new(), Outputs::default());
    let upload = |words: &[u64]| {
        let address = memory.alloc(size_of_val(words) as u64)?;
        memory.write(address, bytemuck::cast_slice(words)).map(|()| address)
    };
    let args = [upload(inputs)?, upload(&outputs.records)?, upload(&outputs.shared)?, THREADS.into()];
    let bytes = &bytemuck::bytes_of(&args)[..kernel.metadata().args_bytes()];
    let block = kernel.metadata().required_block.unwrap_or([THREADS, 1, 1]);
    let work = Launch { grid: [GROUPS, THREADS / block[0], 1], block, dynamic_lds: 0, args: bytes };
    let mut options = Options::default();
    options.check = check;
    launch(&memory, kernel, &work, &options)?;
    memory.read(args[1], bytemuck::cast_slice_mut(&mut outputs.records))?;
    memory.read(args[2], bytemuck::cast_slice_mut(&mut outputs.shared))?;
    Ok(outputs)
}

/// Whether two records agree. The second word has the line, the width if it is a float, and the ulps allowed.
fn agree([ours, about]: [u64; 2], theirs: [u64; 2]) -> bool {
    let (width, ulps) = (about >> 32 & 0xffff, about >> 48);
    let infinity = match width {
        16 => 0x7c00,
        32 => f32::INFINITY.to_bits().into(),
        64 => f64::INFINITY.to_bits(),
        _ => return [ours, about] == theirs,
    };
    let is_nan = |bits: u64| bits & !(1 << (width - 1)) > infinity;
    about == theirs[1]
        && if is_nan(ours) || is_nan(theirs[0]) {
            is_nan(ours) == is_nan(theirs[0])
        } else {
            ours.abs_diff(theirs[0]) <= ulps
        }
}

/// How many values the host recorded, or the first that differs.
fn compare(emulated: &Outputs, host: &Outputs) -> Result<usize, String> {
    let (ours, theirs) = (emulated.records.as_chunks::<2>().0, host.records.as_chunks::<2>().0);
    if let Some(index) = ours.iter().zip(theirs).position(|(ours, theirs)| ours != theirs && !agree(*ours, *theirs)) {
        let (thread, slot, line) = (index / SLOTS, index % SLOTS, theirs[index][1] as u32);
        let (ours, theirs) = (ours[index][0], theirs[index][0]);
        return Err(format!(
            "value {slot} of thread {thread}, from line {line}, is {ours:#x}, and the host's is {theirs:#x}"
        ));
    }
    match emulated.shared.iter().zip(&host.shared).position(|(ours, theirs)| ours != theirs) {
        Some(at) => {
            Err(format!("shared word {at} is {:#x}, and the host's is {:#x}", emulated.shared[at], host.shared[at]))
        }
        None => Ok(theirs.iter().filter(|record| record[1] != 0).count()),
    }
}

#[test]
fn a_wrong_bit_is_noticed() {
    let outputs = |bits: u64, about: u64| Outputs { records: vec![bits, about], shared: Vec::new() };
    let (exact, near) = (32 << 32 | 1, 1 << 48 | 32 << 32 | 1);
    assert!(compare(&outputs(5, 1), &outputs(4, 1)).is_err());
    assert!(compare(&outputs(0, exact), &outputs(1 << 31, exact)).is_err());
    assert!(compare(&outputs(0x7f80_0001, near), &outputs(0x7f80_0000, near)).is_err());
    assert!(compare(&outputs(7, near), &outputs(5, near)).is_err());
    assert_eq!(compare(&outputs(6, near), &outputs(5, near)), Ok(1));
}
