//! The `swing` command: the console, with the bundled apps.

mod checks;

use std::process::ExitCode;

use swing_console::Console;
use swing_media::models;

fn main() -> ExitCode {
    let console = Console::new().app(swing_face::FaceApp).app(swing_translate::Translate).app(swing_sensors::Sensors);
    let console = console
        .command("models", "Lists and fetches the bundled apps' models", |args| models::run(args, &all_models()));
    #[cfg(feature = "lab")]
    let console = console.command("bench", "Measures the speed of Swing itself on this device", swing_lab::bench::run);
    #[cfg(feature = "lab")]
    let console = console.command("plan", "Plans which nodes of a routing tree aggregate", swing_lab::plan::run);
    console.doctor(checks::models).doctor(checks::ffmpeg).doctor(checks::apertium).main()
}

fn all_models() -> Vec<models::Model> {
    [&swing_face::MODELS[..], swing_translate::MODELS].concat()
}
