"""Looking the replies' words up in the study's Hunspell dictionaries."""

from collections.abc import Callable, Mapping
from pathlib import Path

from evalkit.detectors.spelling import unknown_words
from evalkit.disk import from_folder
from evalkit.errors import InputError
from evalkit.replies.transcript import Transcripts


class Spelling:
    def __init__(self, dictionaries: Mapping[str, str], folder: Path) -> None:
        self._knows = {lang: _open(from_folder(folder, written)) for lang, written in dictionaries.items()}

    def unknown(self, transcripts: Transcripts) -> dict[str, list[str]]:
        replies = [
            (turn.lang, reply.text)
            for by_arm in transcripts.values()
            for by_item in by_arm.values()
            for transcript in by_item.values()
            for turn, reply in zip(transcript.item.turns, transcript.replies, strict=False)
        ]
        return {
            lang: unknown_words((text for asked, text in replies if asked == lang), knows)
            for lang, knows in self._knows.items()
        }


def _open(path: Path) -> Callable[[str], bool]:
    from spylls.hunspell import Dictionary

    stem = str(path.with_suffix("") if path.suffix in (".dic", ".aff") else path)
    if lacking := [stem + suffix for suffix in (".dic", ".aff") if not Path(stem + suffix).is_file()]:
        raise InputError(f"{lacking[0]} is not a file. A Hunspell dictionary is a .dic and an .aff of one name.")
    try:
        dictionary = Dictionary.from_files(stem)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{stem}.dic is not a Hunspell dictionary that can be read: {error}.") from None
    if not dictionary.dic.words:
        raise InputError(f"{stem}.dic has no words, so every word would count as invented.")
    lookup: Callable[[str], bool] = dictionary.lookup
    return lookup
