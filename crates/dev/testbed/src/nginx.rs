use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::closed_port;

/// A real nginx on loopback. Dropping it ends the process.
pub struct Nginx {
    address: SocketAddr,
    dir: TempDir,
    process: Option<Child>,
}

impl Nginx {
    /// `http` and `server` go into those blocks. Each request is a line of `access.log`: its time in
    /// seconds, and its status.
    pub async fn new(http: &str, server: &str) -> Self {
        let (address, dir) = (closed_port().1, TempDir::new().expect("a directory"));
        let temp = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log error.log;
             events {{ worker_connections 1000; }}
             http {{
                 {} log_format brief '$msec $status'; access_log access.log brief; {http}
                 server {{ listen {address}; root .; {server} }}
             }}",
            temp.concat()
        );
        std::fs::write(dir.path().join("nginx.conf"), config).expect("a file");
        let mut nginx = Self { address, dir, process: None };
        nginx.start().await;
        nginx
    }

    pub async fn start(&mut self) {
        let mut command = Command::new("nginx");
        command.args(["-c", "nginx.conf", "-e", "error.log", "-p"]).arg(self.dir.path());
        let process = self.process.insert(command.kill_on_drop(true).spawn().expect("nginx"));
        while tokio::net::TcpStream::connect(self.address).await.is_err() {
            assert!(matches!(process.try_wait(), Ok(None)), "nginx did not start");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn kill(&mut self) {
        self.process.take().expect("it is running").kill().await.expect("it ends");
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Its root, where its logs are too.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }
}
