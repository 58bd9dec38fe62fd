//! Element types by the names of NumPy and PyTorch, and by DLPack's codes.

use wavetile::DType;

use crate::error::{Exception, Result, type_error};

// DLDataTypeCode.
const INT: u8 = 0;
const UINT: u8 = 1;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;
pub const E8M0: u8 = 14;

pub fn name(dtype: DType) -> &'static str {
    dtype.facts().python
}

pub fn named(name: &str) -> Result<DType> {
    DType::ALL.iter().copied().find(|dtype| dtype.facts().python == name).ok_or_else(|| unsupported(name))
}

pub fn coded(code: u8, bits: u8) -> Result<DType> {
    let found =
        DType::ALL.iter().copied().find(|dtype| dtype.facts().dlpack == code && dtype.bits() == u32::from(bits));
    found.ok_or_else(|| {
        unsupported(&match code {
            INT => format!("int{bits}"),
            UINT => format!("uint{bits}"),
            COMPLEX => format!("complex{bits}"),
            BOOL => "bool".into(),
            _ => format!("{bits}-bit DLPack type {code}"),
        })
    })
}

fn unsupported(name: &str) -> Exception {
    type_error(format!(
        "the type {name} is not supported: convert to float16, bfloat16, float32, float64, int8 or an 8-bit float"
    ))
}
