//! Finds the decoder's weights in its ONNX file.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rten_onnx::onnx::ModelProto;

use super::{embeddings::Embeddings, matrix::Matrix};

pub(super) struct Weights {
    tensors: HashMap<String, Vec<u8>>,
    /// The file numbers its matrices, so they are found by the name of the node that uses them.
    second_inputs: HashMap<String, String>,
}

impl Weights {
    pub fn parse(onnx: &[u8]) -> Result<Self> {
        let graph = ModelProto::parse_buf(onnx)?.graph.context("the decoder's file has no graph")?;
        let branches = graph.node.into_iter().flat_map(|node| node.attribute).filter_map(|attribute| attribute.g);
        let (mut tensors, mut second_inputs) = (graph.initializer, HashMap::new());
        for branch in branches {
            tensors.extend(branch.initializer);
            second_inputs
                .extend(branch.node.into_iter().filter_map(|node| node.name.zip(node.input.into_iter().nth(1))));
        }
        let tensors = tensors.into_iter().filter_map(|t| Some((t.name?, t.raw_data?.into_inner()))).collect();
        Ok(Self { tensors, second_inputs })
    }

    /// The parameter that PyTorch calls `model.decoder.NAME`.
    pub fn vector(&mut self, name: &str, length: usize) -> Result<Vec<f32>> {
        let bytes = self.take(&format!("model.decoder.{name}_merged_0"), length)?;
        Ok((0..length).map(|index| float(&bytes, index)).collect())
    }

    /// The weights of the linear layer `name`.
    pub fn linear(&mut self, name: &str, inputs: usize, outputs: usize) -> Result<Matrix> {
        let tensor = self.second_inputs.remove(&format!("/model/decoder/{name}/MatMul"));
        let bytes = self.take(&tensor.with_context(|| format!("the decoder has no {name}"))?, inputs * outputs)?;
        Ok(Matrix::new(inputs, outputs, |input, output| float(&bytes, input * outputs + output)))
    }

    /// The tokens' embeddings.
    pub fn embeddings(&mut self, width: usize, tokens: usize) -> Result<Embeddings> {
        let bytes = self.take("model.decoder.embed_tokens.weight_merged_0", width * tokens)?;
        Ok(Embeddings::new(width, tokens, |input, token| float(&bytes, token * width + input)))
    }

    fn take(&mut self, name: &str, length: usize) -> Result<Vec<u8>> {
        let bytes = self.tensors.remove(name).with_context(|| format!("the decoder has no {name}"))?;
        ensure!(bytes.len() == length * size_of::<f32>(), "the decoder's {name} has the wrong size");
        Ok(bytes)
    }
}

fn float(bytes: &[u8], index: usize) -> f32 {
    f32::from_le_bytes(bytes.as_chunks().0[index])
}
