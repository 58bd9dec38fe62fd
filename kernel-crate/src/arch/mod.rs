//! Single instructions, per GPU family.

use crate::Target;

pub(crate) const TARGET: Target = cfg_select! {
    wavetile_target = "gfx908" => { Target::Gfx908 }
    wavetile_target = "gfx90a" => { Target::Gfx90a }
    wavetile_target = "gfx950" => { Target::Gfx950 }
    wavetile_target = "sm_90" => { Target::Sm90 }
    _ => { Target::Gfx942 }
};
