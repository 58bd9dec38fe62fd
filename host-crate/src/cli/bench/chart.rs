//! The results as an SVG bar chart: the ratio to the baseline if there is one, else the speed.

use std::io::{self, Write};

use super::record::{Record, Verification, mean_ratio};
use crate::cli::text::brief;
use crate::draw::svg::escape;

const ROW_HEIGHT: f64 = 24.0;
const TOP: f64 = 72.0;
const PLOT_WIDTH: f64 = 420.0;
/// Room after the longest bar for its figures.
const RIGHT: f64 = 210.0;
/// A generous width for one character of the 12-pixel font.
const CHARACTER: f64 = 7.2;
const LONGEST_LABEL: usize = 64;

const AHEAD: &str = "#2a6fb0";
const BEHIND: &str = "#d9822b";
const WRONG: &str = "#c0392b";

/// One row of the chart.
struct Bar {
    label: String,
    value: f64,
    colour: &'static str,
    caption: String,
}

fn bar<P>(record: &Record<P>, compared: bool) -> Bar {
    let label = match record.title() {
        _ if !record.planned => format!("with {}", record.kernel.as_deref().unwrap_or_default()),
        title if title.chars().count() > LONGEST_LABEL => title.chars().take(LONGEST_LABEL - 1).chain(['…']).collect(),
        title => title,
    };
    let time = record.time_us.unwrap_or(0.0);
    let (value, colour, caption) = match (record.apart.apart_ratio.or(record.ratio), record.tflops) {
        _ if record.verification == Verification::Fail => (0.0, WRONG, "failed".into()),
        (Some(ratio), _) => {
            let ours = record.apart.apart_us.unwrap_or(time);
            let caption = format!("{ratio:.2}  ({} vs {} µs)", brief(ours), brief(ours * ratio));
            (ratio, if ratio >= 1.0 { AHEAD } else { BEHIND }, caption)
        }
        (None, Some(tflops)) if !compared && !record.emulated => {
            (tflops, AHEAD, format!("{}  ({} µs)", brief(tflops), brief(time)))
        }
        _ if compared => (0.0, AHEAD, format!("no baseline  ({} µs)", brief(time))),
        _ => (time / 1e3, AHEAD, brief(time / 1e3)),
    };
    Bar { label, value, colour, caption }
}

fn headings<P>(records: &[Record<P>]) -> [String; 2] {
    let device = records.first().map_or("", |record| &record.device_name);
    let apart = mean_ratio(records, |record| record.apart.apart_ratio);
    let way = if apart.is_some() { ", each launch after another kernel" } else { "" };
    match (records.iter().find_map(|record| record.baseline), apart.or(mean_ratio(records, |record| record.ratio))) {
        (Some(baseline), Some((mean, ..))) => [
            format!("wavetile against {baseline} on {device}{way}"),
            format!("{baseline}'s time over wavetile's: above 1, wavetile is faster. Geometric mean {mean:.2}."),
        ],
        _ if records.iter().any(|record| record.emulated) => [
            format!("wavetile on an {device}"),
            "Milliseconds of emulation on the CPU, which say nothing of a GPU's speed.".into(),
        ],
        _ => [format!("wavetile on {device}"), "TFLOP/s".into()],
    }
}

/// The step between grid lines: 1, 2 or 5 times a power of ten, giving at most seven of them.
fn grid_step(largest: f64) -> f64 {
    let power = 10f64.powf((largest / 7.0).log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|times| times * power).find(|step| largest / step <= 7.0).unwrap_or(10.0 * power)
}

pub fn write<P>(sink: &mut dyn Write, records: &[Record<P>]) -> io::Result<()> {
    let compared = mean_ratio(records, |record| record.ratio).is_some();
    let bars: Vec<_> = records.iter().map(|record| bar(record, compared)).collect();
    let largest = bars
        .iter()
        .map(|bar| bar.value)
        .filter(|value| value.is_finite())
        .fold(if compared { 1.0 } else { 1e-3 }, f64::max);
    let left = 24.0 + CHARACTER * bars.iter().map(|bar| bar.label.chars().count()).max().unwrap_or(0) as f64;
    let x = |value: f64| left + PLOT_WIDTH * value.min(largest) / largest;
    let bottom = TOP + ROW_HEIGHT * bars.len() as f64;
    let (width, height, [title, subtitle]) =
        ((left + PLOT_WIDTH + RIGHT).ceil(), bottom + 34.0, headings(records).map(|text| escape(&text)));

    writeln!(
        sink,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"
 font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#222" role="img"><title>{title}</title>
<rect width="100%" height="100%" fill="white"/>
<text x="16" y="28" font-size="16" font-weight="bold">{title}</text>
<text x="16" y="48" fill="#555">{subtitle}</text>"##
    )?;
    let rule =
        |value: f64, colour: &str| format!(r#"<path d="M{:.1} {}V{bottom}" stroke="{colour}"/>"#, x(value), TOP - 6.0);
    let step = grid_step(largest);
    for value in (0..=(largest / step) as u32).map(|line| f64::from(line) * step) {
        writeln!(sink, "{}", rule(value, "#e3e3e3"))?;
        let (centre, baseline, tick) = (x(value), bottom + 16.0, value as f32);
        writeln!(sink, r##"<text x="{centre:.1}" y="{baseline}" text-anchor="middle" fill="#555">{tick}</text>"##)?;
    }
    for (index, Bar { label, value, colour, caption }) in bars.iter().enumerate() {
        let (top, end) = (TOP + ROW_HEIGHT * index as f64, x(*value));
        let (baseline, start) = (top + 14.0, 6.0 + if compared { end.max(x(1.0)) } else { end });
        writeln!(sink, r#"<text x="{:.1}" y="{baseline}" text-anchor="end">{}</text>"#, left - 8.0, escape(label))?;
        let (y, length) = (top + 2.0, end - left);
        writeln!(sink, r#"<rect x="{left:.1}" y="{y}" width="{length:.1}" height="16" fill="{colour}"/>"#)?;
        let ink = if *colour == WRONG { WRONG } else { "#222" };
        writeln!(sink, r#"<text x="{start:.1}" y="{baseline}" fill="{ink}">{}</text>"#, escape(caption))?;
    }
    if compared {
        writeln!(sink, "{}", rule(1.0, "#222"))?;
    }
    writeln!(sink, "</svg>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_as_long_as_their_ratios_and_names_stay_text() {
        let record = |name: &str, ratio: Option<f64>| Record::<()> {
            name: name.into(),
            device_name: "a GPU".into(),
            planned: true,
            baseline: Some("cuBLASLt"),
            time_us: Some(10.0),
            baseline_time_us: ratio.map(|ratio| 10.0 * ratio),
            ratio,
            ..Record::default()
        };
        let records = [
            record("<b> & \u{1b}", Some(2.0)),
            record("slower", Some(0.5)),
            record("alone", None),
            record("bad", Some(2.0)).failed(""),
        ];
        let mut svg = Vec::new();
        write(&mut svg, &records).unwrap();
        let svg = String::from_utf8(svg).unwrap();
        for part in [">&lt;b&gt; &amp;  <", r#"width="420.0""#, r#"width="105.0""#, "no baseline", "failed"] {
            assert!(svg.contains(part), "{part} is not in {svg}");
        }
    }
}
