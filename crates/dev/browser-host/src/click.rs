//! Clicks through each state of the example page, and saves a screenshot of each.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::Value;
use testbed::{Server, closed_port};

pub async fn test(server: &Server, dir: &Path) -> Result<()> {
    let address = closed_port().1;
    let mut driver = tokio::process::Command::new("chromedriver");
    driver.arg(format!("--port={}", address.port())).stdout(Stdio::null());
    let mut driver = driver.kill_on_drop(true).spawn()?;
    while tokio::net::TcpStream::connect(address).await.is_err() {
        ensure!(driver.try_wait()?.is_none(), "chromedriver did not start");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }

    let mut options: Value = serde_json::from_str(include_str!("../../browser/webdriver.json"))?;
    // Chromium refuses to start its sandbox as root.
    if std::process::Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n") {
        options["goog:chromeOptions"]["args"]
            .as_array_mut()
            .into_iter()
            .for_each(|args| args.push("--no-sandbox".into()));
    }
    let mut builder = ClientBuilder::new(HttpConnector::new());
    let browser = builder
        .capabilities(serde_json::from_value(options)?)
        .connect(&format!("http://{address}"))
        .await?;
    let result = click_through(&browser, server, dir).await;
    browser.close().await?;
    result
}

async fn click_through(browser: &Client, server: &Server, dir: &Path) -> Result<()> {
    let click = async |id| anyhow::Ok(browser.find(Locator::Id(id)).await?.click().await?);
    let quote = async |item| {
        browser.find(Locator::Id("item")).await?.select_by_value(item).await?;
        click("ask").await
    };
    let expect = async |id: &str, state: &str, words: &str| {
        let selector = format!("#{id}[data-state={state}]");
        let wait = browser.wait().every(Duration::from_millis(20));
        let text = wait.for_element(Locator::Css(&selector)).await?.text().await?;
        std::fs::write(dir.join(format!("{id}-{state}.png")), browser.screenshot().await?)?;
        ensure!(text.contains(words), "{selector} says {text:?}");
        println!("ok: {id} is {state}: {text}");
        Ok(())
    };
    browser.set_window_size(760, 860).await?;
    browser.goto(&server.url("/")).await?;
    expect("quote", "idle", "Choose").await?;

    quote("teapot").await?;
    expect("quote", "done", "€24").await?;
    quote("unicorn").await?;
    expect("quote", "not-found", "don't stock").await?;
    quote("glacier").await?;
    expect("quote", "loading", "Getting").await?;
    click("cancel").await?;
    expect("quote", "idle", "Choose").await?;
    quote("kettle").await?;
    expect("quote", "retrying", "Still trying").await?;
    expect("quote", "error", "having trouble").await?;
    click("order").await?;
    expect("toast", "error", "couldn't confirm").await?;

    let reports = browser.find(Locator::Id("reports")).await?.text().await?;
    let expected =
        "kind=server attempts=3 stop=attempts\nkind=server attempts=1 stop=not_idempotent";
    ensure!(reports == expected, "the reporter received {reports:?}");
    let orders = server.seen().iter().filter(|seen| seen.uri == "/api/order").count();
    ensure!(orders == 1, "the order was sent {orders} times");
    Ok(())
}
