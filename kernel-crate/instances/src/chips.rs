//! Sets of chips, chosen by what they can do.

use wavetile_kernel::Target;
use wavetile_kernel::chip::Matrix;

/// The constant list of the targets for which `$test` holds.
macro_rules! chips {
    (|$target:ident| $test:expr) => {{
        use wavetile_kernel::Target;
        const FOUND: &([Target; Target::all().len()], usize) = &{
            let (mut found, mut count, mut rest) = ([Target::CURRENT; _], 0, Target::all());
            while let &[$target, ref others @ ..] = rest {
                found[count] = $target;
                (count, rest) = (count + $test as usize, others);
            }
            (found, count)
        };
        FOUND.0.split_at(FOUND.1).0
    }};
}

pub(crate) use chips;

pub const fn has_mfma(target: Target) -> bool {
    matches!(target.facts().matrix, Matrix::Mfma)
}

pub const ALL: &[Target] = Target::all();
pub const MFMA: &[Target] = chips!(|it| has_mfma(it));
pub const WMMA: &[Target] = chips!(|it| it.facts().has_wmma());
pub const NO_WMMA: &[Target] = chips!(|it| !it.facts().has_wmma());
pub const AMD: &[Target] = chips!(|it| it.is_amd());
/// The chips with waves of 32, in which a lane has twice as much of a tile.
pub const NARROW: &[Target] = chips!(|it| it.wave_size() == 32);
pub const MMA_SYNC: &[Target] = chips!(|it| matches!(it.facts().matrix, Matrix::MmaSync));
pub const MICROSCALING: &[Target] = chips!(|it| it.facts().has_microscaling);
pub const HOPPER: &[Target] = chips!(|it| it.facts().has_copy_engine);
/// The largest tiles load straight into LDS where they can, and else by waves that take turns, if the registers allow.
pub const DIRECT: &[Target] = chips!(|it| has_mfma(it) && it.facts().loads_into_lds);
pub const TURNS: &[Target] = chips!(|it| has_mfma(it) && !it.facts().loads_into_lds && !it.facts().sums_in_agprs);
pub const FEW_REGISTERS: &[Target] = chips!(|it| it.facts().sums_in_agprs);
/// The chips that take a prepared B in blocks, and those of them that stage through registers.
pub const LEAN: &[Target] = chips!(|it| it.facts().has_scopes);
pub const LEAN_TURNS: &[Target] = chips!(|it| it.facts().has_scopes && !it.facts().loads_into_lds);
