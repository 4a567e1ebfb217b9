//! What `swing doctor` checks for the bundled apps.

use std::{process::Command, time::Duration};

use swing_console::{Finding, energy::output_within};
use swing_infer::models::Store;
use swing_media::ffmpeg::install_hint;
use swing_translate::Translator;

/// ffmpeg loads some two hundred libraries, which is slow on an SD card.
const FFMPEG_WITHIN: Duration = Duration::from_secs(30);

pub fn models() -> Vec<Finding> {
    let store = match Store::locate() {
        Ok(store) => store,
        Err(error) => return vec![Finding::failure("models", format_args!("{error:#}"), "set SWING_HOME")],
    };
    let models = crate::all_models();
    let of_app = models.chunk_by(|a, b| a.app == b.app).map(|models| {
        let app = models[0].app;
        let missing: Vec<_> =
            models.iter().filter(|model| store.find(model).is_none()).map(|model| model.file).collect();
        if missing.is_empty() {
            return Finding::ok("models", format_args!("{app} has all its files"));
        }
        let fix = "run `swing models fetch` while online; a worker needs none, since it gets them from its master";
        Finding::warning("models", format_args!("missing or damaged, for {app}: {}", missing.join(", ")), fix)
    });
    of_app.collect()
}

pub fn ffmpeg() -> Vec<Finding> {
    let version = |program| output_within(Command::new(program).arg("-version"), FFMPEG_WITHIN);
    vec![match version("ffprobe").and_then(|_| version("ffmpeg")) {
        Ok(text) => Finding::ok("ffmpeg", format_args!("version {}", text.split(' ').nth(2).unwrap_or("unknown"))),
        Err(error) => {
            let detail = format_args!("{error}, so video, cameras and microphones cannot be read here");
            Finding::warning("ffmpeg", detail, format_args!("install it with {}", install_hint("ffmpeg")))
        }
    }]
}

pub fn apertium() -> Vec<Finding> {
    const SAMPLE: &str = "Good morning";
    vec![match Translator::try_out(SAMPLE) {
        Ok(spanish) => Finding::ok("Apertium", format_args!("{SAMPLE:?} is {spanish:?}")),
        Err(error) => {
            let error = error.to_string();
            let detail = format_args!("this device cannot translate: {}", error.split(": ").next().unwrap_or(&error));
            Finding::warning("Apertium", detail, Translator::advice())
        }
    }]
}
