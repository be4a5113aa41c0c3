//! Packages every published crate, and runs a consumer of them outside the checkout.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::PUBLISHED;
use crate::tools::root;

const VERSION: &str = "0.1.0";

pub fn test(sh: &Shell) -> Result<()> {
    let crates = PUBLISHED.map(|name| ["-p", name]).concat();
    // The consumer below builds them all, so cargo need not.
    cmd!(sh, "cargo package {crates...} --allow-dirty --no-verify --target-dir target").run()?;

    let (dir, target) = (tempfile::tempdir()?, root().join("target"));
    let _dir = sh.push_dir(dir.path());
    for name in PUBLISHED {
        cmd!(sh, "tar -xzf {target}/package/{name}-{VERSION}.crate --touch").run()?;
    }
    let unpacked = String::from_iter(
        PUBLISHED.map(|name| format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n")),
    );
    let url = format!("file://{}", root().display());
    let from_git =
        String::from_iter(PUBLISHED.map(|name| format!("{name} = {{ git = {url:?} }}\n")));

    let _consumer = sh.push_dir("consumer");
    sh.write_file("src/main.rs", include_str!("../consumer/main.rs"))?;
    // A packaged crate asks the registry for its siblings, where `retry-core` is a stranger's.
    for dependencies in [format!("{unpacked}\n[patch.crates-io]\n{unpacked}"), from_git] {
        sh.write_file(
            "Cargo.toml",
            format!("{}{dependencies}", include_str!("../consumer/manifest.toml")),
        )?;
        // The same versions as the workspace's, so that its build is reused.
        sh.copy_file(root().join("Cargo.lock"), ".")?;
        cmd!(sh, "cargo run --target-dir {target}").run()?;
    }
    Ok(())
}
