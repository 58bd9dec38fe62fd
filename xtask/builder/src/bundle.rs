//! The file that a program embeds: every kernel for every GPU, each compressed by itself.
//!
//! After the magic line, all is fields of a little-endian `u32` length and that many bytes: the GPUs with commas
//! between them, the filter, and then each kernel's GPU, symbol and zlib stream.

use crate::cache::{self, Cache};
use crate::{Built, Result};

const MAGIC: &[u8] = b"wavetile-bundle/1\n";
const COMPRESSION_LEVEL: u8 = 6;

pub fn encode(built: &Built, filter: &str, cache: Option<&Cache>) -> Result<Vec<u8>> {
    let mut bundle = MAGIC.to_vec();
    let mut field = |bytes: &[u8]| {
        bundle.extend((bytes.len() as u32).to_le_bytes());
        bundle.extend_from_slice(bytes);
    };
    field(built.archs.iter().map(|arch| arch.name()).collect::<Vec<_>>().join(",").as_bytes());
    field(filter.as_bytes());
    for kernel in &built.kernels {
        field(kernel.arch.name().as_bytes());
        field(kernel.name.as_bytes());
        field(&compress(&kernel.image, cache)?);
    }
    Ok(bundle)
}

/// Cached, because a build script's dependencies are seldom optimised.
fn compress(image: &[u8], cache: Option<&Cache>) -> Result<Vec<u8>> {
    let key = cache::digest(("zlib", image));
    if let Some(compressed) = cache.and_then(|cache| cache.get(&key)) {
        return Ok(compressed);
    }
    let compressed = miniz_oxide::deflate::compress_to_vec_zlib(image, COMPRESSION_LEVEL);
    cache.map_or(Ok(()), |cache| cache.put(&key, &compressed)).map(|()| compressed)
}
