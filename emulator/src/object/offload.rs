//! The container in which clang and hipcc put a HIP file's code objects.

const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The one code object of an offload bundle, or `bytes` if they are no bundle.
pub(super) fn unwrap(bytes: &[u8]) -> Result<&[u8], String> {
    const ADVICE: &str = "take one chip's code out with clang-offload-bundler";
    if bytes.starts_with(b"CCOB") {
        return Err(format!("this offload bundle is compressed; {ADVICE}"));
    }
    let Some(table) = bytes.strip_prefix(MAGIC) else { return Ok(bytes) };
    match entries(table, bytes).ok_or("this offload bundle is cut short")?[..] {
        [object] => Ok(object),
        ref objects => Err(format!("this offload bundle has code for {} chips; {ADVICE}", objects.len())),
    }
}

/// The entries that are for an AMD GPU.
fn entries<'a>(mut table: &[u8], file: &'a [u8]) -> Option<Vec<&'a [u8]>> {
    fn number(table: &mut &[u8]) -> Option<usize> {
        u64::from_le_bytes(table.split_off(..8)?.try_into().ok()?).try_into().ok()
    }
    let mut objects = Vec::new();
    for _ in 0..number(&mut table)? {
        let (start, len, name_len) = (number(&mut table)?, number(&mut table)?, number(&mut table)?);
        if table.split_off(..name_len)?.windows(6).any(|word| word == b"amdgcn") {
            objects.push(file.get(start..)?.get(..len)?);
        }
    }
    Some(objects)
}
