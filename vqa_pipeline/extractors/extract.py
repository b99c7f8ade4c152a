"""Running an extractor over many pictures. No picture is extracted twice."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path

from PIL import Image

from vqa_pipeline.datasets.image_index import Picture, read_in_turn
from vqa_pipeline.errors import PictureError
from vqa_pipeline.extractors.base import Extractor
from vqa_pipeline.extractors.precision import Agreement, is_close
from vqa_pipeline.features import cache as caching
from vqa_pipeline.features.cache import (
    SAMPLE_SIZE,
    VERDICT_FILE,
    FeatureCache,
    cache_folder_of,
    cache_name,
    open_cache,
)
from vqa_pipeline.features.faults import FaultPolicy
from vqa_pipeline.features.record import as_stored, encode_record, is_same
from vqa_pipeline.io.files import read_json, write_json
from vqa_pipeline.io.hashing import hash_code, remembered
from vqa_pipeline.io.images import decode_picture, kind_of
from vqa_pipeline.io.progress import progress
from vqa_pipeline.runtime.distributed import Rank
from vqa_pipeline.runtime.threads import map_ahead

PICTURES_CHECKED, BATCHES_AT_ONCE_ON_A_GPU, SAMPLE_OF_A_KIND = 4, 4, 2


def extract_store(
    folder: Path,
    pictures: Sequence[Picture],
    extractor: Extractor,
    precision: str,
    policy: FaultPolicy,
    helpers: Callable[[], None] | None = None,
) -> str:
    """`helpers` runs other processes that fill the cache first. Returns the cache's name."""
    by_key = {picture.key: picture for picture in pictures}
    with open_cache(name := _cache_name(extractor, precision)) as cache:
        cache.inherit(by_key, partial(_still_holds, cache, by_key, extractor, precision))
        if precision == "auto":
            _settle_precision(cache, pictures, extractor)
        if not all(key in cache for key in by_key):
            (cache.folder / f"made-on-{extractor.hardware.machine}").touch()
            if helpers:
                helpers()
        faults = _extract_missing(cache, by_key, extractor, policy.skip)
        keys, skipped = policy.apply({p.image_id: p.key for p in pictures}, faults)
        cache.write_store(
            folder,
            keys,
            extractor.identity,
            object_names=list(extractor.object_names),
            attribute_names=list(extractor.attribute_names),
            skipped=skipped,
            precision=extractor.hardware.precision,
            has_pooled=extractor.has_pooled,
            has_text_tower=extractor.has_text_tower,
        )
    return name


def extract_share(pictures: Sequence[Picture], extractor: Extractor, precision: str) -> None:
    """One rank's part. The process that launched it holds the cache, and reports faults."""
    rank, cache = Rank.current(), FeatureCache(cache_folder_of(_cache_name(extractor, precision)))
    if precision == "auto":
        _settle_precision(cache, pictures, extractor)
    distinct = list({picture.key: picture for picture in pictures}.values())
    own = [picture for picture in distinct[rank.index :: rank.count] if picture.key not in cache]
    title = f"Extracting in process {rank.index + 1} of {rank.count}"
    for _ in progress(_extract_into(cache, own, extractor), title, "pictures", len(own)):
        pass


def _cache_name(extractor: Extractor, precision: str) -> str:
    code = hash_code("io", "runtime", "features", "extractors")
    libraries = [version(name) for name in ("pillow", "timm", "transformers")]
    return cache_name([extractor.identity.unpinned(), precision], [code, libraries])


def _still_holds(
    cache: FeatureCache,
    pictures: dict[str, Picture],
    extractor: Extractor,
    precision: str,
    older: FeatureCache,
    keys: list[str],
) -> bool:
    """Extracts a sample again: some pictures of each kind, and the fewest and most regions."""

    def kind(index: int) -> str:
        with suppress(PictureError):
            return kind_of(pictures[keys[index]].read())
        return "absent"

    by_kind, hardware = defaultdict(list), extractor.hardware
    for key, own in zip(keys, remembered(keys, kind, "kinds of pictures", ""), strict=True):
        by_kind[own].append(key)
    some = sorted(keys)[: SAMPLE_SIZE**3]  # keys are hashes, so this is a seeded draw
    fewest, *_, most = sorted(2 * some, key=lambda key: len(older.regions(key).boxes))
    of_kinds = (sorted(own)[:SAMPLE_OF_A_KIND] for own in by_kind.values())
    sample = dict.fromkeys([fewest, most, *some[:SAMPLE_SIZE], *chain(*of_kinds)])
    print(f"The code has changed, so {len(sample)} of the pictures that were kept are checked")

    verdict = older.folder / VERDICT_FILE
    keeps_bfloat16 = verdict.exists() and read_json(verdict, bool)
    extractor.hardware = hardware if precision != "auto" or keeps_bfloat16 else hardware.exact
    mark = f"made-on-{extractor.hardware.machine}"
    is_ours = [path.name for path in older.folder.glob("made-on-*")] == [mark]
    holds = is_exact = True
    try:
        for key in sample:
            pair = as_stored(extractor(decode_picture(pictures[key].read()))), older.regions(key)
            is_exact &= is_same(*pair)
            if not (holds := is_exact or (not is_ours and is_close(*pair))):
                break
    except PictureError:
        holds = False
    extractor.hardware = hardware
    if holds:
        (cache.folder / (mark if is_exact else "made-on-another")).touch()
        if verdict.exists() and not (cache.folder / VERDICT_FILE).exists():
            write_json(cache.folder / VERDICT_FILE, keeps_bfloat16)
    return holds


def _settle_precision(
    cache: FeatureCache, pictures: Sequence[Picture], extractor: Extractor
) -> None:
    """Keep bfloat16 only if it agrees with float32 on the first pictures that a cache gets."""
    reduced, verdict = extractor.hardware, cache.folder / VERDICT_FILE
    if reduced == reduced.exact:
        return
    if not verdict.exists():
        # With nothing left to extract, the cache was filled by a machine that has only float32.
        is_full = all(picture.key in cache for picture in pictures)
        sample = [] if is_full else list(islice(_readable(pictures), PICTURES_CHECKED))
        if not sample:
            extractor.hardware = reduced.exact
            return
        results = []
        for extractor.hardware in (reduced.exact, reduced):
            results.append([extractor(picture) for picture in sample])
        agreement = Agreement.of(*results)
        print(f"bfloat16 against float32 on {len(sample)} pictures: {agreement}")
        write_json(verdict, agreement.is_close)
    if not read_json(verdict, bool):
        print("bfloat16 changes this extractor's features too much, so it runs in float32")
        extractor.hardware = reduced.exact


def _readable(pictures: Sequence[Picture]) -> Iterator[Image.Image]:
    for picture in pictures:
        with suppress(PictureError):  # extraction reports it
            yield decode_picture(picture.read())


def _extract_missing(
    cache: FeatureCache, by_key: dict[str, Picture], extractor: Extractor, skip: bool
) -> dict[str, str]:
    """Extract the pictures that are new to the cache. Returns the faults, by key."""
    missing = sum(key not in cache for key in by_key)
    print(f"Extracting {missing:,} of {len(by_key):,} pictures on {extractor.hardware}")
    faults = {}
    ready: list[str] = []
    with progress(range(missing), "Extracting", "pictures") as bar:
        for members in cache.plan_shards(list(by_key)):
            new = [by_key[key] for key in members if key not in cache]
            for picture, fault in zip(new, _extract_into(cache, new, extractor), strict=True):
                if fault:
                    faults[picture.key] = fault
                bar.update()
            # A faulty picture keeps its place until it has been mended, and a skipped one has none.
            # Either way the shards are the same after an interruption.
            if skip or all(key in cache for key in members):
                ready += [key for key in members if key in cache]
            if len(ready) >= caching.PICTURES_IN_SHARD:
                cache.flush(ready[: caching.PICTURES_IN_SHARD])
                del ready[: caching.PICTURES_IN_SHARD]
    cache.flush(ready)
    return faults


def _extract_into(
    cache: FeatureCache, pictures: Sequence[Picture], extractor: Extractor
) -> Iterator[str | None]:
    """Add each picture to the cache, and yield what was wrong with it.

    With a GPU several batches are under way at once, so that decoding does not leave it idle.
    """

    def extract(batch: list[tuple[Picture, bytes | PictureError]]) -> list[str | None]:
        try:
            decoded = []
            for _, data in batch:
                if isinstance(data, PictureError):
                    raise data
                decoded.append(decode_picture(data))
            for (picture, _), regions in zip(batch, extractor.extract(decoded), strict=True):
                cache.add(picture.key, encode_record(regions))
        except PictureError as error:
            return [extract([one])[0] for one in batch] if len(batch) > 1 else [str(error)]
        return [None] * len(batch)

    read, threads = read_in_turn(pictures), BATCHES_AT_ONCE_ON_A_GPU * extractor.hardware.on_gpu
    batches = iter(lambda: list(islice(read, extractor.batch_size)), [])
    return chain.from_iterable(map_ahead(extract, batches, threads))
