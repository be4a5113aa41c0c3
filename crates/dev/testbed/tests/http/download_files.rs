//! What a download does to the file system.

#![cfg(unix)]

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use testbed::{Ending, Reply, Server};

use super::api::api;
use super::download::files;
use super::*;

#[tokio::test]
async fn the_destination_keeps_its_permissions_and_links() {
    let (dir, server, api) =
        (tempfile::tempdir().unwrap(), Server::script([Reply::ok("new")]), api(QUICK));
    let (file, link) = (dir.path().join("file"), dir.path().join("link"));
    std::fs::write(&file, "old").and_then(|()| symlink(&file, &link)).unwrap();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o700)).unwrap();
    api.get(server.url("/")).download_to(&link, |_| ()).await.unwrap();
    assert_eq!(
        (files(dir.path()), file.metadata().unwrap().permissions().mode() & 0o777),
        (vec!["new".into(); 2], 0o700)
    );
    for path in [
        dir.path().to_owned(),
        dir.path().join("no/such"),
        dir.path().join("missing/"),
        dir.path().join("missing/."),
    ] {
        let error = api.get(server.url("/")).download_to(path, |_| ()).await.unwrap_err();
        assert!(format!("{error:?}").contains("cannot write") && server.count() == 1);
        assert_eq!(error.to_string(), "failed on this machine, not at the server");
        assert_eq!(error.user_message(), Some("Something went wrong on this device."));
    }
}

#[tokio::test]
async fn new_content_keeps_the_owner_but_not_setuid() {
    let (dir, server) = (tempfile::tempdir().unwrap(), Server::script([Reply::ok("new")]));
    let file = dir.path().join("file");
    std::fs::write(&file, "old").unwrap();
    // Only root can give it to another user. Anyone else checks that it stays their own.
    let _ = chown(&file, Some(4321), Some(4321));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o6755)).unwrap();
    let old = file.metadata().unwrap();
    api(QUICK).get(server.url("/")).download_to(&file, |_| ()).await.unwrap();
    let new = file.metadata().unwrap();
    assert_eq!((new.mode() & 0o7777, new.uid(), new.gid()), (0o755, old.uid(), old.gid()));
}

#[tokio::test]
async fn a_dangling_link_is_followed() {
    let (dir, server) = (tempfile::tempdir().unwrap(), Server::script([Reply::ok("new")]));
    let (link, name) = (dir.path().join("link"), "é".repeat(127));
    symlink(&name, &link).unwrap();
    api(QUICK).get(server.url("/")).download_to(&link, |_| ()).await.unwrap();
    assert!(link.is_symlink() && std::fs::read(dir.path().join(name)).unwrap() == b"new");
}

#[tokio::test]
async fn downloads_to_one_path_do_not_disturb_each_other() {
    let slow = |text| Reply::ok(text).ending(Ending::Repeat(10, millis(10)));
    let (dir, server) = (tempfile::tempdir().unwrap(), Server::script(["a", "b", "c"].map(slow)));
    let (api, file) = (api(QUICK), dir.path().join("file"));
    let downloads = (0..12).map(|_| api.get(server.url("/")).download_to(&file, |_| ()));
    assert!(futures_util::future::join_all(downloads).await.iter().all(Result::is_ok));
    assert!(["a", "b", "c"].iter().any(|text| files(dir.path()) == [text.repeat(10)]));
}
