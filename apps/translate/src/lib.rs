//! Speech translation on a swarm: a source cuts speech at pauses, a recognizer writes it down in
//! English, a translator turns that into Spanish, and a sink prints it or writes subtitles.

mod apertium;
mod moonshine;
mod recognizer;
mod sink;
mod subtitles;

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use swing_actors::{App, Graph, Launch, Usage};
pub use swing_media::audio::{Phrase, Phrases};

pub use self::{
    apertium::Translator,
    recognizer::{MODELS, ModelFiles, Recognizer},
    sink::CaptionSink,
};

/// Speech would rather queue than lose words, so a live phrase is dropped only when it is this late.
const REORDER_SPAN: Duration = Duration::from_secs(600);

/// What was said in one phrase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caption {
    /// The file that it is from, if the input is a folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// When it starts, in seconds from the start of its file or stream.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// The words.
    pub english: String,
    /// Their translation, once it has passed the translator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spanish: Option<String>,
}

/// The app behind `swing run translate`.
pub struct Translate;

/// The flags of [`Translate`].
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Write down the English and do not translate it, which needs no Apertium
    #[arg(long)]
    pub transcribe_only: bool,
}

/// What the master tells every device.
#[derive(Serialize, Deserialize)]
pub struct Params {
    model: ModelFiles,
    transcribe_only: bool,
}

impl App for Translate {
    type Options = Options;
    type Params = Params;

    fn name(&self) -> &str {
        "translate"
    }

    fn about(&self) -> &str {
        "Translates English speech into Spanish text or subtitles"
    }

    fn one_line_a_tuple(&self) -> bool {
        true
    }

    fn prepare(&self, options: Options, launch: &mut Launch) -> Result<Params> {
        let subtitles = launch.outputs.iter().any(|output| subtitles::Format::of(Path::new(output)).is_some());
        let several = launch.inputs.len() > 1 || launch.inputs.iter().any(|input| Path::new(input).is_dir());
        let advice = "subtitles belong to one recording: run once for each, or write all of them to a .jsonl file";
        ensure!(!(subtitles && several), Usage(advice.into()));
        Ok(Params { model: ModelFiles::share(launch)?, transcribe_only: options.transcribe_only })
    }

    fn graph(&self, Params { model, transcribe_only }: Params, graph: &Graph) -> Result<()> {
        graph.reorder_span(REORDER_SPAN);
        let phrases = graph.source("source", Phrases::open);
        let mut captions = phrases.unit("recognizer", move |setup| Recognizer::new(setup, &model)).pure();
        if !transcribe_only {
            captions = captions.unit("translator", Translator::new).pure();
        }
        captions.sink("sink", CaptionSink::open);
        Ok(())
    }
}
