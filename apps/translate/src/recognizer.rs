//! The function unit that writes speech down, and the files that it needs.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use swing_actors::{Emit, Launch, Setup, SharedFile, Unit};
use swing_infer::models::{Model, Store};
use swing_media::audio::Phrase;

use crate::{Caption, moonshine::Moonshine};

macro_rules! moonshine_file {
    ($folder:literal, $file:literal, $bytes:literal, $sha256:literal) => {
        Model {
            app: "translate",
            file: concat!("moonshine_tiny_", $file),
            bytes: $bytes,
            sha256: $sha256,
            urls: &[concat!(
                "https://huggingface.co/onnx-community/moonshine-tiny-ONNX/resolve/",
                "a6da1241cd305dcd64eab1edbd615f2bb9aabb95/",
                $folder,
                $file
            )],
            credit: "Moonshine tiny, by Useful Sensors (MIT)",
        }
    };
}

/// The recognizer's encoder, decoder and vocabulary, for the model store.
pub const MODELS: &[Model] = &[
    moonshine_file!(
        "onnx/",
        "encoder_model.onnx",
        30_882_331,
        "cbbf580f703b2af2137e0f6d14cd87f31cc67bd858bfd8715403a9489982d1a5"
    ),
    moonshine_file!(
        "onnx/",
        "decoder_model_merged.onnx",
        78_227_550,
        "4131cef00b62942e9cdef691101f2cc7dbbcd828d71eee8c6c46c28fd051d6cb"
    ),
    moonshine_file!(
        "",
        "tokenizer.json",
        3_761_754,
        "7b913404bdd039af4756783218af4440bc07fb7d6d8258d677e34f95b3ec416f"
    ),
];

/// [`MODELS`], as the master shares them with workers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ModelFiles {
    encoder: SharedFile,
    decoder: SharedFile,
    tokenizer: SharedFile,
}

impl ModelFiles {
    /// Takes the files from the model store, which downloads them if need be.
    pub fn share(launch: &mut Launch) -> Result<Self> {
        let store = Store::locate()?;
        let mut share = |model| launch.share_file(&store.fetch(model, None)?);
        Ok(Self { encoder: share(&MODELS[0])?, decoder: share(&MODELS[1])?, tokenizer: share(&MODELS[2])? })
    }
}

/// Gives a [`Caption`] for each [`Phrase`] that has words in it.
pub struct Recognizer {
    model: Arc<Moonshine>,
    /// One thread, because a slot is one core.
    thread: Arc<rten::ThreadPool>,
}

impl Recognizer {
    /// Loads the model, once for all of this device's slots.
    pub fn new(setup: &Setup, files: &ModelFiles) -> Result<Self> {
        let model = setup.shared(|| {
            Moonshine::load(
                || setup.file(&files.encoder),
                || setup.file(&files.decoder),
                &setup.file(&files.tokenizer)?,
            )
        })?;
        Ok(Self { model, thread: Arc::new(rten::ThreadPool::with_num_threads(1)) })
    }
}

impl Unit for Recognizer {
    type In = Phrase;
    type Out = Caption;

    fn process(&mut self, phrase: &Phrase, out: &mut Emit<Caption>) -> Result<()> {
        let english = self.model.transcribe(phrase.samples(), &self.thread)?;
        if english.contains(char::is_alphanumeric) {
            out.push(Caption {
                file: phrase.file.clone(),
                start: phrase.start,
                end: phrase.end,
                english,
                spanish: None,
            });
        }
        Ok(())
    }
}
