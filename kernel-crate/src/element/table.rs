// One row for each element type. New rows go last, since programs and kernels hold the discriminants.
//
// `(sums => result)` marks a type that matrix instructions multiply: what they add in, and a product's usual type.
// After the conversions to and from f32 come the fields of `Facts`.

elements! {
    F16: f16 (f32 => f16), arch::widen_f16, arch::narrow_f16, {
        name: "f16", bits: 16, number: Float { fraction_bits: 10, bias: 15 },
        flag: "fp16", python: "float16", dlpack: 2, npy: Some("f2"), safetensors: Some("F16"), blas: Some(2),
    }
    Bf16: bf16 (f32 => bf16), |x: bf16| f32::from_bits((x.to_bits() as u32) << 16), arch::narrow_bf16, {
        name: "bf16", bits: 16, number: Float { fraction_bits: 7, bias: 127 },
        flag: "bf16", python: "bfloat16", dlpack: 4, npy: None, safetensors: Some("BF16"), blas: Some(14),
    }
    F32: f32 (f32 => f32), |x| x, |x| x, {
        name: "f32", bits: 32, number: Float { fraction_bits: 23, bias: 127 },
        flag: "fp32", python: "float32", dlpack: 2, npy: Some("f4"), safetensors: Some("F32"), blas: Some(0),
    }
    E4m3: E4m3 (f32 => f16), fp8::widen, fp8::narrow, {
        name: "e4m3", bits: 8, number: Float { fraction_bits: 3, bias: 7 },
        flag: "e4m3", python: "float8_e4m3fn", dlpack: 10, npy: None, safetensors: Some("F8_E4M3"), blas: Some(28),
    }
    E5m2: E5m2 (f32 => f16), fp8::widen, fp8::narrow, {
        name: "e5m2", bits: 8, number: Float { fraction_bits: 2, bias: 15 },
        flag: "e5m2", python: "float8_e5m2", dlpack: 12, npy: None, safetensors: Some("F8_E5M2"), blas: Some(29),
    }
    E4m3Fnuz: E4m3Fnuz (f32 => f16), fp8::widen, fp8::narrow, {
        name: "e4m3fnuz", bits: 8, number: Float { fraction_bits: 3, bias: 8 }, flag: "e4m3fnuz",
        python: "float8_e4m3fnuz", dlpack: 11, npy: None, safetensors: Some("F8_E4M3FNUZ"), blas: Some(1000),
    }
    E5m2Fnuz: E5m2Fnuz (f32 => f16), fp8::widen, fp8::narrow, {
        name: "e5m2fnuz", bits: 8, number: Float { fraction_bits: 2, bias: 16 }, flag: "e5m2fnuz",
        python: "float8_e5m2fnuz", dlpack: 13, npy: None, safetensors: Some("F8_E5M2FNUZ"), blas: Some(1001),
    }
    I8: i8 (i32 => i32), |x| x as f32, |x| x as i8, {
        name: "i8", bits: 8, number: Integer,
        flag: "int8", python: "int8", dlpack: 0, npy: Some("i1"), safetensors: Some("I8"), blas: Some(3),
    }
    U8: u8, |x| x as f32, |x| x as u8, {
        name: "u8", bits: 8, number: Integer,
        flag: "u8", python: "uint8", dlpack: 1, npy: Some("u1"), safetensors: Some("U8"), blas: None,
    }
    I32: i32, |x| x as f32, |x| x as i32, {
        name: "i32", bits: 32, number: Integer,
        flag: "int32", python: "int32", dlpack: 0, npy: Some("i4"), safetensors: Some("I32"), blas: Some(10),
    }
    U32: u32, |x| x as f32, |x| x as u32, {
        name: "u32", bits: 32, number: Integer,
        flag: "u32", python: "uint32", dlpack: 1, npy: Some("u4"), safetensors: Some("U32"), blas: None,
    }
    F64: f64 (f64 => f64), |x| x as f32, |x| x as f64, {
        name: "f64", bits: 64, number: Float { fraction_bits: 52, bias: 1023 },
        flag: "fp64", python: "float64", dlpack: 2, npy: Some("f8"), safetensors: Some("F64"), blas: Some(1),
    }
    I16: i16, |x| x as f32, |x| x as i16, {
        name: "i16", bits: 16, number: Integer,
        flag: "i16", python: "int16", dlpack: 0, npy: Some("i2"), safetensors: Some("I16"), blas: None,
    }
    U16: u16, |x| x as f32, |x| x as u16, {
        name: "u16", bits: 16, number: Integer,
        flag: "u16", python: "uint16", dlpack: 1, npy: Some("u2"), safetensors: Some("U16"), blas: None,
    }
    I64: i64, |x| x as f32, |x| x as i64, {
        name: "i64", bits: 64, number: Integer,
        flag: "i64", python: "int64", dlpack: 0, npy: Some("i8"), safetensors: Some("I64"), blas: None,
    }
    U64: u64, |x| x as f32, |x| x as u64, {
        name: "u64", bits: 64, number: Integer,
        flag: "u64", python: "uint64", dlpack: 1, npy: Some("u8"), safetensors: Some("U64"), blas: None,
    }
    Bool: Bool, |x| bool::from(x) as u8 as f32, |x| Bool::from(x != 0.0), {
        name: "bool", bits: 8, number: Integer,
        flag: "bool", python: "bool", dlpack: 6, npy: Some("b1"), safetensors: Some("BOOL"), blas: None,
    }
}
