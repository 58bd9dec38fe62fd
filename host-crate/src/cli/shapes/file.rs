//! Reads a file of problems, in whichever format it is.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::reading::{Reading, Setting};
use super::table::Table;
use super::{Shape, aiter, columns, log};
use crate::cli::text::printable;
use crate::cli::{Failure, Outcome, note};

/// Room for a million lines of hipBLASLt's log, which has the longest.
const LARGEST_FILE: u64 = 1 << 30;

/// The problems of a file, or of standard input for `-`.
pub fn read(path: &Path, setting: Setting) -> Outcome<Vec<Shape>> {
    let complain = |why: String| Failure::usage(format!("{}: {why}", path.display()));
    let mut bytes = Vec::new();
    let mut slurp = |source: &mut dyn Read| source.take(LARGEST_FILE + 1).read_to_end(&mut bytes);
    let read =
        if path == "-" { slurp(&mut std::io::stdin()) } else { File::open(path).and_then(|mut file| slurp(&mut file)) };
    if read.map_err(|error| complain(error.to_string()))? as u64 > LARGEST_FILE {
        return Err(complain(format!("a shapes file holds at most {} GiB; split it", LARGEST_FILE >> 30)));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (shapes, remarks) = parse(&encoding_rs::UTF_8.decode(&bytes).0, &name, setting).map_err(complain)?;
    remarks.iter().for_each(|remark| note!("note: {}: {}", path.display(), printable(remark)));
    Ok(shapes)
}

/// The problems, and remarks on what was passed over or changed. One bad row refuses a file in our own format, since
/// someone wrote it for us. In another tool's, that line alone is skipped.
pub fn parse(text: &str, file_name: &str, setting: Setting) -> Result<(Vec<Shape>, Vec<String>), String> {
    let plain = text.contains('\r').then(|| text.replace("\r\n", "\n").replace('\r', "\n"));
    let (text, mut reading) = (plain.as_deref().unwrap_or(text), Reading::new(setting));
    let table = Table::find(text);
    if table.is_none()
        && let Some(size) = text.lines().next().and_then(super::mixture::missing_size)
    {
        return Err(format!("the header is that of expert layers, but has no column `{size}`"));
    }
    let nothing = if table.is_some() {
        "there are no problems under the header"
    } else if aiter::is_of_experts(text) {
        "this is a list of aiter's mixtures of experts, not of matrix products"
    } else if log::is_trace(text) {
        "this is a trace of rocBLAS or hipBLASLt, which wavetile does not read; \
         log with ROCBLAS_LAYER=4 or HIPBLASLT_LOG_MASK=64"
    } else {
        "no header names the columns m, n and k, and no line is from a log of rocBLAS, hipBLASLt or TunableOp; \
         a shapes file is CSV that starts like `batch,m,n,k,dtype`, or `experts,top_k,hidden,intermediate,tokens,dtype`"
    };
    match table.filter(|table| !log::results::is_header(&table.header)) {
        Some(table) if !table.is_of_experts && aiter::is_header(&table.header, file_name) => {
            aiter::read(table, file_name, &mut reading)
        }
        Some(table) => columns::read(table, &mut reading),
        None => log::read(text, &mut reading),
    }?;
    reading.finish(nothing)
}
