//! Numbers and tables for people to read.

/// Six significant digits, as C++ streams print a float.
pub fn six_digits(value: f64) -> String {
    let scientific = format!("{value:.5e}");
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return value.to_string().to_lowercase() };
    let exponent: i32 = exponent.parse().unwrap_or_default();
    let trim = |digits: &str| {
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }.to_owned()
    };
    if (-4..6).contains(&exponent) {
        trim(&format!("{value:.*}", (5 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trim(mantissa))
    }
}

/// At least three significant digits, with no exponent.
pub fn brief(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    format!("{value:.*}", decimals as usize)
}

/// A size in binary units.
pub fn bytes(count: u64) -> String {
    let unit = count.max(1).ilog2() / 10;
    match unit {
        0 => format!("{count} bytes"),
        _ => format!("{} {}iB", brief(count as f64 / (1u64 << (10 * unit)) as f64), b" KMGTPE"[unit as usize] as char),
    }
}

/// Someone else's text on one line, unable to steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// Aligned columns under their titles. Numbers go to the right, and a column with nothing in it is left out.
pub fn table(titles: &[&str], rows: &[Vec<String>]) -> String {
    let mut lines = vec![String::new(); rows.len() + 1];
    for (column, title) in titles.iter().enumerate() {
        let cells: Vec<String> = rows.iter().map(|row| printable(&row[column])).collect();
        if cells.iter().all(String::is_empty) {
            continue;
        }
        let numeric = cells.iter().all(|cell| cell.is_empty() || cell.trim_end_matches('%').parse::<f64>().is_ok());
        let cells = || std::iter::once(*title).chain(cells.iter().map(String::as_str));
        let width = cells().map(|cell| cell.chars().count()).max().unwrap_or(0).min(80);
        for (line, cell) in lines.iter_mut().zip(cells()) {
            *line += &if numeric { format!("{cell:>width$}  ") } else { format!("{cell:width$}  ") };
        }
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_digits_are_those_of_printf() {
        let values = [0.012768, 14.782556, 939.62907, 100.0, 999999.7, 0.00001234, 0.0, 123456.0];
        let expected = ["0.012768", "14.7826", "939.629", "100", "1e+06", "1.234e-05", "0", "123456"];
        assert_eq!(values.map(six_digits), expected);
    }

    #[test]
    fn a_table_aligns_and_drops_empty_columns() {
        let rows = [["a\nb", "", "1.5"], ["c", "", "12.25"]].map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&["name", "unused", "ms"], &rows), "name     ms\na b     1.5\nc     12.25");
    }
}
