//! Source lines, from the DWARF line table.

use gimli::{Dwarf, EndianSlice, LittleEndian};
use serde::Serialize;
use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

/// Rows read from one code object, which bounds what a corrupt table can cost.
const MAX_ROWS: usize = 1 << 22;
const MAX_UNITS: usize = 1 << 10;
/// Longer paths, and more files, are taken for corruption.
const MAX_PATH: usize = 4096;
const MAX_FILES: usize = 1 << 14;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file's path, as the compiler was given it.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// Where the compiler ran: a relative `file` starts from here.
    #[serde(skip)]
    pub directory: String,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Default)]
pub(crate) struct LineTable {
    /// Each file's path and its unit's directory.
    files: Vec<(String, String)>,
    /// Sorted by address. `None` ends a sequence.
    rows: Vec<(u64, Option<(usize, u32)>)>,
}

impl LineTable {
    /// Keeps whatever precedes a fault in the table: lines are a help, and never a reason to refuse a kernel.
    pub fn parse<'a>(section: impl Fn(&str) -> &'a [u8]) -> LineTable {
        let mut table = LineTable::default();
        let load = |id: gimli::SectionId| Ok(EndianSlice::new(section(id.name()), LittleEndian));
        let _ = Dwarf::load(load).and_then(|dwarf| table.read(&dwarf));
        table.rows.sort_by_key(|&(address, place)| (address, place.is_some()));
        table
    }

    fn read(&mut self, dwarf: &Dwarf<EndianSlice<'_, LittleEndian>>) -> gimli::Result<()> {
        let text = |bytes: EndianSlice<'_, LittleEndian>| {
            String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_PATH)]).into_owned()
        };
        // Units may all share one long table, so the rows that are skipped count too.
        let (mut units, mut rows_read) = (dwarf.units(), 0);
        for _ in 0..MAX_UNITS {
            let Some(header) = units.next()? else { break };
            let unit = dwarf.unit(header)?;
            let Some(program) = unit.line_program.clone() else { continue };
            let directory = unit.comp_dir.map(text).unwrap_or_default();
            let mut known = HashMap::new();
            let mut rows = program.rows();
            while let Some((header, row)) = rows.next_row()? {
                rows_read += 1;
                if rows_read > MAX_ROWS || self.files.len() >= MAX_FILES {
                    return Ok(());
                }
                if row.end_sequence() {
                    self.rows.push((row.address(), None));
                    continue;
                }
                // Line 0 marks code that the compiler merged or made up. The line before it is the best guess.
                let (Some(line), Some(file)) = (row.line(), row.file(header)) else { continue };
                let index = *known.entry(row.file_index()).or_insert(self.files.len());
                if index == self.files.len() {
                    let mut path = PathBuf::new();
                    if let Some(folder) = file.directory(header).filter(|_| file.directory_index() != 0) {
                        path.push(text(dwarf.attr_string(&unit, folder)?));
                    }
                    path.push(text(dwarf.attr_string(&unit, file.path_name())?));
                    self.files.push((path.to_string_lossy().into_owned(), directory.clone()));
                }
                self.rows.push((row.address(), Some((index, line.get() as u32))));
            }
        }
        Ok(())
    }

    pub fn at(&self, address: u64) -> Option<SourceLine> {
        let row = self.rows.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        let (file, line) = self.rows[row].1?;
        let (file, directory) = self.files[file].clone();
        Some(SourceLine { file, line, directory })
    }
}
