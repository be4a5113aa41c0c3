//! A channel with the layer beside a bare one, on loopback: `cargo bench -p retry-tonic`.

use std::time::Instant;

use bytes::Bytes;
use futures_util::future::join_all;
use grpcbed::{Options, Raw, Server, reply};
use retry_tonic::RetryLayer;
use tokio::runtime::{Builder, Runtime};
use tonic::Request;
use tonic::client::Grpc;

const ROUNDS: usize = 41;
const CALLS: usize = 960;

/// Makes `$calls` calls on each of `$workers` clones of a client. The two clients' types differ.
macro_rules! run {
    ($runtime:expr, $client:expr, $workers:expr, $calls:expr, $message:expr) => {
        $runtime.block_on(join_all((0..$workers).map(async |_| {
            let mut client = $client.clone();
            for _ in 0..$calls {
                client.ready().await.expect("a channel");
                let (request, path) = (Request::new($message.clone()), "/a.B/C".parse());
                client.unary(request, path.expect("a path"), Raw).await.expect("a reply");
            }
        })))
    };
}

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn main() -> std::io::Result<()> {
    let serving: Runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let server = serving.block_on(async {
        Server::start(Options::default(), async |mut request| {
            request.get_mut().message().await?;
            reply("done")
        })
    });
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let _inside = runtime.enter();
    let bare = Grpc::new(server.channel());
    let ours = Grpc::new(RetryLayer::new().idempotent(["a.B"]).wrap(server.channel()));

    let small = Bytes::from(vec![7; 100]);
    for workers in [1, 32] {
        let round = |_| {
            let bare = seconds(|| run!(runtime, bare, workers, CALLS / workers, small));
            100.0 * bare / seconds(|| run!(runtime, ours, workers, CALLS / workers, small))
        };
        let mut shares = Vec::from_iter((0..ROUNDS).map(round));
        shares.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| shares[ROUNDS * quarter / 4]);
        println!(
            "{workers} at once: {median:.1}% of bare throughput (quartiles {low:.1} to {high:.1})"
        );
    }

    let large = Bytes::from(vec![7; 4 << 20]);
    let bare = allocation_counter::measure(|| _ = run!(runtime, bare, 1, 1, large)).bytes_total;
    let ours = allocation_counter::measure(|| _ = run!(runtime, ours, 1, 1, large)).bytes_total;
    println!("a 4 MiB message: {ours} bytes allocated, against {bare}");
    Ok(())
}
