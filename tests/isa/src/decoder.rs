//! Our decoder against LLVM's, text for text.

use crate::encodings::{Family, VECTORS, encodings, families};
use crate::llvm::Disassembler;
use crate::support::{Random, assert_none, checkout, effort, instruction_sets, shipped};
use object::{Object, ObjectSection};
use std::collections::BTreeMap;
use wavetile_emulator::{Chip, CodeObject, disassemble};

/// Compares every instruction of a code object, and returns how many there are.
pub fn compare_code(image: &[u8], faults: &mut Vec<String>) -> usize {
    let chip = CodeObject::parse(image).unwrap().chip();
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(image).unwrap();
    let (llvm, mut code, mut count) =
        (Disassembler::new(chip), file.section_by_name(".text").unwrap().data().unwrap(), 0);
    while !code.is_empty() {
        let (theirs, ours) = (llvm.read(code), disassemble(chip, code));
        match (ours, &theirs) {
            (Some(ours), Some((text, bytes))) if ours.text == *text && ours.bytes == *bytes => {}
            (ours, _) => faults.push(format!("{chip}: LLVM reads {theirs:?}, and we read {ours:?}")),
        }
        (code, count) = (&code[theirs.map_or(4, |(_, bytes)| bytes)..], count + 1);
    }
    count
}

#[test]
fn agrees_with_llvm_on_every_shipped_kernel() {
    let images = shipped();
    assert!(!images.is_empty(), "needs an AMD kernel, which WAVETILE_ARCH and WAVETILE_KERNELS leave out");
    let mut faults = Vec::new();
    let count: usize = images.iter().map(|image| compare_code(image, &mut faults)).sum();
    println!("{count} instructions of {} kernels", images.len());
    assert_none(&faults);
}

fn mnemonic(text: &str) -> &str {
    let name = text.split(' ').next().unwrap();
    ["_e32", "_e64", "_sdwa", "_e64_dpp", "_dpp"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// LLVM reads much that its own assembler refuses, that belongs to other chips, or that only graphics uses.
fn could_be_emitted(chip: Chip, text: &str) -> bool {
    const MARKS: &str = "/* Warning lit( null src_flat_scratch src_pops src_lds_direct tfe v_interp ld_scale MSG_";
    let words: Vec<_> = text.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let (name, last) = (words[0], words[words.len() - 1 - usize::from(text.ends_with("clamp"))]);
    let overruns = |word: &&str| {
        word.rsplit_once(':')
            .and_then(|(_, end)| end.split_once(']')?.0.parse::<u32>().ok())
            .is_some_and(|end| end > 255)
    };
    let has_mask = ["v_cndmask", "v_addc", "v_subb"].iter().any(|stem| name.starts_with(stem));
    let is_rdna = chip.wave_size() == 32;
    let is_vector = |word: &&str| word.starts_with('v') && !word.starts_with("vcc");
    let mask = match name {
        _ if name.starts_with("v_cndmask") => words.get(4),
        _ if name.contains("_co_ci_") => words.get(5),
        _ => None,
    };
    let mistakes = [
        MARKS.split(' ').any(|mark| text.contains(mark) && !(is_rdna && mark == "null")),
        is_rdna && (name.starts_with("tbuffer") || name == "s_version" || mask.is_some_and(is_vector)),
        // LLVM 22 misreads these.
        name.starts_with("v_fmac") && name.ends_with("_e64_dpp") && words[3].contains("0x"),
        name.starts_with("v_fma_mix") && name.ends_with("f16_e64_dpp"),
        name.starts_with("v_cvt_pk_") && name.ends_with("8_f32_e64_dpp"),
        text.contains(", vcc_lo|"),
        name.contains("wmma") && text.contains("0.159"),
        is_rdna && name.starts_with("v_cvt_pk_f32") && words[2].contains('.') && !words[2].starts_with('v'),
        // A float as a count or a mask.
        is_rdna
            && (name.contains("class_f16") || name.contains("ldexp_f16"))
            && words.iter().any(|it| it.contains(".0") || it.contains("0.") && !it.contains('v')),
        words.iter().any(overruns),
        name.starts_with("v_") && words.get(1).is_some_and(|result| result.starts_with("src_")),
        name.ends_with("f8f6f4")
            && words.iter().any(|word| word.len() == 6 && word.ends_with(['5', '6', '7']) && word.contains(':')),
        has_mask && last.starts_with("v["),
        matches!(name, "v_accvgpr_mov_b32" | "v_accvgpr_read_b32") && !last.starts_with('a'),
        chip == Chip::Gfx908 && !name.starts_with("v_") && words.get(1).is_some_and(|it| it.starts_with('a')),
    ];
    !mistakes.contains(&true)
}

/// Whether RDNA's long form selects a half of a source that it lacks, or has a literal of zero.
fn is_odd_long_form(llvm: &Disassembler, bits: u128, (text, bytes): &(String, usize)) -> bool {
    let names_halves = |text: &str| text.contains(".l") || text.contains(".h");
    let unselected = llvm.read(&(bits & !(15 << 11)).to_le_bytes());
    let has_zero = *bytes == 12 && bits >> 64 == 0 && !text.contains("_dpp");
    bits >> 26 & 63 == 0x35 && (has_zero || !names_halves(text) && unselected.is_some_and(|it| names_halves(&it.0)))
}

/// Clears the bits that make no difference to LLVM, as an assembler would have left them.
fn plainest(llvm: &Disassembler, bits: u128) -> (u128, [u8; 16]) {
    let read = |bits: u128| llvm.read(&bits.to_le_bytes());
    let bits = read(bits).map_or(bits, |whole| {
        let cleared = |bits: u128, bit: u32| Some(bits & !(1 << bit)).filter(|&less| less != bits);
        (0..128).fold(bits, |bits, bit| {
            cleared(bits, bit).filter(|&less| read(less).as_ref() == Some(&whole)).unwrap_or(bits)
        })
    });
    (bits, bits.to_le_bytes())
}

#[test]
fn agrees_with_llvm_on_sweeps_of_every_encoding() {
    let mut faults = BTreeMap::new();
    for chip in instruction_sets() {
        let (llvm, mut random, mut compared) = (Disassembler::new(chip), Random(chip as u64), 0);
        for bits in families(chip).flat_map(|family| encodings(family, 6 * effort(), &mut random)) {
            let (bits, code) = plainest(&llvm, bits);
            // An assembler spells zero as a constant, never as a literal.
            let is_real = |read @ (text, bytes): &(String, usize)| {
                could_be_emitted(chip, text)
                    && !(*bytes == 8 && bits >> 32 == 0 && bits & 511 == 255)
                    && !(chip.wave_size() == 32 && is_odd_long_form(&llvm, bits, read))
            };
            let Some((text, bytes)) = llvm.read(&code).filter(is_real) else { continue };
            let ours = disassemble(chip, &code);
            compared += 1;
            if ours.as_ref().is_none_or(|ours| ours.text != text || ours.bytes != bytes) {
                let fault = format!("{chip} {bits:016x}: {text}  ##  {}", ours.map(|it| it.text).unwrap_or_default());
                faults.insert(mnemonic(&text).to_owned(), fault);
            }
        }
        println!("{chip}: {compared} encodings");
    }
    assert_none(&faults.into_values().collect::<Vec<_>>());
}

/// The opcodes that LLVM knows for a chip, and whether the emulator runs each.
fn opcodes(chip: Chip) -> BTreeMap<String, bool> {
    /// Images and exports, which the decoder does not know. gfx942 dropped them.
    const GRAPHICS: [Family; 3] =
        [Family(0xf000_0100, (18, 7), &[]), Family(0xd400_0000, (16, 2), &[]), Family(0xc400_0000, (0, 0), &[])];
    const GFX11_GRAPHICS: [Family; 5] = [
        Family(0xf000_0100, (18, 8), &[]),
        Family(0xe800_0000, (15, 4), &[]),
        Family(0xcd00_0000 | VECTORS, (16, 7), &[]),
        Family(0xce00_0000, (20, 2), &[]),
        Family(0xf800_0000, (0, 0), &[]),
    ];
    const GFX12_GRAPHICS: [Family; 5] = [
        Family(0xd040_0000, (14, 8), &[]),
        Family(0xe440_0000, (14, 8), &[]),
        Family(0xcd00_0000 | VECTORS, (16, 7), &[]),
        Family(0xce00_0000, (20, 2), &[]),
        Family(0xf800_0000, (0, 0), &[]),
    ];
    let graphics: &[Family] = match chip {
        _ if chip.runs(Chip::Gfx11Generic) => &GFX11_GRAPHICS,
        _ if chip.runs(Chip::Gfx12Generic) => &GFX12_GRAPHICS,
        _ => &GRAPHICS,
    };
    let (llvm, mut opcodes) = (Disassembler::new(chip), BTreeMap::new());
    for bits in families(chip).chain(graphics).flat_map(|family| encodings(family, 1, &mut Random(0))) {
        let code = bits.to_le_bytes();
        if let Some((text, _)) = llvm.read(&code).filter(|(text, _)| !text.starts_with("v_mfma_ld_scale")) {
            let is_supported = disassemble(chip, &code).is_some_and(|ours| ours.is_supported);
            *opcodes.entry(mnemonic(&text).to_owned()).or_default() |= is_supported;
        }
    }
    opcodes
}

#[test]
fn the_manual_has_the_count_of_opcodes_and_lists_the_unsupported() {
    let manual = std::fs::read_to_string(checkout().join("docs/emulator.md")).unwrap();
    let (_, section) = manual.split_once("## What is not supported").unwrap();
    let patterns: Vec<_> = section.split('`').skip(1).step_by(2).collect();
    let is_listed = |name: &str| {
        patterns.iter().any(|pattern| match pattern.split('*').collect::<Vec<_>>()[..] {
            [start, middle, end] => name.starts_with(start) && name.contains(middle) && name.ends_with(end),
            [start, end] => name.starts_with(start) && name.ends_with(end),
            _ => name == *pattern,
        })
    };
    let mut faults = Vec::new();
    for chip in instruction_sets() {
        let opcodes = opcodes(chip);
        let unsupported: Vec<_> = opcodes.iter().filter(|(_, runs)| !**runs).map(|(name, _)| name.as_str()).collect();
        let row = format!("| {chip} | {} | {} |", opcodes.len() - unsupported.len(), opcodes.len());
        let unlisted: Vec<_> = unsupported.into_iter().filter(|name| !is_listed(name)).collect();
        if !manual.contains(&row) || !unlisted.is_empty() {
            faults.push(format!("the manual needs the row {row} and lacks {}", unlisted.join(" ")));
        }
    }
    assert_none(&faults);
}
