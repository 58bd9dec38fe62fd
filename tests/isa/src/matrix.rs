//! Matrix instructions. The emulator must multiply in the layouts written here, and those, and the tile language's,
//! must be the ones in the tables of AMD's matrix instruction calculator.

use crate::object_file::{KERNEL, object_file};
use crate::support::{CDNA, Random};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use wavetile_emulator::{Chip, CodeObject, Launch, Memory, Options, disassemble, launch};
use wavetile_kernel::{DType, Target, layout::MmaPlan};

/// The first VGPR of A, of B and of the indices of a sparse A. The sums are in AGPRs, by way of VGPRs from `SUMS`.
const OPERANDS: [u32; 3] = [8, 16, 24];
const SUMS: u32 = 32;
const REGISTERS: usize = 64;

struct Mfma {
    chip: Chip,
    name: String,
    words: [u32; 2],
    size: usize,
    k: usize,
    blocks: usize,
    /// The types of A, B and the sums.
    types: [&'static str; 3],
    is_sparse: bool,
}

fn bits(ty: &str) -> usize {
    ty.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

impl Mfma {
    fn new(chip: Chip, opcode: u32) -> Option<Mfma> {
        let [a, b, indices] = OPERANDS.map(|register| 256 + register);
        let encode = |third: u32| [0xd380_8000 | opcode << 16, a | b << 9 | third << 18];
        let ours = disassemble(chip, bytemuck::bytes_of(&encode(256))).filter(|ours| ours.is_supported)?;
        let (name, operands) = ours.text.split_once(' ').filter(|(name, _)| name.contains("mfma"))?;
        let numbers =
            |text: &str| -> Vec<usize> { text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect() };
        let [_, size, _, k, ..] = numbers(name)[..] else { panic!("{name} has no shape") };
        // The scaled instructions read fp8 unless they are told otherwise.
        let mut rest = name.replace("f8f6f4", "fp8");
        let mut take_last = || {
            let found = ["xf32", "bf16", "f16", "f32", "f64", "i32", "i8", "fp8", "bf8"].into_iter();
            let (end, ty) = found
                .filter_map(|ty| Some((rest.rfind(ty)? + ty.len(), ty)))
                .max_by_key(|&(end, ty)| (end, ty.len()))?;
            rest.truncate(end - ty.len());
            Some(ty)
        };
        let types = match [take_last()?, take_last()?] {
            [b, a] if let Some(sum) = take_last() => [a, b, sum],
            [both, sum] => [both, both, sum],
        };
        let (blocks, is_sparse) =
            (64 * 32 * (numbers(operands)[1] + 1) / bits(types[2]) / (size * size), name.contains("smfmac"));
        let words = encode(if is_sparse { indices } else { 256 });
        Some(Mfma { chip, name: name.to_owned(), words, size, k, blocks, types, is_sparse })
    }

    fn all(chip: Chip) -> Vec<Mfma> {
        (0..128).filter_map(|opcode| Mfma::new(chip, opcode)).collect()
    }

    /// Values of k in a lane.
    fn run(&self) -> usize {
        self.k * self.size * self.blocks / 64
    }

    /// The block, the row of A or column of B, and k.
    fn operand(&self, lane: usize, place: usize) -> [usize; 3] {
        [lane / self.size % self.blocks, lane % self.size, lane / (self.size * self.blocks) * self.run() + place]
    }

    /// The block, the row and the column.
    fn sum(&self, lane: usize, place: usize) -> [usize; 3] {
        match (self.size, self.types[2]) {
            (4, "f64") => [lane / 4 % 4, lane / 16, lane % 4],
            (_, "f64") => [0, 4 * place + lane / 16, lane % 16],
            (4, _) => [lane / 4, place, lane % 4],
            (16, _) => [place / 4, 4 * (lane / 16) + place % 4, lane % 16],
            _ => [place / 16, 8 * (place % 16 / 4) + 4 * (lane / 32) + place % 4, lane % 32],
        }
    }

    /// A whole number from -4 to 4, or any small one in a type of the sums.
    fn encode(&self, ty: &str, value: i32) -> u64 {
        let small = |mantissa: u32, bias: u32| match (value as f32).abs().to_bits() >> (23 - mantissa) {
            0 => 0,
            size => {
                u32::from(value < 0) << 7 | (size - ((127 - bias - u32::from(self.chip < Chip::Gfx950)) << mantissa))
            }
        };
        match ty {
            "f64" => f64::from(value).to_bits(),
            "f32" | "xf32" => (value as f32).to_bits().into(),
            "bf16" => ((value as f32).to_bits() >> 16).into(),
            "f16" => half::f16::from_f32(value as f32).to_bits().into(),
            "fp8" => small(3, 7).into(),
            "bf8" => small(2, 15).into(),
            _ => value as u64,
        }
    }

    /// Loads every lane's registers from `lanes`, runs the instruction and stores them again.
    fn execute(&self, lanes: &mut [[u8; 4 * REGISTERS]; 64]) {
        const WAIT: u32 = 0xbf8c_0000;
        // s_load_dwordx2 s[2:3], s[0:1], 0 and v_lshlrev_b32 v0, 8, v0
        let mut code = vec![0xc006_0080, 0, 0x2400_0088, WAIT];
        code.extend((1..REGISTERS as u32).flat_map(|v| [0xdc50_8000 | (4 * v), v << 24 | 2 << 16]).chain([WAIT]));
        code.extend((0..32).flat_map(|a| [0xd3d9_4000 | a, 0x1800_0100 | (SUMS + a)]).chain(self.words));
        code.extend((0..32).flat_map(|a| [0xd3d8_4000 | (SUMS + a), 0x1800_0100 | a]));
        code.extend(
            (SUMS..REGISTERS as u32).flat_map(|v| [0xdc70_8000 | (4 * v), v << 8 | 2 << 16]).chain([0xbf81_0000]),
        );
        let object = CodeObject::parse(&object_file(self.chip, bytemuck::cast_slice(&code))).unwrap();
        let (memory, bytes) = (Memory::new(), lanes.as_flattened_mut());
        let address = memory.alloc(bytes.len() as u64).unwrap();
        memory.write(address, bytes).unwrap();
        let work = Launch { grid: [1; 3], block: [64, 1, 1], dynamic_lds: 0, args: &address.to_le_bytes() };
        launch(&memory, object.kernel(KERNEL).unwrap(), &work, &Options::default()).unwrap();
        memory.read(address, bytes).unwrap();
    }

    fn check(&self, random: &mut Random) {
        let (mut lanes, mut matrices) = ([[0; 4 * REGISTERS]; 64], [HashMap::new(), HashMap::new()]);
        let put = |lane: &mut [u8], register: u32, place: usize, ty: &str, value: i32| {
            let bytes = bits(ty) / 8;
            lane[4 * register as usize + place * bytes..][..bytes]
                .copy_from_slice(&self.encode(ty, value).to_le_bytes()[..bytes]);
        };
        let sums = self.size * self.size * self.blocks / 64;
        for (lane, registers) in lanes.iter_mut().enumerate() {
            let pairs: Vec<_> =
                (0..self.run() / 4).map(|_| *random.pick(&[[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]])).collect();
            let indices = pairs.as_flattened().iter().rev().fold(0, |indices, &index| indices << 2 | index as i32);
            put(registers, OPERANDS[2], 0, "i32", indices);
            for (side, matrix) in matrices.iter_mut().enumerate() {
                let is_sparse = self.is_sparse && side == 0;
                for place in 0..self.run() >> usize::from(is_sparse) {
                    let (value, k) = (
                        random.below(9) as i32 - 4,
                        if is_sparse { place / 2 * 4 + pairs[place / 2][place % 2] } else { place },
                    );
                    put(registers, OPERANDS[side], place, self.types[side], value);
                    matrix.insert(self.operand(lane, k), value);
                }
            }
            (0..sums).for_each(|place| put(registers, SUMS, place, self.types[2], (lane + place) as i32));
        }
        let mut expected = lanes;
        for (lane, place) in (0..64).flat_map(|lane| (0..sums).map(move |place| (lane, place))) {
            let [block, row, column] = self.sum(lane, place);
            let product = |k| matrices[0].get(&[block, row, k]).unwrap_or(&0) * matrices[1][&[block, column, k]];
            put(
                &mut expected[lane],
                SUMS,
                place,
                self.types[2],
                (lane + place) as i32 + (0..self.k).map(product).sum::<i32>(),
            );
        }
        self.execute(&mut lanes);
        assert!(lanes == expected, "{} on {}", self.name, self.chip);
    }
}

#[test]
fn every_matrix_instruction_multiplies() {
    for chip in CDNA {
        let all = Mfma::all(chip);
        all.iter().for_each(|mfma| mfma.check(&mut Random(1)));
        assert_eq!(all.len(), [20, 27, 46, 52][chip as usize], "{chip}");
    }
}

fn tables() -> PathBuf {
    Path::new(&std::env::var_os("WAVETILE_SHARED").expect("needs WAVETILE_SHARED")).join("data/mfma")
}

/// The rows of a CSV file, by the names of its columns.
pub fn rows_of(file: &Path) -> Vec<HashMap<String, String>> {
    let text = std::fs::read_to_string(file).unwrap();
    let cells = |line: &str| line.split(',').map(str::to_owned).collect::<Vec<_>>();
    let names = cells(text.lines().next().unwrap());
    text.lines().skip(1).map(|line| names.iter().cloned().zip(cells(line)).collect()).collect()
}

/// The lane, the place in it, and the `[row, column]` of each element.
pub fn layout(tables: &Path, name: &str) -> Vec<(usize, usize, [usize; 2])> {
    let text = std::fs::read_to_string(tables.join(format!("layouts/{name}.csv"))).unwrap();
    let cell =
        |cell: &str| cell.split_once(':').map(|(row, column)| [row, column].map(|n| n.parse().unwrap())).unwrap();
    let lanes = text.lines().skip(1).enumerate();
    lanes
        .flat_map(|(lane, line)| {
            line.split(',').skip(1).enumerate().map(move |(place, text)| (lane, place, cell(text)))
        })
        .collect()
}

#[test]
#[ignore = "needs WAVETILE_SHARED"]
fn the_emulators_layouts_are_amds() {
    let tables = tables();
    let rows = rows_of(&tables.join("mfma_instructions.csv"));
    let all: Vec<_> = CDNA.into_iter().flat_map(Mfma::all).collect();
    assert_eq!(rows.len(), 93);
    for row in rows {
        let chip = Chip::all().iter().copied().find(|chip| chip.name() == row["gfx"]).unwrap();
        // The calculator and LLVM differ in their underscores.
        let is_named =
            |mfma: &&Mfma| mfma.chip == chip && mfma.name.replace('_', "") == row["instruction"].replace('_', "");
        let mfma = all.iter().find(is_named).expect(&row["instruction"]);
        assert_eq!(
            [mfma.size, mfma.k, mfma.blocks],
            ["m", "k", "blocks"].map(|name| row[name].parse::<usize>().unwrap())
        );
        if row["d_layout"].is_empty() {
            continue;
        }
        let [a, b, sums] = ["a_layout", "b_layout", "d_layout"].map(|name| layout(&tables, &row[name]));
        assert!(a.iter().all(|&(lane, place, [m, k])| mfma.operand(lane, place) == [0, m, k]), "A of {}", mfma.name);
        assert!(b.iter().all(|&(lane, place, [k, n])| mfma.operand(lane, place) == [0, n, k]), "B of {}", mfma.name);
        assert!(sums.iter().all(|&(lane, place, [m, n])| mfma.sum(lane, place) == [0, m, n]), "D of {}", mfma.name);
    }
}

/// A plan passes its B as the instruction's A and its A as B, so that its C is the instruction's D transposed. A lane's
/// 16 bytes feed several instructions in turn, which may visit k in any order if both operands do so alike.
#[test]
#[ignore = "needs WAVETILE_SHARED"]
fn the_tile_languages_layouts_are_amds() {
    let tables = tables();
    let mut checked = 0;
    for row in rows_of(&tables.join("mfma_instructions.csv")).iter().filter(|row| row["d_layout"] == "D_16x16_b32") {
        let dtype = match &row["a_layout"][row["a_layout"].len() - 2..] {
            "b8" => DType::I8,
            "16" => DType::F16,
            _ => DType::F32,
        };
        let plan = MmaPlan::for_target(Target::from_name(&row["gfx"]).unwrap(), dtype);
        for (lane, place, [m, n]) in layout(&tables, "D_16x16_b32") {
            assert_eq!(plan.c().position(place as u32, lane as u32, 0), [n as u32, m as u32]);
        }
        let [first, second] = ["a_layout", "b_layout"].map(|name| layout(&tables, &row[name]));
        for plan in [plan].into_iter().chain((dtype == DType::F16).then(|| plan.chained())) {
            let (depth, run) = (plan.depth(), first.len() / 64);
            let mut order = HashMap::new();
            for part in 0..16 / dtype.size() / run {
                let second = second.iter().map(|&(lane, place, [k, n])| (plan.a(depth), lane, place, n, k));
                for (map, lane, place, line, k) in
                    first.iter().map(|&(lane, place, [m, k])| (plan.b(depth), lane, place, m, k)).chain(second)
                {
                    let [our_line, our_k] = map.position((part * run + place) as u32, lane as u32, 0);
                    assert_eq!(
                        (our_line as usize, *order.entry((part, k)).or_insert(our_k)),
                        (line, our_k),
                        "{}",
                        row["instruction"]
                    );
                }
            }
            let mut visited: Vec<_> = order.into_values().collect();
            visited.sort_unstable();
            assert!(visited.into_iter().eq(0..depth));
            checked += 1;
        }
    }
    assert!(checked >= 20, "{checked}");
}
