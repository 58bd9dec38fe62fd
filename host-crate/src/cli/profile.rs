//! A launch's profile, as text and as JSON.

use std::cmp::Reverse;

use super::text::{printable, table};
use crate::Device;
use crate::emulator::{Counts, Profile, Report, Traffic};

const CAUTION: &str = "These are counts from the emulator, not times: they do not say how fast a GPU is.";
/// Rows in each of the tables that can be long. The JSON has them all.
const MOST_ROWS: usize = 24;

fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { String::new() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}

/// A table of counts, each row under its own label.
fn counts_table(label: &str, rows: impl Iterator<Item = (String, Counts)>, total: Counts) -> String {
    let titles =
        [label, "instructions", "share", "lanes active", "LDS cycles", "conflicts", "bytes used", "bytes fetched"];
    let rows = rows.map(|(label, counts)| {
        let if_any = |of: u64, count: u64| if of == 0 { String::new() } else { count.to_string() };
        let Counts { executed, lanes, active_lanes, lds_cycles, lds_conflicts, bytes_used, bytes_fetched, .. } = counts;
        let shares = [percent(executed, total.executed), percent(active_lanes, lanes)];
        let lds = [lds_cycles, lds_conflicts].map(|count| if_any(lds_cycles, count));
        let bytes = [bytes_used, bytes_fetched].map(|count| if_any(bytes_used, count));
        [[label, executed.to_string()], shares, lds, bytes].concat()
    });
    table(&titles, &rows.collect::<Vec<_>>())
}

fn by_line(profile: &Profile) -> Option<String> {
    let mut lines: Vec<_> = profile.by_line().into_iter().collect();
    lines.iter().find(|(line, _)| line.is_some())?;
    lines.sort_by_key(|(_, counts)| Reverse(counts.executed));
    let others = lines.split_off(lines.len().min(MOST_ROWS));
    lines.sort_by_key(|&(line, _)| line);
    let rows = lines.into_iter().map(|(line, counts)| (line.map_or("no line".into(), ToString::to_string), counts));
    let mut rest = Counts::default();
    others.iter().for_each(|&(_, counts)| rest += counts);
    let rest = (!others.is_empty()).then(|| (format!("{} other lines", others.len()), rest));
    Some(counts_table("source line", rows.chain(rest), profile.total()))
}

fn conflicts(profile: &Profile) -> Option<String> {
    let mut worst: Vec<_> = profile.instructions.iter().filter(|it| it.counts.lds_conflicts > 0).collect();
    worst.sort_by_key(|it| Reverse(it.counts.lds_conflicts));
    let rows = worst.iter().take(MOST_ROWS / 3).map(|it| {
        let Counts { lds_cycles, lds_conflicts, .. } = it.counts;
        vec![
            format!("{:#x}: {}", it.address, it.text),
            lds_conflicts.to_string(),
            format!("{:.1}", lds_cycles as f64 / (lds_cycles - lds_conflicts) as f64),
            if it.phases_assumed { "assumed" } else { "measured" }.into(),
            it.source.as_ref().map(ToString::to_string).unwrap_or_default(),
        ]
    });
    let titles = ["most bank conflicts", "conflicts", "ways", "phases", "source line"];
    (!worst.is_empty()).then(|| table(&titles, &rows.collect::<Vec<_>>()))
}

fn buffers(profile: &Profile) -> Option<String> {
    let rows = profile.buffers.iter().map(|buffer| {
        let name = buffer.argument.clone().unwrap_or_else(|| format!("{:#x}", buffer.address));
        let cells = |Traffic { used, fetched, .. }| [used, fetched].map(|bytes| bytes.to_string());
        [[name, buffer.bytes.to_string()], cells(buffer.read), cells(buffer.written)].concat()
    });
    let titles = ["buffer", "bytes", "read: used", "fetched", "written: used", "fetched"];
    (!profile.buffers.is_empty()).then(|| table(&titles, &rows.collect::<Vec<_>>()))
}

pub fn describe(report: &Report) -> String {
    let Some(profile) = &report.profile else { return String::new() };
    let total = profile.total();
    let Counts { executed, lds_cycles, lds_conflicts, bytes_used, bytes_fetched, .. } = total;
    let mut head = format!("Profile of {}\n{CAUTION}\n", printable(&report.kernel));
    head += &format!("\ninstructions: {executed}, in {} workgroups", report.workgroups);
    if total.lanes > 0 {
        head += &format!("\nlanes active: {}", percent(total.active_lanes, total.lanes));
    }
    head += &format!("\nLDS bank conflicts: {lds_conflicts}, of {lds_cycles} LDS cycles");
    head += &format!(
        "\nglobal memory: {bytes_fetched} bytes fetched in {}-byte lines, {bytes_used} bytes used",
        profile.line_bytes
    );
    let kinds = profile.by_kind().into_iter().map(|(kind, counts)| (kind.to_string(), counts));
    let lines = by_line(profile).unwrap_or_else(|| "The code object has no source lines; compile it with -g.".into());
    let parts =
        [Some(head), Some(counts_table("kind", kinds, total)), Some(lines), conflicts(profile), buffers(profile)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// The profile of each kernel's last launch since the last call, if the device keeps any.
pub fn describe_launches(device: &Device) -> Option<String> {
    let mut last: Vec<Report> = Vec::new();
    for report in device.take_reports() {
        last.retain(|earlier| earlier.kernel != report.kernel);
        last.push(report);
    }
    (!last.is_empty()).then(|| last.iter().map(|report| format!("\n{}\n", describe(report))).collect())
}

pub fn record(report: &Report) -> Option<serde_json::Value> {
    let profile = report.profile.as_ref()?;
    let lines = profile.by_line().into_iter().map(|(line, counts)| {
        let mut record = serde_json::json!(counts);
        record["source"] = serde_json::json!(line);
        record
    });
    Some(serde_json::json!({
        "note": CAUTION, "workgroups": report.workgroups, "line_bytes": profile.line_bytes, "total": profile.total(),
        "by_kind": profile.by_kind(), "by_line": lines.collect::<Vec<_>>(), "buffers": profile.buffers,
        "instructions": profile.instructions,
    }))
}
