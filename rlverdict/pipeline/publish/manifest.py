"""The list of a dump's files. Only what it lists is ever replaced or deleted."""

from __future__ import annotations

import msgspec

from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError, UsageError
from rlverdict.pipeline.plan.outputs import DUMP_FILE, EVAL_TABLE, MANIFEST, SAMPLES_TABLE, TRAIN_TABLE, is_default
from rlverdict.store import locations, store_for


def not_ours(url: str) -> UsageError:
    return UsageError(
        f"{url} exists, and is not as rlverdict wrote it. Move it away, or give another folder with --out."
    )


class Manifest(msgspec.Struct):
    key: str  # of the inputs; empty while the dump is being written
    files: list[str]
    sizes: dict[str, int] = {}  # of the records' files, so that one which a trainer has added to is not ours

    @staticmethod
    def read(out: str) -> Manifest:
        """Empty if there is none."""
        url = locations.join(out, MANIFEST)
        try:
            data = store_for(url).read(url, limits.DOCUMENT_BYTES)
            found = Manifest("", []) if data is None else msgspec.json.decode(data, type=Manifest)
        except (msgspec.DecodeError, UnreadableError):
            return Manifest("", []) if is_default(out) else _Foreign("", [])
        return Manifest(found.key, [path for path in found.files if DUMP_FILE.fullmatch(path)], found.sizes)

    @staticmethod
    def present(out: str) -> dict[str, int]:
        """The size of each file that stands where a dump's might."""
        store = store_for(out)
        found = {f"rollout/{entry.path}": entry.size for entry in store.walk(locations.join(out, "rollout")) or []}
        tables = (store.stat(locations.join(out, name)) for name in (SAMPLES_TABLE, TRAIN_TABLE, EVAL_TABLE))
        return found | {table.path: table.size for table in tables if table}

    def ours(self, present: dict[str, int]) -> set[str]:
        return {path for path in self.files if path in present and self.sizes.get(path, present[path]) == present[path]}

    def claim(self, out: str, files: list[str], present: dict[str, int]) -> set[str]:
        """Refuse if one of `files` is another's, or else list them. Returns the earlier dump's files."""
        ours = self.ours(present)
        if isinstance(self, _Foreign):
            raise not_ours(locations.join(out, MANIFEST))
        # In rlverdict's own folder, a file of a dump's name is a dump's, even if it or the list is damaged.
        if not is_default(out) and (others := sorted((present.keys() - ours).intersection(files))):
            raise not_ours(locations.join(out, others[0]))
        # Should this dump be cut short, the next still knows every file that either may have written.
        Manifest("", sorted({*ours, *files})).write(out)
        return ours

    def write(self, out: str) -> None:
        store_for(out).write(locations.join(out, MANIFEST), msgspec.json.encode(self))


class _Foreign(Manifest):
    """A dump.json that is someone else's."""
