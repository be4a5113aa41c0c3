//! Firmware under QEMU, and its size.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol};
use xshell::{Cmd, Shell};

use crate::tools::{cross, require, run_within};

const CORES: [&str; 2] = ["thumbv7m-none-eabi", "thumbv6m-none-eabi"];
const TICK_RATES: [&str; 2] = ["hz-1000", "hz-32768"];

fn firmware<'s>(sh: &'s Shell, subcommand: &str, core: &str, rate: &str) -> Result<Cmd<'s>> {
    let options = ["--release", "--locked", "--target-dir", "target", "--features", rate];
    Ok(cross(sh, subcommand, core, "core")?.args(options))
}

pub fn test(sh: &Shell) -> Result<()> {
    require("qemu-system-arm", "sudo apt-get install qemu-system-arm")?;
    for target in ["riscv32imc-unknown-none-elf", CORES[1]] {
        let crates = ["-p", "retry-core", "-p", "retry-embassy", "--features", "defmt"];
        cross(sh, "build", target, "core")?.args(crates).run()?;
    }
    let _dir = sh.push_dir("crates/dev/firmware");
    for (core, rate) in CORES.into_iter().flat_map(|core| TICK_RATES.map(|rate| (core, rate))) {
        for program in [["--bin", "conformance"], ["--example", "sensor"]] {
            firmware(sh, "build", core, rate)?.args(program).run()?;
            run_within(firmware(sh, "run", core, rate)?.args(program), Duration::from_secs(60))?;
        }
    }
    let lint = ["--lib", "--bins", "--examples", "--", "-Dwarnings"];
    Ok(firmware(sh, "clippy", CORES[1], TICK_RATES[1])?.args(lint).run()?)
}

struct Size {
    flash: u64,
    /// The main task's static storage, which holds its future.
    task: u64,
    /// Soft-float and formatting functions.
    unwanted: Vec<String>,
}

fn measure(elf: &[u8]) -> Result<Size> {
    let elf = object::File::parse(elf)?;
    let section = |name| elf.section_by_name(name).map_or(0, |section| section.size());
    let symbols = || elf.symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol.size())));
    let unwanted = ["__aeabi_f", "__aeabi_d", "sf3", "df3", "5float", "3fmt"];
    Ok(Size {
        flash: section(".text") + section(".rodata"),
        task: symbols().find(|(name, _)| name.contains("4POOL")).context("no task pool")?.1,
        unwanted: symbols()
            .filter(|(name, size)| *size > 0 && unwanted.iter().any(|part| name.contains(part)))
            .map(|(name, _)| name.to_owned())
            .collect(),
    })
}

pub fn size(sh: &Shell, check: bool) -> Result<()> {
    let _dir = sh.push_dir("crates/dev/firmware");
    let mut table = String::from(
        "| Core, tick rate | Firmware | Flash, bytes | At most | Future, bytes | Float or fmt |\n\
         |---|---|---|---|---|---|\n",
    );
    let mut misses = 0;
    for (core, rate) in CORES.into_iter().flat_map(|core| TICK_RATES.map(|rate| (core, rate))) {
        firmware(sh, "build", core, rate)?.arg("--bins").run()?;
        let probe =
            |name| measure(&sh.read_binary_file(format!("target/{core}/release/size_{name}"))?);
        let floor = probe("floor")?;
        let flash = |name| anyhow::Ok(probe(name)?.flash - floor.flash);
        for (name, label, limit) in [
            ("by_hand", "hand-written loop", None),
            ("backon", "backon", None),
            ("retry", "`retry`", Some(flash("backon")? / 2)),
            ("backon_timed", "backon with a timeout and a deadline", None),
            ("retrier", "a retrier with both, and a budget", Some(flash("backon_timed")?)),
        ] {
            let size = probe(name)?;
            let (flash, future) = (size.flash - floor.flash, size.task - floor.task);
            let clean = size.unwanted.iter().all(|name| floor.unwanted.contains(name));
            let target = limit.map_or(String::new(), |limit| {
                let met = flash <= limit && clean;
                misses += u32::from(!met);
                format!("{limit}: {}", if met { "met" } else { "MISSED" })
            });
            table += &format!(
                "| {}, {} Hz | {label} | {flash} | {target} | {future} | {} |\n",
                &core[..8],
                &rate[3..],
                if clean { "no" } else { "yes" },
            );
        }
    }
    println!("\n{table}");
    ensure!(!check || misses == 0, "{misses} size targets were missed");
    Ok(())
}
