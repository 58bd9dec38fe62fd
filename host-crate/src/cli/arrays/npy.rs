//! NumPy's .npy format, versions 1 to 3.

use std::io::{self, Write};

use super::{Array, Source};
use crate::DType;
use crate::cli::text::printable;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Far above the longest header of a plain array, which has at most 64 axes.
const LONGEST_HEADER: u64 = 1 << 20;

const TYPES: [(DType, &str); 6] = [
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::I8, "i1"),
    (DType::U8, "u1"),
    (DType::I32, "i4"),
    (DType::U32, "u4"),
];

/// What a file says of its array.
#[derive(Debug, PartialEq)]
pub struct Header {
    /// NumPy's name for the type, such as `<f2`.
    pub descr: String,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

/// Reads the header that follows the magic string and the two bytes of the version.
pub fn read(source: &mut Source, major_version: u8) -> Result<Header, String> {
    let width = match major_version {
        1 => 2,
        2 | 3 => 4,
        _ => return Err(format!(".npy version {major_version} is unknown; versions 1 to 3 are supported")),
    };
    let length = source.take(width, "the header")?.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    if length > LONGEST_HEADER {
        return Err(format!("the header claims {length} bytes, and the limit is {LONGEST_HEADER}"));
    }
    Header::parse(&String::from_utf8_lossy(&source.take(length, "the header")?))
}

impl Header {
    /// The text is a Python dictionary with exactly three keys.
    fn parse(text: &str) -> Result<Header, String> {
        let text: String = text.replace('"', "'").split_whitespace().collect();
        let value = |key: &str| text.split_once(&format!("'{key}':")).map(|(_, value)| value);
        if value("descr").is_some_and(|descr| descr.starts_with('[')) {
            return Err("the array is structured; save one field, as numpy.save(path, array['name'])".into());
        }
        let header = || {
            let descr = value("descr")?.strip_prefix('\'')?.split_once('\'')?.0.to_owned();
            let fortran_order = match value("fortran_order")?.split([',', '}']).next()? {
                "True" => true,
                "False" => false,
                _ => return None,
            };
            // Python 2 wrote an L after long integers.
            let lengths = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
            let shape = lengths.map(|length| length.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
            Some(Header { descr, fortran_order, shape })
        };
        header().ok_or_else(|| "the .npy header is damaged".into())
    }

    fn dtype(&self, raw: Option<DType>) -> Result<DType, String> {
        let code = self.descr.trim_start_matches(['<', '>', '|', '=']);
        if let Some((dtype, _)) = TYPES.iter().find(|(_, known)| *known == code) {
            return Ok(*dtype);
        }
        // NumPy saves the types of the ml_dtypes package as nameless bytes.
        match (code, raw) {
            ("V2", Some(dtype)) if dtype.size() == 2 => Ok(dtype),
            ("V1" | "f1", Some(dtype)) if dtype.size() == 1 => Ok(dtype),
            ("V2", _) => Err("the file does not name its 2-byte type; if it is bfloat16, pass --dtype bf16".into()),
            ("V1" | "f1", _) => Err("the file does not name its 1-byte type; pass it, as in --dtype e4m3".into()),
            _ => Err(format!(
                "the type {} is not supported; convert it first, as numpy.save(path, array.astype(numpy.float32)), \
                 or to float16 or int8",
                describe(code)
            )),
        }
    }

    /// Writes a file of version 1 that holds these elements.
    pub fn write(&self, sink: &mut dyn Write, elements: &[u8]) -> io::Result<()> {
        let shape: String = self.shape.iter().map(|length| format!("{length}, ")).collect();
        let order = if self.fortran_order { "True" } else { "False" };
        let mut header = format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({shape}), }}", self.descr);
        // The data starts at a multiple of 64 bytes.
        let length = (header.len() + 11).next_multiple_of(64) - 10;
        header += &" ".repeat(length - header.len() - 1);
        let length = u16::try_from(length).map_err(|_| io::Error::other("the array has too many axes"))?;
        [MAGIC, &[1, 0], &length.to_le_bytes(), header.as_bytes(), b"\n", elements]
            .into_iter()
            .try_for_each(|part| sink.write_all(part))
    }

    /// Reads the elements that follow the header.
    pub fn into_array(self, source: &mut Source, raw: Option<DType>) -> Result<Array, String> {
        let dtype = self.dtype(raw)?;
        let size = self.shape.iter().try_fold(dtype.size(), |size, &length| size.checked_mul(length));
        let size = size.ok_or_else(|| format!("the shape {:?} is more than any file holds", self.shape))?;
        let mut bytes = source.take(size as u64, &format!("the shape {:?}", self.shape))?;
        if self.descr.starts_with('>') {
            bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
        }
        Ok(Array { dtype, shape: self.shape, fortran_order: self.fortran_order, bytes })
    }
}

fn describe(code: &str) -> String {
    let kinds = [('f', "float"), ('i', "int"), ('u', "uint"), ('c', "complex")];
    let numeric = kinds.iter().find_map(|(letter, kind)| {
        Some(format!("{kind}{}", 8 * u32::from(code.strip_prefix(*letter)?.parse::<u8>().ok()?)))
    });
    numeric.unwrap_or_else(|| if code == "b1" { "bool".into() } else { format!("'{}'", printable(code)) })
}

/// Writes version 1. A type that NumPy lacks goes out as nameless bytes.
pub fn write(sink: &mut dyn Write, array: &Array) -> io::Result<()> {
    let code = TYPES.iter().find(|(dtype, _)| *dtype == array.dtype).map(|(_, code)| code.to_string());
    let code = code.unwrap_or_else(|| format!("V{}", array.dtype.size()));
    let header = Header { descr: format!("<{code}"), fortran_order: array.fortran_order, shape: array.shape.clone() };
    header.write(sink, &array.bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_of_other_writers_are_read() {
        let header = Header::parse("{\"shape\":(3L,4L),\"fortran_order\":True,\"descr\":\">f2\"}").unwrap();
        assert_eq!(header, Header { descr: ">f2".into(), fortran_order: true, shape: vec![3, 4] });
        assert_eq!(Header::parse("{'descr': '|i1', 'fortran_order': False, 'shape': (), }").unwrap().shape, [0; 0]);
    }

    #[test]
    fn no_prefix_of_a_header_is_read_as_another_array() {
        let text = "{'descr': '<f4', 'fortran_order': False, 'shape': (12, 34)";
        assert!(Header::parse(text).is_ok());
        assert!((0..text.len()).all(|end| Header::parse(&text[..end]).is_err()));
        assert!(Header::parse(&text.replace("12", "-1")).is_err());
    }
}
