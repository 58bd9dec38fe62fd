//! CSV as people save it: any usual separator, a title, comments and empty rows.

use std::ops::Range;

use csv::StringRecord;

use super::number::whole;
use super::reading::Reading;
use super::words::keyword;

pub const SEPARATORS: [u8; 4] = *b",;\t|";

/// How far down the header may be.
const TITLE_ROWS: usize = 100;

/// The rows under a header that names m, n and k, or the sizes of an expert layer.
pub struct Table<'a> {
    pub header: StringRecord,
    pub header_line: usize,
    pub is_of_experts: bool,
    header_bytes: Range<usize>,
    /// The places of m, n and k.
    sizes: [usize; 3],
    records: Records<'a>,
}

impl<'a> Table<'a> {
    pub fn find(text: &'a str) -> Option<Table<'a>> {
        SEPARATORS.into_iter().find_map(|separator| {
            let (mut records, mut header) = (Records::new(text, separator), StringRecord::new());
            for _ in 0..TITLE_ROWS {
                let (header_line, header_bytes) = records.next(&mut header)?;
                let of_product = sizes(&header);
                if let Some(sizes) = of_product.or_else(|| super::mixture::sizes(&header)) {
                    return Some(Table {
                        header,
                        header_line,
                        is_of_experts: of_product.is_none(),
                        header_bytes,
                        sizes,
                        records,
                    });
                }
            }
            None
        })
    }

    /// Calls `each` with the line and the cells of every row that is meant to be a problem.
    pub fn rows(
        mut self,
        reading: &mut Reading,
        mut each: impl FnMut(&mut Reading, usize, &StringRecord) -> Result<(), String>,
    ) -> Result<(), String> {
        self.refuse_swallowed_rows(self.header_line, self.header_bytes.clone(), 0)?;
        let (titles, mut row) = (width(&self.header), StringRecord::new());
        let mut sums = [0usize; 3];
        while let Some((line, bytes)) = self.records.next(&mut row) {
            self.refuse_swallowed_rows(line, bytes, usize::from(!is_comment(&row[0])))?;
            if is_blank(&row) || self.repeats_header(&row) {
                continue;
            }
            let sizes = self.sizes.map(|at| row.get(at).and_then(|cell| whole(cell).ok()).unwrap_or(0));
            if sizes == sums && sums != [0; 3] && row.iter().any(|cell| matches!(&*keyword(cell), "total" | "sum")) {
                reading.remark(line, "it adds up the rows above, and is skipped");
            } else if is_comment(&row[0]) {
                if row.len() >= titles {
                    reading.remark(line, "it starts with #, and is skipped");
                }
            } else if width(&row) > titles {
                return Err(format!(
                    "line {line} has more cells than the header; quote any cell that holds the separator"
                ));
            } else {
                sums = [0, 1, 2].map(|size| sums[size].saturating_add(sizes[size]));
                each(reading, line, &row)?;
            }
        }
        Ok(())
    }

    /// As when two files are joined.
    fn repeats_header(&self, row: &StringRecord) -> bool {
        row.get(self.sizes[0]).is_some_and(|cell| cell.eq_ignore_ascii_case(&self.header[self.sizes[0]]))
            && row.iter().map(keyword).eq(self.header.iter().map(keyword))
    }

    /// A quoted cell may span lines, but if more of them than `expected` are rows in themselves, the quote is a stray.
    fn refuse_swallowed_rows(&self, line: usize, bytes: Range<usize>, expected: usize) -> Result<(), String> {
        let record = self.records.text.get(bytes).unwrap_or_default().trim_matches('\n');
        let is_row = |line: &&str| {
            let cells: Vec<_> = line.split(char::from(self.records.separator)).collect();
            self.sizes.iter().all(|&at| cells.get(at).is_some_and(|cell| whole(cell.trim_matches([' ', '"'])).is_ok()))
        };
        if record.contains('\n') && record.lines().filter(is_row).count() > expected {
            return Err(format!(
                "line {line} opens a quote that runs on into the next rows; close it, or write the cell as \"\"\"a\" to \
                 start it with a quote"
            ));
        }
        Ok(())
    }
}

/// The places of m, n and k, if this is a header.
pub fn sizes(header: &StringRecord) -> Option<[usize; 3]> {
    let [m, n, k] = ["m", "n", "k"].map(|size| header.iter().position(|title| keyword(title) == size));
    Some([m?, n?, k?])
}

/// The cells of a single line.
pub fn cells(line: &str, separator: u8) -> StringRecord {
    let mut cells = StringRecord::new();
    Records::new(line, separator).next(&mut cells);
    cells
}

/// Up to the last cell that holds something.
pub fn width(row: &StringRecord) -> usize {
    (0..row.len()).rfind(|&index| !row[index].is_empty()).map_or(0, |last| last + 1)
}

/// Also the rule under the header of a Markdown table, and the fence around one.
fn is_blank(row: &StringRecord) -> bool {
    row.iter().all(|cell| cell.chars().all(|c| "-:`".contains(c)))
}

/// A spreadsheet's errors, such as `#REF!` and `#N/A`, are not comments.
pub fn is_comment(cell: &str) -> bool {
    let is_error = cell == "#N/A" || (cell.ends_with(['!', '?']) && !cell.contains(' '));
    cell.starts_with('#') && !is_error
}

struct Records<'a> {
    text: &'a str,
    separator: u8,
    reader: csv::Reader<&'a [u8]>,
}

impl<'a> Records<'a> {
    fn new(text: &'a str, separator: u8) -> Records<'a> {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        Records { text, separator, reader: builder.from_reader(text.as_bytes()) }
    }

    /// Reads a record, and gives its first line and its place in the text.
    fn next(&mut self, record: &mut StringRecord) -> Option<(usize, Range<usize>)> {
        // A flexible reader of a string has no errors. A record's position is ahead of the blank lines that it skips.
        self.reader.read_record(record).ok().filter(|&found| found)?;
        let (line, start) = record.position().map(|at| (at.line() as usize, at.byte() as usize))?;
        let blanks = self.text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
        Some((line + blanks, start..self.reader.position().byte() as usize))
    }
}
