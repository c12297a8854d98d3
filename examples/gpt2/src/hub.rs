//! Finding a model's files: in a folder, or on the Hugging Face hub by way of a cache.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

/// The path of one of a model's files, which is downloaded the first time.
pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(name));
    }
    let is_part = |part: &str| {
        !part.starts_with('.')
            && !part.is_empty()
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    ensure!(
        model.split('/').count() <= 2 && model.split('/').all(is_part),
        "{model:?} is neither a folder nor a hub name"
    );
    let folder = dirs::cache_dir().context("this system has no cache folder")?.join("xt-gpt2").join(model);
    if !folder.join(name).exists() {
        let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        let url = format!("{hub}/{model}/resolve/main/{name}");
        download(&url, &folder, name).with_context(|| format!("cannot download {url}"))?;
    }
    Ok(folder.join(name))
}

/// The file gets its name only when it is whole.
fn download(url: &str, folder: &Path, name: &str) -> Result<()> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let body = ureq::get(url).config().tls_config(tls).build().call()?.into_body();
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::new(body.content_length().unwrap_or(0)).with_style(style).with_message(name.to_owned());
    eprintln!("downloading {url}");
    std::fs::create_dir_all(folder)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    std::io::copy(&mut bar.wrap_read(body.into_reader()), &mut partial)?;
    partial.persist(folder.join(name))?;
    bar.finish_and_clear();
    Ok(())
}
