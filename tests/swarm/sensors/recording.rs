//! Readings for devices to replay, and the central computation that results must equal.

use std::{collections::BTreeMap, fmt::Write, fs, path::PathBuf};

use serde_json::Value;

use crate::support::test_data;

/// The stated error of quantiles.
const QUANTILE_ERROR: f64 = 0.001;

/// What each device reads: the window, the reading's name and the value.
pub struct Recording {
    readings: Vec<Vec<(u64, &'static str, f64)>>,
    folder: tempfile::TempDir,
}

impl Recording {
    /// Readings that differ from device to device and from window to window.
    pub fn made_up(devices: usize, windows: u64) -> Self {
        let of_device = |device: usize| {
            let value = move |index: u64| ((index * 37 + device as u64 * 101) % 257) as f64 / 4.0 - 20.0;
            (0..windows * 3).map(|index| (index / 3, "heat", value(index))).collect()
        };
        Self { readings: (0..devices).map(of_device).collect(), folder: tempfile::tempdir().unwrap() }
    }

    /// The Intel Berkeley lab's 50 sensors, dealt out to the devices, with `samples` half-hourly
    /// samples of each in a window. The two days repeat if need be.
    pub fn intel_lab(devices: usize, windows: u64, samples: u64) -> Self {
        let data = test_data("intel-lab");
        let mut readings = vec![Vec::new(); devices];
        for (name, file) in [("temperature", "intelTemperatureTest.csv"), ("humidity", "intelHumidityTest.csv")] {
            for (sensor, row) in fs::read_to_string(data.join(file)).unwrap().lines().enumerate() {
                let values = row.split(',').map(|cell| cell.trim().parse().unwrap()).cycle();
                let taken = (0..windows * samples).zip(values).map(|(index, value)| (index / samples, name, value));
                readings[sensor % devices].extend(taken);
            }
        }
        Self { readings, folder: tempfile::tempdir().unwrap() }
    }

    /// The same with one of the lab's sensors for each device, and all its samples in every window.
    #[allow(dead_code, reason = "the benchmark uses it")]
    pub fn intel_motes(devices: usize, windows: u64) -> Self {
        let sensors = Self::intel_lab(50, windows, 96);
        Self { readings: sensors.readings.iter().cycle().take(devices).cloned().collect(), ..sensors }
    }

    /// The arguments that make a process device `dN`, for windows of `window` seconds.
    pub fn arguments(&self, device: usize, window: f64) -> [String; 4] {
        let mut text = String::from("time,name,value\n");
        for (number, name, value) in &self.readings[device] {
            writeln!(text, "{},{name},{value}", *number as f64 * window).unwrap();
        }
        let file = self.write(&format!("d{device}.csv"), &text);
        ["--name".into(), format!("d{device}"), "--input".into(), file.display().to_string()]
    }

    /// A tree file in which `d0` is the root and each device has up to `children` children.
    pub fn tree(&self, children: usize) -> PathBuf {
        self.tree_of(|device| (device - 1) / children)
    }

    /// A tree file in which `d0` is the root.
    pub fn tree_of(&self, parent: impl Fn(usize) -> usize) -> PathBuf {
        let rows = (1..self.readings.len()).map(|device| format!("d{device},d{}\n", parent(device)));
        self.write("tree.csv", &format!("node,parent\nd0,\n{}", rows.collect::<String>()))
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let file = self.folder.path().join(name);
        fs::write(&file, text).unwrap();
        file
    }

    /// Asserts that each result equals a central computation over the devices that it lists, and
    /// that each device is listed once for every window: at most once, if it is the `casualty`.
    pub fn check(&self, results: &[Value], casualty: Option<usize>) {
        let mut listed = BTreeMap::new();
        for result in results {
            let window = result["window"].as_u64().unwrap();
            let mut expected = BTreeMap::<_, Vec<f64>>::new();
            for device in result["devices"].as_array().unwrap().iter().map(number) {
                assert!(listed.insert((device, window), ()).is_none(), "d{device} counts twice in window {window}");
                for (_, name, value) in self.readings[device].iter().filter(|reading| reading.0 == window) {
                    expected.entry(*name).or_default().push(*value);
                }
            }
            assert_eq!(result["readings"].as_object().unwrap().len(), expected.len(), "{result}");
            expected.into_iter().for_each(|(name, values)| check_statistics(&result["readings"][name], values));
        }
        for (device, readings) in self.readings.iter().enumerate().filter(|(device, _)| Some(*device) != casualty) {
            for (window, ..) in readings {
                assert!(listed.contains_key(&(device, *window)), "d{device} is not covered in window {window}");
            }
        }
    }
}

/// Asserts that a reading's statistics are those of `values`.
pub fn check_statistics(got: &Value, mut values: Vec<f64>) {
    values.sort_by(f64::total_cmp);
    let field = |name: &str| got[name].as_f64().unwrap();
    let count = values.len();
    assert_eq!([field("count"), field("min"), field("max")], [count as f64, values[0], values[count - 1]]);
    assert!((field("mean") - values.iter().sum::<f64>() / count as f64).abs() < 1e-9, "{got}");
    for percent in [5, 25, 50, 75, 95, 99] {
        let exact = values[(count * percent).div_ceil(100) - 1];
        assert!((field(&format!("p{percent}")) - exact).abs() <= exact.abs() * QUANTILE_ERROR, "p{percent} of {got}");
    }
}

/// The N of the device named `dN`.
pub fn number(name: &Value) -> usize {
    name.as_str().unwrap()[1..].parse().unwrap()
}
