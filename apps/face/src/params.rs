//! The app's options, and what the master makes of them for every device.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use swing_actors::{Launch, SharedFile, Usage};
use swing_infer::models::Store;
use swing_media::picture;
use swing_media::video::DEFAULT_WIDTH;

use crate::engine::Engine;
use crate::enrol::{self, Enroller};
use crate::watch::Watched;
use crate::{MODELS, sample};

/// Below this no face can be made out, and above it a frame takes a phone seconds.
const WIDTHS: std::ops::RangeInclusive<u32> = 64..=8192;

/// How faces are found and named.
#[derive(Clone, Debug, clap::Args, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The people to name: FOLDER/NAME/*.jpg or FOLDER/NAME.jpg
    #[arg(long, value_name = "FOLDER")]
    pub gallery: Option<PathBuf>,
    /// Which detector and recognizer to use
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub engine: Engine,
    /// Scale video, and saved pictures, down to this width; raise it to find small faces
    #[arg(long, value_name = "PIXELS", default_value_t = DEFAULT_WIDTH)]
    pub width: u32,
    /// The least score, from 0 to 1, at which a face gets a name [default: the engine's own]
    #[arg(long, value_name = "SCORE")]
    pub threshold: Option<f32>,
    /// Recognise every face in every frame, even one that has not changed
    #[arg(long)]
    pub every_frame: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { gallery: None, engine: Engine::default(), width: DEFAULT_WIDTH, threshold: None, every_frame: false }
    }
}

/// What a device needs in order to build the app's units.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Params {
    /// The width that frames are scaled down to.
    pub width: u32,
    /// The classic engine needs neither model.
    pub(crate) yunet: Option<SharedFile>,
    pub(crate) sface: Option<SharedFile>,
    pub(crate) gallery: SharedFile,
    /// By this number the master finds the folder that the gallery came from.
    #[serde(default)]
    pub(crate) watched: Option<usize>,
    pub(crate) threshold: f32,
    pub(crate) every_frame: bool,
}

impl Params {
    /// Gets the models and enrols the gallery, on the master.
    pub fn prepare(options: Options, launch: &mut Launch) -> Result<Self> {
        let Options { gallery, engine, width, threshold, every_frame } = options;
        let threshold = threshold.unwrap_or(engine.threshold());
        if !WIDTHS.contains(&width) {
            bail!(Usage(format!("the width must be from {} to {} pixels", WIDTHS.start(), WIDTHS.end())));
        }
        if !(0.0..=1.0).contains(&threshold) {
            bail!(Usage("the threshold must be from 0 to 1".into()));
        }
        protect_photos(gallery.as_deref(), launch)?;
        let photos = gallery.as_deref().map(enrol::list).transpose()?;

        let [yunet, sface] = match engine {
            Engine::Classic => [None, None],
            Engine::Neural => {
                let store = Store::locate()?;
                match MODELS.map(|model| store.fetch(&model, None)) {
                    [Ok(yunet), Ok(sface)] => [Some(yunet), Some(sface)],
                    outcomes => {
                        let causes: String =
                            outcomes.into_iter().filter_map(Result::err).map(|cause| format!("{cause:#}\n")).collect();
                        return Err(anyhow!("{causes}Or pass --engine classic, which needs no models."));
                    }
                }
            }
        };
        let enroller = Enroller { engine, yunet: yunet.clone(), sface: sface.clone() };
        let mut watched = None;
        let people = match gallery.zip(photos) {
            Some((folder, photos)) => {
                let prints = photos.iter().map(|(_, path)| enrol::fingerprint(path)).collect();
                let people = enroller.enrol_photos(&folder, &photos, &[])?;
                let shown = enrol::shown(&folder);
                ensure!(!people.is_empty(), "no photo in {shown} shows a face: add some taken from the front");
                watched = Some(Watched { folder, enroller, prints }.register());
                people
            }
            None if launch.inputs.iter().any(|input| sample::seconds(input).is_some()) => {
                enroller.enrol_pictures(sample::gallery()?)?
            }
            None => {
                tracing::warn!("with no --gallery, faces are found but not named");
                Vec::new()
            }
        };
        let mut share = |model: Option<PathBuf>| model.map(|path| launch.share_file(&path)).transpose();
        let (yunet, sface) = (share(yunet)?, share(sface)?);
        let gallery = launch.share_private(rmp_serde::to_vec(&people).context("cannot encode the gallery")?.into());
        Ok(Self { width, yunet, sface, gallery, watched, threshold, every_frame })
    }
}

/// Refuses an output that would replace a photo of the gallery or of an input.
fn protect_photos(gallery: Option<&Path>, launch: &Launch) -> Result<()> {
    for output in launch.outputs.iter().map(Path::new).filter(|output| picture::is_picture(output)) {
        let Ok(existing) = output.canonicalize() else { continue };
        let in_gallery =
            gallery.and_then(|path| path.canonicalize().ok()).is_some_and(|path| existing.starts_with(path));
        let mut inputs = launch.inputs.iter().filter_map(|input| Path::new(input).canonicalize().ok());
        if in_gallery || inputs.any(|input| input.is_dir() && existing.starts_with(&input)) {
            bail!(Usage(format!("{} is one of the photos being read: name another output", output.display())));
        }
    }
    Ok(())
}
