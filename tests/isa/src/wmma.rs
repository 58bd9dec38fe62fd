//! WMMA. The emulator must multiply in the layouts written here, and those must be the ones in AMD's tables.

use crate::handwritten::run_on_registers;
use crate::matrix::{layout, rows_of};
use crate::support::{RDNA, Random};
use half::{bf16, f16};
use std::path::Path;
use wavetile_emulator::{Chip, disassemble};

/// The first VGPR of A, of B, of the sums, and of the indices of a sparse A.
const FIRST: [usize; 4] = [8, 16, 24, 32];
const REGISTERS: usize = 33;

type Registers = [[u32; REGISTERS]; 32];

#[derive(Clone)]
struct Wmma {
    chip: Chip,
    name: String,
    k: usize,
    /// The types of A, B and the sums.
    types: [String; 3],
    is_sparse: bool,
}

fn bits(ty: &str) -> usize {
    ty.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

/// The bits of a whole number that every type holds: up to 7 in size as a factor, and up to 256 as a sum.
fn encode(ty: &str, value: i32) -> u32 {
    let half = u32::from(f16::from_f32(value as f32).to_bits());
    match ty {
        "f32" => (value as f32).to_bits(),
        "f16" => half,
        "bf16" => bf16::from_f32(value as f32).to_bits().into(),
        "bf8" => half >> 8,
        "fp8" if value != 0 => half >> 15 << 7 | (((half & 0x7fff) >> 7) - (8 << 3)),
        _ => value as u32 & u32::MAX >> (32 - bits(ty)),
    }
}

impl Wmma {
    fn all(chip: Chip) -> Vec<Wmma> {
        let named = |opcode: u32| {
            let words = [0xcc00_4000 | opcode << 16, 0x1c02_0100];
            let ours = disassemble(chip, bytemuck::bytes_of(&words)).filter(|it| it.is_supported)?;
            let name = ours.text.split(' ').next()?;
            let words: Vec<_> = name.split('_').collect();
            let ["v", stem @ ("wmma" | "swmmac"), sum, shape, a, ref b @ ..] = words[..] else { return None };
            let (k, types) =
                (shape.rsplit('x').next()?.parse().ok()?, [a, b.first().unwrap_or(&a), sum].map(str::to_owned));
            Some(Wmma { chip, name: name.to_owned(), k, types, is_sparse: stem == "swmmac" })
        };
        (0..128).filter_map(named).collect()
    }

    fn is_gfx11(&self) -> bool {
        self.chip.runs(Chip::Gfx11Generic)
    }

    /// How many elements a lane has of a dense operand.
    fn run(&self) -> usize {
        if self.is_gfx11() { self.k } else { self.k / 2 }
    }

    /// The k of an element of a dense operand, whose row or column is that of its lane among sixteen.
    fn k_of(&self, lane: usize, place: usize) -> usize {
        let turn = if bits(&self.types[0]) == 16 { self.k / 4 } else { self.k / 2 };
        if self.is_gfx11() { place } else { place / turn * 2 * turn + lane / 16 * turn + place % turn }
    }

    fn row_of_sum(&self, lane: usize, place: usize) -> usize {
        if self.is_gfx11() { 2 * place + lane / 16 } else { place + lane / 16 * 8 }
    }

    /// The bits from one element of an operand to the next.
    fn pitch(&self, operand: usize) -> usize {
        if operand == 2 && self.is_gfx11() { 32 } else { bits(&self.types[operand]) }
    }

    fn put(&self, registers: &mut [u32], operand: usize, place: usize, bits: u32) {
        let first = place * self.pitch(operand);
        registers[FIRST[operand] + first / 32] |= bits << (first % 32);
    }

    fn execute(&self, lanes: &mut Registers, modifiers: &str) {
        let range = |operand: usize, count: usize| match count * self.pitch(operand) / 32 {
            1 => format!("v{}", FIRST[operand]),
            dwords => format!("v[{}:{}]", FIRST[operand], FIRST[operand] + dwords - 1),
        };
        let (a, b, sums) = (range(0, self.run() >> u32::from(self.is_sparse)), range(1, self.run()), range(2, 8));
        let third = if self.is_sparse { format!("v{}", FIRST[3]) } else { sums.clone() };
        run_on_registers(self.chip, lanes, &format!("{} {sums}, {a}, {b}, {third} {modifiers}", self.name));
    }

    /// Multiplies matrices of whole numbers from `least` to 3.
    fn check(&self, least: i32, modifiers: &str, random: &mut Random) {
        let mut number = || least + random.below((4 - least) as usize) as i32;
        let [mut a, b, c] = [(); 3].map(|()| [[0; 64]; 16].map(|line| line.map(|_| number())));
        let (mut lanes, mut expected) = ([[0; REGISTERS]; 32], [[0; REGISTERS]; 32]);
        for (lane, registers) in lanes.iter_mut().enumerate() {
            let mut kept = 0;
            for first in (0..self.run()).step_by(4) {
                let pair = *random.pick(&[[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]);
                for place in first..first + 4 {
                    let (line, k) = (lane % 16, self.k_of(lane, place));
                    self.put(registers, 1, place, encode(&self.types[1], b[line][k]));
                    if self.is_sparse && !pair.contains(&(place % 4)) {
                        a[line][k] = 0;
                        continue;
                    }
                    self.put(registers, 0, kept, encode(&self.types[0], a[line][k]));
                    registers[FIRST[3]] |= (place as u32 % 4) << (2 * kept % 32);
                    kept += 1;
                }
            }
            expected[lane] = *registers;
        }
        for (lane, place) in (0..32).flat_map(|lane| (0..8).map(move |place| (lane, place))) {
            let (row, column) = (self.row_of_sum(lane, place), lane % 16);
            let sum = c[row][column] + (0..self.k).map(|k| a[row][k] * b[column][k]).sum::<i32>();
            self.put(&mut lanes[lane], 2, place, encode(&self.types[2], c[row][column]));
            self.put(&mut expected[lane], 2, place, encode(&self.types[2], sum));
        }
        self.execute(&mut lanes, modifiers);
        assert!(lanes == expected, "{} {modifiers} on {}", self.name, self.chip);
    }

    /// The first sum when A's first row and B's first column are these, in gfx11's layout.
    fn dot(&self, a: [f32; 16], b: [f32; 16], sum: f32) -> f32 {
        let mut lanes = [[0; REGISTERS]; 32];
        let narrow = |value| {
            if self.types[0] == "f16" { f16::from_f32(value).to_bits() } else { bf16::from_f32(value).to_bits() }
        };
        for (lane, k) in [0, 16].into_iter().flat_map(|lane| (0..16).map(move |k| (lane, k))) {
            self.put(&mut lanes[lane], 0, k, narrow(a[k]).into());
            self.put(&mut lanes[lane], 1, k, narrow(b[k]).into());
        }
        lanes[0][FIRST[2]] = sum.to_bits();
        self.execute(&mut lanes, "");
        f32::from_bits(lanes[0][FIRST[2]])
    }
}

#[test]
fn every_instruction_multiplies() {
    for (chip, count) in RDNA.into_iter().zip([6, 6, 22]) {
        let all = Wmma::all(chip);
        assert_eq!(all.len(), count, "{chip}");
        for wmma in all {
            let is_integer = wmma.types[2] == "i32";
            // On gfx11 only terms of one sign add up exactly.
            wmma.check(if is_integer || wmma.is_gfx11() { 0 } else { -3 }, "", &mut Random(1));
            if is_integer {
                wmma.check(-3, "neg_lo:[1,1,0]", &mut Random(2));
            }
        }
    }
}

#[test]
fn integers_have_a_sign_each_and_saturate_on_request() {
    for chip in RDNA {
        let wmma = Wmma::all(chip).into_iter().find(|it| it.name == "v_wmma_i32_16x16x16_iu8").unwrap();
        let first_sum = |old: i32, modifiers: &str| {
            let mut lanes = [[u32::MAX; REGISTERS]; 32];
            lanes[0][FIRST[2]] = old as u32;
            wmma.execute(&mut lanes, modifiers);
            lanes[0][FIRST[2]] as i32
        };
        assert_eq!(
            ["", "neg_lo:[1,0,0]", "neg_lo:[1,1,0]"].map(|it| first_sum(0, it)),
            [16 * 255 * 255, -16 * 255, 16]
        );
        assert_eq!(first_sum(i32::MAX, "neg_lo:[1,1,0]"), i32::MIN + 15);
        assert_eq!(first_sum(i32::MAX, "neg_lo:[1,1,0] clamp"), i32::MAX);
    }
}

#[test]
fn gfx11_is_inexact_on_signed_integers_and_keeps_within_its_bound() {
    let (mut random, mut inexact, mut worst) = (Random(3), 0, 0f64);
    for wmma in &Wmma::all(Chip::Gfx1100)[..2] {
        // A gfx1151 gives 55.0000038 for this.
        let (mut a, mut b) = ([0.0; 16], [0.0; 16]);
        (a[0], a[1], b[0], b[1]) = (4.0, 3.0, 8.0, 8.0);
        assert_eq!(wmma.dot(a, b, -1.0), 55f32.next_up());
        for case in 0..100 {
            let spread = [1, 12][case % 2];
            let mut number = || (random.below(7) as f32 - 3.0) * (1 << random.below(spread)) as f32;
            let ([a, b], sum) = ([[0.0; 16]; 2].map(|line| line.map(|_| number())), number());
            let terms = || a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).chain([sum.into()]);
            let error = (f64::from(wmma.dot(a, b, sum)) - terms().sum::<f64>()).abs();
            inexact += usize::from(spread == 1 && error != 0.0);
            worst = worst.max(error / terms().map(f64::abs).sum::<f64>() / Chip::Gfx1100.wmma_error_bound(16));
        }
    }
    assert!(inexact > 10 && worst <= 1.0, "{inexact} of 100 were inexact, and the worst by {worst} of the bound");
    assert_eq!([Chip::Gfx942, Chip::Gfx1201].map(|chip| chip.wmma_error_bound(4096)), [0.0; 2]);
}

#[test]
#[ignore = "needs WAVETILE_SHARED"]
fn the_emulators_layouts_are_amds() {
    let tables = Path::new(&std::env::var_os("WAVETILE_SHARED").expect("needs WAVETILE_SHARED")).join("data/wmma");
    let rows = rows_of(&tables.join("wmma_instructions.csv"));
    assert_eq!(rows.len(), 28);
    for row in rows {
        let all = Wmma::all(Chip::from_name(&format!("{}-generic", row["gfx"])).unwrap());
        let wmma = all.iter().find(|it| it.name == row["instruction"]).expect(&row["instruction"]);
        let [a, b, sums] = [wmma.run() >> u32::from(wmma.is_sparse), wmma.run(), 8];
        let ours = [wmma.k, a * wmma.pitch(0) / 32, b * wmma.pitch(1) / 32, sums * wmma.pitch(2) / 32];
        assert_eq!(ours, ["k", "a_regs", "b_regs", "d_regs"].map(|name| row[name].parse::<usize>().unwrap()));
        if wmma.is_sparse {
            continue;
        }
        let [a, b, sums] =
            ["a_layout", "b_layout", "d_layout"].map(|name| layout(&tables, row[name].trim_end_matches(".csv")));
        assert_eq!([a.len(), b.len(), sums.len()], [32 * wmma.run(), 32 * wmma.run(), 256]);
        assert!(a.iter().all(|&(lane, place, at)| at == [lane % 16, wmma.k_of(lane, place)]), "A of {}", wmma.name);
        assert!(b.iter().all(|&(lane, place, at)| at == [wmma.k_of(lane, place), lane % 16]), "B of {}", wmma.name);
        assert!(
            sums.iter().all(|&(lane, place, at)| at == [wmma.row_of_sum(lane, place), lane % 16]),
            "D of {}",
            wmma.name
        );
    }
}
