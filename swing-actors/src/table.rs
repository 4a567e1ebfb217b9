//! CSV files as people and spreadsheets save them: with commas, semicolons or tabs, decimal commas,
//! empty rows, and titles above the header.

use std::cell::OnceCell;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use unicode_normalization::UnicodeNormalization;

/// Months of one sensor's readings, and little enough to hold on a Raspberry Pi.
const MAX_BYTES: u64 = 128 << 20;
/// How far down the header may be.
const HEAD_ROWS: usize = 40;
/// On a tie the last wins.
const SEPARATORS: [u8; 4] = [b'|', b'\t', b';', b','];

/// A row that is neither empty nor a Markdown fence.
#[derive(Clone, Debug)]
pub struct Row {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// Its cells, trimmed, without the empty ones at the end.
    pub cells: Vec<String>,
}

impl Row {
    /// The cell in `column`, which is empty if the row ends sooner.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The column that holds `name`, in any letter case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.cells.iter().position(|cell| cell.eq_ignore_ascii_case(name))
    }
}

/// A header and the rows below it.
pub struct Table {
    text: String,
    separator: u8,
    header: Row,
    has_decimal_commas: OnceCell<bool>,
}

/// Reads a text file of a size that a table may have.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
    match read {
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            bail!("it is not UTF-8 text; save it as \"CSV UTF-8\"")
        }
        read => ensure!(read? as u64 <= MAX_BYTES, "it is over {} MB; split it", MAX_BYTES >> 20),
    }
    Ok(text)
}

impl Table {
    /// Parses `text` with whichever separator gives the widest header. `find_header` picks the
    /// header among the first rows; if it never does, there is no table.
    pub fn parse(text: &str, find_header: impl Fn(&[Row]) -> Option<&Row>) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let text: String = text.nfc().collect();
        let headers = SEPARATORS.into_iter().filter_map(|separator| {
            let head: Vec<_> = rows(&text, separator).take(HEAD_ROWS).collect();
            Some((separator, find_header(&head)?.clone()))
        });
        let (separator, header) = headers.max_by_key(|(_, header)| header.cells.len())?;
        Some(Self { text, separator, header, has_decimal_commas: OnceCell::new() })
    }

    /// The header.
    pub fn header(&self) -> &Row {
        &self.header
    }

    /// The rows below the header. One that is wider than the header is an error, as its cells may
    /// have slipped.
    pub fn rows(&self) -> impl Iterator<Item = anyhow::Result<Row>> {
        let below = rows(&self.text, self.separator).skip_while(|row| row.line <= self.header.line);
        below.map(|row| {
            let (line, cells, columns) = (row.line, row.cells.len(), self.header.cells.len());
            ensure!(
                cells <= columns,
                "line {line} has {cells} cells but the header names {columns}; name every column, \
                 and put quotes around a cell that holds the separator"
            );
            Ok(row)
        })
    }

    /// The finite number in a cell. An error names the line, the column and the value.
    pub fn number(&self, row: &Row, column: usize) -> anyhow::Result<f64> {
        let (line, name, cell) = (row.line, self.header.cell(column), row.cell(column));
        let value = parse_number(cell).with_context(|| match cell {
            "" => format!("line {line}: {name:?} is empty; give a number"),
            _ => format!("line {line}: {name:?} is {cell:?}; give a plain number, such as 1200.5"),
        })?;
        let may_be_thousands = |mark| looks_grouped(cell, mark) && (mark == '.') == self.has_decimal_commas();
        ensure!(
            !may_be_thousands(',') && !may_be_thousands('.'),
            "line {line}: {name:?} is {cell:?}, which may have a decimal mark or a thousands mark; \
             write numbers without thousands marks, and with one kind of decimal mark"
        );
        Ok(value)
    }

    fn has_decimal_commas(&self) -> bool {
        let proves = |cell: &String| cell.contains(',') && !looks_grouped(cell, ',') && parse_number(cell).is_some();
        *self.has_decimal_commas.get_or_init(|| self.rows().flatten().any(|row| row.cells.iter().any(proves)))
    }
}

/// A finite number with either decimal mark.
pub fn parse_number(cell: &str) -> Option<f64> {
    cell.replace(',', ".").parse().ok().filter(|value: &f64| value.is_finite())
}

/// Whether `mark` could be separating thousands, as in 12,345.
fn looks_grouped(cell: &str, mark: char) -> bool {
    cell.trim_start_matches(['-', '+']).split_once(mark).is_some_and(|(high, low)| {
        let digits = low.bytes().all(|byte| byte.is_ascii_digit());
        digits && low.len() == 3 && (1..=3).contains(&high.len()) && !high.starts_with('0')
    })
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true);
    // Reading valid UTF-8 from memory, with rows of any width, cannot fail.
    reader.from_reader(text.as_bytes()).into_records().flatten().filter_map(|record| {
        let position = record.position()?;
        let skipped = text.bytes().skip(position.byte() as usize).take_while(|&byte| byte == b'\n');
        let mut cells: Vec<_> = record.iter().map(|cell| cell.trim().to_owned()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty() && !cell.starts_with("```"))? + 1);
        Some(Row { line: position.line() + skipped.count() as u64, cells })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(text: &str) -> anyhow::Result<Vec<(u64, f64)>> {
        let table = Table::parse(text, |rows| rows.iter().find(|row| row.column("b").is_some())).unwrap();
        let column = table.header().column("b").unwrap();
        table.rows().map(|row| row.and_then(|row| Ok((row.line, table.number(&row, column)?)))).collect()
    }

    #[test]
    fn an_export_reads_like_a_clean_file_and_keeps_its_line_numbers() {
        let export = "\u{feff}Readings, March\r\n\r\nA; B ;\r\nx;1,5;\r\n\r\n\r\n;;\r\n\"y;z\";1,250;\r\n";
        assert_eq!(numbers(export).unwrap(), [(4, 1.5), (8, 1.25)]);
        assert_eq!(numbers("a\tb\rx\t1.250\r").unwrap(), [(2, 1.25)]);
    }

    #[test]
    fn a_number_that_reads_two_ways_is_refused() {
        for text in ["a,b\nx,1.5\ny,\"1,200\"", "a;b\nx;1,5\ny;1.200", "a,b\nx,1\ny,1,5", "a,b\nx,1\ny,NaN"] {
            assert!(numbers(text).unwrap_err().to_string().starts_with("line 3"), "{text}");
        }
    }
}
