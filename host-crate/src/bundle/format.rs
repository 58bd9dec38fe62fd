//! Reads the bundle that `wavetile-build` writes, whose `bundle` module describes it.

use crate::{Error, Result, Target};

const MAGIC: &[u8] = b"wavetile-bundle/1\n";

pub struct Index {
    pub targets: Vec<Target>,
    /// What `WAVETILE_KERNELS` was.
    pub filter: &'static str,
    /// By target, then by symbol.
    entries: Vec<Entry>,
}

pub struct Entry {
    target: Target,
    pub symbol: &'static str,
    pub compressed: &'static [u8],
}

impl Index {
    pub fn read(bundle: &'static [u8]) -> Option<Self> {
        let rest = &mut bundle.strip_prefix(MAGIC)?;
        let targets = text(rest)?.split(',').map(Target::from_name).collect::<Option<_>>()?;
        let (filter, mut entries) = (text(rest)?, Vec::new());
        while !rest.is_empty() {
            entries.push(Entry {
                target: Target::from_name(text(rest)?)?,
                symbol: text(rest)?,
                compressed: field(rest)?,
            });
        }
        entries.sort_by_key(|entry| (entry.target, entry.symbol));
        Some(Self { targets, filter, entries })
    }

    pub fn entries(&self, target: Target) -> &[Entry] {
        let from = &self.entries[self.entries.partition_point(|entry| entry.target < target)..];
        &from[..from.partition_point(|entry| entry.target == target)]
    }
}

impl Entry {
    pub fn find<'a>(entries: &'a [Entry], symbol: &str) -> Option<&'a Entry> {
        entries.binary_search_by_key(&symbol, |entry| entry.symbol).ok().map(|index| &entries[index])
    }

    pub fn decompress(&self) -> Result<Vec<u8>> {
        miniz_oxide::inflate::decompress_to_vec_zlib(self.compressed)
            .map_err(|error| Error::Unsupported(format!("the embedded kernel `{}` is damaged: {error}", self.symbol)))
    }
}

fn field(rest: &mut &'static [u8]) -> Option<&'static [u8]> {
    let len = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..len as usize)
}

fn text(rest: &mut &'static [u8]) -> Option<&'static str> {
    str::from_utf8(field(rest)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kernels;

    fn bundle(filter: &str) -> &'static [u8] {
        let image = miniz_oxide::deflate::compress_to_vec_zlib(b"code", 1);
        let fields: [&[u8]; 8] = [b"gfx942,sm_90", filter.as_bytes(), b"sm_90", b"b", &image, b"sm_90", b"a", b"junk"];
        let fields = fields.iter().flat_map(|field| [&(field.len() as u32).to_le_bytes(), *field].concat());
        MAGIC.iter().copied().chain(fields).collect::<Vec<_>>().leak()
    }

    #[test]
    fn kernels_are_found_by_target_and_symbol() {
        let kernels = Kernels::__from_bundle(bundle(""));
        assert_eq!(kernels.symbols(Target::Sm90).unwrap().collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(kernels.symbols(Target::Gfx942).unwrap().count(), 0);
        assert_eq!(kernels.image(Target::Sm90, "b").unwrap(), b"code");
        assert!(kernels.contains(Target::Sm90, "a") && !kernels.contains(Target::Gfx942, "a"));
    }

    #[test]
    fn errors_name_the_setting_to_change() {
        let error =
            |bundle, target, symbol| Kernels::__from_bundle(bundle).image(target, symbol).unwrap_err().to_string();
        assert!(error(bundle(""), Target::Gfx950, "b").contains("WAVETILE_ARCH=gfx950"));
        assert!(error(bundle("a,b"), Target::Sm90, "c").contains("WAVETILE_KERNELS=a,b"));
        assert!(error(bundle(""), Target::Sm90, "a").contains("damaged"));
        assert!(error(b"wavetile-bundle/2\n", Target::Sm90, "b").contains("same version"));
        assert!(error(&bundle("")[..40], Target::Sm90, "b").contains("same version"));
    }
}
