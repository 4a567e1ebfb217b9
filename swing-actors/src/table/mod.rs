//! CSV files as people and spreadsheets save them: with commas, semicolons or tabs, decimal commas,
//! thousands marks, empty rows, titles above the header, and further headers below it.

mod number;

use std::cell::OnceCell;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use unicode_normalization::UnicodeNormalization;

use self::number::{Marks, Spelling};
pub use self::number::{is_number, parse_number};

/// Months of one sensor's readings, and little enough to hold on a Raspberry Pi.
const MAX_BYTES: u64 = 128 << 20;
/// How far down the header may be.
const HEAD_ROWS: usize = 100;
/// Further headers may bring a table up to this many columns.
const MAX_COLUMNS: usize = 2000;
/// On a tie the last wins, since a comma is the likeliest to be part of a cell.
const SEPARATORS: [u8; 4] = [b',', b'|', b';', b'\t'];
const ANNOTATIONS: [&str; 3] = ["#group", "#datatype", "#default"];

/// A row that is not empty, a Markdown fence or one of InfluxDB's annotations.
#[derive(Clone, Debug)]
pub struct Row {
    /// The line on which it starts, from 1.
    pub line: u64,
    /// Its cells, trimmed, without the empty ones at the end.
    pub cells: Vec<String>,
    /// How many cells it was written with, empty ones included.
    pub written: usize,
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
    /// With the columns that only further headers name.
    header: Row,
    /// How many columns the first header has.
    width: usize,
    marks: OnceCell<Marks>,
}

/// Reads a text file of a size that a table may have. Bytes that are neither UTF-8 nor UTF-16
/// become U+FFFD, which does no harm in a title or a note: see [`legible`].
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over {} MB; split it", MAX_BYTES >> 20);
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // A logger that loses power leaves zeros at the end.
    let text = text.trim_end_matches(['\0', '\x1a']);
    ensure!(!text.contains('\0'), "it is not UTF-8 text; save it as \"CSV UTF-8\"");
    Ok(text.into())
}

/// Refuses a name from line `line` that lost letters when its file was read.
pub fn legible(name: &str, line: u64) -> anyhow::Result<&str> {
    ensure!(
        !name.contains(char::REPLACEMENT_CHARACTER),
        "line {line}: {name:?} is not UTF-8 text; save the file as \"CSV UTF-8\""
    );
    Ok(name)
}

impl Table {
    /// Parses `text` with the separator that its `sep=` line names, or else the one that most rows
    /// fit. `find_header` picks the header among the first rows; if it never does, there is no table.
    pub fn parse(text: &str, find_header: impl Fn(&[Row]) -> Option<&Row>) -> Option<Self> {
        let text = text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n");
        let mut text: String = text.nfc().collect();
        let mut separators = SEPARATORS.to_vec();
        let first_line = text.lines().next()?;
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] = *first_line.trim_matches('"').as_bytes()
            && separator.is_ascii()
        {
            separators = vec![separator];
            text.drain(..first_line.len());
        }
        let headers = separators.into_iter().filter_map(|separator| {
            let head: Vec<_> = rows(&text, separator).take(HEAD_ROWS).collect();
            let header = find_header(&head)?.clone();
            let fits = |row: &&Row| row.line >= header.line && (2..=header.cells.len()).contains(&row.cells.len());
            Some((head.iter().filter(fits).count(), separator, header))
        });
        let headers = Vec::from_iter(headers);
        // A header of one column says nothing of the separator. With commas, a row that slips is noticed.
        let best =
            headers.iter().max_by_key(|&&(fitting, separator, _)| (fitting, fitting == 0 && separator == b','))?;
        // Of joined files with different separators, the first must not pass for a title.
        let is_earlier = |header: &Row| header.line < best.2.line && header.cells.get(..2) == best.2.cells.get(..2);
        let (_, separator, header) = headers.iter().find(|it| it.0 > 1 && is_earlier(&it.2)).unwrap_or(best).clone();
        let mut table = Self { text, separator, width: header.cells.len(), header, marks: OnceCell::new() };
        let mut names = table.header.clone();
        for name in table.below().filter(|row| table.is_header(row)).flat_map(|row| row.cells) {
            if !name.is_empty() && names.cells.len() < MAX_COLUMNS && names.column(&name).is_none() {
                names.cells.push(name);
            }
        }
        table.header = names;
        Some(table)
    }

    /// The header.
    pub fn header(&self) -> &Row {
        &self.header
    }

    /// The rows below the header. One that is wider than its header is an error, as its cells may
    /// have slipped. Those below a further header, as in joined files, are put in the first one's order.
    pub fn rows(&self) -> impl Iterator<Item = anyhow::Result<Row>> {
        let (mut places, mut first_above) = (None::<Vec<Option<usize>>>, String::new());
        self.below().filter_map(move |row| {
            if self.is_header(&row) {
                places = Some(row.cells.iter().map(|name| self.header.column(name)).collect());
                return None;
            }
            if row.cells.len() > 1 {
                first_above.clone_from(&row.cells[0]);
            } else if self.width > 1 && holds_a_row(&row, &first_above) {
                return Some(Err(anyhow!(
                    "line {} is one cell, {:?}, which holds a row; part its cells as the header does, with {:?}",
                    row.line,
                    row.cells[0],
                    char::from(self.separator)
                )));
            }
            Some(self.arrange(row, places.as_deref()))
        })
    }

    /// The finite number in a cell. An error names the line, the column and the value.
    pub fn number(&self, row: &Row, column: usize) -> anyhow::Result<f64> {
        self.number_in(row.cell(column), row, column)
    }

    /// The same for `digits`, which is the part of a cell that comes before a unit.
    pub fn number_in(&self, digits: &str, row: &Row, column: usize) -> anyhow::Result<f64> {
        let (line, name, cell) = (row.line, self.header.cell(column), row.cell(column));
        let spelling = Spelling::of(digits).with_context(|| match cell {
            "" => format!("line {line}: {name:?} is empty; give a number"),
            _ => format!("line {line}: {name:?} is {cell:?}; give a plain number, such as 1200.5"),
        })?;
        let marks = || self.marks.get_or_init(|| Marks::of(self.rows().flatten(), self.separator));
        spelling.value(column, marks).with_context(|| {
            format!(
                "line {line}: {name:?} is {cell:?}, which may have a decimal mark or a thousands mark; \
                 write numbers without thousands marks, and with one kind of decimal mark"
            )
        })
    }

    fn below(&self) -> impl Iterator<Item = Row> {
        let is_comment = |row: &Row| row.cell(0).starts_with("# ");
        rows(&self.text, self.separator).filter(move |row| row.line > self.header.line && !is_comment(row))
    }

    /// Whether a row has no numbers, and has the first name of the first header and another.
    fn is_header(&self, row: &Row) -> bool {
        let mut names = self.header.cells[..self.width].iter().filter(|name| !name.is_empty()).peekable();
        names.next().is_some_and(|first| row.column(first).is_some())
            && (names.peek().is_none() || names.any(|name| row.column(name).is_some()))
            && !row.cells.iter().any(|cell| is_number(cell))
    }

    fn arrange(&self, row: Row, places: Option<&[Option<usize>]>) -> anyhow::Result<Row> {
        let (line, count, columns) = (row.line, row.cells.len(), places.map_or(self.width, <[_]>::len));
        ensure!(
            count <= columns,
            "line {line} has {count} cells but the header names {columns}; name every column, \
             and put quotes around a cell that holds the separator"
        );
        let is_a_row = |text: &str| text.matches(char::from(self.separator)).count() + 1 >= columns.max(2);
        ensure!(
            !row.cells.iter().any(|cell| cell.lines().skip(1).any(is_a_row)),
            "line {line}: a quote is not closed, and the rows below it have become part of a cell; close it"
        );
        let Some(places) = places else { return Ok(row) };
        let mut cells = vec![String::new(); self.header.cells.len()];
        for (cell, place) in row.cells.into_iter().zip(places) {
            if !cell.is_empty() {
                cells[place.with_context(|| format!("line {line} is in a column that cannot be placed; name it"))?] =
                    cell;
            }
        }
        Ok(Row { line, cells, written: row.written + self.header.cells.len() - columns.min(self.header.cells.len()) })
    }
}

/// Whether a row's one cell is a row with another separator, or was quoted whole. A comma may also be a decimal mark,
/// if the cell `above` has one too or is a number as this one is.
fn holds_a_row(row: &Row, above: &str) -> bool {
    let cell = row.cell(0);
    SEPARATORS.into_iter().map(char::from).any(|mark| {
        let is_usual =
            row.written > 1 && (cell.matches(mark).count() == above.matches(mark).count() || is_number(cell));
        let is_value = |part: &str| part.trim_matches([' ', '"', '-']).starts_with(|it: char| it.is_ascii_digit());
        !is_usual && cell.split(mark).skip(1).any(is_value)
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
        let line = position.line() + skipped.count() as u64;
        (!ANNOTATIONS.contains(&cells[0].as_str())).then_some(Row { line, cells, written: record.len() })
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

    #[test]
    fn thousands_marks_are_read_where_the_file_shows_what_they_are() {
        for text in [
            "a,b\nx,\"1,200\"\ny,\"1,234,567.5\"",
            "a;b\nx;1.200\ny;1.234.567,5",
            "a;b\nx;1\u{202f}200\ny;1 234 567,5",
            "a;b\nx;1'200\ny;1’234’567.5",
        ] {
            assert_eq!(numbers(text).unwrap(), [(2, 1200.0), (3, 1_234_567.5)], "{text}");
        }
        assert_eq!(numbers("a;b\n0,5;1.200\n1;\u{2212}950").unwrap(), [(2, 1200.0), (3, -950.0)]);
        for unclear in [
            "a;b\nx;1.200\ny;950",
            "a\tb\nx\t1.200\ny\t950",
            "a\tb\n28.02.2024\t1.234",
            "a,b\nx,\"1,2,3\"",
            "a,b\nx,21.05.2024",
        ] {
            assert!(numbers(unclear).unwrap_err().to_string().starts_with("line 2"), "{unclear}");
        }
    }

    #[test]
    fn the_separator_is_named_or_is_the_one_that_fits() {
        assert_eq!(numbers("sep=:\na:b\nx:2").unwrap(), [(3, 2.0)]);
        assert_eq!(numbers("a,b,c;b\n1,5;2,5").unwrap(), [(2, 2.5)]);
    }

    #[test]
    fn a_row_with_another_separator_is_refused() {
        for text in [
            "a;b\n13:00;1\n13:01,2",
            "a;b\n13:00;1\n13:01,2;",
            "a;b\n0;1\n1,2",
            "a,b\n0,1\n\"1,2\"",
            "a,b\n0,1\n1\t2",
            "a,b\n0,1\n1;2\na;b\n2;3\n3;4",
        ] {
            assert!(numbers(text).unwrap_err().to_string().starts_with("line 3 is one cell"), "{text}");
        }
    }

    #[test]
    fn joined_files_keep_their_columns_and_an_open_quote_is_refused() {
        assert_eq!(numbers("a,b\nx,1\n\u{feff}b,c,a\n2,7,y").unwrap(), [(2, 1.0), (4, 2.0)]);
        assert!(numbers("b,a\n1,\"x\n2,y").unwrap_err().to_string().starts_with("line 2: a quote"));
    }
}
