//! Builds the published crates with the lowest version of each direct dependency that their
//! manifests allow. Users do not inherit our lockfile.

use anyhow::{Context, Result};
use toml::{Table, Value};
use xshell::{Shell, cmd};

use crate::PUBLISHED;
use crate::tools::root;

pub fn test(sh: &Shell) -> Result<()> {
    // A workspace of the published crates alone, so that nothing else raises a version.
    let copy = root().join("target/minimum-versions");
    sh.remove_path(&copy)?;
    for name in PUBLISHED {
        let (from, to) = (root().join("crates").join(name), copy.join("crates").join(name));
        let mut manifest: Table = sh.read_file(from.join("Cargo.toml"))?.parse()?;
        remove_dev_dependencies(&mut manifest);
        for target in ["example", "test", "bench"] {
            manifest.remove(target);
        }
        sh.write_file(to.join("Cargo.toml"), manifest.to_string())?;
        cmd!(sh, "cp -Rp {from}/src {to}").quiet().run()?;
    }
    let mut manifest: Table = sh.read_file("Cargo.toml")?.parse()?;
    let workspace = manifest["workspace"].as_table_mut().context("no workspace")?;
    workspace.insert("members".into(), vec!["crates/*"].into());
    sh.write_file(copy.join("Cargo.toml"), manifest.to_string())?;

    let (target, _dir) = (root().join("target"), sh.push_dir(&copy));
    cmd!(sh, "cargo generate-lockfile -Zdirect-minimal-versions")
        .env("RUSTC_BOOTSTRAP", "1")
        .run()?;
    Ok(cmd!(sh, "cargo check --workspace --all-features --locked --target-dir {target}").run()?)
}

fn remove_dev_dependencies(table: &mut Table) {
    table.remove("dev-dependencies");
    for (_, value) in table {
        if let Value::Table(inner) = value {
            remove_dev_dependencies(inner);
        }
    }
}
