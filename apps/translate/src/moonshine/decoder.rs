//! Moonshine tiny's decoder: six transformer layers that pick the likeliest next token.

use std::iter;

use anyhow::Result;
use rten_simd::SimdOp;
use rten_vecmath::Softmax;

use super::{embeddings::Embeddings, matrix::Matrix, weights::Weights};

const LAYERS: usize = 6;
const WIDTH: usize = 288;
const HEAD_WIDTH: usize = 36;
const HIDDEN_WIDTH: usize = 1152;
const TOKENS: usize = 32_768;
const START_TOKEN: usize = 1;
const END_TOKEN: usize = 2;
/// The pairs of each head that are turned by an angle that encodes the token's position.
const ROTARY_PAIRS: usize = 16;
const ROTARY_BASE: f32 = 10_000.0;
const NORM_EPSILON: f32 = 1e-5;

pub(super) struct Decoder {
    embeddings: Embeddings,
    layers: Vec<Layer>,
    norm: Vec<f32>,
}

impl Decoder {
    pub fn new(mut weights: Weights) -> Result<Self> {
        Ok(Self {
            embeddings: weights.embeddings(WIDTH, TOKENS)?,
            layers: (0..LAYERS).map(|n| Layer::new(&mut weights, &format!("layers.{n}"))).collect::<Result<_>>()?,
            norm: weights.vector("norm.weight", WIDTH)?,
        })
    }

    /// The tokens that spell what the encoder `heard`. They may never end.
    pub fn tokens(&self, heard: &[f32]) -> impl Iterator<Item = usize> + use<'_> {
        let mut memories: Vec<_> = self.layers.iter().map(|layer| (Memory::default(), layer.listen(heard))).collect();
        let mut token = START_TOKEN;
        (0..).map_while(move |position| {
            let mut state = self.embeddings.of(token);
            let turns = turns(position);
            for (layer, (said, heard)) in self.layers.iter().zip(&mut memories) {
                layer.step(&mut state, &turns, said, heard);
            }
            token = self.embeddings.likeliest(&normalize(&state, &self.norm))?;
            (token != END_TOKEN).then_some(token)
        })
    }
}

struct Layer {
    to_said: Attention,
    to_heard: Attention,
    norm: Vec<f32>,
    up: Matrix,
    up_bias: Vec<f32>,
    down: Matrix,
    down_bias: Vec<f32>,
}

impl Layer {
    fn new(weights: &mut Weights, layer: &str) -> Result<Self> {
        Ok(Self {
            to_said: Attention::new(weights, layer, "self_attn", "input_layernorm")?,
            to_heard: Attention::new(weights, layer, "encoder_attn", "post_attention_layernorm")?,
            norm: weights.vector(&format!("{layer}.final_layernorm.weight"), WIDTH)?,
            up: weights.linear(&format!("{layer}/mlp/up_proj"), WIDTH, 2 * HIDDEN_WIDTH)?,
            up_bias: weights.vector(&format!("{layer}.mlp.up_proj.bias"), 2 * HIDDEN_WIDTH)?,
            down: weights.linear(&format!("{layer}/mlp/down_proj"), HIDDEN_WIDTH, WIDTH)?,
            down_bias: weights.vector(&format!("{layer}.mlp.down_proj.bias"), WIDTH)?,
        })
    }

    fn listen(&self, heard: &[f32]) -> Memory {
        let mut memory = Memory::default();
        for frame in heard.chunks_exact(WIDTH) {
            memory.keys.extend(self.to_heard.key.apply(frame));
            memory.values.extend(self.to_heard.value.apply(frame));
        }
        memory
    }

    fn step(&self, state: &mut [f32], turns: &Turns, said: &mut Memory, heard: &Memory) {
        let Self { to_said, to_heard, .. } = self;
        let input = normalize(state, &to_said.norm);
        said.keys.extend(rotate(to_said.key.apply(&input), turns));
        said.values.extend(to_said.value.apply(&input));
        add(state, &to_said.output.apply(&said.recall(&rotate(to_said.query.apply(&input), turns))));

        let input = normalize(state, &to_heard.norm);
        add(state, &to_heard.output.apply(&heard.recall(&to_heard.query.apply(&input))));

        let mut hidden = self.up.apply(&normalize(state, &self.norm));
        add(&mut hidden, &self.up_bias);
        let (values, gates) = hidden.split_at(HIDDEN_WIDTH);
        let gated: Vec<_> =
            iter::zip(values, gates).map(|(value, gate)| value * gate / (1.0 + (-gate).exp())).collect();
        add(state, &self.down.apply(&gated));
        add(state, &self.down_bias);
    }
}

struct Attention {
    norm: Vec<f32>,
    query: Matrix,
    key: Matrix,
    value: Matrix,
    output: Matrix,
}

impl Attention {
    fn new(weights: &mut Weights, layer: &str, name: &str, norm: &str) -> Result<Self> {
        let norm = weights.vector(&format!("{layer}.{norm}.weight"), WIDTH)?;
        let mut linear = |part| weights.linear(&format!("{layer}/{name}/{part}"), WIDTH, WIDTH);
        Ok(Self {
            norm,
            query: linear("q_proj")?,
            key: linear("k_proj")?,
            value: linear("v_proj")?,
            output: linear("dense")?,
        })
    }
}

/// A key and a value for each frame that was heard, or for each token said so far.
#[derive(Default)]
struct Memory {
    keys: Vec<f32>,
    values: Vec<f32>,
}

impl Memory {
    /// For each head, the mean of the values, weighted by how well their keys match `query`.
    fn recall(&self, query: &[f32]) -> Vec<f32> {
        let mut recalled = Vec::with_capacity(WIDTH);
        for (head, query) in query.as_chunks().0.iter().enumerate() {
            let mut shares: Vec<_> =
                of_head(&self.keys, head).map(|key| dot(query, key) / (HEAD_WIDTH as f32).sqrt()).collect();
            Softmax::new_mut(&mut shares).dispatch();
            let mut mean = [0.0; HEAD_WIDTH];
            for (value, share) in of_head(&self.values, head).zip(shares) {
                iter::zip(&mut mean, value).for_each(|(mean, value)| *mean += share * value);
            }
            recalled.extend(mean);
        }
        recalled
    }
}

fn of_head(states: &[f32], head: usize) -> impl Iterator<Item = &[f32; HEAD_WIDTH]> {
    states.as_chunks::<WIDTH>().0.iter().map(move |state| &state.as_chunks().0[head])
}

/// Four sums at once, since the compiler may not reorder one.
fn dot(a: &[f32; HEAD_WIDTH], b: &[f32; HEAD_WIDTH]) -> f32 {
    let fours = iter::zip(a.as_chunks::<4>().0, b.as_chunks::<4>().0);
    fours.fold([0.0; 4], |sums, (a, b)| std::array::from_fn(|n| sums[n] + a[n] * b[n])).iter().sum()
}

/// The sine and cosine of each rotary pair's angle.
type Turns = [(f32, f32); ROTARY_PAIRS];

fn turns(position: usize) -> Turns {
    std::array::from_fn(|pair| (position as f32 / ROTARY_BASE.powf(pair as f32 / ROTARY_PAIRS as f32)).sin_cos())
}

fn rotate(mut state: Vec<f32>, turns: &Turns) -> Vec<f32> {
    for head in state.chunks_exact_mut(HEAD_WIDTH) {
        for ([x, y], (sin, cos)) in head.as_chunks_mut().0.iter_mut().zip(turns) {
            (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
        }
    }
    state
}

fn normalize(state: &[f32], scales: &[f32]) -> Vec<f32> {
    let mean = state.iter().sum::<f32>() / WIDTH as f32;
    let variance = state.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / WIDTH as f32;
    let deviation = (variance + NORM_EPSILON).sqrt();
    iter::zip(state, scales).map(|(x, scale)| (x - mean) / deviation * scale).collect()
}

fn add(state: &mut [f32], change: &[f32]) {
    iter::zip(state, change).for_each(|(state, change)| *state += change);
}
