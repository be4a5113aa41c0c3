//! The layer against a real tonic server on loopback.

mod config;
mod example;
mod faults;
mod rules;
mod streams;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use grpcbed::{Options, Raw, Replies, Server, reply};
use retry_tonic::*;
use tonic::client::Grpc;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

const QUICK: Policy = Policy::new().backoff(Backoff::constant(millis(2)));
const GET: &str = "/shop.Catalog/Get";

type Client = Grpc<RetryChannel<Channel>>;

fn quick() -> RetryLayer {
    RetryLayer::new().policy(QUICK)
}

/// A config for the whole service, with these members in its retry policy and beside it.
fn configured(policy: &str, top: &str) -> RetryLayer {
    let json = format!(
        r#"{{"methodConfig": [{{"name": [{{"service": "shop.Catalog"}}], "retryPolicy": {{
            "initialBackoff": "0.002s", "maxBackoff": "0.002s", "backoffMultiplier": 1,
            "retryableStatusCodes": ["UNAVAILABLE", "aborted"] {policy}
        }}}}] {top}}}"#
    );
    quick().config(json.parse().unwrap())
}

fn client(layer: RetryLayer, channel: Channel) -> Client {
    Grpc::new(layer.wrap(channel)).max_decoding_message_size(usize::MAX)
}

async fn send(
    client: &Client,
    path: &str,
    request: Request<Bytes>,
) -> Result<Response<Bytes>, Status> {
    let mut client = client.clone();
    client.ready().await?;
    client.unary(request, path.parse().unwrap(), Raw).await
}

async fn get(client: &Client) -> Result<Response<Bytes>, Status> {
    send(client, GET, Request::new("hello".into())).await
}

/// What the server does with an attempt, once it has read the whole request.
#[derive(Clone)]
enum Step {
    Echo,
    Fail(Status),
    /// Sends headers, and then the status in trailers.
    FailLate(Status),
    Stall,
    StallLate,
}

fn down() -> Step {
    Step::Fail(Status::unavailable("down"))
}

fn with_metadata(code: Code, name: &'static str, value: &str) -> Step {
    let mut status = Status::new(code, "told");
    status.metadata_mut().insert(name, value.parse().unwrap());
    Step::Fail(status)
}

#[derive(Clone)]
struct Seen {
    metadata: MetadataMap,
    body: Vec<u8>,
    at: Instant,
}

/// Takes its steps in order, and then repeats the last.
struct Script {
    server: Server,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Script {
    fn new(steps: impl Into<Vec<Step>>) -> Self {
        let (steps, seen) = (Arc::new(steps.into()), Arc::new(Mutex::new(Vec::new())));
        let log = seen.clone();
        let server = Server::start(Options::default(), move |request| {
            let (steps, log) = (steps.clone(), log.clone());
            async move {
                let (metadata, _, mut messages) = request.into_parts();
                let mut body = Vec::new();
                while let Some(message) = messages.message().await? {
                    body.extend_from_slice(&message);
                }
                let step = {
                    let mut log = log.lock().unwrap();
                    log.push(Seen { metadata, body: body.clone(), at: Instant::now() });
                    steps[log.len().min(steps.len()) - 1].clone()
                };
                match step {
                    Step::Echo => reply(body),
                    Step::Fail(status) => Err(status),
                    Step::FailLate(status) => Ok(Replies(stream::iter([Err(status)]).boxed())),
                    Step::Stall => std::future::pending().await,
                    Step::StallLate => Ok(Replies(stream::pending().boxed())),
                }
            }
        });
        Self { server, seen }
    }

    fn client(&self, layer: RetryLayer) -> Client {
        client(layer, self.server.channel())
    }

    fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    fn header(&self, name: &str) -> Vec<String> {
        let value = |seen: &Seen| Some(seen.metadata.get(name)?.to_str().unwrap().to_owned());
        self.seen().iter().map(|seen| value(seen).unwrap_or_default()).collect()
    }
}
