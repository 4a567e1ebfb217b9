//! Video and audio in and out, and the model store.
