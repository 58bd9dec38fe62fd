//! The chips that the emulator knows, one row each. It is a witness of the language, so it keeps a table of its own.

use serde::{Serialize, Serializer};
use std::fmt;

/// Chips whose instructions are encoded alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Cdna,
    Gfx11,
    Gfx12,
}

/// What tells one chip's instructions and compute units from another's.
pub(crate) struct Isa {
    name: &'static str,
    /// The machines of the ELF files that it runs.
    machines: &'static [u32],
    pub family: Family,
    /// The target whose code objects it runs besides its own.
    generic: Option<Chip>,
    /// The word that marks its rows in the opcode tables.
    pub opcodes: &'static str,
    lds_bytes: u32,
    /// LDS is allocated in multiples of this.
    pub lds_granule: u32,
    pub lds_banks: u32,
    pub cache_line_bytes: u64,
    /// The vector registers of a SIMD, and the multiple in which a wave gets them.
    pub vgpr_file: (u32, u32),
    pub waves_per_simd: u32,
    /// AGPRs lie in the VGPRs' file, memory instructions reach them, and matrix instructions sum in either.
    pub unified_registers: bool,
    /// A thread's three ids share v0.
    pub packed_thread_ids: bool,
    pub has_scc_bit: bool,
    /// The cache bits name a scope, and flat loads into LDS have opcodes in place of a bit.
    pub has_scopes: bool,
    /// All workgroups have one L2 cache, so a release is no more than having no store in flight.
    pub shares_cache: bool,
    /// It has the hardware registers for the die's id and for counter snapshots.
    pub has_xcc_id: bool,
    /// A buffer's range check counts the scalar offset.
    pub checks_scalar_offset: bool,
    /// Matrix instructions read subnormal f16 and bf16 as zero.
    pub flushes_16_bit: bool,
    /// Those on f64 take the modifiers that move lanes as negations.
    pub negates_f64: bool,
    pub ocp_fp8: bool,
    pub has_scaled_matrix: bool,
    /// Its column in the checker's table of wait states, which is for CDNA alone.
    pub wait_states: usize,
    /// Matrix instructions on one block of a narrow type take half the passes.
    pub has_quick_products: bool,
    /// `v_pk_fma_f32` with `op_sel:[0,1,0]` at times loses its low product (ROCm/rocMLIR#2459).
    pub has_packed_fma_erratum: bool,
}

macro_rules! chips {
    ($($(#[$doc:meta])* $chip:ident $row:tt)*) => {
        /// An AMD architecture.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Chip {
            $($(#[$doc])* $chip,)*
        }

        $(#[allow(non_upper_case_globals)]
        const $chip: Isa = Isa $row;)*

        const ROWS: &[Isa] = &[$($chip),*];
        const CHIPS: &[Chip] = &[$(Chip::$chip),*];
    };
}

// New rows go last, since programs hold the discriminants.
chips! {
    /// CDNA 1: MI100.
    Gfx908 {
        name: "gfx908", machines: &[0x30], opcodes: "908", family: Family::Cdna, generic: None,
        vgpr_file: (256, 4), waves_per_simd: 10, shares_cache: true,
        lds_bytes: 64 << 10, lds_granule: 512, lds_banks: 32, cache_line_bytes: 64,
        unified_registers: false, packed_thread_ids: false, has_scc_bit: false, has_scopes: false, has_xcc_id: false,
        checks_scalar_offset: false, flushes_16_bit: false, negates_f64: false, ocp_fp8: false, has_scaled_matrix: false,
        wait_states: 0, has_quick_products: false, has_packed_fma_erratum: false,
    }
    /// CDNA 2: MI200 series.
    Gfx90a {
        name: "gfx90a", machines: &[0x3f], opcodes: "90a", wait_states: 1, vgpr_file: (512, 8), waves_per_simd: 8,
        unified_registers: true, packed_thread_ids: true, has_scc_bit: true, flushes_16_bit: true, ..Gfx908
    }
    /// CDNA 3: MI300 series.
    Gfx942 {
        // The second machine is gfx9-4-generic, which is what gfx942 and gfx950 share.
        name: "gfx942", machines: &[0x4c, 0x5f], opcodes: "942", cache_line_bytes: 128, wait_states: 2, has_quick_products: true,
        has_scopes: true, has_xcc_id: true, checks_scalar_offset: true, flushes_16_bit: false, negates_f64: true,
        shares_cache: false, ..Gfx90a
    }
    /// CDNA 4: MI350 series.
    Gfx950 {
        name: "gfx950", machines: &[0x4f], opcodes: "950", wait_states: 3, has_packed_fma_erratum: true,
        lds_bytes: 160 << 10, lds_granule: 1280, lds_banks: 64, ocp_fp8: true, has_scaled_matrix: true, ..Gfx942
    }
    /// What RDNA 3 and RDNA 3.5 have in common.
    Gfx11Generic {
        name: "gfx11-generic", machines: &[0x54], opcodes: "110", family: Family::Gfx11,
        generic: Some(Chip::Gfx11Generic), cache_line_bytes: 128, vgpr_file: (1024, 16), waves_per_simd: 16,
        lds_granule: 1024, packed_thread_ids: true, checks_scalar_offset: true, ..Gfx908
    }
    /// RDNA 3: Radeon RX 7900.
    Gfx1100 { name: "gfx1100", machines: &[0x41], vgpr_file: (1536, 24), ..Gfx11Generic }
    /// RDNA 3: Radeon RX 7700 and 7800.
    Gfx1101 { name: "gfx1101", machines: &[0x46], ..Gfx1100 }
    /// RDNA 3: Radeon RX 7600.
    Gfx1102 { name: "gfx1102", machines: &[0x47], ..Gfx11Generic }
    /// RDNA 3: Radeon 780M.
    Gfx1103 { name: "gfx1103", machines: &[0x44], ..Gfx11Generic }
    /// RDNA 3.5: Radeon 890M.
    Gfx1150 { name: "gfx1150", machines: &[0x43], opcodes: "115", ..Gfx11Generic }
    /// RDNA 3.5: Radeon 8060S.
    Gfx1151 { name: "gfx1151", machines: &[0x4a], vgpr_file: (1536, 24), ..Gfx1150 }
    /// RDNA 3.5: Radeon 860M.
    Gfx1152 { name: "gfx1152", machines: &[0x55], ..Gfx1150 }
    /// RDNA 3.5.
    Gfx1153 { name: "gfx1153", machines: &[0x58], ..Gfx1150 }
    /// What the chips of RDNA 4 have in common.
    Gfx12Generic {
        name: "gfx12-generic", machines: &[0x59], opcodes: "120", family: Family::Gfx12,
        generic: Some(Chip::Gfx12Generic), has_scopes: true, ocp_fp8: true, ..Gfx1100
    }
    /// RDNA 4: Radeon RX 9060.
    Gfx1200 { name: "gfx1200", machines: &[0x48], ..Gfx12Generic }
    /// RDNA 4: Radeon RX 9070.
    Gfx1201 { name: "gfx1201", machines: &[0x4e], ..Gfx12Generic }
}

impl Chip {
    /// The first four chips, oldest first.
    #[deprecated(note = "this never grows; use `Chip::all()`")]
    pub const ALL: [Chip; 4] = *CHIPS.first_chunk().unwrap();

    /// Every chip, in the order of their discriminants. Later versions add to the end.
    pub const fn all() -> &'static [Chip] {
        CHIPS
    }

    pub(crate) const fn isa(self) -> &'static Isa {
        &ROWS[self as usize]
    }

    /// LLVM's name for the chip, such as `gfx942`.
    pub const fn name(self) -> &'static str {
        self.isa().name
    }

    /// The chip with this [name](Chip::name).
    pub fn from_name(name: &str) -> Option<Chip> {
        CHIPS.iter().copied().find(|chip| chip.name() == name)
    }

    /// Whether it runs a code object that was built for `built_for`: itself, or the generic target that covers it.
    ///
    /// ```
    /// use wavetile_emulator::Chip;
    ///
    /// assert!(Chip::Gfx1151.runs(Chip::Gfx11Generic));
    /// assert!(!Chip::Gfx1151.runs(Chip::Gfx1100) && !Chip::Gfx1201.runs(Chip::Gfx11Generic));
    /// ```
    pub fn runs(self, built_for: Chip) -> bool {
        self == built_for || self.isa().generic == Some(built_for)
    }

    /// The lanes of a wave.
    pub const fn wave_size(self) -> u32 {
        if self.is_rdna() { 32 } else { 64 }
    }

    /// How far gfx11's WMMA may be from the exact sum of `products` products of f16 or bf16, as a share of the sum of
    /// their magnitudes and the accumulator's. Its adder is inexact even where f32 holds every partial sum. A subnormal
    /// f16 counts as the least normal one, and subnormals of bf16 and f32 are flushed.
    ///
    /// It is zero on every other chip, where only the rounding to f32 makes an error.
    pub fn wmma_error_bound(self, products: u64) -> f64 {
        // A step adds two products. Each is off by 2^-24 of the larger, and so is a third term; the sum so far is off
        // by 3/4 of 2^-24 of itself, and is then rounded.
        match self.family() {
            Family::Gfx11 => ((products as f64 + 4.0) / f64::from(1 << 24)).exp_m1(),
            Family::Cdna | Family::Gfx12 => 0.0,
        }
    }

    pub(crate) const fn family(self) -> Family {
        self.isa().family
    }

    pub(crate) const fn is_rdna(self) -> bool {
        !matches!(self.family(), Family::Cdna)
    }

    /// The most LDS that a workgroup can have, which is that of one compute unit.
    pub const fn lds_bytes(self) -> u32 {
        self.isa().lds_bytes
    }

    pub(crate) fn from_elf_flags(flags: u32) -> Result<Chip, String> {
        let machine = flags & 0xff;
        CHIPS.iter().copied().find(|chip| chip.isa().machines.contains(&machine)).ok_or_else(|| {
            let names: Vec<_> = CHIPS.iter().map(|chip| chip.name()).collect();
            let last = names.len() - 1;
            format!("its chip ({machine:#x}) is not {} or {}", names[..last].join(", "), names[last])
        })
    }
}

impl Serialize for Chip {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit_variant("Chip", *self as u32, self.name())
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
