//! One cell's date, time of day and offset from UTC, however they are spelled. Which number is the
//! day is left for the whole file to show.

use jiff::civil::Date;

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const HOUR: i64 = 3600 * SECOND;
pub(super) const DAY: i64 = 24 * HOUR;

/// With each month's start in English, German, French, Spanish, Italian and Dutch.
const MONTHS: [&str; 12] = [
    "jan ene gen",
    "feb fév",
    "mar mär mrz mrt maa",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aoû ago",
    "sep set",
    "oct okt ott",
    "nov",
    "dec dez déc dic",
];
/// Words that add nothing to a date.
const FILLERS: &str = "t at of de st nd rd th uhr 年 月 日 mon tue tues wed thu thur thurs fri sat sun \
    monday tuesday wednesday thursday friday saturday sunday";
/// Only the differences within a file matter, so a name that several zones share does no harm.
const ZONES: [(&str, i64); 11] = [
    ("z utc gmt ut wet", 0),
    ("bst west cet mez", 1),
    ("cest mesz eet", 2),
    ("eest msk", 3),
    ("aest", 10),
    ("aedt", 11),
    ("edt", -4),
    ("est cdt", -5),
    ("cst mdt", -6),
    ("mst pdt", -7),
    ("pst", -8),
];

/// The order of a date's year, month and day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    Ymd,
    Dmy,
    Mdy,
}

/// A date's three numbers, and their order if the spelling shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Numbers {
    parts: [i16; 3],
    order: Option<Order>,
    /// As in 24-02-28.
    pub may_start_with_year: bool,
}

impl Numbers {
    /// The date, if its year is the first of three short numbers.
    pub fn with_year_first(self) -> Option<Date> {
        self.date(Order::Ymd).filter(|_| self.parts.iter().all(|part| *part < 100))
    }

    /// Databases and spreadsheets put these before a time that has no date.
    pub fn is_a_stand_in(self) -> bool {
        let is_one = |date: Date| matches!((date.year(), date.month(), date.day()), (1899, 12, 30 | 31) | (1900, 1, 1));
        [Order::Dmy, Order::Mdy].into_iter().filter_map(|order| self.date(order)).any(is_one)
    }

    pub fn date(self, order: Order) -> Option<Date> {
        let [a, b, c] = self.parts;
        // With three short numbers, any spelling may have the year first.
        let shown = self.order.filter(|_| order != Order::Ymd || a > 99 || c > 31);
        let (year, month, day) = match shown.unwrap_or(order) {
            Order::Ymd => (a, b, c),
            Order::Dmy => (c, b, a),
            Order::Mdy => (c, a, b),
        };
        let century = match year {
            0..69 => 2000,
            69..100 => 1900,
            _ => 0,
        };
        Date::new(century + year, month.try_into().ok()?, day.try_into().ok()?).ok()
    }
}

/// Times are in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Stamp {
    pub date: Option<Numbers>,
    /// Since midnight.
    pub clock: Option<i64>,
    pub offset: Option<i64>,
    /// As in 05:01.5, which is how a spreadsheet saves a time that has a fraction.
    pub lacks_hour: bool,
}

impl Stamp {
    pub fn parse(cell: &str) -> Option<Self> {
        let text = cell.to_lowercase().replace(['\u{a0}', '\u{202f}'], " ").replace("a.m.", "am").replace("p.m.", "pm");
        // A zone's name may follow its offset.
        let text = punctuate(text.split(['(', '[']).next()?.trim().trim_start_matches('\''));
        let Some(colon) = text.find(':') else { return Some(Self { date: Some(numbers(&text)?), ..Self::default() }) };
        let before = text[..colon].trim_end_matches(|letter: char| letter.is_ascii_digit());
        let rest = &text[before.len()..];
        let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit() || ":.,".contains(letter));
        let mut stamp = clock(rest[..rest.len() - after.len()].trim_end_matches([',', '.']))?;
        let mut date = before.to_owned();
        for word in after.replace('+', " +").replace('-', if before.is_empty() { "/" } else { " -" }).split([' ', ','])
        {
            let zone = ZONES.iter().find(|(names, _)| names.split(' ').any(|name| name == word));
            match (word, zone) {
                ("am" | "pm", _) => {
                    let clock = stamp.clock.filter(|clock| *clock < 13 * HOUR)?;
                    stamp.clock = Some(clock % (12 * HOUR) + if word == "pm" { 12 * HOUR } else { 0 });
                }
                (_, Some((_, hours))) => _ = stamp.offset.get_or_insert(hours * HOUR),
                _ if word.starts_with(['+', '-']) => stamp.offset = Some(offset(word)?),
                _ => date += &format!(" {word}"),
            }
        }
        if !date.trim().is_empty() {
            stamp.date = Some(numbers(&date).filter(|_| !stamp.lacks_hour && stamp.clock <= Some(DAY + SECOND))?);
        }
        Some(stamp)
    }
}

/// Gives the usual marks to 20240228T130500, 2024:02:28 13:05:00 and 28.2.2024 13.05.00.
fn punctuate(text: &str) -> String {
    let digits =
        |range: std::ops::Range<usize>| text.get(range).filter(|part| part.bytes().all(|b| b.is_ascii_digit()));
    let start = if text.get(8..9).is_some_and(|mark| "t _-".contains(mark)) { 9 } else { 8 };
    if let (Some(date), Some(time)) = (digits(0..8), digits(start..start + 6)) {
        return format!("{date} {}:{}:{}{}", &time[..2], &time[2..4], &time[4..], &text[start + 6..]);
    }
    match text.split_once([' ', '_']) {
        Some((date, time)) if date.len() == 10 && date.get(4..5) == Some(":") => {
            format!("{} {time}", date.replace(':', "-"))
        }
        Some((date, time)) if !time.contains(':') && numbers(date).is_some() => {
            format!("{date} {}", time.replacen(['.', '-'], ":", 2))
        }
        _ => text.into(),
    }
}

fn clock(text: &str) -> Option<Stamp> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let parts: Vec<u16> = whole.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let (hour, minute, second) = match parts[..] {
        [hour, minute] if fraction.is_empty() => (hour, minute, 0),
        [minute, second] => (0, minute, second),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let micros = (format!("0.{fraction}0").parse::<f64>().ok()? * 1e6).round() as i64;
    let clock = i64::from(hour) * HOUR + (i64::from(minute) * 60 + i64::from(second)) * SECOND + micros;
    let lacks_hour = parts.len() == 2 && !fraction.is_empty();
    (minute < 60 && second <= 60).then_some(Stamp { clock: Some(clock), lacks_hour, ..Stamp::default() })
}

/// As in +01, -0330 or +5:30.
fn offset(word: &str) -> Option<i64> {
    let digits = word[1..].replace(':', "");
    let number: i64 = digits.parse().ok().filter(|_| digits.len() <= 4)?;
    let minutes = if digits.len() <= 2 { number * 60 } else { number / 100 * 60 + number % 100 };
    (minutes <= 18 * 60).then_some(minutes * 60 * SECOND * if word.starts_with('-') { -1 } else { 1 })
}

fn numbers(text: &str) -> Option<Numbers> {
    let words = text.split(|letter: char| !letter.is_alphabetic());
    let mut words = words.filter(|word| !word.is_empty() && !FILLERS.split(' ').any(|filler| filler == *word));
    let month = match (words.next(), words.next()) {
        (None, _) => None,
        (Some(word), None) => {
            Some(MONTHS.iter().position(|starts| starts.split(' ').any(|start| word.starts_with(start)))? as i16 + 1)
        }
        _ => return None,
    };
    let mut digits: Vec<_> =
        text.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    if let [run] = digits[..]
        && run.len() == 8
    {
        digits = vec![&run[..4], &run[4..6], &run[6..]];
    }
    let values: Vec<i16> = digits
        .iter()
        .map(|run| run.parse().ok().filter(|_| run.len() <= 4 && run.len() != 3))
        .collect::<Option<_>>()?;
    let starts_with_year = digits.first()?.len() == 4;
    let (parts, order) = match (month, &values[..]) {
        (Some(month), &[year, day]) if starts_with_year => ([year, month, day], Some(Order::Ymd)),
        (Some(month), &[day, year]) => ([day, month, year], Some(Order::Dmy)),
        (None, &[a, b, c]) if starts_with_year => ([a, b, c], Some(Order::Ymd)),
        // No country puts the month first between dots.
        (None, &[a, b, c]) if text.contains('.') && b <= 12 => ([a, b, c], Some(Order::Dmy)),
        (None, &[a, b, c]) => ([a, b, c], None),
        _ => return None,
    };
    let numbers = Numbers { parts, order, may_start_with_year: order.is_none() && text.contains('-') };
    [Order::Ymd, Order::Dmy, Order::Mdy].iter().any(|order| numbers.date(*order).is_some()).then_some(numbers)
}
