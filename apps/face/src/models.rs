//! The default engine's two models.

use std::time::{Duration, Instant};

use swing_infer::models::{Model, Store};

/// YuNet and SFace, as OpenCV Zoo publishes them.
pub const MODELS: [Model; 2] = [
    Model {
        app: "face",
        file: "face_detection_yunet_2023mar.onnx",
        bytes: 232_589,
        sha256: "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        urls: &[
            "https://huggingface.co/opencv/face_detection_yunet/resolve/3cc26e7f1014a5ee5d74a42acee58bafc9d0a310/face_detection_yunet_2023mar.onnx",
            "https://github.com/opencv/opencv_zoo/raw/main/models/face_detection_yunet/face_detection_yunet_2023mar.onnx",
        ],
        credit: "YuNet, by Shiqi Yu and co-authors (MIT)",
    },
    Model {
        app: "face",
        file: "face_recognition_sface_2021dec_int8bq.onnx",
        bytes: 10_667_852,
        sha256: "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
        urls: &[
            "https://huggingface.co/opencv/face_recognition_sface/resolve/3d7082438a6e4551e840c9b2bb60b71e8da4b524/face_recognition_sface_2021dec_int8bq.onnx",
            "https://huggingface.co/opencv/face_recognition_sface/resolve/main/face_recognition_sface_2021dec_int8bq.onnx",
            "https://github.com/opencv/opencv_zoo/raw/main/models/face_recognition_sface/face_recognition_sface_2021dec_int8bq.onnx",
        ],
        credit: "SFace, by Yaoyao Zhong and co-authors (Apache-2.0)",
    },
];

/// Whether this device has the default models, or could download them within `limit`.
pub fn models_ready(limit: Duration) -> bool {
    let began = Instant::now();
    let left = || Some(limit.saturating_sub(began.elapsed()));
    Store::locate().is_ok_and(|store| MODELS.iter().all(|model| store.fetch(model, left()).is_ok()))
}
