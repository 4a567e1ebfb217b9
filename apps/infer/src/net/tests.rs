use rten_simd::isa::GenericIsa;
use rten_simd::{Isa, SimdOp};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use swing_media::picture::{Rgb, RgbImage};

use super::kernels::{Depthwise, Pointwise};
use super::*;

fn model(file: &str) -> Vec<u8> {
    std::fs::read(std::path::Path::new(&std::env::var_os("SWING_MODELS").unwrap()).join(file)).unwrap()
}

fn pattern(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| Rgb([0, 1, 2].map(|c| ((x * x + 3 * x * y + 40 * c * (y + 1)) / 16) as u8)))
}

#[test]
#[ignore = "needs the face models"]
fn yunet_agrees_with_rten() {
    let (onnx, picture) = (model("face_detection_yunet_2023mar.onnx"), pattern(630, 615));
    let input = NdTensor::from_fn([1, 3, 640, 640], |[_, channel, y, x]| {
        picture.get_pixel_checked(x as u32, y as u32).map_or(0.0, |pixel| f32::from(pixel.0[2 - channel]))
    });
    let net = Net::load(&onnx, Colours::Bgr).unwrap();
    let mut pass = Pass::new(&net, &picture, 32);
    let reference = rten::Model::load(onnx).unwrap();
    let inputs = vec![(reference.input_ids()[0], input.view().into())];
    let ids: Vec<_> = net.outputs.iter().map(|(name, _)| reference.node_id(name).unwrap()).collect();
    assert_eq!(ids.len(), 12);
    for ((name, output), expected) in net.outputs.iter().zip(reference.run(inputs, &ids, None).unwrap()) {
        let expected: NdTensor<f32, 3> = expected.try_into().unwrap();
        let (width, height) = pass.size(*output);
        assert_eq!(expected.size(1), width * height);
        for ([_, cell, channel], expected) in expected.indices().zip(expected.iter()) {
            let mut value = pass.pixel(*output, cell % width, cell / width)[channel];
            if name.starts_with("cls") || name.starts_with("obj") {
                value = 1.0 / (1.0 + (-value).exp());
            }
            assert!((value - expected).abs() < 1e-3, "{name} {cell} {channel}: {value} against {expected}");
        }
    }
}

#[test]
#[ignore = "needs the face models"]
fn sface_agrees_with_opencv() {
    // Every eighth value of OpenCV 5.1's FaceRecognizerSF for this pattern. rten cannot load the file.
    let expected: [f32; 16] = [
        0.0809, -0.2252, -0.1577, 0.0003, 0.2185, -0.0665, 0.4505, -0.1146, -0.6849, -0.1442, 0.3405, 0.2478, -0.1283,
        -0.1966, -0.5199, 0.8501,
    ];
    let (net, picture) =
        (Net::load(&model("face_recognition_sface_2021dec_int8bq.onnx"), Colours::Rgb).unwrap(), pattern(112, 112));
    let mut pass = Pass::new(&net, &picture, 1);
    let values = pass.pixel(net.output("fc1").unwrap(), 0, 0);
    for (value, expected) in values.iter().step_by(8).zip(expected) {
        assert!((value - expected).abs() < 1e-3, "{value} against {expected}");
    }
}

/// A 1x1 convolution and then a depthwise one, on values that no sum holds exactly.
fn convolve(isa: impl Isa, width: usize, stride: usize) -> Vec<f32> {
    let values = |len: usize| (0..len).map(|i| (i * i % 101) as f32 / 37.0 - 1.3).collect::<Vec<_>>();
    let filter = |taps| Filter { slopes: values(32), ..Filter::new(&values(32 * taps), taps, values(32)) };
    let (mut middle, mut output) = (vec![0.0; 3 * width * 32], vec![0.0; width.div_ceil(stride) * 32]);
    Pointwise { filter: &filter(27), input: &values(3 * width * 27), output: &mut middle }.eval(isa);
    let rows = [0, 1, 2].map(|y| &middle[y * width * 32..][..width * 32]);
    Depthwise { filter: &filter(9), stride, rows, output: &mut output }.eval(isa);
    output
}

#[test]
fn instruction_sets_agree() {
    struct Best(usize, usize);
    impl SimdOp for Best {
        type Output = Vec<f32>;

        fn eval<I: Isa>(self, isa: I) -> Vec<f32> {
            convolve(isa, self.0, self.1)
        }
    }
    for (width, stride) in (1..12).flat_map(|width| [(width, 1), (width, 2)]) {
        let best = Best(width, stride).dispatch();
        // The fallback alone rounds products before it adds them.
        let fallback = convolve(GenericIsa::new(), width, stride);
        assert!(best.iter().zip(fallback).all(|(best, fallback)| (best - fallback).abs() < 1e-3));
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = rten_simd::isa::Avx2Isa::new() {
            assert_eq!(best, convolve(avx2, width, stride));
        }
    }
}
