//! A web server that takes results.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

/// A request, and the status that it got.
#[derive(Clone)]
pub struct Posted {
    pub head: String,
    pub body: serde_json::Value,
    pub status: u16,
}

/// It serves on loopback until the test ends.
pub struct Webhook {
    /// `HOST:PORT`.
    pub address: String,
    posted: Arc<Mutex<Vec<Posted>>>,
}

impl Webhook {
    /// `status` gets each request's number. For the status 0, the server hangs up without an answer.
    pub fn start(status: impl Fn(usize) -> u16 + Send + 'static) -> Self {
        let (server, posted) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let webhook = Self { address: server.local_addr().unwrap().to_string(), posted: posted.clone() };
        let serve = move |stream: TcpStream| {
            let (mut reader, mut head) = (BufReader::new(&stream), String::new());
            while reader.read_line(&mut head).ok()? > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?;
            let body = serde_json::from_reader(reader.take(length)).unwrap();
            let status = status(posted.lock().unwrap().len());
            posted.lock().unwrap().push(Posted { head, body, status });
            let answer = format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
            (status > 0).then(|| (&stream).write_all(answer.as_bytes()))
        };
        thread::spawn(move || server.incoming().flatten().for_each(|stream| drop(serve(stream))));
        webhook
    }

    /// The requests so far.
    pub fn posted(&self) -> Vec<Posted> {
        self.posted.lock().unwrap().clone()
    }
}
