//! Numbers with any decimal mark and any thousands mark.

use std::collections::HashSet;

use super::Row;

/// Thousands marks that are never decimal marks.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A finite number with either decimal mark, and no thousands marks.
pub fn parse_number(cell: &str) -> Option<f64> {
    cell.replace(',', ".").replace('\u{2212}', "-").parse().ok().filter(|value: &f64| value.is_finite())
}

/// Whether a cell holds a number, with or without thousands marks.
pub fn is_number(cell: &str) -> bool {
    Spelling::of(cell).is_some()
}

/// What one cell says by itself.
pub(super) enum Spelling {
    Clear {
        value: f64,
        decimal_mark: Option<char>,
        thousands_mark: Option<char>,
    },
    /// As in 12,345, where the mark may be of either kind.
    Unclear {
        mark: char,
        as_decimal: f64,
    },
}

impl Spelling {
    pub(super) fn of(cell: &str) -> Option<Self> {
        let is_mark = |letter: &char| matches!(letter, '.' | ',');
        if let Some(value) = parse_number(cell) {
            return Some(match cell.chars().find(is_mark) {
                Some(mark) if is_grouped(cell, mark) => Self::Unclear { mark, as_decimal: value },
                decimal_mark => Self::Clear { value, decimal_mark, thousands_mark: None },
            });
        }
        let mark = cell.chars().find(|letter| is_mark(letter) || SPACERS.contains(letter))?;
        let decimal_mark = cell.chars().rfind(|letter| is_mark(letter) && *letter != mark);
        let (whole, fraction) = decimal_mark.and_then(|mark| cell.split_once(mark)).unwrap_or((cell, ""));
        let value = parse_number(&format!("{}.{fraction}", whole.replace(mark, "")))?;
        is_grouped(whole, mark).then_some(Self::Clear { value, decimal_mark, thousands_mark: Some(mark) })
    }

    /// Its value, unless the rest of the file leaves that in doubt too.
    pub(super) fn value<'a>(&self, column: usize, marks: impl FnOnce() -> &'a Marks) -> Option<f64> {
        let (mark, as_decimal) = match *self {
            Self::Clear { value, .. } => return Some(value),
            Self::Unclear { mark, as_decimal } => (mark, as_decimal),
        };
        let Marks { decimal, thousands, fractional_columns, whole_columns, is_continental } = marks();
        let other_is_decimal = decimal.contains(if mark == '.' { &',' } else { &'.' });
        match (decimal.contains(&mark), thousands.contains(&mark)) {
            (true, true) => None,
            (true, false) => (mark == ',' || !other_is_decimal).then_some(as_decimal),
            (false, true) => Some((as_decimal * 1e3).round()),
            _ if other_is_decimal => (!fractional_columns.contains(&column)).then_some((as_decimal * 1e3).round()),
            // No format of decimals writes both 850 and 1.200.
            _ if whole_columns.contains(&column) && (as_decimal * 1e3).round() % 10.0 == 0.0 => None,
            _ => (mark == '.' && !is_continental).then_some(as_decimal),
        }
    }
}

/// What the clear cells of a file show of its marks.
#[derive(Default)]
pub(super) struct Marks {
    decimal: HashSet<char>,
    thousands: HashSet<char>,
    fractional_columns: HashSet<usize>,
    whole_columns: HashSet<usize>,
    /// It has semicolons, or dates with dots, as where the decimal mark is a comma.
    is_continental: bool,
}

impl Marks {
    pub(super) fn of(rows: impl Iterator<Item = Row>, separator: u8) -> Self {
        let mut marks = Self { is_continental: separator == b';', ..Self::default() };
        for (column, cell) in rows.flat_map(|row| row.cells.into_iter().enumerate()) {
            let digits = cell.trim_end_matches(|letter: char| !letter.is_ascii_digit());
            if let Some(Spelling::Clear { decimal_mark, thousands_mark, value }) = Spelling::of(digits) {
                marks.decimal.extend(decimal_mark);
                marks.thousands.extend(thousands_mark);
                marks.fractional_columns.extend(decimal_mark.map(|_| column));
                marks.whole_columns.extend((decimal_mark.is_none() && value != 0.0).then_some(column));
            } else {
                let date = Vec::from_iter(cell.split(' ').next().unwrap_or_default().split('.').map(str::len));
                marks.is_continental |= matches!(date[..], [1 | 2, 1 | 2, 4] | [2, 2, 2]);
            }
        }
        marks
    }
}

/// Whether `mark` could be separating thousands, as in 12,345 or India's 1,23,456.
fn is_grouped(whole: &str, mark: char) -> bool {
    let groups: Vec<_> = whole.trim_start_matches(['-', '+', '\u{2212}']).split(mark).collect();
    let [high, middle @ .., low] = &groups[..] else { return false };
    groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()))
        && (1..=3).contains(&high.len())
        && !high.starts_with('0')
        && middle.iter().all(|group| group.len() == 3 || (group.len() == 2 && mark == ','))
        && low.len() == 3
}
