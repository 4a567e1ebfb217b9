//! Files as loggers, databases and spreadsheets write them.

use jiff::tz::TimeZone;

use super::*;

const UTC: &str = "UTC0";
const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

fn open(text: &str, zone: &str) -> Result<Replay> {
    let zone = Zone { rules: TimeZone::posix(zone).unwrap(), is_named: false };
    Replay::parse("log.csv".into(), text, Pace { window: Duration::from_millis(100), speed: 10.0 }, &[], &zone)
}

fn replay(text: &str) -> Result<Vec<(u128, String, f64)>> {
    let mut replay = open(text, UTC)?;
    let mut all = Vec::new();
    while let Next::Tuple(Readings { due, values, .. }) = replay.next()? {
        all.extend(values.into_iter().map(|(name, value)| (due.unwrap().as_millis(), name, value)));
    }
    all.sort_by(|a, b| a.partial_cmp(b).unwrap());
    Ok(all)
}

/// The seconds from the earliest row to each, for a header and times that are parted by `|`.
fn seconds(times: &str, zone: &str) -> Result<Vec<f64>> {
    let row = |(index, time)| if index == 0 { format!("{time};heat\n") } else { format!("{time};{index}\n") };
    let mut values = open(&times.split('|').enumerate().map(row).collect::<String>(), zone)?.values;
    values.sort_by_key(|(.., value)| *value as u64);
    Ok(values.iter().map(|(due, ..)| (*due * 10).as_secs_f64()).collect())
}

#[test]
fn every_layout_gives_the_same_readings() {
    let expected = [(0, "heat".into(), 20.5), (0, "wet".into(), 40.0), (100, "heat".into(), 21.0)];
    for text in [
        "heat,wet\n20.5,40\n21,",
        "Shed log\n\n;Heat;Room;Wet\n0;20,5;shed;40\n1;21;shed;n/a",
        "time,heat,wet\n8,21,NaN\n7,20.5,40",
        "date,time,heat,wet\n2024-02-28,23:59:59,20.5,40\n2024-02-29,00:00,21",
        "name,value\nheat,20.5\nwet,40\nheat,21",
        "timestamp,sensor,value\n1700000000000,heat,20.5\n1700000000000,wet,40\n1700000001000,heat,21",
    ] {
        assert_eq!(replay(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (text, message) in [
        ("heat,wet\n°C,%\n1,2", "line 2: \"heat\" is \"°C\""),
        ("time,heat\n1,2\nTotal,2", "line 3: the time is \"Total\""),
        ("heat,Heat\n1,2", "line 1: two columns"),
        ("1,2\n3,4", "it needs a header"),
    ] {
        assert!(replay(text).unwrap_err().to_string().starts_with(message), "{text}");
    }
}

#[test]
fn times_a_second_apart_are_read_so_however_they_are_spelled() {
    for times in [
        "time|2024-10-27T02:59:59.000+02:00|2024-10-27T02:00:00.000+01:00",
        "time|2024-10-27 02:59:59 CEST|2024-10-27 02:00:00 CET",
        "time|2024-11-03 01:59:59 -0400 EDT|2024-11-03 01:00:00-05",
        "time|2024-02-28T23:59:59Z|2024-02-29T05:30:00+05:30[Asia/Kolkata]",
        "When|2/28/2024 11:59:59 PM|2/29/2024 12:00:00 AM",
        "time|2/28/24 11:59:59\u{202f}a.m.|2/28/24 12:00:00 p.m.",
        "Zeit|28.02.2024 13:05:00,5|28.02.2024 13:05:01,5",
        "time|28.2.2024 13.05.59|28.2.2024 13.06.00",
        "time|31/01/2024 23:59:59|01/02/2024 00:00",
        "time|01/02/2024 9:00:00|01/02/2024 9:00:01",
        "Date (dd/mm/yyyy)|01/02/2024 23:59:59|02/02/2024",
        "time|2024/02/28 13:05:00|2024/02/28 13:05:01",
        "time|Wed Feb 28 13:05:00 2024|Wed Feb 28 13:05:01 2024",
        "time|Wed, 28 Feb 2024 13:05:00 GMT|Wed Feb 28 2024 14:05:01 GMT+0100 (CET)",
        "time|31-Mar-24 23:59:59|April 1st, 2024 at 12:00 AM",
        "time|20240228T235959Z|20240229T000000Z",
        "time|20240228235959|20240229000000",
        "time|23:59:59|0:00:00",
        "Date;Time|2/28/2024;12/30/1899 23:59:59|2/29/2024;12/30/1899 0:00:00",
        "Time (min:sec)|00:59|01:00",
        "Time (yy.mm.dd)|24.02.28 23:59:59|24.02.29 00:00:00",
        "time|59:59.5|00:00.5",
        "time|45350,5451388889|45350,545150463",
        "time|0.999988426|0",
        "date;time|45350;23:59:59|45351;00:00:00",
        "time;date|11:59:59 PM;2/28/2024|12:00:00 AM;2/29/2024",
        "Time (s)|45350.5|45351.5",
        "time_ms|0|1000",
        "elapsedMillis|500|1500",
        "timestamp|1709125500000000|1709125501000000",
        "timestamp|1709125500000000000|1709125501000000000",
        "timestamp|1,709,125,500|1,709,125,501",
        "# time|1.709125500000000000e+09|1.709125501000000000e+09",
    ] {
        assert_eq!(seconds(times, UTC).map_err(|error| error.to_string()), Ok(vec![0.0, 1.0]), "{times}");
    }
}

#[test]
fn rows_may_come_in_any_order() {
    assert_eq!(seconds("time|00:00:01|00:00:00|23:59:59", UTC).unwrap(), [2.0, 1.0, 0.0]);
    assert_eq!(seconds("time|202402281400|202402281359", UTC).unwrap(), [60.0, 0.0]);
    assert_eq!(seconds("time|9:00:01|9:00:00|9:00:02", UTC).unwrap(), [1.0, 0.0, 2.0]);
    let by_sensor = replay("time,name,value\n00:00,a,1\n23:00,a,2\n00:00,b,3\n23:00,b,4").unwrap();
    assert_eq!(Vec::from_iter(by_sensor.iter().map(|(due, ..)| *due)), [0, 0, 8_280_000, 8_280_000]);
}

#[test]
fn local_times_keep_their_spacing_when_the_clocks_change() {
    let spring = "time|2024-03-31 01:30|2024-03-31 03:00|2024-03-31 03:30";
    let autumn = "time|2024-10-27 02:00|2024-10-27 02:30|2024-10-27 02:00|2024-10-27 02:30|2024-10-27 03:00";
    let skipped_hour = "time|2024-03-31 01:30|2024-03-31 02:00|2024-03-31 02:30|2024-03-31 03:00";
    let unrepeated_hour = "time|2024-10-27 02:00|2024-10-27 02:30|2024-10-27 03:00";
    for times in [spring, autumn, skipped_hour, unrepeated_hour] {
        let seconds = seconds(times, BERLIN).unwrap();
        assert!(seconds.windows(2).all(|pair| pair[1] - pair[0] == 1800.0), "{times}: {seconds:?}");
    }
    for times in [spring, autumn] {
        assert!(seconds(times, UTC).unwrap_err().to_string().contains("summer time"), "{times}");
    }
}

#[test]
fn times_that_read_two_ways_or_have_lost_digits_are_reported() {
    for (times, cause) in [
        ("time|01/02/2024 13:00|02/02/2024 13:00", "the day or the month first"),
        ("time|13/02/2024 13:00|02/14/2024 13:00", "no one order"),
        ("time|1.70913E+12|1.70913E+12", "lost its last digits"),
        ("time|45350.5|45350.75", "seconds or a spreadsheet's date"),
        ("time|1709125500|1709125501000", "unit is unclear"),
        ("time|12:59:58|12:59:59|1:00:00|1:00:01", "goes back"),
        ("time|2024-02-28 13:00Z|2024-02-28 13:01", "only one has"),
        ("time|24/02/26 12:00|24/02/27 12:00", "the year first or last"),
        ("date|240228|240301", "without its marks"),
        ("time|130559|130600", "without its marks"),
        ("date;time|28.2.2024;13.00|28.2.2024;14.00", "without its marks"),
        ("time|638447223000000000|638447223020000000", "unit is unclear"),
        ("time;half|11:00;AM|1:00;PM", "AM or PM"),
        ("time;time|0;5|1;6", "a second column of times"),
        ("time|2024-02-28|2024-02-30", "line 3: the time is"),
    ] {
        let error = seconds(times, UTC).unwrap_err().to_string();
        assert!(error.contains(cause), "{times}: {error}");
    }
    assert!(
        open("time,heat\n2/28/2024 13:05,1\n2/28/2024 13:05,2", UTC).unwrap().doubts[0]
            .contains("dropped their last digits")
    );
}

#[test]
fn exports_keep_their_sensors_apart() {
    let expected = [(0, "loft.heat".into(), 20.0), (0, "mains.power".into(), 900.0), (100, "loft.heat".into(), 21.0)];
    for text in [
        "entity_id,state,last_changed\nswitch.fan,on,T0\nloft.heat,20,T0\nloft.heat,unavailable,T0\nloft.heat,21,T1\nmains.power,900,T0",
        "#group,false,false,true,false,false,true,true\n#datatype,string,long,dateTime,dateTime,double,string,string\n\
         #default,_result,,,,,,\n,result,table,_start,_time,_value,_field,_measurement\n,,0,T0,T0,20,heat,loft\n\
         ,,0,T0,T1,21,heat,loft\n\n,result,table,_start,_time,_value,phase,_field,_measurement\n,,1,T0,T0,900,1,power,mains",
        "name,tags,time,heat\nloft,,1700000000000000000,20\nloft,,1700000001000000000,21\n\
         name,tags,time,power\nmains,,1700000000000000000,900",
        "time,sensor,type,value,unit\n0,a,loft.heat,20,C\n0,a,mains.power,900,W\n1,a,loft.heat,21,C",
        "time,loft.heat,mains.power\n0,20 °C,900W\n1,21 °C,#N/A",
    ] {
        let text = text.replace("T0", "2025-08-31T22:00:00.000Z").replace("T1", "2025-08-31T22:00:01.000Z");
        assert_eq!(replay(&text).map_err(|error| error.to_string()), Ok(expected.to_vec()), "{text}");
    }
}

#[test]
fn no_column_of_numbers_is_left_out() {
    for (text, names) in [
        ("time,sensor,value,humidity\n0,a,20,40", ["a", "a.humidity"]),
        ("timestamp,time (ms),ttl\n2024-02-28 13:05:00,55,64", ["time (ms)", "ttl"]),
        (
            "entity_id,state,last_changed,heat\nclimate.x,on,13:05,20.5\nsensor.t,3,13:05,",
            ["climate.x.heat", "sensor.t"],
        ),
    ] {
        assert_eq!(Vec::from_iter(replay(text).unwrap().into_iter().map(|(_, name, _)| name)), names);
    }
}

#[test]
fn what_would_spoil_a_reading_is_refused() {
    for (text, message) in [
        ("name,value,unit\nheat,20,C\nheat,68,F", "line 3: \"heat\" is in \"F\""),
        ("room,heat\na,1\nb,2\nTotal,3", "line 4 sums up"),
        ("day,heat\nMon,20\nMon Total,20", "line 3 sums up"),
        ("power (W)\n900\n1.5 kW", "line 3: \"power (w)\" is in \"kW\""),
        ("lux\n900\n1.5k", "line 2: \"lux\" has no unit"),
        ("wet\n40%\n0.41", "line 3: \"wet\" has no unit"),
        ("time,,wet\n0,20.5,40", "line 1: column 2 has numbers but no name"),
        ("heat\n20\n21. Mai", "line 3: \"heat\" is \"21. Mai\""),
        ("heat\n20\n####", "line 3: \"heat\" is \"####\""),
        ("heat \u{fffd}C\n20", "line 1: \"heat \u{fffd}C\" is not UTF-8"),
    ] {
        let error = replay(text).unwrap_err().to_string();
        assert!(error.starts_with(message), "{text}: {error}");
    }
}
