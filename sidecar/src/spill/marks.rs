//! A request's marks are its key and its sent part. Both must outlive the request's entry.

use std::io;

use super::disk::Access;
use super::format::KeyRecord;
use super::format::frame::Scanned;
use super::{BatchFile, Entry, Spill};

impl Spill {
    /// Syncs the sent parts and the keys to their own files.
    fn save_marks(&self) -> io::Result<()> {
        self.save_sent()?;
        self.save_keys()
    }
}

impl BatchFile {
    /// Remembers the marks in a file that an earlier process left.
    ///
    /// That process may have died before it synced a request, whose resend is about to be told that
    /// its rows are safe. So the file is synced first, and a request counts only if its body is sound.
    pub(super) fn recover_marks(&self) -> io::Result<()> {
        if !self.progress.has_marks {
            return Ok(());
        }
        let file = self.spill.disk.open(&self.name.to_string(), Access::Write)?;
        file.sync()?;
        self.spill.disk.sync_names()?;
        let mut frames = self.frames(&*file)?;
        let mut body = Vec::new();
        while let Some(scanned) = frames.next()? {
            if let Scanned::Entry(Entry::Request(request), span) = scanned
                && request.has_mark()
                && frames.is_body_sound(&span, &mut body)?
            {
                if let Some(record) = KeyRecord::of(&request) {
                    self.spill.add_found_key(record);
                }
                request.sent.iter().for_each(|part| self.spill.add_sent(part));
            }
        }
        Ok(())
    }

    /// Runs `replace`, which deletes or rewrites the file, once its marks are safe elsewhere.
    ///
    /// On a full volume, `replace` may be all that can make room. Then it comes first.
    pub(super) fn after_saving_marks(
        &mut self,
        replace: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.spill.finish_undoing()?;
        if !self.progress.has_marks {
            return replace(self);
        }
        match self.spill.save_marks() {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {
                replace(self)?;
                if let Err(error) = self.spill.save_marks() {
                    tracing::warn!(%error, "some keys are only in memory until the volume has room");
                }
                Ok(())
            }
            saved => saved.and_then(|()| replace(self)),
        }
    }
}
