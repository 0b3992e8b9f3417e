//! Tables as spreadsheets save them: any separator, a title above the header, and empty rows.

use anyhow::{Result, bail, ensure};

const MOST_ROWS_ABOVE_HEADER: usize = 50;

/// Named values, and where in its file they are.
pub struct Record {
    pub position: String,
    pub fields: Vec<(String, String)>,
}

/// The rows below the first row that `is_header` accepts. `wanted` describes that row.
pub fn records(
    text: &str,
    wanted: &str,
    is_header: impl Fn(&csv::StringRecord) -> bool,
) -> Result<Vec<Record>> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for separator in [b',', b';', b'\t', b'|'] {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut rows = builder.from_reader(text.as_bytes()).into_records();
        let Some(header) = rows.by_ref().take(MOST_ROWS_ABOVE_HEADER).flatten().find(&is_header)
        else {
            continue;
        };
        let mut records = Vec::new();
        for row in rows {
            let row = row?;
            let filled = row.iter().filter(|cell| !cell.is_empty()).count();
            if filled == 0 || row == header || (filled == 1 && row[0].starts_with('#')) {
                continue;
            }
            // The reader's position is before any blank lines that it skipped.
            let at = row.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
            let position =
                format!("row {}", at.0 + text[at.1..].bytes().take_while(|&b| b == b'\n').count());
            ensure!(
                row.iter().skip(header.len()).all(str::is_empty),
                "{position}: more cells than the header has; numbers with a decimal comma need quotes or semicolons"
            );
            let cells = row.iter().chain(std::iter::repeat(""));
            let fields = header.iter().zip(cells).map(|(name, cell)| (name.into(), cell.into()));
            records.push(Record { position, fields: fields.collect() });
        }
        return Ok(records);
    }
    bail!("no header row with {wanted}")
}
