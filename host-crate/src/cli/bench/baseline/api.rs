//! cuBLASLt and hipBLASLt, opened at run time. Their functions have the same signatures; their constants differ.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};

use libloading::Library;

use crate::device::search::{Missing, Search, folders_in};
use crate::device::{rocm, surveys};
use crate::{DType, Target};

/// Names the library's file, or the folder that holds it.
const VARIABLE: &str = "WAVETILE_BASELINE_LIBRARY";

/// Any of the library's opaque handles.
pub type Handle = *mut c_void;

type Status = c_int;
pub type Destroy = unsafe extern "C" fn(Handle) -> Status;
pub type SetAttribute = unsafe extern "C" fn(Handle, c_int, *const c_void, usize) -> Status;

/// What differs between the two libraries, from cublasLt.h (CUDA 12 and 13) and hipblaslt.h (ROCm 6 and 7).
pub struct Vendor {
    pub name: &'static str,
    prefix: &'static str,
    search: fn() -> Search,
    /// For sums in f32, i32 and f64.
    pub compute_types: [c_int; 3],
    /// For a matrix as it is, and transposed.
    pub operations: [i32; 2],
    /// The attributes that hold those operations, for A and for B.
    pub operation_attributes: [c_int; 2],
    pub batch_count_attribute: c_int,
    pub batch_stride_attribute: c_int,
    /// The attributes for the epilogue, the bias's address and the bias's type.
    pub epilogue_attributes: [c_int; 3],
    /// The attributes for the addresses of the two factors' scales.
    pub scale_attributes: [c_int; 2],
    pub silu_epilogue: Option<u32>,
    pub workspace_bytes: usize,
}

pub const MAX_WORKSPACE_ATTRIBUTE: c_int = 1;

pub const NVIDIA: Vendor = Vendor {
    name: "cuBLASLt",
    prefix: "cublasLt",
    search: search_cuda,
    compute_types: [68, 72, 70],
    operations: [0, 1],
    operation_attributes: [3, 4],
    batch_count_attribute: 5,
    batch_stride_attribute: 6,
    epilogue_attributes: [7, 8, 26],
    scale_attributes: [17, 18],
    silu_epilogue: None,
    workspace_bytes: 64 << 20,
};

pub const AMD: Vendor = Vendor {
    name: "hipBLASLt",
    prefix: "hipblasLt",
    search: search_rocm,
    compute_types: [2, 9, 7],
    operations: [111, 112],
    operation_attributes: [0, 1],
    batch_count_attribute: 0,
    batch_stride_attribute: 1,
    epilogue_attributes: [2, 3, 4],
    scale_attributes: [5, 6],
    silu_epilogue: Some(1 << 16),
    workspace_bytes: 128 << 20,
};

/// A type that the libraries lack gets a code that they refuse.
pub fn data_type(dtype: DType) -> c_int {
    dtype.facts().blas.unwrap_or(255)
}

/// Room for one heuristic result (96 bytes on NVIDIA, 56 on AMD). Each starts with its algorithm.
#[derive(Default)]
#[repr(C)]
pub struct Heuristic([u64; 32]);

macro_rules! functions {
    ($($field:ident $symbol:literal: $signature:ty,)*) => {
        /// The library's functions. It is never unloaded.
        pub struct Api {
            pub vendor: &'static Vendor,
            $(pub $field: $signature,)*
        }

        impl Api {
            fn bind(vendor: &'static Vendor, library: &Library) -> Result<Api, String> {
                let name = |symbol| format!("{}{symbol}", vendor.prefix);
                let lacks = |symbol| format!("is too old: it lacks {}", name(symbol));
                // SAFETY: each signature is the one in both vendors' headers, and a search keeps what it has bound.
                unsafe { Ok(Api { vendor, $($field: *library.get(name($symbol).as_bytes()).map_err(|_| lacks($symbol))?,)* }) }
            }
        }
    };
}

functions! {
    create "Create": unsafe extern "C" fn(*mut Handle) -> Status,
    destroy "Destroy": Destroy,
    create_operation "MatmulDescCreate": unsafe extern "C" fn(*mut Handle, c_int, c_int) -> Status,
    set_operation "MatmulDescSetAttribute": SetAttribute,
    destroy_operation "MatmulDescDestroy": Destroy,
    create_layout "MatrixLayoutCreate": unsafe extern "C" fn(*mut Handle, c_int, u64, u64, i64) -> Status,
    set_layout "MatrixLayoutSetAttribute": SetAttribute,
    destroy_layout "MatrixLayoutDestroy": Destroy,
    create_preference "MatmulPreferenceCreate": unsafe extern "C" fn(*mut Handle) -> Status,
    set_preference "MatmulPreferenceSetAttribute": SetAttribute,
    destroy_preference "MatmulPreferenceDestroy": Destroy,
    // The library, the operation, the layouts of A to D, the preference, and room for that many results.
    heuristic "MatmulAlgoGetHeuristic": unsafe extern "C" fn(
        Handle, Handle, Handle, Handle, Handle, Handle, Handle, c_int, *mut Heuristic, *mut c_int,
    ) -> Status,
    // The library, the operation, alpha, A and B with their layouts, beta, C and D with theirs,
    // the algorithm, the workspace with its size, and the stream. Device addresses are 64-bit integers.
    matmul "Matmul": unsafe extern "C" fn(
        Handle, Handle, *const u64, u64, Handle, u64, Handle, *const u64, u64, Handle, u64, Handle,
        *const Heuristic, u64, usize, *mut c_void,
    ) -> Status,
}

impl Api {
    pub fn open(target: Target) -> Result<Api, String> {
        let vendor = if target.is_amd() { &AMD } else { &NVIDIA };
        let mut search = (vendor.search)();
        search.only = std::env::var_os(VARIABLE).filter(|named| !named.is_empty()).map(PathBuf::from);
        match search.open(|library| Api::bind(vendor, library), |_| Ok(())) {
            Ok((api, _)) => Ok(api),
            Err(Missing::Absent(why) | Missing::Unusable(why)) => {
                Err(format!("cannot open {} ({why}); set {VARIABLE} to its file or folder", vendor.name))
            }
        }
    }

    pub fn check(&self, call: &str, status: Status) -> Result<(), String> {
        if status == 0 { Ok(()) } else { Err(format!("{}{call} returned status {status}", self.vendor.prefix)) }
    }
}

fn search_cuda() -> Search {
    let toolkits = folders_in("CUDA_PATH").into_iter().chain(["/usr/local/cuda".into()]);
    let usual = toolkits.map(|toolkit| toolkit.join("lib64")).collect();
    Search { names: &["libcublasLt.so.13", "libcublasLt.so.12", "libcublasLt.so"], usual, ..Search::default() }
}

/// Beside the HIP in use first, since another ROCm's would bring its own.
fn search_rocm() -> Search {
    const PACKAGE: &str = "_rocm_sdk_libraries";
    let mut search = rocm::search(&["libhipblaslt.so.1", "libhipblaslt.so.0", "libhipblaslt.so"], PACKAGE);
    let hip = surveys().next().and_then(|amd| amd.library);
    if let Some(folder) = hip.and_then(|hip| hip.path.parent()).filter(|folder| *folder != Path::new("")) {
        let siblings = folder.ancestors().nth(2).map(|packages| rocm::libraries_of(packages, PACKAGE));
        search.preferred.splice(..0, [folder.into()].into_iter().chain(siblings.unwrap_or_default()));
    }
    search
}
