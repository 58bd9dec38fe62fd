//! `wavetile matmul` with a B that is quantised: a checkpoint's layer, or an array of floats.

use std::path::{Path, PathBuf};

use super::Args;
use crate::cli::arrays::{Array, Location, Tensors};
use crate::cli::flags::ActivationFlag;
use crate::cli::shapes::{format_names, type_name};
use crate::cli::text::printable;
use crate::cli::{Failure, Outcome};
use crate::harness::memory;
use crate::quantized::{Addresses, Format, Plan, Problem, Quantized, Tensor};
use crate::{DType, Device, Element, bf16, f16};

#[derive(clap::Args)]
#[command(next_help_heading = "Quantised weights")]
pub struct Flags {
    /// Quantise B, a matrix of floats, to fp8_block, fp8_channel, int8_channel, mxfp4, mxfp8 or int4
    #[arg(long, value_name = "FORMAT", value_parser = format, conflicts_with_all = ["config", "expert"])]
    quantize: Option<Format>,
    /// The JSON file with the `quantization_config` of B's checkpoint [default: the config.json beside it]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Take this expert of a layer whose tensors have a first axis of experts, as gpt-oss's do
    #[arg(long, value_name = "INDEX")]
    expert: Option<usize>,
}

fn format(name: &str) -> Result<Format, String> {
    Format::from_name(name).ok_or_else(|| format!("expected one of {}", format_names()))
}

/// What to name instead, if `path` is the codes of a checkpoint's layer. Converting those would lose their scales.
pub fn advice(path: &Path, may_be_codes: bool) -> Option<String> {
    let endings = [".qweight", ".weight_packed", ".weight", "_blocks"];
    let layer = endings.iter().find_map(|ending| path.to_str()?.strip_suffix(ending)).filter(|_| may_be_codes)?;
    Some(format!("for a quantised layer, name the prefix of its tensors: {}", printable(layer)))
}

pub struct Layer {
    weights: Quantized,
    bias: Option<Array>,
}

impl Layer {
    /// `None` if B is a plain array. `raw` is the type of a .npy file that does not name one.
    pub fn read(args: &Args, raw: Option<DType>) -> Outcome<Option<Layer>> {
        let (b, Flags { quantize, config, expert }) = (Location::parse(&args.b), &args.quantized);
        let mut layer = match (b.read_layer()?, quantize) {
            (None, None) if config.is_none() && expert.is_none() => return Ok(None),
            (None, None) => {
                // A file or a name that is not there is the likelier mistake.
                b.read(raw)?;
                return Err(Failure::usage(
                    "--config and --expert are for a checkpoint's layer, and B is one array; name the layer by the \
                     prefix of its tensors, as FILE.safetensors:model.layers.0.mlp.up_proj",
                ));
            }
            (Some(_), Some(_)) => return Err(Failure::usage("--quantize takes one array, and B names a whole layer")),
            (None, &Some(format)) => {
                refuse_other_flags(args)?;
                Layer { weights: from_floats(b.read(raw)?, args.transpose_b, format)?, bias: None }
            }
            (Some(tensors), None) => {
                refuse_other_flags(args)?;
                from_checkpoint(args, b.path(), tensors)?
            }
        };
        if let Some(path) = &args.bias {
            layer.bias = Some(super::read_term(path)?);
        }
        layer.bias.iter().try_for_each(|bias| super::check_bias(bias, layer.weights.shape()[0]))?;
        Ok(Some(layer))
    }

    /// `x W' + bias`, in which x's leading axes count as rows.
    pub fn multiply(self, device: &Device, args: &Args, x: Array) -> Outcome<Array> {
        let [n, k] = self.weights.shape();
        if !matches!(x.dtype, DType::F16 | DType::Bf16) {
            return Err(Failure::usage(format!(
                "beside a quantised B, A must be fp16 or bf16, not {}; convert it, with NumPy's astype or PyTorch's to",
                type_name(x.dtype)
            )));
        }
        let Some(rows) = x.shape.strip_suffix(&[k]) else {
            return Err(Failure::usage(format!("A has the shape {:?}, and B's K is {k}", x.shape)));
        };
        let (m, shape) = (rows.iter().fold(1usize, |all, &axis| all.saturating_mul(axis)), [rows, &[n]].concat());
        let (dtype, weights) = (args.out_dtype.unwrap_or(x.dtype), self.weights.prepare(device)?);
        let problem = Problem::new(&weights, m, x.dtype).y(dtype, n).bias(self.bias.as_ref().map(|bias| bias.dtype));
        let plan = Plan::new(device, &problem.split_k(args.split_k))?;

        let y_bytes = m * n * dtype.size();
        let on_device = (y_bytes + x.bytes.len() + plan.workspace_bytes()) as u64;
        memory::require(device, on_device + weights.bytes() as u64, on_device, y_bytes as u64)?;
        let (x, bias) = (device.upload(&row_major(x))?, device.upload(&self.bias.map_or(Vec::new(), |it| it.bytes))?);
        let (y, workspace) = (device.alloc_uninit::<u8>(y_bytes)?, device.alloc_uninit::<u8>(plan.workspace_bytes())?);
        let [x_at, bias_at, y_at, workspace_at] = [&x, &bias, &y, &workspace].map(|buffer| buffer.address());
        let addresses = Addresses {
            x: x_at,
            x_scales: 0,
            weights: weights.address(),
            bias: bias_at,
            y: y_at,
            workspace: workspace_at,
        };
        let stream = device.stream()?;
        // SAFETY: each operand fills its buffer, and buffers outlast their work.
        unsafe { plan.launch_raw(&stream, &addresses) }?;
        stream.synchronize()?;
        Ok(Array { dtype, is_assumed: false, shape, fortran_order: false, bytes: y.to_vec()? })
    }
}

fn refuse_other_flags(args: &Args) -> Outcome {
    let given = [
        (args.alpha != 1.0, "alpha"),
        (args.c_in.is_some(), "c-in"),
        (args.scale_a.is_some(), "scale-a"),
        (args.scale_b.is_some(), "scale-b"),
        (args.scale_c.is_some(), "scale-c"),
        (args.amax, "amax"),
        (args.batch_invariant, "batch-invariant"),
        (!matches!(args.activation, ActivationFlag::None), "activation"),
    ];
    let refuse = |(_, flag)| Err(Failure::usage(format!("--{flag} does not apply to a quantised B")));
    given.into_iter().find(|flag| flag.0).map_or(Ok(()), refuse)
}

fn from_checkpoint(args: &Args, file: &Path, mut tensors: Tensors) -> Outcome<Layer> {
    let blame = |why: String| Failure::usage(format!("{}: {}", args.b.display(), printable(&why)));
    if args.transpose_b {
        return Err(blame("--transpose-b does not apply to a layer, which is always x W'".into()));
    }
    let path = args.quantized.config.clone().unwrap_or_else(|| file.with_file_name("config.json"));
    let config = std::fs::read_to_string(&path).map_err(|why| {
        let advice = "give one with --config, or name a single tensor";
        blame(format!("this is a layer, and its config {} cannot be read: {why}; {advice}", path.display()))
    })?;
    if let Some(expert) = args.quantized.expert {
        tensors.iter_mut().try_for_each(|(name, array)| keep_expert(name, array, expert)).map_err(blame)?;
    } else if tensors.iter().any(|(name, array)| name == "blocks" && array.shape.len() == 4) {
        return Err(blame("the layer has several experts; choose one with --expert".into()));
    }
    let views: Vec<_> = tensors.iter().map(|(name, it)| Tensor::new(name, it.dtype, &it.shape, &it.bytes)).collect();
    let weights = Quantized::from_checkpoint(&views, &config).map_err(|why| blame(why.to_string()))?;
    Ok(Layer { weights, bias: tensors.into_iter().find(|(name, _)| name == "bias").map(|(_, bias)| bias) })
}

fn keep_expert(name: &str, array: &mut Array, expert: usize) -> Result<(), String> {
    if array.shape.first().is_none_or(|&experts| expert >= experts) {
        return Err(format!("`{name}` has the shape {:?}, and so no expert {expert}", array.shape));
    }
    let length = array.bytes.len() / array.shape.remove(0);
    array.bytes = array.bytes[expert * length..][..length].to_vec();
    Ok(())
}

/// `b` is K x N as in any product, or N x K if it `is_transposed`.
fn from_floats(mut b: Array, is_transposed: bool, format: Format) -> Outcome<Quantized> {
    fn quantize<T: Element>(bytes: &[u8], shape: [usize; 2], format: Format) -> crate::Result<Quantized> {
        Quantized::quantize::<T>(&bytemuck::pod_collect_to_vec(bytes), shape, format)
    }
    let quantize = match b.dtype {
        DType::F16 => quantize::<f16>,
        DType::Bf16 => quantize::<bf16>,
        DType::F32 => quantize::<f32>,
        DType::F64 => quantize::<f64>,
        other => {
            return Err(Failure::usage(format!("--quantize takes fp16, bf16, fp32 or fp64, not {}", type_name(other))));
        }
    };
    if b.shape.len() != 2 {
        return Err(Failure::usage(format!("--quantize takes a matrix, and B has the shape {:?}", b.shape)));
    }
    if !is_transposed {
        b.shape.reverse();
        b.fortran_order ^= true;
    }
    let shape = [b.shape[0], b.shape[1]];
    Ok(quantize(&row_major(b), shape, format)?)
}

fn row_major(array: Array) -> Vec<u8> {
    if !array.fortran_order {
        return array.bytes;
    }
    let (size, axes) = (array.dtype.size(), super::axes(&array));
    let place = |index: usize| {
        axes.iter().rfold((index, 0), |(rest, at), (length, stride)| (rest / length, at + rest % length * stride)).1
    };
    (0..array.bytes.len() / size).flat_map(|index| &array.bytes[place(index) * size..][..size]).copied().collect()
}
