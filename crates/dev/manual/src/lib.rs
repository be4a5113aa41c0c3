//! Each page of the manual, so that its code samples run as doctests.

macro_rules! pages {
    ($($name:ident)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../../../docs/", stringify!($name), ".md"))]
        mod $name {}
    )*

        #[test]
        fn every_page_is_listed() {
            let pages = std::fs::read_dir("../../../docs").unwrap().map(|entry| entry.unwrap().path());
            for page in pages.filter(|page| page.is_file()) {
                assert!([$(stringify!($name)),*].contains(&page.file_stem().unwrap().to_str().unwrap()), "{page:?}");
            }
        }
    };
}

pages!(adapters apis architecture browser config embedded errors grpc http migrating outages performance policies recipes sdks telemetry testing writes);

#[cfg(doctest)]
#[doc = include_str!("../../../../README.md")]
mod readme {}

#[test]
fn the_sample_policy_file_reads() {
    let sample = include_str!("../../../../docs/config.md").split("```").nth(1).unwrap();
    let config: retry_reqwest::Config =
        toml::from_str(sample.strip_prefix("toml").unwrap()).unwrap();
    assert_eq!(config.policy.worst_case(), Some(retry_core::secs(120)));
}
