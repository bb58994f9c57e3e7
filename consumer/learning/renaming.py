"""Give a model's labels the names that they have in the store now."""

from collections.abc import Sequence

from consumer.store.records import Rename
from slotstream.taggers import Tagger
from slotstream.taggers.labels import renamed


def with_renames(tagger: Tagger, renames: Sequence[Rename]) -> Tagger:
    if not renames:
        return tagger
    snapshot = tagger.snapshot()
    labels = dict(snapshot.config["labels"])
    for each in renames:
        names = labels[f"{each.kind}s"]
        labels[f"{each.kind}s"] = renamed(names, each.old, each.new, old_is_commoner=each.old_is_commoner)
    return tagger.restored(snapshot._replace(config=snapshot.config | {"labels": labels}))
