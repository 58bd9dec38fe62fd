//! A quick seeded form of the fuzzing.

use crate::encodings::{encodings, families};
use crate::object_file::object_file;
use crate::support::{Random, effort, instruction_sets, shipped};
use crate::wild;
use wavetile_emulator::{Chip, disassemble};

#[test]
fn any_bytes_are_decoded_or_refused() {
    let mut random = Random(1);
    for _ in 0..20_000 * effort() {
        wild::decode(&bytemuck::bytes_of(&[random.bits(), random.bits()])[..random.below(17)]);
    }
}

#[test]
fn damaged_code_objects_are_loaded_or_refused() {
    let (mut random, least) = (Random(2), object_file(Chip::Gfx942, &0xbf81_0000u32.to_le_bytes()));
    for whole in shipped().into_iter().min_by_key(Vec::len).into_iter().chain([least]) {
        assert!(wild::load(&whole));
        let mut damage = || {
            let mut bytes = whole.clone();
            for _ in 0..1 + random.below(4) {
                let (at, any) = (random.below(bytes.len() - 8), random.bits());
                let (word, len) = (random.pick(&[0, u64::MAX, 1 << 31, any]).to_le_bytes(), 1 << random.below(4));
                bytes[at..][..len].copy_from_slice(&word[..len]);
            }
            bytes.truncate(if random.below(10) == 0 { random.below(bytes.len()) } else { usize::MAX });
            bytes
        };
        let tries = 500 * effort();
        let loaded = (0..tries).filter(|_| wild::load(&damage())).count();
        assert!(0 < loaded && loaded < tries, "{loaded} of {tries} were loaded");
    }
}

/// Each instruction of a sweep runs among others, since the first fault ends a kernel.
#[test]
fn wild_kernels_end_or_fault() {
    let mut random = Random(3);
    for chip in instruction_sets() {
        let supported = |bits: u128| {
            let instruction = disassemble(chip, &bits.to_le_bytes()).filter(|it| it.is_supported)?;
            Some(bits.to_le_bytes()[..instruction.bytes].to_vec())
        };
        let sweep = families(chip).flat_map(|family| encodings(family, 2 * effort(), &mut random));
        let instructions: Vec<_> = sweep.filter_map(supported).collect();
        let mut kernel = |last: &Vec<u8>| {
            let settings = random.bits() as u8;
            let [first, second] = [(); 2].map(|()| &random.pick(&instructions)[..]);
            [&[chip as u8, settings], first, second, last].concat()
        };
        let ended = instructions.iter().filter(|last| wild::execute(&kernel(last))).count();
        assert!(0 < ended && ended < instructions.len(), "{ended} of {} ended", instructions.len());
    }
}
