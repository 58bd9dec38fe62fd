//! The copy engine (TMA), which moves boxes of a three-dimensional tensor. Positions are innermost axis first.

use crate::{DType, Element};

/// Starts fetching a tensor map, which the first copy would otherwise wait for.
#[inline]
pub fn prefetch_map(map: *const u8) {
    // SAFETY: a prefetch changes nothing that a program can see.
    unsafe { ptx!("prefetch.tensormap [{}];", in(reg64) map,) }
}

/// Starts bringing a box into L2.
///
/// # Safety
/// `map` describes memory of this GPU.
#[inline]
pub unsafe fn prefetch_box(map: *const u8, at: [u32; 3]) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "cp.async.bulk.prefetch.tensor.3d.L2.global [{}, {{{}, {}, {}}}];",
            in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2],
        )
    }
}

/// Starts loading a box to `to` on the account of `barrier`, in each workgroup of the cluster that has its bit in
/// `ranks`, or with 0 in this one.
///
/// # Safety
/// `map` describes memory of this GPU. In each of those workgroups `barrier` is one, and `to` has room for the box.
#[inline]
pub unsafe fn load_box(map: *const u8, at: [u32; 3], to: u32, barrier: u32, ranks: u32, policy: u64) {
    macro_rules! load {
        ($multicast:literal, $mask:literal, $($operand:tt)*) => {
            // SAFETY: the caller's contract.
            unsafe {
                ptx!(
                    concat!(
                        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes", $multicast,
                        ".L2::cache_hint [{}], [{}, {{{}, {}, {}}}], [{}], ", $mask, "{};"
                    ),
                    in(reg32) to, in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) barrier,
                    $($operand)* in(reg64) policy,
                )
            }
        };
    }
    if ranks != 0 { load!(".multicast::cluster", "{}, ", in(reg16) ranks as u16,) } else { load!("", "",) }
}

/// Starts loading `bytes` of global memory to `to`, on the account of `barrier`.
///
/// # Safety
/// `barrier` is one. Both places have those bytes, which like them are a multiple of 16.
#[inline]
pub unsafe fn load_bytes(from: u64, bytes: u32, to: u32, barrier: u32) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{}], [{}], {}, [{}];",
            in(reg32) to, in(reg64) from, in(reg32) bytes, in(reg32) barrier,
        )
    }
}

/// If they are `wanted`, starts loading `BYTES` to `to`: those at `from` if they are `present`, and else zeros. This is
/// the thread's own copy, and not the engine's.
///
/// # Safety
/// `BYTES` is 4 or 16. Both places are aligned to it, `to` has room, and `from` has them if they are present.
#[inline]
pub unsafe fn load_piece<const BYTES: u32>(wanted: bool, from: u64, present: bool, to: u32) {
    macro_rules! load {
        ($caching:literal) => {
            // SAFETY: the caller's contract.
            unsafe {
                ptx!(
                    "{{ .reg .pred p, zeros; setp.ne.u32 p, {}, 0; setp.eq.u32 zeros, {}, 0;",
                    concat!("@p cp.async.", $caching, " [{}], [{}], {}, zeros; }}"),
                    in(reg32) u32::from(wanted), in(reg32) u32::from(present),
                    in(reg32) to, in(reg64) from, const BYTES,
                )
            }
        };
    }
    if const { BYTES == 16 } { load!("cg.shared.global.L2::128B") } else { load!("ca.shared.global") }
}

/// Arrives once the pieces that this thread has asked for have landed.
///
/// # Safety
/// `barrier` is one, in this workgroup.
#[inline]
pub unsafe fn arrive_after_pieces(barrier: u32) {
    // SAFETY: the caller's contract.
    unsafe { ptx!("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{}];", in(reg32) barrier,) }
}

#[inline]
pub fn wait_for_pieces() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("cp.async.wait_all;",) }
}

/// Starts storing the box at `from`, and drops what lies outside the tensor.
///
/// # Safety
/// `map` describes writable memory of this GPU, and `from` holds a box until [`wait_for_stores`] says that its
/// [group](close_stores) has left.
#[inline]
pub unsafe fn store_box(map: *const u8, at: [u32; 3], from: u32, policy: u64) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint [{}, {{{}, {}, {}}}], [{}], {};",
            in(reg64) map, in(reg32) at[0], in(reg32) at[1], in(reg32) at[2], in(reg32) from, in(reg64) policy,
        )
    }
}

/// Makes a group of this thread's stores since the last one. It takes as long as a store does.
#[inline]
pub fn close_stores() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("cp.async.bulk.commit_group;",) }
}

/// Waits until all but the latest `PENDING` of this thread's groups have left LDS.
#[inline]
pub fn wait_for_stores<const PENDING: u32>() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("cp.async.bulk.wait_group.read {};", const PENDING,) }
}

/// Puts this thread's earlier reads and writes of LDS before what the copy engine does next.
#[inline]
pub fn show_to_copies() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("fence.proxy.async.shared::cta;",) }
}

/// `stmatrix`: each lane names a 16-byte line of one of four 8x8 blocks, and gives four bytes of each block.
///
/// # Safety
/// `to` is 16 aligned bytes of LDS, and every lane is active.
#[inline]
pub unsafe fn write_block(words: [u32; 4], to: u32, transposed: bool) {
    macro_rules! write {
        ($form:literal) => {
            // SAFETY: the caller's contract.
            unsafe {
                ptx!(
                    concat!("stmatrix.sync.aligned.m8n8.x4", $form, ".shared.b16 [{}], {{{}, {}, {}, {}}};"),
                    in(reg32) to, in(reg32) words[0], in(reg32) words[1], in(reg32) words[2], in(reg32) words[3],
                )
            }
        };
    }
    if transposed { write!(".trans") } else { write!("") }
}

/// The reverse of [`write_block`].
///
/// # Safety
/// As that, for `from`.
#[inline]
pub unsafe fn read_block(from: u32, transposed: bool) -> [u32; 4] {
    let mut words = [0; 4];
    macro_rules! read {
        ($form:literal) => {
            // SAFETY: the caller's contract.
            unsafe {
                ptx!(
                    concat!("ldmatrix.sync.aligned.m8n8.x4", $form, ".shared.b16 {{{}, {}, {}, {}}}, [{}];"),
                    out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3], in(reg32) from,
                )
            }
        };
    }
    if transposed {
        read!(".trans")
    } else {
        read!("")
    }
    words
}

/// Two neighbours rounded to `T`, which is f16 or bf16, in one register.
#[inline]
pub fn round_pair<T: Element>(first: f32, second: f32) -> u32 {
    macro_rules! round {
        ($pair:literal) => {{
            let word;
            // SAFETY: arithmetic on registers.
            unsafe {
                ptx!(
                    concat!("cvt.rn.", $pair, ".f32 {}, {}, {};"),
                    out(reg32) word, in(reg32) second, in(reg32) first, options(pure, nomem),
                )
            };
            word
        }};
    }
    if const { T::DTYPE.is(DType::F16) } { round!("f16x2") } else { round!("bf16x2") }
}

/// Stores `words` if they are `wanted`, with no branch.
///
/// # Safety
/// If so, `to` is 16 aligned, writable bytes of global memory.
#[inline]
pub unsafe fn store_line(wanted: bool, to: u64, words: [u32; 4]) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p st.global.v4.b32 [{}], {{{}, {}, {}, {}}}; }}",
            in(reg32) u32::from(wanted), in(reg64) to,
            in(reg32) words[0], in(reg32) words[1], in(reg32) words[2], in(reg32) words[3],
        )
    }
}
