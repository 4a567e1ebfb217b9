use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use super::*;

const HEADER: &str = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n";

/// The address of a server that answers one request with `body`, or with `None` never answers.
fn serve(body: Option<&'static str>) -> &'static str {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/abc", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
        lines.find(String::is_empty);
        match body {
            Some(body) => write!(&stream, "{HEADER}{body}").unwrap(),
            None => lines.for_each(drop),
        }
    });
    url.leak()
}

fn abc(urls: Vec<&'static str>) -> Model {
    Model {
        app: "test",
        file: "abc.onnx",
        bytes: 3,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        urls: urls.leak(),
        credit: "",
    }
}

fn store_in(folder: &tempfile::TempDir) -> Store {
    Store { searched_first: Some(folder.path().into()), cache: folder.path().join("cache"), hub: None }
}

#[test]
fn a_cut_or_wrong_download_never_counts() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(&folder);
    let model = abc(vec![serve(Some("ab")), serve(Some("abd"))]);
    let error = store.fetch(&model, None).unwrap_err().to_string();
    assert!(model.urls.iter().all(|url| error.contains(url)), "{error}");
    assert!(error.contains(store.cache.to_str().unwrap()), "{error}");
    assert_eq!(store.cache.read_dir().unwrap().count(), 0);
}

#[test]
fn a_download_under_way_has_no_file_to_leave_behind() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(&folder);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let model = abc(vec![&*format!("http://{}/abc", listener.local_addr().unwrap()).leak()]);
    std::thread::scope(|scope| {
        let fetching = scope.spawn(|| store.fetch(&model, None));
        let (stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        write!(&stream, "{HEADER}ab").unwrap();
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(store.cache.read_dir().unwrap().count(), 0);
        write!(&stream, "c").unwrap();
        fetching.join().unwrap().unwrap();
    });
}

#[test]
fn a_damaged_copy_is_passed_over_and_the_next_address_is_tried() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(&folder);
    std::fs::write(folder.path().join("abc.onnx"), "ab").unwrap();
    let model = abc(vec![serve(Some("a")), serve(Some("abc"))]);
    let path = store.fetch(&model, None).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), b"abc");
    assert_eq!(store.find(&model), Some(path));
}

#[test]
fn the_users_folder_is_searched_first() {
    let folder = tempfile::tempdir().unwrap();
    let own = folder.path().join("abc.onnx");
    std::fs::write(&own, "abc").unwrap();
    assert_eq!(store_in(&folder).fetch(&abc(vec![]), None).unwrap(), own);
}

#[test]
fn a_silent_server_is_given_up_at_the_limit() {
    let folder = tempfile::tempdir().unwrap();
    let limit = Some(Duration::from_millis(100));
    let error = store_in(&folder).fetch(&abc(vec![serve(None)]), limit);
    let error = error.unwrap_err().to_string();
    assert!(error.contains("timeout: global"), "{error}");
}

/// A server that gives each of `responses` to one request, and then the requests' lines.
fn serve_in_turn(responses: &'static [&str]) -> (String, std::thread::JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let answer = move |response: &&str| {
        let (stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let request = lines.collect::<Vec<_>>().join("\n").to_lowercase();
        write!(&stream, "HTTP/1.1 {response}").unwrap();
        request
    };
    (url, std::thread::spawn(move || responses.iter().map(answer).collect()))
}

#[test]
fn a_download_that_breaks_off_goes_on_where_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let (url, server) = serve_in_turn(&[
        "503 Service Unavailable\r\nContent-Length: 0\r\n\r\n",
        "200 OK\r\nContent-Length: 3\r\n\r\na",
        // This one ignores the range.
        "200 OK\r\nContent-Length: 3\r\n\r\nab",
        "206 Partial Content\r\nContent-Range: bytes 2-2/3\r\nContent-Length: 1\r\n\r\nc",
    ]);
    let path = store_in(&folder).fetch(&abc(vec![url.leak()]), None).unwrap();
    assert_eq!(std::fs::read(path).unwrap(), b"abc");
    let requests = server.join().unwrap();
    assert!(requests[2].contains("range: bytes=1-") && requests[3].contains("range: bytes=2-"), "{requests:?}");
}

#[test]
fn a_mirror_stands_in_for_the_hub() {
    let folder = tempfile::tempdir().unwrap();
    let (hub, server) = serve_in_turn(&["200 OK\r\nContent-Length: 3\r\n\r\nabc"]);
    let store = Store { hub: Some(hub), ..store_in(&folder) };
    store.fetch(&abc(vec!["https://huggingface.co/maker/model/resolve/1/abc.onnx"]), None).unwrap();
    assert!(server.join().unwrap()[0].starts_with("get /maker/model/resolve/1/abc.onnx "));
}
