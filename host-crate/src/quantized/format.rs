//! The formats of quantised matrices, and what a layer does to its activations.

/// How a matrix of N x K is compressed. Each element is a code times a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// OCP e4m3, with an f32 scale for each block of 128x128.
    Fp8Block,
    /// OCP e4m3, with an f32 scale for each row.
    Fp8Channel,
    /// i8, with an f32 scale for each row.
    Int8Channel,
    /// e2m1, with a power of two for each 32 of K.
    Mxfp4,
    /// OCP e4m3, with a power of two for each 32 of K.
    Mxfp8,
    /// 0 to 15 less a zero point, with that and a scale for each group of K.
    Int4,
}

impl Format {
    /// Every format.
    pub const fn all() -> &'static [Format] {
        use Format::*;
        &[Fp8Block, Fp8Channel, Int8Channel, Mxfp4, Mxfp8, Int4]
    }

    /// Its name in shapes files, on the command line and in Python.
    pub const fn name(self) -> &'static str {
        ["fp8_block", "fp8_channel", "int8_channel", "mxfp4", "mxfp8", "int4"][self as usize]
    }

    /// The format of this [`name`](Self::name), in any letter case.
    pub fn from_name(name: &str) -> Option<Format> {
        Self::all().iter().copied().find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// The bits in a code.
    pub(crate) const fn bits(self) -> usize {
        if matches!(self, Format::Mxfp4 | Format::Int4) { 4 } else { 8 }
    }

    /// What a layer does unless its checkpoint says otherwise.
    pub(crate) const fn usual_activations(self) -> Activations {
        match self {
            Format::Fp8Block | Format::Fp8Channel | Format::Int8Channel => Activations::Dynamic,
            Format::Mxfp4 | Format::Mxfp8 | Format::Int4 => Activations::Unchanged,
        }
    }
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// What a layer does to its 16-bit activations before it multiplies them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activations {
    /// Nothing. It is for int4 and the MX formats.
    Unchanged,
    /// They take the weights' codes, with scales from their largest magnitudes: for each token, and in `fp8_block` and
    /// the MX formats for each block of its K. It is not for int4.
    Dynamic,
    /// As `Dynamic` in `fp8_block`, with each scale rounded up to a power of two.
    PowersOfTwo,
    /// They take the weights' codes with this one scale. It is for the formats of 8 bits that are not MX.
    Static(f32),
}

impl Activations {
    pub(super) fn in_words(self) -> &'static str {
        match self {
            Activations::Unchanged => "unchanged",
            Activations::Dynamic => "dynamic",
            Activations::PowersOfTwo => "scaled by powers of two (ue8m0)",
            Activations::Static(_) => "scaled statically",
        }
    }

    /// What serves weights that ask for this, and others beside them that ask for `other`.
    pub(super) fn shared_with(self, other: Activations) -> crate::Result<Activations> {
        if let (Activations::Static(own), Activations::Static(other)) = (self, other) {
            return Ok(Activations::Static(own.max(other)));
        }
        let [own, others] = [self, other].map(Activations::in_words);
        crate::error::require!(
            self == other,
            "some of the weights take activations that are {own}, and others {others}"
        );
        Ok(self)
    }
}
