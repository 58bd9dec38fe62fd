//! A kernel that shows its values, and that one input makes fail.

use wavetile_kernel::prelude::*;

distribution! {
    Block: [3, 4] = Map::coalesced(3, 4, 1, 2);
}

/// Looks at the corner of `x`.
#[kernel(waves = 2)]
pub fn look(wg: Workgroup, x: View<f32>) {
    let corner = x.window::<Block>([0, 0]).load();
    show!(x.shape(), wg.wave(), corner * 0.5);
    assert!(x.get([0, 0]) != Some(13.0));
}
