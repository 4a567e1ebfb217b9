//! The sink: results as lines, on the dashboard, and drawn on their frames.

use anyhow::{Result, bail};
use swing_actors::graph::{Label, Viewer};
use swing_actors::{Origin, Output, Printer, Sink, Usage, View};
use swing_media::video::{Frame, Writer};

use crate::{Face, Recognized};

pub struct FaceSink {
    printer: Printer,
    writer: Option<Writer>,
    viewer: Viewer,
}

impl FaceSink {
    pub fn open(output: &Output) -> Result<Self> {
        let mut lines = output.clone();
        // When the file takes the pictures, the lines go to stdout.
        let writer = lines.path.take_if(|path| Writer::suits(path)).map(|path| Writer::new(&path));
        if writer.is_some() && output.append {
            bail!(Usage("an annotated video cannot be resumed: resume with a .jsonl output alone".into()));
        }
        Ok(Self { printer: Printer::open(&lines)?, writer, viewer: output.viewer.clone() })
    }
}

impl Sink for FaceSink {
    /// `None` if a unit before it left the frame or its result out.
    type In = Option<(Frame, Recognized)>;

    fn write(&mut self, origin: Origin, pair: &Self::In) -> Result<()> {
        let Some((frame, result)) = pair else { return Ok(()) };
        let labels = || result.faces.iter().map(|face| label(face, frame)).collect::<Vec<_>>();
        self.viewer.show(origin, || View::Picture { jpeg: frame.jpeg.clone(), labels: labels() });
        if let Some(writer) = &mut self.writer {
            writer.write(origin.source, frame, &labels())?;
        }
        self.printer.line(origin, result, || prose(origin, result))
    }

    fn failed(&mut self, origin: Origin, error: &str) -> Result<()> {
        self.printer.failed(origin, error)
    }

    fn flush(&mut self) -> Result<()> {
        self.printer.flush()
    }

    fn finish(&mut self) -> Result<()> {
        self.writer.as_mut().map_or(Ok(()), Writer::finish)?;
        self.flush()
    }
}

fn label(face: &Face, frame: &Frame) -> Label {
    let ([x, y, width, height], across, down) = (face.bounds.floats(), frame.width as f32, frame.height as f32);
    Label { text: face.name.clone(), area: [x / across, y / down, width / across, height / down] }
}

fn prose(origin: Origin, result: &Recognized) -> String {
    let person = |face: &Face| match &face.name {
        Some(name) => format!("{name} ({:.2})", face.score),
        None => "a stranger".to_owned(),
    };
    let people: Vec<_> = result.faces.iter().map(person).collect();
    let people = if people.is_empty() { "nobody".to_owned() } else { people.join(", ") };
    match &result.file {
        Some(file) => format!("{file}  {people}"),
        None => format!("{} #{:<5} {:7.2} s  {people}", origin.source, origin.seq, result.time),
    }
}
