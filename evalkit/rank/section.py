"""A ranking as tables."""

from evalkit.rank.figures import Ranking
from evalkit.render.markdown import Table
from evalkit.render.pair_tables import agreements, pair_checks, pair_columns, ratings


def tables(ranking: Ranking) -> list[Table]:
    found = [Table.of_columns(pair_columns(ranking.pairs)), pair_checks(ranking.pairs), ratings(ranking.ratings)]
    if ranking.agreement:
        found.append(agreements({"With the people's plurality": ranking.agreement.with_plurality}))
    return found
