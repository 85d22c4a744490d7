//! A real file system whose power can be cut. `make check-volumes` runs tests on it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::NamedTempFile;

use crate::{Outcome, Rig};

/// The image is sparse, so it takes only the room that is used.
const IMAGE_BYTES: u64 = 2 << 30;

/// A file system in an image, mounted as a rig's spill. It needs root and xfsprogs.
pub struct Volume {
    image: NamedTempFile,
    path: PathBuf,
}

impl Volume {
    /// Mounts one of the kind in `CHSINK_TEST_FILE_SYSTEM`, `ext4` or `xfs`, if that is set.
    pub fn from_environment(rig: &Rig) -> Option<Self> {
        let kind = std::env::var("CHSINK_TEST_FILE_SYSTEM").ok()?;
        let volume = Self { image: NamedTempFile::new().unwrap(), path: rig.path("spill") };
        volume.image.as_file().set_len(IMAGE_BYTES).unwrap();
        run(Command::new(format!("mkfs.{kind}")).arg(volume.image.path()));
        volume.mount();
        volume.assert_cuts_lose_writes();
        Some(volume)
    }

    /// Drops all that has not reached the disk, and mounts what is left. No file may be open.
    pub fn cut_power(&self) {
        // This stops the file system without writing its journal. It works on ext4 too.
        run(Command::new("xfs_io").args(["-x", "-c", "shutdown"]).arg(&self.path));
        run(Command::new("umount").arg(&self.path));
        self.mount();
    }

    fn mount(&self) {
        run(Command::new("mount").args(["-o", "loop"]).arg(self.image.path()).arg(&self.path));
    }

    fn assert_cuts_lose_writes(&self) {
        let file = self.path.join("unsynced");
        fs::write(&file, "text").unwrap();
        self.cut_power();
        assert_eq!(fs::read(file).unwrap_or_default(), b"", "a cut would prove nothing");
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        Outcome::of(Command::new("umount").arg("--lazy").arg(&self.path));
    }
}

#[track_caller]
fn run(command: &mut Command) {
    Outcome::of(command).exits(0);
}
