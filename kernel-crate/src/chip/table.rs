// One row for each chip. New rows go last, since programs hold the discriminants.
//
// This file is included twice: by `target.rs`, and through a link by the builder, which reads the start of each row.
// `vendor`, `llvm`, `version`, `sums_in_agprs` and `llvm_features` therefore stand in every row; the rest may come
// from another's.
// `version` is the `gfx_target_version` of AMD's driver, or CUDA's compute capability. A row that serves several chips
// has none, and they follow as its members.

chips! {
    /// AMD Instinct MI100.
    Gfx908 {
        name: "gfx908", vendor: Amd, llvm: "gfx908", version: "90008", sums_in_agprs: true, llvm_features: "",
        encoding: Cdna, wave_size: 64, lds_bytes: 64 << 10, bank_bytes: 128, loads_into_lds: false, block_read: None,
        has_dpp: true, swaps_rows_of_lanes: false, rounds_to_bf16: false, has_microscaling: false, has_scopes: false,
        matrix: Mfma, products: &[product(F16, 8, 1.0), product(Bf16, 4, 0.5), product(F32, 4, 0.25), product(I8, 4, 1.0)],
        fnuz: true, short_fp8_sums: false, has_copy_engine: false, inexact_sums: false,
        joined_cus: 1, dies: 1, most_cus_on_a_die: 120,
        card: Card { name: "MI100", compute_units: 120, memory_gib: 32, l2_mib: 8, last_cache_mib: 0, f32_share: None },
        rates: Rates {
            products: 512.0, lds_bytes: 128.0, l2_bytes: 32.0, memory_bytes: 6.5, accumulators: 49152.0,
            latency: 1500.0, launch: 4000.0, is_measured: false,
        },
    }
    /// AMD Instinct MI200 series.
    Gfx90a {
        name: "gfx90a", vendor: Amd, llvm: "gfx90a", version: "90010", sums_in_agprs: false, llvm_features: "",
        products: &[
            product(F16, 8, 1.0), product(Bf16, 8, 1.0), product(F32, 4, 0.25), product(I8, 4, 1.0), product(F64, 8, 0.25),
        ],
        most_cus_on_a_die: 110,
        card: Card { name: "MI250X", compute_units: 110, memory_gib: 64, ..Gfx908.card },
        rates: Rates { memory_bytes: 8.5, ..Gfx908.rates },
        ..Gfx908
    }
    /// AMD Instinct MI300 series.
    Gfx942 {
        name: "gfx942", vendor: Amd, llvm: "gfx942", version: "90402", sums_in_agprs: false, llvm_features: "",
        products: &[
            product(F16, 8, 1.0), product(Bf16, 8, 1.0), product(F32, 4, 0.125), product(I8, 8, 2.0),
            product(E4m3Fnuz, 8, 2.0), product(E5m2Fnuz, 8, 2.0), product(F64, 8, 0.125),
        ],
        has_scopes: true, dies: 8, most_cus_on_a_die: 38,
        card: Card { name: "MI300X", compute_units: 304, memory_gib: 192, l2_mib: 4, last_cache_mib: 256, f32_share: None },
        rates: Rates { products: 1024.0, memory_bytes: 8.3, ..Gfx90a.rates },
        ..Gfx90a
    }
    /// AMD Instinct MI350 series.
    Gfx950 {
        name: "gfx950", vendor: Amd, llvm: "gfx950", version: "90500", sums_in_agprs: false,
        // `v_pk_fma_f32` with `op_sel:[0,1,0]` at times loses its low product (ROCm/rocMLIR#2459).
        llvm_features: "-packed-fp32-ops",
        lds_bytes: 160 << 10, bank_bytes: 256, loads_into_lds: true, block_read: Some(Transposing),
        swaps_rows_of_lanes: true, rounds_to_bf16: true, has_microscaling: true,
        products: &[
            product(F16, 16, 1.0), product(Bf16, 16, 1.0), product(F32, 4, 0.0625), product(I8, 16, 2.0),
            product(E4m3, 32, 2.0), product(E5m2, 32, 2.0), product(F64, 8, 0.03125),
        ],
        // Inferred from the errors that AMD's own tests allow (ROCm/rocm-libraries#11115), and not measured.
        fnuz: false, short_fp8_sums: true,
        card: Card { name: "MI355X", compute_units: 256, memory_gib: 288, ..Gfx942.card },
        rates: Rates { products: 2048.0, lds_bytes: 256.0, l2_bytes: 48.0, memory_bytes: 13.0, ..Gfx942.rates },
        ..Gfx942
    }
    /// NVIDIA Hopper.
    Sm90 {
        name: "sm_90", vendor: Nvidia, llvm: "sm_90a", version: "9.0", sums_in_agprs: false, llvm_features: "+ptx84",
        encoding: Ptx, wave_size: 32, lds_bytes: 227 << 10, bank_bytes: 128, loads_into_lds: true, block_read: Some(Matrices),
        has_dpp: false, swaps_rows_of_lanes: false, rounds_to_bf16: true, has_microscaling: false, has_scopes: false,
        matrix: MmaSync,
        products: &[
            product(F16, 16, 1.0), product(Bf16, 16, 1.0), product(F32, 16, 0.0625), product(I8, 16, 2.0),
            product(E4m3, 16, 2.0), product(E5m2, 16, 2.0), product(F64, 16, 0.0625),
        ],
        fnuz: false, short_fp8_sums: true, has_copy_engine: true, inexact_sums: false,
        joined_cus: 1, dies: 1, most_cus_on_a_die: 132,
        card: Card {
            name: "H100", compute_units: 132, memory_gib: 80, l2_mib: 50, last_cache_mib: 0, f32_share: Some(67.0 / 989.4),
        },
        rates: Rates {
            products: 1300.0, lds_bytes: 128.0, l2_bytes: 32.0, memory_bytes: 13.0, accumulators: 49152.0,
            latency: 1200.0, launch: 4500.0, is_measured: true,
        },
    }
    /// AMD Radeon RX 7000 series and Ryzen AI: gfx1100 to gfx1103, and gfx1150 to gfx1153.
    Gfx11 {
        name: "gfx11-generic", vendor: Amd, llvm: "gfx11-generic", version: "", sums_in_agprs: false,
        llvm_features: "+wavefrontsize32",
        encoding: Rdna3, wave_size: 32, matrix: Wmma { copies: true },
        // The vector unit multiplies f32.
        products: &[product(F16, 32, 1.0), product(Bf16, 32, 1.0), product(F32, 16, 0.5), product(I8, 16, 1.0)],
        fnuz: false, inexact_sums: true, joined_cus: 2, most_cus_on_a_die: 96,
        card: card("Radeon RX 7900 XTX", 96, 24, [6, 96]),
        rates: Rates { products: 256.0, l2_bytes: 24.0, accumulators: 40960.0, ..Gfx908.rates },
        ..Gfx908
    }
    /// AMD Radeon RX 9000 series: gfx1200 and gfx1201.
    Gfx12 {
        name: "gfx12-generic", vendor: Amd, llvm: "gfx12-generic", version: "", sums_in_agprs: false,
        llvm_features: "+wavefrontsize32",
        encoding: Rdna4, matrix: Wmma { copies: false },
        products: &[
            product(F16, 16, 1.0), product(Bf16, 16, 1.0), product(F32, 16, 0.25), product(I8, 8, 2.0),
            product(E4m3, 8, 2.0), product(E5m2, 8, 2.0),
        ],
        inexact_sums: false,
        card: card("Radeon RX 9070 XT", 64, 16, [8, 64]),
        rates: Rates { products: 512.0, accumulators: 61440.0, ..Gfx11.rates },
        ..Gfx11
    }
}

// A member has its name, its driver's version, its card, and that card's memory in GB/s and its clock in GHz, from data
// sheets. A laptop's memory is the CPU's too, and its size here is what one of 32 GiB lends the GPU.
members! {
    Gfx11 "gfx11-generic" {
        "gfx1100" "110000" Gfx11.card, 960.0 / 2.5;
        "gfx1101" "110001" card("Radeon RX 7800 XT", 60, 16, [4, 64]), 624.0 / 2.4;
        "gfx1102" "110002" card("Radeon RX 7600", 32, 8, [2, 32]), 288.0 / 2.7;
        "gfx1103" "110003" card("Radeon 780M", 12, 16, [2, 0]), 90.0 / 2.8;
        "gfx1150" "110500" card("Radeon 890M", 16, 16, [2, 0]), 120.0 / 2.9;
        "gfx1151" "110501" card("Radeon 8060S", 40, 16, [2, 32]), 256.0 / 2.9;
        "gfx1152" "110502" card("Radeon 860M", 8, 16, [1, 0]), 120.0 / 3.0;
        "gfx1153" "110503" card("Radeon 820M", 2, 16, [1, 0]), 90.0 / 2.8;
    }
    Gfx12 "gfx12-generic" {
        "gfx1201" "120001" Gfx12.card, 640.0 / 3.0;
        "gfx1200" "120000" card("Radeon RX 9060 XT", 32, 16, [4, 32]), 320.0 / 3.1;
    }
}
