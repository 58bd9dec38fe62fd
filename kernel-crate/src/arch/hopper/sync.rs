//! Clusters, barriers in LDS, and the order of launches.

macro_rules! special_registers {
    ($($name:ident $register:literal;)*) => {$(
        #[inline]
        pub fn $name() -> u32 {
            let value;
            // SAFETY: it reads a register.
            unsafe { ptx!(concat!("mov.u32 {}, %", $register, ";"), out(reg32) value, options(pure, nomem),) };
            value
        }
    )*};
}

special_registers! {
    cluster_id "clusterid.x";
    cluster_count "nclusterid.x";
    cluster_rank "cluster_ctarank";
    cluster_size "cluster_nctarank";
}

/// The same value, but the optimiser computes nothing from it ahead of here, where it would wait in registers.
#[inline]
pub fn pinned(mut value: u32) -> u32 {
    // SAFETY: no instruction.
    unsafe { ptx!("// {}", inout(reg32) value, options(nomem),) };
    value
}

/// True in one lane of a whole wave, which `ptxas` then knows to run alone.
#[inline]
pub fn elect() -> bool {
    let chosen: u32;
    // SAFETY: it touches no memory.
    unsafe { ptx!("{{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 {}, 1, 0, p; }}", out(reg32) chosen,) };
    chosen != 0
}

/// Waits for every thread of the cluster. It orders only the making of barriers, since a fence costs more than it does.
#[inline]
pub fn sync_cluster() {
    signal_cluster();
    wait_for_cluster();
}

/// The first half of [`sync_cluster`].
#[inline]
pub fn signal_cluster() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("barrier.cluster.arrive.relaxed;",) }
}

#[inline]
pub fn wait_for_cluster() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("barrier.cluster.wait;",) }
}

/// Waits until another warpgroup has called [`signal_warpgroup`].
#[inline]
pub fn wait_for_warpgroup() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("bar.sync 1, 256;",) }
}

#[inline]
pub fn signal_warpgroup() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("bar.arrive 1, 256;",) }
}

/// Waits until the other of two warpgroups has passed the turn to number `own`, which is 0 or 1.
#[inline]
pub fn wait_for_turn(own: u32) {
    // SAFETY: it touches no memory.
    unsafe { ptx!("bar.sync {}, 256;", in(reg32) 2 + own,) }
}

#[inline]
pub fn pass_turn(own: u32) {
    // SAFETY: it touches no memory.
    unsafe { ptx!("bar.arrive {}, 256;", in(reg32) 3 - own,) }
}

/// Waits until the kernels before this one have ended, and their writes can be seen.
#[inline]
pub fn wait_for_earlier_kernels() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("griddepcontrol.wait;",) }
}

#[inline]
pub fn let_next_kernel_start() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("griddepcontrol.launch_dependents;",) }
}

/// Gives back this warpgroup's registers beyond `COUNT` a thread.
#[inline]
pub fn shed_registers<const COUNT: u32>() {
    // SAFETY: `ptxas` fits the code that follows into them.
    unsafe { ptx!("setmaxnreg.dec.sync.aligned.u32 {};", const COUNT,) }
}

/// Waits until this warpgroup has `COUNT` registers a thread.
#[inline]
pub fn claim_registers<const COUNT: u32>() {
    // SAFETY: it touches no memory.
    unsafe { ptx!("setmaxnreg.inc.sync.aligned.u32 {};", const COUNT,) }
}

/// The address within the cluster of `address` in workgroup number `rank`.
#[inline]
pub fn in_workgroup(address: u32, rank: u32) -> u32 {
    let theirs;
    // SAFETY: arithmetic on registers.
    unsafe {
        ptx!("mapa.shared::cluster.u32 {}, {}, {};", out(reg32) theirs, in(reg32) address, in(reg32) rank, options(pure, nomem),)
    };
    theirs
}

/// Makes a barrier whose phases each take `arrivals`, for the cluster and the copy engine to use after a barrier.
///
/// # Safety
/// `barrier` is 8 aligned bytes of this workgroup's LDS that nothing else uses.
#[inline]
pub unsafe fn make_barrier(barrier: u32, arrivals: u32) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "mbarrier.init.shared::cta.b64 [{}], {}; fence.mbarrier_init.release.cluster;",
            in(reg32) barrier, in(reg32) arrivals,
        )
    }
}

/// # Safety
/// `barrier` is one, in a workgroup of the cluster that has not ended.
#[inline]
pub unsafe fn arrive(barrier: u32) {
    // SAFETY: the caller's contract.
    unsafe { ptx!("mbarrier.arrive.shared::cluster.b64 _, [{}];", in(reg32) barrier,) }
}

/// Arrives, and keeps the phase open until `bytes` more have been written on its account.
///
/// # Safety
/// `barrier` is one, in this workgroup.
#[inline]
pub unsafe fn arrive_expecting(barrier: u32, bytes: u32) {
    // SAFETY: the caller's contract.
    unsafe { ptx!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", in(reg32) barrier, in(reg32) bytes,) }
}

/// Waits for the end of the latest phase of this `parity`. A new barrier has just ended an odd one.
///
/// # Safety
/// `barrier` is one, in this workgroup.
#[inline]
#[allow(named_asm_labels, reason = "in PTX, braces make a label local")]
pub unsafe fn wait_for_phase(barrier: u32, parity: u32) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "{{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {}; @!p bra AGAIN; }}",
            in(reg32) barrier, in(reg32) parity,
        )
    }
}

/// Whether [`wait_for_phase`] would return at once.
///
/// # Safety
/// As that.
#[inline]
pub unsafe fn has_ended_phase(barrier: u32, parity: u32) -> bool {
    let ended: u32;
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "{{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [{1}], {2}; vote.sync.all.pred p, p, 0xffffffff; selp.u32 {0}, 1, 0, p; }}",
            out(reg32) ended, in(reg32) barrier, in(reg32) parity,
        )
    };
    ended != 0
}

/// Writes 16 bytes to a workgroup of the cluster, on the account of its `barrier`.
///
/// # Safety
/// `to` is 16 aligned bytes of the LDS of that workgroup, which waits for them.
#[inline]
pub unsafe fn send(values: [f32; 4], to: u32, barrier: u32) {
    // SAFETY: the caller's contract.
    unsafe {
        ptx!(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [{}], {{{}, {}, {}, {}}}, [{}];",
            in(reg32) to, in(reg32) values[0], in(reg32) values[1], in(reg32) values[2], in(reg32) values[3],
            in(reg32) barrier,
        )
    }
}
