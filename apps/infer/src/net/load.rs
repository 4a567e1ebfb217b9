//! Turns an ONNX file into layers.
//!
//! It knows only the operators of the two pinned models, and only as they use them.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use rten_onnx::onnx::{AttributeProto, ModelProto, NodeProto, TensorProto};

use super::{BLOCK, Colours, Dense, Filter, Floats, LANES, Layer, Net, Op, Output, STEM_TAPS};

impl Net {
    /// Loads the contents of an ONNX file. The network then takes RGB, whatever its `colours`.
    pub fn load(onnx: &[u8], colours: Colours) -> Result<Self> {
        let model = ModelProto::parse_buf(onnx).context("the model is not an ONNX file")?;
        let graph = model.graph.context("the model has no graph")?;
        let input = graph.input.first().and_then(|input| input.name.as_deref());
        let picture = Op::Picture { mean: 0.0, scale: 1.0 };
        let mut loader = Loader {
            colours,
            layers: vec![Layer { op: picture, input: 0, channels: 3 }],
            makers: HashMap::from([(input.context("the model has no input")?, 0)]),
            constants: (graph.initializer.iter())
                .filter_map(|tensor| Some((tensor.name.as_deref()?, Constant::Plain(tensor))))
                .collect(),
        };
        for node in &graph.node {
            loader.add(node).with_context(|| format!("cannot load {:?}", node.output))?;
        }
        let outputs = (graph.output.iter())
            .filter_map(|output| output.name.clone())
            .filter_map(|name| Some((Output(*loader.makers.get(name.as_str())?), name)))
            .map(|(output, name)| (name, output))
            .collect();
        Ok(Self { layers: loader.layers, outputs })
    }
}

#[derive(Clone, Copy)]
enum Constant<'a> {
    Plain(&'a TensorProto),
    /// Signed bytes, and a scale and a zero for each block of them.
    Quantised {
        values: &'a TensorProto,
        scales: &'a TensorProto,
        zeros: &'a TensorProto,
    },
}

impl Constant<'_> {
    /// The size of the first dimension: a filter's output channels.
    fn rows(self) -> usize {
        let (Self::Plain(values) | Self::Quantised { values, .. }) = self;
        values.dims.first().map_or(1, |&rows| rows as usize)
    }

    fn floats(self) -> Vec<f32> {
        match self {
            Self::Plain(tensor) => match &tensor.raw_data {
                Some(raw) => raw.borrow().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
                None => tensor.float_data.clone(),
            },
            Self::Quantised { values, scales, zeros } => {
                let (values, zeros) = (take_bytes(values), take_bytes(zeros));
                let blocks = values.chunks((values.len() / zeros.len().max(1)).max(1));
                let mut floats = Vec::with_capacity(values.len());
                for ((block, zero), scale) in blocks.zip(zeros).zip(Self::Plain(scales).floats()) {
                    let zero = f32::from(zero as i8);
                    floats.extend(block.iter().map(|&byte| (f32::from(byte as i8) - zero) * scale));
                }
                floats
            }
        }
    }
}

fn take_bytes(tensor: &TensorProto) -> Vec<u8> {
    tensor.raw_data.as_ref().map(|raw| raw.take()).unwrap_or_default()
}

fn attribute<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name))
}

struct Loader<'a> {
    colours: Colours,
    layers: Vec<Layer>,
    /// The layer that makes each of the graph's values.
    makers: HashMap<&'a str, usize>,
    constants: HashMap<&'a str, Constant<'a>>,
}

impl<'a> Loader<'a> {
    fn add(&mut self, node: &'a NodeProto) -> Result<()> {
        let output = node.output.first().context("it has no output")?;
        let kind = node.op_type.as_deref().unwrap_or_default();
        if kind == "Constant" {
            // Only the dropout's ratio is one, and dropout does nothing after training.
            return Ok(());
        }
        if let Ok(first) = self.constant(node, 0) {
            let constant = match (kind, first, self.constant(node, 1)?, self.constant(node, 2)) {
                ("Reshape", ..) => first,
                ("DequantizeLinear", Constant::Plain(values), Constant::Plain(scales), Ok(Constant::Plain(zeros))) => {
                    Constant::Quantised { values, scales, zeros }
                }
                _ => bail!("{kind} of a constant is not supported"),
            };
            self.constants.insert(output, constant);
            return Ok(());
        }
        let input = self.maker(node, 0)?;
        let channels = self.layers[input].channels;
        let maker = match kind {
            "Conv" => self.convolution(node, input)?,
            "Gemm" => self.dense(node, input)?,
            "BatchNormalization" => self.batch_norm(node, input)?,
            "MaxPool" => self.push(Op::MaxPool, input, channels),
            "Add" => self.push(Op::AddUpsampled { coarse: self.maker(node, 1)? }, input, channels),
            "Relu" | "PRelu" => {
                let slopes = self.constant(node, 1).map_or(vec![0.0; channels], Constant::floats);
                let filter = self.layers[input].op.filter().context("it follows no convolution")?;
                filter.slopes[..slopes.len()].copy_from_slice(&slopes);
                input
            }
            "Sub" | "Mul" => {
                let value = self.constant(node, 1)?.floats();
                match (kind, &mut self.layers[input].op, &value[..]) {
                    ("Sub", Op::Picture { mean, .. }, &[value]) => *mean = value,
                    ("Mul", Op::Picture { scale, .. }, &[value]) => *scale = value,
                    _ => bail!("{kind} is supported only on the picture"),
                }
                input
            }
            // The `Add` after a `Resize` upsamples, and callers apply the sigmoid where they need it.
            "Resize" | "Sigmoid" | "Transpose" | "Reshape" | "Flatten" | "Dropout" => input,
            _ => bail!("{kind} is not supported"),
        };
        self.makers.insert(output, maker);
        Ok(())
    }

    fn constant(&self, node: &NodeProto, place: usize) -> Result<Constant<'a>> {
        let found = node.input.get(place).and_then(|name| self.constants.get(name.as_str()));
        found.copied().with_context(|| format!("input {place} is not a constant"))
    }

    fn maker(&self, node: &NodeProto, place: usize) -> Result<usize> {
        let found = node.input.get(place).and_then(|name| self.makers.get(name.as_str()));
        found.copied().with_context(|| format!("nothing makes input {place}"))
    }

    fn push(&mut self, op: Op, input: usize, channels: usize) -> usize {
        self.layers.push(Layer { op, input, channels });
        self.layers.len() - 1
    }

    fn convolution(&mut self, node: &NodeProto, input: usize) -> Result<usize> {
        let first = |name| attribute(node, name).and_then(|list| list.ints.first().copied());
        let stride = first("strides").unwrap_or(1) as usize;
        let outputs = self.constant(node, 1)?.rows();
        let mut weights = self.constant(node, 1)?.floats();
        let taps = weights.len() / outputs;
        let bias = self.constant(node, 2).map_or(vec![0.0; outputs], Constant::floats);
        if input == 0 {
            ensure!(taps == STEM_TAPS, "the first convolution is not 3x3 over three colours");
            for row in weights.as_chunks_mut::<STEM_TAPS>().0 {
                let colour = |tap| if self.colours == Colours::Bgr { 2 - tap % 3 } else { tap % 3 };
                *row = std::array::from_fn(|tap| row[colour(tap) * 9 + tap / 3]);
            }
        }
        let filter = Filter::new(&weights, taps, bias);
        let (channels, input_channels) = (filter.bias.len(), self.layers[input].channels);
        let op = match first("kernel_shape") {
            Some(3) if input == 0 => Op::Stem { filter, stride },
            Some(3) if taps == 9 && channels == input_channels && stride <= 2 => Op::Depthwise { filter, stride },
            Some(1) if taps == input_channels && stride == 1 => Op::Pointwise(filter),
            _ => bail!("the convolution is neither 3x3 depthwise nor 1x1"),
        };
        Ok(self.push(op, input, channels))
    }

    fn dense(&mut self, node: &NodeProto, input: usize) -> Result<usize> {
        let Constant::Quantised { values, scales, zeros } = self.constant(node, 1)? else {
            bail!("the weights are not quantised");
        };
        let dense = Dense {
            weights: take_bytes(values),
            zeros: take_bytes(zeros),
            scales: Constant::Plain(scales).floats(),
            bias: self.constant(node, 2)?.floats(),
        };
        ensure!(dense.weights.len() == dense.scales.len() * BLOCK, "blocks are not of {BLOCK}");
        let channels = dense.bias.len();
        Ok(self.push(Op::Dense(dense), input, channels))
    }

    fn batch_norm(&mut self, node: &NodeProto, mut layer: usize) -> Result<usize> {
        let epsilon = attribute(node, "epsilon").and_then(|epsilon| epsilon.f).unwrap_or(1e-5);
        let floats = |place| self.constant(node, place).map(Constant::floats);
        let (gains, shifts, means, variances) = (floats(1)?, floats(2)?, floats(3)?, floats(4)?);
        let activated = |filter: &mut Filter| filter.slopes.iter().any(|&slope| slope != 1.0);
        if self.layers[layer].op.filter().is_some_and(activated) {
            // It cannot move past an activation, so it goes into a convolution that changes nothing.
            let identity = [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0].repeat(gains.len());
            let filter = Filter::new(&identity, 9, vec![0.0; gains.len()]);
            layer = self.push(Op::Depthwise { filter, stride: 1 }, layer, gains.len());
        }
        let gains: Vec<f32> = gains.iter().zip(variances).map(|(gain, var)| gain / (var + epsilon).sqrt()).collect();
        let bias = match &mut self.layers[layer].op {
            Op::Dense(dense) => {
                let blocks = dense.scales.len() / gains.len();
                for (row, gain) in dense.scales.chunks_mut(blocks).zip(&gains) {
                    row.iter_mut().for_each(|scale| *scale *= gain);
                }
                &mut dense.bias
            }
            op => {
                let filter = op.filter().context("it follows no convolution")?;
                let groups = filter.weights.chunks_mut(filter.taps * LANES);
                for (group, gains) in groups.zip(gains.chunks(LANES)) {
                    for tap in group.chunks_mut(LANES) {
                        tap.iter_mut().zip(gains).for_each(|(weight, gain)| *weight *= gain);
                    }
                }
                &mut filter.bias
            }
        };
        for (channel, gain) in gains.iter().enumerate() {
            bias[channel] = (bias[channel] - means[channel]) * gain + shifts[channel];
        }
        Ok(layer)
    }
}

impl Op {
    fn filter(&mut self) -> Option<&mut Filter> {
        match self {
            Self::Stem { filter, .. } | Self::Pointwise(filter) | Self::Depthwise { filter, .. } => Some(filter),
            _ => None,
        }
    }
}

impl Filter {
    /// Packs `rows`, which has `taps` weights for each output channel.
    pub(super) fn new(rows: &[f32], taps: usize, mut bias: Vec<f32>) -> Self {
        let channels = bias.len().next_multiple_of(LANES);
        bias.resize(channels, 0.0);
        let mut weights = Floats::zeros(channels * taps);
        for (channel, row) in rows.chunks(taps).enumerate() {
            let group = &mut weights[channel / LANES * taps * LANES + channel % LANES..];
            for (packed, &weight) in group.iter_mut().step_by(LANES).zip(row) {
                *packed = weight;
            }
        }
        Self { weights, taps, bias, slopes: vec![1.0; channels] }
    }
}
