//! `chsink dead-letters purge`

use anyhow::Context;

use super::{Choice, Groups};
use crate::cli::Finished;
use crate::cli::output::{count, note, say};
use crate::spill::FileKind;

pub async fn run(choice: &Choice, dry_run: bool) -> anyhow::Result<Finished> {
    let lock = if dry_run { None } else { Some(choice.lock().await?) };
    let mut groups = Groups::default();
    for batch in
        choice.peek(&[FileKind::Dead])?.filter(|batch| choice.letters(batch).next().is_some())
    {
        if batch.progress.waiting_rows() > 0 {
            note(format_args!("left {}, whose replay has not finished", batch.name));
            continue;
        }
        groups.add_letters(&batch, choice.letters(&batch));
        if let Some((spill, dead)) = &lock
            && let Some(mut batch) = spill.load(&batch.name, None)?
        {
            dead.purge(&mut batch, |letter| choice.has(letter))
                .with_context(|| format!("cannot purge {}", batch.name))?;
        }
    }
    choice.note_unfinished()?;
    let letters = count(groups.show()?, "dead letter");
    say(format_args!("{letters} {}", if dry_run { "would be purged" } else { "purged" }))?;
    Ok(Finished::Clean)
}
