//! Element types by the names of NumPy and PyTorch, and by DLPack's codes.

use wavetile::DType;

use crate::error::{Exception, Result, type_error};

// DLDataTypeCode.
const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;

const TYPES: [(DType, &str, u8); 12] = [
    (DType::F16, "float16", FLOAT),
    (DType::Bf16, "bfloat16", BFLOAT),
    (DType::F32, "float32", FLOAT),
    (DType::F64, "float64", FLOAT),
    (DType::E4m3, "float8_e4m3fn", 10),
    (DType::E4m3Fnuz, "float8_e4m3fnuz", 11),
    (DType::E5m2, "float8_e5m2", 12),
    (DType::E5m2Fnuz, "float8_e5m2fnuz", 13),
    (DType::I8, "int8", INT),
    (DType::U8, "uint8", UINT),
    (DType::I32, "int32", INT),
    (DType::U32, "uint32", UINT),
];

pub fn name(dtype: DType) -> &'static str {
    TYPES.iter().find(|row| row.0 == dtype).map_or(dtype.name(), |row| row.1)
}

pub fn code(dtype: DType) -> Result<u8> {
    TYPES.iter().find(|row| row.0 == dtype).map(|row| row.2).ok_or_else(|| unsupported(dtype.name()))
}

pub fn named(name: &str) -> Result<DType> {
    TYPES.iter().find(|row| row.1 == name).map(|row| row.0).ok_or_else(|| unsupported(name))
}

pub fn coded(code: u8, bits: u8) -> Result<DType> {
    let found = TYPES.iter().find(|row| row.2 == code && 8 * row.0.size() == usize::from(bits));
    found.map(|row| row.0).ok_or_else(|| {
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
        "the type {name} is not supported: convert to float16, bfloat16, float32, int8 or an 8-bit float"
    ))
}
