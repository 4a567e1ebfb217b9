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
    Store { searched_first: Some(folder.path().into()), cache: folder.path().join("cache") }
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
