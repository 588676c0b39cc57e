"""The public prompt sets that stand in where there is no built-in one."""

from dataclasses import dataclass

from evalkit.language.codes import language_code
from evalkit.language.languages import facts_of

AYA = "CohereLabs/aya_evaluation_suite"
AYA_REVISION = "2d7c23128cee33dfeb35d7cd75bc9255523d301b"


@dataclass(frozen=True)
class PublicSet:
    folder: str
    written_by: str
    # As the data set's card lists them.
    languages: str

    @property
    def source(self) -> str:
        return f"hf:{AYA}/{self.folder}@{AYA_REVISION}"


# Best first.
PUBLIC_SETS = (
    PublicSet("aya_human_annotated", "written by people, in this language", "arb eng por tel tur yor zho"),
    PublicSet("dolly_human_edited", "machine-translated from English, and edited by people", "arb fra hin rus spa srp"),
    PublicSet(
        "dolly_machine_translated",
        "machine-translated from English, and not checked by people",
        """
        ace acm acq aeb afr ajp amh apc arb ars ary arz azb aze bel ben bjn bul cat ceb ces cym dan deu ell eng epo est
        eus fin fra gla gle glg guj hat hau heb hin hun hye ibo ind isl ita jav jpn kan kas kat kau kaz khm kir kor kur
        lao lav lit ltz mal mar min mkd mlg mlt mni mon mri msa mya nep nld nor nso pes pol por pus ron rus sin slk slv
        smo sna snd som sot spa sqi srp sun swa swe tam taq tel tgk tha tur ukr urd uzb vie xho yid yor zho zul
        """,
    ),
)


def public_set(lang: str) -> PublicSet | None:
    family = facts_of(lang).family
    return next((one for one in PUBLIC_SETS if any(language_code(c) in family for c in one.languages.split())), None)
