//! Downloads that a later call, or a later process, goes on with.

use std::path::Path;

use retry_reqwest::*;
use testbed::{Ending, Reply, Server};

use super::QUICK;
use super::api::api;
use super::download::{V1, V2, asked_from, broken, files, part, tagged};

async fn resume(url: &str, dir: &Path) -> Result<u64, ApiError> {
    api(QUICK.max_attempts(1)).get(url).resume_download_to(dir.join("file"), |_| ()).await
}

#[tokio::test]
async fn a_kept_part_is_continued_only_by_the_same_entity() {
    let html = tagged("2", V2).header("content-type", "text/html");
    for (later, path, asked, saved) in [
        (vec![part("1", "8-19/20", &V1[8..])], "/?token=new", vec![Some(8)], V1),
        (vec![tagged("1", V1)], "/", vec![Some(8)], V1),
        (vec![part("2", "8-19/20", &V2[8..]), tagged("2", V2)], "/", vec![Some(8), None], V2),
        (vec![part("1", "8-19/20", &V2[8..]), tagged("1", V2)], "/b", vec![Some(8), None], V2),
        (vec![html], "/", vec![Some(8), None], V2),
        (vec![Reply::status(416), tagged("2", "ab")], "/", vec![Some(8), None], "ab"),
    ] {
        let first = broken(tagged("1", "").header("content-type", "text/plain"), Ending::Cut);
        let server = Server::script([vec![first], later].concat());
        let dir = tempfile::tempdir().unwrap();
        resume(&server.url("/?token=secret"), dir.path()).await.unwrap_err();
        assert!(files(dir.path()).len() == 2 && !files(dir.path()).concat().contains("secret"));
        assert_eq!(resume(&server.url(path), dir.path()).await.unwrap(), saved.len() as u64);
        assert_eq!(files(dir.path()), [saved]);
        assert_eq!(Vec::from_iter(server.seen()[1..].iter().map(asked_from)), asked);
    }
}

#[tokio::test]
async fn a_failure_keeps_an_earlier_part_and_nothing_that_cannot_be_resumed() {
    let dir = tempfile::tempdir().unwrap();
    let server = Server::script([
        Reply::status(404),
        broken(Reply::status(200), Ending::Cut),
        broken(tagged("1", ""), Ending::Cut),
        Reply::status(503),
        Reply::status(401),
        Reply::status(401),
        part("1", "8-19/20", &V1[8..]),
    ]);
    for left in [0, 0, 2, 2, 2] {
        resume(&server.url("/"), dir.path()).await.unwrap_err();
        assert_eq!(files(dir.path()).len(), left);
    }
    resume(&server.url("/"), dir.path()).await.unwrap();
    assert_eq!(files(dir.path()), [V1]);
}

#[tokio::test]
async fn a_damaged_note_or_part_gives_the_whole_file() {
    for (name, content, asked) in [
        (".file.resume", "[{", None),
        (".file.part", "0123", None),
        (".file.part", "0123\0\0\0\0", None),
        (".file.part", "01234567\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", Some(8)),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let rest = if asked.is_some() { part("1", "8-19/20", &V1[8..]) } else { tagged("1", V1) };
        let server = Server::script([broken(tagged("1", ""), Ending::Cut), rest]);
        resume(&server.url("/"), dir.path()).await.unwrap_err();
        std::fs::write(dir.path().join(name), content).unwrap();
        resume(&server.url("/"), dir.path()).await.unwrap();
        assert_eq!((files(dir.path()), asked_from(&server.seen()[1])), (vec![V1.into()], asked));
    }
}

#[tokio::test]
async fn two_downloads_cannot_share_a_part() {
    let (dir, server) = (tempfile::tempdir().unwrap(), Server::script([Reply::Stall]));
    let url = server.url("/");
    let second = async {
        server.until_seen(1).await;
        resume(&url, dir.path()).await.unwrap_err()
    };
    let error =
        tokio::select! { error = second => error, _ = resume(&url, dir.path()) => panic!() };
    assert!(super::api::chain(&error).contains("another download"));
}
