//! The safetensors format. Only the tensors that are asked for are read.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde_json::{Map, Value};

use super::{Array, Source, Tensors};
use crate::DType;
use crate::cli::text::printable;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

pub const METADATA: &str = "__metadata__";

fn stored_as(dtype: DType) -> Option<Dtype> {
    serde_json::from_value(dtype.facts().safetensors?.into()).ok()
}

fn read_as(stored: Dtype) -> Option<DType> {
    DType::ALL.iter().copied().find(|&dtype| stored_as(dtype) == Some(stored))
}

/// All that a file holds, whether or not we know its types.
#[derive(Default)]
pub struct Contents {
    pub tensors: Vec<String>,
    pub metadata: Option<Value>,
    pub spare_bytes: u64,
}

impl Contents {
    /// `None` unless it is a plain file that starts as safetensors does.
    pub fn of(path: &Path) -> Result<Option<Contents>, String> {
        if !path.is_file() {
            return Ok(None);
        }
        let mut source = Source::open(path)?;
        let length = source.take(8, "the header").map_or(0, |start| bytemuck::pod_read_unaligned(&start));
        if !(2..=LONGEST_HEADER).contains(&length) || source.take(1, "the header").ok().as_deref() != Some(b"{") {
            return Ok(None);
        }
        let mut header: Map<String, Value> = parse(&[b"{", &source.take(length - 1, "the header")?[..]].concat())?;
        let metadata = header.remove(METADATA).filter(|metadata| !metadata.is_null());
        let bytes =
            |tensor: &Value| tensor["data_offsets"][1].as_u64()?.checked_sub(tensor["data_offsets"][0].as_u64()?);
        let spare_bytes = header.values().filter_map(bytes).fold(source.left.unwrap_or(0), u64::saturating_sub);
        Ok(Some(Contents { tensors: header.into_iter().map(|(name, _)| name).collect(), metadata, spare_bytes }))
    }
}

fn parse<T: serde::de::DeserializeOwned>(header: &[u8]) -> Result<T, String> {
    serde_json::from_slice(header)
        .map_err(|error| format!("the safetensors header is damaged: {}", printable(&error.to_string())))
}

fn read_header(source: &mut Source, header_length: u64) -> Result<Metadata, String> {
    if header_length > LONGEST_HEADER {
        return Err("this is neither a .npy nor a safetensors file; save the array with numpy.save".into());
    }
    let header: Metadata = parse(&source.take(header_length, "the header")?)?;
    if let Some(left) = source.left.filter(|&left| left < header.data_len() as u64) {
        return Err(super::cut_short("the data", header.data_len() as u64, left));
    }
    Ok(header)
}

/// Reads on from the file's first eight bytes, which hold the header's length. `None` stands for its only tensor.
pub fn read(source: &mut Source, header_length: u64, tensor: Option<&str>) -> Result<Array, String> {
    let header = read_header(source, header_length)?;
    let names = header.offset_keys();
    let name = tensor.or(if let [only] = &names[..] { Some(only) } else { None });
    let Some(info) = name.and_then(|name| header.info(name)) else {
        let trouble =
            tensor.map_or("name a tensor, as FILE:TENSOR".into(), |name| format!("no tensor is named {name:?}"));
        let more = if names.len() > 12 { ", ..." } else { "" };
        let listed: Vec<_> = names.iter().take(12).map(|name| printable(name)).collect();
        return Err(format!("{trouble}; the file holds {} tensors: {}{more}", names.len(), listed.join(", ")));
    };
    let Some(dtype) = read_as(info.dtype) else {
        return Err(format!(
            "the type {} is not supported; convert it first, as tensor.to(torch.float32), \
             or to float16, bfloat16, a float8 or int8",
            info.dtype
        ));
    };
    let (start, end) = info.data_offsets;
    source.skip(start as u64)?;
    let bytes = source.take((end - start) as u64, "the tensor")?;
    Ok(Array { dtype, is_assumed: false, shape: info.shape.clone(), fortran_order: false, bytes })
}

/// The tensors to which `rename` gives a name. E8M0 scales and pairs of fp4 codes come as bytes.
pub fn read_some(path: &Path, rename: impl Fn(&str) -> Option<String>) -> Result<Tensors, String> {
    let mut source = Source::open(path)?;
    let length = bytemuck::pod_read_unaligned(&source.take(8, "the header")?);
    let (header, mut tensors, mut at) = (read_header(&mut source, length)?, Vec::new(), 0);
    for name in header.offset_keys() {
        let Some((name, info)) = rename(&name).zip(header.info(&name)) else { continue };
        let (mut shape, (start, end)) = (info.shape.clone(), info.data_offsets);
        let dtype = match (info.dtype, shape.last_mut()) {
            (Dtype::F8_E8M0, _) => DType::U8,
            (Dtype::F4, Some(cols)) if *cols % 2 == 0 => {
                *cols /= 2;
                DType::U8
            }
            (stored, _) => read_as(stored)
                .ok_or_else(|| format!("the type {stored} of `{}` is not supported", printable(&name)))?,
        };
        source.skip((start - at) as u64)?;
        let bytes = source.take((end - start) as u64, "the tensor")?;
        tensors.push((name, Array { dtype, is_assumed: false, shape, fortran_order: false, bytes }));
        at = end;
    }
    Ok(tensors)
}

#[derive(serde::Serialize)]
struct Header<'a> {
    #[serde(rename = "__metadata__", skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
    #[serde(flatten)]
    tensors: BTreeMap<&'a str, TensorInfo>,
}

/// Writes a file of one row-major tensor.
pub fn write(sink: &mut dyn Write, name: &str, array: &Array, metadata: Option<Value>) -> io::Result<()> {
    let dtype = stored_as(array.dtype).ok_or(io::ErrorKind::Unsupported)?;
    let info = TensorInfo { dtype, shape: array.shape.clone(), data_offsets: (0, array.bytes.len()) };
    let mut header = serde_json::to_vec(&Header { metadata, tensors: BTreeMap::from([(name, info)]) })?;
    header.resize(header.len().next_multiple_of(8), b' ');
    [&(header.len() as u64).to_le_bytes()[..], &header, &array.bytes]
        .into_iter()
        .try_for_each(|part| sink.write_all(part))
}
