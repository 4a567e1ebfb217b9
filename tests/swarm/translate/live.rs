//! Streams and microphones.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use super::{assert_is_the_clip, convert, transcribe, words_in};
use crate::support::StandIns;

#[test]
#[ignore = "needs shared data, the speech model and ffmpeg"]
fn a_stream_that_dies_is_reopened_and_its_password_stays_hidden() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("stream.mp3");
    convert("-af apad=pad_dur=2 -ar 44100 -write_xing 0", &file);
    let sound = fs::read(file).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://me:s3cret@{}/live", server.local_addr().unwrap());
    thread::spawn(move || {
        for client in server.incoming().take(2) {
            let mut client = client.unwrap();
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: audio/mpeg\r\n\r\n").unwrap();
            client.write_all(&sound[..sound.len() - 101]).unwrap();
        }
        // The port stays taken, so that the next attempt cannot reach another test.
        loop {
            thread::park();
        }
    });

    let mut master = transcribe(address).env("RUST_LOG", "debug").start();
    master.wait_for_lines(2);
    master.signal("INT");
    let run = master.finish().success().says("reopening http://me:***@");
    let results = run.json_lines();
    for (seq, result) in results.iter().enumerate() {
        assert_eq!(result["seq"], seq);
        assert_is_the_clip(&words_in([result]), "the stream");
    }
    assert!(results[1]["start"].as_f64() > results[0]["end"].as_f64());
    assert!(!run.text().contains("s3cret") && !run.stderr.contains("s3cret"));
}

#[test]
#[ignore = "needs shared data, the speech model and ffmpeg"]
fn under_termux_the_microphone_works_or_says_what_to_install() {
    let phone = StandIns::termux();
    phone.add("parec", "echo 'Connection failure: Connection refused' >&2; exit 1");
    phone.on(transcribe("mic")).run().exits(1).says("the connection is refused").says("pkg install pulseaudio");

    convert("-af apad=pad_dur=2 -f s16le", &phone.path("sound"));
    phone.add("parec", r#"cat "$TMPDIR/sound"; exec sleep 600"#);
    let mut master = phone.on(transcribe("mic")).start();
    master.wait_for_lines(1);
    master.signal("INT");
    assert_is_the_clip(&words_in(&master.finish().success().json_lines()[..1]), "the microphone");
}
