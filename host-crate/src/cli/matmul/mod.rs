//! `wavetile matmul`.

mod quantized;

use std::path::{Path, PathBuf};

use wavetile_kernel::with_element;

use super::arrays::{Array, Destination, Location};
use super::device::DeviceArgs;
use super::flags::{ActivationFlag, finite};
use super::shapes::{Precision, output_type, type_name};
use super::{Failure, Outcome, note, say};
use crate::gemm::{self, ArrayProduct, Arrays, Operand, Plan};
use crate::harness::memory;
use crate::{Buffer, DType, Device, Element};

/// Multiply two arrays from .npy or safetensors files, with NumPy's rules for shapes and broadcasting
#[derive(clap::Args)]
pub struct Args {
    /// FILE.npy, or FILE.safetensors:TENSOR (the name may be left out if the file holds one tensor)
    a: PathBuf,
    /// The same, for the right-hand array, or FILE.safetensors:PREFIX for a layer of a quantised checkpoint
    b: PathBuf,
    /// The result, in the format that its extension names. It replaces the file, and only on success
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Exchange B's last two axes, as for the weight of a linear layer
    #[arg(long)]
    transpose_b: bool,
    /// The type of .npy inputs that do not name theirs, as the 8-bit floats of ml_dtypes
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Precision>,
    /// The result's type, to ask for fp32 or an 8-bit float [default: the inputs'; fp16 for 8-bit floats; int32 for int8]
    #[arg(long, value_name = "TYPE", value_parser = output_type, alias = "out-prec")]
    out_dtype: Option<DType>,
    /// Multiply the product by this
    #[arg(long, default_value = "1", value_parser = finite, allow_negative_numbers = true)]
    alpha: f64,
    /// Add this vector to each row
    #[arg(long, value_name = "FILE")]
    bias: Option<PathBuf>,
    /// Add beta times this array, which broadcasts to the result's shape
    #[arg(long, value_name = "FILE")]
    c_in: Option<PathBuf>,
    /// The factor of --c-in
    #[arg(long, default_value = "1", value_parser = finite, allow_negative_numbers = true, requires = "c_in")]
    beta: f64,
    /// Multiply A by these fp32 scales, which broadcast to (..., M, 1)
    #[arg(long, value_name = "FILE")]
    scale_a: Option<PathBuf>,
    /// Multiply B by these, which broadcast to (..., 1, N)
    #[arg(long, value_name = "FILE")]
    scale_b: Option<PathBuf>,
    /// Multiply the result by these just before it is rounded, which broadcast to (..., 1, 1)
    #[arg(long, value_name = "FILE")]
    scale_c: Option<PathBuf>,
    /// Print the result's largest magnitude, before --scale-c
    #[arg(long)]
    amax: bool,
    /// Make each row's bits depend only on that row and on B
    #[arg(long)]
    batch_invariant: bool,
    /// The function to apply last
    #[arg(long, default_value = "none", ignore_case = true)]
    activation: ActivationFlag,
    /// Split each sum into at most this many parts [default: the planner's choice]
    #[arg(long, value_name = "PARTS")]
    split_k: Option<u32>,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    quantized: quantized::Flags,
}

pub fn run(args: Args) -> Outcome {
    let destination = Destination::new(&args.output)?;
    let (device, progress) = args.device.open()?;
    let raw = args.dtype.map(|precision| precision.on(device.info().target));
    let a = read_factor(&args.a, raw)?;
    if let Some(layer) = quantized::Layer::read(&args, raw)? {
        let running = progress.task("multiplying");
        let y = layer.multiply(&device, &args, a)?;
        drop(running);
        return finish(&device, destination, y);
    }
    let b = read_factor(&args.b, raw)?;
    if let Some((precision, dtype)) = args.dtype.zip(raw) {
        say_what_was_taken(precision, dtype, [&a, &b]);
    }
    if a.dtype != b.dtype && !(a.dtype.is_fp8() && b.dtype.is_fp8()) {
        let ([a, b], is_narrow) = ([a.dtype, b.dtype].map(type_name), b.dtype.size() == 1);
        let remedy =
            quantized::advice(&args.b, is_narrow).unwrap_or("convert one, with NumPy's astype or PyTorch's to".into());
        return Err(Failure::usage(format!("A is {a} and B is {b}; {remedy}")));
    }

    let mut b_axes = axes(&b);
    if let (true, [.., rows, cols]) = (args.transpose_b, &mut b_axes[..]) {
        std::mem::swap(rows, cols);
    }
    let shape = ArrayProduct::shape(&a.shape, &b_axes.iter().map(|axis| axis.0).collect::<Vec<_>>())?;
    let n = if let [.., _, (cols, _)] = b_axes[..] { cols } else { 1 };
    let c_type = args.out_dtype.unwrap_or(ArrayProduct::usual_output(a.dtype));
    let mut terms = Vec::new();
    for (operand, path) in [
        (Operand::Bias, &args.bias),
        (Operand::CIn, &args.c_in),
        (Operand::ScaleA, &args.scale_a),
        (Operand::ScaleB, &args.scale_b),
        (Operand::ScaleC, &args.scale_c),
    ] {
        let Some(array) = path.as_deref().map(read_term).transpose()? else { continue };
        if operand == Operand::Bias {
            check_bias(&array, n)?;
        }
        terms.push((operand, array));
    }

    let mut c = Array { dtype: c_type, is_assumed: false, shape, fortran_order: false, bytes: Vec::new() };
    let running = progress.task("multiplying");
    let amax;
    (c.bytes, amax) = multiply(&device, &args, [(axes(&a), a), (b_axes, b)], terms, &c)?;
    drop(running);
    finish(&device, destination, c)?;
    if args.amax { say!("amax: {amax}") } else { Ok(()) }
}

/// Prints the profiles, if they were asked for, and saves the result.
fn finish(device: &Device, destination: Destination, mut c: Array) -> Outcome {
    super::profile::describe_launches(device).inspect(|profiles| note!("{profiles}"));
    if c.dtype.facts().npy.is_none() && !destination.is_safetensors() {
        note!("note: NumPy has no {}, so the result is saved as the same values in float32", type_name(c.dtype));
        let widened =
            |bytes| with_element!(c.dtype, T => bytemuck::pod_read_unaligned::<T>(bytes).to_f32().to_le_bytes());
        c.bytes = c.bytes.chunks_exact(c.dtype.size()).flat_map(widened).collect();
        c.dtype = DType::F32;
    }
    destination.write(&c)
}

fn read_term(path: &Path) -> Outcome<Array> {
    // Of the types that these can have, only bf16 has no name in NumPy.
    Location::parse(path).read(Some(DType::Bf16))
}

fn check_bias(bias: &Array, n: usize) -> Outcome {
    if bias.shape != [n] {
        return Err(Failure::usage(format!("the bias must be of shape [{n}], not {:?}", bias.shape)));
    }
    Ok(())
}

/// `dtype` is what `--dtype` means on this chip.
fn say_what_was_taken(precision: Precision, dtype: DType, factors: [&Array; 2]) {
    let (given, taken) = (precision.name(), type_name(dtype));
    if !factors.iter().any(|factor| factor.dtype == dtype) {
        let [a, b] = factors.map(|factor| type_name(factor.dtype));
        note!("note: --dtype {given} does not apply, since the files name their types: A is {a} and B is {b}");
    } else if precision != Precision::Named(dtype) && factors.iter().any(|factor| factor.is_assumed) {
        note!(
            "note: --dtype {given} is taken as {taken}, this chip's format; if the files hold another, name it: \
             e4m3 (float8_e4m3fn), e4m3fnuz or e5m2fnuz"
        );
    }
}

fn read_factor(path: &Path, raw: Option<DType>) -> Outcome<Array> {
    let array = Location::parse(path).read(raw)?;
    if array.dtype.facts().product.is_none() {
        let convert = "convert it first, as array.astype(numpy.float32), or to float16 or int8";
        let (name, remedy) = (type_name(array.dtype), quantized::advice(path, true).unwrap_or(convert.into()));
        return Err(Failure::usage(format!("{}: the type {name} is not supported; {remedy}", path.display())));
    }
    Ok(array)
}

/// The length and stride of each of an array's axes.
type Axes = Vec<(usize, usize)>;

fn axes(array: &Array) -> Axes {
    array.shape.iter().copied().zip(array.strides()).collect()
}

/// Moves an array from the host to the device.
fn upload(device: &Device, (axes, array): (Axes, Array)) -> Outcome<(Buffer<u8>, gemm::Array)> {
    let buffer = device.upload(&array.bytes)?;
    let placed = gemm::Array::new(array.dtype, buffer.address(), axes)?;
    Ok((buffer, placed))
}

/// The bytes of `c`, and its largest magnitude if that is asked for.
fn multiply(
    device: &Device,
    args: &Args,
    [a, b]: [(Axes, Array); 2],
    terms: Vec<(Operand, Array)>,
    c: &Array,
) -> Outcome<(Vec<u8>, f32)> {
    let c_bytes = c.shape.iter().fold(c.dtype.size(), |bytes, &length| bytes.saturating_mul(length));
    let on_device = c_bytes.saturating_add(a.1.bytes.len() + b.1.bytes.len()) as u64;
    memory::require(device, on_device, on_device, c_bytes as u64)?;

    let (a, b) = (upload(device, a)?, upload(device, b)?);
    // With B a vector the bias is one number, and the result may have no axis for it.
    let term_axes = |term: &Array| if term.shape == [1] { Axes::new() } else { axes(term) };
    let terms = terms.into_iter().map(|(operand, term)| Ok((operand, upload(device, (term_axes(&term), term))?)));
    let (terms, result, amax) =
        (terms.collect::<Outcome<Vec<_>>>()?, device.alloc_uninit::<u8>(c_bytes)?, device.alloc::<f32>(1)?);
    let (c, largest) =
        (gemm::Array::new(c.dtype, result.address(), axes(c))?, gemm::Array::new(DType::F32, amax.address(), [])?);
    let mut arrays = Arrays { amax: args.amax.then_some(&largest), ..Arrays::new(&a.1, &b.1, &c) };
    terms.iter().for_each(|(operand, term)| arrays.set(*operand, &term.1));
    let product = if args.batch_invariant { ArrayProduct::batch_invariant(arrays) } else { ArrayProduct::new(arrays) }?;
    let problem = (product.problem().split_k(args.split_k).activation(args.activation.into()))
        .alpha_f64(args.alpha)
        .beta_f64(if args.c_in.is_some() { args.beta } else { 0.0 });
    let plan = Plan::new(device, &problem)?;
    let (stream, workspace) = (device.stream()?, device.alloc_uninit::<u8>(plan.workspace_bytes())?);
    for addresses in product.launches(workspace.address()) {
        // SAFETY: each array fills its buffer, and buffers outlast their work.
        unsafe { plan.launch_raw(&stream, &addresses) }?;
    }
    stream.synchronize()?;
    drop((a, b, workspace));
    Ok((result.to_vec()?, amax.to_vec()?[0]))
}
