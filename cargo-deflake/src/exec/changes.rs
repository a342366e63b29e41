//! What a trial did to paths, followed through renames.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::probe::{Touch, What};

#[derive(Default)]
pub struct Changes {
    /// Each with the test that made it.
    pub created: Vec<(u64, PathBuf)>,
    /// Where something that no test made was, and where it is now.
    pub moved: Vec<(PathBuf, PathBuf)>,
}

impl Changes {
    pub fn of(touches: &[Touch], temp: &Path) -> Changes {
        let (mut changes, mut made) = (Changes::default(), BTreeSet::new());
        for touch in touches {
            match &touch.what {
                What::Create(path) if made.insert(PathBuf::from(path)) => {
                    changes.created.push((touch.test, path.into()))
                }
                What::Move { from, to } => {
                    let (from, to) = (Path::new(from), Path::new(to));
                    let follow =
                        |path: &Path| Some(to.join(path.strip_prefix(from).ok()?).components().collect::<PathBuf>());
                    let is_users = changes.moved.iter().any(|(_, now)| now == from);
                    for (_, now) in &mut changes.moved {
                        follow(now).into_iter().for_each(|new| *now = new);
                    }
                    if is_users || !(from.starts_with(temp) || made.contains(from)) {
                        // The user's file has taken the place of whatever a test had made there.
                        made.remove(to);
                        changes.created.retain(|(_, path)| path != to);
                        changes.moved.extend((!is_users).then(|| (from.to_owned(), to.to_owned())));
                        continue;
                    }
                    // What is inside a folder sorts just after it.
                    let inside = made.range(from.to_owned()..).map_while(|path| follow(path));
                    let new: Vec<_> = inside.chain([to.to_owned()]).collect();
                    changes.created.extend(
                        new.into_iter().filter(|path| made.insert(path.clone())).map(|path| (touch.test, path)),
                    );
                }
                _ => {}
            }
        }
        changes.moved.retain(|(was, now)| was != now);
        changes
    }
}
