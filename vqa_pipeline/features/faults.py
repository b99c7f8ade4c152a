"""What to do about pictures that cannot be used."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from vqa_pipeline.errors import InputError, some_of


@dataclass(frozen=True)
class FaultPolicy:
    skip: bool
    how_to_skip: str = "set features.unreadable to skip"
    questions_about: Callable[[Collection[str]], dict[str, list[str]]] | None = None

    def apply(
        self, keys: Mapping[str, str], faults: Mapping[str, str]
    ) -> tuple[dict[str, str], dict[str, str]]:
        """List every faulty picture. Returns the keys of the good ones and the faults, by id."""
        bad = {image_id: faults[key] for image_id, key in keys.items() if key in faults}
        asked = self.questions_about(bad) if bad and self.questions_about else {}
        for image_id, fault in bad.items():
            questions = f" (questions: {', '.join(asked[image_id])})" if asked else ""
            print(f"  {image_id}: {fault}{questions}", file=sys.stderr)
        if bad and (not self.skip or len(bad) == len(keys)):
            count = (
                f", which {sum(map(len, asked.values())):,} questions are about" if asked else ""
            )
            first = some_of([f"{image_id}: {fault}" for image_id, fault in bad.items()], 1)
            raise InputError(
                f"{len(bad):,} of {len(keys):,} pictures cannot be used{count}; {first}. "
                f"Finished work is kept. Mend or replace these, or {self.how_to_skip}"
            )
        return {image_id: key for image_id, key in keys.items() if image_id not in bad}, bad
