//! Quantised matrices in the host's memory.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::LazyLock;

use wavetile::quantized::{self, Format};
use wavetile::{DType, E4m3, Element, bf16, f16};

use crate::gemm::{count, dtype};
use crate::status::{Result, Status, guarded, invalid, null};

/// A quantised matrix of N x K in the host's memory. Any number of threads may share one.
pub struct Quantized(pub quantized::Quantized);

/// One array of a layer in a checkpoint, in the host's memory.
#[repr(C)]
pub struct Tensor {
    /// Its last name, such as "qweight" or "weight_scale".
    pub name: *const c_char,
    /// A `wavetile_type`. E8M0 scales and pairs of fp4 codes are U8.
    pub r#type: i32,
    /// The number of its axes, which is 0 for a scalar.
    pub rank: i32,
    pub shape: *const i64,
    /// Row-major and little-endian, with no gaps and any alignment.
    pub data: *const c_void,
    pub bytes: usize,
}

/// Refuses a pointer at which `len` elements cannot lie.
fn check<T>(name: &str, start: *const T, len: usize) -> Result {
    match len.checked_mul(size_of::<T>()) {
        Some(0) => Ok(()),
        _ if start.is_null() => Err(null(name)),
        _ if !start.is_aligned() => Err(invalid(format!("{name} is not aligned to {} bytes", align_of::<T>()))),
        Some(bytes) if isize::try_from(bytes).is_ok() => Ok(()),
        _ => Err(invalid(format!("{name} would have 2^63 bytes or more"))),
    }
}

/// # Safety
/// `start` is null, or has `len` elements that nothing changes during `'a`.
pub unsafe fn slice<'a, T>(name: &str, start: *const T, len: usize) -> Result<&'a [T]> {
    check(name, start, len)?;
    // SAFETY: the caller's promise, and that check.
    Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } })
}

/// # Safety
/// `start` is null, or a C string that nothing changes during `'a`.
unsafe fn text<'a>(name: &str, start: *const c_char) -> Result<&'a str> {
    check(name, start, 1)?;
    // SAFETY: the caller's promise, and it is not null.
    unsafe { CStr::from_ptr(start) }.to_str().map_err(|_| invalid(format!("{name} is not UTF-8")))
}

/// Stores a new handle in `out`, or null on failure.
pub fn create<T>(name: &str, out: Option<&mut *mut T>, make: impl FnOnce() -> Result<T>) -> Status {
    guarded(|| {
        let out = out.ok_or_else(|| null(name))?;
        *out = std::ptr::null_mut();
        *out = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

/// # Safety
/// `handle` is null or from [`create`], and nothing uses it now or later.
pub unsafe fn destroy<T>(handle: *mut T) {
    guarded(|| {
        // SAFETY: the caller's promise.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}

/// Stores a format's name and a shape, each where it is wanted.
pub fn describe((format, shape): (Format, [usize; 2]), name: Option<&mut *const c_char>, sides: [Option<&mut i64>; 2]) {
    static NAMES: LazyLock<Vec<CString>> =
        LazyLock::new(|| Format::all().iter().map(|it| CString::new(it.name()).unwrap_or_default()).collect());
    name.into_iter().for_each(|name| *name = NAMES[format as usize].as_ptr());
    sides.into_iter().zip(shape).filter_map(|(to, side)| Some((to?, side))).for_each(|(to, side)| *to = side as i64);
}

/// Reads one layer of a checkpoint, and keeps no pointer. Tensors that it does not need are ignored. `config` is the
/// JSON text of `quantization_config`, or of a config.json that holds one. On failure `*quantized` is null.
///
/// # Safety
/// `config` and each name are C strings, and `tensors`, each shape and each tensor's data are as long as is said.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_quantized_from_checkpoint(
    tensors: *const Tensor,
    tensor_count: usize,
    config: *const c_char,
    quantized: Option<&mut *mut Quantized>,
) -> Status {
    create("quantized", quantized, || {
        // SAFETY: the caller's promise.
        let (tensors, config) = unsafe { (slice("tensors", tensors, tensor_count)?, text("config", config)?) };
        let read = |(at, tensor): (usize, &Tensor)| {
            let member = |member| format!("tensors[{at}].{member}");
            let rank = count(member("rank"), tensor.rank.into())?;
            // SAFETY: the caller's promise.
            let (name, shape, bytes) = unsafe {
                (
                    text(&member("name"), tensor.name)?,
                    slice(&member("shape"), tensor.shape, rank)?,
                    slice(&member("data"), tensor.data.cast::<u8>(), tensor.bytes)?,
                )
            };
            let shape = shape.iter().map(|&side| count(format_args!("a side of `{name}`"), side));
            Ok((name, dtype(member("type"), tensor.r#type)?, shape.collect::<Result<Vec<_>>>()?, bytes))
        };
        let parts = tensors.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let tensors: Vec<_> = parts
            .iter()
            .map(|(name, dtype, shape, bytes)| quantized::Tensor::new(name, *dtype, shape, bytes))
            .collect();
        Ok(Quantized(quantized::Quantized::from_checkpoint(&tensors, config)?))
    })
}

/// # Safety
/// `values` is null, or has as many of `T` as the shape says.
unsafe fn quantize<T: Element>(values: *const c_void, shape: [usize; 2], format: Format) -> Result<Quantized> {
    // SAFETY: the caller's promise.
    let values = unsafe { slice("values", values.cast::<T>(), shape[0].saturating_mul(shape[1])) }?;
    Ok(Quantized(quantized::Quantized::quantize(values, shape, format)?))
}

/// Quantises N x K finite values, row after row in the host's memory, whose `type` is F16, BF16, F32 or F64. `format`
/// is "fp8_block", "fp8_channel", "int8_channel", "mxfp4", "mxfp8" or "int4". On failure `*quantized` is null.
///
/// # Safety
/// `values` has that many elements, and `format` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_quantize(
    values: *const c_void,
    r#type: i32,
    n: i64,
    k: i64,
    format: *const c_char,
    quantized: Option<&mut *mut Quantized>,
) -> Status {
    create("quantized", quantized, || {
        // SAFETY: the caller's promise.
        let name = unsafe { text("format", format) }?;
        let format = Format::from_name(name).ok_or_else(|| {
            let names: Vec<_> = Format::all().iter().map(|format| format.name()).collect();
            invalid(format!("format is {name:?}, which is none of {}", names.join(", ")))
        })?;
        let quantize = match dtype("type", r#type)? {
            DType::F16 => quantize::<f16>,
            DType::Bf16 => quantize::<bf16>,
            DType::F32 => quantize::<f32>,
            DType::F64 => quantize::<f64>,
            other => return Err(invalid(format!("the values must be f16, bf16, f32 or f64, not {other}"))),
        };
        // SAFETY: the caller's promise.
        unsafe { quantize(values, [count("n", n)?, count("k", k)?], format) }
    })
}

/// Gives the name of a matrix's format, whose text is static, and its N and K. Each of the three may be null.
#[unsafe(no_mangle)]
pub extern "C" fn wavetile_quantized_describe(
    quantized: Option<&Quantized>,
    format: Option<&mut *const c_char>,
    n: Option<&mut i64>,
    k: Option<&mut i64>,
) -> Status {
    guarded(|| {
        let Quantized(matrix) = quantized.ok_or_else(|| null("quantized"))?;
        describe((matrix.format(), matrix.shape()), format, [n, k]);
        Ok(())
    })
}

/// Writes the N x K elements, row after row, to the host's memory. `room` counts floats.
///
/// # Safety
/// `values` has that room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_dequantize(quantized: Option<&Quantized>, values: *mut f32, room: usize) -> Status {
    guarded(|| {
        let Quantized(matrix) = quantized.ok_or_else(|| null("quantized"))?;
        let [n, k] = matrix.shape();
        if room < n * k {
            return Err(invalid(format!("values has room for {room} floats, and the matrix is {n}x{k}")));
        }
        check("values", values, n * k)?;
        if n * k > 0 {
            // SAFETY: the caller's promise, and those checks.
            unsafe { values.copy_from_nonoverlapping(matrix.dequantize().as_ptr(), n * k) };
        }
        Ok(())
    })
}

/// Frees a matrix. Weights that were prepared from it stay valid. Null is ignored.
///
/// # Safety
/// No call uses it now or later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_quantized_free(quantized: *mut Quantized) {
    // SAFETY: the caller's promise.
    unsafe { destroy(quantized) }
}

/// Turns OCP's e4m3 in the host's memory into FNUZ's, in place. Each code is then worth exactly half, so double their
/// scales. Quantised layers need no such step.
///
/// # Safety
/// `codes` has `bytes` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavetile_to_fnuz(codes: *mut c_void, bytes: usize) -> Status {
    /// Keeps the copy small.
    const AT_ONCE: usize = 1 << 16;
    guarded(|| {
        let codes = codes.cast::<E4m3>();
        check("codes", codes, bytes)?;
        for start in (0..bytes).step_by(AT_ONCE) {
            // SAFETY: the part is inside the caller's bytes, and is no longer borrowed when it is written.
            unsafe {
                let part = codes.add(start);
                let halves = quantized::to_fnuz(std::slice::from_raw_parts(part, AT_ONCE.min(bytes - start)));
                part.copy_from_nonoverlapping(halves.as_ptr().cast(), halves.len());
            }
        }
        Ok(())
    })
}
