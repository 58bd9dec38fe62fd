//! Our own format, in which `bench` also writes its reports.

use csv::StringRecord;

use super::mixture::{self, Mixture};
use super::number::{real, whole};
use super::reading::{Reading, Setting};
use super::table::Table;
use super::{Precision, Shape, output_type, words};
use crate::DType;
use crate::gemm::{Activation, Layout, Problem};

/// The columns of a report that say how its problem went.
const RESULTS: &str = "device device_name emulated planned kernel time_us tflops gbytes share_of_limit limit \
    verification checked_elements sampled error baseline baseline_time_us baseline_tflops baseline_verification \
    baseline_error ratio host_us bare_host_us apart_us baseline_apart_us apart_ratio";

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    /// These three come from a report of `bench`.
    Row,
    PlannersSplitK,
    FormatVersion,
    Name,
    Phase,
    Batch,
    M,
    N,
    K,
    Layout(usize),
    Stride(usize),
    BatchStride(usize),
    SplitK,
    Dtype,
    DtypeOfB,
    DtypeOfC,
    Alpha,
    Beta,
    Bias,
    Scale(usize),
    Activation,
    BatchInvariant,
    /// These two are of an expert layer.
    Experts,
    TopK,
}

impl Column {
    pub fn titled(title: &str) -> Option<Column> {
        let key = words::keyword(title);
        let of_operand = |word: &str| {
            ["a", "b", "c"]
                .iter()
                .position(|operand| key == format!("{operand}{word}") || key == format!("{word}{operand}"))
        };
        let of_type = of_operand("dtype").or(of_operand("type")).or(of_operand("prec"));
        Some(match key.as_str() {
            "row" => Column::Row,
            "plannerssplitk" => Column::PlannersSplitK,
            "formatversion" => Column::FormatVersion,
            "name" => Column::Name,
            "phase" => Column::Phase,
            "batch" | "batches" | "batchcount" | "batchsize" | "b" => Column::Batch,
            "m" => Column::M,
            "n" => Column::N,
            "k" => Column::K,
            "splitk" | "kbatch" => Column::SplitK,
            "dtype" | "type" | "datatype" | "prec" | "precision" => Column::Dtype,
            "outdtype" | "outputdtype" | "outprec" => Column::DtypeOfC,
            "alpha" => Column::Alpha,
            "beta" => Column::Beta,
            "bias" => Column::Bias,
            "activation" => Column::Activation,
            "batchinvariant" => Column::BatchInvariant,
            _ => (of_operand("layout").map(Column::Layout))
                .or(of_operand("stride").or(of_operand("ld")).map(Column::Stride))
                .or(of_operand("batchstride").map(Column::BatchStride))
                .or(of_operand("scale").filter(|&operand| operand < 2).map(Column::Scale))
                .or(of_type.map(|operand| [Column::Dtype, Column::DtypeOfB, Column::DtypeOfC][operand]))?,
        })
    }
}

pub fn read(table: Table<'_>, reading: &mut Reading) -> Result<(), String> {
    let (header, is_of_experts) = (table.header.clone(), table.is_of_experts);
    let titled = if is_of_experts { mixture::column } else { Column::titled };
    let is_report = header.iter().any(|title| Column::titled(title) == Some(Column::FormatVersion));
    let is_result = |title| is_report && RESULTS.split(' ').any(|it| words::keyword(it) == words::keyword(title));
    let mut columns = Vec::new();
    for (index, title) in header.iter().enumerate() {
        match titled(title).filter(|&column| is_report || column != Column::Row) {
            Some(column) if columns.iter().any(|&(known, _)| known == column) => {
                return Err(format!("the column {title:?} repeats"));
            }
            Some(column) => columns.push((column, index)),
            None if title.is_empty() || is_result(title) || is_report && is_of_experts => {}
            None => reading.remark(table.header_line, format!("the column {title:?} is not known, and is ignored")),
        }
    }
    table.rows(reading, |reading, line, row| {
        if columns.last().is_some_and(|&(_, index)| index >= row.len()) {
            reading.remark(line, "it has fewer cells than the header, so the last columns take their defaults");
        }
        let cells = Cells { header: &header, columns: &columns, row };
        reading
            .push(cells.shape(reading.setting, is_report, is_of_experts).map_err(|why| format!("line {line}, {why}"))?)
    })
}

/// One row of a file, under its header.
struct Cells<'a> {
    header: &'a StringRecord,
    columns: &'a [(Column, usize)],
    row: &'a StringRecord,
}

impl Cells<'_> {
    /// `None` if the file has no such column, or if the cell is empty and may be.
    fn get<T>(&self, column: Column, read: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        let Some(&(_, index)) = self.columns.iter().find(|known| known.0 == column) else { return Ok(None) };
        let cell = self.row.get(index).unwrap_or_default();
        if cell.is_empty() && !matches!(column, Column::M | Column::N | Column::K) {
            return Ok(None);
        }
        read(cell).map(Some).map_err(|why| format!("column {:?}: cannot read {cell:?}: {why}", &self.header[index]))
    }

    fn layout(&self, operand: usize) -> Result<Layout, String> {
        let layout = self.get(Column::Layout(operand), words::layout)?.unwrap_or(words::USUAL_LAYOUTS[operand]);
        let leading = self.get(Column::Stride(operand), |cell| if cell == "-1" { Ok(0) } else { whole(cell) })?;
        let batch = self.get(Column::BatchStride(operand), whole)?;
        Ok(words::strided(layout, leading.filter(|&stride| stride != 0), batch))
    }

    fn shape(&self, setting: Setting, is_report: bool, is_of_experts: bool) -> Result<Shape, String> {
        self.get(Column::FormatVersion, |cell| match whole(cell) {
            Ok(1) => Ok(()),
            _ => Err("this wavetile reads the reports of format 1".into()),
        })?;
        let [m, n, k, batch] = [Column::M, Column::N, Column::K, Column::Batch].map(|size| self.get(size, whole));
        let [m, n, k, batch] = [m?, n?, k?, batch?].map(|size| size.unwrap_or(1));
        let precision = self.get(Column::Dtype, Precision::or_format)?.or(setting.precision);
        let precision = precision.unwrap_or(Precision::Named(DType::F16));
        let (b, c) = (self.get(Column::DtypeOfB, Precision::or_format)?, self.get(Column::DtypeOfC, output_type)?);
        let [experts, top_k] = [Column::Experts, Column::TopK].map(|count| self.get(count, whole));
        let mixture = is_of_experts.then(|| Mixture::new(experts?, top_k?, precision, b)).transpose()?;
        let layer = if is_of_experts { None } else { super::layer::named(precision, b)? };
        let b = b.filter(|_| layer.is_none() && !is_of_experts);
        let planners = self.get(Column::PlannersSplitK, whole)?;
        let parts = self.get(Column::SplitK, whole)?.filter(|&parts| parts != 0 && Some(parts) != planners);
        let problem = Problem::with_types(words::types(setting.target, precision, b, c), m, n, k)
            .batch(batch)
            .a(self.layout(0)?)
            .b(self.layout(1)?)
            .c(self.layout(2)?)
            .split_k(parts.map(|parts| parts.try_into().unwrap_or(u32::MAX)))
            .alpha(self.get(Column::Alpha, real)?.unwrap_or(1.0))
            .beta(self.get(Column::Beta, real)?.unwrap_or(0.0))
            .bias(self.get(Column::Bias, words::bias)?.flatten())
            .scale_a(self.get(Column::Scale(0), words::scale)?.flatten())
            .scale_b(self.get(Column::Scale(1), words::scale)?.flatten())
            .activation(self.get(Column::Activation, words::activation)?.unwrap_or(Activation::None))
            .batch_invariant(self.get(Column::BatchInvariant, words::switch)?.unwrap_or(false));
        let text = |cell: &str| Ok(if is_report { unquoted(cell) } else { cell }.to_owned());
        let [name, phase] =
            [Column::Name, Column::Phase].map(|label| self.get(label, text).map(Option::unwrap_or_default));
        let row = self.get(Column::Row, whole).ok().flatten().unwrap_or(0);
        let shape = Shape { row, name: name?, phase: phase?, layer, mixture, ..Shape::unnamed(precision, problem) };
        super::layer::check(&shape).map(|()| shape)
    }
}

/// A spreadsheet would run a label that starts like a formula, so a report has a quote ahead of it.
pub fn quoted(label: &str) -> String {
    if is_formula(label) { format!("'{label}") } else { label.into() }
}

fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|label| is_formula(label)).unwrap_or(cell)
}

/// Looks past quotes, so that a label's own are told from ours.
fn is_formula(label: &str) -> bool {
    label.trim_start_matches('\'').starts_with(['=', '+', '-', '@'])
}
