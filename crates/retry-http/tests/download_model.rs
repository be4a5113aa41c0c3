//! Downloads from a server that misbehaves at random. None may end well with the wrong bytes.
//!
//! The server lies only in ways that some header, of that reply or an earlier one, gives away.

use http::{HeaderMap, HeaderValue, StatusCode};
use retry_core::SplitMix64;
use retry_http::Rules;
use retry_http::integration::{Decision, Download, DownloadOptions, Head};

const DATES: [&str; 3] = [
    "Sun, 06 Nov 1994 08:49:37 GMT",
    "Mon, 07 Nov 1994 08:49:37 GMT",
    "Tue, 08 Nov 1994 08:49:37 GMT",
];

struct Dice(SplitMix64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound as u64) as usize
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Validator {
    None,
    Tag,
    WeakTag,
    Date,
    DateAndBadTag,
}

struct Reply {
    status: u16,
    url: String,
    headers: HeaderMap,
    body: Vec<u8>,
    ends_cleanly: bool,
}

impl Reply {
    fn set(&mut self, name: &'static str, value: impl ToString) {
        self.headers.insert(name, HeaderValue::try_from(value.to_string()).unwrap());
    }
}

struct Server {
    dice: Dice,
    /// The stored bytes of each version. They often have the same length.
    versions: [Vec<u8>; 3],
    current: usize,
    validator: Validator,
    /// Whether the versions are different files, which a redirect leads to and which share a date.
    redirects: bool,
    compressed: bool,
    /// The version whose length the client has last been told, if that is the last that it began.
    announced: Option<usize>,
}

/// Stands in for gzip. It works on any part of the bytes, as a careless decoder might.
fn decode(stored: &[u8]) -> Vec<u8> {
    stored.iter().flat_map(|&byte| [byte, !byte]).collect()
}

impl Server {
    fn new(seed: u64) -> Self {
        let mut dice = Dice(SplitMix64::new(seed));
        let length = 2 + dice.below(30);
        let versions = [(); 3].map(|()| {
            let length = if dice.one_in(3) { 2 + dice.below(30) } else { length };
            (0..length).map(|_| dice.below(256) as u8).collect()
        });
        use Validator::*;
        let validator = [None, Tag, Tag, Tag, WeakTag, Date, Date, DateAndBadTag][dice.below(8)];
        let (redirects, compressed) = (dice.one_in(4), dice.one_in(4));
        Self {
            dice,
            versions,
            current: 0,
            validator,
            redirects,
            compressed,
            announced: Option::None,
        }
    }

    /// The head that the current version has, before its status and lengths.
    fn head(&mut self) -> Reply {
        let (headers, body) = Default::default();
        let mut reply =
            Reply { status: 200, url: "http://a/f".into(), headers, body, ends_cleanly: true };
        if self.redirects {
            let signature = if self.validator == Validator::Tag { self.dice.below(9) } else { 0 };
            reply.url += &format!("?id={}&signature={signature}", self.current);
        }
        match self.validator {
            Validator::Tag => reply.set("etag", format!("\"{}\"", self.current)),
            Validator::WeakTag => reply.set("etag", "W/\"any\""),
            Validator::DateAndBadTag => reply.set("etag", "unquoted"),
            Validator::None | Validator::Date => {}
        }
        if matches!(self.validator, Validator::Date | Validator::DateAndBadTag) {
            reply.set("last-modified", DATES[if self.redirects { 0 } else { self.current }]);
            reply.set("date", "Mon, 01 Jan 2001 00:00:00 GMT");
        }
        if self.compressed {
            reply.set("content-encoding", "gzip");
        }
        reply
    }

    fn answer(&mut self, request: &HeaderMap) -> Reply {
        if self.dice.one_in(6) {
            self.current = self.dice.below(3);
        }
        let (mut reply, stored) = (self.head(), self.versions[self.current].clone());
        let total = stored.len();
        let asked = request.get("range").map(|range| range.to_str().unwrap()[6..].replace('-', ""));
        let asked =
            asked.map(|start| start.parse::<usize>().unwrap()).filter(|&start| start < total);
        let is_current = request
            .get("if-range")
            .is_some_and(|value| reply.headers.values().any(|own| own == value));
        // Whether a wrong length would contradict one that the client knows.
        let is_known = self.announced == Some(self.current)
            && !matches!(self.validator, Validator::None | Validator::WeakTag)
            && !self.compressed;
        let mut has_length = !self.dice.one_in(4);
        let dice = &mut self.dice;
        match (dice.below(20), asked) {
            (0, _) => reply.status = [202, 204, 205, 404, 412, 416, 503][dice.below(7)],
            (1, _) => {
                reply.status = 202;
                reply.body = b"pending".into();
            }
            // Any part, honestly labelled, under either status.
            (2 | 3, _) => {
                let start = dice.below(total);
                let end = start + 1 + dice.below(total - start);
                reply.status = if dice.one_in(2) { 200 } else { 206 };
                reply.set("content-range", format!("bytes {start}-{}/{total}", end - 1));
                reply.body = stored[start..end].into();
            }
            // The rest as a bare 200.
            (4, Some(start)) => reply.body = stored[start..].into(),
            // A part as a bare 200, when asked for everything.
            (4, None) if is_known => {
                reply.body = stored[1 + dice.below(total - 1)..].into();
                if has_length {
                    reply.set("content-length", reply.body.len());
                }
                return reply;
            }
            // Everything, labelled as the rest.
            (5, Some(start)) => {
                reply.status = 206;
                reply.set("content-range", format!("bytes {start}-{}/{total}", total - 1));
                if has_length {
                    reply.set("content-length", total);
                }
                return Reply { body: stored, ..reply };
            }
            // The rest, whether or not `If-Range` holds.
            (6..16, Some(start)) if is_current || dice.one_in(2) => {
                let end =
                    if dice.one_in(4) { start + 1 + dice.below(total - start) } else { total };
                let whole = if dice.one_in(6) { "*".into() } else { total.to_string() };
                reply.status = 206;
                reply.set("content-range", format!("bytes {start}-{}/{whole}", end - 1));
                reply.body = stored[start..end].into();
                for optional in ["content-encoding", "last-modified"] {
                    if is_current && dice.one_in(2) {
                        reply.headers.remove(optional);
                    }
                }
            }
            _ => {
                reply.body = stored;
                has_length |= dice.one_in(2);
            }
        }
        if has_length {
            reply.set("content-length", reply.body.len());
        }
        if dice.one_in(2) && !reply.body.is_empty() {
            reply.body.truncate(dice.below(reply.body.len()));
            // A cut can look like an end, as after HTTP/2's NO_ERROR. A decoder would notice it.
            let shows = has_length || reply.headers.contains_key("content-range") || is_known;
            reply.ends_cleanly = shows && !self.compressed && dice.one_in(3);
        }
        reply
    }
}

/// What became of one download.
struct Outcome {
    file: Option<Vec<u8>>,
    resumed: bool,
}

fn download(server: &mut Server, client_decodes: bool) -> Outcome {
    let options = DownloadOptions { is_get: true, client_decodes, ..Default::default() };
    let (mut download, mut file, mut resumed) = (Download::new(options), Vec::new(), false);
    for _ in 0..12 {
        let mut reply = server.answer(&download.range_headers());
        if client_decodes && reply.headers.remove("content-encoding").is_some() {
            reply.headers.remove("content-length");
            reply.body = decode(&reply.body);
        }
        let (status, headers) = (StatusCode::from_u16(reply.status).unwrap(), &reply.headers);
        let failure = Rules::standard().classify_status(status, headers);
        match download.on_reply(&Head { status, headers, url: &reply.url, failure }) {
            Decision::Append => resumed = true,
            Decision::Replace => {
                file.clear();
                resumed = false;
                let told = headers.contains_key("content-length")
                    || server.announced == Some(server.current);
                server.announced = told.then_some(server.current);
            }
            Decision::StartOver => continue,
            Decision::Fail if status == 503 => continue,
            Decision::Fail | Decision::Invalid(_) => break,
        }
        if download.on_bytes(reply.body.len()).is_err() {
            break;
        }
        file.extend(reply.body);
        if download.on_reply_end(reply.ends_cleanly) {
            return Outcome { file: Some(file), resumed };
        }
    }
    Outcome { file: None, resumed }
}

#[test]
fn no_download_ends_well_with_the_wrong_bytes() {
    let (mut saved, mut resumed) = (0, 0);
    for seed in 0..100_000 {
        let (mut server, client_decodes) = (Server::new(seed), seed % 2 == 0);
        let outcome = download(&mut server, client_decodes);
        let Some(file) = outcome.file else { continue };
        let stored = &server.versions[server.current];
        let meant =
            if client_decodes && server.compressed { decode(stored) } else { stored.clone() };
        assert_eq!(file, meant, "seed {seed}");
        saved += 1;
        resumed += u32::from(outcome.resumed);
    }
    // Refusing everything would pass the check above.
    assert!(saved > 60_000 && resumed > 4_000, "{saved} saved, {resumed} of them by resuming");
}
