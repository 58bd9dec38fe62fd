//! The prebuilt kernels of each family.

use std::collections::HashMap;
use std::sync::LazyLock;

use wavetile_instances::quantized::{Family, instances};

use crate::Target;
use crate::gemm::Instance;

static FAMILIES: LazyLock<HashMap<(Target, Family), Vec<Instance>>> = LazyLock::new(|| {
    let mut families = HashMap::<_, Vec<_>>::new();
    for &target in Target::all() {
        instances(target).for_each(|(family, it)| families.entry((target, family)).or_default().push(Instance(it)));
    }
    families
});

/// Those for `target`, whether or not this build holds their code.
pub(super) fn of(target: Target, family: Family) -> &'static [Instance] {
    FAMILIES.get(&(target, family)).map_or(&[], Vec::as_slice)
}

/// Those of every family.
#[cfg(feature = "cli")]
pub(crate) fn known(target: Target) -> Vec<&'static Instance> {
    let mut all: Vec<_> = FAMILIES.iter().filter(|(key, _)| key.0 == target).flat_map(|(_, family)| family).collect();
    all.sort_by_key(|instance| instance.name());
    all
}
