//! `serve DIR` prints its URL and serves until its input closes. `click DIR` tests the page in DIR.

mod click;
mod routes;

use std::path::PathBuf;

use anyhow::{Result, bail};

#[tokio::main]
async fn main() -> Result<()> {
    let [_, task, dir] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: serve|click DIR")
    };
    let (dir, server) = (PathBuf::from(dir), routes::start(dir.into()));
    if task == "click" {
        return click::test(&server, &dir).await;
    }
    println!("{}", server.url(""));
    tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await?;
    Ok(())
}
