//! Every opcode of every chip, read from the tables in `opcodes/`.
//!
//! A row is: encoding, number, mnemonic, chips, the result's type, the sources' types, and then any [`Trait`]s.
//! `-` stands for no operand. The sources of a memory instruction are its address and then its data.
//!
//! RDNA's tables are in `opcodes/rdna/`. A row there may end in `=name`: the instruction that it means, if that has
//! another name, as most that CDNA also has do.

use crate::Chip;
use std::collections::HashMap;
use std::sync::LazyLock;

const CDNA: [&str; 6] = [
    include_str!("opcodes/scalar.txt"),
    include_str!("opcodes/vector.txt"),
    include_str!("opcodes/compare.txt"),
    include_str!("opcodes/packed.txt"),
    include_str!("opcodes/lds.txt"),
    include_str!("opcodes/memory.txt"),
];
const RDNA: [&str; 6] = [
    include_str!("opcodes/rdna/scalar.txt"),
    include_str!("opcodes/rdna/vector.txt"),
    include_str!("opcodes/rdna/compare.txt"),
    include_str!("opcodes/rdna/packed.txt"),
    include_str!("opcodes/rdna/lds.txt"),
    include_str!("opcodes/rdna/memory.txt"),
];

/// Defines an enum whose variants the tables spell as the given words.
macro_rules! spelled {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            fn parse(word: &str) -> Option<$name> {
                match word { $($word => Some($name::$variant),)* _ => None }
            }
        }
    };
}

spelled! {
    /// The family of an opcode. `Vop1`, `Vop2` and `Vopc` opcodes also have VOP3, SDWA and DPP forms.
    Encoding {
        Sop1 = "sop1", Sop2 = "sop2", Sopk = "sopk", Sopc = "sopc", Sopp = "sopp", Smem = "smem",
        Vop1 = "vop1", Vop2 = "vop2", Vopc = "vopc", Vop3 = "vop3", Vop3p = "vop3p", Vopd = "vopd",
        Ds = "ds", Flat = "flat", Global = "global", Scratch = "scratch", Mubuf = "mubuf", Mtbuf = "mtbuf",
    }
}

impl Encoding {
    /// Whether its instructions work on lanes.
    pub fn is_vector(self) -> bool {
        use Encoding::*;
        !matches!(self, Sop1 | Sop2 | Sopk | Sopc | Sopp | Smem)
    }
}

spelled! {
    /// What an opcode reads, writes or encodes beyond its plain operands.
    Trait {
        /// The old value of the result is an input.
        ReadsDst = "reads_dst",
        /// The first source is also written.
        WritesSrc = "writes_src",
        ReadsScc = "reads_scc",
        WritesScc = "writes_scc",
        ReadsVcc = "reads_vcc",
        WritesExec = "writes_exec",
        /// The last source is a literal that always follows the instruction.
        Literal = "literal",
        /// The second source is such a literal.
        LiteralFactor = "literal_factor",
        /// The result is a lane mask.
        Compare = "compare",
        /// A vector instruction whose result is one SGPR.
        ScalarDst = "scalar_dst",
        /// The third source is a lane mask.
        CarryIn = "carry_in",
        /// There is a second result, a lane mask.
        CarryOut = "carry_out",
        /// The 16-bit result goes to the half that `op_sel` names, and the other half is kept.
        HalfDst = "half_dst",
        /// `op_sel_hi` says which sources are f16 and which f32.
        Mix = "mix",
        Matrix = "matrix",
        /// M0 is added to the number of a register.
        Relative = "relative",
        AgprDst = "agpr_dst",
        AgprSrc = "agpr_src",
    }
}

/// How an operand's bits are read, which decides its constants and modifiers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Number {
    #[default]
    Bits,
    Bits16,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

/// An operand's type. An absent operand has no dwords.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Type {
    pub number: Number,
    pub dwords: u8,
    /// Holds two numbers.
    pub packed: bool,
}

impl Type {
    pub const fn bits(dwords: u8) -> Type {
        Type { number: Number::Bits, dwords, packed: false }
    }

    pub fn is_16_bit(self) -> bool {
        matches!(self.number, Number::Bits16 | Number::F16 | Number::Bf16)
    }

    /// Whether it fills half of a register.
    pub fn is_half(self) -> bool {
        self.is_16_bit() && !self.packed
    }

    fn parse(word: &str) -> Option<Type> {
        let (word, packed) = word.strip_suffix("x2").map_or((word, false), |word| (word, true));
        let (number, bits) = match word {
            "-" => (Number::Bits, 0),
            "b16" => (Number::Bits16, 16),
            "f16" => (Number::F16, 16),
            "bf16" => (Number::Bf16, 16),
            "f32" => (Number::F32, 32),
            "f64" => (Number::F64, 64),
            "i64" => (Number::I64, 64),
            _ => (Number::Bits, word.strip_prefix('b')?.parse::<u16>().ok()?),
        };
        Some(Type { number, dwords: (bits << u16::from(packed)).div_ceil(32) as u8, packed })
    }
}

#[derive(Debug)]
pub(crate) struct Opcode {
    pub encoding: Encoding,
    pub number: u16,
    /// What it does, which is its mnemonic on CDNA if it has one there.
    pub name: &'static str,
    /// The mnemonic, without a suffix for the form.
    pub spelling: &'static str,
    pub is_rdna: bool,
    pub dst: Type,
    pub src: [Type; 3],
    chips: &'static str,
    traits: u32,
}

impl Opcode {
    pub fn is(&self, what: Trait) -> bool {
        self.traits & 1 << what as u32 != 0
    }

    pub fn is_on(&self, chip: Chip) -> bool {
        self.is_rdna == chip.is_rdna() && (self.chips == "all" || self.chips.contains(chip.isa().opcodes))
    }

    /// The type of VCC, EXEC and other masks of lanes.
    #[inline(always)]
    pub fn mask(&self) -> Type {
        Type::bits(2 - u8::from(self.is_rdna))
    }

    pub fn all() -> &'static [Opcode] {
        static ALL: LazyLock<Vec<Opcode>> = LazyLock::new(|| rows().filter_map(Opcode::parse).collect());
        &ALL
    }

    pub fn find(chip: Chip, encoding: Encoding, number: u32) -> Option<&'static Opcode> {
        static INDEX: LazyLock<HashMap<(Encoding, u32), Vec<&'static Opcode>>> = LazyLock::new(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            for opcode in Opcode::all() {
                index.entry((opcode.encoding, opcode.number.into())).or_default().push(opcode);
            }
            index
        });
        INDEX.get(&(encoding, number))?.iter().copied().find(|opcode| opcode.is_on(chip))
    }

    fn parse((row, is_rdna): (&'static str, bool)) -> Option<Opcode> {
        let (row, meaning) = row.split_once('=').map_or((row, None), |(row, meaning)| (row, Some(meaning)));
        let mut words = row.split_whitespace();
        let (encoding, number) = (Encoding::parse(words.next()?)?, words.next()?.parse().ok()?);
        let (spelling, chips, dst) = (words.next()?, words.next()?, Type::parse(words.next()?)?);
        let mut src = [Type::default(); 3];
        for (slot, word) in src.iter_mut().zip(words.next()?.split(',')) {
            *slot = Type::parse(word)?;
        }
        let traits = words.try_fold(0, |traits, word| Some(traits | 1 << Trait::parse(word)? as u32))?;
        Some(Opcode { encoding, number, name: meaning.unwrap_or(spelling), spelling, is_rdna, dst, src, chips, traits })
    }
}

/// Each row, and whether it is RDNA's.
fn rows() -> impl Iterator<Item = (&'static str, bool)> {
    let tables = CDNA.map(|table| (table, false)).into_iter().chain(RDNA.map(|table| (table, true)));
    tables
        .flat_map(|(table, is_rdna)| table.lines().map(move |row| (row, is_rdna)))
        .filter(|row| !row.0.starts_with('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses() {
        assert_eq!(rows().find(|&row| Opcode::parse(row).is_none()), None);
    }
}
